"""The store of a single server: one SQLite file in WAL mode, synced at every commit.

Writes return at once and are durable after `synced()`. Reads see only what is durable.
"""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import apsw
import msgspec
import zstandard

from golem.protocol.oplog import FORMAT_VERSION, Entry
from golem.store import codec
from golem.store.commits import Commits, Waiter
from golem.store.records import (
    Address,
    AgentDeleted,
    AgentRow,
    CorruptHistory,
    Kind,
    Revision,
    Scope,
    StorageError,
    StoredPolicy,
)

_APPLICATION_ID = int.from_bytes(b"Golm")
_SCHEMA = f"""
CREATE TABLE revisions (id INTEGER PRIMARY KEY, is_current INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE agents (
    id INTEGER PRIMARY KEY AUTOINCREMENT, app TEXT NOT NULL, env TEXT NOT NULL, name TEXT NOT NULL,
    type TEXT NOT NULL, revision INTEGER NOT NULL, created_at INTEGER NOT NULL,
    kind TEXT NOT NULL, status TEXT NOT NULL, wake_at INTEGER, length INTEGER NOT NULL,
    expires_at INTEGER,
    UNIQUE (app, env, name)
);
CREATE INDEX agents_by_wake_time ON agents (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX agents_by_expiry ON agents (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE oplog (
    agent INTEGER NOT NULL, position INTEGER NOT NULL, key TEXT, base INTEGER,
    data BLOB NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (agent, position)
) WITHOUT ROWID;
CREATE UNIQUE INDEX oplog_by_key ON oplog (agent, key) WHERE key IS NOT NULL;
CREATE TABLE retry_policies (
    app TEXT NOT NULL, env TEXT NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (app, env, name)
);
CREATE TABLE buckets (
    app TEXT NOT NULL, env TEXT NOT NULL, kind TEXT NOT NULL, bucket TEXT NOT NULL,
    key TEXT NOT NULL, version INTEGER NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (app, env, kind, bucket, key)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
"""
_HOLDS_SCHEMA = """
CREATE TABLE IF NOT EXISTS holds (
    owner INTEGER NOT NULL, holder INTEGER NOT NULL, key TEXT NOT NULL,
    PRIMARY KEY (owner, holder, key)
) WITHOUT ROWID;
"""
_PAGE_ROWS, _PAGE_BYTES = 512, 4 * 1024 * 1024


def _open(path: Path) -> apsw.Connection:
    connection = apsw.Connection(str(path))
    connection.set_busy_timeout(5000)
    identity = connection.pragma("application_id"), connection.pragma("user_version")
    if identity == (0, 0) and not connection.pragma("schema_version"):
        connection.pragma("journal_mode", "wal")
        with connection:
            connection.execute(_SCHEMA)
    elif identity[0] != _APPLICATION_ID:
        raise StorageError(f"{path} is not a Golem database. Choose another data folder.")
    elif identity[1] != FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {identity[1]}, and this server reads version "
            f"{FORMAT_VERSION}. Upgrade golem-runtime."
        )
    connection.execute(_HOLDS_SCHEMA)
    connection.pragma("synchronous", "full")
    return connection


def _agent_row(columns: tuple[Any, ...]) -> AgentRow:
    return AgentRow(columns[0], Scope(*columns[1:3]), *columns[3:])


