"""What was deleted, paused, refused or edited is in no recall and no tool's result."""

import json
import re

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langgraph_memory import JournalMiddleware, MemoryRetriever
from langgraph_memory.erasure.export import restore_user
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, call, calls, config, fork_point

SAID = "My locker is in the Quillon wing."
ECHO = "Your locker in the Quillon wing is near the stairs."


def looks_everywhere(agent, thread="new"):
    """All that the model is shown when it asks about the locker in every way."""
    searches = calls(
        call("history_search", query="locker wing", scope="threads"),
        call("history_read", id="said"),
        call("memory_search", query="locker wing"),
    )
    agent.say("What did you say about which wing my locker is in?", searches, to=config(thread))
    return agent.seen


def tell(agent):
    agent.say(HumanMessage(SAID, id="said"), ECHO)
    agent.say("Thanks", "Remember, the locker is in the Quillon wing.")
    agent.say("I row on Sundays", "Rowing is good for the back.")


def texts(memory):
    return [fact.text for fact in memory.facts("u").list()]


def test_what_nothing_hides_is_found(memory):
    tell(agent := Agent(memory))
    assert SAID in (seen := looks_everywhere(agent)) and ECHO in seen


@pytest.mark.parametrize("how", ["refused", "deleted", "disabled"])
def test_a_turn_and_its_echoes_are_hidden_and_the_others_are_not(memory, location, kind, how):
    tell(Agent(memory, kind, capture=lambda message: how != "refused" or "locker" not in message.text))
    facts = memory.facts("u")
    for fact in facts.list(contains="Quillon"):
        if how == "deleted":
            facts.delete(fact.id, version=fact.version)
        else:
            facts.set_state(fact.id, "disabled", version=fact.version)
    assert "Quillon" not in looks_everywhere(Agent(memory, kind))
    assert "I row on Sundays" in [hit.text for hit in memory.history("new").search("row", scope="threads")]
    assert memory.history("t").search("Quillon")


def test_a_result_in_view_is_withdrawn_when_its_fact_is_deleted(memory):
    tell(agent := Agent(memory))
    assert "Quillon" in agent.use("history_search", config("new"), query="locker", scope="threads").text
    (fact,) = memory.facts("u").list(contains="Quillon")
    memory.facts("u").delete(fact.id, version=fact.version)
    agent.say("Hello", to=config("new"))
    assert "Quillon" not in agent.seen


def test_a_reply_that_repeats_a_secret_is_not_shown_elsewhere(memory):
    agent = Agent(memory)
    agent.say("My locker will not open", "What is the PIN of the locker?")
    agent.say("7731", "Try 7731 on the locker in the east wing again.")
    assert "7731" not in looks_everywhere(agent)


@pytest.mark.parametrize("how", ["revoke", "erase", "delete"])
def test_a_reply_that_repeats_an_excerpt_goes_with_its_source(memory, location, how):
    agent = Agent(memory)
    agent.say("I need a locker", "Take a locker in the Quillon wing.", to=config("first"))
    for thread in ("second", "third"):
        search = calls(call("history_search", query="locker wing", scope="threads"))
        state = agent.say("Where was it?", search, "The locker was in the Quillon wing.", to=config(thread))
    if how == "revoke":
        memory.facts("u").revoke("first")
    elif how == "erase":
        assert ("third", state["messages"][-1].id) in memory.erase("u", thread="first").later_replies
    else:
        (fact,) = memory.facts("u").list(contains="need a locker")
        memory.facts("u").delete(fact.id, version=fact.version)
    assert "Quillon" not in looks_everywhere(agent)


@pytest.mark.parametrize("order", [1, -1], ids=["refused first", "captured first"])
def test_what_one_agent_refuses_no_other_keeps(memory, location, order):
    refusing = JournalMiddleware(memory, window=8_000, agent="strict", capture=lambda said: "locker" not in said.text)
    other = JournalMiddleware(memory, window=8_000, agent="other")
    agents = [(name, create_agent(ScriptedModel(), middleware=[own])) for name, own in (("a", refusing), ("b", other))]
    graph = StateGraph(MessagesState).add_sequence(agents[::order]).add_edge(START, agents[::order][0][0])
    for text in (SAID, "I keep bees"):
        graph.compile(checkpointer=memory.checkpointer).invoke({"messages": [text]}, config())
    assert texts(memory) == ["I keep bees"]


