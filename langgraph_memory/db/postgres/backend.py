"""Postgres: pooled connections, and advisory locks where SQLite locks its file."""

import re
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

import sqlalchemy
from sqlalchemy import Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import Connection
from langgraph_memory.db.postgres import long_keys
from langgraph_memory.db.schema import metadata
from langgraph_memory.errors import InvalidInputError, StorageError

if TYPE_CHECKING:
    from langgraph_memory.db.postgres.connection import PostgresConnection

# Serialisation failure, deadlock, and the three ways in which a server says that it is restarting.
_TRANSIENT = ("40001", "40P01", "57P01", "57P02", "57P03")
# Unless the URL sets them. A server that vanishes is then noticed in a minute, where Linux would take up to two hours.
_TIMEOUTS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,  # milliseconds
}
# One setting in libpq's `options`, where a backslash escapes a space.
_SETTING = re.compile(r"(?<!\S)(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")


class Postgres(Backend):
    most_connections = 16

    def __init__(self, url: str) -> None:
        try:
            self.url = make_url(url).set(drivername="postgresql+psycopg")
            if "@" in f"{self.url.host}{self.url.database}":
                raise ValueError  # part of a password has been taken for the host
        except (ArgumentError, ValueError):
            raise InvalidInputError(
                "invalid_location",
                "The URL is not of the form postgresql://user:password@host:port/database. "
                "Percent-encode any special characters in the password.",
            ) from None
        self.label = self.url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        self._reached = False
        # PgBouncer refuses or ignores `options`, so the settings in it, such as the schema, are made after connecting.
        options = " ".join(self.url.normalized_query.get("options", ()))
        self._settings = {
            name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value) for name, value in _SETTING.findall(options)
        }
        self.url = self.url.difference_update_query(["options"])
        if rest := _SETTING.sub("", options).strip():
            self.url = self.url.update_query_dict({"options": rest})

    def engine(self) -> Engine:
        try:
            from psycopg import RawCursor

            timeouts = {name: value for name, value in _TIMEOUTS.items() if name not in self.url.query}
            engine = create_engine(
                self.url,
                poolclass=NullPool,
                pool_reset_on_return=None,
                isolation_level="AUTOCOMMIT",
                hide_parameters=True,
                paramstyle="numeric_dollar",
                use_native_hstore=False,
                connect_args={
                    "cursor_factory": RawCursor,
                    "prepare_threshold": None,
                    "client_encoding": "utf8",
                    **timeouts,
                },
            )
        except ImportError:
            raise StorageError(
                "missing_dependency", 'Postgres needs the "postgres" extra: pip install "psycopg[binary,pool]".'
            ) from None
        # An upgrade lists each table's columns, and would warn of the one that has a type of pgvector's.
        dialect: Any = engine.dialect
        dialect.ischema_names = dialect.ischema_names | dict.fromkeys(["halfvec", "vector"], sqlalchemy.LargeBinary)
        return engine

    def prepare(self, connection: sqlalchemy.Connection) -> None:
        self._reached = True

    def adapt_schema(self, connection: sqlalchemy.Connection) -> None:
        long_keys.rebuild_indexes(connection, metadata)

    def wrap_connection(self, connection: sqlalchemy.Connection) -> Connection:
        from langgraph_memory.db.postgres.connection import PostgresConnection  # psycopg is optional

        driver: Any = connection.connection.driver_connection
        if (encoding := driver.info.parameter_status("server_encoding")) not in ("UTF8", None):
            connection.close()
            raise StorageError(
                "unsupported_database",
                f"{self.label} has the encoding {encoding}, and memory needs UTF8 to store any user's text. Make a "
                "database with: CREATE DATABASE name ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0. "
                "If this one has data, copy that over with pg_dump.",
            )
        return PostgresConnection(connection, self._settings)

    def now(self, connection: Connection, exact: bool) -> float:
        return cast("PostgresConnection", connection).now(exact)

    def is_transient(self, error: DBAPIError) -> bool:
        # A server that never answered is more likely a wrong URL than a restart, so that fails at once.
        return getattr(error.orig, "sqlstate", None) in _TRANSIENT or (self._reached and _is_lost(error))

    def is_lock_timeout(self, error: DBAPIError) -> bool:
        return getattr(error.orig, "sqlstate", None) == "55P03"

    def explain(self, error: DBAPIError) -> StorageError:
        cause = str(error.orig).partition("\n")[0]  # further lines quote rows
        for secret in (self.url.password, self.url.query.get("password")):
            if isinstance(secret, str) and secret:
                cause = cause.replace(secret, "***").replace(quote(secret, safe=""), "***")
        if _is_lost(error):
            return StorageError("unavailable", f"Cannot reach {self.label}. Check the URL and the server ({cause}).")
        code = "disk_full" if getattr(error.orig, "sqlstate", None) == "53100" else "database_error"
        return StorageError(code, f"{self.label} refused a statement ({cause}).")

    def scrub(self, connection: sqlalchemy.Connection) -> bool:
        """Dead rows and the WAL are the server's to recycle."""
        return True


def _is_lost(error: DBAPIError) -> bool:
    return error.connection_invalidated or (
        isinstance(error, OperationalError) and getattr(error.orig, "sqlstate", None) is None
    )
