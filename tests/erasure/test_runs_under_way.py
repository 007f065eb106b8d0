"""No run that is under way during an erasure can bring the erased text back."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import RunControl

from langgraph_memory import JournalMiddleware, Source
from langgraph_memory.db import Database
from langgraph_memory.errors import ConflictError
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, call, calls, config, flat
from tests.erasure.test_erase import SECRET, places

SELECTORS = ["everything", "thread", "text", "turn", "conversation", "fact"]


class Interleaving:
    """Runs `action` just before the transaction with this number on a database. The first has the number 0."""

    def __init__(self, monkeypatch, db):
        self.number, self.action, self.has_acted = None, None, False
        self._counter, self._lock = itertools.count(), threading.Lock()
        transact = Database._transact

        def counted(database, *args, **options):
            if database is db and not database.in_transaction:
                with self._lock:
                    if next(self._counter) == self.number:
                        self.action()
                        self.has_acted = True
            return transact(database, *args, **options)

        monkeypatch.setattr(Database, "_transact", counted)

    def put(self, number, action):
        self.number, self.action, self.has_acted, self._counter = number, action, False, itertools.count()


@pytest.mark.parametrize("selector", SELECTORS)
def test_an_erasure_before_any_transaction_of_a_turn_leaves_no_trace(location, open_memory, monkeypatch, selector):
    memory, elsewhere = open_memory(), open_memory()
    assert not memory.users()  # Opening the database takes transactions of its own.
    interleaving = Interleaving(monkeypatch, memory._parts.db)
    seeded = random.Random(selector)

    @tool
    def keep(text: str) -> str:
        """Keep a text."""
        # Only these selectors reach back to whatever a tool has written before them.
        if interleaving.has_acted or selector in ("everything", "thread", "text"):
            memory.store.put(("kept",), user, {"text": text})
            memory.current_facts().add(text, source=thread if selector == "thread" else None)
        return "Kept."

    def reply(prompt):
        if prompt[-1].type == "tool":
            return f"So: {said}" if SECRET in flat(prompt) else "Done."
        if SECRET not in flat(prompt):
            return "Hello."
        return calls(call("keep", text=said), call("memory_search", query="boat"))

    def erase():
        chosen = {
            "everything": {"everything": True},
            "thread": {"thread": thread},
            "text": {"text": SECRET},
            "turn": {"source": Source(thread, "said")},
            "conversation": {"source": thread},
            "fact": {"fact": fact},
        }
        assert elsewhere.erase(user, **chosen[selector]).complete

    agent = create_agent(
        ScriptedModel(reply),
        [keep],
        middleware=[JournalMiddleware(memory, window=32_000)],
        checkpointer=memory.checkpointer,
    )
    said = f"My boat is called {SECRET}"
    # An erasure before the first transaction precedes the run, whose message is then a new one.
    for number in itertools.count(1):
        user, thread, fact = f"user-{number}", f"thread-{number}", None
        interleaving.put(None, None)
        if seeded.random() < 0.5:
            agent.invoke({"messages": ["Good morning"]}, config(thread, user))
        if selector == "fact":
            fact = memory.facts(user).add(said, pinned=True)
        request = HumanMessage("What is my boat called?" if fact else said, id="said")
        if selector != "turn" and seeded.random() < 0.5:
            request = ("user", request.text)
        interleaving.put(number, erase)
        agent.invoke({"messages": [request]}, config(thread, user), durability=seeded.choice(["async", "sync", "exit"]))
        memory.drain()
        was_overtaken = interleaving.has_acted
        interleaving.put(None, None)
        if not was_overtaken:
            erase()
            break
    assert number > 10
    assert places(location) == set(), [user for user in memory.users() if SECRET in "".join(memory.export(user))]


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("later", ["update_state", "turn", "delete_thread"])
def test_nothing_that_happens_to_the_thread_later_lifts_the_fence(location, memory, kind, later):
    slow, other = Agent(memory, kind), Agent(memory, kind)

    def meanwhile():
        memory.erase("u", everything=True)
        if later == "update_state":
            other.graph.update_state(config(), {"messages": [AIMessage("Erased.")]}, "model")
        elif later == "turn":
            other.say("Hello again", "Welcome")
        else:
            memory.checkpointer.delete_thread("t")

    slow.say(SECRET, lambda _: on_another_thread(meanwhile) or f"Noted: {SECRET}")
    assert places(location) == set()
    if later == "turn":
        assert [message.text for message in memory.history("t")] == ["Hello again", "Welcome"]


def plain_graph(node, checkpointer=None):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile(checkpointer=checkpointer)


@pytest.mark.parametrize("selector", [{"everything": True}, {"text": SECRET}, {"thread": "t"}])
def test_a_run_that_has_stored_nothing_yet_is_fenced(location, memory, selector):
    def node(state):
        memory.erase("u", **selector)
        return {"messages": [AIMessage(f"You said {SECRET}")]}

    plain_graph(node, memory.checkpointer).invoke({"messages": [SECRET]}, config(), durability="exit")
    assert places(location) == set()


def test_a_graph_with_no_checkpointer_cannot_write_back_what_it_read(folder, memory):
    memory.facts("u").add(SECRET)

    def node(state):
        facts = memory.current_facts()
        (fact,) = facts.list()
        memory.erase("u", text=SECRET)
        memory.store.put(("kept",), "copy", {"text": fact.text})
        with pytest.raises(ConflictError, match="erased during the run"):
            on_another_thread(lambda: facts.add(f"Again: {fact.text}"))
        facts.add("Likes tea")

    plain_graph(node).invoke({"messages": ["Hi"]}, config())
    assert places(folder) == set()
    assert [fact.text for fact in memory.facts("u").list()] == ["Likes tea"]


@pytest.mark.parametrize("selector", ["fact", "source", "everything"])
def test_a_fact_that_a_runs_own_code_has_read_cannot_be_written_back(location, memory, selector):
    fact = memory.facts("owner").add(SECRET, source="letter")

    def node(state):
        facts = memory.facts("owner")  # The config names no user.
        text = facts.search(SECRET)[0].fact.text
        memory.erase("owner", **{selector: {"fact": fact, "source": "letter", "everything": True}[selector]})
        with pytest.raises(ConflictError, match="erased during the run"):
            facts.add(f"Again: {text}")

    plain_graph(node, memory.checkpointer).invoke({"messages": ["Hi"]}, {"configurable": {"thread_id": "t"}})
    assert places(location) == set()


def test_a_run_whose_first_use_of_memory_is_a_write_is_fenced_and_the_next_run_is_not(location, memory):
    def node(state):
        if state["messages"][-1].text == SECRET:
            memory.erase("u", everything=True)
        memory.store.put(("kept",), "copy", {"text": state["messages"][-1].text})

    plain_graph(node, InMemorySaver()).invoke({"messages": [SECRET]}, config())
    assert places(location) == set()
    plain_graph(node, InMemorySaver()).invoke({"messages": ["Afresh"]}, config())
    assert memory.store.get(("kept",), "copy").value == {"text": "Afresh"}


@pytest.mark.parametrize("selector", [{"everything": True}, {"source": Source("t", "said")}])
def test_a_sub_agent_that_starts_after_the_erasure_is_behind_its_callers_fence(folder, memory, selector):
    inner = create_agent(ScriptedModel(f"I saw {SECRET}"), middleware=[JournalMiddleware(memory, window=8_000)])

    @tool
    def delegate(task: str) -> str:
        """Hand a task on."""
        memory.erase("u", **selector)
        return inner.invoke({"messages": [task]})["messages"][-1].text

    Agent(memory, tools=[delegate]).say(HumanMessage(SECRET, id="said"), calls(call("delegate", task=SECRET)))
    assert places(folder) == set()


def test_what_an_overtaken_run_left_in_another_checkpointer_is_not_stored_later(folder, memory):
    agent = Agent(memory, checkpointer=InMemorySaver())
    agent.say("Hi")
    agent.graph.update_state(config(), {"messages": [AIMessage(f"Late: {SECRET}")]}, "model")
    memory.erase("u", text=SECRET)
    agent.say("Again")
    assert places(folder) == set() and SECRET not in agent.seen


def test_erasing_another_turn_costs_a_run_nothing(memory, kind):
    @tool
    def tidy() -> str:
        """Erase the first turn, and save a fact."""
        memory.erase("u", source=Source("t", "first"))
        return memory.current_facts().add("Likes tea").text

    agent = Agent(memory, kind, tools=[tidy])
    agent.say(HumanMessage(SECRET, id="first"))
    agent.say("I keep bees", calls(call("tidy")), "Done")
    texts = [message.text for message in agent.graph.get_state(config()).values["messages"]]
    assert texts == ["[erased]", "[erased]", "I keep bees", "", "Likes tea", "Done"]
    assert {fact.text for fact in memory.facts("u").list()} == {"I keep bees", "Likes tea"}


@pytest.mark.parametrize("checkpointer", ["ours", None])
def test_runs_that_share_a_run_control_have_fences_of_their_own(memory, checkpointer):
    agent, control = Agent(memory, checkpointer=checkpointer), RunControl()
    agent.graph.invoke({"messages": ["I keep bees"]}, config(), control=control)
    memory.erase("u", everything=True)
    agent.graph.invoke({"messages": ["I keep goats"]}, config(), control=control)
    assert [fact.text for fact in memory.facts("u").list()] == ["I keep goats"]


async def test_a_node_with_a_timeout_is_behind_its_runs_fence(folder, memory):
    async def node(state):
        await memory.aerase("u", everything=True)
        await memory.store.aput(("kept",), "copy", {"text": SECRET})

    graph = StateGraph(MessagesState).add_node("node", node, timeout=60).add_edge(START, "node")
    await graph.compile(checkpointer=memory.checkpointer).ainvoke({"messages": [SECRET]}, config())
    assert places(folder) == set()
