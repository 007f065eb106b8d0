"""`memory_forget` drops what was meant, and keeps what stood beside it."""

import json

import pytest
from langchain_core.messages import HumanMessage

from langgraph_memory import ExtractionPolicy, Source
from langgraph_memory.erasure.export import restore_user
from langgraph_memory.memory import parts_of
from tests.agents import Agent, call, calls, config

SAID = "I take warfarin. I owe my brother money. It is a lot. I keep bees."
REST = "I take warfarin. I keep bees."


def texts(memory, user="u"):
    return [fact.text for fact in memory.facts(user).list()]


def forget(agent, memory, request, **args):
    ids = [memory.facts("u").list()[0].id]
    agent.say(request, calls(call("memory_forget", ids=ids, **args)), to=config("asking"))


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize(
    ("request_", "args"),
    [
        ("Forget about the money that I owe", {}),
        ("Forget the money, but keep the warfarin and the bees", {}),
        ("Forget my debts", {"words": "I owe my brother money"}),
    ],
)
def test_the_rest_of_the_message_stays(memory, location, how, request_, args):
    agent = Agent(memory, forget=how)
    agent.say(SAID)
    forget(agent, memory, request_, **args)
    assert texts(memory) == [REST]
    agent.say(
        "Do I take warfarin, or owe anyone?",
        calls(call("history_search", query="brother", scope="threads")),
        to=config("new"),
    )
    assert "I take warfarin" in agent.seen and "brother money" not in agent.seen
    assert how == "revoke" or "It is a lot" not in "".join(memory.export("u"))


def test_a_clause_is_forgotten_and_then_another(memory):
    agent = Agent(memory)
    agent.say("I take warfarin and I owe money, and my dog is deaf")
    forget(agent, memory, "Forget the money")
    forget(agent, memory, "Forget the dog")
    assert texts(memory) == ["I take warfarin."]


def test_the_rest_survives_an_export_and_goes_with_its_turn(memory):
    agent = Agent(memory)
    agent.say(HumanMessage(SAID, id="said"))
    forget(agent, memory, "Forget the money")
    records = [record for record in map(json.loads, memory.export("u")) if "thread" not in record]
    for user in ("u", "copy"):
        restore_user(parts_of(memory).db, records, user)
        assert texts(memory, user) == [REST]
    memory.facts("u").revoke(Source("t", "said"))
    assert texts(memory) == []


def test_another_extracted_fact_of_the_turn_stays(open_memory):
    found = ["Lives in Leeds", "Takes warfarin"]
    policy = ExtractionPolicy(extractor=lambda *given: found if "warfarin" in str(given) else [])
    memory = open_memory(extraction=policy)
    agent = Agent(memory)
    agent.say("I live in Leeds and take warfarin")
    memory.drain()
    assert texts(memory) == found
    forget(agent, memory, "Forget Leeds")
    assert texts(memory) == ["Takes warfarin"]


def test_forgetting_a_saved_fact_cuts_it_from_the_message_too(memory):
    agent = Agent(memory)
    agent.say(SAID, calls(call("memory_save", text="Owes their brother money", quote="I owe my brother money")))
    forget(agent, memory, "Forget that")
    assert texts(memory) == [REST]


@pytest.mark.parametrize(
    ("request_", "left"),
    [
        ("I want you to forget my diagnosis", ["I want a window seat."]),
        ("I want you to forget the asthma", ["I want a window seat."]),
        ("Keep the window seat but forget the asthma", ["I want a window seat."]),
        ("Forget the asthma, but do not forget the window seat", ["I want a window seat."]),
    ],
)
def test_the_words_around_a_request_choose_no_sentence(memory, request_, left):
    agent = Agent(memory)
    agent.say("I have asthma. I want a window seat.")
    forget(agent, memory, request_)
    assert texts(memory) == left
