"""Replies that were changed, or whose prompt was, are still accepted."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_memory.providers import is_bound, unbound, with_calls
from tests.providers.kit import results, send, tool_loop
from tests.providers.mocks.base import Reply

FORMS = pytest.mark.parametrize(("version", "streamed"), [(None, False), (None, True), ("v1", False), ("v1", True)])


def in_form(mock, version, streamed):
    return {
        "model": mock.chat.model_copy(update={"output_version": version}) if version else None,
        "streamed": streamed,
    }


def freed(messages):
    return [unbound(message) if is_bound(message) else message for message in messages]


@FORMS
def test_after_a_rewrite_the_model_reads_the_new_prompt_and_not_the_old(mock, version, streamed):
    how = in_form(mock, version, streamed)
    messages = tool_loop(mock, **how)
    originals = [message.model_copy(deep=True) for message in messages]
    rewritten = freed([HumanMessage("Changed"), *messages[1:]])
    send(mock, rewritten, **how)
    read = str(mock.contexts[-1])
    assert "Changed" in read and "Hello" not in read and "Hi there" in read
    assert messages == originals and not any(map(is_bound, rewritten))


@FORMS
def test_calls_keep_their_signatures_under_new_ids_and_arguments(mock, version, streamed):
    how = in_form(mock, version, streamed)
    messages = tool_loop(mock, **how)[:4]
    calls = [{**call, "id": f"new{at}", "args": {"label": "short"}} for at, call in enumerate(messages[3].tool_calls)]
    (changed,) = freed([with_calls(messages[3], calls)])
    send(mock, [*messages[:3], changed, *results(changed)], **how)
    read = json.dumps(mock.contexts[-1][1:])
    assert read.count("short") == 2 and '"one' not in read


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
def test_a_reply_that_was_all_thinking_is_not_left_empty(mock):
    reply = send(mock, [HumanMessage("Hello")], Reply())
    send(mock, freed([HumanMessage("Changed"), reply, HumanMessage("Well?")]))
    assert [role for role, _ in mock.contexts[-1][1:]] == ["user", "assistant", "user"]


@pytest.mark.parametrize("provider", ["openai_chat", "gemini", "ollama"])
def test_other_providers_replies_are_not_bound(mock):
    assert not any(map(is_bound, tool_loop(mock)))


@pytest.mark.parametrize(
    "block",
    [
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "non_standard", "value": {"type": "redacted_thinking", "data": "sealed"}},
        {"type": "reasoning", "extras": {"redacted_content": b"sealed"}},
        {"reasoningContent": {"redactedContent": b"sealed"}},
    ],
)
def test_redacted_thinking_is_removed_too(block):
    assert freed([AIMessage([block, "Hi"])])[0].content == ["Hi"]


def test_claudes_thinking_is_removed_behind_a_gateway_but_another_models_is_not():
    def reply(name):
        return AIMessage("Hi", additional_kwargs={"reasoning_details": ["x"]}, response_metadata={"model_name": name})

    claude, other = freed([reply("anthropic/claude-opus-5.5"), reply("google/gemini-3-pro")])
    assert (claude.additional_kwargs, other.additional_kwargs) == ({}, {"reasoning_details": ["x"]})


def test_the_text_of_a_custom_or_malformed_call_stays_text():
    message = AIMessage(
        [
            {"type": "custom_tool_call", "call_id": "a", "name": "run", "input": "long code"},
            {"type": "function_call", "call_id": "b", "name": "fetch", "arguments": '{"long'},
        ],
        tool_calls=[{"id": "a", "name": "run", "args": {"__arg1": "long code"}}],
        invalid_tool_calls=[{"id": "b", "name": "fetch", "args": '{"long', "error": None}],
    )
    calls = [{**message.tool_calls[0], "args": {"__arg1": "code"}}, {**message.invalid_tool_calls[0], "args": '{"'}]
    custom, malformed = with_calls(message, calls).content
    assert (custom["input"], malformed["arguments"]) == ("code", '{"')
