"""Set-up for benchmarks on facts: scratch locations, facts of real prose, and Mem0 as the peer."""

import fcntl
import hashlib
import json
import logging
import os
import random
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from langgraph.store.base import BaseStore, PutOp
from langgraph.store.memory import InMemoryStore

from langgraph_memory import AgentMemory
from langgraph_memory.index.mem0.loading import load_mem0
from langgraph_memory.search.keywords import STOP_WORDS
from langgraph_memory.testing import HashEmbeddings

SIZE = 384  # as the default embedder's vectors


@cache
def _dialogues() -> list[dict]:
    return json.loads(Path(os.environ["BENCH_DATA"], "locomo", "first-five.json").read_text())


@cache
def said() -> list[str]:
    """Every message of the LoCoMo dialogues, in order."""
    sessions = [turns for each in _dialogues() for turns in each["conversation"].values() if isinstance(turns, list)]
    return [turn["text"] for turns in sessions for turn in turns]


@cache
def questions() -> list[str]:
    return [item["question"] for each in _dialogues() for item in each["qa"]]


@cache
def _sentences() -> list[str]:
    found = (sentence for text in said() for sentence in re.split(r"(?<=[.!?]) ", text))
    return list(dict.fromkeys(sentence for sentence in found if len(sentence.split()) >= 6))


def texts_of(user: int, count: int = 100) -> list[str]:
    """Sentences of those dialogues. Users share some, and one who needs more than there are gets them again."""
    rng, texts = random.Random(user), []
    while len(texts) < count:
        texts += rng.sample(_sentences(), min(count - len(texts), len(_sentences())))
    return texts


def populate(memory, users: range, each: int = 100) -> None:
    """Give `user-N` its facts, for each N."""
    for user in users:
        memory.facts(f"user-{user}").add_many(texts_of(user, each))


@contextmanager
def populated_folder(users: int) -> Iterator[str]:
    """A scratch folder in which so many users have 100 facts each. A run of `make bench` adds each user only once."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as unshared:
        stock = Path(os.environ.get("BENCH_STOCK", unshared))
        with (stock / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (stock / str(users)).exists():
                _add_to_stock(stock, users)
        shutil.copytree(stock / str(users), folder, dirs_exist_ok=True)
        yield folder


def _add_to_stock(stock: Path, users: int) -> None:
    """Build a folder named for its number of users, starting from the largest one that has fewer."""
    sizes = [int(path.name) for path in stock.iterdir() if path.name.isdigit()]
    present = max((size for size in sizes if size < users), default=0)
    unfinished = Path(tempfile.mkdtemp(dir=stock))
    if present:
        shutil.copytree(stock / str(present), unfinished, dirs_exist_ok=True)
    with AgentMemory(unfinished, embeddings=HashEmbeddings(SIZE)) as memory:
        populate(memory, range(present, users))
    unfinished.rename(stock / str(users))


@contextmanager
def scratch(postgres: str | None = None) -> Iterator[str]:
    """An empty folder, or an empty schema on that server."""
    if not postgres:
        with tempfile.TemporaryDirectory() as folder:
            yield folder
        return
    import psycopg

    name = f"bench_{uuid.uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA public; CREATE SCHEMA {name}")
        try:
            yield f"{postgres}{'&' if '?' in postgres else '?'}options=-csearch_path%3D{name},public"
        finally:
            admin.execute(f"DROP SCHEMA {name} CASCADE")


@contextmanager
def open_store(location: str, embeddings) -> Iterator[BaseStore]:
    """LangGraph's own store with vector search: `PostgresStore` on a URL, and otherwise `InMemoryStore`.

    Its `SqliteStore` needs a Python that can load SQLite extensions, which many builds cannot.
    """
    index = {"dims": SIZE, "embed": embeddings, "fields": ["text"]}
    if "://" not in location:
        yield InMemoryStore(index=index)
        return
    from langgraph.store.postgres import PostgresStore

    with PostgresStore.from_conn_string(location, index=index) as store:
        store.setup()
        yield store


def fill_store(store: BaseStore, users: range, each: int = 100) -> None:
    """The same facts as `populate` gives."""
    for user in users:
        puts = [PutOp((f"user-{user}",), str(n), {"text": text}) for n, text in enumerate(texts_of(user, each))]
        distinct = len(_sentences())  # `InMemoryStore` fails on a batch that has one text twice.
        for start in range(0, each, distinct):
            store.batch(puts[start : start + distinct])


def analyse(location: str) -> None:
    """Give Postgres the statistics that autovacuum would gather within a minute or so."""
    if "://" in location:
        import psycopg

        with psycopg.connect(location, autocommit=True) as admin:
            for (table,) in admin.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema"):
                admin.execute(f"ANALYZE {table}")


def open_mem0(folder: str, embeddings):
    """Mem0 on its default store, local Qdrant, with its BM25 working. Its LLM is never called."""
    load_mem0()
    from fastembed import SparseTextEmbedding
    from mem0 import Memory

    logging.getLogger("mem0").setLevel(logging.ERROR)
    store = {"path": f"{folder}/qdrant", "embedding_model_dims": len(embeddings.embed_query("size"))}
    client = Memory.from_config(
        {
            "vector_store": {"provider": "qdrant", "config": store},
            "embedder": {"provider": "langchain", "config": {"model": embeddings}},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
            "history_db_path": f"{folder}/history.db",
        }
    )
    # The encoder has no weights: all that Mem0 would download is a list of stop words.
    (words := Path(folder, "bm25")).mkdir()
    (words / "english.txt").write_text("\n".join(sorted(STOP_WORDS)))
    client.vector_store._bm25_encoder = SparseTextEmbedding("Qdrant/bm25", folder, specific_model_path=str(words))
    return client


def fill_mem0(client, embeddings, user: str, texts: list[str]) -> list[str]:
    """Write the rows that `add(infer=False)` would, in one batch, which a search cannot tell. Gives their ids."""
    from mem0.utils.lemmatization import lemmatize_for_bm25

    ids = [str(uuid.uuid4()) for _ in texts]
    payloads = [
        {"data": text, "text_lemmatized": lemmatize_for_bm25(text), "hash": hashlib.md5(text.encode()).hexdigest()}
        | {"user_id": user, "role": "user", "created_at": "2025-01-01T00:00:00+00:00"}
        for text in texts
    ]
    client.vector_store.insert(embeddings.embed_documents(texts), payloads, ids)
    return ids
