import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from langgraph_memory import MemoryNodes, transcripts
from langgraph_memory.evaluation.player import fault_in, play
from langgraph_memory.tokens import count_messages
from tests.agents import assert_valid, prose

SYSTEM = ["system", "Be brief."]


def asks(*ids):
    return {"role": "assistant", "tool_calls": [{"id": id_, "name": "fetch", "args": {}} for id_ in ids]}


def result(id_, words=5):
    return {"role": "tool", "tool_call_id": id_, "content": prose(words)}


def long_chat(turns):
    steps = (
        [["user", f"Question {n}"], asks("same"), result("same", 350), ["ai", f"Answer {n}"]] for n in range(turns)
    )
    return [SYSTEM, *(message for step in steps for message in step)]


@pytest.mark.parametrize(
    "recording",
    [
        pytest.param(long_chat(6), id="ids that repeat"),
        pytest.param([["user", "A"], ["ai", "B"], ["user", "C"]], id="ends on the user"),
        pytest.param([["user", "A"], asks("1"), result("1")], id="ends on a result"),
        pytest.param([["user", "A"], asks("1"), ["user", "B"], asks("2"), ["ai", "C"]], id="dangling calls"),
        pytest.param([["user", "A"], asks("1", "2"), result("2"), result("1"), ["ai", "B"]], id="parallel calls"),
        pytest.param([["user", "A"], ["ai", "B"], ["ai", "C"], ["ai", "D"]], id="replies in a row"),
        pytest.param(
            [["user", "A"], ["ai", "B"], asks("1"), result("1"), ["ai", "C"]],
            id="a call straight after a reply",
        ),
        pytest.param([SYSTEM, ["ai", "Hello"], ["user", "A"], ["user", "B"], ["ai", "C"]], id="a greeting first"),
        pytest.param([asks("1"), result("1"), ["ai", "A"]], id="no user"),
        pytest.param([["user", "A"], asks("1"), ["user", "B"], result("1"), ["ai", "C"]], id="a late result"),
        pytest.param([["user", "A"], result("0"), ["ai", "B"], SYSTEM, ["ai", "C"]], id="a stray result and system"),
    ],
)
def test_every_message_is_played_and_every_prompt_is_measured(memory, transcript, recording):
    messages, prompts = transcripts.read(transcript(recording))[0].messages, []
    played = play(memory, messages, window=3_000, thread_id="t", user="u", on_prompt=prompts.append)

    assert [each.id for each in memory.history("t")] == [each.id for each in messages]
    replies = [at for at, each in enumerate(messages) if each.type == "ai"]
    schemas = played.calls[0].uncompacted - count_messages(messages[: replies[0]])
    for call, prompt, at in zip(played.calls, prompts, replies, strict=True):
        assert_valid(prompt)
        assert call.fault is None
        assert call.tokens == schemas + count_messages(prompt) <= 3_000
        assert call.uncompacted == schemas + count_messages(messages[:at])
    assert played.compactions == memory.status("t").compactions
    assert played.facts == len(memory.facts("u").list())


CALL = AIMessage("", tool_calls=[{"id": "1", "name": "fetch", "args": {}}])
RESULT, USER = ToolMessage("x", tool_call_id="1"), HumanMessage("x")


@pytest.mark.parametrize(
    ("prompt", "fault"),
    [
        ([USER, CALL], "has no result"),
        ([USER, CALL, USER, RESULT], "has no result"),
        ([USER, RESULT], "has no call"),
        ([USER, CALL, RESULT, CALL, RESULT], "repeats"),
        ([USER, SystemMessage("x")], "after the start"),
        ([CALL, RESULT], "follows neither"),
    ],
)
def test_an_invalid_prompt_is_recognised(prompt, fault):
    assert fault in fault_in(prompt)


def test_it_reports_each_conversation_and_leaves_nothing_behind(cli, transcript, tmp_path):
    file = transcript(long_chat(6), [["user", "A"], ["ai", "B"]])
    report = cli("replay", file, "--window", 3_000, "--json").json

    long, short = report["conversations"]
    assert long["tokens_with_compaction"] < long["tokens_without_compaction"]
    assert long["largest_prompt"] <= 3_000 < long["largest_prompt_without_compaction"]
    assert long["compactions"] > short["compactions"] == 0
    assert short["tokens_with_compaction"] == short["tokens_without_compaction"]
    assert (long["facts"], short["facts"], report["total"]["model_calls"]) == (6, 1, 13)
    assert report["total"]["bytes_on_disk"] > long["bytes_on_disk"] > 0
    assert report["total"]["bytes_on_disk"] - long["bytes_on_disk"] - short["bytes_on_disk"] > 100_000  # empty tables
    assert list(tmp_path.iterdir()) == [file]


