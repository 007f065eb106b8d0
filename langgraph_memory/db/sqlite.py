"""SQLite: one file in a folder, in WAL mode, synced at each commit."""

import sqlite3
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import Connection, Engine, QueuePool, create_engine
from sqlalchemy.exc import DBAPIError

from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import send
from langgraph_memory.errors import StorageError

FILE_NAME = "journal.db"
_BUSY_MS = 15_000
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


class Sqlite(Backend):
    folder: Path
    begin_read = "BEGIN"
    begin_write = "BEGIN IMMEDIATE"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.label = str(folder)

    def engine(self) -> Engine:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            cause = "it is a file" if self.folder.is_file() else error.strerror
            raise StorageError(
                "unavailable",
                f"Cannot use {self.folder} as a memory folder: {cause}. Give a folder that you can write.",
            ) from None
        self._writer = threading.Lock()
        return create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            pool_size=8,
            max_overflow=-1,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.folder / FILE_NAME, timeout=_BUSY_MS / 1000, check_same_thread=False, cached_statements=512
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA journal_size_limit = 4194304")
        return connection

    def prepare(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()

    def set_synced(self, connection: Connection, synced: bool) -> None:
        if connection.info.get("synced", True) != synced:
            send(connection, f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            connection.info["synced"] = synced

    def writing(self) -> AbstractContextManager[object]:
        # Writers in this process queue on a lock, since SQLite's own busy handler polls with long sleeps.
        return self._writer

    def lock(self, connection: Connection, name: str) -> None:
        """A write transaction already holds the whole file."""

    def now(self, connection: Connection) -> float:
        return time.time()

    def is_transient(self, error: DBAPIError) -> bool:
        return _code(error) == sqlite3.SQLITE_BUSY

    def explain(self, error: DBAPIError) -> StorageError:
        code, advice = _PROBLEMS.get(_code(error), ("database_error", "refused a statement"))
        return StorageError(code, f"{self.folder / FILE_NAME} {advice} ({error.orig}).")

    def scrub(self, connection: Connection) -> bool:
        # secure_delete would miss copies that page splits leave behind; only a rewrite is sure.
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA busy_timeout = 2000").close()
        try:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_MS}").close()
