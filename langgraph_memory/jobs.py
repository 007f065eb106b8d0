"""Background jobs on a thread's context: summaries and note edits prepared ahead of need."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait


class Jobs:
    """At most one job a key. A job reports its own failure."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(8, thread_name_prefix="memory-job")
        self._running: dict[Hashable, Future[object]] = {}
        self._lock = threading.Lock()

    def start(self, key: Hashable, job: Callable[[], object]) -> None:
        with self._lock:
            self._running = {name: future for name, future in self._running.items() if not future.done()}
            if key not in self._running:
                self._running[key] = self._pool.submit(job)

    def finish(self, key: Hashable) -> None:
        """Wait for the job of this key, or call it off if it has not begun."""
        if (future := self._running.get(key)) and not future.cancel():
            wait([future])

    def drain(self, timeout: float | None = None) -> bool:
        return not wait([future for future in self._running.values() if not future.done()], timeout).not_done
