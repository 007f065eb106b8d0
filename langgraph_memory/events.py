"""Events and spans: how memory reports progress and failure without costing the user a reply."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from langgraph_memory import metrics
from langgraph_memory.errors import describe

if TYPE_CHECKING:
    from opentelemetry.trace import Span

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
        code: For a fallback or a breaker, the cause: one of our error codes, or the class of another's exception.
        user: The user for whom the work was done, if it was for one.
        thread: The thread, likewise.
        duration: For `step`, the seconds that the step took. Otherwise, the seconds since the recall, capture,
            compaction, erasure or background job began. None outside those.
        counts: For `recalled`, the `profile` lines, `facts` and `excerpts` that were added, and their `tokens`.
    """

    kind: Kind
    step: str = ""
    before: int | None = None
    after: int | None = None
    detail: str = ""
    code: str = ""
    user: str | None = None
    thread: str | None = None
    duration: float | None = None
    counts: Mapping[str, int] = field(default_factory=dict, hash=False)


@dataclass(slots=True)
class _Operation:
    """The work inside one span."""

    span: "Span"
    began: float
    error_code: str = ""
    has_ended: bool = False  # A background job keeps the context of the operation that started it.

    def fail(self, code: str) -> None:
        from opentelemetry.trace import StatusCode

        self.error_code = code
        self.span.set_status(StatusCode.ERROR, code)
        self.span.set_attribute("error.type", code)


Listener = Callable[[MemoryEvent], object]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("langgraph_memory_listeners", default=())
_subject: ContextVar[tuple[str | None, str | None]] = ContextVar("langgraph_memory_subject", default=(None, None))
_operation: ContextVar[_Operation | None] = ContextVar("langgraph_memory_operation", default=None)


@contextmanager
def listening(*listeners: Listener) -> Iterator[None]:
    """Send the events of this block, and of jobs that copy its context, to `listeners` and no others."""
    token = _listeners.set(listeners)
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def working_for(user: str | None, thread: str | None = None) -> Iterator[None]:
    """The events of this block, and of jobs that copy its context, carry this user and thread.

    With no thread, that of an enclosing block for the same user still applies.
    """
    outer_user, outer_thread = _subject.get()
    if thread is None and user is not None and user == outer_user:
        thread = outer_thread
    token = _subject.set((user, thread))
    try:
        yield
    finally:
        _subject.reset(token)


@contextmanager
def span(name: str, **attributes: str | int | bool) -> Iterator[Callable[..., None]]:
    """An OpenTelemetry span named `memory.<name>`, whose duration is also a metric. Call its value to add attributes.

    It fails if the block raises or takes a fallback. Only the code is recorded, since a message may quote a user.
    """
    from opentelemetry import trace

    tracer = trace.get_tracer("langgraph_memory")
    with tracer.start_as_current_span(
        f"memory.{name}", record_exception=False, set_status_on_exception=False
    ) as opened:

        def add(**more: str | int | bool) -> None:
            opened.set_attributes({f"memory.{key}": value for key, value in more.items()})

        add(**attributes)
        operation = _Operation(opened, time.perf_counter())
        token = _operation.set(operation)
        try:
            yield add
        except Exception as error:
            operation.fail(describe(error))
            raise
        finally:
            _operation.reset(token)
            operation.has_ended = True
            metrics.record_duration(name, time.perf_counter() - operation.began, operation.error_code)


def emit_fallback(step: str, cause: BaseException | str, consequence: str) -> None:
    """Say that a step failed, with this error or this code, and what was done instead."""
    code = cause if isinstance(cause, str) else describe(cause)
    emit(MemoryEvent("fallback", step, detail=f"{code}: {consequence}", code=code))


def emit(event: MemoryEvent, *, warn: bool = True) -> None:
    """Complete an event from the context, and pass it to the log, the span, the metrics and the current listeners.

    A failure is logged as a warning, unless `warn` is false because its cause has been logged already.
    """
    user, thread = _subject.get()
    event = replace(event, user=user, thread=thread)
    operation = _operation.get()
    if operation and operation.has_ended:
        operation = None
    if operation and event.duration is None:
        event = replace(event, duration=time.perf_counter() - operation.began)
    if event.kind == "fallback" and operation:
        operation.fail(event.code)
    level = logging.DEBUG
    if event.kind in ("fallback", "breaker"):
        metrics.count_fallback(event.step, event.code)
        if warn:
            level = logging.WARNING
    logger.log(level, "%s %s: %s", event.step, event.kind, event.detail, extra={"memory_event": event})
    for listener in _listeners.get():
        try:
            listener(event)
        except Exception:
            logger.exception("An event listener failed")
