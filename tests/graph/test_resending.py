"""Messages that come again: a transcript with no thread id, and a new message under an erased id."""

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_memory import ExtractionPolicy
from tests.agents import Agent, config

NO_THREAD = {"configurable": {"user_id": "u"}}


class Client:
    """Keeps a conversation as plain text, and sends its last `window` messages, or all, with each turn."""

    def __init__(self, agent, window=0, to=NO_THREAD):
        self.agent = agent
        self.window = window
        self.to = to
        self.transcript = []

    def say(self, text, reply="OK"):
        self.agent.replies = [reply]
        self.transcript.append({"role": "user", "content": text})
        self.agent.graph.invoke({"messages": self.transcript[-self.window :]}, self.to)
        self.transcript.append({"role": "assistant", "content": reply})


def test_each_turn_is_captured_once_although_conversations_open_alike(open_memory, kind):
    extracted = []

    def extract(turns, *_):
        extracted.append(str(turns))
        return []

    memory = open_memory(extraction=ExtractionPolicy(extractor=extract))
    agent = Agent(memory, kind, checkpointer=None)
    clients = [Client(agent), Client(agent)]
    for turn in range(4):
        for number, client in enumerate(clients):
            client.say(f"I own boat {number} of fleet {turn}" if turn else "I sail on Sundays")
    memory.drain()
    assert len(extracted) == 8 and len(memory.threads("u")) == 2


@pytest.mark.parametrize("how", ["delete", "fact", "text", "everything"])
def test_a_transcript_brings_nothing_back(memory, location, how):
    client = Client(Agent(memory, checkpointer=None))
    client.say("I sail on Sundays")
    client.say("I have gout", "Gout can hurt. I am sorry about the gout.")
    (fact,) = memory.facts("u").list(contains="gout")
    if how == "delete":
        memory.facts("u").delete(fact.id, version=fact.version)
    else:
        memory.erase("u", **{how: {"fact": fact, "text": "gout", "everything": True}[how]})
    for text in ("I keep bees", "I keep goats"):
        client.say(text)
        assert text in client.agent.seen and (how == "delete" or "gout" not in client.agent.seen)
    assert not memory.facts("u").list(contains="gout") and memory.facts("u").list(contains="goats")
    assert how == "delete" or "gout" not in "".join(memory.export("u"))


THREAD_OR_NONE = pytest.mark.parametrize("to", [NO_THREAD, config()], ids=["no thread", "thread"])


@THREAD_OR_NONE
@pytest.mark.parametrize("window", [2, 3, 6])
def test_a_sliding_window_has_each_turn_captured_once(open_memory, kind, to, window):
    extracted = []
    memory = open_memory(extraction=ExtractionPolicy(extractor=lambda turns, *_: extracted.append(turns) or []))
    client = Client(Agent(memory, kind, checkpointer=None), window, to)
    pets = ["cat", "dog", "cat", "cat", "hen", "cat", "dog"]
    for number, pet in enumerate(pets):
        client.say(f"I got another {pet}", f"That makes {number + 1}")
    memory.drain()
    assert len(extracted) == len(pets) and len(memory.threads("u")) == 1


@THREAD_OR_NONE
@pytest.mark.parametrize(("how", "window"), [("delete", 5), ("fact", 4), ("text", 5), ("everything", 4), ("fact", 0)])
def test_a_sliding_window_brings_nothing_back(memory, location, to, window, how):
    client = Client(Agent(memory, checkpointer=None), window, to)
    for text in ("I sail on Sundays", "I row on Mondays", "I swim on Fridays"):
        client.say(text)
    client.say("I have gout", "Gout can hurt. I am sorry about the gout.")
    (fact,) = memory.facts("u").list(contains="gout")
    if how == "delete":
        memory.facts("u").delete(fact.id, version=fact.version)
    else:
        memory.erase("u", **{how: {"fact": fact, "text": "gout", "everything": True}[how]})
    for text in ("I keep bees", "I keep goats", "I keep hens"):
        client.say(text)
        assert text in client.agent.seen and (how == "delete" or "gout" not in client.agent.seen)
    assert not memory.facts("u").list(contains="gout") and len(memory.facts("u").list(contains="I keep")) == 3
    assert how == "delete" or "gout" not in "".join(memory.export("u"))
    client.say("I have gout")
    assert memory.facts("u").list(contains="gout")


