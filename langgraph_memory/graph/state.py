"""Our keys in graph state. Each holds an entry for each agent, as plain data."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import AgentState, PrivateStateAttr
from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

FACTS_KEY = "memory_facts"
ByAgent = dict[str, dict[str, Any]]


def highest_revision(old: ByAgent | None, new: ByAgent | None) -> ByAgent:
    """Entries are written whole. Parallel tools each build on those before them, so the highest has all their work."""
    merged = dict(old or {})
    for agent, entry in (new or {}).items():
        if entry.get("rev", 0) >= merged.get(agent, {}).get("rev", 0):
            merged[agent] = entry
    return merged


def merge_fields(old: ByAgent | None, new: ByAgent | None) -> ByAgent:
    old = old or {}
    return old | {agent: old.get(agent, {}) | entry for agent, entry in (new or {}).items()}


class MemoryState(TypedDict):
    """The state of a graph that uses `MemoryNodes`. Extend it with your own keys."""

    messages: Annotated[list[AnyMessage], add_messages]
    memory_context: NotRequired[Annotated[ByAgent, highest_revision]]
    memory_notes: NotRequired[Annotated[ByAgent, highest_revision]]
    memory_facts: NotRequired[Annotated[ByAgent, merge_fields]]


class MemoryStateModel(BaseModel):
    """`MemoryState` as a pydantic model."""

    messages: Annotated[list[AnyMessage], add_messages] = Field(default_factory=list)
    memory_context: Annotated[ByAgent, highest_revision] = Field(default_factory=dict)
    memory_notes: Annotated[ByAgent, highest_revision] = Field(default_factory=dict)
    memory_facts: Annotated[ByAgent, merge_fields] = Field(default_factory=dict)


class MiddlewareState(AgentState[Any]):
    # LangGraph looks for the reducer in the last place only.
    memory_context: NotRequired[Annotated[ByAgent, PrivateStateAttr, highest_revision]]
    memory_notes: NotRequired[Annotated[ByAgent, PrivateStateAttr, highest_revision]]


def values_of(state: Any) -> Mapping[str, Any]:
    """A state's values, whether it is a dict, a pydantic model or a dataclass."""
    if is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in fields(state)}
    return state if isinstance(state, Mapping) else vars(state)
