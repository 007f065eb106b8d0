"""MemoryNodes: memory for a graph of one's own."""

import functools
from collections.abc import Callable
from typing import Any, Unpack

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool

from langgraph_memory.budgets import Meter, Payer, ask_for_more
from langgraph_memory.concurrency.twins import twin
from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.errors import ConflictError
from langgraph_memory.graph import curation, subgraph
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.controls import Controls
from langgraph_memory.graph.options import OptionArguments, Options
from langgraph_memory.graph.tools.hooks import ToolHooks
from langgraph_memory.graph.tools.specs import make_tools
from langgraph_memory.graph.turn import Turn
from langgraph_memory.memory import AgentMemory
from langgraph_memory.run_scope import Scoped

Update = dict[str, Any]


class _Node(RunnableLambda[Any, Update], Scoped):
    """A node that runs in a thread when the graph is async, and that another node can also call."""

    def __init__(self, binding: Binding, work: Callable[[Binding, Any, RunnableConfig], Update], name: str) -> None:
        def run(state: Any, config: RunnableConfig) -> Update:
            return work(binding, state, config)

        async def arun(state: Any, config: RunnableConfig) -> Update:
            # LangChain would use the event loop's default executor, which a few slow providers are enough to fill.
            return await off_loop(run, state, config)

        super().__init__(run, arun, name=name)
        self._scope_rule = binding.rule

    def __call__(self, state: Any, config: RunnableConfig | None = None) -> Update:
        return self.invoke(state, config)

    @functools.cached_property
    def deps(self) -> list[Runnable[Any, Any]]:
        """Where LangGraph looks for a node's subgraph."""
        return [subgraph.compiled(for_drawing=True)] if self.name == "compact" else []


class MemoryNodes(Controls, ToolHooks):
    """Nodes, edges and tools for a graph whose state extends `MemoryState`.

    Attributes:
        recall: Chooses the facts and history that come with the user's message.
        compact: Runs the compaction subgraph. Put it behind `needs_compaction`.
        remember: Stores the turn, and captures facts from what the user said.
        review: Reviews pending facts.
        resolve: Applies the reviews' proposals, or the decisions in state.
        link: Makes the links that state asks for.
        revoke: Revokes the sources that state names.
        meter: A callback handler that holds the graph's model calls to the budgets.
    """

    def __init__(self, memory: AgentMemory, **options: Unpack[OptionArguments]) -> None:
        binding = self._binding = Binding(memory, Options(**options))
        self._scope_rule = binding.rule
        self.recall = _Node(binding, _recall, "recall")
        self.compact = _Node(binding, _compact, "compact")
        self.remember = _Node(binding, curation.remember, "remember")
        self.review = _Node(binding, curation.review, "review")
        self.resolve = _Node(binding, curation.resolve, "resolve")
        self.link = _Node(binding, curation.link, "link")
        self.revoke = _Node(binding, curation.revoke, "revoke")
        ask = ask_for_more if binding.options.on_budget == "ask" else None
        self.meter = Meter(binding.parts.ledger, self._payer, ask)

    @functools.cached_property
    def tools(self) -> list[BaseTool]:
        """Our tools, to bind to the model and put in its `ToolNode`. From first use, prompts leave room for them."""
        tools = make_tools(self._binding)
        self._binding.offered = tuple(tools)
        return tools

    def needs_compaction(self, state: Any, config: RunnableConfig | None = None) -> bool:
        """For a conditional edge before each model call."""
        return _before_model(self._binding, state, config).needs_compaction()

    def stopped(self, state: Any, config: RunnableConfig | None = None) -> bool:
        """For a conditional edge to the end: whether `request_stop` was called on this turn."""
        return Turn(self._binding, state, config).stopped

    def prompt(self, state: Any, config: RunnableConfig | None = None) -> list[BaseMessage]:
        """The messages to send: the system prompt, summaries, and the live messages with notes and recalled text."""
        turn = Turn(self._binding, state, config, running=True, frame=self._binding.frame(), load_for="")
        prompt = turn.prepare(self._binding.system, whole=False)
        if prompt is None:
            raise ConflictError(
                "stopped", "This turn was stopped by the user. To end it quietly, route on nodes.stopped first."
            )
        return [*prompt.system, *prompt.layout.messages]

    def _payer(self) -> Payer:
        scope = self._binding.scope(ensure_config())
        return Payer(scope.user, scope.thread)

    aneeds_compaction = twin(needs_compaction)
    astopped = twin(stopped)
    aprompt = twin(prompt)


def _before_model(binding: Binding, state: Any, config: RunnableConfig | None) -> Turn:
    return Turn(binding, state, config, running=True, frame=binding.frame())


def _recall(binding: Binding, state: Any, config: RunnableConfig) -> Update:
    turn = Turn(binding, state, config, running=True)
    with turn.reporting():
        turn.supply()
    return turn.update()


def _compact(binding: Binding, state: Any, config: RunnableConfig) -> Update:
    turn = _before_model(binding, state, config)
    with turn.reporting():
        turn.compact()
    return turn.update(evict=True)
