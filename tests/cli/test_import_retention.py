"""The facts of an imported conversation go with its thread."""

import re
from datetime import timedelta

import pytest

from tests.agents import Agent, config

DAYS = timedelta(days=90)


def chat(id_, text, *, replied=True, old=True):
    messages = [["user", text], ["assistant", f"Noted, the pharmacy near {text} is Boots"]][: 1 + replied]
    return {"id": id_, "messages": messages} | ({"created_at": "2023-03-01T09:00:00Z"} if old else {})


def texts(memory):
    return [fact.text for fact in memory.facts("ana").list()]


def thread_of(memory):
    return re.search("import-[0-9a-f]{32}", "".join(memory.export("ana")))[0]


@pytest.mark.parametrize("thread", ["kept", "deleted", "never made"])
def test_a_purge_takes_an_old_conversations_facts_but_no_pinned_one(cli, location, memory, transcript, thread):
    old = chat("a", "Elm Street", replied=thread != "never made")
    cli("import", transcript(old), "-u", "ana")
    if thread == "deleted":
        memory.checkpointer.delete_thread(thread_of(memory))
    cli("import", transcript(chat("b", "Oak Lane"), chat("c", "Ash Road", old=False)), "-u", "ana")
    facts = memory.facts("ana")
    pinned = facts.list()[1]
    facts.pin(pinned.id, version=pinned.version)
    facts.add("The application's", source="chats.jsonl")
    assert memory.purge(older_than=DAYS, dry_run=True).counts["facts"] == 1
    assert memory.purge(older_than=DAYS).counts["facts"] == 1 and "Elm" not in "".join(memory.export("ana"))
    assert texts(memory) == ["Oak Lane", "Ash Road", "The application's"] and memory.purge(older_than=DAYS).counts == {}
    facts.pin(pinned.id, False, version=facts.get(pinned.id).version)
    memory.purge(older_than=DAYS)
    assert texts(memory) == ["Ash Road", "The application's"]


def test_erasing_an_imported_thread_takes_its_facts_and_quotations_alone(cli, location, memory, transcript):
    cli("import", transcript(chat(None, "Elm Street")), "-u", "ana")
    name = thread_of(memory)
    cli("import", transcript(chat(None, "Oak Lane")), "-u", "ana")  # the same source and revision
    agent = Agent(memory, capture=False)
    assert "Elm" in agent.use("history_search", config(user="ana"), query="pharmacy", scope="threads").text
    memory.erase("ana", thread=name)
    assert texts(memory) == ["Oak Lane"] and "Elm" not in "".join(memory.export("ana"))
