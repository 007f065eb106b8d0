"""Removing deleted rows' bytes from a SQLite file and its write-ahead log, while other writers go on.

Every connection runs with `secure_delete`, which zeroes a row where it stands. That is not enough. When SQLite moves
rows between pages, it leaves copies of them in the *gap*: the unused space between a page's list of rows and the rows
themselves (https://sqlite.org/fileformat.html#b_tree_pages). No statement clears a gap, except `VACUUM`, which keeps
all writers waiting while it rewrites the whole file. So in a large file we zero the gaps ourselves. SQLite gives their
bytes no meaning, so a crash or a reader at any moment sees the same data.
"""

import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from langgraph_memory.errors import StorageError
from langgraph_memory.waiting import ForkSafeLock

SMALL_PAGES = 1_000  # `VACUUM` takes a few hundredths of a second on a file of this size.
# In a file with fewer pages than this, only a page of rows can begin with a byte in `_HEADER_SIZES`. Any other page
# begins with a page number.
_MOST_PAGES = 2 << 24
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}  # by the type of the page
_LOG_HEADER, _FRAME_HEADER = 32, 24
_PAGES_A_READ = 64
_WAIT_SECONDS, _PAUSE_SECONDS = 1.0, 0.005
# The file's `user_version` is set to this once its free pages are known to be zeroed. Format 1 did not zero them.
_MARK_ZEROED = "user_version = 1"

_descriptors: dict[tuple[int, int], int] = {}
_opening = ForkSafeLock()

Writing = Callable[[], AbstractContextManager[object]]


def mark_if_new(connection: Connection) -> None:
    """Record that a file with no tables has nothing in its free pages, which spares its first erasure a `VACUUM`."""
    if _pragma(connection, "page_count")[0] <= 1:
        _pragma(connection, _MARK_ZEROED)


def scrub(connection: Connection, path: Path, writing: Writing) -> bool:
    """Clean the file and empty its log. Return False if a reader is in the way, so that it must be tried again.

    `writing` gives the lock on which this process's writers queue.
    """
    if not _checkpoint(connection):
        return False
    pages, zeroed, moves_pages = (
        _pragma(connection, name)[0] for name in ("page_count", "user_version", "auto_vacuum")
    )
    if zeroed and SMALL_PAGES < pages < _MOST_PAGES and not moves_pages and os.name == "posix":
        try:
            if not _zero_gaps(connection, path, writing):
                return False
        except OSError as error:
            raise StorageError("disk_error", f"{path} could not be cleaned ({error.strerror}).") from None
    else:
        with writing():
            connection.exec_driver_sql("VACUUM")
            _pragma(connection, _MARK_ZEROED)
    (patience,) = _pragma(connection, "busy_timeout")
    _pragma(connection, f"busy_timeout = {_WAIT_SECONDS * 1000:.0f}")
    try:
        with writing():
            return not _pragma(connection, "wal_checkpoint(TRUNCATE)")[0]
    finally:
        _pragma(connection, f"busy_timeout = {patience}")


def _zero_gaps(connection: Connection, path: Path, writing: Writing) -> bool:
    """Find the pages with something in their gaps while writers go on, and stop the writers only to zero those."""
    file, size = _descriptor(path), _pragma(connection, "page_size")[0]
    # While this read is open, the log cannot start again, so it lists every page that changes during the search.
    connection.exec_driver_sql("BEGIN")
    try:
        pages = _pragma(connection, "page_count")[0]
        suspects = {
            start // size
            for first in range(1, pages, _PAGES_A_READ)
            for start, _ in _used_gaps(file, size, first, _PAGES_A_READ)
        }
        with writing(), _only_writer(connection):
            suspects |= _logged_pages(path, size)
            connection.exec_driver_sql("COMMIT")
            # Once the whole log has been copied into the file, nothing writes to the file until we let go.
            if not _checkpoint(connection):
                return False
            for page in sorted(suspects - {0}):  # The first page has a different layout, and holds only the schema.
                for start, length in _used_gaps(file, size, page, 1):
                    os.pwrite(file, bytes(length), start)
    finally:
        connection.connection.rollback()
    os.fsync(file)
    return True


@contextmanager
def _only_writer(connection: Connection) -> Iterator[None]:
    """Hold the file's write lock, and afterwards make every connection read its pages anew.

    A connection would otherwise write a gap back from its cache. It drops its cache when another one commits.
    """
    with connection.engine.connect() as writer:
        try:
            writer.exec_driver_sql("BEGIN IMMEDIATE")
            yield
            _pragma(writer, _MARK_ZEROED)
            writer.exec_driver_sql("COMMIT")
        finally:
            writer.invalidate()


def _used_gaps(file: int, size: int, first: int, count: int) -> Iterator[tuple[int, int]]:
    """The offset and length of each gap that is not all zeros, in `count` pages. Pages are numbered from 0."""
    data = os.pread(file, count * size, first * size)
    for at in range(0, len(data) - size + 1, size):
        if header := _HEADER_SIZES.get(data[at]):
            rows, content = struct.unpack_from(">HH", data, at + 3)
            start, stop = at + header + 2 * rows, at + content
            if start < stop <= at + size and data[start:stop] != bytes(stop - start):
                yield first * size + start, stop - start


def _logged_pages(path: Path, size: int) -> set[int]:
    with path.with_name(f"{path.name}-wal").open("rb") as log:
        frames = range(_LOG_HEADER, os.fstat(log.fileno()).st_size, _FRAME_HEADER + size)
        return {max(int.from_bytes(os.pread(log.fileno(), 4, at)) - 1, 0) for at in frames}


def _checkpoint(connection: Connection) -> bool:
    """Copy all that the log now holds into the file. This waits for older readers, and keeps no writer waiting."""
    goal = None
    for _ in range(round(_WAIT_SECONDS / _PAUSE_SECONDS)):
        busy, frames, copied = _pragma(connection, "wal_checkpoint(PASSIVE)")
        if not busy:
            goal = frames if goal is None else min(goal, frames)
            if copied >= goal:
                return True
        time.sleep(_PAUSE_SECONDS)
    return False


def _descriptor(path: Path) -> int:
    """Open the database file, and keep it open until it has been deleted.

    Closing any descriptor of a file releases all of this process's POSIX locks on it, SQLite's among them.
    """
    with _opening:
        for key in [key for key, file in _descriptors.items() if not os.fstat(file).st_nlink]:
            os.close(_descriptors.pop(key))
        status = path.stat()
        if (key := (status.st_dev, status.st_ino)) not in _descriptors:
            _descriptors[key] = os.open(path, os.O_RDWR)
        return _descriptors[key]


def _pragma(connection: Connection, text: str) -> Any:
    result = connection.exec_driver_sql(f"PRAGMA {text}")
    return result.all()[0] if result.returns_rows else None
