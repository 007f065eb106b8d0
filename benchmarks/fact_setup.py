"""Set-up for benchmarks on facts: scratch locations, generated facts, and Mem0 as the peer."""

import hashlib
import logging
import random
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

from langgraph_memory.db.keywords import STOP_WORDS
from langgraph_memory.index.mem0.loading import load_mem0

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_WORDS = [a + b + c for a in _SYLLABLES[::3] for b in _SYLLABLES[1::4] for c in _SYLLABLES[2::5]]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def sentence(rng: random.Random, words: int = 12) -> str:
    """Invented words, as unevenly common as real ones."""
    return " ".join(rng.choices(_WORDS, cum_weights=_ZIPF, k=words))


def texts_of(user: int, count: int = 100) -> list[str]:
    rng = random.Random(user)
    return [sentence(rng) for _ in range(count)]


def populate(memory, users: range, each: int = 100) -> None:
    """Give `user-N` its generated facts, for each N."""
    for user in users:
        memory.facts(f"user-{user}").add_many(texts_of(user, each))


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
