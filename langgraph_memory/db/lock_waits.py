"""Waiting for Postgres's locks without taking every connection.

A long erasure holds one user's locks. If each of that user's requests waited on a connection, nobody else would be
served. So only a few transactions at a time may wait on the server:

1. A write usually waits up to a second for each lock. If all the slots for such writes are taken and none is coming
   free, a write runs without one, and gives up on a taken lock almost at once.
2. A transaction that has given up joins this process's queue for that lock, where it holds no connection.
3. The first in each queue runs again, and waits for as long as it takes. If the slots for that are taken too, it tries
   again at growing intervals.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

from sqlalchemy.exc import DBAPIError

from langgraph_memory.db.backend import Backend
from langgraph_memory.db.driver import USUAL_LOCK_WAIT
from langgraph_memory.errors import StorageError

T = TypeVar("T")
Attempt = Callable[[float | None], T]
"""Runs a transaction that waits this many seconds for each lock. None leaves that to the server's settings."""

# Together these leave a quarter of the connections for reads, and for writes that do not wait.
_USUAL_SLOTS = 8
_PATIENT_SLOTS = 4

_BRIEF_WAIT = 0.01  # seconds, as are the rest
_STALLED_AFTER = 0.05
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 5.0
_GIVE_UP = 60.0


class LockWaits:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._usual_slots = threading.Semaphore(_USUAL_SLOTS)
        self._patient_slots = threading.Semaphore(_PATIENT_SLOTS)
        self._slot_last_taken = 0.0
        self._queues: WeakValueDictionary[tuple[str | None, str], threading.Semaphore] = WeakValueDictionary()
        self._finding_queue = threading.Lock()

    def run(self, attempt: Attempt[T], *, writes: bool) -> T:
        """Run a transaction until it gets its locks."""
        try:
            if not writes or self._backend.folder:
                return attempt(USUAL_LOCK_WAIT)
            with self._take_usual_slot() as has_slot:
                return attempt(USUAL_LOCK_WAIT if has_slot else _BRIEF_WAIT)
        except DBAPIError as error:
            if not self._backend.is_lock_timeout(error):
                raise
            with self._finding_queue:  # The statement that gave up stands for the lock.
                queue = self._queues.setdefault((error.statement, repr(error.params)), threading.Semaphore())
        deadline = time.monotonic() + _GIVE_UP
        with _acquire(queue, _GIVE_UP) as is_first:
            if not is_first:
                raise self._explain_giving_up()
            return self._run_again(attempt, deadline)

    def _run_again(self, attempt: Attempt[T], deadline: float) -> T:
        pause = _FIRST_PAUSE
        while True:
            with _acquire(self._patient_slots, pause * random.uniform(0.5, 1)) as has_slot:
                if has_slot:
                    return attempt(None)
            try:
                return attempt(_BRIEF_WAIT)
            except DBAPIError as error:
                if not self._backend.is_lock_timeout(error):
                    raise
            if time.monotonic() > deadline:
                raise self._explain_giving_up()
            pause = min(pause * 4, _LONGEST_PAUSE)

    @contextmanager
    def _take_usual_slot(self) -> Iterator[bool]:
        """Wait for a slot for as long as slots are changing hands, and say whether one was had."""
        while True:
            patience = max(self._slot_last_taken + _STALLED_AFTER - time.monotonic(), 0)
            with _acquire(self._usual_slots, patience) as has_slot:
                if has_slot:
                    self._slot_last_taken = time.monotonic()
                if has_slot or not patience:
                    yield has_slot
                    return

    def _explain_giving_up(self) -> StorageError:
        return StorageError(
            "busy",
            f"A lock in {self._backend.label} could not be had in {_GIVE_UP:g} seconds. "
            "Check the server for long transactions, such as a large erasure, and try again.",
        )


@contextmanager
def _acquire(semaphore: threading.Semaphore, seconds: float) -> Iterator[bool]:
    is_acquired = semaphore.acquire(timeout=seconds)
    try:
        yield is_acquired
    finally:
        if is_acquired:
            semaphore.release()
