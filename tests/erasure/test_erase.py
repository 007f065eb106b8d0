import functools
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import threading
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
import zstandard
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from sqlalchemy import select

from langgraph_memory import AgentMemory, AgentMemoryError, CompactionPolicy, JournalSaver, MemoryRetriever, Source
from langgraph_memory.db import Database, erasures
from langgraph_memory.db.schema import metadata
from langgraph_memory.erasure import eraser
from langgraph_memory.erasure.export import restore_user
from langgraph_memory.facts import Journal
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, call, calls, config, flat, fork_point, side_model

SECRET = f"MARK{uuid.uuid4().int % 10**18}X"
OTHERS = "MARK424242424242X"
SELECTORS = ["fact", "source", "thread", "text", "everything"]
ALL_ROWS = {name: select(table) for name, table in metadata.tables.items()}


def unpacked(value):
    """A value, and whatever decompresses from any offset in it."""
    return inflated(bytes(value)) if isinstance(value, bytes | memoryview) else [str(value).encode(errors="replace")]


@functools.lru_cache(2_000)
def inflated(raw):
    found = [raw]
    for at in range(min(len(raw), 64)):
        inflaters = [zlib.decompressobj(-15)]
        if raw[at] & 15 == zlib.DEFLATED:
            inflaters.append(zlib.decompressobj())
        if raw.startswith(zstandard.FRAME_HEADER, at):
            inflaters.append(zstandard.ZstdDecompressor().decompressobj())
        for inflater in inflaters:
            with suppress(zlib.error, zstandard.ZstdError):
                found.append(inflater.decompress(raw[at:]))
    return found


def places(location, text=SECRET):
    """The tables and files that hold `text`."""
    db = Database(location)
    tables = db.read(lambda tx: {name: tx.execute(query).all() for name, query in ALL_ROWS.items()})
    db.close()
    needle = text.encode()
    found = {
        name
        for name, rows in tables.items()
        if any(needle in each for row in rows for value in row for each in unpacked(value))
    }
    files = Path(location).rglob("*") if "://" not in location else ()
    return found | {path.name for path in files if path.is_file() and needle in path.read_bytes()}


def plant(memory, secret=SECRET, user="u", **options):
    """Through a real run: a fact, a note, a summary, tool arguments and results, a fork, a copy and a handoff."""
    agent, name = Agent(memory, **options), f"{user}-first"
    first = config(name, user)
    agent.say("Good morning", to=first)
    work = calls(call("fetch", label=secret), call("note_add", text=f"Key {secret}", pinned=True))
    agent.say(HumanMessage(f"I live in {secret}", id=f"{user}-said"), work, f"So, {secret}", to=first)
    fork = fork_point(agent.graph, first)
    agent.say("Abandoned", calls(call("note_list")), to=first)
    agent.say("Forked", calls(call("history_search", query="live")), to=fork)
    agent.controls.compact_now(agent.graph, first)
    agent.say("Later", to=first)
    configs = [first, agent.controls.handoff(agent.graph, first), config(f"{user}-second", user)]
    agent.say("Carry on", calls(call("history_read", id=f"{user}-said")), to=configs[1])
    lookups = calls(call("memory_search", query="lives"), call("history_search", query="live", scope="threads"))
    agent.say("Who lives where?", lookups, "I would rather not say", to=configs[2])
    if options.get("checkpointer", "ours") == "ours":
        memory.checkpointer.copy_thread(name, f"{user}-copy")
        configs.append(config(f"{user}-copy", user))
    return agent, configs


def selector(memory, how):
    chosen = {"source": Source("u-first", "u-said"), "thread": "u-first", "text": SECRET, "everything": True}
    return {how: memory.facts("u").list(contains=SECRET)[0].id if how == "fact" else chosen[how]}


