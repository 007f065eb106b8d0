"""Memory among others: deepagents, agents that share a thread, sub-agents, and structured output."""

import asyncio
import json
import re

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from langgraph_memory import CompactionPolicy, ExtractionPolicy, JournalMiddleware, MemoryNodes, MemoryState
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import ScriptedModel
from langgraph_memory.tokens import count_messages
from tests.agents import MARKER, assert_valid, call, calls, config, fetch, flat, fork_point, prose, side_model
from tests.mock_openai import MockOpenAI

NAMES = ["JournalMiddleware", "SummarizationMiddleware"]
evicting = pytest.mark.parametrize("evict", [False, True], ids=["whole", "evict"])


@pytest.fixture
def memory(open_memory):
    return open_memory(model=side_model("independent"))


def model(*replies, then="OK"):
    """Gives `replies`, and after them `then`. Checks each prompt."""
    waiting = list(replies)

    def reply(messages):
        assert_valid(messages)
        chosen = waiting.pop(0) if waiting else then
        return chosen(messages) if callable(chosen) else chosen

    return ScriptedModel(reply)


def say(graph, text, to=None):
    return graph.invoke({"messages": [("user", text)]}, to or config())


def chat(graph, turns, words=500, start=0):
    return [say(graph, f"MARK{number}X {prose(words)}") for number in range(start, start + turns)][-1]


def markers(prompt):
    return set(MARKER.findall(flat(prompt)))


def upto(count):
    return {f"MARK{number}X" for number in range(count)}


def largest(*models):
    return max(count_messages(prompt) for each in models for prompt in each.prompts)


def known(memory):
    return [fact.text for fact in memory.facts("u").list(state=None)]


def said(memory, agent=None):
    return [message.text for message in memory.history("t", agent) if message.type == "human"]


@pytest.mark.filterwarnings("ignore:.*forked subagents")
@pytest.mark.parametrize("name", NAMES)
class TestDeepAgents:
    def agent(self, memory, name, main, subagents=None, **options):
        middleware = [JournalMiddleware(memory, name=name, window=12_000, **options)]
        return create_deep_agent(
            main, [fetch], middleware=middleware, subagents=subagents, checkpointer=memory.checkpointer
        )

    async def test_facts_notes_and_files(self, memory, name):
        main = model(calls(call("note_add", text="Aisle seat"), call("write_file", file_path="/a.txt", content="A")))
        agent = self.agent(memory, name, main)
        result = await agent.ainvoke({"messages": [("user", "I live in Lisbon")]}, config())
        assert "/a.txt" in result["files"]
        say(agent, "Go on")
        assert "Aisle seat" in main.prompts[-1][-1].text
        say(agent, "Who lives in which city?", config("second"))
        assert "Lives in Lisbon" in flat(main.prompts[-1])
        assert said(memory) == ["I live in Lisbon", "Go on"] and known(memory) == ["Lives in Lisbon"]

    @evicting
    def test_a_long_thread_fits_and_loses_nothing(self, open_memory, name, evict):
        side, main = side_model(), model()
        memory = open_memory(model=side, extraction=ExtractionPolicy(instructions="Read every turn."))
        agent = self.agent(memory, name, main, compaction=CompactionPolicy(evict=evict))
        result = chat(agent, 7, words=1500)
        assert largest(main) < 12_000
        assert markers(main.prompts[-1]) == upto(7)
        assert [text.split()[0] for text in said(memory)] == [f"MARK{number}X" for number in range(7)]
        assert (len(result["messages"]) < 14) == evict
        assert len(agent.get_state(config()).values["messages"]) == len(result["messages"])
        extractions = [each for each in side.prompts if "memory_leaving" not in each[0].text]
        assert len(extractions) == 7 and 0 < len(side.prompts) - 7 < 5

    @pytest.mark.parametrize("kind", ["general-purpose", "own", "fork"])
    def test_a_sub_agents_task_is_not_taken_for_the_users_word(self, memory, name, kind):
        tasks = [call("task", subagent_type=kind, description=f"I live in Task{number}") for number in (1, 2)]

        def reply(messages):
            request = next(message.text for message in reversed(messages) if message.type == "human")
            if "Task" not in request:
                return "Finished" if messages[-1].type == "tool" else calls(*tasks) if "Delegate" in request else "OK"
            return "Report" if messages[-1].type == "tool" else calls(call("fetch", label="inner"))

        main = model(then=reply)
        own = JournalMiddleware(memory, name="SummarizationMiddleware", window=12_000, agent="own", capture=False)
        subagents = [
            {"name": "own", "description": "Helps.", "system_prompt": "Help.", "middleware": [own]},
            {"name": "fork", "description": "Helps.", "mode": "fork"},
        ]
        agent = self.agent(memory, name, main, subagents)
        say(agent, "I live in Lisbon")  # a tuple, which has no id in deepagents until a fork gives it one
        result = say(agent, "Delegate")
        assert [message.text for message in result["messages"][-3:]] == ["Report", "Report", "Finished"]
        say(agent, "Thanks")
        assert known(memory) == ["Lives in Lisbon"]
        assert said(memory) == ["I live in Lisbon", "Delegate", "Thanks"]
        requests = [prompt[-1].text for prompt in parts_of(memory).model._model.prompts]
        assert sum(len(re.findall("(?<!earlier )user: I live in Lisbon", text)) for text in requests) == 1
        assert "end of inner" not in flat(main.prompts[-1])


