"""ChatGPT's `conversations.json`. A conversation is a tree, of which the branch that was last in view is read."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from langgraph_memory.transcripts.marks import clean_reply, resolve_marks
from langgraph_memory.transcripts.nodes import Node, Recording, branch, is_set, word

_UNSHOWN = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context", "app_pairing_content")
_remove_marks = partial(re.compile("\ue200[^\ue200\ue201]*\ue201").sub, "")


def recording(node: Node) -> Recording | None:
    mapping = node["mapping"]
    if not isinstance(mapping.value, dict) or "role" in node.fields:
        return None
    tree = {id_: Node(each, (*mapping.trail, id_)) for id_, each in mapping.value.items()}
    if not any(entry.fields.keys() & {"message", "children", "parent"} for entry in tree.values()):
        is_empty = not tree or list(tree) == [node.get("currentnode")]  # at most a root, all of nulls
        return Recording(node, []) if is_empty else None
    leaves = tree.keys() - {str(each.get("parent")) for each in tree.values()}
    leaf = str(node.get("currentnode") or (leaves.pop() if len(leaves) == 1 else "")).strip()
    if leaf not in tree:
        raise node.fault("this ChatGPT conversation's current_node names none of its messages. Export it again")
    path = branch(tree, leaf, "parent")
    if path[0].get("parent") and path[0].get("message") and len(path) < len(tree):
        raise path[0].fault("the parent of this ChatGPT message is missing. Export the conversation again")
    return Recording(node, [each["message"] for each in path if each.get("message")])


def convert_messages(records: list[Node]) -> Iterator[Node]:
    """ChatGPT's messages in the common form. Records of another shape pass as they are.

    The export does not pair results with calls. A call is followed by any number of messages from tools, which make up
    its one result. Tools also speak without a call, as when the app reads an upload.
    """
    call: Node | None = None
    results: list[Node] = []
    for record in records:
        role = word(record["author"].get("role"))
        is_call = _is_call(record)
        if role and not is_call and not _is_shown(record):
            continue
        if role == "tool":
            results.append(record)
            continue
        yield from _convert_tool_use(call, results)
        call = record if is_call else None
        results = []
        if not role:
            yield record
        elif not is_call:
            yield from _convert_speech(record, role, resolve_marks)
    yield from _convert_tool_use(call, results)


def convert_for_ids(records: list[Node]) -> Iterator[Node]:
    """The fixed reading that `message_ids` needs: no marks, and a call of its own for each message from a tool."""
    for record in records:
        role = word(record["author"].get("role"))
        if not role:
            yield record
        elif _is_call(record) or not _is_shown(record):
            continue
        elif role == "tool":
            content = record["content"]
            parts = content["parts"].each() if "parts" in content.fields else [content]
            name = str(record["author"].get("name") or "tool")
            yield record.as_message("assistant", "", tool_calls=[{"name": name}])
            yield record.as_message("tool", "\n".join(str(_text(part) or "") for part in parts), in_order=True)
        else:
            yield from _convert_speech(record, role, _remove_marks)


def is_tool_use(node: Node) -> bool:
    return word(node["author"].get("role")) == "tool" or _is_call(node)


def _is_call(node: Node) -> bool:
    return word(node["author"].get("role")) == "assistant" and word(node.get("recipient")) not in ("", "all")


def _convert_speech(node: Node, role: str, read_marks: Callable[[str], str]) -> Iterator[Node]:
    blocks = [_block(part, read_marks) for part in _list_parts(node)]
    if any(blocks):
        yield node.as_message(role, blocks, continues=True)


def _is_shown(node: Node) -> bool:
    metadata = node["metadata"]
    is_hidden = any(is_set(metadata.get(mark)) for mark in ("isvisuallyhiddenfromconversation", "isusersystemmessage"))
    is_reasoning = word(node["author"].get("role")) == "assistant" and word(node.get("channel")) == "analysis"
    return not (is_hidden or is_reasoning or word(node["content"].get("contenttype")) in _UNSHOWN)


def _convert_tool_use(call: Node | None, results: list[Node]) -> Iterator[Node]:
    output = clean_reply("\n".join(filter(None, map(_join_text, results))))
    if call:
        request = {"name": str(call.get("recipient")).strip(), "args": {"input": _join_text(call)}}
        yield call.as_message("assistant", "", tool_calls=[request], continues=True)
        yield (results or [call])[0].as_message("tool", output, in_order=True)
    elif output:
        yield results[0].as_message("tool", output, name=results[0]["author"].get("name"), tool_call_id="uncalled")


def _list_parts(node: Node) -> list[Node]:
    content = node["content"]
    if "parts" not in content.fields:
        return [content]
    return [part for part in content["parts"].each() if part.value is not None]


def _join_text(node: Node) -> str:
    return "\n".join(str(text) for part in _list_parts(node) if (text := _text(part)))


def _text(part: Node) -> Any:
    return part.value if not isinstance(part.value, dict) else part.fields.get("text", part.get("result", "content"))


def _block(part: Node, read_marks: Callable[[str], str]) -> Any:
    if (text := _text(part)) is not None:
        return read_marks(text) if isinstance(text, str) else text
    if word(part.get("contenttype")).endswith("asset_pointer"):
        return {"type": "text", "text": ""}  # the export holds the picture or the sound as a file of its own
    raise part.fault('cannot find the text of this ChatGPT message. Put it in a list under "parts"')
