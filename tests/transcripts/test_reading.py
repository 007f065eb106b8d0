import json
from datetime import UTC, datetime

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

from langgraph_memory.errors import InvalidInputError
from langgraph_memory.transcripts import load, read, sources

EXPECTED = [
    SystemMessage("Be brief"),
    HumanMessage("Café?", name="ann"),
    AIMessage("", tool_calls=[{"id": "c", "name": "find", "args": {"q": 1}}]),
    ToolMessage("Open", tool_call_id="c", name="find"),
]
OPENAI = [
    {"role": "System", "content": "Be brief"},
    {"role": "USER", "content": "Café?", "name": "ann", "extra": 1},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": '{"q":1}'}}],
    },
    {"role": "tool", "content": "Open", "tool_call_ids": ["c"]},
]
ANTHROPIC = {
    "system": "Be brief",
    "messages": [
        {"role": "user", "name": "ann", "content": [{"type": "text", "text": "Café?"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {"q": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Open"}]},
    ],
}


@pytest.fixture
def save(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "chat.json").write_bytes(text.encode(encoding))
        return tmp_path / "chat.json"

    return write


def lines(records):
    return "\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in records)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "records",
    [OPENAI, [ANTHROPIC], messages_to_dict(EXPECTED), [dumpd(EXPECTED)], [[each.model_dump() for each in EXPECTED]]],
)
def test_every_format_gives_the_same_messages_and_ids(save, records, encoding):
    (found,) = read(save(lines(records), encoding))
    assert [message.model_copy(update={"id": None}) for message in found.messages] == EXPECTED
    assert read(save(json.dumps(OPENAI[:3])))[0].messages == found.messages[:3]


def test_padded_names_and_decomposed_accents_do_not_change_an_id(save):
    clean, odd = (
        read(save(lines([{"role": "user", "name": name, "content": text}])))[0].messages[0]
        for name, text in [("ann", "Caf\u00e9"), (" ann ", "Cafe\u0301")]
    )
    assert (odd.id, odd.name, odd.content) == (clean.id, "ann", "Cafe\u0301")


def test_many_conversations_keep_their_ids_and_repeated_words_stay_distinct(save):
    rows = [{"thread_id": thread, "role": "user", "content": "Yes"} for thread in "aba"]
    found = read(save(lines(rows)))
    assert [(each.id, len(each.messages)) for each in found] == [("a", 2), ("b", 1)]
    assert len({message.id for each in found for message in each.messages}) == 3
    assert [each.id for each in read(save(lines([{"id": 7, "messages": OPENAI}, OPENAI])))] == ["7", None]


@pytest.mark.parametrize(
    "time",
    [
        1715785200,
        "1715785200000",
        "2024-05-15T17:00+02:00",
        "2024/5/15 15:00 UTC",
        "May 15, 2024 3:00 PM",
        "15.05.2024 15:00",
    ],
)
def test_timestamps_in_any_usual_spelling(save, time):
    (found,) = read(save(lines([{"role": "user", "content": "Hi", "createdAt": time}])))
    assert found.times == [datetime(2024, 5, 15, 15, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"role": "wizard"}', "'wizard' is unknown"),
        ('{"role": "user", "timestamp": "01/02/2024"}', "01/02/2024"),
        ('{"role": "tool", "content": "x"}', "which call"),
        ('{"role": }', "not valid JSON"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_cause(save, bad, cause):
    with pytest.raises(InvalidInputError, match=f"chat.json, line 3: .*{cause}"):
        read(save(f'{{"id": 1, "messages": [\n["user", "Hi"],\n{bad}]}}'))


def test_files_that_are_empty_missing_too_deep_or_too_large_are_refused(save, tmp_path, monkeypatch):
    for text, cause in [("", "no messages"), ("[" * 70 + "]" * 70, "nested"), ("[" * 100_000, "nested")]:
        with pytest.raises(InvalidInputError, match=cause):
            read(save(text))
    with pytest.raises(InvalidInputError, match="Cannot read"):
        read(tmp_path / "missing")
    monkeypatch.setattr(sources, "MAX_BYTES", 5)
    with pytest.raises(InvalidInputError, match="Split it"):
        read(save(lines(OPENAI)))


def test_our_export_is_told_from_a_transcript(save):
    records = [{"type": "langgraph_memory_export", "format": 1}, {"type": "fact"}]
    assert load(save(lines(records))).documents[0].export == records
    assert not load(save(lines(OPENAI))).documents[0].export
    with pytest.raises(InvalidInputError, match="Upgrade"):
        load(save(lines([{**records[0], "format": 2}])))
