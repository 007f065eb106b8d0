"""SQLite: one file in a folder, in WAL mode, synced at each commit."""

import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import Connection, Reply
from langgraph_memory.db.folder import create_private_database
from langgraph_memory.db.read_only import ReadOnlyDatabase, is_read_only
from langgraph_memory.db.sqlite.scrubbing import Scrubber
from langgraph_memory.db.statements import CompiledStatement
from langgraph_memory.errors import StorageError

FILE_NAME = "journal.db"
_OLDEST_VERSION = (3, 35)  # the first with RETURNING
_BUSY_MS = 15_000
_SLOWEST_REWRITE = 2_000_000  # bytes a second, which is far less than any working disk manages
_PROBLEMS = {
    sqlite3.SQLITE_FULL: ("disk_full", "is on a full disk. Free some space; earlier data is intact"),
    sqlite3.SQLITE_IOERR: ("disk_error", "could not be read or written. Check the disk and its free space"),
    sqlite3.SQLITE_CORRUPT: ("damaged", "is damaged. Restore it from a backup"),
    sqlite3.SQLITE_NOTADB: ("damaged", "is damaged, or is not a database. Restore it from a backup"),
    sqlite3.SQLITE_BUSY: ("busy", "is locked by another process. Try again"),
    sqlite3.SQLITE_READONLY: ("unavailable", "is read-only. Check its permissions"),
    sqlite3.SQLITE_CANTOPEN: ("unavailable", "cannot be opened. Check its permissions"),
}


def _code(error: DBAPIError) -> int:
    return int(getattr(error.orig, "sqlite_errorcode", 0)) & 0xFF


def _check_version() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        needed = ".".join(map(str, _OLDEST_VERSION))
        raise StorageError(
            "unsupported_database",
            f"A memory folder needs SQLite {needed} or newer, and this Python has {sqlite3.sqlite_version}. "
            "Upgrade the system's SQLite, use a Python that brings its own (uv's or conda's), or use Postgres.",
        )


class _SqliteConnection(Connection):
    """Runs each statement at once, as there is no network to wait for."""

    _synced = True
    _failure: Exception | None = None

    def begin(self, *, writes: bool, synced: bool = True) -> None:
        if writes and synced != self._synced:
            self._execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            self._synced = synced
        self._execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    def submit(self, compiled: CompiledStatement, param_sets: Sequence[Any]) -> Reply:
        reply = Reply(compiled)
        try:
            if len(param_sets) > 1 and compiled.is_plain_write:
                rows = [compiled.bind(params)[1] for params in param_sets]
                reply.fill(self.driver.executemany(compiled.sql, rows), [])
                return reply
            for params in param_sets:
                cursor = self.driver.execute(*compiled.bind(params))
                reply.fill(cursor, cursor.fetchall())
        except sqlite3.Error as error:
            raise self.wrap_error(error) from None
        return reply

    def require(self, compiled: CompiledStatement, params: Any, failure: Exception) -> None:
        sql, values = compiled.bind(params)
        if not self._execute(f"SELECT EXISTS ({sql})", values)[0][0]:
            self._failure = failure
            raise failure

    def lock(self, name: str, shared: bool) -> None:
        """A write transaction already holds the whole file."""

    def commit(self) -> None:
        if self._failure:
            raise self._failure
        self._execute("COMMIT")

    def roll_back(self) -> None:
        self._failure = None
        self.driver.rollback()

    def _execute(self, sql: str, values: Sequence[Any] = ()) -> Any:
        try:
            return self.driver.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self.wrap_error(error) from None


class Sqlite(Backend):
    folder: Path

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.label = str(folder)
        self._read_only: ReadOnlyDatabase | None = None

    @property
    def is_read_only(self) -> bool:
        return self._read_only is not None

    def engine(self) -> Engine:
        _check_version()
        path = self.folder / FILE_NAME
        self._read_only = ReadOnlyDatabase(path) if is_read_only(path) else None
        try:
            if not self._read_only:
                create_private_database(path)
        except OSError as error:
            cause = "it is a file" if self.folder.is_file() else error.strerror
            raise StorageError(
                "unavailable",
                f"Cannot use {self.folder} as a memory folder: {cause}. Give a folder that you can write.",
            ) from None
        self._writer = threading.Lock()
        self._scrubber = Scrubber(self._writer)
        return create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=NullPool,
            pool_reset_on_return=None,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )

    def _connect(self) -> sqlite3.Connection:
        if self._read_only:
            return self._read_only.connect(_BUSY_MS / 1000)
        connection = sqlite3.connect(
            self.folder / FILE_NAME, timeout=_BUSY_MS / 1000, check_same_thread=False, cached_statements=512
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA journal_size_limit = 4194304")
        return connection

    def prepare(self, connection: sqlalchemy.Connection) -> None:
        if not self._read_only:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()

    def prepare_upgrade(self) -> None:
        if self._read_only:
            try:
                self._read_only.copy_to_memory(_BUSY_MS / 1000)
            except sqlite3.Error as error:
                raise DBAPIError(None, None, error) from None

    def wrap_connection(self, connection: sqlalchemy.Connection) -> Connection:
        return _SqliteConnection(connection)

    def writing(self) -> AbstractContextManager[object]:
        # Writers in this process queue on a lock, since SQLite's own busy handler polls with long sleeps.
        return self._writer

    def now(self, connection: Connection, exact: bool) -> float:
        return time.time()

    def is_transient(self, error: DBAPIError) -> bool:
        return _code(error) == sqlite3.SQLITE_BUSY

    def explain(self, error: DBAPIError) -> StorageError:
        code, advice = _PROBLEMS.get(_code(error), ("database_error", "refused a statement"))
        return StorageError(code, f"{self.folder / FILE_NAME} {advice} ({error.orig}).")

    def scrub(self, connection: sqlalchemy.Connection) -> bool:
        return self._scrubber.scrub(connection)

    def longest_scrub(self) -> float:
        try:
            return (self.folder / FILE_NAME).stat().st_size / _SLOWEST_REWRITE
        except OSError:
            return 0.0
