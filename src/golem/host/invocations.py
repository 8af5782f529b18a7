"""Accepts each invocation once, by its key, and gives its result to whoever waits."""

from collections.abc import Callable

import msgspec

from golem.host.clock import now
from golem.host.errors import Refused
from golem.host.journal import Journal, Result
from golem.protocol import limits
from golem.protocol.oplog import Arrived, Stopped, Withdrawn
from golem.protocol.turns import Invoke, Refusal

Listener = Callable[[Result | Exception], None]
"""Is told in the very step that journals a result, so what it appends is in the same commit."""


def stop_notice(name: str, stopped: Stopped) -> Refused:
    return Refused(f"{name} has stopped. {stopped.reason}", "AGENT_STOPPED")


class Invocations:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._state = journal, journal.state
        self.listeners: dict[str, list[Listener]] = {}
        self._unsynced: dict[str, tuple[Invoke, Result]] = {}
        """Ended, but not yet to be found in the store."""

    def look_up(self, key: str) -> tuple[Invoke, Result | None] | None:
        """The call that has this key, with its result if it has one. That may not be synced."""
        state = self._state
        if pending := state.inbox.get(key):
            return pending.call, state.response if self._has_begun(key) else None
        return self._unsynced.get(key) or self._journal.ended(key)

    def _has_begun(self, key: str) -> bool:
        return self._state.is_open and self._state.inbox.first.call.key == key

    def accept(self, call: Invoke, *, key_is_new: bool, even_if_stopped: bool) -> Result | None:
        """Journals the call unless its key is known. Gives its result if it has one."""
        name, inbox = self._journal.row.name, self._state.inbox
        earlier, result = (None if key_is_new else self.look_up(call.key)) or (None, None)
        if earlier is not None and not _is_same_call(earlier, call):
            raise Refused(
                f"The idempotency key {call.key!r} was used for another call to {name}. "
                "Use a new key for a new call.",
                "CONFLICT",
            )
        if self._state.stopped and result is None and not even_if_stopped:
            raise stop_notice(name, self._state.stopped)
        if earlier is None:
            if (
                len(inbox.queue) >= limits.MAX_QUEUED_INVOCATIONS
                or len(inbox.scheduled) >= limits.MAX_SCHEDULED_INVOCATIONS
                or inbox.bytes > limits.MAX_QUEUED_BYTES
            ):
                raise Refused(
                    f"{name} has too much work waiting: the limits are "
                    f"{limits.MAX_QUEUED_INVOCATIONS} queued calls, "
                    f"{limits.MAX_SCHEDULED_INVOCATIONS} scheduled ones, and "
                    f"{limits.format_bytes(limits.MAX_QUEUED_BYTES)}. Try again later.",
                    "TOO_MANY_REQUESTS",
                )
            self._journal.append(Arrived(now(), call))
        return result

    def listen(self, key: str, listener: Listener) -> None:
        self.listeners.setdefault(key, []).append(listener)

    def stop_listening(self, key: str, listener: Listener) -> None:
        if listener in (listeners := self.listeners.get(key, [])):
            listeners.remove(listener)
            if not listeners:
                del self.listeners[key]

    def responded(self, key: str, result: Result | Exception) -> None:
        for listener in self.listeners.pop(key, ()):
            listener(result)

    def ended(self, call: Invoke, result: Result) -> None:
        self._unsynced[call.key] = call, result
        self._journal.store.when_synced(lambda _: self._unsynced.__delitem__(call.key))
        self.responded(call.key, result)

    def withdraw(self, key: str, why: Refusal) -> None:
        """Only for a call that is waiting, and that no guest has been given."""
        pending = self._state.inbox.get(key)
        assert pending is not None
        self._journal.append(Withdrawn(now(), key, pending.position, why), key)
        self.ended(pending.call, why)

    def fail(self, error: Exception) -> None:
        """Tells everyone who waits that they should stop waiting."""
        for key in list(self.listeners):
            self.responded(key, error)


def _is_same_call(first: Invoke, second: Invoke) -> bool:
    """Equal arguments may list their keys in another order."""
    spellings = {
        msgspec.json.encode(msgspec.json.decode(call.arguments_json), order="sorted")
        for call in (first, second)
    }
    return first.method == second.method and len(spellings) == 1
