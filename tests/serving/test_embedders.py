"""Embedders that hang, or that limit what they take."""

import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from langgraph_memory.concurrency.background import Background
from langgraph_memory.index import patience
from tests.agents import Agent
from tests.facts.kit import Embedder, code, need_minilm, texts


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def refuse(when):
    def hook(sent):
        if when(sent):
            raise ValueError("400: over the limit")

    return hook


def test_a_hung_embedder_leaves_keywords_and_is_soon_not_waited_for(open_memory, release, monkeypatch):
    monkeypatch.setattr(patience, "_FIRST_PAUSE", 600)
    embedder = Embedder()
    memory = open_memory(embeddings=embedder, embedding_timeout=(0.05, 600))
    memory.facts("u").add("Keeps bees")
    agent = Agent(memory)
    embedder.hook = lambda sent: release.wait() and None
    for number in range(5):
        agent.say(f"How are my bees on day {number}?")
    assert "Keeps bees" in agent.seen and any("did not answer within" in event.detail for event in agent.events)
    memory.drain()
    called = len(embedder.calls)
    agent.say("And my bees today?")
    assert len(embedder.calls) == called and any("was not called" in event.detail for event in agent.events)
    release.set()
    assert any(not memory.facts("u").search("bees").degraded for _ in range(200) if memory.drain())


def test_hung_calls_do_not_pile_up_even_if_others_succeed(open_memory, release, monkeypatch):
    monkeypatch.setattr(patience, "_MOST_OVERDUE", 3)
    embedder = Embedder()
    facts = open_memory(embeddings=embedder, embedding_timeout=(0.05, 600)).facts("u")
    facts.add("Keeps bees")
    embedder.hook = lambda sent: sent[0].startswith("hang") and release.wait() and None
    for number in range(6):
        assert facts.search(f"hang {number}").degraded and texts(facts.search(f"bees {number}")) == ["Keeps bees"]
    assert sum(sent[0].startswith("hang") for sent in embedder.calls) == 3


@pytest.mark.parametrize("bad", [0, -1, "3", None, (1,), (1, float("nan")), True])
def test_a_bad_timeout_is_refused(open_memory, bad):
    assert code(open_memory, embedding_timeout=bad) == "invalid_option"


@pytest.mark.parametrize(
    "limit", [lambda sent: len(sent) > 10, lambda sent: len(sent) > 1, lambda sent: max(map(len, sent)) > 500]
)
def test_everything_is_indexed_within_the_embedders_limits(open_memory, limit):
    embedder = Embedder()
    embedder.hook = refuse(limit)
    memory = open_memory(embeddings=embedder)
    memory.facts("u").add_many([*(f"Crate {n} holds pears" for n in range(40)), "pump failed " * 300])
    assert memory.reconcile(repair=False).ok and not memory.facts("u").search("pump " * 200).degraded
    assert memory.reindex() == 41


def test_a_limit_on_batches_is_remembered(open_memory):
    embedder = Embedder()
    embedder.hook = refuse(lambda sent: len(sent) > 10)
    facts = open_memory(embeddings=embedder).facts("u")
    facts.add_many([f"Crate {n} holds pears" for n in range(38)])
    embedder.calls.clear()
    facts.add_many([f"Crate {n} holds plums" for n in range(38)])
    assert max(map(len, embedder.calls)) <= 10


def test_an_outage_is_not_met_with_many_calls(open_memory):
    embedder = Embedder()
    embedder.hook = refuse(lambda sent: True)
    open_memory(embeddings=embedder).facts("u").add_many([f"Crate {n} holds pears" for n in range(40)])
    assert len(embedder.calls) <= 4


@pytest.mark.parametrize("response", [SimpleNamespace(status_code=429), {"ResponseMetadata": {"HTTPStatusCode": 429}}])
def test_a_rate_limit_is_not_taken_for_a_limit_on_batches(open_memory, response):
    def throttle(sent):
        if len(sent) > 1:
            error = OSError("Too many requests")
            error.response = response
            raise error

    embedder = Embedder()
    embedder.hook = throttle
    open_memory(embeddings=embedder).facts("u").add_many([f"Crate {n} holds pears" for n in range(40)])
    assert min(map(len, embedder.calls)) >= 40


def test_hung_background_jobs_do_not_hold_up_another_users(release):
    background = Background()
    for user in range(12):
        background.submit(f"user{user}", "capture", release.wait)
    assert background.submit("healthy", "capture", lambda: None).wait(30)
    release.set()
    assert background.wait(30)


def test_a_process_ends_cleanly_while_a_background_job_is_in_the_local_model():
    need_minilm()
    script = """
from langgraph_memory.concurrency import waiting
from langgraph_memory.index.minilm import SHARED

SHARED.embed_query("warm")
waiting.start(lambda: SHARED.embed_documents(["a long text " * 100] * 5_000))
SHARED.embed_query("a long text " * 100)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
