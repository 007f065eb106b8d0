"""This process's cache of threads' blobs (see blobs.py). It holds bytes, so a caller cannot mutate an entry."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field

from langgraph_memory.checkpoint.codec import Piece
from langgraph_memory.concurrency.forks import after_fork

LIMIT = 64 * 2**20
_ENTRY_BYTES, _THREAD_BYTES = 200, 1000


@dataclass(slots=True)
class Known:
    """The cached, committed blobs of one thread.

    `stamp` includes the thread's epoch, and is compared with the database at each use. Within one epoch a blob never
    changes, so entries are only ever added.
    """

    stamp: tuple[object, ...]
    secret: bytes
    numbers: dict[Piece, int] = field(default_factory=dict)
    contents: dict[int, Piece] = field(default_factory=dict)
    top: int = 0
    size: int = _THREAD_BYTES


class Cache:
    """Holds up to `LIMIT` bytes, and drops the least recently used threads first."""

    def __init__(self) -> None:
        self._reset()
        after_fork(self._reset)

    def _reset(self) -> None:
        self._threads: OrderedDict[int, Known] = OrderedDict()
        self._lock = threading.Lock()
        self.size = 0

    def get(self, thread: int) -> Known | None:
        return self._threads.get(thread)

    def keep(self, thread: int, known: Known, learnt: Mapping[int, Piece]) -> None:
        with self._lock:
            self._drop(thread)
            for number, content in learnt.items():
                if number not in known.contents:
                    known.contents[number] = content
                    known.numbers.setdefault(content, number)
                    known.size += _ENTRY_BYTES + _size(content)
            known.top = max(known.top, max(learnt, default=0))
            if known.size <= LIMIT:
                self._threads[thread] = known
                self.size += known.size
            while self.size > LIMIT:
                self._drop(next(iter(self._threads)))

    def forget(self, thread: int) -> None:
        with self._lock:
            self._drop(thread)

    def clear(self) -> None:
        with self._lock:
            self._threads.clear()
            self.size = 0

    def _drop(self, thread: int) -> None:
        if known := self._threads.pop(thread, None):
            self.size -= known.size


def _size(node: Piece | int) -> int:
    return 40 + (len(node) if isinstance(node, bytes) else 0 if isinstance(node, int) else sum(map(_size, node)))
