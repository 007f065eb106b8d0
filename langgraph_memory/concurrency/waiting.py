"""Running blocking calls on other threads, so that no call ever queues behind another.

A pool of fixed size, such as asyncio's default executor, fills up with calls to a provider that hangs, and then
everybody waits. Here a call takes an idle thread or starts a new one.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from langgraph_memory.concurrency import forks

P = ParamSpec("P")
T = TypeVar("T")

_IDLE_SECONDS = 10
_Inbox = SimpleQueue[tuple[Future[Any], Callable[[], Any]]]


class _IdleThreads:
    def __init__(self) -> None:
        self.inboxes: list[_Inbox] = []  # one for each idle thread; `append`, `pop` and `remove` are atomic
        forks.after_fork(self._forget)

    def _forget(self) -> None:
        self.inboxes.clear()


_idle = _IdleThreads()


def start(function: Callable[[], T]) -> Future[T]:
    """Begin `function` at once on another thread, with the caller's context. It does not hold up the process's exit."""
    forks.notice_fork()
    future: Future[T] = Future()
    try:
        inbox = _idle.inboxes.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name=forks.THREAD_NAME, daemon=True).start()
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
                _idle.inboxes.remove(inbox)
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
    _idle.inboxes.append(inbox)
    if settle:
        settle()
