"""Opening a location, and running transactions on it."""

import os
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, Executable
from sqlalchemy.exc import DBAPIError

from langgraph_memory.db import format
from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import Link, Reply, Result, SnapshotLost, Statement
from langgraph_memory.db.lock_waits import SetLimit
from langgraph_memory.db.pool import Pool
from langgraph_memory.db.postgres.backend import Postgres
from langgraph_memory.db.sqlite import FILE_NAME, Sqlite
from langgraph_memory.db.statements import Params, kept_plan, plan_of
from langgraph_memory.errors import InvalidInputError

T = TypeVar("T")
Location = str | os.PathLike[str]

_RETRY_SECONDS, _FIRST_PAUSE = 20, 0.01


class Tx:
    """One transaction.

    On Postgres a statement is sent only when its result is read, or a later one's, or at the commit. So submit the
    queries that do not depend on each other before reading any of them, and they share one round trip. It follows that
    a statement's error may be raised by a later call.

    Attributes:
        statements: How many statements have been submitted so far.
    """

    def __init__(self, link: Link, backend: Backend, writes: bool) -> None:
        self.writes = writes
        self.after_commit: list[Callable[[], object]] = []
        self.statements = 0
        self.dialect = link.dialect
        self._link = link
        self._backend = backend
        self._locks: set[str] = set()

    @property
    def connection(self) -> Connection:
        """SQLAlchemy's own connection, for changing the schema. Getting it can cost a round trip."""
        self.statements += 1
        return self._link.direct()

    def execute(self, statement: Executable, params: Params | Sequence[Params] | None = None) -> Result:
        """Run `statement`, once for each set of parameters if there are several."""
        sets = [params] if isinstance(params, Mapping) else params or [{}]
        if (plan := plan_of(statement, self.dialect, sets[0])) is None:
            return cast(Result, self.connection.execute(statement, params))
        self.statements += 1
        return Result(plan, [self._link.submit(*plan.bind(statement, each), plan) for each in sets])

    def execute_each(self, statement: Executable, rows: Sequence[Params]) -> None:
        """Run `statement` once for each row, of which there may be none."""
        if rows:
            self.execute(statement, rows)

    def ask(self, statement: Statement, params: Params) -> Reply:
        """A faster `execute` for a frequent statement, whose reply has `rows` that are plain tuples.

        The statement is compiled once and kept, so build it at import.
        """
        plan = kept_plan(statement, self.dialect, params)
        self.statements += 1
        return self._link.submit(*plan.bind(statement, params), plan)

    def rows(self, statement: Statement, params: Params) -> list[Sequence[Any]]:
        """`ask`, and wait for the rows."""
        return list(self.ask(statement, params).rows)

    def run(self, statement: Statement, *rows: Params) -> None:
        """Run a write with no list among its parameters, such as an `upsert`, once for each row. Wait for nothing."""
        if len(rows) > 1:
            plan = kept_plan(statement, self.dialect, rows[0])
            self.statements += 1
            bound = [plan.bind(statement, row) for row in rows]
            self._link.submit_each(bound[0][0], [values for _, values in bound], plan)
        else:
            for row in rows:
                self.ask(statement, row)

    def lock(self, name: str) -> None:
        """Hold a named lock from the next statement on. Take it before reading the rows that it protects."""
        if name not in self._locks:
            self._link.lock(name)
            self._locks.add(name)

    def spare_the_sync(self) -> None:
        """On Postgres, do not wait for the disk: a crash of the server may lose this commit. For statistics only."""
        self._link.spare_the_sync()

    def now(self) -> float:
        """Seconds since the epoch, by the database's clock. It waits for any lock that was asked for."""
        return self._backend.now(self._link)


