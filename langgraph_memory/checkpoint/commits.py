"""Group commit: concurrent writes to one LangGraph thread share a transaction.

LangGraph saves a step's writes and its checkpoint from several workers at once, and the commit is most of the cost.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from langgraph_memory.concurrency.forks import after_fork
from langgraph_memory.db import Database, Tx

_LINGER_SECONDS = 0.005  # LangGraph hands over a step's checkpoint about a millisecond after its last task's writes.

T = TypeVar("T")
Work = Callable[[Tx, T | None], T | None]
"""A write. It is given what the write before it in the same transaction returned, or None if it is the first."""


@dataclass
class _Queue:
    turn: threading.Lock = field(default_factory=threading.Lock)
    waiting: dict[Work[Any], None] = field(default_factory=dict)
    joined: threading.Condition = field(default_factory=threading.Condition)
    urgent: int = 0  # how many writes have come that wait for no other


class Commits(Generic[T]):
    def __init__(self, db: Database) -> None:
        self._db = db
        self._reset()
        after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._queues: WeakValueDictionary[str, _Queue] = WeakValueDictionary()

    def write(self, thread: str, work: Work[T], *, lingers: bool = False) -> None:
        """Like `db.write`, but `work` must be safe to run twice. The write is durable when this returns.

        With `lingers`, it waits a moment for a write that is expected to follow, so that the two share a commit.
        """
        if self._db.in_transaction:
            self._write_alone(work)
            return
        with self._lock:
            queue = self._queues.setdefault(thread, _Queue())
        with queue.joined:
            queue.waiting[work] = None
            if lingers:
                earlier = queue.urgent
                queue.joined.wait_for(lambda: queue.urgent > earlier, _LINGER_SECONDS)
            else:
                queue.urgent += 1
                queue.joined.notify_all()
        with queue.turn:
            try:
                if work in queue.waiting:
                    self._commit(queue, work)
            finally:
                queue.waiting.pop(work, None)

    def _write_alone(self, work: Work[T]) -> None:
        self._db.write(lambda tx: work(tx, None))

    def _commit(self, queue: _Queue, own: Work[T]) -> None:
        batch: list[Work[T]] = []

        def together(tx: Tx) -> None:
            # A second pass picks up the writes that arrived during the first.
            batch.clear()
            last = None
            for _ in range(2):
                for work in [work for work in list(queue.waiting) if work not in batch]:
                    batch.append(work)
                    last = work(tx, last)

        try:
            self._db.write(together)
        except Exception:
            if batch in ([], [own]):
                raise
            # Another caller's write may have caused the failure, so retry ours alone. The others retry their own.
            self._write_alone(own)
        else:
            for work in batch:
                queue.waiting.pop(work, None)
