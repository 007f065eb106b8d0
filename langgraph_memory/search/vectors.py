"""Vectors as the journal stores them: one signed byte for each dimension, in a row for each part of a document."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, select

from langgraph_memory.arrays import Array, np
from langgraph_memory.db import Tx, batches, upsert
from langgraph_memory.db.schema.core import embeddings
from langgraph_memory.search.corpora import Corpus, Selector

WHOLE = 0
"""The part that every embedded document has."""


class Wanted(NamedTuple):
    """Which of a corpus's vectors to read: those of one model, up to a part. `IS_WANTED` takes these parameters."""

    model: int
    last_part: int = 2**31 - 1


ROWS = select(*embeddings.c["id", "corpus", "doc", "part", "vector"])
IS_WANTED = (embeddings.c.model == bindparam("model")) & (embeddings.c.part <= bindparam("last_part"))
_ADD = upsert(embeddings, omit=["id"])


def pack(vector: "Sequence[float] | Array") -> bytes:
    """Encode a vector's direction, which is all that a cosine depends on."""
    array = np.asarray(vector)
    return bytes((array * (127 / (np.abs(array).max() or 1))).round().astype(np.int8).tobytes())


def unpack(packed: Sequence[bytes | None], size: int) -> Array:
    """Give a row of length 1 for each packed vector, and a row of zeros for None."""
    missing = bytes(size)
    joined = b"".join([vector or missing for vector in packed])
    return unit(np.frombuffer(joined, np.int8).reshape(len(packed), size))


def unit(vectors: "Sequence[Sequence[float]] | Array") -> Array:
    array = np.asarray(vectors, dtype=np.float32)
    scaled: Array = array / np.maximum(np.sqrt(np.vecdot(array, array)), 1e-20)[:, None]
    return scaled


def cosines(rows: Array, vector: "Sequence[float] | Array") -> list[float]:
    """Compare rows of length 1 with a vector. `@` would start BLAS's threads, whose spinning costs far more."""
    return list(np.einsum("ij,j->i", rows, unit(np.asarray([vector]))[0]).tolist())


def add(tx: Tx, kind: int, corpus: int, model: int, documents: Mapping[int, Mapping[int, bytes]]) -> None:
    """Store packed vectors, by document and part, for documents that have none.

    The same transaction adds their postings, which tells the caches that the corpus has changed.
    """
    key = {"kind": kind, "corpus": corpus, "model": model}
    rows = [
        {**key, "doc": doc, "part": part, "vector": vector}
        for doc, parts in documents.items()
        for part, vector in parts.items()
    ]
    tx.run(_ADD, *rows)


def ask_rows(tx: Tx, corpus: Corpus, docs: Collection[int], wanted: Wanted) -> Callable[[], list[Sequence[Any]]]:
    """Ask for the id, corpus, document, part and packed vector of each part of these documents."""
    query = _rows_query(corpus.selector, tx.dialect.name)
    replies = [tx.ask(query, {**corpus.params, **wanted._asdict(), "docs": batch}) for batch in batches(docs)]
    return lambda: [row for reply in replies for row in reply.rows]


def ask_vectors(
    tx: Tx, corpus: Corpus, docs: Collection[int], model: int
) -> Callable[[], dict[tuple[int, int], bytes]]:
    """Ask for the packed vectors of these documents of one scope, by document and part."""
    rows = ask_rows(tx, corpus, docs, Wanted(model))
    return lambda: {(doc, part): vector for _, _, doc, part, vector in rows()}


@cache
def _rows_query(selector: Selector, dialect: str) -> Select[Any]:
    is_asked = embeddings.c.doc.in_(bindparam("docs", expanding=True))
    return ROWS.where(selector.rows_of(embeddings, dialect), IS_WANTED, is_asked)