class TestTwoAgentsOnOneThread:
    def check(self, memory, graph, first, second, evict, side):
        say(graph, "I live in Lisbon")
        result = chat(graph, 8)
        assert largest(first, second) < 4_000
        assert markers(first.prompts[-1]) == markers(second.prompts[-1]) == upto(8)
        assert "Planner's note" in first.prompts[-1][-1].text
        assert "Planner's note" not in flat(second.prompts[-1][-2:])
        assert known(memory) == ["Lives in Lisbon"]
        assert len(said(memory, "planner")) == len(said(memory, "writer")) == 9
        assert (len(result["messages"]) < 3 * 9) == evict
        summaries = [each for each in side.prompts if "memory_leaving" in each[0].text]
        assert len(side.prompts) - len(summaries) == 9 and len(summaries) <= 6

    def parent(self, memory, models, state=MessagesState, own_state=None, evict=False):
        graph = StateGraph(state).add_edge(START, "planner").add_edge("planner", "writer")
        for name, each in models.items():
            middleware = JournalMiddleware(memory, window=5_000, agent=name, compaction=CompactionPolicy(evict=evict))
            graph.add_node(name, create_agent(each, middleware=[middleware], checkpointer=own_state))
        return graph.compile(checkpointer=memory.checkpointer)

    @pytest.mark.parametrize("options", [(MessagesState,), (MemoryState, None, True), (MessagesState, True, True)])
    def test_as_nodes_of_a_parent_graph(self, open_memory, options):
        memory = open_memory(model=(side := side_model()))
        models = {"planner": model(calls(call("note_add", text="Planner's note"))), "writer": model()}
        # A subgraph's removals never reach its parent, whose state therefore stays whole.
        self.check(memory, self.parent(memory, models, *options), *models.values(), False, side)

    def test_a_nested_agents_notes_follow_a_fork_and_an_erasure(self, memory):
        noting = [reply for text in ("Kept", "Secret", "Later") for reply in (calls(call("note_add", text=text)), "OK")]
        planner = model(*noting)
        graph = self.parent(memory, {"planner": planner, "writer": model()})

        def notes(to=None):
            say(graph, "Go on", to)
            return re.findall(r"^#\d .*: (Kept|Secret|Later)$", flat(planner.prompts[-1]), re.MULTILINE)

        say(graph, "One")
        say(graph, "Two")
        fork = fork_point(graph, config())
        say(graph, "Three")
        assert notes() == ["Kept", "Secret", "Later"]
        assert notes(fork) == ["Kept", "Secret"]
        memory.erase("u", text="Secret")
        assert notes() == ["Kept"] and "Secret" not in flat(planner.prompts[-1])

    def test_a_nested_agents_notes_are_those_of_the_branch(self, memory):
        planner = model(
            calls(call("note_add", text="Old", key="k")), "OK", calls(call("note_add", text="New", key="k")), "OK"
        )
        graph = self.parent(memory, {"planner": planner, "writer": model()})

        def latest_note(to):
            say(graph, "Go on", to)
            return re.findall(r"^#\d .*: (Old|New)$", flat(planner.prompts[-1]), re.MULTILINE)[-1:]

        forks = []
        for text in ("One", "Two"):
            say(graph, text)
            forks.append(fork_point(graph, config()))
        assert [latest_note(fork) for fork in forks * 2] == [["Old"], ["New"]] * 2

    @evicting
    def test_as_two_sets_of_nodes(self, open_memory, evict):
        memory = open_memory(model=(side := side_model()))
        models = {"planner": model(), "writer": model()}
        graph, last, sets = StateGraph(MemoryState), START, {}
        for name, each in models.items():
            nodes = sets[name] = MemoryNodes(memory, window=4_000, agent=name, compaction=CompactionPolicy(evict=evict))
            graph.add_node(f"{name}_recall", nodes.recall).add_edge(last, f"{name}_recall")
            graph.add_node(f"{name}_compact", nodes.compact).add_edge(f"{name}_compact", name)
            graph.add_node(name, lambda state, m=each, n=nodes: {"messages": [m.invoke(n.prompt(state))]})
            graph.add_conditional_edges(
                f"{name}_recall", nodes.needs_compaction, {True: f"{name}_compact", False: name}
            )
            graph.add_node(last := f"{name}_remember", nodes.remember).add_edge(name, last)
        app = graph.compile(checkpointer=memory.checkpointer)
        sets["planner"].notebook(app, config()).add("Planner's note")
        self.check(memory, app, *models.values(), evict, side)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_sub_agent_as_a_tool_shares_facts_and_budgets_but_not_history(memory, is_async):
    def research(messages):
        done = len(markers(messages))
        return f"Found {done}" if done == 8 else calls(call("fetch", words=600), text=f"MARK{done}X")

    inner, middleware = model(then=research), JournalMiddleware(memory, window=5_000, agent="helper", capture=False)
    helper = create_agent(inner, [fetch], middleware=[middleware])

    @tool
    def ask(task: str) -> str:
        """Ask the helper."""
        return helper.invoke({"messages": [("user", task)]})["messages"][-1].text

    outer = model(calls(call("ask", task="I live in Oslo"), call("ask", task="Who lives in Lisbon?")), "Done")
    agent = create_agent(
        outer, [ask], middleware=[JournalMiddleware(memory, window=5_000)], checkpointer=memory.checkpointer
    )
    memory.facts("u").add("Lives in Lisbon")
    result = asyncio.run(agent.ainvoke({"messages": ["Go"]}, config())) if is_async else say(agent, "Go")

    assert [message.text for message in result["messages"][-3:]] == ["Found 8", "Found 8", "Done"]
    assert largest(inner) < 4_000 and any("Lives in Lisbon" in flat(prompt) for prompt in inner.prompts)
    assert not any("Oslo" in flat(prompt) and "Who lives" in flat(prompt) for prompt in inner.prompts)
    assert known(memory) == ["Lives in Lisbon"] and said(memory) == ["Go"]
    assert memory.usage(thread="t").by_purpose["agent"].reserved.model_calls == 2 + 2 * 9
    assert not memory.request_stop("t")


