"""What was said during a pause is not saved after it."""

from tests.agents import Agent, call, calls


def test_a_paused_turn_is_saved_only_once_it_is_said_again(memory, kind):
    agent = Agent(memory, kind, capture=False)
    facts = memory.facts("u")
    facts.set_paused(True)
    agent.say("I love figs")
    facts.set_paused(False)
    assert "not saved" in agent.use("memory_save", text="Loves figs", quote="I love figs").text
    assert not facts.list(state=None)
    agent.say("I love figs", calls(call("memory_save", text="Loves figs", quote="I love figs")))
    assert [fact.text for fact in facts.list()] == ["Loves figs"]
