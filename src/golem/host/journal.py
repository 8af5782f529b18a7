"""One agent's oplog together with the state that it folds to. They only ever change together."""

import time
from collections.abc import AsyncIterator

from golem.core.state import AgentState
from golem.protocol.oplog import Arrived, Created, Entry, Turn
from golem.protocol.turns import Finish, Invoke, Outcome
from golem.store.codec import RowWriter
from golem.store.records import AgentRow, CorruptHistory
from golem.store.sqlite import Store

now = time.time_ns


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
        created = store.entry(row, 1)
        if not isinstance(created, Created):
            raise CorruptHistory(row.name, 1, "is not its creation")
        state = AgentState(created)
        async for _, entry in store.history(row, 2):
            state.apply(entry)
        store.check_length(row)
        return cls(store, row, state)

    def append(self, entry: Entry, finished_key: str | None = None) -> None:
        state, row = self.state, self.row
        encoded = self._writer.encode(state.length + 1, entry, finished_key)
        state.apply(entry)
        row.status, row.wake_at = state.status, state.due_at(operations_lost=True)
        self.store.append(row, encoded)

    def history(self, start: int = 1) -> AsyncIterator[tuple[int, Entry]]:
        return self.store.history(self.row, start)

    def finished(self, key: str) -> tuple[Invoke, Outcome] | None:
        """The call and the outcome of an invocation whose end is on disk."""
        turn = self.store.finished(self.row, key)
        if turn is None:
            return None
        assert isinstance(turn, Turn)
        arrival, finish = self.store.entry(self.row, turn.invocation), turn.commands[-1]
        assert isinstance(arrival, Arrived)
        assert isinstance(arrival.event, Invoke)
        assert isinstance(finish, Finish)
        return arrival.event, finish.outcome
