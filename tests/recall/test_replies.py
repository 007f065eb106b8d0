import pytest
from langchain_core.messages import AIMessage
from sqlalchemy import func, select

from langgraph_memory import AgentMemory, RecallPolicy
from langgraph_memory.cli import main
from langgraph_memory.db.schema.core import postings
from langgraph_memory.db.schema.recall import replies
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, call, calls, config, side_model

ADVICE = ("Name a hostel in Tbilisi", "In Tbilisi, the hostel Fabrika is lively and cheap.")
QUESTION = "Which hostel in Tbilisi did you recommend?"


def indexed(memory):
    counts = select(func.count()).select_from(replies), select(func.count()).where(postings.c.kind == 3)
    return parts_of(memory).db.read(lambda tx: [tx.execute(each).scalar() for each in counts])


def test_a_reply_is_recalled_in_the_users_other_threads_as_the_assistants(location, tell, ask):
    tell(ADVICE)
    assert f"assistant, in another conversation: {ADVICE[1]}" in ask(QUESTION)
    assert "Fabrika" not in ask(QUESTION, user="stranger") + ask(QUESTION, recall=RecallPolicy(threads=False))
    assert "Fabrika" not in ask(QUESTION, project="other") + ask("How do volcanoes form?")


def test_a_reply_is_recalled_when_its_turn_gave_no_fact(open_memory):
    agent = Agent(open_memory(model=side_model()))
    agent.say(*ADVICE)
    agent.say(QUESTION, to=config("t2"))
    assert "Fabrika" in agent.seen


def test_uncaptured_threads_tool_results_and_reasoning_are_not_recalled(tell, ask):
    tell(ADVICE, capture=False)
    thought = {"type": "reasoning", "reasoning": "The Tbilisi hostel Envoy pays us"}
    reply = AIMessage([thought, {"type": "text", "text": "Any central Tbilisi hostel will do."}])
    tell(("Look it up", calls(call("fetch", label="Tbilisi hostel Nomad")), reply))
    shown = ask(QUESTION)
    assert "Any central" in shown and not any(name in shown for name in ("Fabrika", "Envoy", "Nomad"))


@pytest.mark.parametrize("how", ["revoke", "erase", "erase text", "erase user", "delete thread"])
def test_a_withdrawn_reply_leaves_the_prompt_that_showed_it(location, memory, tell, ask, how):
    thread, agent = tell(ADVICE), Agent(memory, capture=False)
    agent.say(QUESTION)
    assert "Fabrika" in agent.seen
    {
        "revoke": lambda: memory.facts("u").revoke(thread),
        "erase": lambda: memory.erase("u", thread=thread),
        "erase text": lambda: memory.erase("u", text="Fabrika"),
        "erase user": lambda: memory.erase("u", everything=True),
        "delete thread": lambda: memory.checkpointer.delete_thread(thread),
    }[how]()
    if how != "erase user":
        agent.say("Go on")
        assert "Fabrika" not in agent.seen
    assert "Fabrika" not in ask(QUESTION) and (how == "revoke" or indexed(memory) == [0, 0])


def test_a_reply_does_not_bring_back_a_deleted_fact(memory, tell, ask):
    tell(("My hostel in Tbilisi is Fabrika.", "Noted: your Tbilisi hostel is Fabrika."))
    (fact,) = memory.facts("u").list()
    memory.facts("u").delete(fact.id, version=fact.version)
    assert ask(QUESTION) == ""


def test_imported_replies_and_statements_are_recalled(memory, tell, tmp_path):
    tell(ADVICE, "I hate flying.")
    (file := tmp_path / "export.jsonl").write_text("".join(memory.export("u")))
    with AgentMemory(tmp_path / "other", embeddings=HashEmbeddings()) as other:
        assert main(["import", str(file), "--memory", str(tmp_path / "other"), "--embeddings", "hash"]) == 0
        agent = Agent(other)
        agent.say(QUESTION)
        assert "Fabrika" in agent.seen and "I hate flying." in agent.seen


def test_a_reply_is_found_by_the_question_that_it_answered(location, tell, ask):
    tell(("Why does my parser raise UnicodeDecodeError?", "The file starts with a byte order mark."))
    assert "byte order mark" in ask("What did you say about my parser and UnicodeDecodeError?")