@THREAD_OR_NONE
def test_a_reply_that_was_erased_alone_stays_erased(memory, to):
    client = Client(Agent(memory, checkpointer=None), 4, to)
    client.say("I need a locker", "Take the one in the Quillon wing")
    memory.erase("u", text="Quillon")
    for text in ("I keep bees", "I keep goats"):
        client.say(text)
        assert "Quillon" not in client.agent.seen + "".join(memory.export("u"))


@THREAD_OR_NONE
def test_a_pause_covers_only_its_own_turns_of_a_window(memory, to):
    client = Client(Agent(memory, checkpointer=None), 5, to)
    for text in ("I sail on Sundays", "I row on Mondays", "I swim on Fridays"):
        client.say(text)
    memory.facts("u").set_paused(True)
    client.say("I have gout")
    memory.facts("u").set_paused(False)
    client.say("I keep bees")
    assert not memory.facts("u").list(contains="gout")
    assert "I swim on Fridays" in Agent(memory).use("history_search", config("new"), query="swim", scope="threads").text


@THREAD_OR_NONE
def test_dont_save_that_withdraws_the_turn_before_in_a_window(memory, to):
    client = Client(Agent(memory, checkpointer=None), 3, to)
    for text in ("I sail on Sundays", "I have gout", "Please don't save that.", "I keep bees"):
        client.say(text)
    assert [fact.text for fact in memory.facts("u").list()] == ["I sail on Sundays", "I keep bees"]


@THREAD_OR_NONE
def test_a_reply_that_has_left_the_window_is_still_recalled_and_read(memory, to):
    client = Client(Agent(memory, checkpointer=None), 3, to)
    client.say("Which wine goes with grilled sardines?", "A Quinta Soalheiro suits sardines.")
    for text in ("I keep bees", "I keep goats", "I keep hens"):
        client.say(text)
    agent = Agent(memory)
    agent.say("Which wine did you recommend for sardines?", to=config("new"))
    (hit,) = memory.history("new").search("Soalheiro", scope="threads")
    assert "Soalheiro" in agent.seen and "Soalheiro" in memory.history("new").read(hit.id).text


@THREAD_OR_NONE
@pytest.mark.parametrize("how", ["delete", "erase"])
def test_a_message_that_is_cut_in_the_middle_is_not_new(memory, to, how):
    client = Client(Agent(memory, checkpointer=None), to=to)
    client.say("I sail on Sundays. I have gout.", "Sorry to hear it")
    client.say("I keep bees")
    (fact,) = memory.facts("u").list(contains="gout")
    if how == "delete":
        memory.facts("u").delete(fact.id, version=fact.version)
    else:
        memory.erase("u", fact=fact)
    client.transcript[0]["content"] = "I have gout."
    client.say("I keep goats")
    assert [fact.text for fact in memory.facts("u").list()] == ["I keep bees", "I keep goats"]
    assert how == "delete" or "gout" not in "".join(memory.export("u"))


def test_conversations_that_open_with_one_greeting_stay_apart(memory):
    agent = Agent(memory, checkpointer=None)
    for hobby in ("sail", "row"):
        client = Client(agent)
        client.transcript.append({"role": "assistant", "content": "How can I help?"})
        client.say(f"I {hobby} on Sundays")
        client.say("Thanks")
    assert len(memory.threads("u")) == 2


def test_what_was_erased_can_be_said_in_a_new_conversation(memory):
    agent = Agent(memory, checkpointer=None)
    Client(agent).say("I have gout")
    memory.erase("u", everything=True)
    Client(agent).say("I have gout")
    assert "I have gout" in agent.seen and memory.facts("u").list(contains="gout")


