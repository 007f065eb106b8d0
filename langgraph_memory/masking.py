"""The `redact=` and `secrets=` options: masking text before memory shows it, sends it to a provider, or captures it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakSet

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_memory.erasure_filter import descend
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.events import emit_fallback
from langgraph_memory.providers import speech
from langgraph_memory.secret_finder import find_secrets, mask_secrets

Redact = Callable[[str], str]
LEFT_OUT = "[left out]"


@dataclass(frozen=True, eq=False)
class Masks:
    """What one agent masks: whatever its `redact` function changes, and secrets unless it keeps them."""

    redact: Redact | None = None
    secrets: bool = True


@dataclass(frozen=True, slots=True)
class _InForce:
    """The masks of the running code.

    Attributes:
        redacted: What `redact` has returned so far, by text.
        known: Secrets of earlier messages, which are masked wherever they are repeated.
    """

    masks: Masks
    redacted: dict[str, str] = field(default_factory=dict)
    known: Sequence[str] = ()


_running: ContextVar[_InForce | None] = ContextVar("langgraph_memory_masks", default=None)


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


def _get_in_force() -> _InForce:
    return _running.get() or _InForce(Masks())


@contextmanager
def _enforcing(in_force: _InForce) -> Iterator[None]:
    token = _running.set(in_force)
    try:
        yield
    finally:
        _running.reset(token)


def masking(masks: Masks) -> AbstractContextManager[None]:
    """Make `mask` apply these masks in this block, and in the background jobs that it starts."""
    return _enforcing(_InForce(masks))


def keeping_secrets(keep: bool = True) -> AbstractContextManager[None]:
    """Apply only `redact=` in this block. It is for a thread's own text, and for facts that the application added."""
    in_force = _get_in_force()
    if not (keep and in_force.masks.secrets):
        return nullcontext()
    return _enforcing(replace(in_force, masks=Masks(in_force.masks.redact, secrets=False)))


def knowing(secrets: Sequence[str]) -> AbstractContextManager[None]:
    """Also mask these values in this block, although nothing around them may show them to be secrets."""
    if not secrets:
        return nullcontext()
    in_force = _get_in_force()
    return _enforcing(replace(in_force, known=list(dict.fromkeys([*in_force.known, *secrets]))))


def list_secrets(text: str, question: str = "") -> list[str]:
    """The secrets that are to be masked in a text, which may answer a `question`."""
    if not _get_in_force().masks.secrets:
        return []
    return [text[start:stop] for start, stop in find_secrets(text, question=question)]


def trace_secrets(conversation: Iterable[tuple[str, str]]) -> Iterator[list[str]]:
    """For each role and text of a conversation, the secrets up to and including that message."""
    known: list[str] = []
    question = ""
    for role, text in conversation:
        if found := list_secrets(text, question if role == "user" else ""):
            known = list(dict.fromkeys([*known, *found]))
        question = text if role == "assistant" else ""
        yield known


class Redactors:
    """The masks of the agents on one memory, for work that no run of theirs is doing."""

    def __init__(self) -> None:
        self._of_agents: WeakSet[Masks] = WeakSet()

    def add(self, masks: Masks) -> None:
        self._of_agents.add(masks)

    def applying(self) -> AbstractContextManager[None]:
        """In a run, that agent's own masks go on applying. In a retry, a reindex or a direct call, all apply."""
        if _running.get() or not (of_agents := list(self._of_agents)):
            return nullcontext()
        redact = redactor([masks.redact for masks in of_agents if masks.redact])
        return masking(Masks(redact, secrets=any(masks.secrets for masks in of_agents)))


def is_redacting() -> bool:
    """Whether `mask` calls a function of the application's."""
    return _get_in_force().masks.redact is not None


def is_masking() -> bool:
    masks = _get_in_force().masks
    return masks.secrets or masks.redact is not None


def mask(text: str) -> str:
    """`text` as the running agent's masks leave it. If `redact` raises, an event says so, and the result is empty."""
    in_force = _get_in_force()
    if text and (redact := in_force.masks.redact):
        if text not in in_force.redacted:
            try:
                in_force.redacted[text] = redact(text)
            except Exception as error:
                emit_fallback("redact", error, "a text was left out")
                in_force.redacted[text] = ""
        text = in_force.redacted[text]
    return mask_secrets(text, known=in_force.known) if in_force.masks.secrets else text


def mask_value(value: Any) -> Any:
    """`value` with each string in it masked. A string that must be left out is replaced by words that say so."""
    if isinstance(value, str):
        return value if (masked := mask(value)) == value else masked or LEFT_OUT
    return descend(value, mask_value)


def mask_own(value: Any) -> Any:
    """Like `mask_value`, for text that stays in its own thread, where secrets are left alone."""
    with keeping_secrets():
        return mask_value(value)


def mask_fact(text: str, *, is_added: bool) -> str:
    """Like `mask`, for a fact that is about to be shown. Secrets stay in one that the application added itself."""
    with keeping_secrets(is_added):
        return mask(text)


def mask_message(message: BaseMessage) -> BaseMessage:
    """For quoting: the message with its text and tool arguments masked, or the same object if nothing changes."""
    if not is_masking():
        return message
    changes = {} if (masked := mask_value(text := speech(message))) is text else {"content": masked}
    for name in ("tool_calls", "invalid_tool_calls") if isinstance(message, AIMessage) else ():
        calls = [call | {"args": mask_value(call["args"])} for call in getattr(message, name)]
        changes |= {name: calls} if calls != getattr(message, name) else {}
    return message.model_copy(update=changes) if changes else message
