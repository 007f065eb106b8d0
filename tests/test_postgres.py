"""What production asks of the Postgres backend."""

import asyncio
import logging
import multiprocessing
import os
import subprocess
import sys
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
from blockbuster import blockbuster_ctx
from langchain.agents import create_agent
from langgraph.checkpoint.postgres import PostgresSaver

from langgraph_memory import AgentMemory, AgentMemoryError, Budget, JournalSaver, MemoryRetriever, StorageError
from langgraph_memory.db import Database, database, threads
from langgraph_memory.migration import migrate
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests import own_postgres
from tests.agents import Agent, call, calls, config, prose, side_model

pytestmark = pytest.mark.postgres
SECRET = uuid.uuid4().hex
PASSWORD = f"p@ss/{SECRET}:%"


def opened(url, **options):
    return AgentMemory(url, embeddings=HashEmbeddings(), **options)


@pytest.fixture(scope="module")
def server():
    if not own_postgres.programs():
        pytest.skip(own_postgres.MISSING)
    with own_postgres.OwnPostgres() as started:
        yield started


@pytest.fixture(scope="module")
def app_url(server):
    """A role with a password, which owns a database that has no pgvector, and may not add it."""
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
        admin.execute("CREATE DATABASE app OWNER app")
    return f"postgresql://app:{quote(PASSWORD, safe='')}@127.0.0.1:{server.port}/app"


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_turn_waits_out_a_restart(server, mode):
    starting = threading.Timer(0.2, server.start)

    def reply_as_it_goes_down(messages):
        server.stop(mode)
        starting.start()
        return "Two"

    with opened(server.url) as memory:
        agent, to = Agent(memory), config(mode, mode)
        agent.say("I play the oboe", "One", to=to)
        agent.replies = [reply_as_it_goes_down]
        # With "sync", no commit is in flight during the model call. One that was would raise, its outcome unknown.
        agent.graph.invoke({"messages": ["I grow leeks"]}, to, durability="sync")
        starting.join()
    with opened(server.url) as memory:
        expected = ["I play the oboe", "One", "I grow leeks", "Two"]
        assert [message.text for message in Agent(memory).graph.get_state(to).values["messages"]] == expected
        assert [message.text for message in memory.history(mode)] == expected
        assert [fact.text for fact in memory.facts(mode).list()] == expected[::2]
        assert not memory.facts(mode).search("leeks").degraded


def test_a_long_outage_is_an_error_and_the_same_object_recovers(server, monkeypatch):
    monkeypatch.setattr(database, "_RETRY_SECONDS", 0.2)
    with opened(server.url) as memory:
        facts = memory.facts("outage")
        facts.add("Before")
        server.stop()
        try:
            with pytest.raises(StorageError) as caught:
                facts.add("During")
        finally:
            server.start()
        facts.add("After")
        assert caught.value.code == "unavailable"
        assert [fact.text for fact in facts.list()] == ["Before", "After"]


def test_a_deadlocks_victim_is_run_again(server):
    both_hold_one, attempts = threading.Barrier(2, timeout=10), []

    def cross(first, second):
        def work(tx):
            attempts.append(first)
            thread = threads.acquire(tx, first)
            threads.change(tx, thread, generation=thread.generation + 1)
            if attempts.count(first) == 1:
                both_hold_one.wait()
            threads.lock(tx, second)

        db.write(work)

    with closing(Database(server.url)) as db, ThreadPoolExecutor() as pool:
        list(pool.map(cross, "ab", "ba"))
        assert len(attempts) == 3
        assert db.read(lambda tx: [threads.find(tx, name).generation for name in "ab"]) == [1, 1]


def test_without_pgvector_the_error_names_it_and_threads_still_work(app_url, folder):
    with opened(folder) as source:
        source.facts("u").add("Plays the oboe")
    with pytest.raises(StorageError, match="CREATE EXTENSION vector"):
        migrate(folder, app_url, embeddings=HashEmbeddings())
    with opened(app_url) as memory:
        with pytest.raises(StorageError, match="CREATE EXTENSION vector") as caught:
            memory.reindex()
        assert caught.value.code == "missing_pgvector"
        agent = Agent(memory)
        assert agent.say("I play the oboe", "Good")["messages"][-1].text == "Good"
        assert any("missing_pgvector" in event.detail for event in agent.events)


@pytest.mark.parametrize("fault", ["none", "password", "database", "query", "option", "unencoded", "port", "scheme"])
def test_the_password_is_never_shown(server, app_url, caplog, fault):
    url = {
        "none": app_url,
        "password": app_url.replace("@127", "x@127"),
        "database": f"{app_url}_missing",
        "query": f"postgresql://app@127.0.0.1:{server.port}/app?password={SECRET}",
        "option": f"{app_url}?no_such_option=1",
        "unencoded": f"postgresql://app:{PASSWORD}@127.0.0.1:{server.port}/app",
        "port": app_url.replace(f":{server.port}", ":port"),
        "scheme": app_url.replace("postgresql", "postgersql"),
    }[fault]
    caplog.set_level(logging.DEBUG)
    for library in ("sqlalchemy", "psycopg"):
        caplog.set_level(logging.DEBUG, library)
    shown = []
    with pytest.raises(AgentMemoryError) as caught, opened(url) as memory:
        parts = memory, memory.checkpointer, memory.checkpointer.ledger, memory.facts("u"), memory.history("t")
        shown += [*parts, Agent(memory).controls, MemoryRetriever(memory=memory, user="u")]
        memory.reindex()
    error = caught.value
    assert (error.code == "missing_pgvector") == (fault == "none")
    while error:  # error trackers follow even a suppressed context
        shown += [error, *traceback.format_exception(error)]
        error = error.__cause__ or error.__context__
    assert SECRET not in repr(shown) + caplog.text


