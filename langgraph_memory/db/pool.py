"""A database's connections, and what happens to them when the process forks.

A SQLite connection must not cross a fork. SQLite keeps a record of the process's file locks, and the child inherits the
record but not the locks. It would then write to a log that another process is free to delete. So a fork waits for
running transactions and closes every connection, and both processes open new ones.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from weakref import WeakSet

from langgraph_memory.concurrency.forks import FORK_SECONDS
from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import Connection
from langgraph_memory.db.lock_waits import LockWaits
from langgraph_memory.errors import StorageError

_MOST_IDLE = 16
_WAIT_SECONDS = 60.0

_pools: WeakSet["ConnectionPool"] = WeakSet()
_registering = threading.RLock()
_paused: list["ConnectionPool"] = []
_inherited: list[Connection] = []  # kept so that they are never closed
_unsafe: set[Path] = set()  # folders whose connections this process has inherited
_pid = os.getpid()


class ConnectionPool:
    def __init__(self, backend: Backend) -> None:
        _notice_fork()
        if backend.folder and backend.folder.resolve() in _unsafe:
            raise StorageError(
                "unavailable",
                f"This process was forked while {backend.label} was in use, so its writes could be lost. "
                "Call close() before the fork, or open the memory only after it.",
            )
        self._backend = backend
        self._engine = backend.engine()
        self.lock_waits = LockWaits(backend)
        self._changed = threading.Condition()
        self._idle: list[Connection] = []
        self._connections: set[Connection] = set()
        self._users: list[int] = []  # the threads that have a connection, or are about to
        self._closed = self._forking = False
        with _registering:
            _pools.add(self)

    @contextmanager
    def borrow(self, turn: AbstractContextManager[object] | None = None) -> Iterator[Connection]:
        """Borrow a connection. With `turn`, which is a lock, wait for that first and hold it meanwhile."""
        with self._changed:
            if not self._changed.wait_for(self._has_room, _WAIT_SECONDS):
                raise StorageError(
                    "busy",
                    f"All {len(self._users)} connections to {self._backend.label} stayed in use for "
                    f"{_WAIT_SECONDS:g} seconds. Check the server for locks and slow queries, and try again.",
                )
            self._users.append(threading.get_ident())
        connection = None
        try:
            with turn or nullcontext():
                yield (connection := self._take())
        finally:
            self._give(connection)

    def _take(self) -> Connection:
        with self._changed:
            if self._idle:
                return self._idle.pop()
        connection = self._backend.wrap_connection(self._engine.connect())
        self._connections.add(connection)
        return connection

    def _give(self, connection: Connection | None) -> None:
        with self._changed:
            if connection and (connection.is_closed or self._closed or len(self._idle) >= _MOST_IDLE):
                self._drop(connection)
            elif connection:
                self._idle.append(connection)
            self._users.remove(threading.get_ident())
            if self._forking:
                self._changed.notify_all()
            else:
                self._changed.notify()

    def drop_idle(self) -> None:
        with self._changed:
            while self._idle:
                self._drop(self._idle.pop())

    def close(self) -> None:
        """Close the idle connections now, and the others as they come back."""
        self._closed = True
        self.drop_idle()

    def _drop(self, connection: Connection) -> None:
        connection.close()
        self._connections.discard(connection)

    def _has_room(self) -> bool:
        return not self._forking and len(self._users) < self._backend.most_connections

    def _pause(self) -> None:
        with self._changed:
            self._forking = True
            if threading.get_ident() not in self._users:
                self._changed.wait_for(lambda: not self._users, FORK_SECONDS)
            self.drop_idle()

    def _resume(self) -> None:
        with self._changed:
            self._forking = False
            self._changed.notify_all()

    def _disown(self) -> None:
        self._changed, self._idle = threading.Condition(), []
        if self._backend.folder and (self._connections or self._users):
            _unsafe.add(self._backend.folder.resolve())
        for connection in self._connections:
            connection.abandon()
            _inherited.append(connection)


def _before_fork() -> None:
    _registering.acquire()
    for pool in list(_pools):
        if pool._backend.folder:
            _paused.append(pool)
            pool._pause()


def _after_fork_in_parent() -> None:
    while _paused:
        _paused.pop()._resume()
    _registering.release()


def _notice_fork() -> None:
    """Leave the parent's connections alone. A server that forks in C, as uWSGI does, runs none of Python's hooks."""
    global _pid, _registering
    if _pid != os.getpid():
        _pid, _registering = os.getpid(), threading.RLock()
        for pool in list(_pools):
            pool._disown()
        _pools.clear()
        _paused.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_notice_fork)