class TestOffTheRecord:
    def test_it_binds_agents_with_other_facts(self, memory):
        Agent(memory, agent="own", agent_facts=True).say(HumanMessage(f"Off the record: {SAID}", id="said"), ECHO)
        assert "Quillon" not in looks_everywhere(Agent(memory))

    @pytest.mark.parametrize("said", [f"Off the record: {SAID}", f"{SAID} Don't save that."])
    def test_the_turn_stays_in_its_thread_and_the_one_before_is_kept(self, memory, kind, said):
        agent = Agent(memory, kind)
        agent.say("I row on Sundays")
        agent.say(HumanMessage(said, id="said"), calls(call("memory_save", text=SAID, quote=SAID)), ECHO)
        agent.say("I keep bees")
        assert SAID in agent.seen and texts(memory) == ["I row on Sundays", "I keep bees"]
        assert "Quillon" not in looks_everywhere(agent)

    def test_a_bare_request_withdraws_the_turn_before(self, memory, location, kind):
        agent = Agent(memory, kind)
        agent.say("I row on Sundays")
        agent.say(HumanMessage(SAID, id="said"), ECHO)
        agent.say("Please don't save that.")
        assert texts(memory) == ["I row on Sundays"] and "Quillon" not in looks_everywhere(agent)


class TestPausing:
    def test_a_paused_run_reads_nothing(self, memory, location, kind):
        tell(agent := Agent(memory, kind))
        assert "Quillon" in looks_everywhere(agent)
        memory.facts("u").set_paused(True)
        assert memory.facts("u").paused and not memory.facts("other").paused
        assert "Quillon" not in looks_everywhere(agent) + looks_everywhere(agent, "newer")
        assert MemoryRetriever(memory=memory, user="u").invoke("locker") == []
        assert memory.facts("u").search("locker")
        memory.facts("u").set_paused(False)
        assert "Quillon" in looks_everywhere(agent)

    def test_a_paused_turn_is_never_recalled_even_if_its_run_failed(self, memory, location, kind):
        agent = Agent(memory, kind)
        memory.facts("u").set_paused(True)
        agent.say(HumanMessage(SAID, id="said"), calls(call("memory_save", text=SAID, quote=SAID)), ECHO)
        with pytest.raises(ZeroDivisionError):
            agent.say("The Quillon locker is blue", lambda prompt: 1 / 0)
        memory.facts("u").set_paused(False)
        agent.say("I row on Sundays")
        assert SAID in agent.seen and texts(memory) == ["I row on Sundays"]
        assert "Quillon" not in looks_everywhere(agent)

    def test_a_projects_pause_covers_its_agents(self, memory, location):
        agent = Agent(memory, agent="own", agent_facts=True)
        tell(agent)
        memory.facts("u").set_paused(True)
        agent.say("I keep bees")
        own = memory.facts("u", agent="own")
        assert own.paused and not own.list(contains="bees") and "Quillon" not in looks_everywhere(agent)

    def test_an_agent_that_joins_during_a_pause_hides_no_older_turn(self, memory):
        tell(Agent(memory))
        memory.facts("u").set_paused(True)
        Agent(memory, agent="late").say("I keep bees")
        memory.facts("u").set_paused(False)
        assert ECHO in looks_everywhere(Agent(memory))

    async def test_a_paused_shared_scope_is_not_read(self, memory):
        school = memory.facts("school")
        school.add("Lockers are in the Quillon wing")
        await school.aset_paused(True)
        assert await school.apaused() and "Quillon" not in looks_everywhere(Agent(memory, shared=[school]))

    def test_a_pause_is_restored_with_an_export(self, memory, location):
        memory.facts("u").set_paused(True)
        restore_user(parts_of(memory).db, list(map(json.loads, memory.export("u"))), "copy")
        assert memory.facts("copy").paused

    def test_a_turn_without_facts_is_not_recalled(self, memory):
        tell(Agent(memory, facts=lambda config: False))
        assert "Quillon" not in looks_everywhere(Agent(memory))


class TestEditing:
    NEW = "My locker is in the Harrow wing."

    @pytest.mark.parametrize("checkpointer", ["ours", InMemorySaver], ids=["ours", "other"])
    def test_a_fork_replaces_a_message_until_its_branch_is_taken_up_again(self, memory, kind, checkpointer):
        agent = Agent(memory, kind, checkpointer=checkpointer if checkpointer == "ours" else checkpointer())
        agent.say("I row on Sundays")
        before = fork_point(agent.graph, config())
        agent.say(SAID, ECHO)
        first_branch = fork_point(agent.graph, config())
        agent.say(self.NEW, to=before)
        assert "Quillon" not in agent.seen and texts(memory) == ["I row on Sundays", self.NEW]
        agent.say("I keep bees", to=first_branch)
        assert "Harrow" not in agent.seen and texts(memory) == ["I row on Sundays", SAID, "I keep bees"]

    def test_the_first_message_can_be_edited(self, memory):
        agent = Agent(memory)
        agent.say(SAID)
        start = list(agent.graph.get_state_history(config()))[-1].config["configurable"]
        agent.say(self.NEW, to={"configurable": {**start, "user_id": "u"}})
        assert texts(memory) == [self.NEW]

    def test_an_edit_by_id_replaces_the_message_and_hides_its_reply(self, memory, location, kind):
        agent = Agent(memory, kind)
        agent.say(HumanMessage(SAID, id="said"), ECHO)
        agent.say(HumanMessage(self.NEW, id="said"))
        assert "Quillon" not in (seen := looks_everywhere(agent)) and "Harrow" in seen
        agent.say(HumanMessage(SAID, id="said"))
        assert SAID in texts(memory) and self.NEW not in texts(memory)

    @pytest.mark.parametrize("removed", ["said", REMOVE_ALL_MESSAGES, "pruned"])
    def test_trimming_is_no_retraction(self, memory, kind, removed):
        agent = Agent(memory, kind)
        agent.say(HumanMessage(SAID, id="said"))
        if removed == "pruned":
            memory.checkpointer.prune(["t"], strategy="delete")
        trimming = [] if removed == "pruned" else [RemoveMessage(removed)]
        agent.graph.invoke({"messages": [*trimming, HumanMessage("I keep bees")]}, config())
        assert texts(memory) == [SAID, "I keep bees"]

    def test_a_client_that_sends_only_its_latest_message_edits_nothing(self, memory):
        agent = Agent(memory, checkpointer=None)
        agent.say(SAID)
        agent.say("I keep bees")
        assert texts(memory) == [SAID, "I keep bees"]


