"""Capping a call's output, in the words of each provider whose request builder we have checked."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableBinding

_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_UNKNOWN_CEILING = 16_384  # assumed for a model with no profile; providers refuse a cap above the model's own
_LEAST_THINKING = 1_024  # Anthropic's smallest thinking budget, which the cap must exceed
_LEAST_RESPONSES = 16  # the smallest cap that OpenAI's Responses API takes


def cap_output(model: Any, limit: int | None, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Call settings that hold `model` to `limit` output tokens, to lay over the call's own `settings`.

    Empty if the model cannot write that much anyway, or its provider is not one that we know.
    """
    if limit is None:
        return {}
    model, current = _unwrap(model, settings)
    if limit >= (lowest_cap(current) or _ceiling(model) or _UNKNOWN_CEILING):
        return {}
    kinds = {kind.__name__ for kind in type(model).__mro__}
    if "ChatAnthropic" in kinds:
        thinking = current.get("thinking") or {}
        if thinking.get("budget_tokens", 0) < limit:
            return {"max_tokens": limit}
        # Thinking cannot be switched off in the middle of a turn, so it shrinks, and leaves room for an answer.
        budget = max(_LEAST_THINKING, limit // 2)
        return {"max_tokens": max(limit, budget + 1), "thinking": {**thinking, "budget_tokens": budget}}
    if "ChatGoogleGenerativeAI" in kinds:
        return {"max_output_tokens": limit}
    if "BaseChatOpenAI" in kinds:
        if model._use_responses_api(current):
            limit = max(limit, _LEAST_RESPONSES)
        # The builders rename one spelling to another, so each that is in use must be lowered.
        names = [name for name in _CAPS if current.get(name)]
        if kinds & {"ChatOpenAI", "AzureChatOpenAI"} and not {*(settings or ()), *model.model_kwargs} & {"max_tokens"}:
            names = [name for name in names if name != "max_tokens"] or ["max_completion_tokens"]
        return dict.fromkeys(names or ["max_tokens"], limit)
    return {}


def chosen_cap(model: Any, settings: Mapping[str, Any] | None = None) -> int | None:
    """The output cap that the user gave this model or call. The model's own ceiling, a default, is not one."""
    model, current = _unwrap(model, settings)
    cap = lowest_cap(current)
    return None if cap == _ceiling(model) else cap


def lowest_cap(settings: Mapping[str, Any]) -> int | None:
    return min((cap for name in _CAPS if isinstance(cap := settings.get(name), int) and cap > 0), default=None)


def profile(model: Any) -> Mapping[str, Any]:
    return getattr(model, "profile", None) or {}


def _ceiling(model: Any) -> int | None:
    return profile(model).get("max_output_tokens")


def _unwrap(model: Any, settings: Mapping[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """The chat model under any bindings, and the settings that a call to it would have."""
    given = dict(settings or {})
    while isinstance(model, RunnableBinding):
        model, given = model.bound, {**model.kwargs, **given}
    own = {name: getattr(model, name, None) for name in (*_CAPS, "thinking")}
    own = {name: value for name, value in own.items() if value is not None}
    return model, {**own, **(getattr(model, "model_kwargs", None) or {}), **given}
