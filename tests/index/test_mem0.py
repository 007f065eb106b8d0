"""The user's own Mem0 client, and what we rely on in Mem0."""

import functools
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_memory.facts.capture.prompts import write_mem0_rule
from langgraph_memory.index.mem0.loading import load_mem0
from langgraph_memory.index.patience import Patience
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from tests.facts.kit import code, fail, is_review, side_model, texts


@pytest.fixture(params=["qdrant", pytest.param("pgvector", marks=pytest.mark.postgres)])
def client(request, tmp_path):
    load_mem0()
    from mem0 import Memory

    store = {"path": str(tmp_path / "qdrant")}
    if request.param == "pgvector":
        url = request.getfixturevalue("postgres_url")
        store = {"connection_string": url, "hnsw": False, "collection_name": f"m{uuid.uuid4().hex}"}
    client = Memory.from_config(
        {
            "vector_store": {"provider": request.param, "config": {**store, "embedding_model_dims": 64}},
            "embedder": {"provider": "langchain", "config": {"model": HashEmbeddings()}},
            "llm": {"provider": "langchain", "config": {"model": side_model()}},
            "history_db_path": str(tmp_path / "history.db"),
            "custom_instructions": "Keep it short.",
        }
    )
    client.vector_store._bm25_encoder = False  # or it would be downloaded
    yield client
    (client.vector_store.client if request.param == "qdrant" else client.vector_store.connection_pool).close()


def rows(client):
    return client.vector_store.list(top_k=1_000)[0]


def test_extraction_sends_what_the_client_would_and_leaves_nothing_in_it(client, folder, open_at):
    open_at(folder, mem0=client).facts("ana").extract("likes tea")
    for table in ("history", "messages"):
        assert client.db.connection.execute(f"SELECT * FROM {table}").fetchall() == []
    client.add("likes tea", user_id="ana")
    ours, theirs = ([message.text for message in prompt] for prompt in client.llm.langchain_model.prompts)
    ours = [re.sub(r"(## Observation Date\n\S+) \(\w+day\)", r"\1", text) for text in ours]  # We add the weekday.
    assert write_mem0_rule("english") in ours[1]
    ours[1] = ours[1].replace(write_mem0_rule("english") + "\n", "")
    assert ours == theirs and "Keep it short." in ours[1]


def test_its_store_embedder_and_llm_are_used_and_its_other_rows_left_alone(client, folder, open_at):
    client.add("their own", user_id="ana", infer=False)
    (theirs,) = rows(client)
    memory = open_at(folder, mem0=client)
    facts = memory.facts("ana")
    facts.remember("lives in Rome")
    facts.remember("lives in Oslo", key="k")
    hits = facts.search("anything")
    assert (texts(hits), hits.degraded) == (["lives in Oslo"], False)
    assert facts.operation("k").usage.reserved.model_calls == 2
    assert len(rows(client)) == 3 and "lives" not in repr(rows(client))
    assert memory.reindex() == 2 and memory.reconcile().stray == 0
    assert not memory.erase("ana", everything=True).pending and rows(client) == [theirs]


def test_a_row_changed_or_planted_through_mem0_changes_no_result(client, folder, open_at):
    memory = open_at(folder, mem0=client)
    facts = memory.facts("ana")
    facts.add_many(["likes tea", "likes green coffee", "has a cat"])
    before = facts.search("likes tea")
    for row in rows(client):
        client.update(row.id, "poison")
    client.add("likes tea, planted", user_id=row.payload["user_id"], infer=False)
    after = facts.search("likes tea")
    assert texts(after) == texts(before) and [hit.score for hit in after] == pytest.approx(
        [hit.score for hit in before]
    )
    report = memory.reconcile()
    assert (report.altered, report.stray, report.ok, len(rows(client))) == (3, 1, True, 3)


def test_with_its_store_down_writes_are_indexed_later(client, folder, open_at, monkeypatch):
    memory = open_at(folder, mem0=client)
    facts = memory.facts("ana")
    with monkeypatch.context() as patch:
        patch.setattr(client.vector_store, "insert", fail)
        patch.setattr(client.vector_store, "search", fail)
        facts.add("likes tea")
        hits = facts.search("tea")
        assert (texts(hits), hits.degraded) == (["likes tea"], True)
    assert texts(facts.search("anything")) == ["likes tea"]


def test_concurrent_writes_all_arrive(client, folder, open_at):
    memory = open_at(folder, mem0=client)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: memory.facts(str(n % 8)).add(f"fact {n}"), range(64)))
    assert memory.drain() and len(rows(client)) == 64


def test_adopting_copies_one_users_memories_once(client, folder, open_at):
    client.add("likes tea", user_id="old", metadata={"kind": "drink", "nested": {"a": 1}})
    client.add("someone else's", user_id="other", infer=False)
    memory = open_at(folder, mem0=client)
    facts = memory.facts("ana")
    (fact,) = facts.adopt("old")
    assert (fact.text, fact.metadata, fact.source.id, fact.inferred) == ("likes tea", {"kind": "drink"}, "mem0", True)
    assert (facts.adopt("old"), facts.adopt("*"), texts(facts.search("tea"))) == ([fact], [], ["likes tea"])
    assert "Mem0" in " ".join(memory.erase("ana", fact=fact.id).out_of_reach)
    assert facts.adopt("old") == [] and len(client.get_all(filters={"user_id": "old"})["results"]) == 1


def test_opening_without_the_client_leaves_its_index_alone(client, folder, open_at):
    open_at(folder, mem0=client).facts("ana").add("likes tea")
    plain = open_at(folder)
    assert plain.facts("ana").search("tea").degraded
    assert (code(plain.reconcile), code(plain.facts("ana").adopt, "old")) == ("index_elsewhere", "no_mem0")
    assert plain.reindex() == 1 and not plain.facts("ana").search("tea").degraded


def test_the_side_model_reviews_and_the_clients_llm_still_extracts(client, folder, open_at):
    facts = open_at(folder, mem0=client, model=(model := side_model())).facts("ana")
    facts.add("lives in Rome")
    facts.remember("lives in Oslo")
    assert [list(map(is_review, each.prompts)) for each in (client.llm.langchain_model, model)] == [[False], [True]]


def test_a_client_whose_add_is_wrapped_is_not_written_to(client, folder, open_at):
    client.add = functools.partial(client.add)
    assert texts(open_at(folder, mem0=client).facts("ana").extract("likes tea")) == ["likes tea"]
    assert "tea" not in repr(rows(client))


@pytest.mark.parametrize("client", ["qdrant"], indirect=True)
@pytest.mark.parametrize("method", ["search", "insert"])
def test_a_store_that_hangs_leaves_keywords(client, folder, open_at, monkeypatch, method):
    memory, release = open_at(folder, mem0=client), threading.Event()
    memory.facts("ana").add("likes tea")
    memory.drain()
    parts_of(memory).journal.embedder.patience = Patience(0.5)
    monkeypatch.setattr(client.vector_store, method, lambda **_: release.wait(60) and [])
    memory.facts("ana").add("likes jam")
    hits = memory.facts("ana").search("jam")
    release.set()
    assert (texts(hits), hits.degraded) == (["likes jam"], True)
