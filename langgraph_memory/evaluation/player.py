"""Sending a recorded conversation through the real graph, and measuring each prompt. Nothing here prints."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph

from langgraph_memory.context.messages import calls_of, dumps
from langgraph_memory.dates.clock import at_recorded_time
from langgraph_memory.evaluation.cache import PromptCache
from langgraph_memory.evaluation.results import Call, Conversation
from langgraph_memory.events import MemoryEvent
from langgraph_memory.graph.nodes import MemoryNodes
from langgraph_memory.graph.state import MemoryState
from langgraph_memory.memory import AgentMemory


def play(
    memory: AgentMemory,
    messages: Sequence[BaseMessage],
    *,
    window: int,
    thread_id: str,
    user: str,
    times: Sequence[datetime | None] = (),
    on_prompt: Callable[[list[BaseMessage]], object] | None = None,
    progress: Callable[[int], object] | None = None,
    **options: Any,
) -> Conversation:
    """Play `messages` into a new thread, a turn at a time. The recorded replies and results stand in for real ones.

    `on_prompt` gets each prompt, and `progress` the number of messages played. `options` are those of `MemoryNodes`.
    `times` are those of the messages. A turn that has none takes the time of the turn before it.
    """
    player = _Player(memory, on_prompt, window=window, **options)
    facts: set[str] = set()
    played = 0
    moment = next(filter(None, times), None)
    for said, answers in _turns(messages):
        config: RunnableConfig = {
            "configurable": {"thread_id": thread_id, "user_id": user},
            "recursion_limit": 3 * len(answers) + 10,
        }
        moment = next(filter(None, times[played : played + len(said) + len(answers)]), moment)
        with at_recorded_time(moment):
            state = player.play(said, answers, config)
        facts.update(id_ for entry in state.get("memory_facts", {}).values() for id_ in entry.get("remembered", ()))
        played += len(said) + len(answers)
        if progress:
            progress(played)
    return Conversation(thread_id, thread_id, user, player.calls, player.compactions, len(facts))


def _turns(messages: Iterable[BaseMessage]) -> Iterator[tuple[list[BaseMessage], list[BaseMessage]]]:
    """Split messages into turns: the application's input, and the replies and tool results that follow it.

    Either part may be empty.
    """
    said: list[BaseMessage] = []
    answers: list[BaseMessage] = []
    for message in messages:
        if answers and not isinstance(message, AIMessage | ToolMessage):
            yield said, answers
            said, answers = [], []
        (answers if answers or isinstance(message, AIMessage) else said).append(message)
    if said or answers:
        yield said, answers


def joined(conversations: Iterable[Sequence[BaseMessage]]) -> list[BaseMessage]:
    """Join conversations into one. A system prompt that only repeats the one before is left out."""
    whole: list[BaseMessage] = []
    in_force = None
    for number, messages in enumerate(conversations):
        system = [each.content for each in takewhile(lambda each: isinstance(each, SystemMessage), messages)]
        kept = messages[len(system) :] if system == in_force else messages
        in_force = system or in_force
        # Conversations that begin alike have the same ids, and LangGraph would take one for an edit of the other.
        whole += [each.model_copy(update={"id": each.id and f"{number}-{each.id}"}) for each in kept]
    return whole


def fault_in(prompt: Sequence[BaseMessage]) -> str | None:
    """The first thing in a prompt for which OpenAI, Anthropic or Gemini would refuse it."""
    waiting: list[str] = []
    used: set[str] = set()
    for at, message in enumerate(prompt):
        if isinstance(message, ToolMessage):
            if message.tool_call_id not in waiting:
                return "a tool result has no call"
            waiting.remove(message.tool_call_id)
            continue
        if waiting:
            break
        if at and isinstance(message, SystemMessage):
            return "a system message comes after the start"
        waiting = [call["id"] for call in calls_of(message)]
        if len(set(waiting) - used) < len(waiting):
            return "a tool call's id repeats"
        if waiting and not (at and isinstance(prompt[at - 1], HumanMessage | ToolMessage)):
            return "a tool call follows neither a user's message nor a result"
        used.update(waiting)
    return "a tool call has no result" if waiting else None


def _as_sent(message: BaseMessage) -> str:
    """The parts of a message that a provider sees."""
    return dumps([message.type, message.name, message.content, calls_of(message), getattr(message, "tool_call_id", "")])


class _Player:
    """An agent's graph, whose model and tools read from the recording."""

    def __init__(
        self, memory: AgentMemory, on_prompt: Callable[[list[BaseMessage]], object] | None, **options: Any
    ) -> None:
        self.calls: list[Call] = []
        self.compactions = 0
        self._on_prompt, self._on_event = on_prompt, options.pop("on_event", None)
        self._ahead: deque[BaseMessage] = deque()
        self._compacted = False
        nodes = self._nodes = MemoryNodes(memory, on_event=self._note, **options)
        _ = nodes.tools  # Prompts count the schemas of our tools only once the tools have been asked for.
        frame, self._count = nodes._binding.frame(), nodes._binding.settings.counter.message
        self._schemas, self._uncompacted = frame.tools, frame.tools + frame.system
        self._cache = PromptCache()
        self._sent: dict[tuple[str | None, str], BaseMessage] = {}

        graph = StateGraph(MemoryState)
        graph.add_node("recall", nodes.recall)
        graph.add_node("compact", nodes.compact)
        graph.add_node("model", self._model)
        graph.add_node("tools", self._tools)
        graph.add_node("remember", nodes.remember)
        graph.add_edge(START, "recall")
        graph.add_edge("compact", "model")
        for node in ("recall", "model", "tools"):
            graph.add_conditional_edges(node, self._next, ["compact", "model", "tools", "remember"])
        self._graph = graph.compile(checkpointer=memory.checkpointer)

    def play(self, said: list[BaseMessage], answers: list[BaseMessage], config: RunnableConfig) -> dict[str, Any]:
        self._ahead.extend(answers)
        self._uncompacted += sum(map(self._count, said))
        turn: Any = {"messages": [message.model_copy() for message in said]}
        return self._graph.invoke(turn, config)

    def _next(self, state: MemoryState) -> str:
        if not self._ahead:
            return "remember"
        if isinstance(self._ahead[0], ToolMessage):
            return "tools"
        return "compact" if self._nodes.needs_compaction(state) else "model"

    def _model(self, state: MemoryState) -> dict[str, Any]:
        prompt = self._nodes.prompt(state)
        blocks, sizes = [_as_sent(each) for each in prompt], [self._schemas, *map(self._count, prompt)]
        cached, _ = self._cache.send(["tools", *blocks], sizes, range(len(sizes)))
        # Prompts share the messages that they have in common, or a long replay would fill the memory with copies.
        kept = [self._sent.setdefault((each.id, block), each) for each, block in zip(prompt, blocks, strict=True)]
        self.calls.append(Call(kept, sum(sizes), cached, self._uncompacted, self._compacted, fault_in(prompt)))
        self._compacted = False
        if self._on_prompt:
            self._on_prompt(prompt)
        return {"messages": [self._take()]}

    def _tools(self, state: MemoryState) -> dict[str, Any]:
        results = []
        while self._ahead and isinstance(self._ahead[0], ToolMessage):
            results.append(self._take())
        return {"messages": results}

    def _take(self) -> BaseMessage:
        message = self._ahead.popleft()
        self._uncompacted += self._count(message)
        return message.model_copy()

    def _note(self, event: MemoryEvent) -> None:
        if event.kind == "committed":
            self.compactions += 1
            self._compacted = True
        if self._on_event:
            self._on_event(event)
