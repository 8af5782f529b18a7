"""PostgreSQL and MySQL through the host, as a DB-API 2.0 (PEP 249) module."""

import contextlib
import datetime
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self, cast, get_args
from urllib.parse import parse_qsl, unquote, urlsplit

from golem.protocol import sql_values
from golem.protocol.sql_values import Json as Json
from golem.protocol.stores import (
    BLANK,
    Database,
    Dialect,
    Isolation,
    Rows,
    Sql,
    SqlFailure,
    TlsMode,
    commits_by_itself,
)
from golem.sdk import bridge
from golem.sdk.errors import Unsupported

apilevel, threadsafety, paramstyle = "2.0", 1, "pyformat"

Parameters = Sequence[Any] | Mapping[str, Any] | None

_DIALECTS: dict[str, tuple[Dialect, int]] = {
    "postgresql": ("postgresql", 5432),
    "postgres": ("postgresql", 5432),
    "mysql": ("mysql", 3306),
    "mariadb": ("mysql", 3306),
}
_CONTROL = re.compile(
    rf"{BLANK}(BEGIN|START\s+TRANSACTION|COMMIT|END|ROLLBACK|ABORT)(\s+(WORK|TRANSACTION))?"
    rf"(?P<chain>\s+AND\s+CHAIN)?(?P<modes>\s+(ISOLATION|READ|WITH|DEFERRABLE|NOT\s+DEFERRABLE)\b"
    rf"[A-Z,\s]*)?{BLANK};?{BLANK}",
    re.IGNORECASE,
)
_AUTOCOMMIT = re.compile(
    rf"{BLANK}SET\s+(SESSION\s+|@@(SESSION\.)?)?autocommit\s*:?=\s*"
    rf"((?P<on>1|ON|TRUE)|0|OFF|FALSE){BLANK};?{BLANK}",
    re.IGNORECASE,
)
_SETTING = re.compile(
    rf"{BLANK}(SET\s++(?!(LOCAL|TRANSACTION|CONSTRAINTS|STATEMENT|GLOBAL|PASSWORD|DEFAULT)\b)"
    r"|USE\b|DISCARD\s+ALL\b)",
    re.IGNORECASE,
)
_RESET = re.compile(rf"{BLANK}RESET\b", re.IGNORECASE)
_numbers = itertools.count(1)


class Warning(Exception): ...


class Error(Exception):
    code = ""
    """PostgreSQL's SQLSTATE, or MySQL's error number."""


class InterfaceError(Error): ...


class DatabaseError(Error): ...


class DataError(DatabaseError): ...


class OperationalError(DatabaseError): ...


class IntegrityError(DatabaseError): ...


class InternalError(DatabaseError): ...


class ProgrammingError(DatabaseError): ...


class NotSupportedError(DatabaseError): ...


Date, Time, Timestamp, Binary = datetime.date, datetime.time, datetime.datetime, bytes
DateFromTicks, TimestampFromTicks = Date.fromtimestamp, Timestamp.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:  # noqa: N802
    return TimestampFromTicks(ticks).time()


