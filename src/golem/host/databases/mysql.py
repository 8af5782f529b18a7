"""MySQL and MariaDB, through PyMySQL.

They forget a transaction once it is over, so each one that writes also puts a token in the table
`golem_transactions`, which has one row per connection.
"""

import contextlib
import os
import re
import ssl
from pathlib import Path
from typing import Any

import msgspec
import pymysql
from pymysql.constants import CLIENT, ER

from golem.host.databases.driver import CONNECT_SECONDS, Disconnected, Driver, Failed, category_of
from golem.protocol.sql_values import Json
from golem.protocol.stores import BLANK, Sql, SqlFailure, commits_by_itself

_TABLE = """
    CREATE TABLE IF NOT EXISTS {} (
        connection CHAR(36) CHARACTER SET ascii PRIMARY KEY, token CHAR(32) CHARACTER SET ascii
    ) ENGINE = InnoDB
"""
_MARK = "INSERT INTO {} VALUES (%s, %s) ON DUPLICATE KEY UPDATE token = {}"
_READS = re.compile(
    BLANK + r"[\s(]*(SELECT|WITH|SHOW|DESCRIBE|EXPLAIN|SET|USE|START|SAVEPOINT|RELEASE)\b",
    re.IGNORECASE,
)


def _tls_options(request: Sql, ca_file: Path | None) -> dict[str, Any]:
    if request.database.tls in ("disable", "prefer"):
        return {"ssl_disabled": request.database.tls == "disable"}
    context = ssl.create_default_context()
    if ca_file is not None:
        context.load_verify_locations(ca_file)
    if request.database.tls == "require":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return {"ssl": context}


class MySql(Driver):
    def __init__(self, request: Sql, ca_file: Path | None, name: str) -> None:
        database, self._name, self._has_row = request.database, name, False
        # Named in full, since the agent may `USE` another database.
        self._table = f"`{database.name.replace('`', '``').replace('%', '%%')}`.golem_transactions"
        self._options = {
            "host": database.host,
            "port": database.port,
            "user": database.user,
            "password": request.password.encode(),
            "database": database.name,
            "charset": "utf8mb4",
            "client_flag": CLIENT.FOUND_ROWS,
            "connect_timeout": CONNECT_SECONDS,
            **_tls_options(request, ca_file),
        }
        self.connection = pymysql.connect(**self._options)

    @staticmethod
    def failure_of(error: Exception, is_connected: bool) -> Failed:
        is_ours = isinstance(error, pymysql.Error) and len(error.args) == 2
        code, message = error.args if is_ours else ("", error)
        failure = SqlFailure(
            category_of(error) if is_ours else "ProgrammingError", str(message), str(code)
        )
        return (Failed if is_connected else Disconnected)(failure)

    def failure_for(self, error: Exception) -> Failed:
        if isinstance(error, pymysql.OperationalError) and self.connection.open:
            with contextlib.suppress(pymysql.Error):  # A killed connection first gets a last error.
                self.connection.ping(reconnect=False)
        return self.failure_of(error, self.connection.open)

    def cursor(self) -> Any:
        return self.connection.cursor(pymysql.cursors.SSCursor)

    def fileno(self) -> int:
        return int(self.connection._sock.fileno())

    def adapt(self, value: Any) -> Any:
        if isinstance(value, Json | dict):
            return msgspec.json.encode(value.value if isinstance(value, Json) else value).decode()
        return value

    def begin(self, isolation: str) -> None:
        if isolation:
            self.command(f"SET TRANSACTION ISOLATION LEVEL {isolation}")

    def needs_no_transaction(self, text: str, failure: SqlFailure | None) -> bool:
        return commits_by_itself("mysql", text)

    def prepare_commit(self, statements: list[str]) -> str | None:
        token = os.urandom(16).hex()
        try:
            self._mark(token)
        except pymysql.Error as error:
            # A SELECT can write by calling a function, so only a user who may not write is let off.
            is_denied = error.args[0] in (
                ER.TABLEACCESS_DENIED_ERROR,
                ER.DBACCESS_DENIED_ERROR,
                1290,
                1792,
            )
            if not is_denied or not all(map(_READS.match, statements)):
                raise
            return None
        self._has_row = True
        return token

    def _mark(self, token: str) -> None:
        try:
            self.command(_MARK.format(self._table, "%s"), self._name, token, token)
        except pymysql.ProgrammingError as error:
            if error.args[0] != ER.NO_SUCH_TABLE:
                raise
            # On another connection, because making a table would commit this one's work.
            with pymysql.connect(**self._options) as other, other.cursor() as cursor:
                cursor.execute(_TABLE.format(self._table), ())
            self._mark(token)

    def was_committed(self, token: str) -> bool | None:
        try:
            # This waits for an earlier holder's end.
            self.command(_MARK.format(self._table, "token"), self._name, None)
            sql = f"SELECT token FROM {self._table} WHERE connection = %s FOR UPDATE"
            return bool(self.command(sql, self._name) == token)
        except pymysql.OperationalError as error:
            if error.args[0] in (ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK):
                return None
            raise
        finally:
            self.command("ROLLBACK")

    def retire(self) -> None:
        if self._has_row:
            self.command(f"DELETE FROM {self._table} WHERE connection = %s", self._name)
            self.command("COMMIT")
