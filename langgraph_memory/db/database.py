"""Opening a location, and running transactions on it."""

import os
import random
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import bindparam, select, text
from sqlalchemy.exc import DBAPIError

from langgraph_memory.dates.clock import Clock
from langgraph_memory.db import format
from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import USUAL_LOCK_WAIT, Connection, RequirementFailed
from langgraph_memory.db.encryption import locking
from langgraph_memory.db.encryption.keyring import Keyring
from langgraph_memory.db.encryption.locking import Encryption
from langgraph_memory.db.pool import ConnectionPool
from langgraph_memory.db.postgres.backend import Postgres
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.sqlite.backend import FILE_NAME, Sqlite
from langgraph_memory.db.transaction import Tx
from langgraph_memory.errors import InvalidInputError, StorageError
from langgraph_memory.events import logger

T = TypeVar("T")
Location = str | os.PathLike[str]

_RETRY_SECONDS = 20
_FIRST_PAUSE = 0.01
_HAS_FORMAT = select(settings.c.name).where(settings.c.name == "format", settings.c.value == bindparam("format"))
_ITS_KEY = settings.alias()
_HAS_FORMAT_IN_CLEAR = _HAS_FORMAT.where(~select(_ITS_KEY).where(_ITS_KEY.c.name == locking.SETTING).exists())


