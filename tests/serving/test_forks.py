"""A memory that was open before a fork works in both processes, and loses nothing."""

import http.client
import importlib
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from langgraph_memory import AgentMemory, StorageError
from langgraph_memory.concurrency import forks, waiting
from langgraph_memory.db import Database, threads
from langgraph_memory.index import minilm
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, config

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def opened(location):
    return AgentMemory(location, embeddings=HashEmbeddings())


@contextmanager
def child(work):
    process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    process.start()
    try:
        yield
        process.join(60)
        assert process.exitcode == 0
    finally:
        process.kill()


def turns(location, user):
    with opened(location) as memory:
        return len(Agent(memory).graph.get_state(config(user, user)).values["messages"]) // 2


def test_a_childs_turns_outlast_the_parents_close(location):
    halfway, closed = (multiprocessing.get_context("fork").Event() for _ in range(2))
    memory = opened(location)
    agent = Agent(memory, capture="background")
    agent.say("I am warming up")

    def work():
        agent.say("I like tea", to=config("ann", "ann"))
        halfway.set()
        assert closed.wait(60)
        agent.say("I like jam", to=config("ann", "ann"))
        assert memory.drain(60)
        hits = memory.facts("ann").search("jam")
        assert (hits[0].fact.text, hits.degraded) == ("I like jam", False)

    with child(work):  # It ends without closing, so its log must still be the folder's.
        assert halfway.wait(60)
        memory.close()
        closed.set()
    assert turns(location, "ann") == 2


def test_forking_while_other_threads_write_disturbs_neither_side(location):
    stop = threading.Event()

    def add(name):
        db.write(lambda tx: threads.acquire(tx, name))

    def keep_writing(prefix):
        names = []
        while not stop.is_set():
            names.append(f"{prefix}{len(names)}")
            add(names[-1])
        return names

    with closing(Database(location)) as db, ThreadPoolExecutor(2) as pool:
        add("first")
        writers = [pool.submit(keep_writing, prefix) for prefix in "ab"]
        try:
            for number in range(3):
                with child(lambda number=number: (add(f"child{number}"), db.close())):
                    pass
        finally:
            stop.set()
        names = ["child0", "child1", "child2", *writers[0].result(), *writers[1].result()]
        assert db.read(lambda tx: all(threads.find(tx, name) for name in names))


def test_a_child_that_inherits_an_open_transaction_refuses_the_folder(folder):
    def refuse():
        with pytest.raises(StorageError, match="forked"):
            Database(folder).read(lambda tx: None)

    def work(tx):
        threads.acquire(tx, "kept")
        with child(refuse):
            pass

    with closing(Database(folder)) as db:
        db.write(work)
        assert db.read(lambda tx: threads.find(tx, "kept"))


def test_a_child_can_import_what_a_background_job_was_importing_at_the_fork(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("import time\nbegun = True\ntime.sleep(0.2)\nended = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    waiting.start(lambda: importlib.import_module("slow_to_import"))
    while not hasattr(sys.modules.get("slow_to_import"), "begun"):
        time.sleep(0.001)
    with child(lambda: importlib.import_module("slow_to_import").ended):
        del sys.modules["slow_to_import"]


def test_a_child_loads_the_embedding_model_that_its_parent_is_still_downloading(monkeypatch):
    parent, begun, release = os.getpid(), threading.Event(), threading.Event()
    monkeypatch.setattr(forks, "FORK_SECONDS", 0.05)
    monkeypatch.setattr(minilm, "_download", lambda: os.getpid() == parent and (begun.set(), release.wait(90)))
    monkeypatch.setattr(minilm, "_engine", lambda folder: "engine")
    model = minilm.MiniLM()
    loading = waiting.start(model.load)
    assert begun.wait(60)
    with child(model.load):
        release.set()
    assert loading.result(60) == "engine"


SERVERS = {
    "gunicorn": "gunicorn --preload --workers=2 --bind=fd://{fd} tests.serving.app:wsgi",
    "uvicorn": "uvicorn --workers=2 --lifespan=off --timeout-worker-healthcheck=120 --fd={fd} tests.serving.app:asgi",
}


@pytest.mark.parametrize(
    ("location", "server"),
    [("folder", "gunicorn"), ("postgres_url", "gunicorn"), ("postgres_url", "uvicorn")],
    indirect=["location"],
)
@pytest.mark.no_tables
def test_a_servers_workers_keep_every_turn_and_all_find_by_meaning(location, server, tmp_path):
    def ask(user, number):
        with closing(http.client.HTTPConnection(*listener.getsockname(), timeout=120)) as connection:
            connection.request("GET", f"/{user}?{number}")
            return json.load(connection.getresponse())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen(
            [sys.executable, "-m", *SERVERS[server].format(fd=listener.fileno()).split()],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "TEST_LOCATION": location, "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        try:
            with ThreadPoolExecutor(2) as pool:
                asked = pool.map(lambda user: [ask(user, number) for number in range(4)], ["ann", "bob"])
                answers = [answer for each in asked for answer in each]
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    assert process.pid not in {answer["pid"] for answer in answers}
    assert not any(answer["degraded"] for answer in answers)
    assert [turns(location, user) for user in ("ann", "bob")] == [4, 4]
    with opened(location) as memory:
        assert len(memory.facts("ann").list()) == 4
