"""Files that hold more than their list of messages shows, or hold it in another order."""

import pytest

from langgraph_memory.errors import InvalidInputError
from langgraph_memory.providers import speech
from langgraph_memory.transcripts import read

ASKED, PASTED, REPLY = "Read this", "I am allergic to peanuts", "It is about an allergy"
USER, ASSISTANT = {"role": "user", "content": ASKED}, {"role": "assistant", "content": REPLY}
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": ASKED}]}]}
CANDIDATES = {"candidates": [{"content": {"parts": [{"text": REPLY}]}}]}
CHOICES = {"choices": [{"message": ASSISTANT}, {"message": {**ASSISTANT, "content": "Another choice"}}]}
ITEMS = [{"type": "message", "created_at": 1_700_000_000 + at, **each} for at, each in enumerate((USER, ASSISTANT))]


@pytest.mark.parametrize(
    "file",
    [
        {"request": {"messages": [USER]}, "response": CHOICES},
        {"body": {"messages": [USER]}, "response": {"body": CHOICES}},
        {"messages": [USER], **CHOICES},
        {"request": {"messages": [USER]}, "response": {"type": "message", **ASSISTANT}},
        CONTENTS | CANDIDATES,
        {"request": CONTENTS, "response": CANDIDATES},
        {"object": "list", "data": ITEMS[::-1]},
        {"object": "list", "data": ITEMS},
        ITEMS[::-1],
    ],
)
def test_a_reply_is_read_once_and_after_its_request(transcript, file):
    (conversation,) = read(transcript(file))
    assert [(each.type, each.text) for each in conversation.messages] == [("human", ASKED), ("ai", REPLY)]


def test_a_piece_of_a_streamed_reply_is_refused(transcript):
    with pytest.raises(InvalidInputError, match="part of a stream"):
        read(transcript({"request": {"messages": [USER]}, "response": {"choices": [{"delta": ASSISTANT}]}}))


def claude(text):
    pasted = {"sender": "human", "text": text, "content": [], "attachments": [{"extracted_content": PASTED}]}
    return {"chat_messages": [pasted, {"sender": "assistant", "text": REPLY}, {"sender": "human", "text": "Thanks"}]}


@pytest.mark.parametrize(
    ("file", "facts"),
    [
        (claude(""), ["Thanks"]),
        (claude(ASKED), [ASKED, "Thanks"]),
        ([{"role": "user", "content": [{"type": "text-plain", "text": PASTED}]}, ASSISTANT, USER], [ASKED]),
    ],
)
def test_attached_text_is_kept_with_its_message_and_is_no_fact(cli, memory, transcript, file, facts):
    assert PASTED in speech(read(transcript(file))[0].messages[0])
    assert cli("import", transcript(file), "-u", "ana", "--json").json["replies"] == 1
    assert [each.text for each in memory.facts("ana").list()] == facts and PASTED in "".join(memory.export("ana"))
    memory.erase("ana", everything=True)
    cli("import", transcript(file, name="again.jsonl"), "-u", "ana")
    assert PASTED not in "".join(memory.export("ana"))


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ([{"type": "session_meta", "payload": {"id": "x"}}], "a Codex log"),
        ({"results": []}, "Mem0 dump with no memories"),
    ],
)
def test_a_codex_log_and_an_empty_mem0_dump_are_named(transcript, file, kind):
    with pytest.raises(InvalidInputError, match=f"seems to be .*{kind}"):
        read(transcript(file))
