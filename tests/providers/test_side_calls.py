"""Memory's own calls: how their replies are read, what they may cost, and who sees them."""

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from langgraph_memory import Budget, BudgetExceededError, ProviderError
from langgraph_memory.budgets import Accounts, Payer, SideModel
from langgraph_memory.db import Database
from langgraph_memory.providers import read_reply
from tests.providers.kit import send
from tests.providers.mocks.base import Reply


@pytest.fixture
def ask(mock, folder):
    db = Database(folder)

    def ask(text="Sum up", *, budgets=(), model=None, **options):
        side = SideModel(Accounts(db, budgets), model or mock.chat)
        return side.ask([("user", text)], payer=Payer("u"), purpose="summary", **options)

    yield ask
    db.close()


def test_broken_text_is_mended_and_the_reply_comes_without_reasoning(mock, ask):
    mock.script = [Reply("A summary.")]
    assert ask("Half an emoji: \ud83d") == "A summary."
    assert "Half an emoji: \ufffd" in str(mock.contexts[0])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("ending", "words"), [("length", "cut off"), ("filter", "filtered")])
def test_a_reply_that_did_not_end_by_itself_is_a_failure(mock, ending, words, streamed):
    reply = send(mock, "Sum up", Reply("The decision was to", ending=ending), streamed=streamed)
    with pytest.raises(ProviderError, match=words):
        read_reply(reply)


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage("<think>Hmm, and"),
        AIMessage("", additional_kwargs={"refusal": "No"}),
        AIMessage([{"type": "refusal", "refusal": "No"}]),
        AIMessage("", response_metadata={"prompt_feedback": {"block_reason": "SAFETY"}}),
    ],
)
def test_a_refusal_or_unfinished_reasoning_is_a_failure(reply):
    with pytest.raises(ProviderError):
        read_reply(reply)


def test_text_that_was_split_between_blocks_is_joined_exactly():
    assert read_reply(AIMessage(['{"fa', {"type": "text", "text": 'cts": []}'}])) == '{"facts": []}'


@pytest.mark.parametrize("provider", ["openai_responses"])
def test_a_side_call_does_not_buy_reasoning_without_an_answer(mock, ask):
    assert ask(max_output=100) == "OK"
    assert "max_output_tokens" not in mock.bodies.pop()
    with pytest.raises(BudgetExceededError):
        ask(budgets=[Budget("small", output_tokens=500)])
    assert not mock.bodies
    mock.script = [Reply(ending="length")]
    with pytest.raises(BudgetExceededError):
        ask(budgets=[Budget("small", output_tokens=2_000)])
    assert len(mock.bodies) == 1


# Ollama's package reports tokens even when the call does not stream.
@pytest.mark.parametrize("provider", ["openai_chat", "ollama"])
@pytest.mark.parametrize("timeout", [None, 30])
async def test_a_side_call_is_traced_but_not_streamed(mock, ask, timeout):
    def node(_):
        mock.script = [Reply("Housekeeping"), Reply("Hello")]
        ask(model=mock.chat.bind(stop=["END"]), timeout=timeout)
        return mock.chat.invoke("Hi")

    tracer = RunCollectorCallbackHandler()
    events = [event async for event in RunnableLambda(node).astream_events("", {"callbacks": [tracer]})]
    shown = "".join(event["data"]["chunk"].text for event in events if event["event"] == "on_chat_model_stream")
    assert shown.endswith("Hello") and "Housekeeping" not in shown
    assert tracer.traced_runs[0].child_runs[0].name == "memory_summary"


@pytest.mark.parametrize("provider", ["ollama"])
def test_a_side_model_on_ollama_is_assumed_to_have_the_smallest_window(mock, folder):
    accounts = Accounts(Database(folder))
    assert [SideModel(accounts, mock.model(num_ctx=size)).window for size in (None, 16_384)] == [4_096, 16_384]
