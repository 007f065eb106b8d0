"""A secret stays in the thread where it was said."""

import pytest
from langchain_core.messages import HumanMessage

from langgraph_memory import CompactionPolicy, MemoryRetriever, NotesPolicy
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, call, calls, config, flat, side_model

VALUE = "heron1987"
SAID = f"The password of my allotment gate is {VALUE}"


class Recording(HashEmbeddings):
    def __init__(self):
        super().__init__()
        self.sent = []

    def embed_documents(self, texts):
        self.sent += texts
        return super().embed_documents(texts)

    def embed_query(self, text):
        self.sent.append(text)
        return super().embed_query(text)


def texts(memory):
    return [fact.text for fact in memory.facts("u").list(state=None)]


def test_a_secret_stays_in_its_own_thread(memory, kind):
    agent = Agent(memory, kind)
    agent.say(SAID, calls(call("memory_save", text=SAID, quote=SAID)))
    assert VALUE in agent.seen and VALUE in agent.use("history_search", query="allotment").text
    assert set(texts(memory)) >= {"The password of my allotment gate is [secret]"} and VALUE not in str(texts(memory))

    agent.say("What is the password of my allotment gate?", to=config("other"))
    assert "gate is [secret]" in agent.seen
    assert "[secret]" in agent.use("history_search", config("other"), query="allotment", scope="threads").text
    assert (
        agent.use("history_search", config("other"), query="eron198", literal=True, scope="threads").text
        == "No matches."
    )


def test_no_secret_goes_to_the_side_model_or_the_embedder(open_memory):
    side, embeddings = side_model(), Recording()
    memory = open_memory(model=side, embeddings=embeddings)
    agent = Agent(memory, notes=NotesPolicy(background=True), compaction=CompactionPolicy(evict=True))
    agent.say(HumanMessage(SAID, id="said"), calls(call("note_add", text=SAID)), f"I have noted {VALUE}.")
    agent.chat(12)
    memory.facts("u").remember(SAID)
    memory.drain()
    assert memory.status("t").compactions and VALUE in agent.seen
    assert VALUE in agent.use("history_read", id="said").text
    sent = "".join(map(flat, side.prompts))
    assert "allotment" in sent and VALUE not in sent + "".join(embeddings.sent)


def test_a_secret_that_was_stored_earlier_is_masked_when_it_is_shown(memory):
    keeping, masking = Agent(memory, secrets="keep"), Agent(memory)
    keeping.say(SAID)
    assert texts(memory) == [SAID]
    for agent, thread, is_shown in ((masking, "masking", False), (keeping, "keeping", True)):
        agent.say("What is the password of my allotment gate?", to=config(thread))
        agent.use("memory_search", config(thread), query="allotment")
        assert "allotment gate is" in agent.seen and (VALUE in agent.seen) == is_shown
    assert VALUE not in str(MemoryRetriever(memory=memory, user="u").invoke("allotment"))


def test_a_fact_that_the_application_adds_is_left_alone(memory):
    memory.facts("u").add(SAID)
    agent = Agent(memory)
    agent.say("What is the password of my allotment gate?")
    assert SAID in agent.seen and MemoryRetriever(memory=memory, user="u").invoke(VALUE)[0].page_content == SAID


@pytest.mark.parametrize("direct", [True, False])
def test_a_bare_answer_to_a_question_about_a_secret_is_masked(memory, direct):
    if direct:
        memory.facts("u").remember([("assistant", "What is your PIN?"), ("user", "It is 7731, I think")])
    else:
        agent = Agent(memory)
        agent.say("I cannot pay", "What is your PIN?")
        agent.say("It is 7731, I think")
    assert "It is [secret], I think" in texts(memory)
