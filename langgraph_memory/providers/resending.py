"""Changing a reply so that its provider still accepts it in a later prompt. The original is never changed."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_memory.providers import anthropic, gemini, openai

_NO_REPLY = "(No reply.)"  # providers refuse an assistant's message with nothing in it
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "custom_tool_call")


def is_bound(message: BaseMessage) -> bool:
    """Whether a message holds something that is valid only while everything before it in the prompt is unchanged."""
    return isinstance(message, AIMessage) and (
        openai.can_be_chained(message) or anthropic.holds_bound_thinking(message)
    )


def unbound(message: AIMessage) -> AIMessage:
    """`message` without what binds it to the prompt that it answered: Claude's thinking, or OpenAI's response id."""
    update: dict[str, Any] = {}
    if openai.can_be_chained(message):
        update["response_metadata"] = _without(message.response_metadata, "id")
    if anthropic.holds_bound_thinking(message):
        content = message.content
        if not isinstance(content, str):
            content = [block for block in content if not anthropic.is_thinking(block)]
        if not (message.tool_calls or message.invalid_tool_calls) and all(map(_is_blank, content)):
            content = [{"type": "text", "text": _NO_REPLY}]
        update["content"] = content
        update["additional_kwargs"] = _without(message.additional_kwargs, *anthropic.GATEWAY_THINKING)
    return message.model_copy(update=update) if update else message


def with_calls(message: AIMessage, calls: list[dict[str, Any]]) -> AIMessage:
    """`message` with new ids or arguments for its calls, in each place where a provider's format repeats them.

    `calls` has one entry for each of the message's valid calls, and then one for each malformed call.
    """
    old_calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    pairs = list(zip(old_calls, calls, strict=True))
    waiting: dict[str | None, list[tuple[Any, Any]]] = {}  # a list, because a reply may use an id twice
    for old, new in pairs:
        waiting.setdefault(old["id"], []).append((old, new))

    def rewrite(block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        if block.get("type") == "non_standard":
            return block | {"value": rewrite(block.get("value"))}
        key = "call_id" if "call_id" in block else "id"
        if block.get("type") not in _CALL_BLOCKS or not waiting.get(block.get(key, "")):
            return block
        old, new = waiting[block[key]].pop(0)
        return (block if new["args"] == old["args"] else _with_arguments(block, new["args"])) | {key: new["id"]}

    extras = _without(message.additional_kwargs, "tool_calls", "function_call")
    for name in (gemini.CALL_SIGNATURES, openai.CALL_ITEM_IDS):
        if by_id := extras.get(name):
            extras[name] = {new["id"]: by_id[old["id"]] for old, new in pairs if old["id"] in by_id}
    valid = len(message.tool_calls)
    return message.model_copy(
        update={
            "content": message.content if isinstance(message.content, str) else list(map(rewrite, message.content)),
            "tool_calls": calls[:valid],
            "invalid_tool_calls": calls[valid:],
            "additional_kwargs": extras,
        }
    )


def _with_arguments(block: dict[str, Any], args: Any) -> dict[str, Any]:
    """A call's block with other arguments. Those of a malformed call are text, and not an object."""
    text = args if isinstance(args, str) else json.dumps(args, ensure_ascii=False, default=str, skipkeys=True)
    forms = {"input": args if isinstance(args, dict) else {}, "args": args, "arguments": text}
    if block["type"] == "custom_tool_call":  # LangChain holds its free text as the call's only argument
        forms["input"] = next(iter(forms["input"].values()), text)
    elif block["type"] == "tool_call_chunk":
        forms["args"] = text
    return {name: forms.get(name, value) for name, value in block.items() if name != "partial_json"}


def _is_blank(block: Any) -> bool:
    if isinstance(block, str):
        return not block.strip()
    return block.get("type") == "text" and not block.get("text", "").strip()


def _without(values: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}
