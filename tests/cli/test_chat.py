import json

CHAT = ("chat", "--model", "openai:mock", "--window", 8_000, "-u", "ana")


def test_it_streams_replies_and_recalls_in_the_next_chat(cli, openai):
    assert cli(*CHAT, input="I live in Lisbon \x1b[2J\n").out == "You said: I live in Lisbon \\u001b[2J\n"
    assert openai[0]["stream"]

    openai.clear()
    cli(*CHAT, "--side-model", "none", input="Who lives in Lisbon?\n")
    (request,) = openai
    assert "user: I live in Lisbon" in request["messages"][-1]["content"]


def test_its_commands_show_notes_and_status_compact_and_hand_off(cli, openai, memory):
    lines = (
        "/status",
        "note: Buy milk",
        "Hello",
        "/compact",
        "/status",
        "/handoff",
        "/notes",
        "Again",
        "/quit",
        "Unsent",
    )
    shown = cli(*CHAT, "--thread", "first", input="\n".join(lines)).out

    assert "Compactions: 1" in shown
    assert "Buy milk" in shown.partition("Handed off")[2]
    assert [each.text for each in memory.history("first")][-1] == "You said: Hello"
    last = json.dumps([each for each in openai if each.get("tools")][-1]["messages"])
    assert "Buy milk" in last
    assert "memory_summary" in last
    assert "Unsent" not in json.dumps(openai)


def test_a_failed_call_stops_a_script_with_the_providers_reason(cli, openai):
    shown = cli(*CHAT, input="fail\nHello\n", status=1)
    assert "Refused by the mock" in shown.err
    assert not shown.out


def test_another_users_thread_is_refused(cli, openai):
    cli(*CHAT, "--thread", "t", input="Hello\n")
    assert "another user" in cli(*CHAT[:-1], "bo", "--thread", "t", input="/status\n", status=1).err


def test_a_model_that_cannot_be_used_is_explained_before_a_folder_is_made(cli, openai, tmp_path):
    assert "--window" in cli("chat", "--model", "openai:mock", "-u", "ana", status=1).err
    assert "provider:name" in cli("chat", "--model", "nonsense", "-u", "ana", status=1).err
    assert not list(tmp_path.iterdir())
