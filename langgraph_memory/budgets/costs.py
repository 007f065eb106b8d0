"""What a model call is expected to cost, and what its provider says that it did."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from langgraph_memory.budgets.values import MAX_AMOUNT, Cost
from langgraph_memory.tokens import count_messages, count_text

ASSUMED_OUTPUT = 1_024
"""Reserved for a call with no cap of its own. Reserving the model's maximum would block concurrent calls."""


def estimate(messages: Sequence[BaseMessage], tools: Iterable[Any] = (), max_output: int | None = None) -> Cost:
    """The reservation for one chat call. `tools` are LangChain tools or schemas, and `max_output` the call's cap."""
    schemas = "".join(_json(tool if isinstance(tool, dict) else _schema(tool)) for tool in tools)
    return Cost(
        input_tokens=count_messages(messages) + count_text(schemas),
        output_tokens=max_output or ASSUMED_OUTPUT,
        model_calls=1,
        input_chars=sum(map(_chars, messages)) + len(schemas),
    )


def reported(message: BaseMessage) -> Cost | None:
    """The usage on a reply. None if it has none, or only the zeros that some servers send in its place."""
    usage = getattr(message, "usage_metadata", None) or {}
    read, written, total = (usage.get(f"{part}_tokens") or 0 for part in ("input", "output", "total"))
    if not (read or written) or not all(isinstance(n, int) and 0 <= n <= MAX_AMOUNT for n in (read, written, total)):
        return None
    # Some providers count reasoning in the total alone.
    output = max(written, total - read)
    of_input, of_output = usage.get("input_token_details"), usage.get("output_token_details")
    cached = min(_detail(of_input, "cache_read"), read)
    # Anthropic gives its cache writes either as one figure or by their lifetime.
    for_an_hour = _detail(of_input, "ephemeral_1h_input_tokens")
    by_lifetime = for_an_hour + _detail(of_input, "ephemeral_5m_input_tokens")
    stored = min(max(_detail(of_input, "cache_creation"), by_lifetime), read - cached)
    return Cost(
        input_tokens=read,
        output_tokens=output,
        model_calls=1,
        cached_tokens=cached,
        cache_write_tokens=stored,
        cache_write_1h_tokens=min(for_an_hour, stored),
        reasoning_tokens=min(max(_detail(of_output, "reasoning"), output - written), output),
    )


def _detail(details: Mapping[str, object] | None, name: str) -> int:
    """One count of a usage's details. OpenAI's package puts the service tier first, as in `flex_reasoning`."""
    return sum(n for key, n in (details or {}).items() if key.endswith(name) and isinstance(n, int) and n > 0)


def _schema(tool: Any) -> object:
    try:
        return convert_to_openai_tool(tool)
    except ValueError:  # a provider's own kind of tool
        return tool


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)


def _chars(message: BaseMessage) -> int:
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    text = message.content if isinstance(message.content, str) else message.text
    return len(text) + sum(len(_json(call["args"])) for call in calls)
