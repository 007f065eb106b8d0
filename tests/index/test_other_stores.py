"""Vector stores that limit a request, lose their rows, or behave as some of Mem0's do."""

import uuid

import pytest
from qdrant_client import QdrantClient

from langgraph_memory import StorageError
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.index import Point
from langgraph_memory.index.mem0 import probe
from langgraph_memory.index.mem0.loading import load_mem0
from langgraph_memory.index.stores.limits import RowLimit
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings
from tests.facts.kit import code, side_model, store_of, texts


class Unpaged:
    """Mem0's real Qdrant store behind only the interface that all of Mem0's stores have. Tests give it a habit."""

    def __init__(self, store):
        for name in ("insert", "get", "search", "list", "delete"):
            setattr(self, name, getattr(store, name))


@pytest.fixture
def client(tmp_path, monkeypatch):
    load_mem0()
    from mem0 import Memory

    monkeypatch.setattr(probe, "SETTLE_SECONDS", 0.2)
    store = {"path": str(tmp_path / "qdrant"), "embedding_model_dims": 64}
    client = Memory.from_config(
        {
            "vector_store": {"provider": "qdrant", "config": store},
            "embedder": {"provider": "langchain", "config": {"model": HashEmbeddings()}},
            "llm": {"provider": "langchain", "config": {"model": side_model()}},
            "history_db_path": str(tmp_path / "history.db"),
        }
    )
    client.real = client.vector_store
    client.real._bm25_encoder = False  # or it would be downloaded
    client.vector_store = Unpaged(client.real)
    yield client
    client.real.client.close()


def count_rows(client):
    return client.real.client.count(client.real.collection_name).count


def refusing_over(most, method, argument):
    def call(*args, **named):
        if named.get(argument, 0) > most:
            raise ValueError("The limit is too high")
        return method(*args, **named)

    return call


def cutting_at(most, method):
    return lambda top_k, **named: method(top_k=min(top_k, most), **named)


def numbered(count):
    return [f"crate {number}" for number in range(count)]


def test_a_limit_is_learned_once_and_not_from_a_passing_failure():
    asked = []
    failures = [ConnectionError()]

    def ask(size):
        asked.append(size)
        if failures or size > 70:
            raise failures.pop() if failures else ValueError()
        return size

    limit = RowLimit()
    assert [limit.fetch(ask, wanted) for wanted in (50, 60, 2_000)] == [50, 60, 70]
    asked.clear()
    assert (limit.fetch(ask, 900), asked) == (70, [70])


def test_a_strict_qdrant_is_searched_checked_and_cleaned_in_pages(open_at, folder, qdrant_url, monkeypatch):
    for name in ("query_points", "scroll"):
        monkeypatch.setattr(QdrantClient, name, refusing_over(7, getattr(QdrantClient, name), "limit"))
    memory = open_at(folder, qdrant_url=qdrant_url)
    memory.facts("ana").add_many(numbered(30))
    assert not memory.facts("ana").search("crate").degraded
    scope = parts_of(memory).db.read(IndexSpec.read).scope(memory.facts("ana")._address.key)
    store_of(memory).put([Point(str(uuid.uuid4()), scope, [1.0] * 64) for _ in range(20)])
    assert memory.erase("ana", text="crate 29").complete
    report = memory.reconcile(repair=False)
    assert (report.checked, report.ok) == (29, True)


@pytest.mark.parametrize("limiting", [lambda search: refusing_over(5, search, "top_k"), lambda s: cutting_at(5, s)])
def test_a_late_write_is_erased_from_a_store_that_shows_only_a_few_rows(client, open_at, folder, limiting):
    client.vector_store.search = limiting(client.real.search)
    memory = open_at(folder, mem0=client)
    facts = memory.facts("ana")
    first, second, *_ = facts.add_many(numbered(20))
    assert memory.erase("ana", fact=first).complete
    spec = parts_of(memory).db.read(IndexSpec.read)
    key = facts._address.key
    store_of(memory).put([Point(f"{spec.prefix(key)}{1:012x}", spec.scope(key), [-1.0] * 64)])
    assert memory.erase("ana", fact=second).complete and count_rows(client) == 18
    assert memory.erase("ana", everything=True).complete and count_rows(client) == 0


def test_a_clean_up_that_fails_names_its_cause_and_holds_up_nobody_else(client, open_at, folder):
    memory = open_at(folder, mem0=client)
    for user in ("ana", "bo"):
        memory.facts(user).add("Keeps bees")
    memory.drain()

    def search(filters, **named):
        if filters["user_id"].endswith(memory.facts("ana")._address.key):
            raise PermissionError
        return client.real.search(filters=filters, **named)

    client.vector_store.search = search
    (pending,) = memory.erase("ana", everything=True).pending
    assert "PermissionError" in pending and "process" not in pending
    assert memory.erase("bo", everything=True).complete and not memory.reconcile().ok
    client.vector_store.search = client.real.search
    assert memory.reconcile().ok


