"""Putting, getting, listing, expiring and copying items."""

import asyncio
import functools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import datetime

import pytest
from langgraph.store.base import InvalidNamespaceError, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

from langgraph_memory import InvalidInputError, JournalStore
from langgraph_memory.store import checks
from langgraph_memory.testing import HashEmbeddings

NS = ("notes",)


def keys(found):
    return [item.key for item in found]


def nest(depth):
    return functools.reduce(lambda inner, _: {"a": inner}, range(depth), 1)


def test_a_rewrite_keeps_the_creation_date_and_comes_first_in_pages(store):
    store.batch(PutOp(NS, str(number), {"even": number % 2 == 0}) for number in range(7))
    before = store.get(NS, "0")
    store.put(NS, "0", {"even": True, "pair": (1, 2)})
    after = store.get(NS, "0")
    assert after.created_at == before.created_at < after.updated_at and after.value["pair"] == [1, 2]
    assert [keys(store.search(NS, limit=3, offset=at)) for at in (0, 3, 6, 9)] == [[*"065"], [*"432"], ["1"], []]
    assert keys(store.search(NS, filter={"even": True}, limit=2, offset=1)) == ["6", "4"]
    assert store.search(NS, limit=0) == [] and len(store.search(NS, limit=10**30)) == 7


def test_namespaces_are_listed_in_order_and_in_pages(store):
    store.batch(PutOp(each, "k", {}) for each in [("b",), ("a", "y"), ("a", "x", "z"), ("a",), ("😀",)])
    assert store.list_namespaces(limit=3, offset=1) == [("a", "x", "z"), ("a", "y"), ("b",)]
    assert store.list_namespaces(max_depth=1) == [("a",), ("b",), ("😀",)]


def test_dates_compare_as_text_and_numbers_as_numbers(store):
    store.put(NS, "old", {"on": "2024-12-31", "n": 9})
    store.put(NS, "new", {"on": "2025-01-02", "n": 10})
    assert keys(store.search(NS, filter={"on": {"$gte": "2025"}})) == ["new"]
    assert keys(store.search(NS, filter={"n": {"$gt": 9}})) == ["new"]


def test_an_item_expires_unless_it_is_read_in_time(store, wait):
    for key in ("got", "searched", "peeked"):
        store.put((*NS, key), key, {"text": key}, ttl=10)
    store.put(NS, "kept", {"text": "kept"}, ttl=10)
    store.put(NS, "kept", {"text": "kept"})
    wait(6)
    assert store.get((*NS, "got"), "got") and store.search((*NS, "searched"), query="searched")
    assert store.get((*NS, "peeked"), "peeked", refresh_ttl=False)
    wait(6)
    assert store.get((*NS, "peeked"), "peeked") is None and (*NS, "peeked") not in store.list_namespaces()
    assert sorted(keys(store.search(NS, query="peeked", refresh_ttl=False))) == ["got", "kept", "searched"]
    wait(6)
    assert keys(store.search(NS)) == ["kept"] and store.sweep_ttl() == 3


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (PutOp(NS, "k", {"at": datetime(2025, 1, 1)}), "datetime is not JSON"),
        (PutOp(NS, "k", {"n": float("nan")}), "plain JSON"),
        (PutOp(NS, "k", ["a"]), "must be a dict"),
        (PutOp(NS, "k", nest(checks.MAX_DEPTH + 1)), "100 levels"),
        (PutOp(NS, "k", nest(5_000)), "100 levels"),
        (PutOp(NS, "k" * 5_000, {}), "A key may have"),
        (PutOp(("é" * 1_001,), "k", {}), "A namespace may have"),
        (PutOp("notes", "k", {}), "must be a tuple"),
        (PutOp(("a.b",), "k", {}), "periods"),
        (PutOp(NS, "k", {}, index="text"), "list of paths"),
        (PutOp(NS, "k", {}, ttl=float("nan")), "minutes"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_operation_is_refused_with_its_whole_batch(store, op, cause):
    with pytest.raises((InvalidInputError, InvalidNamespaceError), match=cause):
        store.batch([PutOp(NS, "good", {}), op])
    assert store.search(()) == []


def test_what_is_at_the_limits_is_stored_and_more_is_refused(store):
    namespace = ("".join(chr(0x4E00 + number * 7_919 % 20_000) for number in range(666)),)
    store.put(namespace, "k" * checks.MAX_KEY_CHARS, nest(checks.MAX_DEPTH))
    assert store.search(namespace, query="a")[0].value == nest(checks.MAX_DEPTH)
    with pytest.raises(InvalidInputError, match="the limit is 16,000,000"):
        store.put(NS, "k", {"text": "a" * checks.MAX_VALUE_BYTES})
    with pytest.raises(InvalidInputError, match="Unsupported operator"):
        store.search(("empty",), filter={"n": {"$in": [1]}})
    with pytest.raises(InvalidInputError, match="offset"):
        store.search(NS, offset=-1)


def test_threads_may_write_and_search_the_same_keys_at_once(store):
    def work(number):
        store.batch(PutOp(NS, key, {"text": f"bee {number}"}) for key in ("abc" if number % 2 else "cba"))
        return len({item.value["text"] for item in store.search(NS, query="bee")})

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(16))) == {1}


