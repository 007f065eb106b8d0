"""What an erasure takes beyond the turn that it names, and what it must leave."""

import json
import multiprocessing
import re
from typing import TypedDict

import numpy as np
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from langgraph_memory import AgentMemory, JournalMiddleware, RecallPolicy, Source
from langgraph_memory.erasure import holdings
from langgraph_memory.graph.tools import specs
from langgraph_memory.graph.tools.call import MemoryToolCall
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests.agents import Agent, call, calls, config, fetch, side_model
from tests.erasure.test_erase import SECRET, places

SAID = HumanMessage(f"I live in {SECRET}", id="m")
TURN = Source("t", "m")


def texts(graph, thread="t"):
    return [message.text for message in graph.get_state(config(thread)).values["messages"]]


@pytest.mark.parametrize("durability", ["exit", "async"])
@pytest.mark.parametrize("during", ["model", "tool"])
def test_the_rest_of_a_turn_that_is_erased_in_flight_is_not_stored(folder, open_memory, kind, during, durability):
    memory, elsewhere = open_memory(), open_memory()

    def erase(now):
        return now == during and elsewhere.erase("u", source=TURN)

    @tool
    def echo(text: str) -> str:
        """Echo."""
        erase("tool")
        return text

    agent = Agent(memory, kind, tools=[echo])
    agent.say("Hi")
    agent.replies = [lambda _: (erase("model"), calls(call("echo", text=SECRET), call("note_add", text=SECRET)))[1]]
    agent.graph.invoke({"messages": [SAID]}, config(), durability=durability)
    assert places(folder) == set() and SECRET not in agent.seen
    agent.say("Again", "Welcome")
    assert texts(agent.graph) == ["Hi", "OK", *["[erased]"] * 5, "Again", "Welcome"]


def test_a_turn_that_is_erased_while_it_waits_for_approval_resumes(location, memory):
    middleware = [HumanInTheLoopMiddleware({"fetch": True}), JournalMiddleware(memory, window=8_000)]
    model = ScriptedModel([calls(call("fetch", label=SECRET)), "Done"])
    graph = create_agent(model, [fetch], middleware=middleware, checkpointer=memory.checkpointer)
    graph.invoke({"messages": [SAID]}, config())
    memory.erase("u", source=TURN)
    graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config())
    assert texts(graph)[-1] == "Done" and places(location) == set()


def test_a_process_that_holds_the_index_and_a_warm_cache_writes_nothing_back(folder, open_memory):
    fork = multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe()

    def serve():
        with AgentMemory(folder, embeddings=HashEmbeddings()) as memory:
            agent = Agent(memory)
            agent.say(SAID, SECRET)
            memory.drain()
            agent.say("Wait", lambda _: (theirs.send("in flight"), theirs.recv())[1])
            agent.say("Who lives where?")
            theirs.send(agent.seen)

    process = fork.Process(target=serve, daemon=True)
    process.start()
    assert ours.poll(30) and ours.recv()
    memory = open_memory()
    report = memory.erase("u", source=TURN)
    assert report.complete
    ours.send("Done")
    assert ours.poll(30) and SECRET not in ours.recv()
    process.join(30)
    assert memory.reconcile().ok and places(folder) == set()


@pytest.mark.parametrize("has_memory", [False, True])
def test_what_a_sub_agent_said_goes_with_the_turn_that_called_it(folder, memory, has_memory):
    middleware = [JournalMiddleware(memory, window=8_000, capture=False, agent="sub")] * has_memory
    model = ScriptedModel(lambda messages: f"Found {messages[-1].text.splitlines()[-1]}")
    inner = create_agent(model, middleware=middleware)

    @tool
    def delegate(task: str) -> str:
        """Delegate."""
        inner.invoke({"messages": [("user", f"Please find {task}")]})
        return "Done"

    agent = Agent(memory, tools=[delegate])
    agent.say(SAID, calls(call("delegate", task=SECRET)))
    agent.say("Next", calls(call("delegate", task="something else")))
    memory.erase("u", source=TURN)
    assert places(folder) == set() and "Found Please find something else" in "".join(memory.export("u"))


