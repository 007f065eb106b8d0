"""Reading a SQLite database that this process cannot write, such as a backup. None of its files is changed or made."""

import os
import sqlite3
import uuid
import weakref
from contextlib import closing
from pathlib import Path


def is_read_only(path: Path) -> bool:
    """Whether a database exists, and either it or the log that SQLite keeps beside it cannot be written."""
    if not os.path.isfile(path):
        return False
    can_log = os.access(path.parent, os.W_OK) or os.access(f"{path}-shm", os.W_OK)
    return not (can_log and os.access(path, os.W_OK))


class ReadOnlyDatabase:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._copy_uri: str | None = None

    def connect(self, timeout: float) -> sqlite3.Connection:
        if self._copy_uri:
            return _connect(self._copy_uri, timeout)
        uri = f"{self._path.as_uri()}?mode=ro"
        if not os.path.exists(f"{self._path}-wal"):
            return _connect(f"{uri}&immutable=1", timeout)  # Otherwise SQLite would have to create the log.
        if os.path.exists(f"{self._path}-shm"):
            return _connect(uri, timeout)  # Another account may be writing, and its locks are respected.
        # The log has commits, but the copy lacks its index. SQLite builds that in memory only for a lone connection.
        connection = _connect(f"{uri}&vfs={'win32' if os.name == 'nt' else 'unix'}-none", timeout)
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return connection

    def copy_to_memory(self, timeout: float) -> None:
        """Make later connections use a copy in memory, in which an older format can be upgraded."""
        uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
        copy = _connect(uri, timeout)
        weakref.finalize(self, copy.close)  # The copy lasts as long as one connection to it does.
        with closing(self.connect(timeout)) as original:
            original.backup(copy)
        self._copy_uri = uri


def _connect(uri: str, timeout: float) -> sqlite3.Connection:
    return sqlite3.connect(uri, timeout=timeout, check_same_thread=False, uri=True)
