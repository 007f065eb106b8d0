"""One connection, and the replies to the statements that are run on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy
from sqlalchemy import CompoundSelect, Executable, Row, Select, TextClause
from sqlalchemy.exc import DBAPIError

from langgraph_memory.db.statements import CompiledStatement

USUAL_LOCK_WAIT = 1.0  # seconds, unless a transaction sets its own limit; see db/lock_waits.py
AnyRow = Row[*tuple[Any, ...]]
Statement = Select[*tuple[Any, ...]] | CompoundSelect[*tuple[Any, ...]] | TextClause


class RequirementFailed(Exception):
    """A query that was given to `Tx.require` found no row, so the transaction was rolled back."""

    def __init__(self, query: Executable) -> None:
        super().__init__("A requirement of the transaction was not met.")
        self.query = query


class Scalars(list[Any]):
    """The first value of each row."""

    def all(self) -> list[Any]:
        return list(self)


class Reply:
    """The outcome of a statement. Reading it sends the statement, if that still waits.

    `rows` are plain tuples, which are the fastest. The methods give named rows, as those of SQLAlchemy's results do.
    """

    __slots__ = ("_compiled", "_count", "_rows", "send")

    def __init__(self, compiled: CompiledStatement | None = None) -> None:
        self.send: Callable[[], None] | None = None  # set while the statement waits
        self._compiled = compiled
        self._rows: list[Any] | None = None
        self._count = 0

    def fill(self, cursor: Any, rows: list[Any]) -> None:
        """Take the outcome from the driver's cursor, whose `rows` have been fetched."""
        if self._compiled and rows:
            if self._compiled.names is None:
                self._compiled.describe(cursor.description)
            rows = self._compiled.convert_rows(rows)
        self._count += len(rows) or max(cursor.rowcount, 0)
        self._rows = self._rows + rows if self._rows else rows

    @property
    def rows(self) -> list[Sequence[Any]]:
        if self.send:
            self.send()
        if self._rows is None:
            raise RuntimeError("The statement was never run, because its transaction failed.")
        return self._rows

    @property
    def count(self) -> int:
        """The number of rows that the statement wrote or returned."""
        return len(self.rows) or self._count

    rowcount = count

    def all(self) -> list[AnyRow]:
        if not self.rows or self._compiled is None:
            return []
        return list(map(self._compiled.make_row, self.rows))

    def __iter__(self) -> Iterator[AnyRow]:
        return iter(self.all())

    def first(self) -> AnyRow | None:
        return next(iter(self), None)

    def one(self) -> AnyRow:
        (row,) = self.all()
        return row

    def scalar(self) -> Any:
        """The first value of the first row, or None if there is no row."""
        return self.rows[0][0] if self.rows else None

    def scalar_one(self) -> Any:
        (row,) = self.rows
        return row[0]

    def scalars(self) -> Scalars:
        return Scalars(row[0] for row in self.rows)


class Connection(ABC):
    """A connection, used by one thread at a time. Its errors are SQLAlchemy's `DBAPIError`.

    Attributes:
        dialect: The dialect in which statements for this connection are compiled.
        driver: The connection of sqlite3 or of psycopg.
        in_doubt: The connection was lost during a commit, which may or may not have landed.
    """

    in_doubt = False

    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self.sqlalchemy = connection
        self.dialect = connection.dialect
        self.driver: Any = connection.connection.dbapi_connection

    @abstractmethod
    def begin(self, *, writes: bool, synced: bool = True) -> None: ...

    @abstractmethod
    def submit(self, compiled: CompiledStatement, param_sets: Sequence[Any]) -> Reply:
        """Run a statement once for each set of parameters, now or together with later ones, but always in order."""

    @abstractmethod
    def require(self, compiled: CompiledStatement, params: Any, failure: Exception) -> None:
        """Submit a query. If it finds no row, no later statement runs, and the transaction fails with `failure`."""

    @abstractmethod
    def lock(self, name: str, shared: bool) -> None:
        """Hold a named lock from before the next statement until the write transaction ends."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def roll_back(self) -> None: ...

    def commit_asynchronously(self) -> None:  # noqa: B027
        """Let this commit return before it is on the disk, if the database can still arrange that."""

    def limit_lock_waits(self, seconds: float | None) -> None:  # noqa: B027
        """Set how long this transaction waits for each lock. None leaves that to the database's own settings."""

    def hand_to_sqlalchemy(self) -> sqlalchemy.Connection:
        """Return SQLAlchemy's connection, inside the transaction and after all that was submitted."""
        return self.sqlalchemy

    def abandon(self) -> None:  # noqa: B027
        """In a forked child, make sure that this copy of the connection never disturbs the parent's."""

    @property
    def is_closed(self) -> bool:
        return self.sqlalchemy.closed or self.sqlalchemy.invalidated

    def close(self) -> None:
        """Close the connection, which rolls back any transaction."""
        if not self.is_closed:
            self.sqlalchemy.invalidate()
        self.sqlalchemy.close()

    def wrap_error(
        self, error: Exception, sql: str | None = None, params: Any = None, *, lost: bool = False
    ) -> Exception:
        driver_error = self.sqlalchemy.dialect.loaded_dbapi.Error
        return DBAPIError.instance(sql, params, error, driver_error, hide_parameters=True, connection_invalidated=lost)
