"""Options that are functions of the config, and options of the wrong type."""

import pytest

from langgraph_memory import CompactionPolicy, InvalidInputError, JournalMiddleware, NotesPolicy, RecallPolicy
from tests.agents import Agent, config


def setting(thread, **values):
    return {"configurable": {**config(thread)["configurable"], **values}}


def test_a_facts_function_decides_for_each_run(memory, kind):
    agent = Agent(memory, kind, facts=lambda config: config["configurable"]["remember"])
    agent.say("I am allergic to celery", to=setting("a", remember=True))
    agent.say("I am allergic to mustard", to=setting("b", remember=False))
    assert "celery" not in agent.seen
    assert "celery" not in agent.use("memory_search", setting("b", remember=False), query="celery").text
    assert agent.use("memory_save", setting("b", remember=False), text="Go on.").status == "error"
    agent.say("What am I allergic to?", to=setting("c", remember=True))
    assert "celery" in agent.seen and "mustard" not in agent.seen


def test_a_shared_function_gives_each_tenant_its_own_facts(memory, kind):
    for tenant, days in (("north", "eleven"), ("south", "ninety")):
        memory.facts(tenant).add(f"Refunds take {days} days")
    agent = Agent(memory, kind, shared=lambda config: [memory.facts(config["configurable"]["tenant"])])
    for tenant, own, other in (("north", "eleven", "ninety"), ("south", "ninety", "eleven")):
        agent.say("How many days do refunds take?", to=setting(tenant, tenant=tenant))
        assert own in agent.seen and other not in agent.seen


def test_a_function_that_raises_gives_no_facts_and_costs_no_reply(memory):
    memory.facts("u").add("Is allergic to celery", pinned=True)
    agent = Agent(memory, facts=lambda config: config["missing"])
    assert agent.say("Hello")["messages"][-1].text == "OK"
    assert "celery" not in agent.seen and agent.count("fallback", "facts")


@pytest.mark.parametrize("option", ["facts", "shared"])
def test_a_function_that_returns_the_wrong_type_is_refused(memory, option):
    with pytest.raises(InvalidInputError, match=option):
        Agent(memory, **{option: lambda config: "no"}).say("Hello")


async def decide(config):
    return False


@pytest.mark.parametrize(
    "options",
    [
        {"facts": "no"},
        {"facts": decide},
        {"agent_facts": lambda config: False},
        {"user": ["ana"]},
        {"user": decide},
        {"project": None},
        {"agent": lambda config: "clerk"},
        {"window": True},
        {"capture": 0},
        {"messages_key": None},
        {"on_event": decide},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_of_the_wrong_type_is_refused(memory, options):
    with pytest.raises(InvalidInputError, match=next(iter(options))):
        JournalMiddleware(memory, **options)


@pytest.mark.parametrize(
    ("policy", "flag"), [(CompactionPolicy, "evict"), (NotesPolicy, "background"), (RecallPolicy, "threads")]
)
def test_a_policys_flag_must_be_a_bool(policy, flag):
    with pytest.raises(InvalidInputError, match=flag):
        policy(**{flag: "false"})
