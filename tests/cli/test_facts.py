import pytest

from langgraph_memory import InvalidInputError
from tests.agents import Agent, config, side_model


def states(facts):
    return {fact.text: fact.reason or fact.state for fact in facts.list(state=None)}


def test_search_and_list_keep_to_their_scope_and_filters(cli, location, memory):
    facts = memory.facts("ana")
    facts.add("Lives in Lisbon", topic="home", valid_from="2023-01-01")
    facts.add("Lives in Berlin", topic="home", valid_from="2024-01-01")
    facts.add("Keeps bees", source="form")
    memory.facts("ana", "work").add("Lives in the office")
    memory.facts("bo").add("Lives in Oslo")

    def best(*options):
        return [
            hit["fact"]["text"]
            for hit in cli("search", "lives in", "-u", "ana", "-k", 1, "--json", *options).json["hits"]
        ]

    assert best() == ["Lives in Berlin"]
    assert best("--as-of", "2023-06-01") == ["Lives in Lisbon"]
    assert best("--project", "work") == ["Lives in the office"]
    assert "superseded" in cli("list", "-u", "ana", "--state", "all").out
    assert "Berlin" not in cli("list", "-u", "ana", "--source", "form").out
    cursor = cli("list", "-u", "ana", "--limit", 1).out.split()[-1]
    rest = cli("list", "-u", "ana", "--after", cursor, "--json").json
    assert ([fact["text"] for fact in rest["facts"]], rest["next"]) == (["Keeps bees"], None)


@pytest.mark.parametrize(
    ("answers", "lisbon", "berlin"),
    [
        ("s\n", "superseded", "active"),
        ("what?\n\nactivate\n", "active", "active"),
        ("r\n", "active", "rejected"),
        ("n\n", "active", "pending"),
        ("q\n", "active", "pending"),
    ],
)
def test_review_asks_about_each_pending_fact(cli, memory, answers, lisbon, berlin):
    facts = memory.facts("ana")
    facts.add("Lives in Lisbon")
    facts.add("Lives in Berlin", state="pending")
    assert "Lives in Lisbon" in cli("review", "-u", "ana", input=answers).out
    assert states(facts) == {"Lives in Lisbon": lisbon, "Lives in Berlin": berlin}


def test_review_asks_which_neighbour_is_meant(cli, memory):
    facts = memory.facts("ana")
    facts.add_many(["Lives in Lisbon", "Keeps bees", {"text": "Lives in Berlin", "state": "pending"}])
    neighbours = [each.fact.text for each in facts.review(facts.list(state="pending")[0].id).neighbours]
    cli("review", "-u", "ana", input=f"s\n9\n{neighbours.index('Lives in Lisbon') + 1}\n")
    assert states(facts) == {"Lives in Lisbon": "superseded", "Keeps bees": "active", "Lives in Berlin": "active"}


def test_review_from_a_script(cli, open_memory):
    facts = open_memory(model=side_model()).facts("ana")
    lisbon = facts.add("Lives in Lisbon")
    facts.remember("I live in Berlin", review="ask")
    assert "--accept" in cli("review", "-u", "ana", status=1).err
    assert [each["proposal"] for each in cli("review", "-u", "ana", "--json").json["reviews"]] == ["supersede"]
    assert states(facts)["Lives in Berlin"] == "pending"

    cli("review", "-u", "ana", "--accept")
    assert facts.get(lisbon.id).reason == "superseded"
    berlin, again = facts.list()[0], facts.add("Is in Berlin", state="pending")
    cli("review", again.id[:8], "-u", "ana", "--decision", "duplicate", "--target", berlin.id[:8])
    assert facts.get(again.id).reason == "duplicate"


def test_status_counts_users_and_shows_a_thread(cli, location, memory):
    Agent(memory).say("I keep bees", to=config("monday", "ana"))
    memory.facts("bo", "farm").add("Keeps goats", state="pending")

    scopes = cli("status", "--json").json["scopes"]
    assert [(each["user"], each["active"], each["pending"], each["threads"]) for each in scopes] == [
        ("ana", 1, 0, 1),
        ("bo", 0, 1, 0),
    ]
    own = cli("status", "-u", "ana").out
    assert "monday" in own
    assert "farm" not in own
    assert cli("status", "monday", "--json").json == memory.status("monday").to_dict()
    assert f"{memory.status('monday').tokens:,}" in cli("status", "monday").out


def test_status_leaves_out_erased_threads_and_claims_no_cost_for_unpriced_calls(cli, location, memory):
    for thread, user in (("monday", "ana"), ("tuesday", "ana"), ("friday", "bo")):
        Agent(memory).say("Hello", to=config(thread, user))
    memory.erase("ana", thread="monday")
    memory.erase("bo", everything=True)

    found, shown = cli("status", "--json").json, cli("status").out
    assert found["threads"] == ["tuesday"] and [each["threads"] for each in found["scopes"]] == [1]
    assert "1 user, 1 thread" in shown and "unpriced" in shown and "$0.00" not in shown


def test_search_marks_weak_matches_in_words(cli, memory):
    memory.facts("ana").add_many(["Keeps bees", "Lives in Lisbon"])
    rows = cli("search", "bees", "-u", "ana").out.splitlines()
    assert ["Lisbon" in row for row in rows if "(weak match)" in row] == [True]
    assert "No fact matches well" not in rows[0]
    assert "No fact matches well" in cli("search", "quantum physics", "-u", "ana").out


def test_status_says_which_tokens_are_estimated(cli, memory):
    memory.facts("ana").add("Keeps bees")
    assert "Estimated" not in cli("status").out
    Agent(memory).say("Hello")
    assert f"Estimated, not measured: {memory.usage().unsettled.tokens:,} of these" in cli("status").out


def test_python_says_that_a_printed_id_is_too_short(cli, memory):
    facts = memory.facts("ana")
    fact = facts.add("Keeps bees")
    assert f"{fact.id[:8]} " in cli("list", "-u", "ana").out
    with pytest.raises(InvalidInputError, match="Python needs the full id"):
        facts.update(fact.id[:8], "Keeps goats", version=1)
    with pytest.raises(InvalidInputError, match=r"user and project\.$"):
        memory.facts("bo").update(fact.id, "Keeps goats", version=1)
