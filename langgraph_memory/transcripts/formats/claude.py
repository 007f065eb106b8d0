"""The `conversations.json` of Claude's data export, in which one reply holds its tool calls and their results."""

from collections.abc import Iterator
from itertools import groupby

from langgraph_memory.transcripts.nodes import Node, Recording, branch, word


def recording(node: Node) -> Recording | None:
    if not isinstance(node.get("chatmessages"), list):
        return None
    records = node["chatmessages"].each()
    tree = {str(each.get("uuid")): each for each in records}
    roots = {str(each.get("parentmessageuuid")) for each in records} - tree.keys()
    if len(tree) == len(records) and len(roots) == 1 and any(each.get("parentmessageuuid") for each in records):
        leaf = str(node.get("currentleafmessageuuid"))
        records = branch(tree, leaf if leaf in tree else list(tree)[-1], "parentmessageuuid")
    return Recording(node, [message for record in records for message in _messages(record)])


def _attachment(node: Node) -> dict[str, object]:
    """A pasted or uploaded text as LangChain's block for one, from which no fact is made."""
    text = str(node.get("extractedcontent"))
    return {"type": "text-plain", "mime_type": "text/plain", "text": text, "title": node.get("filename")}


def _messages(node: Node) -> Iterator[Node]:
    blocks = node["content"].each()
    if attached := [each for each in node["attachments"].each() if each.get("extractedcontent")]:
        typed = [block.value for block in blocks] or [node.get("text")]
        node = Node({**node.fields, "content": [*typed, *map(_attachment, attached)]}, node.trail)
        blocks = node["content"].each()
    if not any(word(block.get("type")) in ("tool_result", "voice_note") for block in blocks):
        yield node
        return
    for are_results, run in groupby(blocks, lambda block: word(block.get("type")) == "tool_result"):
        if are_results:
            for block in run:
                answers = {"name": block.get("name"), "tool_call_id": block.get("tooluseid"), "in_order": True}
                yield node.as_message("tool", block.get("content") or "", is_error=block.get("iserror"), **answers)
        else:
            said = [block.get("text") if word(block.get("type")) == "voice_note" else block.value for block in run]
            yield node.as_message(node.get("sender", "role"), said)
