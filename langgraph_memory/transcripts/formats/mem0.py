"""What Mem0's `get_all` returns: memories, not messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from langgraph_memory.transcripts.nodes import Node, lowered, time_of, word
from langgraph_memory.transcripts.times import moment


@dataclass(frozen=True, slots=True)
class Memory:
    """One of Mem0's memories. `metadata` has the single values of its own metadata, and its agent, run and role."""

    id: str | None
    text: str
    user: str | None
    created_at: datetime | None
    expires_at: datetime | None
    metadata: dict[str, Any]
    is_assistants: bool


def is_assistants(fields: Mapping[str, Any]) -> bool:
    """Whether Mem0 marks a memory as something that the assistant said or did, which is no fact about the user."""
    marks = lowered(fields)
    speakers = {word(marks.get("attributedto")), word(marks.get("role"))}
    return bool(speakers & {"assistant", "system", "tool"}) or word(marks.get("memorytype")) == "procedural_memory"


def memories(values: list[Node]) -> list[Memory] | None:
    """The memories among a file's values; None if the file has another shape."""
    records = [record for value in values for page in value.each() for record in _listed(page)]
    if not any(isinstance(each.get("memory"), str) and not _is_chat(each) for each in records):
        return None
    return [_memory(each) for each in records]


def _is_chat(node: Node) -> bool:
    return bool(node.fields.keys() & {"content", "parts", "messages", "conversations", "values"})


def _listed(node: Node) -> list[Node]:
    key = next((name for name in ("results", "memories", "data") if isinstance(node.get(name), list)), None)
    return node[key].each() if key else node.each()


def _memory(node: Node) -> Memory:
    text, id_, user, last_day = node.get("memory"), node.get("id"), node.get("userid"), node.get("expirationdate")
    if not isinstance(text, str | int | float) or not str(text).strip():
        raise node.fault('this Mem0 memory has no text under "memory". Remove it')
    if word(node.get("event")) == "delete":
        raise node.fault("this is Mem0's record of a deletion, and not a memory. Give what get_all returns")
    try:
        created_at = time_of({"time": node.get("updatedat")} | node.fields)
        expires_at = None if last_day is None else moment(last_day) + timedelta(days=1)
    except (ValueError, OverflowError) as error:
        raise node.fault(str(error)) from None
    given = node["metadata"].value if node["metadata"].fields else {}
    given = {name: node.get(name.replace("_", "")) for name in ("agent_id", "run_id", "actor_id", "role")} | given
    metadata = {name: value for name, value in given.items() if isinstance(value, str | int | float)}
    names = (None if each is None else str(each).strip() for each in (id_, user))
    by_assistant = is_assistants(node.fields) or is_assistants(node["metadata"].fields)
    return Memory(next(names), str(text), next(names), created_at, expires_at, metadata, by_assistant)
