"""Purging idle threads and what has expired."""

import asyncio
import tarfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import TypedDict

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from langgraph_memory import AgentMemoryError, JournalSaver, Source
from langgraph_memory.db import Tx
from langgraph_memory.erasure import retention
from tests.agents import Agent, call, calls, config, flat, side_model
from tests.erasure.test_erase import OTHERS, SECRET, places
from tests.formats.make import open_memory as open_stored

YEAR = timedelta(days=365)


@pytest.fixture
def purge_to(monkeypatch):
    """`purge_to(memory, moment)` purges all that was idle at that moment, however long the test has taken since."""
    now = Tx.now

    def purge(memory, moment, **options):
        started = time.time()
        first = iter([started])
        monkeypatch.setattr(Tx, "now", lambda tx, **_: next(first, None) or now(tx))
        return memory.purge(older_than=timedelta(seconds=started - moment), **options)

    return purge


def checkpoint(memory, thread, user=None, age=2 * YEAR, ns=""):
    saved = empty_checkpoint() | {"ts": (datetime.now(UTC) - age).isoformat()}
    where = {"thread_id": thread, "checkpoint_ns": ns, **({"user_id": user} if user else {})}
    memory.checkpointer.put({"configurable": where}, saved, {}, {})


def kept(memory):
    return {each.config["configurable"]["thread_id"] for each in memory.checkpointer.list(None)}


def texts(memory, user="u"):
    return [fact.text for fact in memory.facts(user).list(state=None)]


def test_idle_threads_go_with_the_facts_that_rest_on_them_alone(location, open_memory, purge_to, monkeypatch):
    monkeypatch.setattr(retention, "_THREADS_A_BATCH", 1)
    memory = open_memory(model=side_model("duplicate"))
    agent, facts, steps = Agent(memory), memory.facts("u"), []
    for thread, user, place in (("a", "u", SECRET), ("b", "u", SECRET), ("c", "v", "Rome"), ("d", "w", "Oslo")):
        agent.say(f"I live in {place}", to=config(thread, user))
        memory.drain()
    facts.add("Added by the application")
    moment = time.time()
    agent.say("I live in Rome", to=config("new", "v"))
    agent.say("Still here", to=config("d", "w"))
    memory.drain()
    dry = purge_to(memory, moment, dry_run=True)
    assert kept(memory) == {"a", "b", "c", "d", "new"} and f"Lives in {SECRET}" in texts(memory)
    report = purge_to(memory, moment, progress=lambda *step: steps.append(step))
    assert report.complete and report.counts["threads"] == 3 and steps == [(0, 3), (1, 3), (2, 3), (3, 3)]
    assert all(dry.counts[name] == report.counts[name] for name in ("threads", "messages", "facts", "wordings"))
    assert kept(memory) == {"d", "new"} and places(location) == set()
    assert texts(memory) == ["Added by the application"]
    assert memory.facts("v").search("Rome") and memory.facts("w").search("Oslo")
    assert purge_to(memory, moment).counts == {}


def test_a_pinned_fact_keeps_its_text_until_it_is_unpinned(folder, memory, purge_to):
    agent, facts = Agent(memory), memory.facts("u")
    agent.say(f"I am allergic to {OTHERS}", SECRET)
    (fact,) = facts.list()
    facts.pin(fact.id, version=fact.version)
    assert purge_to(memory, time.time()).counts["threads"] == 1 and places(folder) == set()
    assert [each.text for each in facts.profile()] == [fact.text] and purge_to(memory, time.time()).counts == {}
    Agent(memory, capture=False).say("What am I allergic to?", flat, to=config("later"))
    assert OTHERS in memory.history("later")[-1].text
    facts.pin(fact.id, False, version=facts.get(fact.id).version)
    assert purge_to(memory, time.time()).counts["facts"] == 1 and places(folder, OTHERS) == set()


