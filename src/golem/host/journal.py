"""One agent's oplog together with the state that it folds to. They only ever change together."""

from collections.abc import AsyncIterator

from golem.core.state import AgentState
from golem.protocol.oplog import Arrived, Created, Entry, Turn, Withdrawn
from golem.protocol.turns import Finish, Invoke, Outcome, Refusal
from golem.store.codec import RowWriter
from golem.store.records import AgentRow, CorruptHistory
from golem.store.sqlite import Store

EPHEMERAL_RETENTION_NS = 3600 * 10**9
"""How long a finished ephemeral call is kept, for repeats of its key and readers of its streams."""

Result = Outcome | Refusal


def creation_of(store: Store, row: AgentRow) -> Created:
    created = store.entry(row, 1)
    if not isinstance(created, Created):
        raise CorruptHistory(row.name, 1, "is not its creation")
    return created


class Journal:
    def __init__(self, store: Store, row: AgentRow, state: AgentState) -> None:
        self.store, self.row, self.state = store, row, state
        self._writer = RowWriter(row.id)

    @classmethod
    def create(cls, store: Store, row: AgentRow, created: Created) -> "Journal":
        journal = cls(store, row, AgentState(created))
        store.append(row, journal._writer.encode(1, created, None))
        return journal

    @classmethod
    async def load(cls, store: Store, row: AgentRow) -> "Journal":
        state = AgentState(creation_of(store, row))
        async for _, entry in store.history(row, 2):
            state.apply(entry)
        store.check_length(row)
        return cls(store, row, state)

    def append(self, entry: Entry, ended_key: str | None = None) -> None:
        state, row = self.state, self.row
        encoded = self._writer.encode(state.length + 1, entry, ended_key)
        state.apply(entry)
        row.status, row.wake_at = state.status, state.wake_at
        if row.kind == "ephemeral":
            has_work = state.inbox.queue or state.inbox.scheduled or state.inside
            row.expires_at = None if has_work else entry.at + EPHEMERAL_RETENTION_NS
        self.store.append(row, encoded)

    def history(self, start: int = 1) -> AsyncIterator[tuple[int, Entry]]:
        return self.store.history(self.row, start)

    def ended(self, key: str) -> tuple[Invoke, Result] | None:
        """The call and the result of an invocation whose end is on disk."""
        end = self.store.finished(self.row, key)
        if end is None:
            return None
        assert isinstance(end, Turn | Withdrawn)
        arrival = self.store.entry(self.row, end.invocation)
        assert isinstance(arrival, Arrived)
        assert isinstance(arrival.event, Invoke)
        if isinstance(end, Withdrawn):
            return arrival.event, end.why
        finish = end.commands[-1]
        assert isinstance(finish, Finish)
        return arrival.event, finish.outcome