async def test_the_async_methods_do_the_same(store):
    await store.aput(NS, "k", {"text": "bees"})
    assert keys(await store.asearch(NS, query="bee")) == ["k"] and await store.alist_namespaces() == [NS]
    await store.adelete(NS, "k")
    assert await store.aget(NS, "k") is None


def test_get_and_an_unindexed_put_load_no_model(folder):
    script = f"""
import sys
from langgraph_memory.store import JournalStore
store = JournalStore({folder!r})
store.put(("a",), "k", {{"n": 1}}, index=False)
assert store.get(("a",), "k") and store.search(("a",)) and not store.search(("a",), query="n")
assert not {{"fastembed", "onnxruntime", "huggingface_hub", "mem0"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_import_from_copies_items_with_their_dates_once(store):
    other = InMemoryStore()
    other.batch(PutOp(each, str(n), {"text": f"bee {n}"}) for each in [NS, (*NS, "x"), ("y", "z")] for n in range(40))
    store.put(NS, "0", {"text": "newer"})
    assert store.import_from(other) == 119 and store.import_from(other) == 0
    assert store.get((*NS, "x"), "7") == other.get((*NS, "x"), "7") and store.get(NS, "0").value == {"text": "newer"}
    assert store.search(("y",), query="7")[0].key == "7"
    other.put(NS, "odd", {"at": object()})
    with pytest.raises(InvalidInputError, match="Cannot copy 'odd'"):
        store.import_from(other)


@pytest.mark.postgres
def test_import_from_reads_all_of_a_postgres_store(store, postgres_store):
    postgres_store.batch([PutOp(NS, str(number), {"n": number}) for number in range(250)])
    assert store.import_from(postgres_store, index=False) == 250 and store.get(NS, "9") == postgres_store.get(NS, "9")


def put_expiring_items(other):
    for key, ttl in (("expired", -1), ("brief", 0.4), ("hourly", 60), ("lasting", None)):
        other.put(NS, key, {"text": key}, ttl=ttl)


def check_expiry_is_kept(store, wait):
    def keys():
        return {item.key for item in store.search(NS, refresh_ttl=False)}

    assert keys() == {"brief", "hourly", "lasting"}
    wait(50)
    assert keys() == {"hourly", "lasting"} and store.get(NS, "hourly", refresh_ttl=True)
    wait(50)
    assert keys() == {"hourly", "lasting"}
    wait(11)
    assert keys() == {"lasting"}


@pytest.mark.parametrize("source", ["sqlite", "ours", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_import_from_keeps_each_items_expiry(request, folder, tmp_path, wait, source):
    opening = {
        "sqlite": lambda: SqliteStore.from_conn_string(":memory:"),
        "ours": lambda: JournalStore(tmp_path / "other", embeddings=HashEmbeddings()),
        "postgres": lambda: nullcontext(request.getfixturevalue("postgres_store")),
    }
    with opening[source]() as other, JournalStore(folder, embeddings=HashEmbeddings()) as store:
        put_expiring_items(other)
        assert store.import_from(other) == 3
        check_expiry_is_kept(store, wait)


async def test_import_from_keeps_the_expiry_of_an_async_store(folder, wait):
    async with AsyncSqliteStore.from_conn_string(":memory:") as other:
        await asyncio.to_thread(put_expiring_items, other)
        with JournalStore(folder, embeddings=HashEmbeddings()) as store:
            assert await store.aimport_from(other) == 3
            check_expiry_is_kept(store, wait)


def test_import_from_gives_the_default_ttl_of_a_store_that_tells_no_expiry(store, wait):
    other = InMemoryStore()
    other.put(NS, "brief", {"text": "brief"})
    expiring = type("Expiring", (InMemoryStore,), {"supports_ttl": True, "ttl_config": {"default_ttl": 10}})()
    expiring.batch = other.batch
    assert store.import_from(expiring) == 1 and store.get(NS, "brief", refresh_ttl=False)
    wait(11)
    assert not store.get(NS, "brief")
