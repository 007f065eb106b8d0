"""Importing what an earlier release imported, and a folder as Claude Code leaves it."""

import json

import pytest

from langgraph_memory.transcripts import conversations, read
from langgraph_memory.transcripts.formats import chatgpt as chatgpt_format
from tests.cli.test_exports import ABANDONED, OPENING, chatgpt, logged, mark

CAFE = mark("entity", '["restaurant", "Café Ostra", 0]')
CHATGPT = chatgpt(
    "c",
    ("user", "Find me oysters"),
    ("tool", "an upload"),
    ("assistant", "search('oysters')", {"recipient": "web"}),
    ("tool", "first page【3†source】"),
    ("tool", "second page"),
    ("assistant", f"Try {CAFE} for oysters tonight{mark('cite', 'turn0search1')}"),
    ("user", "I cannot eat lemons"),
    ("assistant", "Ask for vinegar【7†source】"),
)
CLAUDE_CODE = [
    *OPENING,
    *ABANDONED[:2],
    logged("3", "2", "user", "<command-name>/review</command-name>\n<command-args>the tests</command-args>"),
    logged("4", "3", "assistant", "They pass"),
    logged("5", "4", "user", "I use tabs"),
]
PLAIN = {"messages": [["user", "Who says so?"], ["assistant", "The manual【4:0†source】"], ["user", "Thanks"]]}


@pytest.mark.parametrize(
    ("records", "released_id"),
    [
        ([CHATGPT], "421a445039cc05e3848ed585659581d7"),
        (CLAUDE_CODE, "fd0fcdcb5f340b18bb57341f2276c48f"),
        ([PLAIN], "fecc0c299fc3d90b6f97aedfdff0fef2"),
    ],
    ids=["chatgpt", "claude code", "messages"],
)
def test_messages_keep_the_ids_under_which_memories_have_them(transcript, records, released_id):
    (conversation,) = read(transcript(*records))
    ids = [message.id for message in conversation.messages]
    assert ids[-1] == released_id  # a hash of all that comes before it
    assert len(set(ids)) == len(ids)


def test_a_reply_that_is_now_read_better_is_not_stored_twice(cli, transcript, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(chatgpt_format, "resolve_marks", lambda text: text.replace(CAFE, ""))
        assert cli("import", transcript(CHATGPT), "-u", "ana", "--json").json["replies"] == 2
    again = cli("import", transcript(CHATGPT), "-u", "ana", "--json").json
    assert (again["stored"], again["already_imported"], again["replies"]) == (0, 2, 0)


def test_a_reply_that_was_still_being_written_is_completed(cli, memory, transcript):
    cli("import", transcript(*OPENING), "-u", "ana")
    cli("import", transcript(*OPENING, logged("3", "2", "assistant", "And a half")), "-u", "ana")
    assert "And a half" in "".join(memory.export("ana"))


def test_the_other_files_of_a_claude_code_project_are_left_out(cli, tmp_path):
    files = {
        "s.jsonl": OPENING,
        "never-used.jsonl": [{"type": "file-history-snapshot", "messageId": "m", "snapshot": {}}],
        "queued.jsonl": [{"type": "queue-operation", "operation": "dequeue", "sessionId": "q"}],
        "s/subagents/agent-1.jsonl": [logged("a", None, "user", "Look around", isSidechain=True)],
        "s/tool-results/page.json": [[{"type": "text", "text": "A long page"}]],
        "s/tool-results/tickets.json": [[{"role": "user", "content": "I am a customer in a ticket"}]],
    }
    for name, records in files.items():
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(json.dumps, records)))
    result = cli("import", "project", "-u", "ana", "--json").json
    assert (result["turns"], len(result["files_left_out"])) == (1, 5)


def test_an_export_that_was_made_a_list_is_refused_with_the_cause(cli, memory, tmp_path):
    memory.facts("ana").add("I row")
    (tmp_path / "ana.json").write_text(json.dumps([json.loads(line) for line in memory.export("ana")]))
    assert "inside a list" in " ".join(cli("import", "ana.json", status=1).err.split())


@pytest.mark.parametrize(("command", "is_spoken"), [("/model", False), ("/add-dir", False), ("/models-review", True)])
def test_the_setting_after_a_built_in_command_is_not_the_users_words(cli, memory, transcript, command, is_spoken):
    typed = f"<command-name>{command}</command-name>\n<command-args>opusplan</command-args>"
    cli("import", transcript(*OPENING, logged("3", "2", "user", typed)), "-u", "ana")
    assert bool(memory.facts("ana").list(contains="opusplan")) == is_spoken


def test_a_plain_conversation_is_converted_once_and_keeps_its_ids(transcript, monkeypatch):
    path = transcript(chatgpt("c", ("user", "Find me oysters"), ("assistant", "Try"), ("assistant", "the quay")))
    with monkeypatch.context() as twice:
        twice.setattr(conversations, "_needs_fixed_reading", lambda record: True)
        expected = read(path)
    monkeypatch.delattr(chatgpt_format, "convert_for_ids")
    assert read(path) == expected
