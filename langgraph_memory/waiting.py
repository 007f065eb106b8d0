"""Running blocking calls on other threads, so that no call ever queues behind another.

A pool of fixed size, such as asyncio's default executor, fills up with calls to a provider that hangs, and then
everybody waits. Here a call takes an idle thread or starts a new one.
"""

import asyncio
import contextvars
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary, WeakSet

P = ParamSpec("P")
T = TypeVar("T")

FORK_SECONDS = 20.0  # for how long a fork waits for other threads
_IDLE_SECONDS = 10
_Inbox = SimpleQueue[tuple[Future[Any], Callable[[], Any]]]
_idle: list[_Inbox] = []  # one for each idle thread; `append`, `pop` and `remove` are atomic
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
    del frames[threading.get_ident()]
    stacks = ({frame.f_code for frame, _ in traceback.walk_stack(top)} for top in frames.values())
    return any(
        _serve.__code__ in stack and any("importlib._bootstrap" in code.co_filename for code in stack)
        for stack in stacks
    )


def _in_child() -> None:
    global _pid
    _pid = os.getpid()
    _idle.clear()
    for owner, reset in list(_resets.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def start(function: Callable[[], T]) -> Future[T]:
    """Begin `function` at once on another thread, with the caller's context. It does not hold up the process's exit."""
    if _pid != os.getpid():  # a fork in C runs no hooks
        _in_child()
    future: Future[T] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="memory-call", daemon=True).start()
    inbox.put((future, partial(contextvars.copy_context().run, function)))
    return future


def within(seconds: float | None, function: Callable[[], T]) -> T:
    """Return `function()`, or raise `TimeoutError` after `seconds`. With None there is no limit.

    Python cannot stop a thread, so a call that is late runs on, and its result is dropped.
    """
    if seconds is None:
        return function()
    future = start(function)
    try:
        future.exception(min(seconds, threading.TIMEOUT_MAX))
    except TimeoutError:
        raise TimeoutError(f"There was no answer within {seconds:g} seconds.") from None
    return future.result()


async def off_loop(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but it neither waits for nor fills the event loop's default executor."""
    return await asyncio.wrap_future(start(partial(function, *args, **kwargs)))


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            _run(inbox, *inbox.get(timeout=_IDLE_SECONDS))
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:
                continue  # a caller has just taken this thread
            return


def _run(inbox: _Inbox, future: Future[T], function: Callable[[], T]) -> None:
    settle: Callable[[], None] | None = None
    if future.set_running_or_notify_cancel():
        try:
            settle = partial(future.set_result, function())
        except BaseException as error:
            settle = partial(future.set_exception, error)
    # The thread is offered before the caller wakes, so that the caller's next call finds it.
    _idle.append(inbox)
    if settle:
        settle()
