"""Removing deleted rows' bytes from a SQLite file and its write-ahead log.

`secure_delete` zeroes a row where it stands, but misses the copies that SQLite left behind when it moved the row
between pages. Only `VACUUM` removes those. It rewrites the whole file, while readers go on and writers wait.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection

_READER_WAIT = 1.0  # seconds for which writers are held up for the sake of a long reader
_RETRY_PAUSE = 0.02
# The pause between two rewrites, in which the turns that have waited, in any process, make all their writes.
_LONGEST_REST = 1.0


class Scrubber:
    """Cleans one file. Erasures that ask at about the same time share one rewrite."""

    def __init__(self, writer_lock: AbstractContextManager[object]) -> None:
        self._writer_lock = writer_lock
        self._scrubbing = threading.Lock()
        self._begun = 0  # how many rewrites have begun
        self._last_complete = 0  # the number of the last one that left the files clean
        self._rest_until = 0.0

    def scrub(self, connection: Connection) -> bool:
        """Clean the files of all that was deleted before this call. Return False if a reader is in the way."""
        begun_before = self._begun
        with self._scrubbing:
            if self._last_complete > begun_before:
                return True
            time.sleep(max(self._rest_until - time.monotonic(), 0))
            with self._writer_lock:
                self._begun += 1
                began = time.monotonic()
                try:
                    is_clean = _rewrite_file(connection)
                finally:
                    ended = time.monotonic()
                    self._rest_until = ended + min(ended - began, _LONGEST_REST)
            if is_clean:
                self._last_complete = self._begun
            return is_clean


def _rewrite_file(connection: Connection) -> bool:
    # While an old reader stays, the log cannot be emptied, and each rewrite would add a copy of the file to it.
    if not _empty_log(connection, _READER_WAIT):
        return False
    began = time.monotonic()
    # Before 3.51.3, a checkpoint that runs beside another connection's commit can corrupt the file
    # (https://sqlite.org/wal.html#walresetbug). An automatic checkpoint does not take the write lock. Ours does.
    with _set_pragma(connection, "wal_autocheckpoint", 0):
        connection.exec_driver_sql("VACUUM")
    # Another process may get to the checkpoint first, and copying the log takes about as long as writing it did.
    return _empty_log(connection, _READER_WAIT + time.monotonic() - began)


def _empty_log(connection: Connection, seconds: float) -> bool:
    """Copy the log into the file and truncate it, or give up after `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        with _set_pragma(connection, "busy_timeout", round(_READER_WAIT * 1000)):
            is_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        if not is_blocked:
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(_RETRY_PAUSE)


@contextmanager
def _set_pragma(connection: Connection, name: str, value: int) -> Iterator[None]:
    previous = connection.exec_driver_sql(f"PRAGMA {name}").scalar()
    connection.exec_driver_sql(f"PRAGMA {name} = {value}").close()
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA {name} = {previous}").close()
