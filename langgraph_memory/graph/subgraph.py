"""The compaction subgraph: a node for each step."""

import functools
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command
from typing_extensions import TypedDict

from langgraph_memory import compat
from langgraph_memory.context.compaction.run import FOLLOWERS, Compaction, Stage


class _State(TypedDict):
    tokens: int


@dataclass
class _Context:
    compaction: Compaction


def _node(step: Stage) -> Any:
    def take(state: _State, runtime: Runtime[_Context]) -> Command[str]:
        compaction = runtime.context.compaction
        compaction.take(step)
        return Command(update={"tokens": compaction.layout.tokens}, goto=compaction.after(step) or END)

    return take


@functools.cache
def compiled(*, for_drawing: bool = False) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Steps are not checkpointed, so that a cancelled run leaves the old view. But xray draws only graphs that are."""
    graph = StateGraph(_State, context_schema=_Context)
    for step, followers in FOLLOWERS.items():
        graph.add_node(step, _node(step), destinations=followers)
    graph.add_node("commit", _node("commit"), destinations=(END,))
    graph.add_edge(START, "repair")
    return graph.compile(checkpointer=None if for_drawing else False, name="compaction")


def run(compaction: Compaction, config: RunnableConfig) -> None:
    """Run it on its own, traced under the caller but outside its checkpoints, streams and recursion limit."""
    traced: RunnableConfig = {"callbacks": config.get("callbacks")}
    compat.context_with(None).run(
        lambda: compiled().invoke({"tokens": compaction.before}, traced, context=_Context(compaction))
    )
