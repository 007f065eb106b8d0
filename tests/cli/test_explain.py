"""An explanation in the terminal and in a notebook."""

import pytest
from langchain_core.messages import AIMessage

from langgraph_memory import RecallPolicy
from langgraph_memory.notebook import plot_tokens
from tests.agents import Agent
from tests.cli.test_chat import CHAT
from tests.test_display import ODD, Parsed


@pytest.fixture
def answered(memory):
    """A reply that was shown three pinned facts, of which one has since been replaced and one revoked."""
    facts = memory.facts("u")
    facts.add(f"Signs as {ODD} [bold]", pinned=True, source=ODD)
    facts.add("Lives in Porto", pinned=True, topic="home")
    facts.add("Owns a jet", pinned=True, source="rumour")
    facts.add_many([f"Rents locker {number} at the station by the old harbour wall" for number in range(40)])
    agent = Agent(memory, capture=False, recall=RecallPolicy(tokens=400))
    agent.say("Which locker at the station?", AIMessage(f"{ODD}\x1b[2J", id="answer"))
    facts.add("Lives in Lisbon", topic="home")
    facts.revoke("rumour")
    return memory.explain("t")


def test_the_command_prints_each_part_and_what_no_longer_holds(cli, answered):
    shown = cli("explain", "t", "answer").out
    supplied, _, left_out = shown.partition("Left out")
    assert all(text in supplied for text in ("Profile", "Facts", "[bold]", "Porto", "revoked or erased", "\\u001b"))
    assert supplied.count("no longer holds") == 2
    assert "jet" not in shown and "\x1b" not in shown
    assert left_out.count("Rents locker") == len(answered.left_out) > 0
    assert cli("explain", "t", "--json").json == answered.to_dict()
    assert "may have been erased" in " ".join(cli("explain", "other", status=1).err.split())
    assert "has no reply 'other'" in cli("explain", "t", "other", status=1).err


def test_the_command_names_the_labels(cli, memory):
    memory.facts("u").remember("I'm allergic to peanuts.")
    Agent(memory).say("Dinner?")
    assert "labels: own, health" in cli("explain", "t").out


def test_a_notebook_shows_the_same_with_users_text_as_text(answered):
    page = Parsed(answered._repr_html_())
    assert all(line.text in page.text for line in (*answered.lines, *answered.left_out) if line.text)
    stale = [row[0] for row in page.rows if "no longer holds" in row]
    assert sorted("Porto" in text for text in stale) == [False, True]
    assert ODD in page.text and "Left out" in page.text and "jet" not in page.text


def test_the_status_views_and_the_plot_show_the_profile(cli, memory, answered):
    status = memory.status("t")
    tokens = str(status.parts["profile"])
    assert ["profile", tokens] in [line.split() for line in cli("status", "t").out.splitlines()]
    assert ["profile", tokens, ""] in Parsed(status._repr_html_()).rows
    labels = [patch.get_label() for patch in plot_tokens(status).axes[0].patches]
    assert labels.index("profile") < labels.index("recalled")


def test_why_explains_the_latest_reply_of_a_chat(cli, openai, memory):
    memory.facts("ana").add("Is allergic to peanuts", pinned=True)
    shown = cli(*CHAT, "--side-model", "none", input="/why\nDinner?\n/why\n").out
    assert shown.startswith("Nothing has been said")
    assert "allergic to peanuts" in shown.partition("Profile")[2]