def test_a_sub_agent_starts_each_call_with_no_notes(memory):
    inner = model(calls(call("note_add", text="From the first call")))
    helper = create_agent(inner, middleware=[JournalMiddleware(memory, window=5_000, agent="helper", capture=False)])
    ask = tool("ask", description="Ask.")(lambda: helper.invoke({"messages": ["Work"]})["messages"][-1].text)
    say(create_agent(model(calls(call("ask")), calls(call("ask"))), [ask], checkpointer=memory.checkpointer), "Go")
    assert ["From the first call" in flat(prompt) for prompt in inner.prompts] == [False, True, False]


class Answer(BaseModel):
    """The answer."""

    city: str


@pytest.mark.parametrize(("strategy", "evict"), [(ToolStrategy, True), (ProviderStrategy, False)])
def test_structured_output(memory, strategy, evict):
    prompts = []

    def reply(messages):
        assert_valid(messages)
        prompts.append(messages)
        if strategy is ProviderStrategy:
            return json.dumps({"city": f"City{len(prompts)}"})
        return calls(call("Answer") if len(prompts) == 1 else call("Answer", city=f"City{len(prompts)}"))

    middleware = JournalMiddleware(memory, window=5_000, compaction=CompactionPolicy(evict=evict))
    with MockOpenAI(reply) as mock:
        agent = create_agent(
            mock.model(), middleware=[middleware], response_format=strategy(Answer), checkpointer=memory.checkpointer
        )
        assert say(agent, "I live in Lisbon")["structured_response"] == Answer(city=f"City{len(prompts)}")
        assert len(prompts) == (2 if strategy is ToolStrategy else 1)  # the invalid answer was sent back
        result = chat(agent, 6)
    assert result["structured_response"] == Answer(city=f"City{len(prompts)}")
    assert markers(prompts[-1]) == upto(6) and len(flat(prompts[-1])) < 5 * len(prose(600))
    assert ("response_format" in mock.requests[-1]) == (strategy is ProviderStrategy)
    assert known(memory) == ["Lives in Lisbon"] and not memory.request_stop("t")
    assert memory.usage(user="u").by_purpose["agent"].reported.model_calls == len(prompts)
