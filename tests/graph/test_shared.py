"""Facts of other scopes that an agent may read."""

import pytest

from langgraph_memory import AgentMemory, AgentMemoryError, MemoryRetriever
from tests.agents import Agent, call, calls, config


@pytest.fixture
def acme(memory):
    facts = memory.facts("acme")
    facts.add("Always quote prices in euros", pinned=True)
    facts.add("Refunds are given within zq30 days", source="policy")
    memory.facts("u").add("Asked about refunds for order 7")
    return facts


def test_they_are_recalled_and_searched_with_the_users_own_and_never_written(memory, kind, acme):
    agent, epoch = Agent(memory, kind, shared=[acme]), acme.epoch
    agent.say("How do refunds work?")
    assert all(text in agent.seen for text in ("shared: Always quote", "shared: Refunds are", "saved: Asked about"))
    found = agent.use("memory_search", query="refunds").text
    assert "shared: Refunds are" in found and "Asked about" in found
    policy = acme.list(source="policy")[0]
    for name, args in (
        ("memory_forget", {"ids": [policy.id]}),
        ("memory_save", {"text": "Go on", "replaces": [policy.id]}),
    ):
        assert "That fact is shared" in agent.use(name, **args).text
    assert acme.epoch == epoch


def test_an_agent_without_facts_of_a_user_still_has_them(memory, acme):
    agent = Agent(memory, facts=False, shared=[acme])
    agent.say(
        "How do refunds work?", calls(call("memory_search", query="refunds")), to={"configurable": {"thread_id": "t"}}
    )
    assert agent.seen.count("zq30") == 2 and "Asked about" not in agent.seen


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_one_that_is_withdrawn_leaves_every_users_next_prompt(location, memory, acme, how):
    agent = Agent(memory, shared=[acme])
    for user in ("u", "v"):
        agent.say("How do refunds work?", calls(call("memory_search", query="refunds")), to=config(user, user))
    acme.revoke("policy") if how == "revoke" else memory.erase("acme", source="policy")
    for user in ("u", "v"):
        assert ("zq30" in "".join(memory.export(user))) == (how == "revoke")
        agent.say("Again?", to=config(user, user))
        assert "zq30" not in agent.seen and "How do refunds work?" in agent.seen


def test_the_retriever_takes_them_too(memory, acme, tmp_path):
    found = MemoryRetriever(memory=memory, user="u", shared=[acme], k=2).invoke("refunds")
    assert sorted((each.page_content[:5], each.metadata.get("shared")) for each in found) == [
        ("Asked", None),
        ("Refun", True),
    ]
    with pytest.raises(AgentMemoryError, match="same memory"):
        Agent(memory, shared=[AgentMemory(tmp_path / "other").facts("acme")])
