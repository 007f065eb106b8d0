import stat

import pytest

from tests.agents import Agent, config, flat

MARCH = {
    "id": "march",
    "created_at": "2024-03-01T09:00:00Z",
    "messages": [["system", "Be brief."], ["user", "I live in Lisbon"], ["assistant", "Lovely"]],
}
MAY = {"id": "may", "messages": [{"role": "user", "content": "I live in Berlin", "timestamp": "2024-05-02"}]}


def texts(cli, user="ana"):
    return [fact["text"] for fact in cli("list", "-u", user, "--json").json["facts"]]


def test_the_users_turns_are_stored_once_with_their_dates(cli, location, transcript):
    assert cli("import", transcript(MARCH), "-u", "ana", "--json").json["stored"] == 1
    grown = cli("import", transcript(MARCH, MAY, name="renamed.jsonl"), "-u", "ana", "--json").json
    assert (grown["stored"], grown["already_imported"]) == (1, 1)

    facts = cli("list", "-u", "ana", "--json").json["facts"]
    assert [(each["text"], each["valid_from"][:10], *each["source"].values()) for each in facts] == [
        ("I live in Lisbon", "2024-03-01", "chats.jsonl", "march"),
        ("I live in Berlin", "2024-05-02", "renamed.jsonl", "may"),
    ]


def test_what_was_revoked_does_not_come_back(cli, transcript):
    cli("import", transcript(MARCH, MAY), "-u", "ana")
    cli("revoke", "chats.jsonl", "--revision", "may", "-u", "ana")
    assert texts(cli) == ["I live in Lisbon"]
    assert "changed 1 fact" in cli("revoke", "chats.jsonl", "-u", "ana").out

    cli("import", transcript(MARCH, MAY, name="copy.jsonl"), "-u", "ana")
    assert "was revoked" in cli("import", transcript([["user", "New"]]), "-u", "ana", status=1).err
    assert texts(cli) == []


WINE = {
    "id": "wine",
    "created_at": "2024-03-01T09:00:00Z",
    "messages": [
        ["user", "Which wine goes with grilled sardines?"],
        ["assistant", "A Quinta Soalheiro suits sardines."],
    ],
}


def recalled(memory, thread, user="ana"):
    agent = Agent(memory)
    agent.say("Which wine did you recommend for sardines?", to=config(thread, user))
    return [line for line in flat(agent.model.prompts[-1]).splitlines() if "Soalheiro" in line]


def test_an_imported_reply_is_recalled_with_its_date_and_stored_once(cli, location, memory, transcript):
    assert cli("import", transcript(WINE), "-u", "ana", "--json").json["replies"] == 1
    grown = {**WINE, "messages": [*WINE["messages"], ["user", "And cod?"], ["assistant", "Try an Encruzado."]]}
    assert cli("import", transcript(grown), "-u", "ana", "--json").json["replies"] == 1
    assert cli("import", transcript(grown, name="copy.jsonl"), "-u", "ana", "--json").json["replies"] == 0
    (line,) = recalled(memory, "new")
    assert "2024-03-01" in line and "assistant" in line and not recalled(memory, "other", user="bo")


@pytest.mark.parametrize(
    "withdraw",
    [
        lambda memory: memory.facts("ana").revoke("chats.jsonl"),
        lambda memory: memory.facts("ana").revoke("chats.jsonl", revision="wine"),
        lambda memory: memory.facts("ana").delete((fact := memory.facts("ana").list()[0]).id, version=fact.version),
        lambda memory: memory.erase("ana", source="chats.jsonl"),
        lambda memory: memory.erase("ana", fact=memory.facts("ana").list()[0]),
        lambda memory: memory.erase("ana", text="Soalheiro"),
    ],
    ids=["source", "revision", "deleted", "erased source", "erased fact", "erased text"],
)
def test_an_imported_reply_is_withdrawn_for_good(cli, memory, transcript, request, withdraw):
    cli("import", transcript(WINE), "-u", "ana")
    withdraw(memory)
    cli("import", transcript(WINE, name="renamed.jsonl"), "-u", "ana")
    assert not recalled(memory, "new")
    assert ("Soalheiro" in "".join(memory.export("ana"))) != ("erased" in request.node.name)


def test_after_a_user_is_erased_only_the_new_turns_of_a_file_are_kept(cli, memory, transcript):
    cli("import", transcript({**MARCH, "id": "wine"}), "-u", "ana")
    memory.erase("ana", everything=True)
    cli("import", transcript({**WINE, "messages": MARCH["messages"] + WINE["messages"]}), "-u", "ana")
    assert recalled(memory, "new") and "Lovely" not in "".join(memory.export("ana"))


def test_a_side_model_extracts_and_the_later_date_wins(cli, transcript, openai):
    cli("import", transcript(MAY, MARCH), "-u", "ana", "--model", "openai:mock")
    assert texts(cli) == ["Lives in Berlin"]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ([{"role": "narrator", "content": "x"}], "line 2"),
        ([{"role": "user", "content": "x" * 4_000_001}], "conversation 2, message 1"),
    ],
)
def test_a_fault_at_the_end_of_the_file_stores_nothing(cli, transcript, tmp_path, last, cause):
    assert cause in cli("import", transcript(MARCH, last), "-u", "ana", status=1).err
    assert not (tmp_path / "memory").exists()


def test_an_export_is_restored_elsewhere_once(cli, location, memory, tmp_path):
    Agent(memory).say("I keep bees \x9b", to=config(user="ana"))
    memory.facts("bo").add("Keeps goats")
    cli("export", "-u", "ana", "-o", "ana.jsonl")
    file = tmp_path / "ana.jsonl"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert cli("export", "-u", "ana").out.splitlines()[1:] == file.read_text().splitlines()[1:]
    assert "goats" not in file.read_text()

    assert any(cli("import", file, "-m", "other", "--json").json["restored"].values())
    assert "already there" in cli("import", file, "-m", "other").out
    found = cli("search", "bees", "-u", "ana", "-m", "other", "--json").json
    assert ([hit["fact"]["text"] for hit in found["hits"]], found["degraded"]) == (["I keep bees \x9b"], False)


def test_an_export_that_cannot_be_written_is_explained(cli, memory):
    memory.facts("ana").add("Keeps bees")
    assert "Cannot write" in cli("export", "-u", "ana", "-o", "no/such/file", status=1).err


def test_a_user_who_has_only_store_items_can_be_exported_and_erased(cli, memory):
    memory.store.put(("notes", "ana"), "k", {"text": "Keeps bees"})
    assert "Keeps bees" in cli("export", "-u", "ana").out
    assert cli("erase", "-u", "ana", "--everything", "--yes", "--json").json["counts"] == {"store_items": 1}
