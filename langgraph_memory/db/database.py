"""Opening a location, and running transactions on it."""

import os
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, CursorResult, Engine, Executable
from sqlalchemy.exc import DBAPIError

from langgraph_memory.db import format
from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import Compiled, Statement, send
from langgraph_memory.db.postgres import Postgres
from langgraph_memory.db.sqlite import FILE_NAME, Sqlite
from langgraph_memory.errors import InvalidInputError

T = TypeVar("T")
Location = str | os.PathLike[str]

_RETRY_SECONDS = 20
_COMPILED: dict[tuple[Statement, str], Compiled] = {}


class Tx:
    """One transaction."""

    def __init__(self, connection: Connection, backend: Backend, writes: bool) -> None:
        self.connection = connection
        self.writes = writes
        self.after_commit: list[Callable[[], object]] = []
        self._backend = backend
        self._locks: set[str] = set()

    def execute(
        self, statement: Executable, params: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    ) -> CursorResult[Any]:
        return self.connection.execute(statement, params)

    def execute_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        """Run `statement` once for each row, of which there may be none."""
        if rows:
            self.connection.execute(statement, rows)

    def rows(self, statement: Statement, params: Mapping[str, Any]) -> list[Sequence[Any]]:
        """A faster `execute` that returns plain tuples, for a frequent query.

        The statement is compiled once and kept, so build it at import. It cannot have an IN list of variable length.
        """
        return self._compiled(statement).fetch(self.connection, params)

    def run(self, statement: Statement, *rows: Mapping[str, Any]) -> int:
        """Run an `upsert` once for each row, compiled as in `rows`. Return the number of rows written."""
        if not rows:
            return 0
        compiled = self._compiled(statement)
        return int(send(self.connection, compiled.sql, [compiled.bind(row) for row in rows])[0].rowcount)

    def _compiled(self, statement: Statement) -> Compiled:
        key = (statement, self.connection.dialect.name)
        return _COMPILED.get(key) or _COMPILED.setdefault(key, Compiled(statement, self.connection.dialect))

    def lock(self, name: str) -> None:
        """Hold a named lock until the transaction ends. Take it before reading the rows that it protects."""
        if name not in self._locks:
            self._backend.lock(self.connection, name)
            self._locks.add(name)

    def now(self) -> float:
        """Seconds since the epoch, by the database's clock."""
        return self._backend.now(self.connection)


class Database:
    """A folder or a Postgres URL. Opens on first use, and again after `close`. Safe across threads and forks.

    `read` and `write` take a function, because it is run again after a deadlock or a lost connection; it must
    have no other effect than its SQL and `tx.after_commit`. Called inside another, they join its transaction.
    """

    def __init__(self, location: Location) -> None:
        self.backend = _backend(location)
        self._engine: Engine | None = None
        self._pid = os.getpid()
        self._opening = threading.Lock()
        self._current = threading.local()
        self.on_open: list[Callable[[], object]] = []

    @property
    def is_open(self) -> bool:
        return self._engine is not None

    def __repr__(self) -> str:
        return f"Database({self.backend.label!r})"

    @property
    def in_transaction(self) -> bool:
        """Whether a `read` or `write` from this thread would join another."""
        return getattr(self._current, "tx", None) is not None

    def exists(self) -> bool:
        """Whether there is a memory here. Unlike any other use, this creates no folder and no table."""
        if self.backend.folder is not None:
            return (self.backend.folder / FILE_NAME).is_file()
        engine = self.backend.engine()
        try:
            with engine.connect() as connection:
                return format.stored_version(connection, self.backend.label) > 0
        except DBAPIError as error:
            raise self.backend.explain(error) from None
        finally:
            engine.dispose()

    def read(self, work: Callable[[Tx], T]) -> T:
        """Run `work` on one consistent snapshot."""
        return self._transact(work, writes=False)

    def write(self, work: Callable[[Tx], T], *, synced: bool = True) -> T:
        """Run `work` and commit it, or roll all of it back.

        With `synced=False`, SQLite does not wait for the disk. The commit then survives a killed process, but survives
        a power cut only once a later commit has been synced.
        """
        return self._transact(work, writes=True, synced=synced)

    def scrub(self) -> bool:
        """Remove deleted rows' bytes from the files. Return False if a reader blocked that, so it must be retried."""

        def attempt() -> bool:
            with self._open().connect() as connection, self.backend.writing():
                return self.backend.scrub(connection)

        return self._retrying(attempt)

    def close(self) -> None:
        with self._opening:
            if self._engine is not None:
                self._engine.dispose(close=self._pid == os.getpid())
                self._engine = None

    def _transact(self, work: Callable[[Tx], T], writes: bool, synced: bool = True) -> T:
        if outer := getattr(self._current, "tx", None):
            if writes and not outer.writes:
                raise RuntimeError("A write cannot join a read transaction.")
            return work(outer)
        result, tx = self._retrying(lambda: self._attempt(self._open(), work, writes, synced))
        for callback in tx.after_commit:
            callback()
        return result

    def _retrying(self, attempt: Callable[[], T]) -> T:
        deadline, pause = time.monotonic() + _RETRY_SECONDS, 0.01
        while True:
            try:
                return attempt()
            except DBAPIError as error:
                if not self.backend.is_transient(error) or time.monotonic() > deadline:
                    raise self.backend.explain(error) from None
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(pause * 2, 1)

    def _attempt(self, engine: Engine, work: Callable[[Tx], T], writes: bool, synced: bool = True) -> tuple[T, Tx]:
        with self.backend.writing() if writes else nullcontext(), engine.connect() as connection:
            tx = self._current.tx = Tx(connection, self.backend, writes)
            committing = False
            try:
                if writes:
                    self.backend.set_synced(connection, synced)
                send(connection, self.backend.begin_write if writes else self.backend.begin_read)
                result = work(tx)
                committing = writes
                send(connection, "COMMIT")
            except BaseException as error:
                if not connection.invalidated:
                    _roll_back(connection)
                elif committing and isinstance(error, DBAPIError):
                    # The commit may have landed, so running the work again could double it.
                    raise self.backend.explain(error) from None
                raise
            finally:
                self._current.tx = None
            return result, tx

    def _open(self) -> Engine:
        if self._pid != os.getpid():
            self._opening = threading.Lock()
            self.close()
            self._pid = os.getpid()
        with self._opening:
            if self._engine is not None:
                return self._engine
            engine = self.backend.engine()
            try:
                self._migrate(engine)
            except BaseException:
                engine.dispose()
                raise
            self._engine = engine
        for callback in self.on_open:
            callback()
        return engine

    def _migrate(self, engine: Engine) -> None:
        with engine.connect() as connection:
            version = format.stored_version(connection, self.backend.label)
            self.backend.prepare(connection)
        if version < format.FORMAT:
            self._attempt(engine, lambda tx: format.upgrade(tx.connection, self.backend), writes=True)


def _roll_back(connection: Connection) -> None:
    try:
        connection.connection.rollback()
    except Exception as error:
        # Closing the connection rolls back too. The caller reports the original error, not this one.
        connection.invalidate(error)


def _backend(location: Location) -> Backend:
    path = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    scheme, is_url, _ = path.partition("://")
    if is_url and scheme.partition("+")[0] in ("postgres", "postgresql"):
        return Postgres(path)
    if is_url or path in ("", ":memory:") or "\0" in path:
        raise InvalidInputError("invalid_location", "The location must be a folder, or a postgresql:// URL.")
    return Sqlite(Path(os.path.expanduser(path)).absolute())
