"""A chat model under its bindings, and the settings that a call to it would have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from langgraph_memory import compat

CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True, slots=True)
class CallSettings:
    """A chat model, and the settings that its bindings and one call lay over its own."""

    model: Any
    given: dict[str, Any]

    @classmethod
    def to(cls, model: Any, settings: Mapping[str, Any] | None = None) -> "CallSettings":
        given = dict(settings or {})
        while isinstance(model := compat.configured(model), RunnableBindingBase | RunnableWithFallbacks):
            if isinstance(model, RunnableBindingBase):  # from `bind`, `with_config` or `with_retry`
                model, given = model.bound, {**model.kwargs, **given}
            else:
                model = model.runnable
        return cls(model, given)

    def setting(self, name: str) -> Any:
        """The call's value for a setting, or else the model's."""
        for source in (self.given, getattr(self.model, "model_kwargs", None) or {}):
            if name in source:
                return source[name]
        return getattr(self.model, name, None)

    @property
    def profile(self) -> Mapping[str, Any]:
        return getattr(self.model, "profile", None) or {}

    @property
    def classes(self) -> set[str]:
        """The names of the model's class and its bases."""
        return {kind.__name__ for kind in type(self.model).__mro__}


def replace_fields(model: Any, fields: Mapping[str, Any]) -> Any:
    """A copy of a chat model with some fields changed, under the same bindings. It shares the model's clients."""
    if not fields:
        return model
    model = compat.configured(model)
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": replace_fields(model.bound, fields)})
    if isinstance(model, RunnableWithFallbacks):
        return model.model_copy(update={"runnable": replace_fields(model.runnable, fields)})
    return model.model_copy(update=fields)


def name_of(model: Any, settings: Mapping[str, Any] | None = None) -> tuple[str | None, str | None]:
    """The provider and the name of the model that a call would go to, as LangChain tells them to callbacks."""
    call = CallSettings.to(model, settings)
    if not isinstance(call.model, BaseChatModel):
        return type(call.model).__name__.lower(), None
    return compat.traced_names(call.model, call.given)


def given_cap(settings: Mapping[str, Any]) -> int | None:
    """The output cap among a call's settings, however the provider spells it."""
    return max((cap for name in CAPS if isinstance(cap := settings.get(name), int) and cap > 0), default=None)


class Provider:
    """The limits of a model whose provider we do not know. Each known provider overrides what differs."""

    def __init__(self, call: CallSettings) -> None:
        self.call = call

    def window(self) -> int | None:
        """The most tokens that a prompt may have."""
        return self.call.profile.get("max_input_tokens") or None

    def current_cap(self) -> int | None:
        """The output cap that the call would be sent with."""
        return given_cap({name: self.call.setting(name) for name in CAPS})

    def capped(self, limit: int) -> dict[str, Any]:
        """Settings that lower the output cap. There are none here, since an unknown setting may be refused."""
        return {}

    def capped_fields(self, limit: int) -> dict[str, Any]:
        """Fields of the model that must change too, where a call's settings do not override them."""
        return {}

    def mark_for_cache(self, block: dict[str, Any]) -> list[str | dict[str, Any]] | None:
        """A system prompt's block of text with a cache mark, or None if the model needs or takes no mark."""
        return None

    def reasons(self) -> bool:
        """Whether the model may spend output tokens on reasoning before it answers."""
        return bool(self.call.profile.get("reasoning_output"))

    def thinking_budget(self) -> int:
        """The output tokens that the call sets aside for reasoning, or 0 if it names no number."""
        return 0
