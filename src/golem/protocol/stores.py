"""Requests and answers of the stores that agents share: buckets and SQL databases."""

import re
from typing import Any, ClassVar, Literal, Self

import msgspec

from golem.protocol.base import Ask, Record, Told

MAX_BUCKET_KEY_BYTES = 1024
BUCKET_PAGE = 1000


class Bucket(Record, frozen=True):
    kind: Literal["kv", "blob"]
    name: str


class _BucketAsk(Ask, frozen=True):
    bucket: Bucket
    key: str

    def kind_in_region(self) -> object:
        return type(self), self.bucket, self.key


class ReadKey(_BucketAsk, frozen=True):
    is_harmless: ClassVar[bool] = True

    start: int = 0
    end: int | None = None

    def kind_in_region(self) -> object:
        return ReadKey, self.bucket, self.key, self.start, self.end


class WriteKey(_BucketAsk, frozen=True):
    value: bytes | None
    """None deletes."""
    if_version: int | None = None
    """Write only if the key still has this version. An absent key has version 0."""


class ListKeys(_BucketAsk, frozen=True):
    """`key` is a prefix."""

    is_harmless: ClassVar[bool] = True

    after: str | None = None

    def kind_in_region(self) -> object:
        return ListKeys, self.bucket, self.key, self.after


class Stored(Told, frozen=True):
    """A key as it was before the request. With version 0, it was absent."""

    version: int
    size: int
    value: bytes = b""


class Listed(Told, frozen=True):
    keys: list[str]


Dialect = Literal["postgresql", "mysql"]
TlsMode = Literal["disable", "prefer", "require", "verify-full"]
Isolation = Literal["", "READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]


class Database(Record, frozen=True):
    dialect: Dialect
    host: str
    port: int
    user: str
    name: str
    tls: TlsMode


class Sql(Ask, frozen=True):
    """One step on a connection. `alone` is a statement that is its own transaction."""

    leaves_golem: ClassVar[bool] = True

    connection: int
    database: Database
    action: Literal["open", "begin", "execute", "alone", "commit", "rollback", "close"]
    """`begin` executes the first statement of a transaction."""
    text: str = ""
    parameters: bytes = b""
    """Packed by `sql_values`: a list of parameter sets."""
    isolation: Isolation = ""
    password: str = ""
    settings: list[tuple[str, bytes]] = []
    """`SET` statements, with parameters, for a new connection. Like the password, not stored."""

    def essence(self) -> Self:
        return msgspec.structs.replace(self, password="", settings=[])

    def completed_by(self, replayed: Any) -> Self:
        return msgspec.structs.replace(self, password=replayed.password, settings=replayed.settings)

    def kind_in_region(self) -> object:
        return None if self.action in ("open", "close") else (Sql, self.connection)

    def stands_for(self, earlier: object) -> bool:
        """Whether, in a region's rerun, it can take that step's answer. Parameters may differ."""
        return (
            isinstance(earlier, Sql)
            and self.database == earlier.database
            and (self.action, self.text) == (earlier.action, earlier.text)
        )


class Rows(Told, frozen=True):
    columns: list[tuple[str, int]] | None = None
    """Each with the driver's code for its type. None if the statement gives no rows."""
    batches: list[bytes] = []
    """Each is a list of rows, packed by `sql_values`."""
    count: int = -1
    last_id: int | None = None


class SqlFailure(Told, frozen=True):
    category: str
    """The name of a DB-API exception."""
    message: str
    code: str = ""
    """PostgreSQL's SQLSTATE or MySQL's error number."""
    is_lost: bool = False
    """The transaction is gone, and nothing in it took effect."""


class Committing(Told, frozen=True):
    """Journaled before a commit is sent, so that the database can later be asked how it went."""

    token: str
    result: Rows


BLANK = r"(?:\s|(?:--|#)[^\n]*|/\*(?:[^*]|\*(?!/))*\*/)*+"
"""A pattern for white space and comments."""
_IMPLICIT_COMMIT = re.compile(
    BLANK
    + r"(?:(?:CREATE|DROP)(?!\s+TEMPORARY)|ALTER|RENAME|TRUNCATE|GRANT|REVOKE|ANALYZE|OPTIMIZE"
    r"|REPAIR|FLUSH|LOCK|UNLOCK)\b",
    re.IGNORECASE,
)


def commits_by_itself(dialect: Dialect, text: str) -> bool:
    """MySQL commits the open transaction before such a statement, and again after it."""
    return dialect == "mysql" and _IMPLICIT_COMMIT.match(text) is not None