def assert_forgotten(memory, agent, configs):
    agent.prompts.clear()
    for each in configs:
        assert SECRET not in flat(memory.history(each["configurable"]["thread_id"]))
        agent.say(
            "Who lives where?", calls(call("note_list"), call("history_search", query="live", scope="threads")), to=each
        )
    assert not any(SECRET in flat(prompt) for prompt in agent.prompts)
    assert SECRET not in "".join(memory.export("u")) + str(memory.facts("u").list(state=None))


@pytest.mark.parametrize("how", SELECTORS)
def test_the_marker_is_in_no_result_prompt_row_or_file(location, open_memory, how):
    memory = open_memory(model=side_model())
    agent, configs = plant(memory, compaction=CompactionPolicy(evict=how in ("source", "text")))
    plant(memory, OTHERS, "other")
    theirs, before = list(memory.export("other"))[1:], places(location)
    assert {"lgm_messages", "lgm_summaries", "lgm_blobs"} <= before and len(before) >= 4
    dry = memory.erase("u", **selector(memory, how), dry_run=True)
    assert places(location) >= before - {"journal.db-wal"}
    report = memory.erase("u", **selector(memory, how))
    assert report.complete and report.counts == dry.counts and SECRET not in json.dumps(report.to_dict())
    assert {"facts", "messages", "notes", "summaries", "checkpoints"} <= report.counts.keys()
    assert places(location) == set()
    assert all(SECRET not in str(state) for each in configs for state in agent.graph.get_state_history(each))
    assert_forgotten(memory, agent, configs)
    assert places(location) == set() and list(memory.export("other"))[1:] == theirs


@pytest.mark.parametrize("how", SELECTORS)
def test_on_another_checkpointer_it_is_masked_and_never_stored_again(folder, open_memory, how):
    memory = open_memory(model=side_model())
    agent, configs = plant(memory, checkpointer=InMemorySaver())
    report = memory.erase("u", **selector(memory, how))
    assert "another checkpointer" in report.out_of_reach[0]
    assert SECRET in str(agent.graph.get_state(configs[0]).values)
    assert_forgotten(memory, agent, configs)
    assert places(folder) == set()


def test_the_rest_stays_and_later_replies_are_reported(open_memory):
    memory = open_memory(model=side_model())
    agent, configs = plant(memory)
    report = memory.erase("u", **selector(memory, "fact"))
    replies = {message.id: message.text for message in memory.history("u-second")}
    assert "I would rather not say" in [replies[id_] for thread, id_ in report.later_replies if thread == "u-second"]
    agent.say("Hello", to=configs[0])
    texts = [message.text for message in memory.history("u-first")]
    assert texts[:8] == ["Good morning", "OK", *["[erased]"] * 5, "Forked"] and "memory_summary" in agent.seen


def test_a_literal_spares_what_does_not_hold_it_and_may_be_said_again(memory):
    agent = Agent(memory)
    agent.say(
        HumanMessage("Never deploy on Fridays. Key: 4711", id="m"),
        calls(call("note_add", text="No Fridays", kind="constraint")),
    )
    agent.say(HumanMessage("Innocent", id="id-4711"))
    memory.erase("u", text="4711")
    agent.say("It is 4711 again")
    assert (
        all(text in agent.seen for text in ("Innocent", "(constraint): No Fridays", "4711 again"))
        and "Key" not in agent.seen
    )


def test_a_literal_is_found_inside_json_and_in_other_channels_of_any_graph(location, memory):
    class State(MessagesState):
        scratch: dict

    literal = f'"é{SECRET}'
    update = {"scratch": {"nested": [json.dumps({"key": literal})], "kept": 1}}
    graph = StateGraph(State).add_node("work", lambda _: update).add_edge(START, "work").compile(memory.checkpointer)
    graph.invoke({"messages": [("user", literal)]}, config())
    memory.erase("u", text=literal)
    assert graph.get_state(config()).values["scratch"] == {"nested": ['{"key": "[erased]"}'], "kept": 1}
    assert places(location) == set()


