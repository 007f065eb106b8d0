"""Whose memory a run uses, and what a revocation in one scope reaches."""

from types import SimpleNamespace

import pytest
from langchain_core.messages import HumanMessage
from langgraph.graph import START, StateGraph

from langgraph_memory import AgentMemoryError, MemoryNodes, MemoryState
from tests.agents import Agent, config


def test_an_agents_revocation_reaches_only_that_agents_history(memory, location):
    shared, own = Agent(memory), Agent(memory, agent="other", agent_facts=True)
    shared.say("My quokka is called Bo", to=config("t1"))
    shared.say("Hello", to=config("t2"))
    own.say("Hello", to=config("t3"))

    def finding():
        return [name for name in ("t2", "t3") if memory.history(name).search("quokka", scope="threads")]

    assert memory.facts("u", agent="other").revoke("t1") == []
    assert finding() == ["t2"]
    assert "quokka" in shared.use("history_search", config("t2"), query="quokka", scope="threads").text
    assert own.use("history_search", config("t3"), query="quokka", scope="threads").text == "No matches."
    memory.facts("u").revoke("t1")
    assert finding() == []


@pytest.mark.parametrize("thread", [{"thread_id": "t"}, {}])
def test_a_plain_node_gets_the_facts_that_the_memory_nodes_use(memory, thread):
    nodes, seen = MemoryNodes(memory, project="shop", agent="clerk", agent_facts=True), []
    graph = StateGraph(MemoryState)
    look = [(name, lambda state: seen.append(repr(memory.current_facts()))) for name in ("before", "between", "after")]
    graph.add_sequence([look[0], ("recall", nodes.recall), look[1], ("remember", nodes.remember), look[2]])
    graph.add_edge(START, "before")
    graph.compile().invoke({"messages": ["I like tea"]}, {"configurable": {"user_id": "u", **thread}})
    assert seen == [repr(memory.facts("u", "shop", "clerk"))] * 3
    assert memory.facts("u", "shop", "clerk").list()


def test_a_graph_without_memory_nodes_gets_the_default_project(memory):
    nodes, seen = MemoryNodes(memory, project="shop"), []
    graph = StateGraph(dict).add_node("look", lambda state: seen.append(repr(memory.current_facts())))
    graph.add_edge(START, "look").compile().invoke({}, config())
    assert nodes and seen == [repr(memory.facts("u"))]


def run_as(node, authenticated):
    graph = StateGraph(MemoryState).add_node("node", node).add_edge(START, "node").compile()
    given = {"thread_id": "t", "user_id": "victim", "langgraph_auth_user": SimpleNamespace(identity=authenticated)}
    graph.invoke({"messages": [HumanMessage("I like tea")]}, {"configurable": given})


def test_the_authenticated_user_outranks_the_one_that_the_caller_names(memory):
    run_as(MemoryNodes(memory).remember, "mallory")
    assert memory.facts("mallory").list() and not memory.facts("victim").list()


def test_a_node_whose_runtime_is_missing_fails_and_does_not_trust_the_caller(memory):
    nodes = MemoryNodes(memory)

    def renamed(state, config):
        configurable = {key.replace("_runtime", "_elsewhere"): value for key, value in config["configurable"].items()}
        return nodes.remember(state, {**config, "configurable": configurable})

    with pytest.raises(AgentMemoryError) as raised:
        run_as(renamed, "mallory")
    assert raised.value.code == "langgraph_changed" and not memory.facts("victim").list()