def test_four_first_opens_at_once_all_succeed(server):
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE fresh")  # so that they race for the extension too
    url, fork = server.url.removesuffix("postgres") + "fresh", multiprocessing.get_context("fork")
    ready = fork.Barrier(4, timeout=30)

    def first_use(number):
        with opened(url, budgets=[Budget("daily", period="day", tokens=10_000)]) as memory:
            ready.wait()
            memory.facts(f"user{number}").add(f"Fact {number}")
            assert not memory.facts(f"user{number}").search("fact").degraded

    children = [fork.Process(target=first_use, args=(number,), daemon=True) for number in range(4)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * 4
    with opened(url) as memory:
        report = memory.reconcile(repair=False)
        assert (report.checked, report.remaining) == (4, 0)


def test_it_shares_a_schema_and_thread_ids_with_postgres_saver(postgres_url):
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
    with PostgresSaver.from_conn_string(postgres_url) as theirs, opened(postgres_url) as memory:
        theirs.setup()
        before = {row["tablename"] for row in theirs.conn.execute(tables)}
        plain = create_agent(ScriptedModel("Theirs"), checkpointer=theirs)
        plain.invoke({"messages": ["Hello"]}, config())
        assert len(Agent(memory).say("Hello", "Ours")["messages"]) == 2
        memory.checkpointer.delete_thread("t")
        assert [message.text for message in plain.get_state(config()).values["messages"]] == ["Hello", "Theirs"]

        on_theirs = Agent(memory, checkpointer=theirs)
        on_theirs.say("I play the oboe", to=config("one"))
        on_theirs.say("Do I play the oboe well?", to=config("two"))
        assert "I play the oboe" in on_theirs.seen
        added = {row["tablename"] for row in theirs.conn.execute(tables)} - before
        assert added and all(name.startswith("lgm_") for name in added)


def test_a_schema_is_kept_apart_from_a_memory_further_along_the_search_path(server):
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute("CREATE SCHEMA tenant")
    with opened(server.url) as public, opened(f"{server.url}?options=-csearch_path%3Dtenant,public") as tenant:
        public.facts("apart").add("Public")
        tenant.facts("apart").add("Private")
        assert [[fact.text for fact in each.facts("apart").list()] for each in (public, tenant)] == [
            ["Public"],
            ["Private"],
        ]


def test_nothing_is_written_to_local_disk(postgres_url, tmp_path):
    script = """
import sys
from langgraph_memory import AgentMemory
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, side_model

with AgentMemory(sys.argv[1], model=side_model(), embeddings=HashEmbeddings()) as memory:
    agent = Agent(memory, window=4000)
    agent.say("I live in Lisbon")
    agent.chat(6)
    assert agent.count("committed") and not agent.count("fallback")
    assert memory.facts("u").search("Lisbon")[0].fact.text == "Lives in Lisbon"
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MEM0_"))}
    env |= {
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    subprocess.run([sys.executable, "-c", script, postgres_url], cwd=tmp_path, env=env, check=True)
    assert not list(tmp_path.rglob("*"))


@pytest.mark.parametrize(("location", "kind"), [("folder", "nodes"), ("postgres_url", "middleware")], indirect=True)
@pytest.mark.no_tables
async def test_async_methods_leave_the_event_loop_free(location, kind, monkeypatch):
    # Blockbuster cannot see into psycopg's C code, so we also watch which threads run transactions.
    transact, used = Database._transact, set()
    monkeypatch.setattr(
        Database, "_transact", lambda *args, **kwargs: used.add(threading.get_ident()) or transact(*args, **kwargs)
    )
    memory, saver = opened(location, model=side_model()), JournalSaver(location)
    agent, retriever = Agent(memory, kind, window=4_000), MemoryRetriever(memory=memory, user="u")
    agent.replies = [calls(call("note_add", text="Aisle seat"), call("memory_search", query="home"), call("fetch"))]
    with blockbuster_ctx():
        async with memory, saver:
            for text in ("I live in Lisbon", *[prose(600)] * 5):
                await agent.graph.ainvoke({"messages": [text]}, config())
            facts = memory.facts("u")
            await asyncio.gather(facts.aadd("Plays the oboe", source="s"), facts.alist(), facts.asearch("oboe"))
            await facts.arevoke("s")
            assert await retriever.ainvoke("Lisbon")
            assert [each async for each in saver.alist(config(), limit=3)]
            await asyncio.gather(memory.astatus("t"), memory.ausage(user="u"), memory.areconcile(), memory.adrain())
            await agent.controls.ahandoff(agent.graph, config())
            await saver.adelete_thread("t")
    assert agent.count("committed") and not agent.count("fallback")
    assert used and threading.get_ident() not in used