class Store:
    def __init__(self, path: Path, on_lost: Callable[[set[int], StorageError], None]) -> None:
        try:
            self._writer, self._reader = _open(path), _open(path)
        except apsw.Error as error:
            raise StorageError(f"{path} could not be opened: {error}") from error
        self._commits = Commits(self._writer, on_lost)
        self.when_synced: Callable[[Waiter], None] = self._commits.when_synced
        self.is_unsynced = self._commits.is_unsynced
        self._agent_ids = self._ids_after("SELECT max(seq) FROM sqlite_sequence")
        self._revision_ids = self._ids_after("SELECT max(id) FROM revisions")

    def _ids_after(self, query: str) -> Iterator[int]:
        return itertools.count((self.query(query)[0][0] or 0) + 1)

    def close(self) -> None:
        self._commits.close()
        self._reader.close()
        self._writer.close()

    def query(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        try:
            return self._reader.execute(sql, values).fetchall()
        except (apsw.Error, UnicodeDecodeError) as error:
            raise StorageError(f"The server's database could not be read: {error}") from error

    def write(self, sql: str, *values: Any) -> None:
        self._commits.batch().statements.append((sql, values))

    def synced(self) -> asyncio.Future[None]:
        future = asyncio.get_running_loop().create_future()

        def settle(error: StorageError | None) -> None:
            if not future.done():
                future.set_exception(error) if error else future.set_result(None)

        self.when_synced(settle)
        return future

    def revisions(self) -> list[tuple[int, bool, Revision]]:
        rows = self.query("SELECT id, is_current, data FROM revisions ORDER BY id")
        try:
            return [
                (n, bool(now), msgspec.json.decode(data, type=Revision)) for n, now, data in rows
            ]
        except ValueError as error:
            raise StorageError(
                f"A stored revision is damaged ({error}). Restore a backup."
            ) from error

    def new_revision_id(self) -> int:
        return next(self._revision_ids)

    def replace_revisions(self, retired: Iterable[int], added: Mapping[int, Revision]) -> None:
        for number in retired:
            self.write("UPDATE revisions SET is_current = 0 WHERE id = ?", number)
        for number, revision in added.items():
            self.write(
                "INSERT INTO revisions VALUES (?, 1, ?)", number, msgspec.json.encode(revision)
            )

    def retry_policies(self, scope: Scope) -> dict[str, StoredPolicy]:
        rows = self.query("SELECT name, data FROM retry_policies WHERE (app, env) = (?, ?)", *scope)
        return {name: msgspec.json.decode(data, type=StoredPolicy) for name, data in rows}

    def scopes_with_retry_policies(self) -> list[Scope]:
        return [Scope(*row) for row in self.query("SELECT DISTINCT app, env FROM retry_policies")]

    def put_retry_policy(self, scope: Scope, name: str, policy: StoredPolicy) -> None:
        self.write("DELETE FROM retry_policies WHERE (app, env, name) = (?, ?, ?)", *scope, name)
        if policy.current or policy.deployed:
            data = msgspec.json.encode(policy)
            self.write("INSERT INTO retry_policies VALUES (?, ?, ?, ?)", *scope, name, data)

    def create_agent(
        self, scope: Scope, name: str, agent_type: str, revision_id: int, at: int, kind: Kind
    ) -> AgentRow:
        row = AgentRow(next(self._agent_ids), scope, name, agent_type, revision_id, at, kind)
        values = row.id, *scope, name, agent_type, revision_id, at, kind
        self.write(
            "INSERT INTO agents VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'Idle', NULL, 0, NULL)", *values
        )
        return row

    def delete_agent(self, row: AgentRow) -> None:
        self.write("DELETE FROM oplog WHERE agent = ?", row.id)
        self.write("DELETE FROM holds WHERE owner = ?", row.id)
        self.write("DELETE FROM agents WHERE id = ?", row.id)

    def hold(self, owner: int, holder: AgentRow, key: str) -> None:
        """Keeps a log from expiring until the holder's call ends; with no key, until it goes."""
        sql = """
            INSERT OR IGNORE INTO holds SELECT id, ?, ? FROM agents
            WHERE (id, app, env) = (?, ?, ?) AND kind != 'durable'
        """
        self.write(sql, holder.id, key, owner, *holder.scope)

    def is_held(self, row: AgentRow) -> bool:
        sql = """
            SELECT 1 FROM holds JOIN agents ON agents.id = holder WHERE owner = ? AND NOT EXISTS
            (SELECT 1 FROM oplog WHERE agent = holder AND oplog.key = holds.key) LIMIT 1
        """
        return bool(self.query(sql, row.id))

    def postpone_expiry(self, row: AgentRow, until: int) -> None:
        sql = "UPDATE agents SET expires_at = max(expires_at, ?) WHERE id = ?"
        self.write(sql, until, row.id)

    def find_agent(self, scope: Scope, name: str) -> AgentRow | None:
        rows = self.query("SELECT * FROM agents WHERE (app, env, name) = (?, ?, ?)", *scope, name)
        return _agent_row(rows[0]) if rows else None

    def agent_by_id(self, row_id: int) -> AgentRow | None:
        rows = self.query("SELECT * FROM agents WHERE id = ?", row_id)
        return _agent_row(rows[0]) if rows else None

    def list_agents(
        self,
        scope: Scope,
        kind: Kind,
        after: str,
        agent_type: str | None,
        status: str | None,
        limit: int,
    ) -> list[AgentRow]:
        sql = """
            SELECT * FROM agents WHERE app = ? AND env = ? AND kind = ? AND name > ?
            AND type = coalesce(?, type) AND status = coalesce(?, status) ORDER BY name LIMIT ?
        """
        return [*map(_agent_row, self.query(sql, *scope, kind, after, agent_type, status, limit))]

    def addresses(self) -> list[Address]:
        rows = self.query("SELECT app, env, name FROM agents")
        return [Address(Scope(app, env), name) for app, env, name in rows]

    def agents_due(self, before: int) -> list[Address]:
        sql = "SELECT app, env, name FROM agents WHERE wake_at <= ? ORDER BY wake_at"
        return [Address(Scope(app, env), name) for app, env, name in self.query(sql, before)]

    def agents_expired(self, moment: int, limit: int) -> list[AgentRow]:
        sql = "SELECT * FROM agents WHERE expires_at <= ? LIMIT ?"
        return [*map(_agent_row, self.query(sql, moment, limit))]

    def next_wake_time(self, after: int) -> int | None:
        moment: int | None = self.query("SELECT min(wake_at) FROM agents WHERE wake_at > ?", after)[
            0
        ][0]
        return moment

    def append(self, row: AgentRow, encoded: codec.Row) -> None:
        batch = self._commits.batch()
        batch.rows.append(encoded)
        batch.agents[row.id] = row
        row.length = encoded.position

    def finished(self, row: AgentRow, key: str) -> Entry | None:
        """The entry that ended the invocation with this key."""
        found = self.query("SELECT * FROM oplog WHERE agent = ? AND key = ?", row.id, key)
        return _RowReader(self, row).entry(codec.Row(*found[0])) if found else None

    def entry(self, row: AgentRow, position: int) -> Entry:
        return _RowReader(self, row).entry(self._row(row, position))

    def _row(self, row: AgentRow, position: int) -> codec.Row:
        found = self.query("SELECT * FROM oplog WHERE agent = ? AND position = ?", row.id, position)
        if not found:
            raise CorruptHistory(row.name, position, "is missing")
        return codec.Row(*found[0])

    def _page(self, row: AgentRow, start: int) -> list[codec.Row]:
        sql = "SELECT * FROM oplog WHERE agent = ? AND position >= ? ORDER BY position LIMIT ?"
        page, size, cursor = [], 0, self._reader.cursor()
        try:
            for columns in cursor.execute(sql, (row.id, start, _PAGE_ROWS)):
                page.append(codec.Row(*columns))
                if (size := size + len(columns[4])) > _PAGE_BYTES:
                    break
        except (apsw.Error, UnicodeDecodeError, TypeError) as error:
            raise CorruptHistory(row.name, start + len(page), f"is unreadable ({error})") from error
        finally:
            cursor.close()
        return page

    async def history(self, row: AgentRow, start: int = 1) -> AsyncGenerator[tuple[int, Entry]]:
        """The entries appended so far, from `start`. Lets other work run between pages."""
        end, reader = row.length, _RowReader(self, row)
        if self.is_unsynced(row.id):
            await self.synced()
        while start <= end:
            page = self._page(row, start)[: end - start + 1]
            for encoded in page:
                if encoded.position != start:
                    break
                yield start, reader.entry(encoded)
                start += 1
            if not page or start <= page[-1].position:
                if self.agent_by_id(row.id) is None:
                    raise AgentDeleted(row.name)
                raise CorruptHistory(row.name, start, "is missing")
            if start <= end:
                await asyncio.sleep(0)

    def check_length(self, row: AgentRow) -> None:
        if self._page(row, row.length + 1):
            raise CorruptHistory(row.name, row.length + 1, "lies past its recorded end")


class _RowReader:
    """Remembers the last large turn, on which the next one is likely to be based."""

    def __init__(self, store: Store, row: AgentRow) -> None:
        self._store, self._row = store, row
        self._known: dict[int, bytes] = {}

    def entry(self, row: codec.Row) -> Entry:
        try:
            chain = [self._checked(row)]
            while (base := chain[-1].base) and base not in self._known:
                chain.append(self._checked(self._store._row(self._row, base)))
            content = self._known.get(base or 0)
            for link in reversed(chain):
                content = link.data if link.base is None else codec.decompress(link.data, content)
            assert content is not None
            entry: Entry = codec.decode_entry(content)
        except (ValueError, TypeError, zstandard.ZstdError) as error:
            raise CorruptHistory(self._row.name, row.position, f"is damaged ({error})") from error
        if row.base is not None and codec.is_chained(entry, row.key):
            self._known = {row.position: content}
        return entry

    def _checked(self, row: codec.Row) -> codec.Row:
        if codec.checksum(*row[:5]) != row.checksum:
            raise CorruptHistory(self._row.name, row.position, "fails its checksum")
        return row
