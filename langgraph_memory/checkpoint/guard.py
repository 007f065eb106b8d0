"""Telling a run that began after an erasure from one that the erasure overtook."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from langgraph_memory.db.threads import Thread

_THREADS, _WRITES = 1024, 16


class Readers:
    """The guarded threads that this process has read since their last erasure.

    A run reads its thread before it writes. One that did so before the erasure still holds the erased text, even if
    its first checkpoint comes later, as it does with `durability="exit"`.
    """

    def __init__(self) -> None:
        self._held: OrderedDict[tuple[int, int], list[tuple[str, Callable[[], None]]]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, thread: Thread) -> None:
        with self._lock:
            self._held.setdefault((thread.id, thread.generation), [])
            if len(self._held) > _THREADS:
                self._held.popitem(last=False)

    def __contains__(self, thread: Thread) -> bool:
        return (thread.id, thread.generation) in self._held

    def hold(self, thread: Thread, checkpoint: str, write: Callable[[], None]) -> None:
        """Keep a write that a closed thread refused: it may have outrun the checkpoint that opens the thread again."""
        with self._lock:
            if (held := self._held.get((thread.id, thread.generation))) is not None:
                held[:] = [*held[1 - _WRITES :], (checkpoint, write)]

    def release(self, thread: Thread, checkpoint: str) -> list[Callable[[], None]]:
        """The held writes that belong to a checkpoint which has now been accepted."""
        return [write for id_, write in self._held.get((thread.id, thread.generation), ()) if id_ == checkpoint]
