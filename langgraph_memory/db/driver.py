"""One connection, and the replies to the statements that are run on it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import CompoundSelect, Connection, Select, TextClause
from sqlalchemy.engine.result import IteratorResult, SimpleResultMetaData
from sqlalchemy.exc import DBAPIError

from langgraph_memory.db.statements import Plan

FIRST_LOCK_WAIT = 1.0  # seconds, unless a transaction sets its own limit; see db/lock_waits.py
Statement = Select[*tuple[Any, ...]] | CompoundSelect[*tuple[Any, ...]] | TextClause


class Reply:
    """A statement that was submitted, and its outcome. Reading the outcome sends the statement if it still waits."""

    __slots__ = ("_count", "_link", "_raw", "_rows", "names", "params", "plan", "sql")

    def __init__(self, link: "Link", sql: str, params: Sequence[Any] = (), plan: Plan | None = None) -> None:
        self.sql, self.params, self.plan = sql, params, plan
        self.names: Sequence[str] = ()
        self._link = link
        self._rows: list[Any] | None = None
        self._raw: tuple[list[Any], Sequence[Any]] = ([], ())
        self._count = 0

    def fill(self, rows: list[Any], count: int, codes: Sequence[Any] = ()) -> None:
        self._raw = rows, codes
        self._rows, self._count = self.plan.read(rows, codes) if self.plan and rows else rows, count

    @property
    def rows(self) -> list[Sequence[Any]]:
        if self._rows is None:
            self._link.flush()
        if self._rows is None:
            raise RuntimeError("The statement was never run, because its transaction failed.")
        return self._rows

    @property
    def count(self) -> int:
        """The number of rows that the statement wrote."""
        return len(self.rows) or self._count


class Repeated(Reply):
    """An earlier query's answer, for the same query again. Its values are new objects, since callers change them."""

    __slots__ = ("_earlier",)

    def __init__(self, earlier: Reply) -> None:
        super().__init__(earlier._link, earlier.sql, earlier.params, earlier.plan)
        self._earlier = earlier

    @property
    def rows(self) -> list[Sequence[Any]]:
        if self._rows is None:
            _ = self._earlier.rows
            self.fill(list(self._earlier._raw[0]), 0, self._earlier._raw[1])
        return super().rows


class Result(IteratorResult[*tuple[Any, ...]]):
    """SQLAlchemy's interface to the replies to one statement, which was run once for each set of parameters."""

    def __init__(self, plan: Plan, replies: Sequence[Reply]) -> None:
        self._replies = replies
        if (columns := plan.columns) is None:
            _ = replies[0].rows  # Only the database knows the columns.
            columns = SimpleResultMetaData(replies[0].names)
        self.returns_rows = bool(columns.keys)
        super().__init__(columns, _rows_of(replies))

    def plain(self) -> list[Sequence[Any]]:
        """All the rows, as plain tuples."""
        return [row for reply in self._replies for row in reply.rows]

    @property
    def rowcount(self) -> int:
        return sum(reply.count for reply in self._replies)


def _rows_of(replies: Sequence[Reply]) -> Iterator[Any]:
    for reply in replies:
        yield from reply.rows


class SnapshotLost(BaseException):
    """A read must start again. It is no `Exception`, so that the work which it interrupts does not catch it."""


class Link(ABC):
    """A connection, used by one thread at a time. Its errors are SQLAlchemy's `DBAPIError`.

    Attributes:
        in_doubt: The connection was lost during a commit, which may or may not have landed.
    """

    in_doubt = False

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.dialect = connection.dialect
        self.driver: Any = connection.connection.dbapi_connection

    @abstractmethod
    def begin(self, *, writes: bool, synced: bool = True, origin: object = None) -> None:
        """Begin a transaction. `origin` stands for the code that runs it, whose habits the link may learn.

        Only with an `origin` can a read raise `SnapshotLost`.
        """

    @abstractmethod
    def submit(self, sql: str, params: Sequence[Any] = (), plan: Plan | None = None) -> Reply:
        """Run a statement, now or together with later ones. Statements always run in the order of submission."""

    def submit_each(self, sql: str, rows: Sequence[Sequence[Any]], plan: Plan) -> None:
        """Run a write once for each set of parameters."""
        for params in rows:
            self.submit(sql, params, plan)

    @abstractmethod
    def lock(self, name: str) -> None:
        """Hold a named lock from before the next statement until the write transaction ends."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def roll_back(self) -> None: ...

    def spare_the_sync(self) -> None:  # noqa: B027
        """Let this commit return before it is on the disk, if the database can still arrange that."""

    def limit_lock_waits(self, seconds: float | None) -> None:  # noqa: B027
        """Set how long this transaction waits for each lock. None leaves that to the database's own settings."""

    def flush(self) -> None:  # noqa: B027
        """Run the statements that wait."""

    def direct(self) -> Connection:
        """SQLAlchemy's connection, inside the transaction and after all that was submitted."""
        return self.connection

    def abandon(self) -> None:  # noqa: B027
        """In a forked child, make sure that this copy of the connection never disturbs the parent's."""

    @property
    def is_closed(self) -> bool:
        return self.connection.closed or self.connection.invalidated

    def close(self) -> None:
        """Close the connection, which rolls back any transaction."""
        if not self.is_closed:
            self.connection.invalidate()
        self.connection.close()

    def wrapped(self, error: Exception, *, lost: bool = False) -> Exception:
        return DBAPIError.instance(None, None, error, self.dialect.loaded_dbapi.Error, True, lost, self.dialect)