def test_prompts_are_printed_from_where_they_change_and_whole_as_json(cli, transcript):
    file = transcript([["user", "First \x1b[2J"], ["ai", "B"], ["user", "Second"], ["ai", "D"]])
    shown = cli("replay", file, "--window", 6_000, "--prompts").out
    assert shown.count("[human] First \\u001b[2J") == 1
    assert "(1 message as in the call before)\n[ai] B\n[human] Second" in shown
    (row,) = cli("replay", file, "--window", 6_000, "--prompts", "--json").json["conversations"]
    assert [[each["role"] for each in prompt] for prompt in row["prompts"]] == [["user"], ["user", "assistant", "user"]]
    assert 0.4 < row["cached_share"] < 0.5


@pytest.mark.parametrize(
    ("flags", "question", "recalled"),
    [
        (["--profile", 0], "Name a river.", "peanuts"),
        (["--recall-tokens", 0], "Dinner ideas?", "peanuts"),
        (["--profile", 0, "--no-threads", "--recall-facts", 0], "Am I allergic to peanuts?", "user: I am"),
        (["--no-threads"], "Which satay sauce did you suggest?", "sunflower"),
        (["--passages", 0], "Which satay sauce did you suggest?", "sunflower"),
    ],
)
def test_a_flag_of_the_recall_policy_changes_the_prompt(cli, transcript, flags, question, recalled):
    told = [["user", "I am allergic to peanuts."], ["ai", "I suggest a satay sauce made of sunflower seeds."]]
    command = "replay", transcript(told, [["user", question], ["ai", "B"]]), "--window", 16_000, "-u", "ana"
    usual, changed = (str(cli(*command, *each, "--prompts", "--json").json["conversations"][1]) for each in ([], flags))
    assert recalled in usual and recalled not in changed


def test_a_flag_of_the_compaction_policy_changes_the_prompts(cli, transcript):
    command = "replay", transcript(long_chat(8)), "--window", 4_000, "--json"
    usual = cli(*command).json["total"]
    assert cli(*command, "--reserve", 1_600).json["total"]["largest_prompt"] <= 2_400 < usual["largest_prompt"]
    for flags in (["--target", 0.2], ["--keep-tool", "fetch"]):
        assert cli(*command, *flags).json["total"]["tokens_with_compaction"] != usual["tokens_with_compaction"]
    assert "target must be above 0 and at most 1" in cli(*command, "--target", 40, status=1).err


def test_joined_conversations_that_begin_alike_are_all_kept(cli, transcript, folder, memory):
    file = transcript(long_chat(1), long_chat(1))
    for thread in ("replay-1", "replay-2"):
        assert "4 prompts, all valid" in cli("replay", file, "--window", 3_000, "--joined", "-m", folder).out
        assert [each.type for each in memory.history(thread)] == ["system", *["human", "ai", "tool", "ai"] * 2]


@pytest.mark.parametrize(
    ("prompt", "complaint"), [([HumanMessage(prose(4_000))], "over the window"), ([USER, CALL], "has no result")]
)
def test_a_bad_prompt_fails_the_command(cli, transcript, monkeypatch, prompt, complaint):
    monkeypatch.setattr(MemoryNodes, "prompt", lambda *_: prompt)
    assert complaint in cli("replay", transcript([["user", "A"], ["ai", "B"]]), "--window", 3_000, status=1).err


def test_a_window_that_is_too_small_is_explained(cli, transcript):
    assert "Use a larger window" in cli("replay", transcript(long_chat(1)), "--window", 500, status=1).err


def test_a_folder_that_shrinks_is_not_reported_as_a_negative_size(cli, transcript, monkeypatch):
    sizes = iter([9_000, 4_000, 4_000])
    monkeypatch.setattr("langgraph_memory.cli.commands.replay.bytes_on_disk", lambda _: next(sizes))
    result = cli("replay", transcript([["user", "Hello"], ["assistant", "Hi"]]), "--window", 6000, "--json").json
    assert (result["conversations"][0]["bytes_on_disk"], result["total"]["bytes_on_disk"]) == (0, 4_000)