def test_what_has_expired_goes_and_the_turn_that_said_it_stays(location, memory, monkeypatch):
    agent, facts, soon = Agent(memory, capture=False), memory.facts("u"), datetime.now(UTC) + timedelta(hours=1)
    agent.say(HumanMessage("I am away for an hour", id="m"))
    facts.add(SECRET, source=Source("t", "m"), expires_at=soon)
    facts.add("Pinned", expires_at=soon, pinned=True)
    facts.add("Next year", expires_at=soon + YEAR)
    memory.store.put(("u",), "brief", {"text": SECRET}, ttl=0.0001)
    memory.store.put(("u",), "lasting", {"text": "kept"})
    now = Tx.now
    monkeypatch.setattr(Tx, "now", lambda tx, **_: now(tx) + 7_200)
    assert memory.purge(older_than=YEAR, user="other").counts == {}
    counts = asyncio.run(memory.apurge(older_than=YEAR)).counts
    assert (counts["facts"], counts["store_items"], texts(memory)) == (1, 1, ["Pinned", "Next year"])
    assert places(location) == set() and memory.store.get(("u",), "lasting")
    assert memory.history("t")[0].text == "I am away for an hour"


def test_a_thread_with_only_checkpoints_is_as_old_as_its_latest_or_its_copying(location, memory):
    for thread, user in (("old", "u"), ("theirs", "v"), ("nobody's", None), ("nested", "u"), ("continued", "u")):
        checkpoint(memory, thread, user)
    checkpoint(memory, "nested", "u", timedelta(0), ns="sub:1")
    checkpoint(memory, "continued", "u", YEAR / 2)
    memory.checkpointer.copy_thread("old", "copy")
    memory.purge(older_than=YEAR, user="u")
    assert kept(memory) == {"theirs", "nobody's", "nested", "continued", "copy"}
    memory.purge(older_than=YEAR)
    assert kept(memory) == {"nested", "continued", "copy"}


def test_a_thread_on_another_checkpointer_is_dated_by_its_history_and_stays_erased(folder, memory, purge_to):
    agent = Agent(memory, checkpointer=InMemorySaver())
    agent.say(SECRET)
    assert memory.purge(older_than=YEAR).counts == {}
    assert "another checkpointer" in purge_to(memory, time.time()).out_of_reach[0]
    agent.say("Back again")
    assert SECRET not in agent.seen and places(folder) == set()


