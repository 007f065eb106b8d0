"""What happens to our locks and threads when the process forks. `db/pool.py` does the same for connections."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

FORK_SECONDS = 20.0  # for how long a fork waits for other threads
THREAD_NAME = "memory-call"
_pid = os.getpid()
_resets: WeakKeyDictionary[object, Callable[[Any], object]] = WeakKeyDictionary()
_locks: WeakSet["ForkSafeLock"] = WeakSet()


def after_fork(method: Any) -> None:
    """Call a bound method in each forked child, to replace locks and work that belong to the parent's threads."""
    _resets[method.__self__] = method.__func__


class ForkSafeLock:
    """A lock that a fork waits for, and that the child gets unlocked, since the thread that held it is not there."""

    def __init__(self) -> None:
        self._renew()
        after_fork(self._renew)
        _locks.add(self)

    def _renew(self) -> None:
        self._lock = threading.Lock()

    def acquire(self, timeout: float = -1) -> bool:
        return self._lock.acquire(timeout=timeout)

    def release(self) -> None:
        with suppress(RuntimeError):  # It was renewed, because its holder forked.
            self._lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


def _before_fork() -> None:
    """Let our threads finish loading. A module that is half imported at a fork can never be imported by the child."""
    deadline = time.monotonic() + FORK_SECONDS
    while (any(each._lock.locked() for each in list(_locks)) or _is_importing()) and time.monotonic() < deadline:
        time.sleep(0.01)


def _is_importing() -> bool:
    """Whether another thread of ours is inside an import."""
    frames = sys._current_frames()
    ours = {thread.ident for thread in threading.enumerate() if thread.name == THREAD_NAME} - {threading.get_ident()}
    stacks = ({frame.f_code for frame, _ in traceback.walk_stack(top)} for id_, top in frames.items() if id_ in ours)
    return any("importlib._bootstrap" in code.co_filename for stack in stacks for code in stack)


def notice_fork() -> None:
    """Reset what belongs to the parent, if this is a child. A server that forks in C runs none of Python's hooks."""
    if _pid != os.getpid():
        _in_child()


def _in_child() -> None:
    global _pid
    _pid = os.getpid()
    for owner, reset in list(_resets.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
