"""The review queue across users, in the terminal and in a notebook."""

import pytest

from langgraph_memory.notebook import review_widget
from tests.agents import Agent, config
from tests.test_display import ODD, Parsed, control, said

SCOPES = [("ana", "default", None), (ODD, "farm", "vet")]


@pytest.fixture
def states(memory):
    """Gives the states of two users' facts, which start as pending."""
    added = [(scope, memory.facts(*scope).add("Keeps goats", state="pending").id) for scope in SCOPES]
    return lambda: [memory.facts(*scope).get(id_).state for scope, id_ in added]


def test_review_with_no_user_goes_through_everyones_facts(cli, states):
    reviews = cli("review", "--json").json["reviews"]
    assert [(each["user"], each["project"], each["agent"]) for each in reviews] == SCOPES
    shown = cli("review", input="a\nn\n").out
    assert "1 of 2, user ana" in shown and f"{ODD}, project farm, agent vet" in shown and "1 fact pending" in shown
    cli("review", reviews[1]["fact"]["id"][:8], "--decision", "reject")
    assert states() == ["active", "disabled"]


@pytest.mark.parametrize("options", [("--user", ""), ("--project", "farm"), ("--agent", "vet")])
def test_a_scope_that_names_no_user_is_not_taken_for_everyone(cli, states, options):
    assert "--user" in cli("review", *options, input="a\na\n", status=1).err
    assert states() == ["pending", "pending"]


def test_the_widget_goes_through_everyones_facts(memory, states):
    box = review_widget(memory)
    assert "user ana" in said(box)
    control(box, "Activate").click()
    assert f"user {ODD}" in said(box)
    control(box, "Reject").click()
    assert states() == ["active", "disabled"] and "2 decided" in said(box)


def test_the_pages_display_as_tables(memory, states):
    Agent(memory).say("Hello", to=config(ODD, "ana"))
    assert Parsed(memory.users()._repr_html_()).column("id") == [ODD, "ana"]
    assert "more follow" in Parsed(memory.users(limit=1)._repr_html_()).text
    assert Parsed(memory.threads("ana")._repr_html_()).column("id") == [ODD]
    assert Parsed(memory.pending()._repr_html_()).column("user") == ["ana", f"{ODD}, project farm, agent vet"]