def test_notes_that_carry_erased_words_on_go_and_a_rewritten_one_stays(folder, open_memory):
    memory = open_memory(model=side_model())
    agent = Agent(memory)
    agent.say(SAID, calls(call("note_add", text=f"Home {SECRET}"), call("note_add", text=f"Visit {SECRET}")))
    agent.say("Checked", calls(call("note_update", number=1, text=f"{SECRET}, checked")))
    agent.say("Change of plan", calls(call("note_update", number=2, text="Buy milk")))
    agent.say("Who lives in what place?", calls(call("note_add", text=f"Lives in {SECRET}")), to=config("other"))
    memory.erase("u", fact=memory.facts("u").list()[0])
    assert [note.text for note in agent.controls.notebook(agent.graph, config()).list()] == ["Buy milk"]
    assert places(folder) == set()


def test_messages_with_no_id_are_told_apart_and_may_be_said_again(memory):
    model = ScriptedModel()
    middleware = [JournalMiddleware(memory, window=50_000)]
    graph = create_deep_agent(model, middleware=middleware, checkpointer=memory.checkpointer)
    for text in ("OK", SECRET):
        graph.invoke({"messages": [("user", text)]}, config())
    report = memory.erase("u", fact=memory.facts("u").list(contains=SECRET)[0])
    assert texts(graph) == ["OK", "OK", "[erased]", "[erased]"] and "state channels" in report.out_of_reach[0]
    memory.erase("u", everything=True)
    graph.invoke({"messages": [("user", "OK")]}, config())
    assert model.prompts[-1][-1].text == "OK"


def test_a_file_that_an_erased_turn_wrote_is_emptied(folder, memory):
    writes = [calls(call("write_file", file_path=f"/{at}", content=text)) for at, text in enumerate([SECRET, "Kept"])]
    model, middleware = ScriptedModel([writes[0], "OK", writes[1], "OK"]), [JournalMiddleware(memory, window=50_000)]
    graph = create_deep_agent(model, middleware=middleware, checkpointer=memory.checkpointer)
    for message in (SAID, HumanMessage("Another")):
        graph.invoke({"messages": [message]}, config())
    memory.erase("u", source=TURN)
    assert [file["content"] for file in graph.get_state(config()).values["files"].values()] == ["[erased]", "Kept"]
    assert places(folder) == set()


def test_erasing_a_copy_leaves_its_original_in_any_graph(memory):
    graph = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [("ai", "Hello")]})
    graph = graph.add_edge(START, "reply").compile(memory.checkpointer)
    graph.invoke({"messages": [("user", "Hi")]}, config())
    for name in ("first", "second"):
        memory.checkpointer.copy_thread("t", name)
    memory.erase("u", thread="first")
    assert texts(graph) == texts(graph, "second") == ["Hi", "Hello"]
    memory.erase("u", thread="t")
    assert texts(graph, "second") == ["[erased]"] * 2


def test_a_short_literal_is_not_found_in_a_random_id(memory):
    said = HumanMessage("No Fridays", id="0b9d3c1e-4711-4f0a-8d2b-5a6c7e8f9a0b")
    Agent(memory).say(said, calls(call("note_add", text="No Fridays", kind="constraint")))
    assert memory.erase("u", text="4711").counts == {}


def test_a_literal_is_found_escaped_and_in_names_and_is_reported_in_ids(folder, memory):
    literal = f"a\n\"b\" 'c' 密{SECRET}"
    agent = Agent(memory)
    for form in (repr({"key": literal}), json.dumps(json.dumps(literal))):
        agent.say(form)
    memory.erase("u", text=literal)
    assert places(folder) == set()
    agent.say("Hi", calls(call(f"get_{SECRET}")), to=config(SECRET))
    assert "ids that hold the text" in memory.erase("u", text=SECRET).out_of_reach[0]
    assert re.fullmatch(r"\w+", agent.graph.get_state(config(SECRET)).values["messages"][1].tool_calls[0]["name"])


