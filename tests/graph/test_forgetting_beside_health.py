"""Forgetting one thing leaves what the same message said about health."""

import pytest

from tests.agents import Agent, call, calls


@pytest.mark.parametrize(
    ("said", "asked", "left"),
    [
        ("I live in Ghent and am allergic to sesame.", "Forget that I live in Ghent", ["I am allergic to sesame."]),
        ("I live in Ghent. I'm allergic to sesame.", "Forget my address", ["I'm allergic to sesame."]),
        ("I have asthma and am allergic to sesame.", "Forget my asthma", ["I am allergic to sesame."]),
        ("I have epilepsy. I want a seat by the door.", "Forget my diagnosis", ["I want a seat by the door."]),
        ("I have epilepsy. I'm allergic to sesame.", "Forget my diagnosis", ["I'm allergic to sesame."]),
        ("I have a slipped disc. I'm allergic to sesame.", "Forget my spine trouble", ["I'm allergic to sesame."]),
        ("I have asthma. I'm allergic to sesame.", "Forget that", ["I'm allergic to sesame."]),
        ("I have asthma. I'm allergic to sesame. I row.", "Forget my health details", ["I row."]),
        ("I live in Ghent. I'm allergic to sesame.", "Forget everything I told you", []),
    ],
)
def test_health_goes_only_if_it_was_meant(memory, said, asked, left):
    agent = Agent(memory)
    agent.say(said)
    (fact,) = memory.facts("u").list()
    agent.say(asked, calls(call("memory_forget", ids=[fact.id])))
    assert [fact.text for fact in memory.facts("u").list()] == left


@pytest.mark.parametrize("is_all_meant", [False, True])
def test_the_model_is_asked_which_of_several_statements_is_meant(memory, is_all_meant):
    agent = Agent(memory)
    said = "I live in a small flat in Ghent near the station. My daughter is Mia."
    agent.say(said)
    (fact,) = memory.facts("u").list()
    vague = calls(call("memory_forget", ids=[fact.id]))
    exact = calls(call("memory_forget", ids=[fact.id], words=said if is_all_meant else "I live in a small flat"))
    messages = agent.say("Forget my address", vague, exact)["messages"]
    assert "Nothing was forgotten yet" in messages[-4].text
    assert [fact.text for fact in memory.facts("u").list()] == ([] if is_all_meant else ["My daughter is Mia."])