class _TypeCode(int):
    """The driver's own code for a column's type, which also equals its PEP 249 group."""

    group: object = None

    def __eq__(self, other: object) -> bool:
        return other is self.group or int(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


STRING, BINARY, NUMBER, DATETIME, ROWID = "STRING", "BINARY", "NUMBER", "DATETIME", "ROWID"
_GROUPS = {
    "postgresql": {
        STRING: (18, 19, 25, 1042, 1043),
        BINARY: (17,),
        NUMBER: (20, 21, 23, 700, 701, 1700),
        DATETIME: (1082, 1083, 1114, 1184, 1186, 1266),
        ROWID: (26,),
    },
    "mysql": {
        STRING: (15, 247, 253, 254),
        BINARY: (249, 250, 251, 252),
        NUMBER: (0, 1, 2, 3, 4, 5, 8, 9, 13, 246),
        DATETIME: (7, 10, 11, 12, 14),
    },
}


def _type_code(dialect: Dialect, code: int) -> _TypeCode:
    known = _TypeCode(code)
    known.group = next(
        (group for group, codes in _GROUPS[dialect].items() if code in codes), object()
    )
    return known


def _refuse_parameter(value: object) -> NoReturn:
    raise ProgrammingError(f"A {type(value).__name__} cannot be a parameter. Convert it first.")


def _exception_for(failure: SqlFailure, dialect: Dialect) -> Error:
    kind: type[Error] = globals()[failure.category]
    is_numbered = dialect == "mysql" and failure.code.isdigit()
    error = kind(int(failure.code), failure.message) if is_numbered else kind(failure.message)
    error.code = failure.code
    return error


class Connection:
    """A transaction begins with the first statement, and lasts until `commit` or `rollback`."""

    def __init__(self, database: Database, password: str) -> None:
        self.closed = True
        self.autocommit = False
        self.isolation_level: Isolation = ""
        self.database, self._password, self._number = database, password, next(_numbers)
        self._settings: dict[str, bytes] = {}
        self._unconfirmed_settings: list[tuple[str, bytes]] = []
        self._in_transaction = self._is_lost = False
        self._begun = False
        """By the text BEGIN, which starts a transaction even with `autocommit`."""
        self._ask("open")
        self.closed = False

    def _request(self, action: Any, text: str = "", parameters: bytes = b"") -> Sql:
        if self.isolation_level not in get_args(Isolation):
            raise ProgrammingError(f"The isolation level is one of {get_args(Isolation)[1:]}.")
        return Sql(
            self._number,
            self.database,
            action,
            text,
            parameters,
            self.isolation_level,
            self._password,
            list(self._settings.items()),
        )

    def _ask(self, action: str, text: str = "", parameters: bytes = b"") -> Rows:
        if self.closed and action != "open":
            raise InterfaceError("The connection is closed.")
        if self._is_lost and action not in ("rollback", "close"):
            raise OperationalError("The transaction was lost. Call rollback(), and run it again.")
        request, host = self._request(action, text, parameters), bridge.require_host()
        was_open, self._is_lost = (
            self._in_transaction,
            True,
        )  # Stays so if an alarm cuts this short.
        try:
            reply = bridge.ask(host, request)
        except Unsupported:
            self._is_lost = False
            raise
        self._in_transaction = action in ("begin", "execute")
        self._is_lost = was_open and self._in_transaction and getattr(reply, "is_lost", False)
        if isinstance(reply, Rows):
            return reply
        if action == "begin" and getattr(reply, "is_lost", False):
            self._in_transaction = False
        raise (
            _exception_for(reply, self.database.dialect)
            if isinstance(reply, SqlFailure)
            else InternalError(str(bridge.exception_for(reply)))
        )

    def _execute(self, text: str, sets: list[Parameters]) -> Rows:
        text.encode()  # A lone surrogate fails here, where the caller can see it.
        is_mysql = self.database.dialect == "mysql"
        if control := _CONTROL.fullmatch(text):
            self._control(control[1].upper())
            self._begun |= bool(control["chain"])
            if not control["modes"]:  # Otherwise it is the transaction's first statement.
                return Rows()
        elif is_mysql and (switch := _AUTOCOMMIT.fullmatch(text)):
            if switch["on"] and not self.autocommit:
                self.commit()
            self.autocommit = bool(switch["on"])
            return Rows()
        for parameters in sets:
            if isinstance(parameters, str | bytes) or not isinstance(
                parameters, Sequence | Mapping | None
            ):
                raise ProgrammingError("Give parameters as a sequence or a mapping.")
        packed = sql_values.pack(sets, _refuse_parameter)
        if commits_by_itself(self.database.dialect, text):
            self.commit()
            return self._ask("alone", text, packed)
        action = (
            "execute"
            if self._in_transaction
            else "alone"
            if self.autocommit and not self._begun
            else "begin"
        )
        result = self._ask(action, text, packed)
        if _SETTING.match(text) or (not is_mysql and _RESET.match(text)):
            self._unconfirmed_settings.append((text, packed))
            if action == "alone" or is_mysql:
                self._keep_settings()
        return result

    def _control(self, word: str) -> None:
        if word in ("COMMIT", "END"):
            self.commit()
        elif word in ("ROLLBACK", "ABORT"):
            self.rollback()
        else:
            if self.database.dialect == "mysql":  # There, it ends the open transaction.
                self.commit()
            self._begun = True

    def _keep_settings(self) -> None:
        for text, parameters in self._unconfirmed_settings:
            self._settings.pop(text, None)
            self._settings[text] = parameters
        self._unconfirmed_settings.clear()

    def cursor(self) -> "Cursor":
        return Cursor(self)

    def execute(self, text: str, parameters: Parameters = None) -> "Cursor":
        return self.cursor().execute(text, parameters)

    def commit(self) -> None:
        self._begun = False
        if self._in_transaction or self._is_lost or self.closed:
            self._ask("commit")
            self._keep_settings()

    def rollback(self) -> None:
        self._begun = False
        self._unconfirmed_settings.clear()
        if self._in_transaction or self._is_lost:
            self._ask("rollback")

    def close(self) -> None:
        if not self.closed:
            self._ask("close")
            self.closed = True

    def __del__(self) -> None:
        if not self.closed and bridge.host is not None:
            with contextlib.suppress(Unsupported, Error):  # A finalizer must not wait.
                bridge.host.start(self._request("close"), lambda reply, last: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Commits, unless an exception is leaving the block, and closes."""
        with contextlib.closing(self):
            if failure is None and not self.closed:
                self.commit()


class Cursor(Iterator[tuple[Any, ...]]):
    arraysize = 1

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._take(Rows())

    def _take(self, result: Rows) -> Self:
        dialect, columns = self.connection.database.dialect, result.columns
        self.description = (
            None
            if columns is None
            else [(n, _type_code(dialect, c), *[None] * 5) for n, c in columns]
        )
        self.rowcount, self.lastrowid = result.count, result.last_id
        self._rows = deque(
            tuple(row) for batch in result.batches for row in sql_values.unpack(batch)
        )
        return self

    def execute(self, text: str, parameters: Parameters = None) -> Self:
        return self._take(self.connection._execute(text, [parameters]))

    def executemany(self, text: str, sets: Iterable[Parameters]) -> Self:
        return self._take(
            self.connection._execute(text, given) if (given := list(sets)) else Rows(count=0)
        )

    def __next__(self) -> tuple[Any, ...]:
        if self.description is None:
            raise ProgrammingError("The last statement gave no rows to fetch.")
        if not self._rows:
            raise StopIteration
        return self._rows.popleft()

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(self, None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        return list(itertools.islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self)

    def setinputsizes(self, sizes: object) -> None: ...

    def setoutputsize(self, size: int, column: int | None = None) -> None: ...

    def close(self, *_: object) -> None:
        self._rows.clear()

    def __enter__(self) -> Self:
        return self

    __exit__ = close


def connect(url: str, *, autocommit: bool = False) -> Connection:
    """Takes `postgresql://user:password@host:port/name?sslmode=...`, or `mysql://` likewise."""
    try:
        parts = urlsplit(url)
        dialect, port = _DIALECTS[parts.scheme.partition("+")[0]]
        options = dict(parse_qsl(parts.query))
        tls, port = options.pop("sslmode", "prefer"), parts.port or port
    except (ValueError, KeyError):
        raise InterfaceError(
            "Write the URL like postgresql://user:password@host:5432/name, "
            "with the password percent-encoded."
        ) from None
    if "@" in parts.path + parts.query + parts.fragment:  # Or part of it would be journaled.
        raise InterfaceError("In a URL's password, write / as %2F, ? as %3F and # as %23.")
    if options.get("charset") == "utf8mb4":
        del options["charset"]
    if options or tls not in get_args(TlsMode):
        raise InterfaceError(
            f"The only option of a URL is sslmode, one of {', '.join(get_args(TlsMode))}."
        )
    user, name = unquote(parts.username or ""), unquote(parts.path.removeprefix("/"))
    database = Database(dialect, parts.hostname or "", port, user, name, cast(TlsMode, tls))
    connection = Connection(database, unquote(parts.password or ""))
    connection.autocommit = autocommit
    return connection
