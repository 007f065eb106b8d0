"""The journal over each kind of store."""

import shutil
import sys
import uuid
from pathlib import Path

import pytest

from langgraph_memory import Budget
from langgraph_memory.facts.indexing.vectors import IndexSpec
from langgraph_memory.index import Point, minilm
from langgraph_memory.index.minilm import SHARED
from langgraph_memory.index.stores import pgvector
from langgraph_memory.index.stores.qdrant import QdrantStore
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from tests.facts.kit import Embedder, code, need_minilm, store_of, texts


@pytest.fixture(params=["edge", "local", "server", pytest.param("pgvector", marks=pytest.mark.postgres)])
def reopen(request, open_at, folder, monkeypatch, tmp_path):
    """Opens the same memory, on one kind of store. The client's local mode stands in for a Qdrant server."""
    options = {}
    if request.param == "local":
        monkeypatch.setitem(sys.modules, "langgraph_memory.index.stores.edge", None)
    if request.param == "server":
        from qdrant_client import QdrantClient

        options["qdrant_url"] = "http://127.0.0.1:1"
        client = {"path": str(tmp_path / "server"), "force_disable_check_same_thread": True}
        monkeypatch.setattr(QdrantStore, "_connect", lambda self: QdrantClient(**client))
        monkeypatch.setattr(QdrantClient, "create_payload_index", lambda *args: None)
    location = request.getfixturevalue("postgres_url") if request.param == "pgvector" else folder
    return lambda **more: open_at(location, **options, **more)


def test_reconcile_reports_and_repairs_what_was_done_to_the_index(reopen):
    memory = reopen()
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


def test_purging_takes_left_overs_too_and_keeps_the_rest(reopen):
    memory = reopen()
    memory.facts("ana").add_many(["secret", "kept"])
    spec, key = parts_of(memory).db.read(IndexSpec.read), memory.facts("ana")._address.key
    store_of(memory).put([Point(str(uuid.uuid4()), spec.scope(key), [1.0] * 64)])
    assert not memory.erase("ana", text="secret").pending and memory.reconcile(repair=False).ok
    assert texts(memory.facts("ana").search("anything")) == ["kept"]


@pytest.mark.parametrize("harm", ["deleted", "damaged", "unflushed", "half purged"])
def test_the_embedded_index_is_refilled_on_opening(folder, open_at, harm):
    memory, index = open_at(folder), Path(folder, "index")
    facts = memory.facts("ana")
    facts.add("likes tea")
    if harm == "unflushed":
        store_of(memory).drop([row.id for row in store_of(memory).scan([])])
    memory.close()
    if harm == "deleted":
        shutil.rmtree(index)
    elif harm == "damaged":
        for path in index.rglob("*.json"):
            path.write_text("junk")
    elif harm == "unflushed":
        (index / "in-use").touch()
    else:
        (index / "data/edge").rename(index / "data/edge.new")
        (index / "data/edge.old").mkdir()
    hits = facts.search("anything")
    assert (texts(hits), hits.degraded) == (["likes tea"], False)


def test_a_model_that_cannot_be_downloaded_degrades_and_reconcile_says_why(folder, open_at, monkeypatch, caplog):
    def offline():
        raise OSError("no route")

    monkeypatch.setattr(minilm, "_download", offline)
    memory = open_at(folder, embeddings=minilm.MiniLM())
    memory.facts("ana").add("likes tea")
    hits = memory.facts("ana").search("tea")
    assert (texts(hits), hits.degraded) == (["likes tea"], True)
    assert "embeddings=" in caplog.text
    assert code(memory.reconcile) == code(memory.reindex) == "embedder_unavailable"


def test_the_default_embedder_finds_by_meaning(folder, open_at):
    need_minilm()
    facts = open_at(folder, embeddings=None).facts("ana")
    facts.add_many(["I am allergic to peanuts", "My sister plays the cello", "I drive a red Volvo"])
    hits = facts.search("Which car do I own?")
    assert (hits[0].fact.text, [hit.relevant for hit in hits]) == ("I drive a red Volvo", [True, False, False])


def test_the_default_embedder_does_not_embed_a_query_again_as_a_document(monkeypatch):
    need_minilm()
    engine, seen = SHARED.load(), []
    texts = ["I keep bees. They swarm.", "I keep bees.", "They swarm."]
    fresh, embed = SHARED.embed_documents(texts), engine.embed
    monkeypatch.setattr(engine, "embed", lambda texts, **options: seen.extend(texts) or embed(texts, **options))
    assert SHARED.embed_query(texts[1]) == fresh[1] and SHARED.embed_documents(texts) == fresh
    assert sorted(seen) == sorted(texts)


def test_a_missing_pgvector_is_a_clear_error(postgres_url, open_at, monkeypatch):
    text = pgvector.text
    monkeypatch.setattr(pgvector, "_EXTENSION", text("SELECT NULL"))
    monkeypatch.setattr(pgvector, "text", lambda sql: text(sql.replace("EXISTS vector", "EXISTS no_such_extension")))
    memory = open_at(postgres_url)
    assert code(memory.facts("ana").add, "likes tea") == code(memory.reconcile) == "missing_pgvector"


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
