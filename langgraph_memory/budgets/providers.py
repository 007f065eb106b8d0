"""Capping a call's output, in the words of each provider whose request builder we have checked."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableBinding

from langgraph_memory import compat

_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_RENAMING = {"ChatOpenAI", "AzureChatOpenAI"}  # these send max_tokens as max_completion_tokens
_UNKNOWN_CEILING = 16_384  # assumed for a model with no profile; providers refuse a cap above the model's own
_LEAST_RESPONSES = 16  # the smallest cap that OpenAI's Responses API takes


def cap_output(model: Any, limit: int | None, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Call settings that hold `model` to `limit` output tokens, to lay over the call's own `settings`.

    Empty if the model cannot write that much anyway, or its provider is not one that we know.
    """
    if limit is None:
        return {}
    model, current = _unwrap(model, settings)
    if limit >= (given_cap(current) or _ceiling(model) or _UNKNOWN_CEILING):
        return {}
    kinds = _kinds(model)
    if "ChatAnthropic" in kinds:
        # The cap must exceed the thinking budget, and the builder lets no call lower the model's.
        thinking = model.thinking or current.get("thinking") or {}
        return {"max_tokens": max(limit, thinking.get("budget_tokens", 0) + 1)}
    if "ChatGoogleGenerativeAI" in kinds:
        return {"max_output_tokens": limit}
    if "BaseChatOpenAI" in kinds:
        if compat.uses_responses_api(model, current):
            limit = max(limit, _LEAST_RESPONSES)
        # The builders rename one spelling to another, so each that is in use must be lowered.
        names = [name for name in _CAPS if current.get(name)]
        return dict.fromkeys(names or ["max_completion_tokens" if kinds & _RENAMING else "max_tokens"], limit)
    return {}


def chosen_cap(model: Any, settings: Mapping[str, Any] | None = None) -> int | None:
    """The output cap that the user gave this model or call. The model's own ceiling, a default, is not one."""
    model, current = _unwrap(model, settings)
    cap = given_cap(current)
    return None if cap == _ceiling(model) else cap


def given_cap(settings: Mapping[str, Any]) -> int | None:
    return max((cap for name in _CAPS if isinstance(cap := settings.get(name), int) and cap > 0), default=None)


def profile(model: Any) -> Mapping[str, Any]:
    return getattr(model, "profile", None) or {}


def _ceiling(model: Any) -> int | None:
    return profile(model).get("max_output_tokens")


def _unwrap(model: Any, settings: Mapping[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """The chat model under any bindings, and the settings that a call to it would have."""
    given = dict(settings or {})
    while isinstance(model, RunnableBinding):
        model, given = model.bound, {**model.kwargs, **given}
    own = {name: value for name in (*_CAPS, "thinking") if (value := getattr(model, name, None)) is not None}
    if _kinds(model) & _RENAMING and "max_tokens" in own:
        own["max_completion_tokens"] = own.pop("max_tokens")
    current = {**own, **(getattr(model, "model_kwargs", None) or {}), **given}
    if "max_tokens" in given and "ChatOpenAI" in _kinds(model):
        current.pop("max_completion_tokens", None)  # the call's own setting is sent in its place
    return model, current


def _kinds(model: Any) -> set[str]:
    """Names, since importing the providers' packages is slow, and they may be missing."""
    return {kind.__name__ for kind in type(model).__mro__}
