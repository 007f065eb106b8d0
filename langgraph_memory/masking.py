"""The `redact=` option: masking text before memory shows it to a model, sends it to a provider, or captures it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_memory.errors import InvalidInputError, describe
from langgraph_memory.events import MemoryEvent, emit
from langgraph_memory.providers import speech
from langgraph_memory.redaction import descend

Redact = Callable[[str], str]
LEFT_OUT = "[left out]"

_running: ContextVar[tuple[Redact | None, dict[str, str]] | None] = ContextVar("langgraph_memory_redact", default=None)


def redactor(option: Any) -> Redact | None:
    """One function from what `redact=` was given: a function, a `PIIMiddleware`, or a list of either."""
    given = option if isinstance(option, list | tuple) else [] if option is None else [option]
    steps = [*map(_as_function, given)]

    def redact(text: str) -> str:
        for step in steps:
            if not isinstance(text := step(text), str):
                raise TypeError("redact must return text")
        return text

    return redact if steps else None


def _as_function(given: Any) -> Redact:
    from langchain.agents.middleware import PIIMiddleware, RedactionRule

    if isinstance(given, PIIMiddleware):
        rule = RedactionRule(pii_type=given.pii_type, strategy=given.strategy, detector=given.detector).resolve()
        return lambda text: rule.apply(text)[0]
    if not callable(given):
        raise InvalidInputError(
            "invalid_option", f"redact takes a function of text, or PIIMiddleware objects; got {type(given).__name__}."
        )
    function: Redact = given
    return function


@contextmanager
def masking(redact: Redact | None) -> Iterator[None]:
    """Make `mask` use `redact` in this block, and in the background jobs that it starts."""
    token = _running.set((redact, {}))
    try:
        yield
    finally:
        _running.reset(token)


class Redactors:
    """The `redact=` functions of the agents on one memory, for work that no run of theirs is doing."""

    def __init__(self) -> None:
        self._functions: WeakSet[Redact] = WeakSet()

    def add(self, redact: Redact | None) -> None:
        self._functions.update(filter(None, [redact]))

    def applying(self) -> AbstractContextManager[None]:
        """In a run, that agent's own function goes on applying. In a retry, a reindex or a direct call, all apply."""
        functions = [] if _running.get() else list(self._functions)
        return masking(redactor(functions)) if functions else nullcontext()


def is_masking() -> bool:
    return bool((running := _running.get()) and running[0])


def mask(text: str) -> str:
    """`text` as the running agent's `redact` leaves it. If that raises, an event says so, and the result is empty."""
    redact, done = _running.get() or (None, {})
    if redact is None or not text:
        return text
    if text not in done:
        try:
            done[text] = redact(text)
        except Exception as error:
            emit(MemoryEvent("fallback", "redact", detail=f"{describe(error)}: a text was left out"))
            done[text] = ""
    return done[text]


def mask_value(value: Any) -> Any:
    """`value` with each string in it masked. A string that must be left out is replaced by words that say so."""
    if isinstance(value, str):
        return value if (masked := mask(value)) == value else masked or LEFT_OUT
    return descend(value, mask_value)


def mask_message(message: BaseMessage) -> BaseMessage:
    """For quoting: the message with its text and tool arguments masked, or the same object if nothing changes."""
    if not is_masking():
        return message
    changes = {} if (masked := mask_value(text := speech(message))) is text else {"content": masked}
    for name in ("tool_calls", "invalid_tool_calls") if isinstance(message, AIMessage) else ():
        calls = [call | {"args": mask_value(call["args"])} for call in getattr(message, name)]
        changes |= {name: calls} if calls != getattr(message, name) else {}
    return message.model_copy(update=changes) if changes else message