def test_an_export_is_strict_json_and_loses_nothing_of_odd_values(memory):
    class State(TypedDict):
        odd: dict

    graph = StateGraph(State).add_node("idle", lambda _: {}).add_edge(START, "idle").compile(memory.checkpointer)
    graph.invoke({"odd": {"nan": float("nan"), "set": {1}, b"key": "kept", "array": np.arange(2_000)}}, config())
    records = [json.loads(line, parse_constant=pytest.fail) for line in memory.export("u")]
    (odd,) = [record["values"]["odd"] for record in records if "odd" in record.get("values", ())]
    assert odd == {"nan": "nan", "set": [1], "b'key'": "kept", "array": list(range(2_000))}


def test_a_literal_in_the_name_of_a_waiting_node_leaves_the_thread_able_to_resume(memory):
    graph = StateGraph(MessagesState).add_node("paris_desk", lambda arg: {"messages": [interrupt("?") + arg]})
    graph = graph.add_conditional_edges(START, lambda _: [Send("paris_desk", "paris")]).compile(memory.checkpointer)
    graph.invoke({"messages": []}, config())
    memory.erase("u", text="paris")
    graph.invoke(Command(resume="To "), config())
    assert texts(graph) == ["To [erased]"]


def test_a_reply_that_is_being_written_with_an_erased_fact_in_view_is_reported(open_memory):
    memory = open_memory(model=side_model())
    agent = Agent(memory)
    agent.say(SAID)
    erase = lambda _: " ".join(memory.erase("u", source=TURN).out_of_reach)  # noqa: E731
    assert "1 unfinished turn" in agent.say("Who lives in what place?", erase, to=config("other"))["messages"][-1].text


@pytest.fixture
def after_tool(monkeypatch):
    """Calls a function when one of our tools has read its data, and before its result is stored."""

    def patch(name, then):
        handler, description = specs._TOOLS[name]
        monkeypatch.setitem(specs._TOOLS, name, (lambda call: (handler(call), then())[0], description))

    return patch


@pytest.mark.parametrize(
    ("name", "chosen", "few", "checkpointer"),
    [
        ("memory_search", {"source": TURN}, 50, "ours"),
        ("memory_search", {"thread": "t"}, 0, "ours"),
        ("memory_search", {"text": SECRET}, 50, "ours"),
        ("history_search", {"source": TURN}, 0, "ours"),
        ("history_search", {"thread": "t"}, 50, "ours"),
        ("history_search", {"source": TURN}, 50, "another"),
    ],
)
def test_a_tool_result_that_is_stored_after_an_erasure_lacks_the_text(
    location, memory, monkeypatch, after_tool, name, chosen, few, checkpointer
):
    monkeypatch.setattr(holdings, "FEW", few)
    after_tool(name, lambda: memory.erase("u", **chosen))
    agent = Agent(memory, checkpointer="ours" if checkpointer == "ours" else InMemorySaver())
    agent.say(SAID)
    search = call(name, query="live", **({"scope": "threads"} if name == "history_search" else {}))
    agent.say("Look it up", calls(search, call("fetch", label="kept")), "Done", to=config("other"))
    stored = [message.text for message in memory.history("other")]
    assert places(location) == set() and SECRET not in agent.seen
    assert stored[2] == "[erased]" and "kept" in stored[3] and stored[4] == "Done"


def test_a_late_tool_result_stays_if_it_quotes_nothing_that_was_erased(folder, memory, after_tool):
    after_tool("history_search", lambda: memory.erase("u", source=TURN))
    agent = Agent(memory)
    agent.say(SAID)
    agent.say("I row on Sundays", to=config("rowing"))
    agent.use("history_search", query="Sundays", scope="threads", to=config("other"))
    assert "I row on Sundays" in texts(agent.graph, "other")[2] and places(folder) == set()


def test_a_shared_fact_that_is_erased_during_a_search_is_not_stored(folder, memory, monkeypatch):
    shared, fitting = memory.facts("acme"), MemoryToolCall.fitting
    fact = shared.add(f"The door code is {SECRET}")
    monkeypatch.setattr(MemoryToolCall, "fitting", lambda *args: (memory.erase("acme", fact=fact), fitting(*args))[1])
    Agent(memory, shared=[shared], recall=RecallPolicy(profile=0)).use("memory_search", query="door code")
    assert places(folder) == set()
