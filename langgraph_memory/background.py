"""The one pool for background work. Jobs in a named queue run in order, and several queues run at once."""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable

from langgraph_memory import compat, events
from langgraph_memory.errors import AgentMemoryError, describe

_WORKERS = 8
_Job = tuple[str, Callable[[], object], contextvars.Context, threading.Event]


def report(step: str, error: BaseException, consequence: str) -> None:
    """Say that a side job failed. Our own messages give the way out and quote no text; others might."""
    cause = f"{error.code}: {error}" if isinstance(error, AgentMemoryError) else f"{describe(error)}."
    events.emit(events.MemoryEvent("fallback", step, detail=f"{cause} {consequence}"))


class Background:
    """Its threads end when there is nothing to do. They are daemons, since a lost job is journaled or optional."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._queues: dict[str, deque[_Job]] = {}
        self._waiting: deque[str] = deque()
        self._workers = 0

    def submit(self, queue: str, step: str, job: Callable[[], object], *, unless_busy: bool = False) -> threading.Event:
        """Queue `job`, and give an event that is set when it has ended.

        With `unless_busy`, it is not queued if another job is already waiting in that queue.
        """
        if self._pid != os.getpid():
            self._reset()
        done = threading.Event()
        with self._changed:
            if queue not in self._queues:
                self._queues[queue] = deque()
                self._waiting.append(queue)
            elif unless_busy and self._queues[queue]:
                return self._queues[queue][-1][3]
            # The caller's LangChain run may be over, or another user's, by the time that the job runs.
            self._queues[queue].append((step, job, compat.context_with(None), done))
            if self._waiting and self._workers < _WORKERS:
                threading.Thread(target=self._work, name="memory-facts", daemon=True).start()
                self._workers += 1
        return done

    def submit_alone(self, queue: str, step: str, job: Callable[[], object]) -> None:
        """Start `job`, unless its queue has a job that is waiting or running."""
        if self._pid != os.getpid():
            self._reset()
        with self._changed:
            if queue not in self._queues:
                self.submit(queue, step, job)

    def finish(self, queue: str) -> None:
        """Wait for a queue's running job, or call its jobs off if none has begun."""
        if self._pid != os.getpid():
            self._reset()
        with self._changed:
            if queue in self._waiting:
                self._waiting.remove(queue)
                del self._queues[queue]
                self._changed.notify_all()
            self._changed.wait_for(lambda: queue not in self._queues)

    def wait(self, timeout: float | None = None) -> bool:
        if self._pid != os.getpid():
            self._reset()
        with self._changed:
            return self._changed.wait_for(lambda: not self._queues, timeout)

    def _work(self) -> None:
        queue = None
        while True:
            with self._changed:
                if queue is not None and not self._queues[queue]:
                    del self._queues[queue]
                    self._changed.notify_all()
                elif queue is not None:
                    self._waiting.append(queue)
                if not self._waiting:
                    self._workers -= 1
                    return
                queue = self._waiting.popleft()
                step, job, context, done = self._queues[queue].popleft()
            try:
                context.run(job)
            except BaseException as error:
                context.run(report, step, error, "The work is kept, and will be tried again.")
            done.set()
