"""The table behind key-value and blob buckets. Unlike an oplog's, its reads see unsynced writes."""

import os
from typing import NamedTuple

from golem.protocol.stores import BUCKET_PAGE, Stored
from golem.store.sqlite import Store

_MATCH = "(app, env, kind, bucket, key) = (?, ?, ?, ?, ?)"
_ABSENT = Stored(0, 0)


class Place(NamedTuple):
    app: str
    env: str
    kind: str
    bucket: str
    key: str


class BucketTable:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsynced: dict[Place, Stored] = {}

    def read(self, place: Place, start: int, end: int | None) -> Stored:
        if (found := self._unsynced.get(place)) is not None:
            return Stored(found.version, found.size, found.value[start:end])
        length = min(2**31 - 1 if end is None else end - start, 2**31 - 1)
        part = "substr(value, ?, ?)" if length else "substr(x'', ?, ?)"  # Loads no value.
        sql = f"SELECT version, length(value), {part} FROM buckets WHERE {_MATCH}"
        rows = self._store.query(sql, min(start, 2**30) + 1, length, *place)
        return Stored(rows[0][0], rows[0][1], rows[0][2] or b"") if rows else _ABSENT

    def write(self, place: Place, value: bytes | None) -> None:
        """A version is random, so that a key deleted and written again never has its old one."""
        if value is None:
            written = Stored(0, 0)
            self._store.write(f"DELETE FROM buckets WHERE {_MATCH}", *place)
        else:
            written = Stored(int.from_bytes(os.urandom(7)) + 1, len(value), value)
            self._store.write(
                "REPLACE INTO buckets VALUES (?, ?, ?, ?, ?, ?, ?)", *place, written.version, value
            )
        self._unsynced[place] = written

        def forget(_: object) -> None:
            if self._unsynced.get(place) is written:
                del self._unsynced[place]

        self._store.when_synced(forget)

    async def clear(self) -> None:
        self._store.write("DELETE FROM buckets")
        await self._store.synced()

    async def keys(self, prefix: Place, after: str | None) -> list[str]:
        """A page of the keys that start with `prefix.key`, in order."""
        if self._unsynced:
            await self._store.synced()
        sql = f"""
            SELECT key FROM buckets WHERE (app, env, kind, bucket) = (?, ?, ?, ?)
            AND key {">=" if after is None else ">"} ? ORDER BY key LIMIT ?
        """
        rows = self._store.query(
            sql, *prefix[:4], prefix.key if after is None else after, BUCKET_PAGE
        )
        return [key for (key,) in rows if key.startswith(prefix.key)]
