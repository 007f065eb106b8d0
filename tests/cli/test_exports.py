"""Exports as they are downloaded: several files, a folder or an archive, with their app's marks and branches."""

import gzip
import io
import json
import zipfile

import pytest

from langgraph_memory.errors import InvalidInputError
from langgraph_memory.evaluation.player import fault_in
from langgraph_memory.transcripts import read, sources


def chatgpt(id_, *messages):
    mapping = {}
    for number, (role, text, *more) in enumerate(messages):
        message = {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}, **dict(*more)}
        mapping[str(number)] = {"parent": str(number - 1) if number else None, "message": message}
    return {"id": id_, "create_time": 1_720_000_000, "current_node": str(len(messages) - 1), "mapping": mapping}


def mark(*arguments):
    return "\ue200" + "\ue202".join(arguments) + "\ue201"


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


SAID = ["Mon café est à Liège", "I row on Sundays"]
CHATS = [[chatgpt(f"c{number}", ("user", text), ("assistant", "Noted, thanks"))] for number, text in enumerate(SAID)]
UPLOAD = json.dumps([{"role": "user", "content": "I am a line of someone's data set"}])


def export_files(encoding="utf-8", line_end="\n"):
    texts = [json.dumps(chats, indent=1, ensure_ascii=False).replace("\n", line_end) for chats in CHATS]
    return {
        "conversations-10.json": texts[1].encode(encoding),
        "conversations-9.json": texts[0].encode(encoding),
        "user.json": b'{"email": "ana@example.com"}',
        "file-1a-data.json": UPLOAD.encode(),
        "chat.html": b"<html>",
        "._conversations-9.json": b"\x00\x05",
    }


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_an_export_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    files = export_files(encoding, line_end)
    (tmp_path / "export").mkdir()
    for name, content in files.items():
        (tmp_path / "export" / name).write_bytes(content)
    saved = {
        "plain.json": json.dumps(CHATS[0] + CHATS[1]).encode(),
        "plain.json.gz": gzip.compress(json.dumps(CHATS[0] + CHATS[1]).encode(encoding)),
        "flat.zip": zipped(files),
        "in_a_folder.zip": zipped({f"export/{name}": content for name, content in files.items()}),
        "nested.zip": zipped({"activity/chats.zip": zipped(files)}),
    }
    for name, content in saved.items():
        (tmp_path / name).write_bytes(content)
    expected = read(tmp_path / "plain.json")
    assert [conversation.messages[0].text for conversation in expected] == SAID
    for name in [*saved, "export"]:
        assert read(tmp_path / name) == expected, name
    assert read(tmp_path / "export/conversations-9.json", tmp_path / "export/conversations-10.json") == expected


def test_an_archive_is_one_source_and_its_other_files_are_named(cli, tmp_path):
    (tmp_path / "export.zip").write_bytes(zipped(export_files()))
    assert "file-1a-data.json, user.json" in cli("import", "export.zip", "-u", "ana").out
    assert [fact["text"] for fact in cli("list", "-u", "ana", "--json").json["facts"]] == SAID
    assert cli("replay", "export.zip", "--window", 6000, "--json").json["total"]["model_calls"] == 2
    cli("revoke", "export.zip", "-u", "ana")
    assert cli("list", "-u", "ana", "--json").json["facts"] == []


def test_conversations_of_several_files_are_separate_revisions_of_a_chosen_source(cli, transcript):
    files = [transcript([["user", text]], name=f"{number}.jsonl") for number, text in enumerate(SAID)]
    assert cli("import", *files, "-u", "bo", "--json").json["sources"] == ["0.jsonl", "1.jsonl"]
    cli("import", *files, "-u", "ana", "--source", "old")
    cli("revoke", "old", "--revision", "2", "-u", "ana")
    assert [fact["text"] for fact in cli("list", "-u", "ana", "--json").json["facts"]] == SAID[:1]


