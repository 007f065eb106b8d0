"""What differs between databases."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from langgraph_memory.errors import StorageError


class Backend(ABC):
    """One kind of database. Engines are in autocommit mode; `Database` begins and ends transactions itself."""

    label: str  # the location, safe to show
    folder: Path | None = None
    begin_read: str
    begin_write: str

    @abstractmethod
    def engine(self) -> Engine: ...

    @abstractmethod
    def lock(self, connection: Connection, name: str) -> None:
        """Hold a named lock until the write transaction ends."""

    @abstractmethod
    def now(self, connection: Connection) -> float:
        """Seconds since the epoch, by the clock that all processes share."""

    @abstractmethod
    def is_transient(self, error: DBAPIError) -> bool:
        """Whether the same transaction may succeed if it is run again."""

    @abstractmethod
    def explain(self, error: DBAPIError) -> StorageError: ...

    @abstractmethod
    def prepare(self, connection: Connection) -> None:
        """Set up a database whose format has been accepted."""

    @abstractmethod
    def scrub(self, connection: Connection) -> bool:
        """Drop deleted rows' bytes from the files, as far as a client can. False if it must be tried again."""

    def set_synced(self, connection: Connection, synced: bool) -> None:  # noqa: B027
        """Set whether the next commit waits for the disk.

        On a database server it always does, since clients keep running after the server crashes.
        """

    def writing(self) -> AbstractContextManager[object]:
        """A context manager that is held around each write transaction."""
        return nullcontext()
