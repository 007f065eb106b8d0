"""Forgetting one thing leaves what the same message said about health."""

import pytest

from tests.agents import Agent, call, calls


@pytest.mark.parametrize(
    ("said", "asked", "left"),
    [
        ("I live in Ghent and am allergic to sesame.", "Forget that I live in Ghent", ["I am allergic to sesame."]),
        ("I live in Ghent. I'm allergic to sesame.", "Forget my address", ["I'm allergic to sesame."]),
        ("I have asthma and am allergic to sesame.", "Forget my asthma", ["I am allergic to sesame."]),
        ("I have epilepsy. I want a seat by the door.", "Forget my diagnosis", []),
    ],
)
def test_health_goes_only_if_it_was_meant(memory, said, asked, left):
    agent = Agent(memory)
    agent.say(said)
    (fact,) = memory.facts("u").list()
    agent.say(asked, calls(call("memory_forget", ids=[fact.id])))
    assert [fact.text for fact in memory.facts("u").list()] == left
