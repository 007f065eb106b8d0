"""The mocks accept what their LangChain packages send, and refuse what their providers would."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.providers.kit import send, tool_loop
from tests.providers.mocks.base import Reply

CLAUDES = ["anthropic", "bedrock"]


def assert_refused(mock, messages, rule):
    with pytest.raises(Exception, match=rule):
        send(mock, messages)
    assert len(mock.refusals) == 1


def keeping(message, keep):
    return message.model_copy(update={"content": [block for block in message.content if keep(block["type"])]})


def without_thinking(message):
    return keeping(message, lambda kind: kind in ("text", "tool_use", "function_call"))


@pytest.mark.parametrize("streamed", [False, True])
def test_an_unchanged_tool_loop_is_accepted_and_each_request_extends_the_last(mock, streamed):
    messages = tool_loop(mock, streamed=streamed)
    assert [call["args"] for call in messages[3].tool_calls] == [{"label": "one"}, {"label": "two"}]
    assert send(mock, messages, streamed=streamed).text.endswith("OK")
    first, second, third = mock.contexts
    assert third[: len(second)] == second and second[: len(first)] == first


def test_a_call_without_its_result_is_refused(mock):
    assert_refused(mock, tool_loop(mock)[:-1], "tool|function")


# Gemini's request builder drops such a result itself.
@pytest.mark.parametrize("provider", ["openai_chat", "openai_responses", "openai_chained", *CLAUDES, "ollama"])
def test_a_result_without_its_call_is_refused(mock):
    assert_refused(mock, [*tool_loop(mock), ToolMessage("Stray", tool_call_id="other")], "tool")


@pytest.mark.parametrize(("provider", "rule"), [*((name, "first message") for name in CLAUDES), ("gemini", "after a")])
def test_a_conversation_that_begins_with_a_call_is_refused(mock, rule):
    assert_refused(mock, tool_loop(mock)[3:], rule)


@pytest.mark.parametrize("provider", CLAUDES)
def test_claude_refuses_thinking_after_a_changed_message(mock):
    assert_refused(mock, [HumanMessage("Changed"), *tool_loop(mock)[1:]], "different conversation")


@pytest.mark.parametrize("provider", CLAUDES)
def test_claude_refuses_a_gap_in_its_thinking(mock):
    messages = tool_loop(mock)
    messages += [send(mock, messages), HumanMessage("Thanks")]
    messages[3] = without_thinking(messages[3])
    assert_refused(mock, messages, "between two others")


@pytest.mark.parametrize(
    ("provider", "rule"),
    [("anthropic_older", "must start with a thinking"), ("openai_responses", "required reasoning")],
)
def test_calls_that_have_lost_their_reasoning_are_refused(mock, rule):
    messages = tool_loop(mock)
    messages[3] = without_thinking(messages[3])
    assert_refused(mock, messages, rule)


@pytest.mark.parametrize("provider", ["openai_responses"])
def test_openai_refuses_reasoning_without_the_item_that_followed_it(mock):
    messages = tool_loop(mock)
    messages[1] = keeping(messages[1], lambda kind: kind == "reasoning")
    assert_refused(mock, messages, "required following item")


@pytest.mark.parametrize("provider", ["openai_chained"])
def test_openai_reads_its_own_copy_of_a_chained_conversation(mock):
    send(mock, [HumanMessage("Changed"), *tool_loop(mock)[1:]])
    assert "Hello" in str(mock.contexts[-1]) and "Changed" not in str(mock.contexts[-1])
    unknown = AIMessage("Hi", response_metadata={"id": "resp_unknown"})
    assert_refused(mock, [HumanMessage("Hello"), unknown, HumanMessage("Again")], "not found")


@pytest.mark.parametrize("provider", ["gemini"])
def test_gemini_refuses_a_call_that_has_lost_its_signature(mock):
    messages = tool_loop(mock)
    messages[3].additional_kwargs = {}
    assert_refused(mock, messages, "signature")


@pytest.mark.parametrize("provider", ["ollama"])
def test_a_prompt_that_ollama_would_cut_is_refused(mock):
    send(mock, [HumanMessage("word " * 6_000)], Reply("It fits"))
    assert_refused(mock, [HumanMessage("word " * 7_000)], "num_ctx")