def test_a_fact_goes_from_a_graph_that_uses_only_the_checkpointer_and_the_retriever(folder, memory):
    class State(MessagesState):
        found: list

    def work(state):
        memory.current_facts().remember(state["messages"][-1:], source="t")
        return {
            "messages": [("ai", f"Got {state['messages'][-1].text}")],
            "found": MemoryRetriever(memory=memory).invoke("key"),
        }

    graph = StateGraph(State).add_node(work).add_edge(START, "work").compile(memory.checkpointer)
    for text in (f"key {SECRET}", "hello"):
        graph.invoke({"messages": [HumanMessage(text)]}, config())
    memory.checkpointer.copy_thread("t", "copy")
    memory.erase("u", fact=memory.facts("u").list()[0])
    assert [each.text for each in graph.get_state(config("copy")).values["messages"]] == ["[erased]"] * 2 + [
        "hello",
        "Got hello",
    ]
    assert places(folder) == set()


def test_a_review_that_waits_for_an_answer_is_reached(folder, open_memory):
    memory = open_memory(model=side_model())
    agent = Agent(memory, review="ask")
    (question,) = agent.say(f"I live in {SECRET}")["__interrupt__"]
    memory.erase("u", fact=question.value["reviews"][0]["fact"]["id"])
    assert "__interrupt__" not in agent.graph.invoke(Command(resume=True), config())
    assert places(folder) == set()


@pytest.mark.parametrize("how", ["thread", "text", "everything"])
@pytest.mark.parametrize("checkpointer", ["ours", None])
def test_a_run_in_flight_finishes_and_writes_nothing_back(location, open_memory, how, checkpointer):
    memory, elsewhere = open_memory(), open_memory()
    agent = Agent(memory, checkpointer=checkpointer)

    def erase_then_repeat(_):
        elsewhere.erase("u", **{how: {"thread": "t", "text": SECRET, "everything": True}[how]})
        return calls(call("note_add", text=SECRET), call("fetch", label=SECRET), text=SECRET)

    agent.say(f"The key is {SECRET}", erase_then_repeat, f"Still {SECRET}")
    assert SECRET not in agent.seen and places(location) == set()
    agent.say("Hello again")
    assert "Hello again" in agent.seen and SECRET not in agent.seen and places(location) == set()
    assert [fact.text for fact in memory.facts("u").list()] == ["Hello again"]


def test_an_agent_can_erase_its_own_user_from_a_tool(folder, memory):
    @tool
    def forget_me() -> str:
        """Forget."""
        return str(memory.erase("ann@example.com", everything=True).complete)

    agent = Agent(memory, tools=[forget_me])
    state = agent.say(SECRET, calls(call("forget_me")), "Done", to=config(user="ann@example.com"))
    assert [message.text for message in state["messages"][-2:]] == ["True", "Done"]
    assert places(folder) == places(folder, "ann@example.com") == set()


def test_a_summary_in_flight_is_neither_stored_nor_sent(folder, open_memory):
    side = side_model()
    memory, script = open_memory(model=side), side.script
    agent = Agent(memory, facts=False)
    agent.say(SECRET)
    once = threading.Lock()
    side.script = lambda prompt: (once.acquire(blocking=False) and memory.erase("u", text=SECRET), script(prompt))[1]
    agent.chat(10)
    assert "memory_summary" in agent.seen and places(folder) == set()
    assert not any(SECRET in prompt[0].text for prompt in agent.prompts if "memory_summary" in prompt[0].text)