class Database:
    """A folder or a Postgres URL. Opens on first use, and again after `close`. Safe across threads and forks.

    `read` and `write` take a function, because it is run again after a deadlock or a lost connection; it must
    have no other effect than its SQL and `tx.after_commit`. Called inside another, they join its transaction.
    """

    def __init__(self, location: Location, encryption: Encryption | None = None) -> None:
        self.backend = _backend(location)
        self._encryption = encryption or Encryption()
        self._keyring: Keyring | None = None
        self._pool: ConnectionPool | None = None
        self._pid = os.getpid()
        self._opening = threading.Lock()
        self._current = threading.local()
        self.clock: Clock | None = None  # the application's, which dates facts and messages
        self.on_open: list[Callable[[], object]] = []

    @property
    def is_open(self) -> bool:
        return self._pool is not None

    @property
    def keyring(self) -> Keyring | None:
        """None unless the database is encrypted. This opens it."""
        self._open_pool()
        return self._keyring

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
        pool = ConnectionPool(self.backend)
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
            with self._open(writes=True).borrow() as connection:
                return self.backend.scrub(connection.sqlalchemy)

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
        try:
            result, tx = self._retrying(lambda: self._attempt(self._open(writes), work, writes, synced))
        except RequirementFailed as failure:
            if failure.query not in (_HAS_FORMAT, _HAS_FORMAT_IN_CLEAR):
                raise
            if failure.query is _HAS_FORMAT_IN_CLEAR:  # Another process may have encrypted the database.
                self._retrying(lambda: self._unlock(self._open()))
                if self._keyring:
                    return self._transact(work, writes, synced)
            raise self._explain_other_format() from None
        for callback in tx.after_commit:
            callback()
        return result

    def _retrying(self, attempt: Callable[[], T]) -> T:
        began = time.monotonic()
        pause = _FIRST_PAUSE
        while True:
            try:
                return attempt()
            except DBAPIError as error:
                # The first attempt may have spent all the time waiting for a lock, so there is always a second.
                deadline = began + _RETRY_SECONDS + self.backend.longest_scrub()
                is_late = pause > _FIRST_PAUSE and time.monotonic() > deadline
                if is_late or not self.backend.is_transient(error):
                    raise self.backend.explain(error) from None
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(pause * 2, 1)

    def _attempt(
        self, pool: ConnectionPool, work: Callable[[Tx], T], writes: bool, synced: bool = True
    ) -> tuple[T, Tx]:
        return pool.lock_waits.run(partial(self._borrow, pool, work, writes, synced), writes=writes)

    def _borrow(
        self, pool: ConnectionPool, work: Callable[[Tx], T], writes: bool, synced: bool, lock_wait: float | None
    ) -> tuple[T, Tx]:
        with pool.borrow(self.backend.writing() if writes else None) as connection:
            try:
                return self._run(connection, work, writes, synced, lock_wait)
            except DBAPIError as error:
                if error.connection_invalidated:
                    pool.drop_idle()  # they have probably been lost as well
                if connection.in_doubt:  # running the work again could double it
                    raise self.backend.explain(error) from None
                raise

    def _run(
        self, connection: Connection, work: Callable[[Tx], T], writes: bool, synced: bool, lock_wait: float | None
    ) -> tuple[T, Tx]:
        tx = self._current.tx = Tx(connection, self.backend, writes, self._keyring, self.clock)
        try:
            connection.begin(writes=writes, synced=synced)
            if lock_wait != USUAL_LOCK_WAIT:
                connection.limit_lock_waits(lock_wait)
            if writes and work not in (self._upgrade, self._encrypt):
                may_be_encrypted = tx.keyring or self._encryption.is_opaque
                tx.require(_HAS_FORMAT if may_be_encrypted else _HAS_FORMAT_IN_CLEAR, {"format": format.FORMAT})
            result = work(tx)
            for callback in tx.before_commit:
                callback()
            connection.commit()
        except BaseException:
            try:
                connection.roll_back()
            except Exception:
                connection.close()  # That rolls back too. The caller gets the original error, not this one.
            raise
        finally:
            self._current.tx = None
        return result, tx

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            self._opening, self._pool, self._pid = threading.Lock(), None, os.getpid()

    def _open(self, writes: bool = False) -> ConnectionPool:
        pool = self._open_pool()
        if writes and self.backend.is_read_only:
            raise StorageError(
                "unavailable",
                f"{self.backend.label} is read-only, so nothing was written. Check its permissions, or use a copy.",
            )
        return pool

    def _open_pool(self) -> ConnectionPool:
        self._notice_fork()
        if pool := self._pool:
            return pool
        with self._opening:
            if self._pool is not None:
                return self._pool
            pool = ConnectionPool(self.backend)
            try:
                version = self._version(pool)
                with pool.borrow() as connection:
                    self.backend.prepare(connection.sqlalchemy)
                if version < format.FORMAT:
                    self.backend.prepare_upgrade()
                    pool.drop_idle()
                    self._attempt(pool, self._upgrade, writes=True)
                self._set_up_encryption(pool)
            except BaseException:
                pool.close()
                raise
            self._pool = pool
        for callback in self.on_open:
            callback()
        return pool

    def _unlock(self, pool: ConnectionPool) -> dict[str, Any] | None:
        """Take up the keyring of an encrypted database, and return what is stored about its encryption."""
        state, _ = self._attempt(pool, locking.read_state, writes=False)
        self._keyring = locking.unlock(state, self._encryption.cipher, self.backend.label) if state else None
        return state

    def _set_up_encryption(self, pool: ConnectionPool) -> None:
        if self._encryption.is_opaque:
            return
        state = self._unlock(pool)
        if self.backend.is_read_only or not self._encryption.converters:
            return
        if state is None:
            self._attempt(pool, self._encrypt, writes=True)
            state = self._unlock(pool)
        if state and not state["clean"]:
            with pool.borrow() as connection:
                is_clean = self.backend.scrub(connection.sqlalchemy)
            if is_clean:
                self._attempt(pool, locking.note_clean, writes=True)
            else:
                logger.warning(
                    "%s is encrypted, but a reader keeps its old text in the files until it is next opened.",
                    self.backend.label,
                )

    def _encrypt(self, tx: Tx) -> None:
        self._exclude_writers(tx)
        if self._encryption.cipher and locking.read_state(tx) is None:
            locking.convert(tx, self._encryption.cipher, self._encryption.converters)

    def _version(self, pool: ConnectionPool) -> int:
        return self._attempt(pool, lambda tx: format.stored_version(tx.connection, self.backend.label), False)[0]

    def _explain_other_format(self) -> StorageError:
        """Raise `newer_format` if another process has upgraded the database. Otherwise return the error to raise."""
        version = self._retrying(lambda: self._version(self._open()))
        return StorageError(
            "unavailable",
            f"{self.backend.label} went back to format {version} while it was open, as after a restore. "
            "Nothing was written. Restart this process.",
        )

    def _exclude_writers(self, tx: Tx) -> None:
        tx.lock("migration")
        if self.backend.folder is None and format.stored_version(tx.connection, self.backend.label):
            # Every write begins by reading this table. So this waits for those under way, and later ones are refused.
            tx.execute(text(f"LOCK TABLE {settings.name}"))

    def _upgrade(self, tx: Tx) -> None:
        self._exclude_writers(tx)
        format.upgrade(tx.connection, self.backend.label)
        self.backend.adapt_schema(tx.connection)


def _backend(location: Location) -> Backend:
    path = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    scheme, is_url, _ = path.partition("://")
    if is_url and scheme.partition("+")[0] in ("postgres", "postgresql"):
        return Postgres(path)
    if is_url or path in ("", ":memory:") or "\0" in path:
        raise InvalidInputError("invalid_location", "The location must be a folder, or a postgresql:// URL.")
    return Sqlite(Path(os.path.expanduser(path)).absolute())
