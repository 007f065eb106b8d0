"""Calls to the embedding model. Each is charged to a budget and has a timeout, and every vector is checked."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.embeddings import Embeddings

from langgraph_memory.budgets import Accounts, Cost, Payer
from langgraph_memory.db import batches
from langgraph_memory.errors import AgentMemoryError, ProviderError, describe
from langgraph_memory.ids import digest
from langgraph_memory.index import minilm
from langgraph_memory.index.patience import Patience
from langgraph_memory.index.stores.base import Vector
from langgraph_memory.masking import Redactors, mask_value
from langgraph_memory.memo import Memo

# Two unrelated sentences. Their vectors identify an embedder, and their cosine is what it gives for no relation.
PROBES = ["Glaciers carve deep valleys over millennia.", "Please resend invoice 4471 before Thursday!"]
_LARGEST = 1e18  # its square must fit a 32-bit float
_SHORT = 200  # characters that any embedder takes
_SMALLEST_LIMIT = 8  # A batch smaller than this is not taken to have failed for its size.
_NOT_THE_INPUT = (401, 403, 404, 408, 429, 502, 503, 504)  # HTTP statuses
_MOST_REFUSED = 8  # After this many refused texts, check again that the embedder works at all.
_RECENT_QUERIES = 256


class RefusedTexts(ProviderError):
    """The embedder works, but refuses `texts`, even alone and shortened. `vectors` has those of the other texts."""

    def __init__(self, texts: set[str], vectors: dict[str, Vector]) -> None:
        super().__init__("embedder_failed", f"The embedder refuses {len(texts)} of the texts. Check its own log.")
        self.texts, self.vectors = texts, vectors


class _Rejected(ProviderError):
    """A call failed in a way that its input may have caused."""


class _Order(NamedTuple):
    """What all the calls for one `Embedder.embed` have in common."""

    payer: Payer
    query: bool
    hurry: bool


class Embedder:
    """Wraps LangChain `Embeddings`.

    `signature` is a hash of the model's class and settings: while it is unchanged, so are the vectors. If `embeddings`
    is only an adapter, `identity` is the model behind it, and the hash is taken of that.
    """

    def __init__(self, ledger: Accounts, embeddings: Embeddings, *, identity: object = None) -> None:
        self.answering = False  # whether the last call succeeded
        self.patience = Patience()
        self.redactors = Redactors()
        self._most_texts = sys.maxsize  # in one call, as far as failures have shown
        self._failures = 0
        # A turn searches with the message that it then stores. Some models embed a query and a document differently,
        # so a query's vector stands for the document's only once the two have been seen to be the same.
        self._queries = Memo[Vector](_RECENT_QUERIES)  # by the text's hash
        self._is_symmetric = isinstance(embeddings, minilm.MiniLM)
        self._ledger = ledger
        self._embeddings = embeddings
        self.signature = digest(_settings(embeddings if identity is None else identity))

    def load(self) -> None:
        """Download the default model, if that is the one in use."""
        if isinstance(self._embeddings, minilm.MiniLM):
            self._embeddings.load()

    def forget_queries(self) -> None:
        self._queries.clear()

    def embed(self, texts: Sequence[str], payer: Payer, *, query: bool = False, hurry: bool = False) -> list[Vector]:
        """Embed `texts`. With `query`, there is one text, and it is embedded as a search query.

        With `hurry`, texts get the timeout of a query. A batch that the embedder rejects is split, and a text that it
        rejects is embedded by its beginning.

        Raises:
            RefusedTexts: The embedder takes some of the texts in no form.
        """
        self.load()
        with self.redactors.applying():
            sent = [text if text in PROBES else mask_value(text) for text in texts]
        order = _Order(payer, query, hurry)
        if query:
            found = self._embed(sent, order)
            if found[0]:
                self._queries.keep(hash(sent[0]), found[0])
        else:
            found = self._embed_documents(sent, order)
        if None in found:
            self.answering = True
            vectors = {text: vector for text, vector in zip(texts, found, strict=True) if vector}
            raise RefusedTexts(set(texts) - vectors.keys(), vectors)
        return [vector for vector in found if vector]

    def _embed_documents(self, texts: list[str], order: _Order) -> list[Vector | None]:
        asked = [self._queries.pop(hash(text), None) for text in texts]
        if self._is_symmetric:
            made = iter(self._embed([text for text, vector in zip(texts, asked, strict=True) if not vector], order))
            return [vector or next(made) for vector in asked]
        found = self._embed(texts, order)
        self._is_symmetric = any(query and query == document for query, document in zip(asked, found, strict=True))
        return found

    def _embed(self, texts: list[str], order: _Order) -> list[Vector | None]:
        found: list[Vector | None] = []
        for batch in batches(texts, self._most_texts):
            try:
                found += self._call(batch, order)
            except _Rejected:
                if order.query and len(batch[0]) <= _SHORT:
                    raise
                self._call(["Hello"], order)  # If this fails too, it is an outage, and no text is to blame.
                found += self._in_parts(batch, order, refused=[])
        return found

    def _in_parts(self, texts: list[str], order: _Order, refused: list[str]) -> list[Vector | None]:
        """Try `texts` again whole, in case the failure was a passing one, and then in halves."""
        if len(texts) <= self._most_texts:
            try:
                return [*self._call(texts, order)]
            except _Rejected:
                if len(refused) >= _MOST_REFUSED:
                    self._call(["Hello"], order)
                    refused.clear()
        if len(texts) == 1:
            if len(texts[0]) > _SHORT:
                return self._in_parts([texts[0][: len(texts[0]) // 2]], order, refused)
            refused += texts
            return [None]
        half, failures = (len(texts) + 1) // 2, self._failures
        found = [each for part in batches(texts, half) for each in self._in_parts(part, order, refused)]
        if failures == self._failures and half >= _SMALLEST_LIMIT:  # Both halves passed, so the size was the trouble.
            self._most_texts = min(self._most_texts, half)
        return found

    def _call(self, texts: list[str], order: _Order) -> list[Vector]:
        model, local = self._embeddings, isinstance(self._embeddings, minilm.MiniLM)
        clean = [text.encode(errors="replace").decode().replace("\0", " ") for text in texts]

        def ask() -> list[list[float]]:
            return [model.embed_query(clean[0])] if order.query else model.embed_documents(clean)

        self.patience.admit()
        # Embedders report no usage, so the cost is known beforehand.
        self._ledger.charge(
            order.payer, "embedding", Cost(embedding_calls=1, input_chars=sum(map(len, clean))), local=local
        )
        self.answering = False
        try:
            vectors = ask() if local else self.patience.call(ask, query=order.query, hurry=order.hurry)
        except AgentMemoryError:
            raise
        except Exception as error:
            self._failures += 1
            kind = ProviderError if _status_of(error) in _NOT_THE_INPUT else _Rejected
            raise kind("embedder_failed", f"The embedder failed ({describe(error)}). Check it.") from error
        self.answering = True
        return _checked(vectors, len(texts))


def _status_of(error: Exception) -> object:
    """The HTTP status behind an error, as providers' clients, httpx, requests and botocore give it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(error, "status_code", None) or getattr(response, "status_code", None)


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
