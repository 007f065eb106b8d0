"""ShareGPT's turns of `from` and `value`, with tool calls as turns of their own or inside `<tool_call>` tags."""

import json
import re
from typing import Any

from langgraph_memory.transcripts.files import too_deep
from langgraph_memory.transcripts.nodes import Node, word

_CALLS = ("function_call", "tool_call", "function-call")
_RESULTS = ("observation", "tool", "function", "function_response", "function-response", "tool_response")
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_RESULT = re.compile(r"<tool_response>(.*?)(?:</tool_response>|\Z)", re.DOTALL)


def messages(node: Node) -> list[Node] | None:
    role, value = word(node.get("from", "role")), node.fields.get("value", node.fields.get("content"))
    is_plain = "from" not in node.fields and role not in (*_CALLS, "observation")
    if is_plain or value is None or node.fields.keys() & {"toolcallid", "toolcalls"}:
        return None
    if role in _CALLS:
        return [node.as_message("assistant", "", tool_calls=_calls(value), continues=True)]
    text = value if isinstance(value, str) else ""
    if role in _RESULTS or (role in ("human", "user") and text.lstrip().startswith("<tool_response>")):
        *results, last = [each.strip() for each in _RESULT.findall(text)] or [value]
        answers = [node.as_message("tool", each, in_order=True) for each in results]
        return [*answers, node.as_message("tool", last, in_order=True, answers_all=True)]
    if role in ("gpt", "assistant") and (tagged := _CALL.findall(text)):
        calls = [call for each in tagged for call in _calls(each)]
        return [node.as_message("assistant", _CALL.sub("", text).strip(), tool_calls=calls, continues=True)]
    return None


def _calls(value: Any) -> list[Any]:
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict | list) or too_deep(parsed):
        return [{"name": "unknown", "arguments": str(value)}]  # models do write broken calls, which are kept as such
    return parsed if isinstance(parsed, list) else [parsed]
