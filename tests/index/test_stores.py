"""The journal over each kind of store."""

import os
import socketserver
import subprocess
import sys
import threading
import uuid

import pytest
from sqlalchemy import text

from langgraph_memory import Budget
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.index import Point, minilm
from langgraph_memory.index.minilm import SHARED
from langgraph_memory.memory import parts_of
from langgraph_memory.search import pgvector
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent
from tests.facts.kit import Embedder, cache_of, code, need_minilm, store_of, texts


@pytest.fixture(params=["folder", "qdrant", pytest.param("pgvector", marks=pytest.mark.postgres)])
def reopen(request, open_at, folder):
    """Opens the same memory, with one way of searching its vectors."""
    options = {"qdrant_url": request.getfixturevalue("qdrant_url")} if request.param == "qdrant" else {}
    location = request.getfixturevalue("postgres_url") if request.param == "pgvector" else folder
    return lambda **more: open_at(location, **options, **more)


def test_reconcile_reports_and_repairs_what_was_done_to_an_outside_store(open_at, folder, qdrant_url):
    memory = open_at(folder, qdrant_url=qdrant_url)
    facts = memory.facts("ana")
    facts.add_many(["likes tea", "likes coffee", "has a cat", {"text": "left over", "source": "s"}])
    facts.revoke("s")
    memory.facts("ben").add("tea for ben")
    memory.drain()
    before = facts.search("tea")
    spec, key, store = parts_of(memory).db.read(IndexSpec.read), facts._address.key, store_of(memory)
    ids, tea = [f"{spec.prefix(key)}{doc:012x}" for doc in range(5)], HashEmbeddings().embed_query("tea")
    store.put([Point(id_, spec.scope(key), tea) for id_ in (ids[4], *(str(uuid.uuid4()) for _ in range(200)))])
    assert facts.search("tea") == before

    class Altered(Point):
        payload = Point(ids[2], spec.scope(key), HashEmbeddings().embed_query("likes coffee")).payload

    store.put([Altered(ids[2], spec.scope(key), tea)])
    store.drop([ids[3]])
    for repair in (False, True):
        report = memory.reconcile(repair=repair)
        assert (report.checked, report.missing, report.altered, report.stray, report.ok) == (4, 1, 1, 201, repair)
    assert memory.reconcile(repair=False).ok and facts.search("tea") == before


def test_another_embedder_is_refused_until_reindexing(reopen):
    class Reversed(HashEmbeddings):
        def embed_query(self, text):
            return super().embed_query(text)[::-1]

    memory = reopen()
    memory.facts("ana").add_many(["likes tea", "has a cat"])
    memory.facts("ben").add("likes jazz")
    memory.close()
    memory = reopen(embeddings=Embedder())  # another class, with the same vectors
    assert not memory.facts("ana").search("tea").degraded
    for other in (Reversed(), HashEmbeddings(32)):
        memory.close()
        memory, progress = reopen(embeddings=other), []
        facts = memory.facts("ana")
        assert code(facts.search, "tea") == code(facts.add, "x") == code(memory.reconcile) == "embedder_mismatch"
        assert memory.reindex(progress=lambda *numbers, seen=progress: seen.append(numbers)) == 3
        assert (progress[0], progress[-1]) == ((0, 3), (3, 3))
        hits = facts.search("tea")
        assert (texts(hits), hits.degraded, memory.reconcile(repair=False).ok) == (
            ["likes tea", "has a cat"],
            False,
            True,
        )


def test_purging_takes_left_overs_too_and_keeps_the_rest(open_at, folder, qdrant_url):
    memory = open_at(folder, qdrant_url=qdrant_url)
    memory.facts("ana").add_many(["secret", "kept"])
    spec, key = parts_of(memory).db.read(IndexSpec.read), memory.facts("ana")._address.key
    store_of(memory).put([Point(str(uuid.uuid4()), spec.scope(key), [1.0] * 64)])
    assert not memory.erase("ana", text="secret").pending and memory.reconcile(repair=False).ok
    assert texts(memory.facts("ana").search("anything")) == ["kept"]


def test_reindex_moves_a_memory_to_an_outside_store_and_back(open_at, folder, qdrant_url):
    open_at(folder).facts("ana").add("likes tea")
    for options in ({"qdrant_url": qdrant_url}, {}):
        memory = open_at(folder, **options)
        assert memory.facts("ana").search("tea").degraded and code(memory.reconcile) == "index_elsewhere"
        assert memory.reindex() == 1
        hits = memory.facts("ana").search("anything")
        assert (texts(hits), hits.degraded) == (["likes tea"], False)
        memory.close()


def test_an_outside_store_is_asked_for_more_until_enough_may_be_shown(open_at, folder, qdrant_url):
    facts = open_at(folder, qdrant_url=qdrant_url).facts("ana")
    facts.add_many([*({"text": "green tea", "state": "disabled"} for _ in range(150)), "coffee"])
    assert texts(facts.search("green tea")) == ["coffee"]


