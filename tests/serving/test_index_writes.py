"""With pgvector, a new fact's vector is written in one transaction, with no lease."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from langgraph_memory import AgentMemory
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from tests.facts.kit import store_of, texts

pytestmark = pytest.mark.postgres


@pytest.fixture
def memory(postgres_url):
    with AgentMemory(postgres_url, embeddings=HashEmbeddings()) as opened:
        opened.facts("ana").add("kept")
        yield opened


def count(memory, table):
    return parts_of(memory).db.read(lambda tx: tx.execute(text(f"SELECT count(*) FROM {table}")).scalar())


def test_an_erasure_during_the_write_leaves_no_vector_behind(memory, monkeypatch):
    store, entered, release = store_of(memory), threading.Event(), threading.Event()
    put = store.put

    def held(points):
        assert parts_of(memory).db.in_transaction
        entered.set()
        release.wait(20)
        put(points)

    monkeypatch.setattr(store, "put", held)
    with ThreadPoolExecutor(2) as pool:
        adding = pool.submit(memory.facts("ana").add, "secret")
        assert entered.wait(20)
        erasing = pool.submit(memory.erase, "ana", text="secret")
        release.set()
        adding.result()
        erasing.result()
    memory.drain()
    assert (count(memory, "lgm_vectors"), count(memory, "lgm_index_queue")) == (1, 0)
    assert texts(memory.facts("ana").search("secret")) == ["kept"]


def test_a_failed_write_stays_queued_and_the_next_search_makes_it(memory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store_of(memory), "put", lambda points: 1 / 0)
        memory.facts("ana").add("late")
        memory.drain()
    assert (count(memory, "lgm_vectors"), count(memory, "lgm_index_queue")) == (1, 1)
    assert not memory.facts("ana").search("late").degraded
    assert (count(memory, "lgm_vectors"), count(memory, "lgm_index_queue")) == (2, 0)
