"""Gemini's `contents`: messages that have `parts`, as in a request, a chat's history or a tuning file."""

from typing import Any

from langgraph_memory.transcripts.nodes import Node, Recording, is_set, word

_UNSPOKEN = {"inlinedata", "filedata", "executablecode", "codeexecutionresult", "thoughtsignature"}


def recording(node: Node) -> Recording | None:
    contents = node["contents"].each()
    if "role" in node.fields or not (
        any("parts" in each.fields for each in contents) or (contents and "model" in node.fields)
    ):
        return None
    instruction = (
        node["systeminstruction"] if "systeminstruction" in node.fields else node["config"]["systeminstruction"]
    )
    parts = instruction["parts"].each() or instruction.each()
    system = [instruction.as_message("system", [_block(part) for part in parts])] if parts else []
    said = [each.as_message("user", each.value) if isinstance(each.value, str) else each for each in contents]
    return Recording(node, [*system, *said])


def messages(node: Node) -> list[Node] | None:
    if "parts" not in node.fields or node.get("content", "text"):
        return None
    role = node.get("role", "author", "sender") or "user"  # the API's default
    results, calls, blocks = [], [], []
    for part in node["parts"].each():
        if (result := part["functionresponse"]).fields:
            answers = {"name": result.get("name"), "tool_call_id": result.get("id"), "in_order": True}
            results.append(node.as_message("tool", result.get("response") or "", **answers))
        elif "functioncall" in part.fields:
            calls.append(part.get("functioncall"))
        elif not is_set(part.get("thought")):
            blocks.append(_block(part))
    if results and not blocks:
        return results
    return [*results, node.as_message(role, blocks, name=node.get("name"), tool_calls=calls, continues=True)]


def _block(part: Node) -> Any:
    if not isinstance(part.value, dict) or word(part.get("type")):  # other libraries call typed blocks "parts" too
        return part.value
    if "text" in part.fields or part.fields.keys() & _UNSPOKEN:
        return part.fields.get("text", "")
    raise part.fault('cannot find the text of this Gemini part. Put it under "text"')
