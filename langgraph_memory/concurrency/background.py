"""The one pool for background work. Jobs in a named queue run in order, and several queues run at once."""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from langgraph_memory import compat, events
from langgraph_memory.concurrency import forks, waiting
from langgraph_memory.errors import AgentMemoryError, describe, is_news

_WORKERS, _MOST_WORKERS = 8, 256
_SLOW_SECONDS = 0.5
_Job = tuple[str, Callable[[], object], contextvars.Context, threading.Event]


def report(step: str, error: BaseException, consequence: str) -> None:
    """Say that a side job failed. Our own messages give the way out and quote no text; others might."""
    cause = f"{error.code}: {error}" if isinstance(error, AgentMemoryError) else f"{describe(error)}."
    event = events.MemoryEvent("fallback", step, detail=f"{cause} {consequence}", code=describe(error))
    events.emit(event, warn=is_news(error))


def _run_job(step: str, job: Callable[[], object]) -> None:
    with events.span(f"background.{step}"):
        try:
            job()
        except BaseException as error:
            report(step, error, "Nothing that was stored is lost.")


class Background:
    """Its threads end when there is nothing to do. They are daemons, since a lost job is journaled or optional.

    Eight jobs run at once. A job that has run for half a second is probably waiting for a provider, and no longer
    counts among them, so one user's slow provider does not hold up the others' jobs.
    """

    def __init__(self) -> None:
        self._reset()
        forks.after_fork(self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queues: dict[str, deque[_Job]] = {}
        self._waiting: deque[str] = deque()
        self._began: dict[str, float] = {}  # by queue, when its running job began, oldest first
        self._has_starter = False

    def submit(self, queue: str, step: str, job: Callable[[], object], *, unless_busy: bool = False) -> threading.Event:
        """Queue `job`, and give an event that is set when it has ended.

        With `unless_busy`, it is not queued if another job is already waiting in that queue.
        """
        forks.notice_fork()
        done = threading.Event()
        with self._changed:
            if queue not in self._queues:
                self._queues[queue] = deque()
                self._waiting.append(queue)
            elif unless_busy and self._queues[queue]:
                return self._queues[queue][-1][3]
            # The caller's LangChain run may be over, or another user's, by the time that the job runs.
            self._queues[queue].append((step, job, compat.context_with(None), done))
            self._start_jobs()
        return done

    def submit_alone(self, queue: str, step: str, job: Callable[[], object]) -> None:
        """Start `job`, unless its queue has a job that is waiting or running."""
        forks.notice_fork()
        with self._changed:
            if queue not in self._queues:
                self.submit(queue, step, job)

    def finish(self, queue: str) -> None:
        """Wait for a queue's running job, or call its jobs off if none has begun."""
        forks.notice_fork()
        with self._changed:
            if queue in self._waiting:
                self._waiting.remove(queue)
                del self._queues[queue]
                self._changed.notify_all()
            self._changed.wait_for(lambda: queue not in self._queues)

    def wait(self, timeout: float | None = None) -> bool:
        forks.notice_fork()
        with self._changed:
            return self._changed.wait_for(lambda: not self._queues, timeout)

    def _start_jobs(self) -> None:
        while self._waiting and not self._delay():
            queue = self._waiting.popleft()
            entry = self._queues[queue].popleft()
            self._began[queue] = time.monotonic()
            try:
                waiting.start(partial(self._run, queue, entry))
            except RuntimeError as error:  # The system has no thread to give.
                entry[2].run(report, entry[0], error, "The job could not start. Nothing that was stored is lost.")
                self._end(queue, entry)
        if self._waiting and not self._has_starter:
            with suppress(RuntimeError):  # The next job to end starts them.
                waiting.start(self._start_later)
                self._has_starter = True

    def _delay(self) -> float:
        """The seconds until another job may begin, unless one ends sooner."""
        if len(self._began) >= _MOST_WORKERS:
            return _SLOW_SECONDS
        if len(self._began) < _WORKERS:
            return 0
        return max([*self._began.values()][-_WORKERS] + _SLOW_SECONDS - time.monotonic(), 0)

    def _start_later(self) -> None:
        with self._changed:
            try:
                while self._waiting:
                    self._changed.wait(self._delay())
                    self._start_jobs()
            finally:
                self._has_starter = False

    def _run(self, queue: str, entry: _Job) -> None:
        step, job, context, _ = entry
        try:
            context.run(_run_job, step, job)
        finally:
            with self._changed:
                self._end(queue, entry)
                self._start_jobs()

    def _end(self, queue: str, entry: _Job) -> None:
        entry[3].set()
        del self._began[queue]
        if self._queues[queue]:
            self._waiting.append(queue)
        else:
            del self._queues[queue]
            self._changed.notify_all()
