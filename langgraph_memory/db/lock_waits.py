"""Waiting for Postgres's locks without taking every connection.

A long erasure holds all of one user's rows. If each of that user's requests waited on a connection, nobody else would
be served. So a transaction gives up on a lock after a second, and starts again. It then needs a *place* to wait on the
server. One kind of place has no limit of ours on the wait. The other allows a second, which is enough for a lock that
is merely in demand, and so serves other users while the first kind is taken. With no place, a transaction pauses
without a connection, and then tries again with a very brief wait.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import USUAL_LOCK_WAIT, Connection
from langgraph_memory.errors import StorageError

T = TypeVar("T")
SetLimit = Callable[[Connection], None]

_PLACES = {None: 6, USUAL_LOCK_WAIT: 4}  # how many there are, by the seconds that they allow
_BRIEF_WAIT, _LONGEST_PAUSE, _GIVE_UP = 0.03, 5.0, 60.0  # seconds
_YIELD = 20.0  # for how long a transaction leaves the one-second places to others, once a second was too little


class LockWaits:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._counting = threading.Lock()
        self._free = dict(_PLACES)

    def run(self, transaction: Callable[[SetLimit], T]) -> T:
        """Run `transaction` until it gets its locks. It is given a function to call right after `Connection.begin`."""
        began = yields_until = 0.0
        while True:
            with self._ignoring_timeout():
                return transaction(self._limit_first_wait)
            with self._place(None) as is_free:
                if is_free:
                    return transaction(lambda connection: connection.limit_lock_waits(None))
            began = began or time.monotonic()
            if time.monotonic() >= yields_until:
                with self._place(USUAL_LOCK_WAIT) as is_free, self._ignoring_timeout():
                    if is_free:
                        yields_until = time.monotonic() + _YIELD
                        return transaction(lambda connection: connection.limit_lock_waits(USUAL_LOCK_WAIT))
            if (waited := time.monotonic() - began) > _GIVE_UP:
                raise StorageError(
                    "busy",
                    f"A lock in {self._backend.label} could not be had in {_GIVE_UP:g} seconds. "
                    "Check the server for long transactions, such as a large erasure, and try again.",
                )
            time.sleep(random.uniform(0.5, 1) * min(0.25 + waited, _LONGEST_PAUSE))

    def _limit_first_wait(self, connection: Connection) -> None:
        """While many transactions are held up, more are likely to follow, and each must give way quickly."""
        if not self._free[None]:
            connection.limit_lock_waits(_BRIEF_WAIT)

    @contextmanager
    def _ignoring_timeout(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if not self._backend.is_lock_timeout(error):
                raise

    @contextmanager
    def _place(self, seconds: float | None) -> Iterator[bool]:
        """Hold a place of this kind if one is free, and say whether one was."""
        with self._counting:
            is_free = self._free[seconds] > 0
            self._free[seconds] -= is_free
        try:
            yield is_free
        finally:
            with self._counting:
                self._free[seconds] += is_free
