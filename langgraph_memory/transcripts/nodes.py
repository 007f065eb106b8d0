"""A JSON value together with its place in the file, so that any reader can refuse it by its line."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from langgraph_memory.errors import InvalidInputError
from langgraph_memory.transcripts.files import Trail
from langgraph_memory.transcripts.times import moment


class Fault(Exception):
    """What is wrong with the value that `trail` leads to."""

    def __init__(self, trail: Trail, cause: str, error_class: type[InvalidInputError] = InvalidInputError) -> None:
        super().__init__(cause)
        self.trail = trail
        self.error_class = error_class


@dataclass(frozen=True)
class Node:
    """A value. Its fields are asked for in lower case with no separators, so `createdat` also finds `createdAt`."""

    value: Any
    trail: Trail

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The fields that are not null. A value that is not an object has none."""
        return lowered(self.value) if isinstance(self.value, dict) else {}

    def get(self, *names: str) -> Any:
        return first(self.fields, *names)

    def __getitem__(self, name: str) -> "Node":
        """A field. One that is missing has the value None, and this node's place."""
        if name not in self.fields:
            return Node(None, self.trail)
        key = next(key for key, value in self.value.items() if value is self.fields[name] and plain(key) == name)
        return Node(self.value[key], (*self.trail, key))

    def each(self) -> list["Node"]:
        """The items of a list. A single value counts as a list of one, and None as an empty list."""
        if isinstance(self.value, list):
            return [Node(item, (*self.trail, index)) for index, item in enumerate(self.value)]
        return [] if self.value is None else [self]

    def as_message(self, role: str, content: Any, **fields: Any) -> "Node":
        """A message in the common form that `messages.Reader` takes, with this node's place and time."""
        return Node({"role": role, "content": content, "timestamp": self.get(*_TIMES), **fields}, self.trail)

    def fault(self, cause: str) -> Fault:
        return Fault(self.trail, cause)


@dataclass(frozen=True, slots=True)
class Recording:
    """A conversation as a format's reader finds it.

    Attributes:
        head: The object that has the conversation's id, time and system prompt.
        id: The conversation's id, if `head` does not have it under a usual name.
        is_snapshot: The time in `head` says when it was saved, so it differs between saves of one conversation.
    """

    head: Node
    records: list[Node]
    id: object = None
    is_snapshot: bool = False


_TIMES = ("timestamp", "createdat", "createtime", "created", "datetime", "time", "date", "ts")


def plain(key: str) -> str:
    return key.strip().lower().replace("_", "").replace("-", "")


def lowered(record: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a record without its nulls, whose keys ignore case and separators."""
    return {plain(key): value for key, value in record.items() if value is not None}


def first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key, "") != ""), None)


def word(value: object) -> str:
    """A role or a type, ready to be compared."""
    return "" if value is None else str(value).strip().lower()


def is_set(flag: object) -> bool:
    """Whether a flag is on, also where a spreadsheet has made it text or a number."""
    return word(flag) not in ("", "false", "no", "0")


def time_of(fields: Mapping[str, Any]) -> datetime | None:
    found = first(fields, *_TIMES)
    return None if found in (None, 0) else moment(found)


def branch(nodes: Mapping[str, Node], leaf: str, parent: str) -> list[Node]:
    """The path from a tree's root to `leaf`. Each node names its parent in the field `parent`."""
    path: dict[str, Node] = {}
    while leaf in nodes:
        if leaf in path:
            raise nodes[leaf].fault("this message is its own ancestor. Export the conversation again")
        path[leaf] = nodes[leaf]
        leaf = str(nodes[leaf].get(parent))
    return list(path.values())[::-1]