def test_threads_of_the_first_format_are_dated_by_what_they_hold(tmp_path, purge_to):
    with tarfile.open(Path(__file__).parents[1] / "formats/1/memory.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    with open_stored(tmp_path / "memory") as memory:
        times = [datetime.fromisoformat(each.checkpoint["ts"]).timestamp() for each in memory.checkpointer.list(None)]
        assert "threads" not in purge_to(memory, min(times) - 1).counts
        report = purge_to(memory, max(times) + 60)
        assert report.complete and report.counts["threads"] == 4 and not kept(memory)
        assert memory.drain() and memory.reconcile(repair=False).ok  # The upgrade left its facts to be embedded.


def test_a_thread_that_gets_a_turn_during_the_purge_stays_whole(location, memory, purge_to, monkeypatch):
    agent, commit, late = Agent(memory), retention.Eraser.commit, ["Just in time"]
    for thread in ("t", "idle"):
        agent.say(f"Hello from {thread}", to=config(thread))

    def after_a_turn(*args, **options):
        if late:
            agent.say(late.pop())
        return commit(*args, **options)

    monkeypatch.setattr(retention.Eraser, "commit", after_a_turn)
    purge_to(memory, time.time())
    assert kept(memory) == {"t"} and texts(memory) == ["Hello from t", "Just in time"]


def test_a_thread_that_was_just_resumed_is_not_idle(memory, purge_to):
    class State(TypedDict):
        counts: dict

    def wait_then_work(_):
        moment = interrupt("Go on?")
        deadline = time.monotonic() + 10  # LangGraph stores the answer on another thread.
        while "__resume__" not in str(memory.checkpointer.get_tuple(config()).pending_writes):
            assert time.monotonic() < deadline
        return {"counts": purge_to(memory, moment).counts}

    graph = StateGraph(State).add_node("work", wait_then_work).add_edge(START, "work").compile(memory.checkpointer)
    graph.invoke({"counts": {}}, config())
    assert graph.invoke(Command(resume=time.time()), config()) == {"counts": {}} and kept(memory) == {"t"}


def test_a_handoff_that_is_in_use_keeps_what_it_inherited_and_a_quotation_goes(open_memory, purge_to):
    memory = open_memory(model=side_model())
    agent = Agent(memory)
    agent.say(HumanMessage("Ship on Monday", id="m"), calls(call("note_add", text="Monday it is", sources=["m"])))
    agent.say(f"The code is {SECRET}", to=config("idle"))
    moment = time.time()
    heir = agent.controls.handoff(agent.graph, config())
    assert SECRET in agent.use("history_search", heir, query="code", scope="threads").text
    assert purge_to(memory, moment).counts["threads"] == 2
    agent.say("And now?", to=heir)
    assert "Monday it is" in agent.seen and SECRET not in agent.seen + "".join(memory.export("u"))
    assert "Ship on Monday" in agent.use("history_read", heir, id="m").text


def test_an_interrupted_purge_is_cleaned_up_on_opening_and_finished_by_the_next(folder, open_memory, purge_to):
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    memory = open_memory()
    for user, text in (("a", SECRET), ("b", OTHERS)):
        Agent(memory).say(text, to=config(user, user))
    with pytest.raises(KeyboardInterrupt):
        purge_to(memory, time.time(), progress=stop)
    again = open_memory()
    assert kept(again) == {"b"} and places(folder) == set()
    assert purge_to(again, time.time()).complete and places(folder, OTHERS) == set()


def test_a_thread_whose_checkpoints_cannot_be_read_is_kept_and_reported(open_memory, folder):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    with JournalSaver(folder, serde=serde) as saver:
        checkpoint(SimpleNamespace(checkpointer=saver), "t", "u")
    assert "serde" in open_memory().purge(older_than=YEAR).pending[0] and kept(open_memory(serde=serde)) == {"t"}


@pytest.mark.parametrize("bad", [{"older_than": 30}, {"older_than": -YEAR}, {"older_than": YEAR, "user": ""}])
def test_bad_arguments_purge_nothing(memory, bad):
    checkpoint(memory, "t", "u")
    with pytest.raises(AgentMemoryError):
        memory.purge(**bad)
    assert memory.purge(older_than=timedelta.max).counts == {} and kept(memory) == {"t"}


@pytest.mark.parametrize("extracts", [False, True])
def test_the_facts_of_deleted_threads_go_and_the_applications_stay(location, open_memory, purge_to, extracts):
    memory = open_memory(model=side_model("duplicate") if extracts else None)
    agent, facts = Agent(memory), memory.facts("u")
    for thread in ("a", "b"):
        agent.say(f"I live in {SECRET}", to=config(thread))
        memory.drain()
        memory.checkpointer.delete_thread(thread)
    facts.add("From the CRM", source=Source("crm", "m"))
    assert memory.purge(older_than=YEAR).counts == {}
    moment = time.time()
    agent.say("I live in Rome", to=config("a", "v"))  # Another user takes the name.
    memory.drain()
    dry, report = purge_to(memory, moment, dry_run=True), purge_to(memory, moment)
    assert dry.counts["facts"] == report.counts["facts"] and texts(memory) == ["From the CRM"]
    assert places(location) == set() and kept(memory) == {"a"} and texts(memory, "v")


def test_a_deleted_threads_saved_fact_goes_and_a_turn_under_the_applications_source_stays(memory, purge_to):
    Agent(memory, capture=False).use("memory_save", text=SECRET)
    memory.facts("u").remember([HumanMessage("From a ticket", id="m")], source=Source("ticket", "m"))
    memory.checkpointer.delete_thread("t")
    assert purge_to(memory, time.time()).counts["facts"] == 1 and texts(memory) == ["From a ticket"]


def test_a_deleted_thread_is_found_although_a_purged_one_said_the_same(memory, purge_to):
    agent = Agent(memory)
    agent.say(SECRET, to=config("a"))
    moment = time.time()
    agent.say(SECRET, to=config("b"))
    purge_to(memory, moment)
    memory.checkpointer.delete_thread("b")
    assert purge_to(memory, time.time()).counts["facts"] == 1 and texts(memory) == []