def test_a_folder_may_hold_other_json_but_no_damaged_chat(cli, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "index.json").write_text('{"version": 1}')
    assert "holds no conversations" in cli("import", folder, "-u", "ana", status=1).err
    (folder / "a.jsonl").write_text('{"role": "user", "content": "I row"}')
    (folder / "b.jsonl").write_text('{"role": "user", "content": "I sw')
    assert "b.jsonl" in cli("import", folder, "-u", "ana", status=1).err
    (folder / "b.jsonl").unlink()
    result = cli("import", folder, "-u", "ana", "--json").json
    assert (result["stored"], result["files_left_out"]) == (1, [str(folder / "index.json")])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped(export_files())[:200], "Cannot unpack"),
        (gzip.compress(UPLOAD.encode())[:30], "Cannot unpack"),
        (zipped({"word/document.xml": "<w/>"}), "no JSON file"),
        (zipped({"a.zip": zipped({"b.zip": zipped({})})}), "too many other archives"),
        (zipped({f"{number}.json": UPLOAD + " " * 4_000 for number in range(3)}), "unpacks to over"),
        (gzip.compress(b" " * 6_000), "Split it"),
    ],
    ids=["cut zip", "cut gzip", "no json", "too deep", "too much", "too large"],
)
def test_an_archive_that_cannot_be_read_is_refused_with_the_cause(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(sources, "MAX_BYTES", 5_000)
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 10_000)
    (tmp_path / "export").write_bytes(content)
    with pytest.raises(InvalidInputError, match=cause):
        read(tmp_path / "export")


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("Read " + mark("entity", '["book","Caf\\u00e9 \\"Noir\\"",0]') + " first", 'Read Café "Noir" first'),
        ("Ask " + mark("entity", '["people","Ada Byron"') + ".", "Ask Ada Byron."),
        ("Buy " + mark("product_entity", '["turn0product1","Oar 2"]'), "Buy Oar 2"),
        (mark("products", '{"selections":[["turn0product0","Oar"],["turn0product1","Cap"]]}'), "Oar, Cap"),
        ("See " + mark("url", "the rules", "https://example.com/r") + ".", "See the rules (https://example.com/r)."),
        ("Watch " + mark("video", "Rowing 101", "turn0youtube1"), "Watch Rowing 101"),
        ("So " + mark("genui", '{"math_block_widget":{"content":"a^2"}}'), "So a^2"),
        ("\ue203It rains.\ue204 " + mark("cite", "turn0news1", "turn0news2") + "\ue206 Stay in", "It rains. Stay in"),
        ("Done" + mark("navlist", "More news", "turn0news1") + mark("forecast", "turn0forecast0"), "Done"),
        ("Done " + mark("image_group", '{"query":["oars"]}') + "\n\ue200cite\ue202tur", "Done\n"),
        ("It is 4 m【12†source】 long 【4:0†boats.pdf】.:contentReference[oaicite:0]{index=0}", "It is 4 m long."),
        ("【重要】 brackets and a † stay", "【重要】 brackets and a † stay"),
    ],
)
def test_a_reply_keeps_the_words_that_its_marks_stand_for(transcript, written, words):
    as_exported = chatgpt("c", ("user", "Go on"), ("assistant", written))
    as_messages = [["user", "Go on"], ["assistant", written]]
    assert [found.messages[1].text for found in read(transcript(as_exported, as_messages))] == [words, words]


def test_an_empty_conversation_does_not_stop_an_export(transcript):
    empty = {"id": "e", "current_node": "root", "mapping": {"root": {"id": "root", "message": None, "parent": None}}}
    assert [conversation.id for conversation in read(transcript(empty, *CHATS[0]))] == ["c0"]


def test_replay_makes_a_model_call_only_where_chatgpt_made_one(cli, transcript):
    file = transcript(
        chatgpt(
            "c",
            ("user", "Compare my upload with the tides"),
            ("tool", "the upload's text"),
            ("assistant", "search('tides')", {"recipient": "web"}),
            ("tool", "first page"),
            ("tool", "second page"),
            ("tool", "third page"),
            ("assistant", "They agree"),
        )
    )
    result = cli("replay", file, "--window", 6000, "--json", "--prompts").json
    assert result["total"]["model_calls"] == 2
    assert result["conversations"][0]["prompts"][-1][-1]["content"].endswith("first page\nsecond page\nthird page")


