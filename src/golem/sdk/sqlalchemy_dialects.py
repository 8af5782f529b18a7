"""SQLAlchemy's `postgresql+golem://`, `mysql+golem://` and `mariadb+golem://`."""

import json
from decimal import Decimal
from typing import Any
from urllib.parse import quote, urlencode

from sqlalchemy import types
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.mysql.base import MySQLDialect
from sqlalchemy.dialects.mysql.mariadb import MariaDBDialect
from sqlalchemy.dialects.postgresql import pg_catalog
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.engine import URL

from golem import sql


class _ThroughHost:
    driver = "golem"
    default_paramstyle = "pyformat"
    supports_native_decimal = supports_sane_multi_rowcount = True

    @classmethod
    def import_dbapi(cls) -> Any:
        return sql

    def create_connect_args(self, url: URL) -> Any:
        user, password, name = (
            quote(str(part or ""), safe="") for part in (url.username, url.password, url.database)
        )
        host = f"[{url.host}]" if ":" in (url.host or "") else url.host
        place = f"{host}:{url.port}" if url.port else host
        return [
            f"{url.get_backend_name()}://{user}:{password}@{place}/{name}?{urlencode(url.query)}"
        ], {}

    def get_isolation_level_values(self, dbapi_connection: Any) -> Any:
        return "AUTOCOMMIT", "READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"

    def set_isolation_level(self, dbapi_connection: Any, level: Any) -> None:
        connection = getattr(dbapi_connection, "dbapi_connection", dbapi_connection)
        connection.autocommit = level == "AUTOCOMMIT"
        connection.isolation_level = "" if connection.autocommit else level

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        """The level is set for each transaction, so the session does not know it."""
        connection = getattr(dbapi_connection, "dbapi_connection", dbapi_connection)
        return connection.isolation_level or super().get_isolation_level(dbapi_connection)  # type: ignore[misc]

    def is_disconnect(self, e: Exception, connection: Any, cursor: Any) -> bool:
        return False  # The host connects again by itself.


class _Parsed:
    """psycopg has parsed the JSON already."""

    def result_processor(self, dialect: Any, coltype: Any) -> Any:
        if (load := dialect._json_deserializer) is None:
            return None
        return lambda value: None if value is None else load(json.dumps(value))


class _Json(_Parsed, postgresql.JSON): ...


class _Jsonb(_Parsed, postgresql.JSONB): ...


class _AsDeclared:
    """A number comes as its column's type, whatever the model says."""

    asdecimal: bool
    _effective_decimal_return_scale: Any

    def result_processor(self, dialect: Any, coltype: Any) -> Any:
        def to_decimal(value: Any) -> Decimal:
            scale = self._effective_decimal_return_scale
            return Decimal(f"{value:.{scale}f}" if isinstance(value, float) else value)

        convert = to_decimal if self.asdecimal else float
        return lambda value: None if value is None else convert(value)


class _Numeric(_AsDeclared, types.Numeric[Any]): ...


class _Float(_AsDeclared, types.Float[Any]): ...


class _Array(postgresql.ARRAY[Any]):
    render_bind_cast = True


class _Spaced:
    """The catalogue's vectors come as text. Reflecting an index needs them as numbers."""

    def result_processor(self, dialect: Any, coltype: Any) -> Any:
        return lambda value: None if value is None else [*map(int, value.split())]


class _Int2Vector(_Spaced, pg_catalog.INT2VECTOR):
    cache_ok = True


class _OidVector(_Spaced, pg_catalog.OIDVECTOR):
    cache_ok = True


class PostgreSql(_ThroughHost, PGDialect):
    supports_statement_cache = True
    colspecs = {
        **PGDialect.colspecs,
        types.JSON: _Json,
        postgresql.JSONB: _Jsonb,
        types.Numeric: _Numeric,
        types.Float: _Float,
        types.ARRAY: _Array,
        pg_catalog.INT2VECTOR: _Int2Vector,
        pg_catalog.OIDVECTOR: _OidVector,
    }


class MySql(_ThroughHost, MySQLDialect):
    supports_statement_cache = True

    def _detect_charset(self, connection: Any) -> str:
        return "utf8mb4"

    def _extract_error_code(self, exception: Any) -> int | None:
        return int(exception.code) if getattr(exception, "code", "").isdigit() else None


class MariaDb(MariaDBDialect, MySql):
    supports_statement_cache = True
