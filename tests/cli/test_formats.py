"""A small file in each public format. All of them are made up."""

import json
from datetime import UTC, datetime

import pytest

from langgraph_memory.context.messages import role_of
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.evaluation.player import fault_in
from langgraph_memory.providers import speech
from langgraph_memory.transcripts import load, read

FIRST, ANSWER, SECOND = "I keep bees", "It is sunny in Ghent", "Thanks, I have two hives"
CITY = {"city": "Ghent"}
MARCH = datetime(2024, 3, 1, tzinfo=UTC)


def text(words, kind="text"):
    return {"type": kind, "text": words}


def chatgpt_node(parent, role, *parts, kind="text", **more):
    content = {"content_type": kind, "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "create_time": None, "content": content, **more}}


CHATGPT = {
    "id": "c",
    "create_time": MARCH.timestamp(),
    "current_node": "last",
    "mapping": {
        "last": chatgpt_node("answer", "user", {"content_type": "audio_transcription", "text": SECOND}),
        "root": {"parent": None, "message": None},
        "hidden": chatgpt_node("root", "user", "Be terse", metadata={"is_visually_hidden_from_conversation": True}),
        "first": chatgpt_node("hidden", "user", {"content_type": "image_asset_pointer"}, FIRST, kind="multimodal_text"),
        "thought": chatgpt_node("first", "assistant", kind="thoughts"),
        "call": chatgpt_node("thought", "assistant", "search('Ghent')", recipient="web"),
        "result": chatgpt_node("call", "tool", "sunny"),
        "answer": chatgpt_node("result", "assistant", ANSWER + "\ue200cite\ue202turn0\ue201"),
        "edited": chatgpt_node("hidden", "user", "I keep goats"),
    },
}
USE = {"type": "tool_use", "name": "weather", "input": CITY}
RESULT = {"type": "tool_result", "name": "weather", "content": [text("sunny")]}


def claude_message(uuid, parent, sender, words, *content):
    return {"uuid": uuid, "parent_message_uuid": parent, "sender": sender, "text": words, "content": list(content)}


CLAUDE = {
    "uuid": "c",
    "created_at": "2024-03-01T00:00:00Z",
    "chat_messages": [
        claude_message("0", "root", "human", "I keep goats"),
        claude_message("1", "root", "human", FIRST),
        claude_message("2", "1", "assistant", "…", {"type": "thinking", "thinking": "Hm"}, USE, RESULT, text(ANSWER)),
        claude_message("3", "2", "human", "", text(SECOND)),
    ],
}


def logged(role, content, **marks):
    return {"type": role, "sessionId": "c", "message": {"role": role, "content": content}, **marks}


CLAUDE_CODE = [
    {"type": "summary", "summary": "Bees", "leafUuid": "1"},
    logged("user", "The talk so far was of goats", isCompactSummary=True),
    logged("user", "<command-name>/theme</command-name>\n<command-args></command-args>"),
    logged("user", "A job ended", origin={"kind": "task-notification"}),
    logged("user", [text("<ide_opened_file>hives.py</ide_opened_file>"), text(FIRST)], uuid="1"),
    logged("user", FIRST, uuid="1"),
    logged("assistant", [{**USE, "id": "a"}]),
    logged("assistant", [{**USE, "id": "b"}]),
    logged("user", "Count the hives", isSidechain=True),
    *(logged("user", [{**RESULT, "tool_use_id": id_}]) for id_ in "ab"),
    {"type": "file-history-snapshot", "snapshot": {}},
    logged("assistant", [text(ANSWER)]),
    logged("user", [text("[Request interrupted by user]")]),
    {"type": "attachment", "sessionId": "c", "attachment": {"type": "queued_command", "prompt": SECOND}},
]
LANGCHAIN = [
    {"type": "human", "content": "So far: goats", "additional_kwargs": {"lc_source": "summarization"}},
    {"type": "human", "content": FIRST},
    {"type": "human", "content": "Today is Friday", "additional_kwargs": {"hide_from_ui": True}},
    {"type": "ai", "content": ANSWER},
    {"type": "human", "content": SECOND},
]
CONFIG = {"configurable": {"thread_id": "c"}}


def state(messages, day):
    return {"values": {"messages": messages}, "next": [], "config": CONFIG, "created_at": f"2024-03-0{day}"}


ITEMS = [
    {"type": "message", "role": "user", "content": [text(FIRST, "input_text")]},
    {"type": "reasoning", "summary": []},
    {"type": "web_search_call", "id": "ws", "action": {"query": "Ghent"}},
    {"type": "function_call", "call_id": "a", "name": "weather", "arguments": json.dumps(CITY)},
    {"type": "custom_tool_call", "call_id": "b", "name": "shell", "input": "date"},
    {"type": "function_call_output", "call_id": "a", "output": "sunny"},
    {"type": "custom_tool_call_output", "call_id": "b", "output": "Friday"},
    {"type": "mcp_list_tools", "tools": []},
    {"type": "message", "role": "assistant", "content": [text(ANSWER, "output_text")]},
    {"role": "user", "content": SECOND},
]
GEMINI = {
    "systemInstruction": {"parts": [{"text": "Be terse"}]},
    "contents": [
        {"parts": [{"text": FIRST}, {"inline_data": {"mime_type": "image/png", "data": ""}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": CITY}}] * 2},
        {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"sky": "sunny"}}}] * 2},
        {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": ANSWER}]},
        {"role": "user", "parts": {"text": SECOND}},
    ],
}
CALL = json.dumps({"name": "weather", "arguments": CITY})


def sharegpt(call, result):
    turns = [("human", FIRST), call, result, ("gpt", ANSWER), ("human", SECOND)]
    return {"system": "Be terse", "conversations": [{"from": role, "value": value} for role, value in turns]}


FILES = {
    "ChatGPT": [CHATGPT],
    "Claude": [CLAUDE],
    "Claude Code": CLAUDE_CODE,
    "LangGraph history": [state(LANGCHAIN[:2], 1), state(LANGCHAIN, 3), state(LANGCHAIN[:4], 2)],
    "LangGraph snapshot as a list": [[{"messages": LANGCHAIN}, [], CONFIG, {}, "2024-03-01", None, []]],
    "LangGraph checkpoint": [{"config": CONFIG, "checkpoint": {"channel_values": {"messages": LANGCHAIN}}}],
    "LangGraph threads": [
        {"thread_id": "c", "values": {"messages": LANGCHAIN}},
        {"thread_id": "new", "status": "idle", "metadata": {}, "values": None},
    ],
    "Responses items": ITEMS,
    "Responses batch": [{"custom_id": "1", "body": {"model": "m", "instructions": "Be terse", "input": ITEMS}}],
    "Responses log": [{"request": {"model": "m", "input": FIRST}, "response": {"output": ITEMS[1:]}}],
    "Gemini": [GEMINI],
    "Gemini batch": [{"request": GEMINI}],
    "ShareGPT": [sharegpt(("function_call", f"[{CALL}, {CALL}]"), ("observation", "sunny"))],
    "ShareGPT with tags": [
        sharegpt(("gpt", f"<tool_call>{CALL}</tool_call>"), ("human", "<tool_response>sunny</tool_response>"))
    ],
}
MEM0 = [
    {"id": "1", "memory": FIRST, "user_id": "ana", "created_at": "2024-02-29T16:00:00-08:00", "metadata": {"n": 1}},
    {"id": "2", "memory": "Keeps goats", "user_id": "bo", "role": "user", "metadata": None},
]


@pytest.fixture
def save(tmp_path):
    def write(content, name="file.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return tmp_path / name

    return write


def said(conversation):
    roles = ((role_of(message), speech(message)) for message in conversation.messages)
    return [(role, words) for role, words in roles if words and role in ("user", "assistant")]


@pytest.mark.parametrize("as_lines", [False, True], ids=["json", "lines"])
@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_what_was_said_and_a_valid_prompt(save, name, as_lines):
    (found,) = read(save("\n".join(map(json.dumps, FILES[name])) if as_lines else FILES[name]))
    assert said(found) == [("user", FIRST), ("assistant", ANSWER), ("user", SECOND)]
    assert fault_in(found.messages) is None
    assert any("sunny" in each.text for each in found.messages if each.type == "tool") != name.startswith("LangGraph")


@pytest.mark.parametrize("file", [CHATGPT, CLAUDE, state(LANGCHAIN, 1)])
def test_a_conversation_keeps_its_id_and_date(save, file):
    (found,) = read(save(file))
    assert (found.id, set(found.times)) == ("c", {MARCH})


def test_a_later_dump_of_a_thread_keeps_the_ids_of_its_messages(save):
    (early,), (late,) = read(save(state(LANGCHAIN[:2], 1))), read(save(state(LANGCHAIN, 2)))
    assert early.messages == late.messages[:2]


@pytest.mark.parametrize(
    "message",
    [
        {"content": [text("")], "text": ANSWER},
        {"content": None, "audio": {"id": "a", "transcript": ANSWER}},
        {"content": [{"type": "text", "text": {"value": ANSWER, "annotations": []}}]},
        {"parts": [text(ANSWER)]},
    ],
)
def test_text_in_a_less_usual_place_is_found(save, message):
    file = {"model": "m", "input": "Not a message", "messages": [{"role": "assistant", **message}]}
    assert said(read(save(file))[0]) == [("assistant", ANSWER)]


def test_a_tag_that_the_user_only_mentions_is_kept(save):
    question = "What does <system-reminder> mean?"
    assert said(read(save([logged("user", question)]))[0]) == [("user", question)]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user"},
        {"role": "user", "words": FIRST},
        {"role": "assistant", "content": None, "response": ANSWER},
        {"role": "user", "content": [{"type": "paragraph", "words": FIRST}]},
        {"role": "user", "content": [{"type": "text", "words": FIRST}]},
        {"role": "user", "parts": [{"words": FIRST}]},
        {"author": {"role": "user"}, "content": {"content_type": "new", "words": FIRST}},
        {"type": "item_reference", "id": "msg_1"},
    ],
    ids=json.dumps,
)
def test_a_message_whose_text_is_not_found_is_refused_with_its_line(save, message):
    with pytest.raises(InvalidInputError, match=r"line 2: (cannot find the text|cannot tell what|this Responses item)"):
        read(save(f'{{"role": "user", "content": "Hello"}}\n{json.dumps(message)}'))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ({**CHATGPT, "current_node": None}, "current_node"),
        ({**CHATGPT, "mapping": {"last": chatgpt_node("last", "user", FIRST)}}, "its own ancestor"),
        ({"values": {"chat": LANGCHAIN}, "next": []}, 'LangGraph state has no "messages"'),
        ([*MEM0, {"id": "3"}], "Mem0 memory has no text"),
    ],
    ids=["no branch", "circle", "other key", "no text"],
)
def test_a_damaged_file_is_refused_in_the_words_of_its_format(save, file, cause):
    with pytest.raises(InvalidInputError, match=cause):
        load(save(file))


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("facts.csv", f"text\n{FIRST}\n", "CSV"),
        ("facts", '"role";"content"\nuser;Hello\n', "CSV"),
        ("chat.txt", "[10:32] Ana: Hello", "plain text"),
        ("chat.json", "```json\n[]\n```", "block of code"),
        ("chat.html", "<html></html>", "HTML"),
        ("chat.json", "[{'role': 'user'}]", "Python"),
        ("chat.yaml", "messages:\n  - role: user", "YAML"),
        ("tuning.json", [{"instruction": "Add", "input": "1 2", "output": "3"}], "Alpaca"),
        ("users.json", [{"email": "ana@example.com"}], "keys 'email'"),
    ],
)
def test_any_other_file_is_refused_with_what_it_seems_to_be(save, name, content, kind):
    with pytest.raises(InvalidInputError, match=f"seems to be .*{kind}.*formats that can be read .*ChatGPT"):
        read(save(content, name))


def test_mem0s_memories_become_dated_facts_of_their_own_user_once(cli, save):
    file = save({"results": MEM0, "relations": []})
    assert "several users" in cli("import", file, "-u", "cy", status=1).err
    assert "Mem0" in cli("replay", file, "--window", 6000, status=1).err
    result = cli("import", file, "-u", "ana", "--json").json
    assert (result["stored"], result["of_other_users"]) == (1, 1)
    assert cli("import", save(MEM0[:1], "renamed.json"), "-u", "ana", "--json").json["already_imported"] == 1
    (fact,) = cli("list", "-u", "ana", "--json").json["facts"]
    assert (fact["text"], datetime.fromisoformat(fact["valid_from"]), fact["metadata"]) == (FIRST, MARCH, {"n": 1})


def test_only_the_users_own_words_become_facts(cli, save):
    cli("import", save(CLAUDE_CODE), "-u", "ana")
    assert [fact["text"] for fact in cli("list", "-u", "ana", "--json").json["facts"]] == [FIRST, SECOND]