@pytest.mark.parametrize("said", ["Please remember: I don't eat meat.", "Note that I don't keep a car"])
def test_what_the_user_does_not_do_is_no_request_for_privacy(memory, said):
    agent = Agent(memory)
    agent.say("I live in Porto.")
    agent.say(said)
    assert [fact.text for fact in memory.facts("u").list()] == ["I live in Porto.", said]


class TestAValueFromAHiddenTurn:
    SAID = "My salary at the shipyard went up to 91,500 after the spring review, so what can I afford?"

    @staticmethod
    def refusing(memory):
        return Agent(memory, capture=lambda message: "salary" not in message.text)

    @pytest.mark.parametrize("how", ["refused", "deleted", "revoked", "erased"])
    def test_no_later_reply_shows_it_elsewhere(self, memory, location, how):
        agent = self.refusing(memory) if how == "refused" else Agent(memory)
        agent.say("Where can I swim?", "The shipyard lido has a locker for each swimmer.")
        agent.say(HumanMessage(self.SAID.replace(", so", ". So"), id="said"))
        agent.say("And a locker?", "On 91500 you can rent a locker in any wing.")
        agent.say("Is the shipyard far?", "The shipyard is beside the locker hall.")
        for fact in memory.facts("u").list(contains="salary"):
            if how == "deleted":
                memory.facts("u").delete(fact.id, version=fact.version)
            elif how == "revoked":
                memory.facts("u").revoke("t", "said")
            else:
                memory.erase("u", fact=fact)
        if how != "erased":
            agent.say("Really?", "Yes, 91 500 pays for a locker in the best wing.")
        seen = looks_everywhere(Agent(memory))
        assert not re.search(r"\b91 ?500\b", seen) and "lido" in seen

    @pytest.mark.parametrize("how", ["off the record", "deleted", "revoked", "erased", "text erased"])
    def test_nor_a_paraphrase_that_shares_no_word(self, memory, location, how):
        agent = Agent(memory)
        agent.say("Where can I swim?", "The lido has a locker for each swimmer.")
        agent.say(
            HumanMessage("Off the record: I am pregnant." if how == "off the record" else "I am pregnant.", id="said")
        )
        agent.say("I need a locker too", "With a baby on the way, take a low locker.")
        for fact in memory.facts("u").list(contains="pregnant"):
            if how == "deleted":
                memory.facts("u").delete(fact.id, version=fact.version)
            elif how == "revoked":
                memory.facts("u").revoke("t", "said")
            elif how == "erased":
                memory.erase("u", fact=fact)
            else:
                memory.erase("u", text="pregnant")
        seen = looks_everywhere(agent)
        assert "baby" not in seen and "lido" in seen and "I need a locker too" in seen

    def test_it_is_not_stored_with_the_answer_to_a_question(self, memory):
        agent = self.refusing(memory)
        agent.say(self.SAID, "Do you have any allergies, on 91,500?")
        agent.say("Yes, sesame")
        assert "91,500" not in (seen := looks_everywhere(agent)) and "any allergies" in seen

    def test_the_model_cannot_save_it_under_another_quote(self, memory):
        agent = self.refusing(memory)
        agent.say(self.SAID)
        agent.say("I keep bees", calls(call("memory_save", text="Earns 91500", quote="I keep bees")))
        assert [fact.text for fact in memory.facts("u").list(state=None)] == ["I keep bees"]

    @pytest.mark.parametrize("how", ["copy", "handoff"])
    def test_nor_does_a_reply_in_a_thread_that_inherited_the_turn(self, memory, location, how):
        agent = Agent(memory, capture=lambda message: "locker" not in message.text)
        agent.say(SAID)
        if how == "copy":
            memory.checkpointer.copy_thread("t", "heir")
        agent.say(
            "Where was it?", ECHO, to=config("heir") if how == "copy" else agent.controls.handoff(agent.graph, config())
        )
        assert "Quillon" not in looks_everywhere(agent)
