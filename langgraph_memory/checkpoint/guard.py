"""Telling a run that began after an erasure from one that was already in progress. See `db.threads.Guard`."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from langgraph_memory.db import Tx
from langgraph_memory.db.threads import Thread
from langgraph_memory.waiting import after_fork

Held = tuple[str, Callable[[], None]]  # the id of the checkpoint that a write belongs to, and the write

_THREADS, _WRITES = 1024, 16


class Readers:
    """The guarded threads that this process has read since their last erasure.

    A run reads its thread before it writes. One that did so before the erasure still holds the erased text, even if
    its first checkpoint comes later, as it does with `durability="exit"`.
    """

    def __init__(self) -> None:
        self._held: OrderedDict[tuple[int, int], list[Held]] = OrderedDict()
        self._new_lock()
        after_fork(self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    def add(self, thread: Thread) -> None:
        with self._lock:
            self._held.setdefault((thread.id, thread.generation), [])
            if len(self._held) > _THREADS:
                self._held.popitem(last=False)

    def __contains__(self, thread: Thread) -> bool:
        return (thread.id, thread.generation) in self._held

    def hold(self, thread: Thread, checkpoint: str, write: Callable[[], None]) -> None:
        """Keep a write that a closed thread refused, in case the checkpoint that reopens the thread arrives next."""
        with self._lock:
            if (held := self._held.get((thread.id, thread.generation))) is not None:
                held[:] = [*held[1 - _WRITES :], (checkpoint, write)]

    def release(self, tx: Tx, thread: Thread, checkpoint: str) -> None:
        """Apply the writes that were held for a checkpoint, now that the checkpoint has been accepted."""
        held = self._held.get((thread.id, thread.generation), [])
        if due := [entry for entry in held if entry[0] == checkpoint]:
            for _, write in due:
                write()
            tx.after_commit.append(lambda: self._forget(held, checkpoint))

    def _forget(self, held: list[Held], checkpoint: str) -> None:
        with self._lock:
            held[:] = [entry for entry in held if entry[0] != checkpoint]
