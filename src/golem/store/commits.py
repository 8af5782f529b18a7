"""Group commit: writes gather while one transaction is being synced, and share the next.

There is one queue, in order. So whoever waits for it waits for everything written before.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import apsw

from golem.store.codec import Row
from golem.store.records import AgentRow, StorageError

Statement = tuple[str, tuple[Any, ...]]
Waiter = Callable[[StorageError | None], None]

_UNHURRIED_SECONDS = 0.002
"""How long a write that nobody waits for may wait for company."""


@dataclass(slots=True)
class Batch:
    statements: list[Statement] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    agents: dict[int, AgentRow] = field(default_factory=dict)
    waiters: list[Waiter] = field(default_factory=list)


class Commits:
    def __init__(
        self, connection: apsw.Connection, on_lost: Callable[[set[int], StorageError], None]
    ) -> None:
        """`on_lost` hears which agents have entries in memory that will never be on disk."""
        self._connection, self._on_lost = connection, on_lost
        self._loop = asyncio.get_running_loop()
        self._gathering: Batch | None = None
        self._syncing: Batch | None = None
        self._timer: asyncio.Handle | None = None
        self._hurried = False
        self._jobs: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._sync_forever, name="commits", daemon=True)
        self._thread.start()

    def batch(self) -> Batch:
        if self._gathering is None:
            self._gathering = Batch()
            if self._syncing is None:
                self._timer = self._loop.call_later(_UNHURRIED_SECONDS, self._flush)
        return self._gathering

    def is_unsynced(self, agent: int) -> bool:
        return any(b and agent in b.agents for b in (self._gathering, self._syncing))

    def when_synced(self, waiter: Waiter) -> None:
        batch = self._gathering or self._syncing
        if batch is None:
            waiter(None)
            return
        batch.waiters.append(waiter)
        if self._timer is not None and not self._hurried:
            self._timer.cancel()
            self._timer, self._hurried = self._loop.call_soon(self._flush), True

    def _flush(self) -> None:
        """Inserts here and syncs in the thread, which would fight for the GIL at every row."""
        batch, self._gathering, self._timer, self._hurried = self._gathering, None, None, False
        assert batch is not None
        self._syncing, connection = batch, self._connection
        try:
            connection.execute("BEGIN")
            connection.executemany("INSERT INTO oplog VALUES (?, ?, ?, ?, ?, ?)", batch.rows)
            for statement in batch.statements:
                connection.execute(*statement)
            connection.executemany(
                "UPDATE agents SET status = ?, wake_at = ?, length = ?, expires_at = ? "
                "WHERE id = ?",
                [
                    (row.status, row.wake_at, row.length, row.expires_at, row.id)
                    for row in batch.agents.values()
                ],
            )
        except apsw.Error as error:
            self._finish(error)
        else:
            self._jobs.put(True)

    def _sync_forever(self) -> None:
        while self._jobs.get():
            try:
                self._connection.execute("COMMIT")
            except apsw.Error as error:
                self._loop.call_soon_threadsafe(self._finish, error)
            else:
                self._loop.call_soon_threadsafe(self._finish, None)

    def _finish(self, cause: apsw.Error | None) -> None:
        assert self._syncing is not None
        batches, self._syncing, error = [self._syncing], None, None
        if cause is not None:
            with contextlib.suppress(apsw.Error):  # SQLite may have rolled back by itself.
                self._connection.execute("ROLLBACK")
            error = StorageError(
                f"The oplog could not be written ({cause}). Free some space on the server's "
                "disk, then call again with the same idempotency key."
            )
            # Later writes build on the lost ones.
            batches += [self._gathering] if self._gathering else []
            self._gathering = None
            self._on_lost({agent for batch in batches for agent in batch.agents}, error)
        elif self._gathering is not None:
            self._hurried = bool(self._gathering.waiters)
            delay = 0 if self._hurried else _UNHURRIED_SECONDS
            self._timer = self._loop.call_later(delay, self._flush)
        for batch in batches:
            for waiter in batch.waiters:
                waiter(error)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._jobs.put(False)
        self._thread.join()
