import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage

from langgraph_memory import CompactionPolicy, InvalidInputError, JournalMiddleware, RecallPolicy
from langgraph_memory.evaluation import compare, replay
from langgraph_memory.evaluation.cache import PromptCache
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from langgraph_memory.tokens import count_messages
from tests.agents import fetch, prose

HASH = {"embeddings": HashEmbeddings()}
TOLD = [("user", "I am allergic to peanuts."), ("assistant", "Noted.")]
ASKED = [("user", "Dinner ideas?"), ("assistant", "Soup.")]
DICTS = [{"role": role, "content": text} for role, text in TOLD]
LONG = [message for n in range(12) for message in (("user", f"Question {n}?"), ("assistant", prose(250)))]


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (TOLD, ["1"]),
        (DICTS, ["1"]),
        ({"messages": DICTS}, ["1"]),
        ([HumanMessage(TOLD[0][1]), AIMessage("Noted.")], ["1"]),
        ([TOLD, {"messages": DICTS}], ["1", "2"]),
        ({"monday": TOLD, "friday": DICTS}, ["monday", "friday"]),
    ],
)
def test_conversations_come_in_the_usual_shapes(memory, given, names):
    result = replay(given, memory=memory)
    assert [each.name for each in result.conversations] == names
    assert [[each.text for each in call.prompt] for call in result.calls] == [[TOLD[0][1]]] * len(names)


def test_runs_that_differ_in_a_word_have_different_names(memory):
    result = replay(TOLD, memory=memory, forget="erase", system_prompt="Be kind. " * 10)
    assert sorted(result.name.split(", ")) == ["forget='erase'", "system_prompt=…"]


def test_a_file_is_read_and_nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (file := tmp_path / "chats.jsonl").write_text(json.dumps({"id": "monday", "messages": DICTS}))
    result = replay(file, **HASH)
    assert (result.conversations[0].name, result.facts, result.name) == ("monday", 1, "defaults")
    assert list(tmp_path.iterdir()) == [file]


def test_the_prompts_are_those_that_an_agent_sends(memory):
    options = {"window": 8_000, "capture": False}
    memory.facts("ana").add("Is allergic to peanuts", pinned=True)
    model = ScriptedModel(["Soup."])
    middleware = [JournalMiddleware(memory, **options)]
    agent = create_agent(model, system_prompt="Be kind.", middleware=middleware, checkpointer=memory.checkpointer)
    for _ in range(2):
        agent.invoke({"messages": [ASKED[0]]}, {"configurable": {"thread_id": "t", "user_id": "ana"}})
    result = replay(ASKED * 2, memory=memory, user="ana", system_prompt="Be kind.", **options)
    assert [[each.text for each in call.prompt] for call in result.calls] == [
        [each.text for each in prompt] for prompt in model.prompts
    ]
    assert "peanuts" in result.calls[0].prompt[1].text
    assert result.calls[-1].tokens == memory.status("t").parts["tools"] + count_messages(model.prompts[-1])


def test_conversations_share_memory_only_if_they_share_a_user():
    apart, together = (replay([TOLD, ASKED], user=user, **HASH).calls[1].prompt[-1].text for user in (None, "ana"))
    assert "peanuts" in together and "peanuts" not in apart


def test_all_of_the_last_prompt_is_cached_until_a_compaction():
    result = replay(LONG, window=4_000, **HASH)
    assert result.compactions == sum(call.compacted for call in result.calls) > 0
    assert result.calls[0].cached == 0
    for before, call in zip(result.calls, result.calls[1:], strict=False):
        assert call.cached < before.tokens if call.compacted else call.cached == before.tokens
    assert result.largest_prompt <= 4_000
    assert 0 < result.cached_share < replay(LONG, **HASH).cached_share < 1


def test_the_system_prompt_and_the_tools_are_counted(memory):
    (bare,) = replay(ASKED, memory=memory).calls
    (system,) = replay(ASKED, memory=memory, system_prompt=prose(50)).calls
    (tools,) = replay(ASKED, memory=memory, tools=[fetch]).calls
    assert bare.tokens < system.tokens == system.uncompacted
    assert bare.tokens < tools.tokens == tools.uncompacted


def test_the_cache_is_read_only_within_twenty_blocks_of_a_breakpoint():
    for added, read in ((19, 10), (20, 0)):
        cache = PromptCache()
        assert cache.send(["a"], [10], [0]) == (0, 10)
        assert cache.send(["a", *"b" * added], [10, *[1] * added], [added]) == (read, 10 + added - read)


@pytest.mark.parametrize(
    ("given", "options", "complaint"),
    [
        ([], {}, "no conversations"),
        (None, {}, "got NoneType"),
        ("missing.jsonl", {}, "missing.jsonl"),
        (["Hello", "Hi"], {}, "Conversation 1 must be a list of messages"),
        ([TOLD, []], {}, "Conversation 2 has no messages"),
        ([TOLD, [("robot", "x")]], {}, "Conversation 2, message 1: .*robot"),
        ([{"role": "user"}], {}, "message 1: .*content"),
        ([{"role": "tool", "content": "x"}], {}, "tool_call_id"),
        ([ChatMessage("x", role="critic")], {}, "ChatMessage"),
        (TOLD, {"tokens": 5}, "tokens is not an option"),
        (TOLD, {"recall": {"tokens": 5}}, "RecallPolicy"),
        (TOLD, {"window": None}, "window"),
        (TOLD, {"review": "ask"}, "Nobody answers"),
        (TOLD, {"user": ""}, "user id"),
        (TOLD, {"memory": ".memory"}, "AgentMemory"),
        (TOLD, HASH, "its own embedder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_stored(memory, given, options, complaint):
    with pytest.raises(InvalidInputError, match=complaint):
        replay(given, **{"memory": memory, **options})
    assert not memory.users()


def test_results_display_as_tables_in_which_text_stays_text(memory):
    result = replay({"<b>": [("user", "<script>"), ("ai", "No.")], "two": TOLD}, memory=memory, name="<i>")
    for value in (result, result.conversations[0], result.calls[0], compare(result, result)):
        assert "<table" in (html := value._repr_html_())
        assert "&lt;" in html and not any(tag in html for tag in ("<b>", "<i>", "<script>"))


def test_replays_are_plotted_side_by_side_under_the_names_of_their_options(memory):
    options = {"compaction": CompactionPolicy(target=0.4), "recall": RecallPolicy(threads=False)}
    results = replay(TOLD, memory=memory, name="$^$"), replay(ASKED * 2, memory=memory, window=8_000, **options)
    assert results[1].name == "window=8000, recall.threads=False, compaction.target=0.4"
    figure = compare(*results).plot()
    tokens, _, _, prompts = figure.axes
    assert [bar.get_width() for bar in tokens.patches] == [each.tokens for each in results]
    assert [list(line.get_ydata()) for line in prompts.lines] == [[c.tokens for c in each.calls] for each in results]
    assert figure._repr_png_().startswith(b"\x89PNG")
