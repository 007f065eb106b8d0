"""What differs between databases."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import sqlalchemy
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from langgraph_memory.db.driver import Connection
from langgraph_memory.errors import StorageError


class Backend(ABC):
    """One kind of database. Engines are in autocommit mode; a `Connection` begins and ends transactions itself."""

    label: str  # the location, safe to show
    folder: Path | None = None
    most_connections = float("inf")

    @property
    def is_read_only(self) -> bool:
        """Whether the latest `engine` found a database that this process can only read."""
        return False

    @abstractmethod
    def engine(self) -> Engine: ...

    @abstractmethod
    def wrap_connection(self, connection: sqlalchemy.Connection) -> Connection: ...

    @abstractmethod
    def now(self, connection: Connection, exact: bool) -> float:
        """Seconds since the epoch, by the clock that all processes share."""

    @abstractmethod
    def is_transient(self, error: DBAPIError) -> bool:
        """Whether the same transaction may succeed if it is run again."""

    @abstractmethod
    def explain(self, error: DBAPIError) -> StorageError: ...

    @abstractmethod
    def prepare(self, connection: sqlalchemy.Connection) -> None:
        """Set up a database whose format has been accepted. No transaction is open."""

    @abstractmethod
    def scrub(self, connection: sqlalchemy.Connection) -> bool:
        """Drop deleted rows' bytes from the files, as far as a client can. False if it must be tried again."""

    def prepare_upgrade(self) -> None:  # noqa: B027
        """Make an older format writable for the connections that are opened from now on."""

    def adapt_schema(self, connection: sqlalchemy.Connection) -> None:  # noqa: B027
        """Finish what SQLAlchemy cannot express, inside the transaction that created or upgraded the tables."""

    def longest_scrub(self) -> float:
        """The seconds for which another process's `scrub` may keep a writer waiting."""
        return 0.0

    def is_lock_timeout(self, error: DBAPIError) -> bool:
        """Whether a transaction gave up on a lock that another one holds."""
        return False

    def writing(self) -> AbstractContextManager[object]:
        """A context manager that is held around each write transaction."""
        return nullcontext()