@pytest.mark.parametrize("first_use", ["search", "add", "reconcile", "reindex", "erase"])
def test_a_qdrant_that_has_lost_its_collection_is_filled_again(open_at, folder, qdrant_url, first_use):
    memory = open_at(folder, qdrant_url=qdrant_url)
    for user in ("ana", "bo", "cy"):
        memory.facts(user).add("Keeps bees")
    memory.drain()
    store_of(memory)._client.delete_collection(parts_of(memory).db.read(IndexSpec.read).name)
    uses = {
        "search": lambda: texts(memory.facts("ana").search("anything")) == ["Keeps bees"],
        "add": lambda: memory.facts("ana").add("Rows"),
        "reconcile": lambda: memory.reconcile().ok,
        "reindex": memory.reindex,
        "erase": lambda: memory.erase("cy", everything=True).complete,
    }
    assert uses[first_use]()
    assert texts(memory.facts("bo").search("anything")) == ["Keeps bees"]
    assert memory.drain() and memory.reconcile(repair=False).ok


def test_a_scope_that_a_store_has_lost_is_written_again(client, open_at, folder, caplog):
    facts = open_at(folder, mem0=client).facts("ana")
    facts.add("Keeps bees")
    client.real.delete(client.real.list()[0][0].id)
    assert texts(facts.search("anything")) == ["Keeps bees"] and "index_lost" in caplog.text


@pytest.mark.parametrize("found", [0, 1])
def test_rows_that_an_approximate_index_misses_are_found_by_meaning(client, open_at, folder, found):
    facts = open_at(folder, mem0=client).facts("ana")
    facts.add_many(numbered(3))
    facts.search("anything")
    client.vector_store.search = lambda **named: client.real.search(**named)[:found]
    for _ in range(2):
        hits = facts.search("anything")
        assert len(hits) == 3 and not hits.degraded


FAULTS = {
    "by the id": ("insert", lambda real: lambda **named: None),
    "does not find": ("search", lambda real: lambda **named: []),
    "fails in a search": ("search", lambda real: lambda query: []),
    "ignores the user": ("search", lambda real: lambda filters, **named: real.search(**named)),
    "does not rank": ("insert", lambda real: lambda vectors, **named: real.insert([vectors[0]] * 3, **named)),
    "does not delete": ("delete", lambda real: lambda **named: None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_store_that_would_give_wrong_results_is_refused_before_anything_is_stored(client, open_at, folder, fault):
    method, habit = FAULTS[fault]
    setattr(client.vector_store, method, habit(client.real))
    memory = open_at(folder, mem0=client)
    with pytest.raises(StorageError, match=fault):
        memory.facts("ana").add("Keeps bees")
    assert code(memory.facts("ana").adopt, "ana") == code(memory.reindex) == "unsupported_store"
    assert not memory.facts("ana").list() and (count_rows(client) == 0 or method == "delete")
    facts = open_at(folder).facts("ana")
    facts.add("Keeps bees")
    assert not facts.search("bees").degraded


def test_a_store_that_only_differs_is_used(client, open_at, folder):
    def with_known_fields(row):
        row.payload = {name: row.payload[name] for name in ("data", "user_id")}
        return row

    def get(vector_id):
        if (row := client.real.get(vector_id)) is None:
            raise KeyError(vector_id)
        return with_known_fields(row)

    client.vector_store.get = get
    client.vector_store.search = lambda **named: [with_known_fields(row) for row in client.real.search(**named)]
    client.vector_store.list = lambda **named: None
    memory = open_at(folder, mem0=client)
    memory.facts("ana").add("Keeps bees")
    assert texts(memory.facts("ana").search("anything")) == ["Keeps bees"] and memory.reconcile(repair=False).ok
    assert memory.erase("ana", everything=True).complete and count_rows(client) == 0


def plant(client, payloads):
    vectors = [[float(number), 1.0, *[0.0] * 62] for number in range(len(payloads))]
    ids = [str(uuid.uuid4()) for _ in payloads]
    client.real.insert(vectors, [{"user_id": "old", **payload} for payload in payloads], ids)


@pytest.mark.parametrize(
    ("listed", "searched", "outcome"), [(10, 99, 30), (10, 20, 30), (0, 99, 30), (99, 5, 30), (10, 10, "an error")]
)
def test_adopt_gets_every_memory_or_says_that_it_cannot(client, open_at, folder, listed, searched, outcome):
    plant(client, [{"data": text} for text in numbered(30)])
    client.vector_store.list = cutting_at(listed, client.real.list) if listed else lambda **named: [[]]
    client.vector_store.search = cutting_at(searched, client.real.search)
    facts = open_at(folder, mem0=client).facts("ana")
    if outcome == "an error":
        assert code(facts.adopt, "old") == "listing_incomplete" and not facts.list()
    else:
        assert sorted(texts(facts.adopt("old"))) == sorted(numbered(outcome))


def test_adopt_leaves_out_what_the_assistant_said_and_says_so(client, open_at, folder, caplog):
    marks = [{"attributed_to": "user"}, {"attributed_to": "assistant"}, {"role": "assistant"}]
    plant(client, [{"data": text, **mark} for text, mark in zip(numbered(3), marks, strict=True)])
    assert texts(open_at(folder, mem0=client).facts("ana").adopt("old")) == ["crate 0"]
    assert "left out 2" in caplog.text
