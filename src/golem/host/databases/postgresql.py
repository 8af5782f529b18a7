"""PostgreSQL, through psycopg. The server itself remembers whether a transaction committed."""

import os
from pathlib import Path
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from golem.host.databases.driver import CONNECT_SECONDS, Disconnected, Driver, Failed, category_of
from golem.protocol.sql_values import Json
from golem.protocol.stores import Rows, Sql, SqlFailure

_REFUSED_IN_TRANSACTION = ("25001", "2D000")
"""As `VACUUM` is, and a procedure that commits."""


class PostgreSql(Driver):
    def __init__(self, request: Sql, ca_file: Path | None, name: str) -> None:
        database = request.database
        verifies = database.tls == "verify-full"
        # All is spelled out, or libpq would lend the agent the server's own credentials.
        self.connection = psycopg.connect(
            host=database.host,
            port=database.port,
            user=database.user,
            password=request.password or " ",
            dbname=database.name,
            passfile=os.devnull,
            sslmode=database.tls,
            sslcertmode="disable",
            sslrootcert=(str(ca_file or "system") if verifies else f"{os.devnull}/none"),
            gssencmode="disable",
            require_auth="!gss,!sspi",
            options="",
            client_encoding="utf8",
            connect_timeout=CONNECT_SECONDS,
            autocommit=True,
            cursor_factory=psycopg.ClientCursor,
        )

    @staticmethod
    def failure_of(error: Exception, is_connected: bool) -> Failed:
        code = getattr(error, "sqlstate", None) or ""
        category = category_of(error) if isinstance(error, psycopg.Error) else "ProgrammingError"
        return (Failed if is_connected else Disconnected)(SqlFailure(category, str(error), code))

    def failure_for(self, error: Exception) -> Failed:
        return self.failure_of(error, not self.connection.closed)

    def fileno(self) -> int:
        return int(self.connection.fileno())

    def adapt(self, value: Any) -> Any:
        if isinstance(value, Json | dict):
            return Jsonb(value.value if isinstance(value, Json) else value)
        return [*map(self.adapt, value)] if isinstance(value, list) else value

    def begin(self, isolation: str) -> None:
        self.command(f"BEGIN ISOLATION LEVEL {isolation}" if isolation else "BEGIN")

    def _is_idle(self) -> bool:
        return bool(self.connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE)

    def execute(self, request: Sql) -> Rows:
        was_idle = self._is_idle()
        result = super().execute(request)
        if self._is_idle() and not was_idle:  # A script ended it. What follows must not autocommit.
            self.begin(request.isolation)
        return result

    def needs_no_transaction(self, text: str, failure: SqlFailure | None) -> bool:
        return failure is not None and failure.code in _REFUSED_IN_TRANSACTION

    def prepare_commit(self, statements: list[str]) -> str | None:
        if self.connection.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
            return None  # COMMIT will roll it back, as it does for any client.
        token: str | None = self.command("SELECT pg_current_xact_id_if_assigned()::text")
        return token

    def was_committed(self, token: str) -> bool | None:
        try:
            status = self.command("SELECT pg_xact_status(%s::xid8)", token)
        except psycopg.errors.InvalidParameterValue:
            return False  # The id is "in the future": the database crashed before it was logged.
        if status is None:
            message = "PostgreSQL no longer knows whether an interrupted commit took effect."
            raise Failed(SqlFailure("OperationalError", message))
        return None if status == "in progress" else bool(status == "committed")
