"""Scripted agents and checks that the tests of prompts share."""

import itertools
import json
import re

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode

from langgraph_memory import JournalMiddleware, MemoryNodes, MemoryState
from langgraph_memory.context.messages import text_of
from langgraph_memory.testing import ScriptedModel

MARKER = re.compile(r"MARK\d+X")
_numbers = itertools.count()


@tool
def fetch(words: int = 10, label: str = "") -> str:
    """Fetch a page."""
    return f"{label} {prose(words)} end of {label}"


def prose(words):
    """About a token a word."""
    return " ".join(itertools.islice(itertools.cycle(["the", "cat", "sat", "and", "dog", "ran"]), words))


def call(name, **args):
    return {"name": name, "args": args, "id": f"call{next(_numbers)}"}


def calls(*tool_calls, text=""):
    return AIMessage(text, tool_calls=list(tool_calls))


def config(thread="t", user="u"):
    return {"configurable": {"thread_id": thread, "user_id": user}, "recursion_limit": 2000}


def fork_point(graph, to):
    """A config that forks from the thread's latest checkpoint, as the same user."""
    return {**to, "configurable": {**to["configurable"], **graph.get_state(to).config["configurable"]}}


def flat(messages):
    return "\n".join(map(text_of, messages))


def repeat_markers(messages):
    """A summariser that keeps every marker that it is shown, and nothing else."""
    return " ".join(dict.fromkeys(MARKER.findall(flat(messages)))) or "They talked."


def side_model(label="supersede"):
    """Extracts "Lives in X" from "I live in X", gives every neighbour one label, and repeats markers in summaries."""

    def reply(messages):
        if '"labels"' in messages[0].text:
            pairs = json.loads(messages[-1].text)["compare"]
            return json.dumps({"labels": {new: dict.fromkeys(others, label) for new, others in pairs.items()}})
        if "memory_leaving" in messages[0].text:
            return repeat_markers(messages)
        return json.dumps(
            {"memory": [{"text": f"Lives in {x}"} for x in re.findall(r"I live in (\w+)", messages[-1].text)]}
        )

    return ScriptedModel(reply, profile={"max_input_tokens": 100_000})


def assert_valid(prompt):
    """What OpenAI, Anthropic and Gemini all ask of a prompt."""
    assert not any(isinstance(message, SystemMessage) for message in prompt[1:])
    waiting, seen = [], set()
    for before, message in zip([None, *prompt], prompt, strict=False):
        if isinstance(message, ToolMessage):
            assert message.tool_call_id == waiting.pop(0)
            continue
        assert not waiting
        if isinstance(message, AIMessage):
            waiting = [each["id"] for each in (*message.tool_calls, *message.invalid_tool_calls)]
            assert len(set(waiting) - seen) == len(waiting)
            assert not waiting or isinstance(before, HumanMessage | ToolMessage)
            seen.update(waiting)
    assert not waiting


def wired(nodes, model, tools=(), checkpointer=None):
    """The graph that the docs wire by hand."""
    graph = StateGraph(MemoryState)
    graph.add_node("recall", nodes.recall)
    graph.add_node("compact", nodes.compact)
    graph.add_node("model", lambda state: {"messages": [model.invoke(nodes.prompt(state))]})
    graph.add_node(
        "tools",
        ToolNode([*tools, *nodes.tools], wrap_tool_call=nodes.wrap_tool_call, awrap_tool_call=nodes.awrap_tool_call),
    )
    graph.add_node("remember", nodes.remember)

    def before_model(state):
        return "remember" if nodes.stopped(state) else "compact" if nodes.needs_compaction(state) else "model"

    graph.add_edge(START, "recall")
    for node in ("recall", "tools"):
        graph.add_conditional_edges(node, before_model, ["compact", "model", "remember"])
    graph.add_conditional_edges("compact", nodes.stopped, {True: "remember", False: "model"})
    graph.add_conditional_edges("model", lambda state: "tools" if state["messages"][-1].tool_calls else "remember")
    graph.add_edge("remember", END)
    return graph.compile(checkpointer=checkpointer).with_config(callbacks=[nodes.meter])


class Agent:
    """An agent whose replies are given turn by turn: `agent.say("Hi", calls(...), "Done")`."""

    def __init__(self, memory, kind="middleware", *, tools=(fetch,), checkpointer="ours", **options):
        self.replies, self.events = [], []
        self.model = ScriptedModel(self._reply)
        options = {"window": 8_000, "on_event": self.events.append, **options}
        saver = memory.checkpointer if checkpointer == "ours" else checkpointer
        if kind == "middleware":
            system = options.pop("system_prompt", None)
            self.controls = JournalMiddleware(memory, **options)
            self.graph = create_agent(
                self.model, tools, system_prompt=system, middleware=[self.controls], checkpointer=saver
            )
        else:
            self.controls = MemoryNodes(memory, tools=tools, **options)
            self.graph = wired(self.controls, self.model, tools, saver)

    def _reply(self, messages):
        assert_valid(messages)
        reply = self.replies.pop(0) if self.replies else "OK"
        return reply(messages) if callable(reply) else reply

    def say(self, text, *replies, to=None):
        self.replies = list(replies)
        return self.graph.invoke({"messages": [HumanMessage(text) if isinstance(text, str) else text]}, to or config())

    def use(self, name, to=None, **args):
        """One tool call in a turn of its own; gives its result."""
        return self.say("Go on.", calls(call(name, **args)), to=to)["messages"][-2]

    def chat(self, turns, words=300, start=0, to=None):
        for number in range(start, start + turns):
            self.say(f"MARK{2 * number}X {prose(words)}", f"MARK{2 * number + 1}X {prose(words)}", to=to)

    @property
    def prompts(self):
        return self.model.prompts

    @property
    def seen(self):
        """The text of the latest prompt."""
        return flat(self.prompts[-1])

    def count(self, kind, step=None):
        return sum(event.kind == kind and step in (None, event.step) for event in self.events)
