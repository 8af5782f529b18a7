"""Journals what an agent prints and what it is denied, within bounds."""

from collections.abc import Callable

import msgspec

from golem.core.authority import Access
from golem.host.clock import now
from golem.host.journal import Journal
from golem.protocol.limits import MAX_LOG_BYTES_PER_INVOCATION, format_bytes
from golem.protocol.oplog import Denied, Logged, LogStream
from golem.protocol.turns import Outcome, Raised

_MAX_DENIALS_PER_INVOCATION = 100
_COST_PER_LINE = 64
_ADVICE = {
    ("network", "open"): (
        "Native code tried to open a socket of its own, which cannot be replayed. Use a client "
        "that speaks HTTP through Python's sockets, or move the call into a function marked "
        "@golem.effect."
    ),
    ("process", "start"): (
        "Native code tried to start another process, which an agent cannot do. Reach other "
        "programs as services over HTTP."
    ),
}


class Logbook:
    def __init__(self, journal: Journal, on_line: Callable[[], None]) -> None:
        self._journal, self._on_line = journal, on_line
        self._bytes = 0
        self._last_note = ""
        self._denials: dict[Access, None] = {}

    def begin_invocation(self) -> None:
        self._bytes = 0
        self._denials.clear()

    def note(self, text: str) -> None:
        """A line from the runtime itself."""
        self._append("golem", f"{text}\n")

    def note_once(self, text: str) -> None:
        if text != self._last_note:
            self._last_note = text
            self.note(text)

    def _append(self, stream: LogStream, text: str) -> None:
        self._journal.append(Logged(now(), stream, text))
        self._on_line()

    def printed(self, stream: LogStream, text: str) -> None:
        if self._bytes <= MAX_LOG_BYTES_PER_INVOCATION:
            self._bytes += len(text) + _COST_PER_LINE
            self._append(stream, text[:MAX_LOG_BYTES_PER_INVOCATION])
            if self._bytes > MAX_LOG_BYTES_PER_INVOCATION:
                limit = format_bytes(MAX_LOG_BYTES_PER_INVOCATION)
                self.note(f"Output is dropped after {limit}, until the next invocation.")

    def denied(self, access: Access) -> None:
        if access not in self._denials and len(self._denials) < _MAX_DENIALS_PER_INVOCATION:
            self._denials[access] = None
            resource = access.resource.encode(errors="backslashreplace").decode()
            self._journal.append(Denied(now(), access.kind, access.verb, resource))
            if advice := _ADVICE.get(access[:2]):
                self.note(advice)

    def with_advice(self, outcome: Outcome) -> Outcome:
        """A native library reports only "operation not permitted", so the reason is added."""
        advice = [_ADVICE[access[:2]] for access in self._denials if access[:2] in _ADVICE]
        if not advice or not isinstance(outcome, Raised):
            return outcome
        return msgspec.structs.replace(outcome, traceback="\n".join([outcome.traceback, *advice]))