class Database:
    """A folder or a Postgres URL. Opens on first use, and again after `close`. Safe across threads and forks.

    `read` and `write` take a function, because it is run again after a deadlock or a lost connection; it must
    have no other effect than its SQL and `tx.after_commit`. Called inside another, they join its transaction.
    """

    def __init__(self, location: Location) -> None:
        self.backend = _backend(location)
        self._pool: Pool | None = None
        self._pid = os.getpid()
        self._opening = threading.Lock()
        self._current = threading.local()
        self.on_open: list[Callable[[], object]] = []

    @property
    def is_open(self) -> bool:
        return self._pool is not None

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
        pool = Pool(self.backend)
        try:
            return self._version(pool) > 0
        except DBAPIError as error:
            raise self.backend.explain(error) from None
        finally:
            pool.close()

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
            with self._open().link() as link:
                return self.backend.scrub(link.connection)

        return self._retrying(attempt)

    def close(self) -> None:
        self._notice_fork()
        with self._opening:
            if self._pool is not None:
                self._pool.close()
                self._pool = None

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
        deadline, pause = time.monotonic() + _RETRY_SECONDS, _FIRST_PAUSE
        while True:
            try:
                return attempt()
            except DBAPIError as error:
                # The first attempt may have spent all the time waiting for a lock, so there is always a second.
                is_late = pause > _FIRST_PAUSE and time.monotonic() > deadline
                if is_late or not self.backend.is_transient(error):
                    raise self.backend.explain(error) from None
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(pause * 2, 1)

    def _attempt(self, pool: Pool, work: Callable[[Tx], T], writes: bool, synced: bool = True) -> tuple[T, Tx]:
        return pool.lock_waits.run(partial(self._borrow, pool, work, writes, synced))

    def _borrow(
        self, pool: Pool, work: Callable[[Tx], T], writes: bool, synced: bool, set_limit: SetLimit
    ) -> tuple[T, Tx]:
        with pool.link(self.backend.writing() if writes else None) as link:
            try:
                try:
                    return self._run(
                        link, work, writes, synced, set_limit, origin=getattr(work, "__code__", type(work))
                    )
                except SnapshotLost:
                    return self._run(link, work, writes, synced, set_limit, origin=None)
            except DBAPIError as error:
                if error.connection_invalidated:
                    pool.drop_idle()  # they have probably been lost as well
                if link.in_doubt:  # running the work again could double it
                    raise self.backend.explain(error) from None
                raise

    def _run(
        self,
        link: Link,
        work: Callable[[Tx], T],
        writes: bool,
        synced: bool,
        set_limit: SetLimit,
        origin: object,
    ) -> tuple[T, Tx]:
        tx = self._current.tx = Tx(link, self.backend, writes)
        try:
            link.begin(writes=writes, synced=synced, origin=origin)
            set_limit(link)
            result = work(tx)
            link.commit()
        except BaseException:
            try:
                link.roll_back()
            except Exception:
                link.close()  # That rolls back too. The caller gets the original error, not this one.
            raise
        finally:
            self._current.tx = None
        return result, tx

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            self._opening, self._pool, self._pid = threading.Lock(), None, os.getpid()

    def _open(self) -> Pool:
        self._notice_fork()
        if pool := self._pool:
            return pool
        with self._opening:
            if self._pool is not None:
                return self._pool
            pool = Pool(self.backend)
            try:
                version = self._version(pool)
                with pool.link() as link:
                    self.backend.prepare(link.connection)
                if version < format.FORMAT:
                    self._attempt(pool, self._upgrade, writes=True)
            except BaseException:
                pool.close()
                raise
            self._pool = pool
        for callback in self.on_open:
            callback()
        return pool

    def _version(self, pool: Pool) -> int:
        return self._attempt(pool, lambda tx: format.stored_version(tx.connection, self.backend.label), False)[0]

    def _upgrade(self, tx: Tx) -> None:
        tx.lock("migration")
        format.upgrade(tx.connection, self.backend.label)


def _backend(location: Location) -> Backend:
    path = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    scheme, is_url, _ = path.partition("://")
    if is_url and scheme.partition("+")[0] in ("postgres", "postgresql"):
        return Postgres(path)
    if is_url or path in ("", ":memory:") or "\0" in path:
        raise InvalidInputError("invalid_location", "The location must be a folder, or a postgresql:// URL.")
    return Sqlite(Path(os.path.expanduser(path)).absolute())