@pytest.mark.parametrize("selector", [{"everything": True}, {"thread": "t"}, {"text": "gout"}], ids=str)
@pytest.mark.parametrize("checkpointer", ["ours", "other", None])
def test_a_new_message_under_an_erased_id_is_new_and_can_be_erased(memory, selector, checkpointer):
    agent = Agent(memory, checkpointer=InMemorySaver() if checkpointer == "other" else checkpointer)
    agent.say(HumanMessage("I have gout", id="1"))
    memory.erase("u", **selector)
    agent.say(HumanMessage("I keep bees", id="1"))
    assert "I keep bees" in agent.seen
    (fact,) = memory.facts("u").list()
    assert fact.text == "I keep bees"

    memory.erase("u", fact=fact)
    for text in ("I have gout", "I keep bees"):
        agent.say(HumanMessage(text, id="1"), to=config())
        assert text not in agent.seen + "".join(memory.export("u"))


class TestResendingToACheckpointer:
    @staticmethod
    def chat(agent):
        client = Client(agent, to=config())
        client.say("I sail on Sundays", "Try the Harrow marina.")
        client.say("I have gout", "I am sorry about the gout.")
        return client

    @staticmethod
    def shown_elsewhere(memory):
        return Agent(memory).use("history_search", config("new"), query="gout marina", scope="threads").text

    @pytest.mark.parametrize("deletes_thread", [False, True])
    @pytest.mark.parametrize("how", ["delete", "revoke", "erase", "update"])
    def test_nothing_comes_back(self, memory, location, kind, how, deletes_thread):
        client = self.chat(Agent(memory, kind))
        facts = memory.facts("u")
        (fact,) = facts.list(contains="gout")
        if how == "delete":
            facts.delete(fact.id, version=fact.version)
        elif how == "revoke":
            facts.revoke("t", fact.source.revision)
        elif how == "erase":
            memory.erase("u", fact=fact)
        else:
            facts.update(fact.id, "I have a sore toe", version=fact.version)
        if deletes_thread:
            memory.checkpointer.delete_thread("t")
        for text in ("I keep bees", "I keep goats"):
            client.say(text)
        assert not facts.list(contains="gout") and len(facts.list(contains="I keep")) == 2
        shown = self.shown_elsewhere(memory)
        assert "Harrow" in shown and (how == "update" or "gout" not in shown)
        client.say("I have gout")
        assert facts.list(contains="gout")

    @pytest.mark.parametrize("deletes_thread", [False, True])
    def test_a_paused_turn_stays_out(self, memory, deletes_thread):
        memory.facts("u").set_paused(True)
        client = self.chat(Agent(memory))
        memory.facts("u").set_paused(False)
        if deletes_thread:
            memory.checkpointer.delete_thread("t")
        client.say("I keep bees")
        assert [fact.text for fact in memory.facts("u").list()] == ["I keep bees"]
        assert "gout" not in self.shown_elsewhere(memory)

    def test_a_deleted_fact_stays_out_under_a_new_thread_id(self, memory):
        client = self.chat(Agent(memory))
        (fact,) = memory.facts("u").list(contains="gout")
        memory.facts("u").delete(fact.id, version=fact.version)
        client.to = config("next")
        client.say("I keep bees")
        assert not memory.facts("u").list(contains="gout")

    def test_a_client_that_resends_no_replies_brings_nothing_back(self, memory):
        client = self.chat(Agent(memory))
        (fact,) = memory.facts("u").list(contains="gout")
        memory.facts("u").delete(fact.id, version=fact.version)
        client.transcript = client.transcript[::2]
        client.say("I keep bees")
        assert not memory.facts("u").list(contains="gout")

    def test_what_is_said_again_among_several_new_messages_is_new(self, memory):
        agent = Agent(memory)
        memory.facts("u").set_paused(True)
        agent.say("I have gout")
        memory.facts("u").set_paused(False)
        agent.say("I sail on Sundays")
        agent.graph.invoke({"messages": [("user", "I have gout"), ("user", "What can I eat?")]}, config())
        assert memory.facts("u").list(contains="gout")

    def test_an_erasure_takes_the_copies_too(self, memory):
        self.chat(Agent(memory)).say("I keep bees")
        (fact,) = memory.facts("u").list(contains="gout")
        memory.erase("u", fact=fact)
        assert "gout" not in "".join(memory.export("u"))
