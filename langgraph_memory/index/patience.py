"""How long to wait for an embedder, and when to stop calling one that hangs."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from langgraph_memory.concurrency import forks, waiting
from langgraph_memory.errors import InvalidInputError, ProviderError

T = TypeVar("T")

TIMEOUTS = (3.0, 60.0)
_STRIKES = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 120.0
_MOST_OVERDUE = 256


class Patience:
    """Runs calls under a timeout. A call that is late keeps its thread, since Python cannot stop it.

    After a timeout, every call gets the query's short timeout. After three in a row, one call at a time is let through
    as a trial, with growing pauses, and the others fail at once. Any answer, even a late one, ends all that.

    Args:
        timeouts: The seconds for a query and for a batch of texts, or one number for both.
    """

    def __init__(self, timeouts: float | tuple[float, float] = TIMEOUTS) -> None:
        pair = timeouts if isinstance(timeouts, tuple | list) else (timeouts, timeouts)
        if len(pair) != 2 or not all(type(each) in (int, float) and 0 < each < math.inf for each in pair):
            raise InvalidInputError(
                "invalid_option",
                f"embedding_timeout must be seconds above 0, or a pair of them (query, batch); got {timeouts!r}.",
            )
        self.query, self.batch = (min(each, threading.TIMEOUT_MAX) for each in pair)
        self._reset()
        forks.after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._overdue: set[Future[Any]] = set()
        self._answered()

    def _answered(self) -> None:
        self._strikes, self._next_trial, self._pause = 0, 0.0, _FIRST_PAUSE

    def admit(self) -> None:
        """Raise if the embedder is not to be called now."""
        with self._lock:
            now, hanging = time.monotonic(), self._strikes >= _STRIKES
            if len(self._overdue) >= _MOST_OVERDUE or (hanging and now < self._next_trial):
                raise ProviderError(
                    "embedder_failed",
                    f"The embedder was not called, as {len(self._overdue)} earlier calls to it still hang. "
                    "Check it, and give its client a timeout.",
                )
            if hanging:
                self._next_trial = now + self.query + self._pause
                self._pause = min(self._pause * 2, _LONGEST_PAUSE)

    def call(self, function: Callable[[], T], *, query: bool, hurry: bool = False) -> T:
        seconds = self.batch
        if query:
            seconds = self.query
        elif hurry or self._strikes:
            seconds = min(self.query, self.batch)
        future = waiting.start(function)
        try:
            future.exception(seconds)
        except TimeoutError:
            with self._lock:
                self._strikes += 1
                self._overdue.add(future)
            future.add_done_callback(self._ended)
            raise ProviderError(
                "embedder_failed",
                f"The embedder did not answer within {seconds:g} seconds. Check it, or raise embedding_timeout.",
            ) from None
        with self._lock:
            self._answered()
        return future.result()

    def _ended(self, future: Future[Any]) -> None:
        with self._lock:
            self._overdue.discard(future)
            if not future.exception():
                self._answered()