def logged(id_, parent, role, content, **more):
    message = {"role": role, "content": content, "id": more.pop("reply", None)}
    return {"type": role, "uuid": id_, "parentUuid": parent, "sessionId": "s", "message": message, **more}


def boundary(id_, before):
    marks = {"subtype": "compact_boundary", "logicalParentUuid": before}
    return {"type": "system", "uuid": id_, "parentUuid": None, "sessionId": "s", **marks}


OPENING = [logged("1", None, "user", "One"), logged("2", "1", "assistant", "Two")]
ABANDONED = [
    logged("x", "2", "user", "Rewound"),
    logged("y", "x", "assistant", "Its reply"),
    {"type": "attachment", "uuid": "z", "parentUuid": "y", "attachment": {"type": "queued_command", "prompt": "Too"}},
]
SUMMARY = logged("s", "b", "user", "So far", isCompactSummary=True)
LOGS = {
    "rewound": [*OPENING, *ABANDONED, logged("3", "2", "user", "Three")],
    "first prompt rewound": [logged("0", None, "user", "Rewound"), *OPENING, logged("3", "2", "user", "Three")],
    "reply made again": [
        OPENING[0],
        logged("r", "1", "assistant", "No"),
        OPENING[1],
        logged("3", "2", "user", "Three"),
    ],
    "compacted": [*OPENING, *ABANDONED, boundary("b", "2"), SUMMARY, logged("3", "s", "user", "Three")],
    "compacted with no link": [*OPENING, boundary("b", "gone"), SUMMARY, logged("3", "s", "user", "Three")],
    "record lost": [*OPENING, logged("3", "gone", "user", "Three")],
    "sub-agent last": [*OPENING, logged("3", "2", "user", "Three"), logged("a", None, "user", "Go", isSidechain=True)],
    "slash command": [
        *OPENING,
        logged("3", "2", "user", "<command-name>/review</command-name>\n<command-args>Three</command-args>"),
    ],
}


@pytest.mark.parametrize("name", LOGS)
def test_a_claude_code_log_gives_the_branch_that_was_kept(transcript, name):
    (found,) = read(transcript(*LOGS[name]))
    spoken = [message.text for message in found.messages if "lc_source" not in message.additional_kwargs]
    assert spoken == ["One", "Two", "Three"]


def test_parallel_tool_calls_and_other_sessions_are_no_abandoned_branches(transcript):
    def call(id_):
        return [{"type": "tool_use", "id": id_, "name": "look", "input": {}}]

    def result(id_):
        return [{"type": "tool_result", "tool_use_id": id_, "content": id_}]

    first, second = read(
        transcript(
            OPENING[0],
            logged("a", "1", "assistant", call("left"), reply="m"),
            logged("b", "a", "assistant", call("right"), reply="m"),
            logged("rb", "b", "user", result("right")),
            logged("ra", "a", "user", result("left")),
            logged("end", "ra", "assistant", "Both"),
            logged("new", None, "user", "Another day", sessionId="t"),
        )
    )
    assert [message.text for message in first.messages] == ["One", "", "right", "left", "Both"]
    assert fault_in(first.messages) is None
    assert second.messages[0].text == "Another day"


def test_what_mem0_marks_as_the_assistants_is_left_out_and_counted(cli, transcript):
    theirs = [
        {"memory": "Advised a lighter oar", "attributed_to": "assistant"},
        {"memory": "I can help with that", "role": "Assistant"},
        {"memory": "Drew up a plan", "metadata": {"attributed_to": "assistant"}},
    ]
    assert cli("import", transcript(*theirs), "-u", "ana", "--json").json["stored"] == 0
    file = transcript(*theirs, {"memory": "Rows", "attributed_to": "user"})
    assert "the assistant's: 3" in cli("import", file, "-u", "ana").out
    assert [fact["text"] for fact in cli("list", "-u", "ana", "--json").json["facts"]] == ["Rows"]
