"""A run that is refused for its user neither reads the thread nor leaves anything in it."""

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from langgraph_memory import AgentMemoryError, JournalSaver, MemoryState
from tests.agents import Agent, call, calls, config

INTRUSION = {"messages": [("user", "I keep MARK2X at home")]}


def read_account(config):
    return config["configurable"]["account"]


def account(name, **more):
    return {"configurable": {"thread_id": "t", "account": name, **more}}


def refusal(graph, to, given=INTRUSION, **options):
    """The code of the error that a run raises before it streams anything."""
    with pytest.raises(AgentMemoryError) as raised:
        next(graph.stream(given, to, stream_mode="values", **options))
    return raised.value.code


def exported(memory, user):
    return "".join(memory.export(user))


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_the_user_option_is_applied_before_the_thread_is_read(memory, location, kind, durability):
    agent = Agent(memory, kind, user=read_account)
    agent.say("I keep MARK1X at home", to=account("ines"))
    for intruder in (account("omar"), account("omar", user_id="ines")):
        assert refusal(agent.graph, intruder, durability=durability) == "foreign_thread"
    agent.say("Hello", to=account("ines"))
    assert "MARK2X" not in agent.seen + exported(memory, "ines")


async def test_every_way_of_reading_applies_the_user_option(memory, kind):
    graph = Agent(memory, kind, user=read_account).graph
    await graph.ainvoke({"messages": ["Mine"]}, account("ines"))
    omar = account("omar")
    for read in (graph.aget_state(omar), anext(graph.aget_state_history(omar)), anext(graph.astream(INTRUSION, omar))):
        with pytest.raises(AgentMemoryError, match="another user"):
            await read
    for read in (graph.get_state, memory.checkpointer.get_tuple, lambda to: graph.update_state(to, INTRUSION)):
        with pytest.raises(AgentMemoryError, match="another user"):
            read(omar)
    assert graph.get_state({"configurable": {"thread_id": "t"}}).values["messages"][0].text == "Mine"


def test_another_agents_rule_opens_no_thread(memory, kind):
    room = Agent(memory, kind, user="room")
    personal = Agent(memory, kind)
    for member in ("ines", "omar"):
        room.say(f"I am {member}", to=config("t", member))
    assert len(memory.facts("room").list()) == 2
    assert refusal(personal.graph, config("t", "omar")) == "foreign_thread"
    personal.say("Mine", to=config("own", "ines"))
    assert refusal(room.graph, config("own", "omar")) == "foreign_thread"


def test_a_thread_has_its_owner_before_any_node_has_run(memory, location):
    graph = Agent(memory, user=read_account).graph
    graph.invoke({"messages": ["Mine"]}, account("ines"), interrupt_before="*")
    assert refusal(graph, account("omar")) == "foreign_thread"


def test_a_saver_of_its_own_applies_the_rule_of_a_nested_agent(memory, folder):
    inner = Agent(memory, user=read_account, checkpointer=None).graph
    with JournalSaver(folder) as saver:
        for name, node in {"subgraph": inner, "function": lambda state: inner.invoke(state)}.items():
            graph = StateGraph(MemoryState).add_node("inner", node).add_edge(START, "inner").compile(saver)
            for _ in range(2):
                graph.invoke({"messages": ["Mine"]}, account("ines", thread_id=name))
            assert refusal(graph, account("omar", thread_id=name)) == "foreign_thread"


def test_another_project_is_refused_before_the_thread_is_read(memory):
    agent = Agent(memory, project=read_account)
    agent.say("Mine", to=account("north", user_id="1"))
    assert refusal(agent.graph, account("south", user_id="1")) == "foreign_thread"


@pytest.mark.parametrize("nobody", [{}, {"user_id": None}, {"user_id": ""}])
@pytest.mark.parametrize("facts", [True, False])
def test_new_input_needs_a_user(memory, kind, nobody, facts):
    agent = Agent(memory, kind, facts=facts)
    agent.say("Mine")
    for given in (INTRUSION, Command(update=INTRUSION)):
        assert refusal(agent.graph, {"configurable": {"thread_id": "t", **nobody}}, given) == "missing_user"
    assert "MARK2X" not in exported(memory, "u")


@pytest.mark.parametrize("name", [None, ""])
def test_a_user_function_that_names_nobody_is_refused(memory, name):
    agent = Agent(memory, user=read_account)
    assert refusal(agent.graph, account(name)) == "missing_user"
    agent.say("Mine", to=account("ines"))
    assert refusal(agent.graph, account(name)) == "missing_user" and "MARK2X" not in agent.seen


def test_new_input_needs_a_user_with_another_checkpointer(memory, kind):
    agent = Agent(memory, kind, checkpointer=InMemorySaver())
    agent.say("Mine")
    with pytest.raises(AgentMemoryError) as raised:
        agent.graph.invoke(INTRUSION, config(user=None))
    assert raised.value.code == "missing_user" and len(agent.prompts) == 1


@pytest.mark.parametrize("nested", [False, True])
def test_resuming_needs_no_user(memory, kind, nested):
    @tool
    def confirm() -> str:
        """Ask the user."""
        return interrupt("Sure?")

    agent = Agent(memory, kind, tools=[confirm], checkpointer=None if nested else "ours")
    if nested:
        outer = StateGraph(MemoryState).add_node("inner", agent.graph).add_edge(START, "inner")
        agent.graph = outer.compile(memory.checkpointer)
    agent.say("I keep bees", calls(call("confirm")), "Done")
    assert agent.graph.invoke(Command(resume="yes"), config(user=None))["messages"][-1].text == "Done"
    assert [fact.text for fact in memory.facts("u").list()] == ["I keep bees"]


async def test_an_update_with_no_user_cannot_speak_for_the_owner(memory, kind):
    agent = Agent(memory, kind)
    agent.say("Hello")
    nobody = {"configurable": {"thread_id": "t"}}
    for update in (INTRUSION, {"messages": "I keep MARK2X at home"}):
        with pytest.raises(AgentMemoryError, match="whose it is"):
            agent.graph.update_state(nobody, update, as_node=START)
        with pytest.raises(AgentMemoryError, match="whose it is"):
            await agent.graph.aupdate_state(nobody, update, as_node=START)
    agent.graph.update_state(nobody, {"messages": [("assistant", "Welcome")]}, as_node="model")
    agent.graph.invoke(None, nobody)
    assert agent.graph.get_state(nobody).values["messages"][-1].text == "Welcome"
    assert "MARK2X" not in exported(memory, "u")
