"""What counts as speech, and what counts as text in an estimate."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from langgraph_memory.providers import is_opaque, speech, stays_system, without_reasoning
from langgraph_memory.tokens import count_message
from tests.providers.kit import FETCH, send

SEALED = "c2VhbGVk" * 2_000
RESULT = {"type": "web_search_result", "url": "https://example.com", "title": "Weather", "encrypted_content": SEALED}
UNREADABLE = [
    {"type": "thinking", "thinking": "Hmm", "signature": SEALED},
    {"type": "redacted_thinking", "data": SEALED},
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SEALED},
    {"type": "reasoning", "reasoning": "Hmm", "extras": {"signature": SEALED}},
    {"type": "reasoning_content", "reasoning_content": {"text": "Hmm", "signature": SEALED}},
    {"reasoningContent": {"redactedContent": SEALED}},
    {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [RESULT]},
    {"type": "server_tool_result", "tool_call_id": "s1", "status": "success", "output": [RESULT]},
    {"type": "non_standard", "value": {"type": "redacted_thinking", "data": SEALED}},
    {"type": "not_invented_yet", "text": "Hmm", "thought_signature": SEALED},
]


@pytest.mark.parametrize("version", [None, "v1"])
def test_each_providers_reply_says_only_its_text(mock, version):
    model = mock.chat.model_copy(update={"output_version": version}) if version else None
    assert speech(send(mock, [HumanMessage("Hello")], FETCH, model=model)) == FETCH.text


@pytest.mark.parametrize("block", UNREADABLE, ids=lambda block: block.get("type", "converse"))
def test_what_only_the_provider_can_read_is_not_speech_and_is_not_counted_as_text(block):
    message = AIMessage([block, {"type": "text", "text": "Sunny"}])
    assert speech(message) == "Sunny"
    assert is_opaque(block)
    assert count_message(message) < 150


@pytest.mark.parametrize(
    ("block", "said"),
    [
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}, "[image]"),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}, "[image]"),
        ({"image": {"format": "png", "source": {"bytes": b"AAAA"}}}, "[image]"),
        ({"type": "image"}, "[image]"),
        ({"type": "file", "base64": "AAAA", "mime_type": "application/pdf"}, "[file]"),
        ({"type": "text-plain", "text": "Terms", "mime_type": "text/plain"}, "Terms"),
        ({"type": "file", "source_type": "text", "text": "Terms"}, "Terms"),
        ({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Terms"}}, "Terms"),
        ({"type": "json", "json": {"signature": "Ann"}}, '{"signature": "Ann"}'),
        ({"city": "Porto"}, '{"city": "Porto"}'),
        ({"type": "search_result", "title": "A", "source": "b", "content": [{"type": "text", "text": "C"}]}, "A\nb\nC"),
    ],
)
def test_a_tools_data_is_its_text_and_media_are_named(block, said):
    assert speech(ToolMessage([block], tool_call_id="a")) == said
    assert not is_opaque(block)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>Hmm</think>\n\nYes", "Yes"),
        ("Hmm\n</think>\nYes", "Yes"),
        ("Hmm.</think>Yes", "Yes"),
        ("<think>Hmm, and", ""),
        ("Yes\n<think>Hmm, and", "Yes"),
        ("<thinking>Hmm</thinking>Yes<think>Hmm <think> again</think>, do", "Yes, do"),
        ("[THINK]Hmm[/THINK]Yes", "Yes"),
        ("<|channel|>analysis<|message|>Hmm<|end|><|start|>assistant<|channel|>final<|message|>Yes", "Yes"),
        ('<think>Say {"a": 1}</think>{"fact": "Strips </think> tags"}', '{"fact": "Strips </think> tags"}'),
    ],
)
def test_inline_reasoning_is_dropped_from_replies_only(text, answer):
    assert speech(AIMessage(text)) == answer
    assert speech(HumanMessage(text)) == speech(ToolMessage(text, tool_call_id="a")) == text


@pytest.mark.parametrize(
    "text", ["Put it between `<think>` and `</think>`. ", " She asked about the <think> tag.", '["Strips </think>"]']
)
def test_text_that_only_mentions_a_tag_is_unchanged(text):
    assert without_reasoning(text) == text


KEYS = st.sampled_from(["type", "text", "source", "content", "value", "json", "image", "data", "image_url", "file"])
WORDS = st.sampled_from(["text", "image", "document", "non_standard", "search_result", "file", "json", "a\ud83db"])
VALUES = st.recursive(WORDS | st.none() | st.integers(), lambda v: st.lists(v) | st.dictionaries(KEYS, v), max_leaves=5)


@given(st.lists(WORDS | st.dictionaries(KEYS, VALUES), max_size=3))
def test_speech_is_valid_unicode_however_broken_the_content(content):
    for message in (HumanMessage(content), AIMessage(content), ToolMessage(content, tool_call_id="a")):
        assert "\ud83d" not in speech(message)
        assert count_message(message) > 0


def test_only_a_system_message_that_changes_tools_must_keep_its_role():
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "fetch"}}
    assert stays_system(SystemMessage([addition]))
    assert stays_system(SystemMessage([{"type": "non_standard", "value": {"type": "additional_tools", "tools": []}}]))
    assert not stays_system(SystemMessage([{"type": "text", "text": "Be brief"}]))
