"""What the SQL effect needs of a database. These methods block, and run in a thread."""

import contextlib
import os
import socket
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from golem.protocol import sql_values
from golem.protocol.limits import MAX_PAYLOAD_BYTES, format_bytes
from golem.protocol.stores import Rows, Sql, SqlFailure

CONNECT_SECONDS = 20
_CATEGORIES = (
    *("DataError", "OperationalError", "IntegrityError", "InternalError", "ProgrammingError"),
    *("NotSupportedError", "InterfaceError"),
)
_ROWS_AT_ONCE = 1000


class Failed(Exception):
    """The database said no. The connection is still good."""

    def __init__(self, failure: SqlFailure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Disconnected(Failed):
    """The connection is gone, or was never made."""


def category_of(error: Exception) -> str:
    names = (kind.__name__ for kind in type(error).__mro__)
    return next((name for name in names if name in _CATEGORIES), "DatabaseError")


class Driver(ABC):
    connection: Any

    @abstractmethod
    def __init__(self, request: Sql, ca_file: Path | None, name: str) -> None:
        """`name` is the same for this agent's connection in every life of the server."""

    @abstractmethod
    def failure_for(self, error: Exception) -> Failed: ...

    @abstractmethod
    def adapt(self, value: Any) -> Any: ...

    @abstractmethod
    def begin(self, isolation: str) -> None: ...

    @abstractmethod
    def needs_no_transaction(self, text: str, failure: SqlFailure | None) -> bool: ...

    @abstractmethod
    def prepare_commit(self, statements: list[str]) -> str | None:
        """A token by which to ask later whether it committed. None if nothing was written."""

    @abstractmethod
    def was_committed(self, token: str) -> bool | None:
        """None while the database has yet to decide."""

    def cursor(self) -> Any:
        return self.connection.cursor()

    def retire(self) -> None:  # noqa: B027
        """The agent is done with this connection for good."""

    @abstractmethod
    def fileno(self) -> int: ...

    def interrupt(self) -> None:
        """From another thread: ends a statement that is waiting, by cutting its connection."""
        with contextlib.suppress(Exception), socket.socket(fileno=os.dup(self.fileno())) as sock:
            sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.connection.close()

    def command(self, text: str, *values: Any) -> Any:
        """Runs a statement of our own, and gives the first value that it returns."""
        with self.cursor() as cursor:
            cursor.execute(text, values or None)
            rows = cursor.fetchall() if cursor.description else None
            return rows[0][0] if rows else None

    def _adapted(self, parameters: Any) -> Any:
        if isinstance(parameters, dict):
            return {name: self.adapt(value) for name, value in parameters.items()}
        return None if parameters is None else tuple(map(self.adapt, parameters))

    def execute(self, request: Sql) -> Rows:
        sets = [*map(self._adapted, sql_values.unpack(request.parameters))]
        with self.cursor() as cursor:
            if len(sets) == 1:
                cursor.execute(request.text, sets[0])
            else:
                cursor.executemany(request.text, sets)
            if not cursor.description:
                return Rows(count=cursor.rowcount, last_id=getattr(cursor, "lastrowid", None))
            columns = [(column[0], column[1]) for column in cursor.description]
            batches, size, count = [], 0, 0
            while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                batches.append(sql_values.pack(rows, otherwise=str))
                size, count = size + len(batches[-1]), count + len(rows)
                if size > MAX_PAYLOAD_BYTES:
                    limit = format_bytes(MAX_PAYLOAD_BYTES)
                    raise Failed(
                        SqlFailure(
                            "DataError", f"The result is larger than {limit}. Fetch it in pages."
                        )
                    )
            return Rows(columns, batches, count)
