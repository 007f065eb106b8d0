"""How much a model can read and write, and how its provider says that a prompt was too long."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.exceptions import ContextOverflowError

from langgraph_memory.providers import anthropic, bedrock, gemini, ollama, openai
from langgraph_memory.providers.settings import CallSettings, Provider, replace_fields

_PROVIDERS: dict[str, type[Provider]] = {
    "BaseChatOpenAI": openai.OpenAI,
    "ChatAnthropic": anthropic.Anthropic,
    "ChatBedrock": bedrock.BedrockInvoke,
    "ChatBedrockConverse": bedrock.Bedrock,
    "ChatGoogleGenerativeAI": gemini.Gemini,
    "ChatOllama": ollama.Ollama,
}
_UNKNOWN_CEILING = 16_384  # assumed for a model with no profile; providers refuse a cap above the model's own
_LEAST_ANSWER = 32  # a sentence or two, or one short tool call
_LEAST_WITH_REASONING = 1_000
# Servers word an overflow in many ways. Each names the model's limit, or says that the input is over some limit.
_NAMES_THE_WINDOW = (
    r"context[ _](length|window|size|limit)|max(imum)?[ _](allowed )?(model|prompt|input|seq(uence)?)[ _]len"
)
_INPUT = r"\b(prompt|inputs?|conversation|(total|number of) tokens|token count)\b(?![.\[])"
_IS_OVER = r"too long|(longer|greater|larger) than|exceed|must be <=|must have less than"
_OVERFLOW = re.compile(
    rf"{_NAMES_THE_WINDOW}|{_INPUT}[^:.\n]{{0,60}}({_IS_OVER})|too many (total )?(input )?tokens"
    r"|exceeds the maximum number of tokens|reduce the length of the (input )?messages"
    r"|max_tokens must be at least 1, got -",  # vLLM, when it works out the room that the prompt leaves
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(
    r"rate.?limit|throttl|too ?many ?requests|resource.?exhausted|quota|tokens per (sec|min|hour|day)|please wait",
    re.IGNORECASE,
)


def find_provider(model: Any, settings: Mapping[str, Any] | None = None) -> Provider:
    call = CallSettings.to(model, settings)
    if getattr(call.model, "beta_use_converse_api", False):  # a ChatBedrock that hands its calls to Converse
        return bedrock.Bedrock(call)
    return next((_PROVIDERS[name] for name in call.classes & _PROVIDERS.keys()), Provider)(call)


def window_of(model: Any) -> int | None:
    """The model's context window in tokens, from its profile or its `num_ctx`. None if neither gives it."""
    return find_provider(model).window()


def assumed_window(model: Any) -> int | None:
    """Like `window_of`, but an Ollama model with no `num_ctx` is taken to have the smallest default."""
    provider = find_provider(model)
    return provider.window() or (ollama.DEFAULT_WINDOW if isinstance(provider, ollama.Ollama) else None)


@dataclass(frozen=True, slots=True)
class CappedCall:
    """The model to call, which may be a copy, and the settings to lay over the call's own."""

    model: Any
    settings: dict[str, Any]
    is_capped: bool


def cap_output(model: Any, limit: int | None, settings: Mapping[str, Any] | None = None) -> CappedCall:
    """How to hold a call to `limit` output tokens.

    Nothing changes if the model cannot write that much anyway, or its provider is not one that we know.
    """
    if limit is None:
        return CappedCall(model, {}, is_capped=False)
    provider = find_provider(model, settings)
    most = provider.current_cap() or provider.call.profile.get("max_output_tokens") or _UNKNOWN_CEILING
    if limit >= most:
        return CappedCall(model, {}, is_capped=False)
    lowered = provider.capped(limit)
    fields = provider.capped_fields(limit)
    return CappedCall(replace_fields(model, fields), lowered, is_capped=bool(lowered or fields))


def chosen_cap(model: Any, settings: Mapping[str, Any] | None = None) -> int | None:
    """The output cap that the user gave this model or call. The model's own ceiling, a default, is not one."""
    provider = find_provider(model, settings)
    cap = provider.current_cap()
    return None if cap == provider.call.profile.get("max_output_tokens") else cap


def least_output(model: Any, settings: Mapping[str, Any] | None = None) -> int:
    """The fewest output tokens that are worth paying for. Reasoning counts as output, and comes before the answer."""
    provider = find_provider(model, settings)
    can_be_capped = provider.capped(_LEAST_ANSWER) or provider.capped_fields(_LEAST_ANSWER)
    least = _LEAST_ANSWER if can_be_capped else 1  # a reply that we cannot cap is never cut short
    if provider.reasons():
        least = max(_LEAST_WITH_REASONING, provider.thinking_budget() + _LEAST_ANSWER)
    return min(least, provider.current_cap() or least)


def reasons(model: Any) -> bool:
    """Whether the model is known to spend output tokens on reasoning before it answers."""
    return find_provider(model).reasons()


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
