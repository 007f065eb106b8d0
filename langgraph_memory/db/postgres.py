"""Postgres: pooled connections, and advisory locks where SQLite locks its file."""

from urllib.parse import quote

from sqlalchemy import Connection, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import send
from langgraph_memory.errors import InvalidInputError, StorageError
from langgraph_memory.ids import digest64

# Serialisation failure, deadlock, and the three ways in which a server says that it is restarting.
_TRANSIENT = ("40001", "40P01", "57P01", "57P02", "57P03")


class Postgres(Backend):
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    begin_write = "BEGIN ISOLATION LEVEL READ COMMITTED"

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

    def engine(self) -> Engine:
        try:
            return create_engine(
                self.url,
                pool_size=8,
                max_overflow=8,
                pool_timeout=60,
                pool_use_lifo=True,
                pool_reset_on_return=None,
                isolation_level="AUTOCOMMIT",
                hide_parameters=True,
                connect_args={} if "connect_timeout" in self.url.query else {"connect_timeout": 10},
            )
        except ImportError:
            raise StorageError(
                "missing_dependency", 'Postgres needs the "postgres" extra: pip install "psycopg[binary,pool]".'
            ) from None

    def prepare(self, connection: Connection) -> None:
        self._reached = True

    def lock(self, connection: Connection, name: str) -> None:
        key = digest64(f"langgraph_memory:{name}".encode(errors="surrogatepass"))
        send(connection, "SELECT pg_advisory_xact_lock(%s::bigint)", [(key,)])

    def now(self, connection: Connection) -> float:
        return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())

    def is_transient(self, error: DBAPIError) -> bool:
        # A server that never answered is more likely a wrong URL than a restart, so that fails at once.
        return getattr(error.orig, "sqlstate", None) in _TRANSIENT or (self._reached and _is_lost(error))

    def explain(self, error: DBAPIError) -> StorageError:
        cause = str(error.orig).partition("\n")[0]  # further lines quote rows
        for secret in (self.url.password, self.url.query.get("password")):
            if isinstance(secret, str) and secret:
                cause = cause.replace(secret, "***").replace(quote(secret, safe=""), "***")
        if _is_lost(error):
            return StorageError("unavailable", f"Cannot reach {self.label}. Check the URL and the server ({cause}).")
        code = "disk_full" if getattr(error.orig, "sqlstate", None) == "53100" else "database_error"
        return StorageError(code, f"{self.label} refused a statement ({cause}).")

    def scrub(self, connection: Connection) -> bool:
        """Dead rows and the WAL are the server's to recycle."""
        return True


def _is_lost(error: DBAPIError) -> bool:
    return error.connection_invalidated or (
        isinstance(error, OperationalError) and getattr(error.orig, "sqlstate", None) is None
    )