def test_a_model_that_cannot_be_downloaded_degrades_and_reconcile_says_why(folder, open_at, monkeypatch, caplog):
    def offline():
        raise OSError("no route")

    monkeypatch.setattr(minilm, "_download", offline)
    memory = open_at(folder, embeddings=minilm.MiniLM())
    memory.facts("ana").add("likes tea")
    hits = memory.facts("ana").search("tea")
    assert (texts(hits), hits.degraded) == (["likes tea"], True)
    agent = Agent(memory)
    agent.chat(3, words=5)
    memory.drain()
    assert len(caplog.records) == 1 and "embeddings=" in caplog.text
    assert agent.count("fallback") > 1
    assert code(memory.reconcile) == code(memory.reindex) == "embedder_unavailable"


def test_the_default_embedder_finds_by_meaning(folder, open_at):
    need_minilm()
    facts = open_at(folder, embeddings=None).facts("ana")
    facts.add_many(["I am allergic to peanuts", "My sister plays the cello", "I drive a red Volvo"])
    hits = facts.search("Which car do I own?")
    assert (hits[0].fact.text, [hit.relevant for hit in hits]) == ("I drive a red Volvo", [True, False, False])


def test_the_default_embedder_does_not_embed_a_query_again_as_a_document(folder, open_at, monkeypatch):
    need_minilm()
    facts = open_at(folder, embeddings=None).facts("ana")
    facts.add("Lives in Porto")
    engine, seen = SHARED.load(), []
    embed = engine.embed
    monkeypatch.setattr(engine, "embed", lambda texts, **options: seen.extend(texts) or embed(texts, **options))
    facts.search("I keep bees.")
    facts.add("I keep bees.")
    assert seen == ["I keep bees."]


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_a_querys_vector_is_stored_only_if_the_embedder_gives_documents_the_same(folder, open_at, is_symmetric):
    documents = []

    class Prefixing(HashEmbeddings):
        def embed_documents(self, texts):
            documents.extend(texts)
            return [self.embed_query(text if is_symmetric else f"passage {text}") for text in texts]

    facts = open_at(folder, embeddings=Prefixing()).facts("ana")
    facts.add("Lives in Porto")
    for said in ("Keeps bees", "Keeps hens"):
        facts.search(said)
        facts.add(said)
    assert "Keeps bees" in documents and ("Keeps hens" in documents) != is_symmetric


def test_postgres_scans_the_vectors_itself(postgres_url, open_at):
    memory = open_at(postgres_url)
    memory.facts("ana").add("likes tea")
    assert texts(memory.facts("ana").search("anything")) == ["likes tea"] and not cache_of(memory).bytes_taken


def test_without_pgvector_facts_give_a_clear_error_and_the_store_works(postgres_url, open_at, monkeypatch):
    memory = open_at(postgres_url)
    with monkeypatch.context() as patch:
        patch.setattr(pgvector, "_CREATE_EXTENSION", text("CREATE EXTENSION no_such_extension"))
        assert code(memory.facts("ana").add, "likes tea") == code(memory.reconcile) == "missing_pgvector"
        for said in ("likes tea", "has a cat"):
            memory.store.put(("ana",), said, {"text": said})
            scores = {item.key: item.score for item in memory.store.search(("ana",), query="any cat")}
    assert list(scores) == ["has a cat", "likes tea"]
    memory.facts("ana").add("likes tea")
    assert {item.key: item.score for item in memory.store.search(("ana",), query="any cat")} == pytest.approx(scores)


def test_pgvector_outlives_its_connections(postgres_url, open_at):
    import psycopg

    name = uuid.uuid4().hex
    facts = open_at(f"{postgres_url}&application_name={name}").facts("ana")
    facts.add("likes tea")
    with psycopg.connect(postgres_url) as admin:
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = %s", [name]
        )
    assert not facts.search("tea").degraded


def test_reindexing_uses_up_no_users_allowance(folder, open_at):
    memory = open_at(folder, budgets=[Budget("each", embedding_calls=1), Budget("all", per="all", embedding_calls=5)])
    memory.facts("ana").add("likes tea")
    assert (memory.reindex(), memory.reindex()) == (1, 1)
    assert memory.usage("ana").reported.embedding_calls == 1
    assert code(memory.reindex) == "budget_exceeded"


def test_a_qdrant_server_gets_the_long_timeout(open_at, folder, monkeypatch):
    from qdrant_client import QdrantClient

    timeouts = []

    def connect(url, timeout, **_):
        timeouts.append(timeout)
        return QdrantClient(":memory:")

    monkeypatch.setattr("qdrant_client.QdrantClient", connect)
    monkeypatch.setattr(QdrantClient, "create_payload_index", lambda *args: None)
    memory = open_at(folder, qdrant_url="http://127.0.0.1:1", embedding_timeout=(30, 90.5))
    memory.facts("ana").add("likes tea")
    memory.drain()
    assert timeouts == [91]


def test_a_hub_that_drops_connections_is_asked_once(tmp_path):
    requests = []

    class Dropping(socketserver.BaseRequestHandler):
        def handle(self):
            requests.append(self.request.recv(1_000))

    with socketserver.TCPServer(("127.0.0.1", 0), Dropping) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_address[1]}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", "from langgraph_memory.index import minilm; minilm.SHARED.load()"]
        errors = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True).stderr
        hub.shutdown()
    assert len(requests) == 1 and "could not be downloaded" in errors and "Retrying" not in errors
