"""Accepts each invocation once, by its key, and gives its outcome to whoever waits."""

import asyncio
from functools import partial

import msgspec

from golem.host.errors import Refused
from golem.host.journal import Journal, now
from golem.protocol.limits import MAX_QUEUED_BYTES, MAX_QUEUED_INVOCATIONS, format_bytes
from golem.protocol.oplog import Arrived, Stopped
from golem.protocol.turns import Invoke, Outcome
from golem.store.records import StorageError


def stop_notice(name: str, stopped: Stopped) -> Refused:
    return Refused(f"{name} has stopped. {stopped.reason}", "AGENT_STOPPED")


class Invocations:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.waiting: dict[str, list[asyncio.Future[Outcome]]] = {}
        self._unsynced: dict[str, Invoke] = {}
        """Finished, but not yet to be found in the store."""

    def accept(self, call: Invoke, *, key_is_new: bool) -> Outcome | None:
        """Journals the call unless its key is known. Gives its outcome if that is on disk."""
        journal, state, outcome = self._journal, self._journal.state, None
        earlier = (
            state.queue[call.key].call if call.key in state.queue else self._unsynced.get(call.key)
        )
        if earlier is None and not key_is_new and (finished := journal.finished(call.key)):
            earlier, outcome = finished
        if earlier is not None and not _is_same_call(earlier, call):
            raise Refused(
                f"The idempotency key {call.key!r} was used for another call to "
                f"{journal.row.name}. Use a new key for a new call.",
                "CONFLICT",
            )
        if state.stopped and outcome is None and call.key not in self._unsynced:
            raise stop_notice(journal.row.name, state.stopped)
        if earlier is None:
            if len(state.queue) >= MAX_QUEUED_INVOCATIONS or state.queued_bytes > MAX_QUEUED_BYTES:
                raise Refused(
                    f"{journal.row.name} has too much work queued (the limit is "
                    f"{MAX_QUEUED_INVOCATIONS} calls or {format_bytes(MAX_QUEUED_BYTES)}). "
                    "Try again later.",
                    "TOO_MANY_REQUESTS",
                )
            journal.append(Arrived(now(), call))
        return outcome

    def outcome(self, key: str) -> asyncio.Future[Outcome]:
        future = asyncio.get_running_loop().create_future()
        self.waiting.setdefault(key, []).append(future)
        return future

    def finished(self, call: Invoke, outcome: Outcome) -> None:
        self._unsynced[call.key] = call
        self._journal.store.when_synced(partial(self._settle, call.key, outcome))

    def _settle(self, key: str, outcome: Outcome, error: StorageError | None) -> None:
        del self._unsynced[key]
        for future in self.waiting.pop(key, ()):
            if not future.done():
                future.set_exception(error) if error else future.set_result(outcome)

    def fail(self, error: Exception) -> None:
        """Tells those who wait for an unfinished invocation that they should stop waiting."""
        for key in self.waiting.keys() - self._unsynced.keys():
            for future in self.waiting.pop(key):
                if not future.done():
                    future.set_exception(error)


def _is_same_call(first: Invoke, second: Invoke) -> bool:
    """Equal arguments may list their keys in another order."""
    decode = msgspec.json.decode
    return first.method == second.method and decode(first.arguments_json) == decode(
        second.arguments_json
    )
