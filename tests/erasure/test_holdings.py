"""Which threads an erasure opens: those concerned, whoever owns them, and no others."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from sqlalchemy import text

from langgraph_memory.db import mentions
from langgraph_memory.erasure import eraser, holdings
from langgraph_memory.memory import parts_of
from tests.agents import Agent, call, calls, config, flat, side_model
from tests.erasure.test_erase import SECRET, SELECTORS, places, plant, selector
from tests.erasure.test_purge import checkpoint

ON_POSTGRES = pytest.mark.parametrize(
    "location", [pytest.param("postgres_url", marks=pytest.mark.postgres)], indirect=True
)


@pytest.fixture
def opened(monkeypatch):
    """The names of the threads that erasures open, when every user counts as having many."""
    names, read = [], holdings.Holdings._read
    monkeypatch.setattr(holdings, "FEW", 0)
    monkeypatch.setattr(
        holdings.Holdings, "_read", lambda self, thread: names.append(thread.name) or read(self, thread)
    )
    return names


@pytest.mark.parametrize(("how", "in_sql"), [("fact", 32), ("source", 0), ("thread", 32)])
def test_among_many_threads_all_those_concerned_are_found(location, open_memory, opened, monkeypatch, how, in_sql):
    monkeypatch.setattr(mentions, "_IN_SQL", in_sql)
    memory = open_memory(model=side_model())
    Agent(memory).say("Nothing to do with it", to=config("unrelated"))
    agent, _ = plant(memory)
    said = memory.history("u-first")[3]  # The application starts a thread with a message of another.
    agent.graph.invoke({"messages": [HumanMessage("Hi"), said, HumanMessage("Go on")]}, config("pasted"))
    report = memory.erase("u", **selector(memory, how))
    assert SECRET in flat([said]) and places(location) == set()
    assert "unrelated" not in opened and any("not opened" in place for place in report.out_of_reach)


def test_a_large_history_is_searched_once_for_each_id(memory, opened, monkeypatch):
    sought, mentioning = [], holdings.mentioning

    def recording(tx, rows, column, ids):
        sought.extend((str(column), id_) for id_ in ids)
        return mentioning(tx, rows, column, ids)

    monkeypatch.setattr(holdings, "mentioning", recording)
    plant(memory)
    memory.erase("u", thread="u-first")
    assert len(opened) > 1 and len(sought) == len(set(sought)) > 0


def test_copies_are_found_in_a_graph_that_uses_only_the_checkpointer(location, memory, opened):
    graph = StateGraph(MessagesState).add_node("idle", lambda _: {}).add_edge(START, "idle")
    for thread, said in (("t", SECRET), ("unrelated", "Hello")):
        graph.compile(memory.checkpointer).invoke({"messages": [HumanMessage(said)]}, config(thread))
    memory.checkpointer.copy_thread("t", "child")
    memory.checkpointer.copy_thread("child", "grandchild")
    memory.checkpointer.delete_thread("child")
    memory.erase("u", thread="t")
    assert opened == ["t", "grandchild"] and places(location) == set()


@pytest.mark.parametrize("how", SELECTORS)
def test_a_shared_fact_goes_from_other_users_results_and_their_own_words_stay(folder, memory, monkeypatch, how):
    monkeypatch.setattr(holdings, "FEW", 50 * (how in ("fact", "text")))
    shared = memory.facts("acme")
    fact = shared.add(f"The door code is {SECRET}", source="handbook")
    agent = Agent(memory, shared=[shared])
    agent.say(
        "Which door code?", calls(call("memory_search", query="door code")), calls(call("note_add", text=fact.text))
    )
    memory.checkpointer.copy_thread("t", "copy")
    heir = agent.controls.handoff(agent.graph, config())
    agent.say(f"I was told {SECRET}", f"Yes, {SECRET}", to=config("theirs", "v"))
    chosen = {"fact": fact, "source": "handbook", "thread": "handbook", "text": SECRET, "everything": True}
    assert SECRET in memory.history("t")[2].text
    report = memory.erase("acme", **{how: chosen[how]})
    records = [*map(json.loads, memory.export("u"))]
    holding = {record["role"] for record in records if "role" in record and SECRET in json.dumps(record)}
    assert holding == {"assistant"}  # the model's own call of note_add, which the report lists
    assert {thread for thread, _ in report.later_replies} >= {"t", "copy", heir["configurable"]["thread_id"]}
    for each in (config(), config("copy")):
        messages = agent.graph.get_state(each).values["messages"]
        assert [message.text for message in messages[:3]] == ["Which door code?", "", "[erased]"]
        assert SECRET not in str(agent.controls.notebook(agent.graph, each).list())
    assert flat(memory.history("theirs")) == f"I was told {SECRET}\nYes, {SECRET}"


@ON_POSTGRES
def test_the_locks_that_an_erasure_takes_do_not_grow_with_the_threads(location, memory, monkeypatch):
    held, ask = [], eraser.ask_for_cleaning
    count = text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()")
    monkeypatch.setattr(
        eraser, "ask_for_cleaning", lambda tx, *args: (held.append(tx.execute(count).scalar()), ask(tx, *args))
    )
    for number in range(20):
        checkpoint(memory, f"t{number}", "u")
    memory.erase("u", text=SECRET)
    assert memory.erase("u", everything=True).counts["threads"] == 20 and max(held) < 5


@ON_POSTGRES
def test_a_write_waits_for_an_erasure_that_holds_its_thread(location, memory, monkeypatch):
    waiting = text("SELECT count(*) FROM pg_stat_activity WHERE :pid = ANY(pg_blocking_pids(pid))")
    graph = StateGraph(MessagesState).add_node("idle", lambda _: {}).add_edge(START, "idle")
    graph.compile(memory.checkpointer).invoke({"messages": [HumanMessage(SECRET)]}, config())
    stale, ask, writes = memory.checkpointer.get_tuple(config()), eraser.ask_for_cleaning, []

    def while_a_run_writes(tx, *args):
        pid, db = tx.execute(text("SELECT pg_backend_pid()")).scalar(), parts_of(memory).db
        writes.append(pool.submit(memory.checkpointer.put_writes, stale.config, [("messages", SECRET)], "task"))
        while not pool.submit(db.read, lambda tx: tx.execute(waiting, {"pid": pid}).scalar()).result():
            assert not writes[0].done()
        ask(tx, *args)

    monkeypatch.setattr(eraser, "ask_for_cleaning", while_a_run_writes)
    with ThreadPoolExecutor(2) as pool:
        memory.erase("u", text=SECRET)
    assert writes[0].result() is None and places(location) == set()
