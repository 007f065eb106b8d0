"""Calls to the embedding model. Each is charged to a budget, and every vector is checked."""

import math
from collections.abc import Sequence
from typing import Any

from langchain_core.embeddings import Embeddings

from langgraph_memory.budgets import Accounts, Cost, Payer
from langgraph_memory.db import Database
from langgraph_memory.errors import AgentMemoryError, ProviderError, describe
from langgraph_memory.ids import digest
from langgraph_memory.index import minilm
from langgraph_memory.index.stores.base import Vector

_LARGEST = 1e18  # its square must fit a 32-bit float


class Embedder:
    """Wraps LangChain `Embeddings`.

    `signature` is a hash of the model's class and settings: while it is unchanged, so are the vectors. If `embeddings`
    is only an adapter, `identity` is the model behind it, and the hash is taken of that.
    """

    def __init__(self, db: Database, ledger: Accounts, embeddings: Embeddings, *, identity: object = None) -> None:
        self.answering = False  # whether the last call succeeded
        self._db = db
        self._ledger = ledger
        self._embeddings = embeddings
        self.signature = digest(_settings(embeddings if identity is None else identity))

    def load(self) -> None:
        """Download the default model, if that is the one in use."""
        if isinstance(self._embeddings, minilm.MiniLM):
            self._embeddings.load()

    def embed(self, texts: Sequence[str], payer: Payer, *, query: bool = False) -> list[Vector]:
        """Embed `texts` in one call. With `query`, there is one text, and it is embedded as a search query."""
        self.load()
        model = self._embeddings
        clean = [text.encode(errors="replace").decode().replace("\0", " ") for text in texts]
        cost = Cost(embedding_calls=1, input_chars=sum(map(len, clean)))
        self._ledger.store_pending()
        # Embedders report no usage, so the cost is known beforehand, and one commit reserves and settles it.
        self._db.write(lambda tx: self._ledger.settle(self._ledger.reserve(payer, "embedding", cost), cost))
        self.answering = False
        try:
            vectors = [model.embed_query(clean[0])] if query else model.embed_documents(clean)
        except AgentMemoryError:
            raise
        except Exception as error:
            raise ProviderError("embedder_failed", f"The embedder failed ({describe(error)}). Check it.") from error
        self.answering = True
        return _checked(vectors, len(texts))


def _checked(reply: Any, count: int) -> list[Vector]:
    try:
        vectors = [list(map(float, vector)) for vector in reply]
    except (TypeError, ValueError):
        vectors = []
    if len(vectors) != count or not all(
        vector and len(vector) == len(vectors[0]) and math.hypot(*vector) < _LARGEST for vector in vectors
    ):
        raise ProviderError(
            "invalid_vector",
            "The embedder must give one vector for each text, all of one size, with no NaN or infinity. Check it.",
        )
    return vectors


def _settings(part: Any, depth: int = 2) -> list[Any]:
    found: list[Any] = [type(part).__module__, type(part).__qualname__]
    for name, value in sorted(getattr(part, "__dict__", {}).items()):
        if isinstance(value, str | int | float) and "key" not in name:
            found.append([name, value])
        elif depth and (name == "config" or isinstance(value, Embeddings)):
            found.append([name, _settings(value, depth - 1)])
    return found
