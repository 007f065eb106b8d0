"""How much a model can read and write, and how its provider says that a prompt was too long."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.exceptions import ContextOverflowError

from langgraph_memory.providers import anthropic, bedrock, gemini, ollama, openai
from langgraph_memory.providers.settings import Call, Provider

_PROVIDERS: dict[str, type[Provider]] = {
    "BaseChatOpenAI": openai.OpenAI,
    "ChatAnthropic": anthropic.Anthropic,
    "ChatBedrockConverse": bedrock.Bedrock,
    "ChatGoogleGenerativeAI": gemini.Gemini,
    "ChatOllama": ollama.Ollama,
}
_UNKNOWN_CEILING = 16_384  # assumed for a model with no profile; providers refuse a cap above the model's own
_LEAST_ANSWER = 32  # a sentence or two, or one short tool call
_LEAST_WITH_REASONING = 1_000
_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|prompt is too long|input is too long|too many (total )?(input )?tokens"
    r"|exceeds the maximum number of tokens|maximum prompt length|reduce the length of the messages"
    r"|input tokens exceed",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(
    r"rate.?limit|throttl|too ?many ?requests|resource.?exhausted|quota|tokens per (sec|min|hour|day)|please wait",
    re.IGNORECASE,
)


def _provider(model: Any, settings: Mapping[str, Any] | None = None) -> Provider:
    call = Call.to(model, settings)
    return next((_PROVIDERS[name] for name in call.classes & _PROVIDERS.keys()), Provider)(call)


def window_of(model: Any) -> int | None:
    """The model's context window in tokens, from its profile or its `num_ctx`. None if neither gives it."""
    return _provider(model).window()


def assumed_window(model: Any) -> int | None:
    """Like `window_of`, but an Ollama model with no `num_ctx` is taken to have the smallest default."""
    provider = _provider(model)
    return provider.window() or (ollama.DEFAULT_WINDOW if isinstance(provider, ollama.Ollama) else None)


def cap_output(model: Any, limit: int | None, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Call settings that hold `model` to `limit` output tokens, to lay over the call's own `settings`.

    Empty if the model cannot write that much anyway, or its provider is not one that we know.
    """
    if limit is None:
        return {}
    provider = _provider(model, settings)
    most = provider.current_cap() or provider.call.profile.get("max_output_tokens") or _UNKNOWN_CEILING
    return provider.capped(limit) if limit < most else {}


def chosen_cap(model: Any, settings: Mapping[str, Any] | None = None) -> int | None:
    """The output cap that the user gave this model or call. The model's own ceiling, a default, is not one."""
    provider = _provider(model, settings)
    cap = provider.current_cap()
    return None if cap == provider.call.profile.get("max_output_tokens") else cap


def least_output(model: Any, settings: Mapping[str, Any] | None = None) -> int:
    """The fewest output tokens that are worth paying for. Reasoning counts as output, and comes before the answer."""
    provider = _provider(model, settings)
    least = _LEAST_ANSWER if provider.capped(_LEAST_ANSWER) else 1  # a reply that we cannot cap is never cut short
    if provider.reasons():
        least = max(_LEAST_WITH_REASONING, provider.thinking_budget() + _LEAST_ANSWER)
    return min(least, provider.current_cap() or least)


def reasons(model: Any) -> bool:
    """Whether the model is known to spend output tokens on reasoning before it answers."""
    return _provider(model).reasons()


def is_deferred(tool: Any) -> bool:
    """Whether the provider keeps this tool out of the context until the model searches for it."""
    options = tool if isinstance(tool, Mapping) else getattr(tool, "extras", None)
    return isinstance(options, Mapping) and options.get("defer_loading") is True


def is_overflow(error: BaseException) -> bool:
    """Whether a call failed because its prompt was too long. A rate limit never counts, whatever its words."""
    words = f"{type(error).__name__} {error}"
    statuses = (getattr(error, "status_code", None), getattr(error, "code", None), bedrock.status_of(error))
    if 429 in statuses or _RATE_LIMIT.search(words):
        return False
    return isinstance(error, ContextOverflowError) or bool(_OVERFLOW.search(words))
