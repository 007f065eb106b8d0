"""ChatGPT's `conversations.json`. A conversation is a tree, of which the branch that was last in view is read."""

import re
from typing import Any

from langgraph_memory.transcripts.nodes import Node, Recording, branch, is_set, word

_UNSHOWN = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context", "app_pairing_content")
_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201")


def recording(node: Node) -> Recording | None:
    mapping = node["mapping"]
    if not isinstance(mapping.value, dict) or "role" in node.fields:
        return None
    tree = {id_: Node(each, (*mapping.trail, id_)) for id_, each in mapping.value.items()}
    if not any(each.fields.keys() & {"message", "children", "parent"} for each in tree.values()):
        return None if tree else Recording(node, [])
    leaves = tree.keys() - {str(each.get("parent")) for each in tree.values()}
    leaf = str(node.get("currentnode") or (leaves.pop() if len(leaves) == 1 else "")).strip()
    if leaf not in tree:
        raise node.fault("this ChatGPT conversation's current_node names none of its messages. Export it again")
    path = branch(tree, leaf, "parent")
    if path[0].get("parent") and path[0].get("message") and len(path) < len(tree):
        raise path[0].fault("the parent of this ChatGPT message is missing. Export the conversation again")
    return Recording(node, [each["message"] for each in path if each.get("message")])


def messages(node: Node) -> list[Node] | None:
    if not (role := word(node["author"].get("role"))):
        return None
    content, metadata = node["content"], node["metadata"]
    is_hidden = any(is_set(metadata.get(mark)) for mark in ("isvisuallyhiddenfromconversation", "isusersystemmessage"))
    is_aside = word(node.get("recipient")) not in ("", "all") or word(node.get("channel")) == "analysis"
    if is_hidden or word(content.get("contenttype")) in _UNSHOWN or (role == "assistant" and is_aside):
        return []
    parts = content["parts"].each() if "parts" in content.fields else [content]
    if role == "tool":  # the export does not pair results with calls, so each is given a call of its own
        name = str(node["author"].get("name") or "tool")
        result = "\n".join(str(_text(part) or "") for part in parts)
        return [
            node.as_message("assistant", "", tool_calls=[{"name": name}], continues=True),
            node.as_message("tool", result, in_order=True),
        ]
    blocks = [_block(part) for part in parts if part.value is not None or part is content]
    return [node.as_message(role, blocks, continues=True)] if any(blocks) else []


def _text(part: Node) -> Any:
    return part.value if not isinstance(part.value, dict) else part.fields.get("text", part.get("result", "content"))


def _block(part: Node) -> Any:
    if (text := _text(part)) is not None:
        return _CITATION.sub("", text) if isinstance(text, str) else text
    if word(part.get("contenttype")).endswith("asset_pointer"):
        return {"type": "text", "text": ""}  # the export holds the picture or the sound as a file of its own
    raise part.fault('cannot find the text of this ChatGPT message. Put it in a list under "parts"')
