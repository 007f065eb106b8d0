"""Grouping messages so that a tool call and its results stay or go together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolMessage

from langgraph_memory.context.messages import Item, calls_of


@dataclass(slots=True)
class Exchange:
    """A message and, if it calls tools, the result of each call, or None where there is none."""

    item: Item
    calls: list[Any] = field(default_factory=list)
    results: list[Item | None] = field(default_factory=list)


def exchanges(items: Iterable[Item]) -> list[Exchange]:
    """Pair each result with the nearest open call of its id, since ids repeat. A result with no call is left out."""
    found: list[Exchange] = []
    waiting: dict[str, list[tuple[Exchange, int]]] = {}
    for item in items:
        if item.role in ("tool", "memory") and isinstance(item.message, ToolMessage):
            if places := waiting.get(item.message.tool_call_id):
                exchange, position = places.pop()
                exchange.results[position] = item
            continue
        calls = calls_of(item.message)
        found.append(exchange := Exchange(item, calls, [None] * len(calls)))
        for position in reversed(range(len(calls))) if calls else ():
            waiting.setdefault(calls[position]["id"], []).append((exchange, position))
    return found