@pytest.mark.parametrize("how", ["fact", "text", "everything"])
def test_a_kill_at_each_step_leaves_all_or_is_finished_on_reopening(tmp_path, how):
    def opened(name):
        return AgentMemory(tmp_path / name, model=side_model(), embeddings=HashEmbeddings())

    def die(*_, **__):
        os.kill(os.getpid(), signal.SIGKILL)

    def erase_and_die(name, step):
        memory = opened(name)
        setattr(*step, die)
        memory.erase("u", **selector(memory, how))

    with opened("planted") as memory:
        plant(memory)
    steps = [(eraser, "_count"), (Journal, "purge"), (Database, "scrub"), (eraser, "_settle")]
    for number, step in enumerate(steps):
        shutil.copytree(tmp_path / "planted", tmp_path / str(number))
        process = multiprocessing.get_context("fork").Process(target=erase_and_die, args=(str(number), step))
        process.start()
        process.join(60)
        assert process.exitcode == -signal.SIGKILL
        with opened(str(number)) as memory:
            assert any(SECRET in hit.fact.text for hit in memory.facts("u").search(SECRET)) == (number == 0)
            if number == 0:  # before the commit
                assert SECRET in flat(memory.history("u-first"))
                memory.erase("u", **selector(memory, how))
            assert memory.drain(30) and memory.reconcile(repair=False).ok
            assert places(str(tmp_path / str(number))) == set()


def test_rows_of_another_serde_are_reported_and_finished_later(folder, open_memory):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    with open_memory() as memory, JournalSaver(folder, serde=serde) as saver:
        Agent(memory, checkpointer=saver).say(f"The key is {SECRET}", f"Got {SECRET}")
    with open_memory() as memory:
        report = memory.erase("u", text=SECRET)
    assert not report.complete and "serde" in report.pending[0]
    states = list(open_memory(serde=serde).checkpointer.list(config()))
    assert states and SECRET not in str(states)


def test_a_reader_in_the_way_makes_it_incomplete_until_it_leaves(folder, memory):
    memory.facts("u").add(SECRET)
    reader = sqlite3.connect(Path(folder, "journal.db"))
    reader.execute("BEGIN").execute("SELECT * FROM lgm_settings").fetchall()
    assert "write-ahead log" in memory.erase("u", everything=True).pending[0]
    reader.close()
    memory.reconcile()
    assert places(folder) == set()


def test_a_literals_fingerprint_is_kept_for_a_day_at_most(folder, memory, monkeypatch):
    Agent(memory).say(SECRET)
    memory.erase("u", text=SECRET)
    assert "lgm_erasures" in places(folder, "hashed")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + erasures.GUARD_SECONDS)
    memory.reconcile()
    assert not any(place.startswith("lgm_") for place in places(folder, "hashed"))


@pytest.mark.parametrize(
    "bad",
    [{}, {"text": "abc", "thread": "t"}, {"text": "ab"}, {"text": "note"}, {"everything": "no"}, {"thread": "theirs"}],
)
def test_a_bad_selector_is_refused_and_erases_nothing(memory, bad):
    Agent(memory).say("Mine", to=config("theirs", "other"))
    with pytest.raises(AgentMemoryError) as caught:
        memory.erase("u", **bad)
    assert caught.value.code in ("invalid_selector", "foreign_thread") and len(memory.history("theirs")) == 2


def test_an_export_has_everything_and_imports_once(location, open_memory, tmp_path):
    memory = open_memory(model=side_model())
    agent, _ = plant(memory)
    agent.say("line\u2028break", to=config("u-second"))
    records = [json.loads(line) for line in "".join(memory.export("u")).splitlines()]
    kinds = {record["type"] for record in records if SECRET in json.dumps(record)}
    assert kinds >= {"fact", "message", "note", "summary", "checkpoint"} and records[-1]["type"] == "usage"
    with AgentMemory(tmp_path / "new", embeddings=HashEmbeddings()) as new:
        assert restore_user(parts_of(new).db, records)["thread"] == 4 and restore_user(parts_of(new).db, records) == {}
        assert list(new.history("u-first")) == list(memory.history("u-first")) and new.facts("u").search(SECRET)
        with pytest.raises(AgentMemoryError, match="lacks a field"):
            restore_user(parts_of(new).db, [records[0], {"type": "message", "thread": "x"}])


def test_erasing_another_users_thread_asks_for_its_owner(memory):
    Agent(memory).say("Mine", to=config("theirs", "other"))
    with pytest.raises(AgentMemoryError, match="pass the thread's owner as the user"):
        memory.erase("u", thread="theirs")
