"""Crashes, races and stuck writers."""

import itertools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from langgraph_memory.db import Database
from langgraph_memory.errors import StorageError
from langgraph_memory.facts.indexing import indexer
from langgraph_memory.index.mem0.loading import load_mem0
from langgraph_memory.testing import HashEmbeddings
from tests.facts.kit import answer, is_review, new_memory, side_model, store_of, texts

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def spawn(work, *args):
    load_mem0()  # once, and not in every child
    process = multiprocessing.get_context("fork").Process(target=work, args=args)
    process.start()
    return process


def exit_code(process):
    process.join(60)
    if process.is_alive():
        process.kill()
    return process.exitcode


def die_at(step):
    """Kill this process at that step. A step is the end of a commit or of a model call."""
    steps = itertools.count(1)

    def tick(*_):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def patch(owner, name, counts=lambda *args, **kwargs: True):
        real = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: (real(*args, **kwargs), counts(*args, **kwargs) and tick())[0])

    patch(Database, "_attempt", lambda self, engine, work, writes, synced=True: writes)
    return tick


ROME, TEA = "lives in Rome", "likes tea"
OPERATIONS = {
    "add": (lambda m, f, a: f.add_many(["one", {"text": "two", "topic": "home"}], key="k"), ["one", "two", TEA]),
    "update": (lambda m, f, a: f.update(a[0].id, "new", version=1, key="k"), ["new", TEA]),
    "set_state": (lambda m, f, a: f.set_state(a[0].id, "disabled", version=1, key="k"), [TEA]),
    "annotate": (lambda m, f, a: f.annotate(a[0].id, {"n": 1}, version=1, key="k"), [ROME, TEA]),
    "link": (lambda m, f, a: f.link(a[0], a[1], key="k"), [ROME, TEA]),
    "delete": (lambda m, f, a: f.delete(a[0].id, version=1, key="k"), [TEA]),
    "revoke": (lambda m, f, a: f.revoke("s", key="k"), [TEA]),
    "resolve": (lambda m, f, a: f.resolve(a[2].id, key="k"), ["lives in Bern", TEA]),
    "remember": (lambda m, f, a: f.remember("lives in Oslo; enjoys tea", key="k"), ["lives in Oslo", TEA]),
    "verbatim": (lambda m, f, a: f.remember(["one", "two"], key="k"), ["one", "two", ROME, TEA]),
    "erase": (lambda m, f, a: m.erase(f._address.user, source="s"), [TEA]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_kill_at_any_step_loses_nothing_and_doubles_nothing(location, name):
    operation, expected = OPERATIONS[name]
    start = [{"text": ROME, "source": "s", "topic": "home"}, TEA, {"text": "lives in Bern", "state": "pending"}]

    def child(step, added):
        tick = die_at(step)
        memory = new_memory(location, model=None if name == "verbatim" else side_model(tick))
        operation(memory, memory.facts(str(step)), added)
        memory.close()

    model = side_model()
    memory = new_memory(location, model=None if name == "verbatim" else model)
    for step in itertools.count(1):
        facts = memory.facts(str(step))
        added = facts.add_many(start)
        memory.close()
        status = exit_code(spawn(child, step, added))
        assert status in (0, -signal.SIGKILL)
        paid, found = len(model.prompts), facts.operation("k")
        memory.drain()
        if found:  # it was journaled, so opening is enough to finish it
            assert sorted(texts(facts.list())) == sorted(expected)
        operation(memory, facts, added)
        hits = facts.search("anything")
        assert (sorted(texts(hits)), hits.degraded) == (sorted(expected), False)
        assert len(facts.links()) == (name == "link")
        assert not (found and found.ids) or all(map(is_review, model.prompts[paid:]))
        assert memory.drain() and memory.reconcile(repair=False).ok
        if status == 0:
            break
    memory.close()
    assert step > 1


def test_a_kill_at_any_step_of_changing_the_embedder_leaves_one_of_them_working(location):
    def child(step, size):
        die_at(step)
        memory = new_memory(location, embeddings=HashEmbeddings(size))
        memory.reindex()
        memory.close()

    def found_with(size):
        with closing(new_memory(location, embeddings=HashEmbeddings(size))) as memory, suppress(StorageError):
            hits = memory.facts("ana").search("anything")
            return len(hits) == 2 and not hits.degraded

    with closing(new_memory(location)) as memory:
        memory.facts("ana").add_many([ROME, TEA])
    size = 64
    for step in itertools.count(1):
        status = exit_code(spawn(child, step, 64 + step))
        (size,) = filter(found_with, (size, 64 + step))
        if status == 0:
            break
    assert step > 3 and size == 64 + step


def work_hard(memory, worker):
    facts = memory.facts("ana")
    for n in range(5):
        facts.add(f"own {worker} {n}")
        facts.add(f"shared {n}", key=f"shared {n}")
        facts.add(f"home {worker} {n}", topic="home")
        assert f"own {worker} {n}" in texts(facts.search(f"own {worker} {n}", k=200))
    assert texts(facts.remember("said once", key="said")) == ["said once"]


@pytest.mark.no_tables
def test_eight_threads_and_three_processes_at_once(location, open_at, tmp_path):
    def count_extraction(messages):
        if not is_review(messages):
            with (tmp_path / "calls").open("a") as file:
                file.write("x")
        return answer(messages)

    def child(worker):
        memory = new_memory(location, model=side_model(count_extraction))
        work_hard(memory, worker)
        memory.close()

    children = [spawn(child, f"p{n}") for n in range(3)]
    memory = open_at(location, model=side_model(count_extraction))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: work_hard(memory, f"t{n}"), range(8)))
    assert [exit_code(each) for each in children] == [0, 0, 0]
    assert memory.drain()
    hits = memory.facts("ana").search("anything", k=200)
    kinds = [text.split()[0] for text in set(texts(hits))]
    assert [kinds.count(kind) for kind in ("own", "shared", "home", "said")] == [55, 5, 1, 1]
    assert (len(hits), hits.degraded, (tmp_path / "calls").read_text()) == (62, False, "x")
    assert memory.reconcile(repair=False).ok


def test_a_stuck_writer_blocks_no_revocation_and_its_late_write_is_swept(location, open_at, qdrant_url, monkeypatch):
    memory = open_at(location, qdrant_url=qdrant_url)
    facts = memory.facts("ana")
    facts.add("first")
    store, entered, release = store_of(memory), threading.Event(), threading.Event()
    put = store.put
    monkeypatch.setattr(indexer, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(store, "put", lambda points: (entered.set(), release.wait(20), put(points)))
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(facts.add, "secret", source="s")
        assert entered.wait(10)
        monkeypatch.setattr(store, "put", put)
        assert texts(facts.revoke("s")) == ["secret"]
        facts.add("second")
        assert texts(facts.search("secret second")) == ["second", "first"]
        assert memory.reconcile().ok  # takes the lease
        release.set()
        stuck.result()
    assert memory.drain() and memory.reconcile(repair=False).ok
