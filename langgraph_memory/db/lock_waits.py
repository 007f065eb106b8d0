"""Waiting for Postgres's locks without taking every connection.

A long erasure holds all of one user's rows. If each of that user's requests waited on a connection, nobody else would
be served. So a transaction gives up on a lock after a second, and starts again. A few may then wait on the server for
as long as it takes. The others pause without a connection, and only try now and then.
"""

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import Link
from langgraph_memory.errors import StorageError

T = TypeVar("T")
SetLimit = Callable[[Link], None]

_PLACES = 8  # for transactions that wait on the server
_BRIEF_WAIT, _LONGEST_PAUSE, _GIVE_UP = 0.03, 5.0, 60.0  # seconds


class LockWaits:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._counting = threading.Lock()
        self._free = _PLACES

    def run(self, transaction: Callable[[SetLimit], T]) -> T:
        """Run `transaction` until it gets its locks. It must call its argument with its link, once it has begun."""
        first_timeout = None
        while True:
            try:
                return transaction(self._limit_if_crowded)
            except DBAPIError as error:
                if not self._backend.is_lock_timeout(error):
                    raise
            if self._take_place():
                try:
                    return transaction(lambda link: link.limit_lock_waits(None))
                finally:
                    with self._counting:
                        self._free += 1
            first_timeout = first_timeout or time.monotonic()
            if (waited := time.monotonic() - first_timeout) > _GIVE_UP:
                raise StorageError(
                    "busy",
                    f"A lock in {self._backend.label} stayed taken for {_GIVE_UP:g} seconds. "
                    "Check the server for long transactions, such as a large erasure, and try again.",
                )
            time.sleep(random.uniform(0.5, 1) * min(0.25 + waited, _LONGEST_PAUSE))

    def _limit_if_crowded(self, link: Link) -> None:
        if not self._free:
            link.limit_lock_waits(_BRIEF_WAIT)

    def _take_place(self) -> bool:
        with self._counting:
            is_free = self._free > 0
            self._free -= is_free
            return is_free
