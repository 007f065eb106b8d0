"""Events: how side jobs report progress and failure without costing the user a reply."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from langgraph_memory.errors import describe

logger = logging.getLogger("langgraph_memory")

Kind = Literal["started", "step", "committed", "fallback", "breaker", "stopped", "handoff", "recalled"]


@dataclass(frozen=True, slots=True)
class MemoryEvent:
    """Something that memory did. Events hold no message text.

    Attributes:
        kind: `started`, `step` and `committed` follow a compaction. `fallback` says that a side job failed and
            what was done instead, and `breaker` that model summaries are off for the turn. `recalled` says
            how many lines recall has added for a request.
        step: The job or compaction step, such as `stub`, `summarise`, `capture` or `index`.
        before: Prompt tokens before the step, where that applies.
        after: Prompt tokens after it.
        detail: The cause and the consequence, in words.
    """

    kind: Kind
    step: str = ""
    before: int | None = None
    after: int | None = None
    detail: str = ""


Listener = Callable[[MemoryEvent], object]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("langgraph_memory_listeners", default=())


@contextmanager
def listening(*listeners: Listener) -> Iterator[None]:
    """Send the events of this block, and of jobs that copy its context, to `listeners` and no others."""
    token = _listeners.set(listeners)
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def span(name: str, **attributes: str | int | bool) -> Iterator[Callable[..., None]]:
    """An OpenTelemetry span named `memory.<name>`. It gives a function that adds attributes to it.

    A failure is recorded by its code alone, since an exception's message may quote a user's text.
    """
    from opentelemetry import trace

    tracer = trace.get_tracer("langgraph_memory")
    with tracer.start_as_current_span(
        f"memory.{name}", record_exception=False, set_status_on_exception=False
    ) as opened:

        def add(**more: str | int | bool) -> None:
            opened.set_attributes({f"memory.{key}": value for key, value in more.items()})

        add(**attributes)
        try:
            yield add
        except Exception as error:
            opened.set_status(trace.StatusCode.ERROR, describe(error))
            raise


def emit(event: MemoryEvent) -> None:
    """Log an event and pass it to the current listeners."""
    failed = event.kind in ("fallback", "breaker")
    logger.log(logging.WARNING if failed else logging.DEBUG, "%s %s: %s", event.step, event.kind, event.detail)
    for listener in _listeners.get():
        try:
            listener(event)
        except Exception:
            logger.exception("An event listener failed")
