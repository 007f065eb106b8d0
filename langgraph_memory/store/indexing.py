"""What an item is found by: the texts of its indexed fields, as terms and as vectors in the search index.

Each namespace is a corpus there. A search of a prefix pools those that are under it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from langgraph.store.base import get_text_at_path

from langgraph_memory.arrays import np
from langgraph_memory.budgets import Payer
from langgraph_memory.concurrency.background import report
from langgraph_memory.db import Tx, batches, unindexing
from langgraph_memory.db.schema.core import ITEMS, model_number
from langgraph_memory.errors import ProviderError
from langgraph_memory.ids import digest64
from langgraph_memory.index import Embedder, Vector
from langgraph_memory.index.embedder import RefusedTexts
from langgraph_memory.search import keywords, postings, vectors
from langgraph_memory.search.postings import Terms

WHOLE = "$"
KEYWORD_CHARS = 200_000  # of one item
EMBEDDED_CHARS = 4_000  # of one text
EMBEDDED_TEXTS = 100  # of one item
_TEXTS_A_CALL = 128


class Embedded(NamedTuple):
    """An item's vectors packed, one for each text, and the `tag` of the embedder that made them."""

    embedder: str
    vectors: list[bytes]


@dataclass(frozen=True, slots=True)
class Entry:
    """One item's rows in the search index. It has none if `terms` is None."""

    id: str
    namespace: str
    terms: Terms | None = None
    embedded: Embedded | None = None

    def columns(self) -> dict[str, object]:
        """The columns of the item's own row that describe this."""
        return {"doc": doc_of(self.id), "embedder": self.embedded.embedder if self.embedded else None}


def texts_of(value: dict[str, Any], fields: Sequence[str]) -> list[str]:
    """The distinct texts at these paths. The whole value is read as `name: text` lines, without JSON's escapes."""
    found = (["\n".join(_lines(value))] if path in (WHOLE, "") else get_text_at_path(value, path) for path in fields)
    return list(dict.fromkeys(text for texts in found for text in texts))


def _lines(value: Any, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield from [label] * bool(label)
        for name, each in value.items():
            yield from _lines(each, f"{name}: ")
    elif isinstance(value, list):
        for position, each in enumerate(value):
            yield from _lines(each, "" if position else label)
    elif value is not None:
        yield f"{label}{value}"


def terms_of(texts: Sequence[str]) -> Terms:
    return keywords.count_terms("\n".join(texts)[:KEYWORD_CHARS])


def doc_of(id_: str) -> int:
    return int(id_[:15], 16)


def replace(tx: Tx, entries: Iterable[Entry]) -> None:
    """Put these entries in the place of what their items had. The caller has written or locked the items' rows."""
    by_namespace: dict[str, dict[int, Entry]] = defaultdict(dict)
    for entry in entries:
        by_namespace[entry.namespace][doc_of(entry.id)] = entry
    for namespace in sorted(by_namespace):  # one order, so that two batches cannot deadlock
        corpus = digest64(namespace.encode(errors="surrogatepass"))
        its = by_namespace[namespace]
        unindexing.remove(tx, ITEMS, corpus, its)
        terms = {doc: entry.terms for doc, entry in its.items() if entry.terms is not None}
        postings.add(tx, ITEMS, corpus, terms, name=namespace)
        by_model: dict[int, dict[int, dict[int, bytes]]] = defaultdict(dict)
        for doc, entry in its.items():
            if entry.embedded:
                by_model[model_of(entry.embedded.embedder)][doc] = dict(enumerate(entry.embedded.vectors))
        for model, parts in by_model.items():
            vectors.add(tx, ITEMS, corpus, model, parts)


def tag(embedder: Embedder, vector: Vector) -> str:
    """Vectors can be compared if their tags are equal."""
    return f"{embedder.signature}:{len(vector)}"


def model_of(tag: str) -> int:
    signature, _, size = tag.rpartition(":")
    return model_number(signature, int(size))


def from_old_format(row: Any) -> Embedded | None:
    """Read the vectors that formats 1 and 2 kept in an item's row."""
    if not (row.embedder and row.vectors):
        return None
    matrix = np.frombuffer(row.vectors, "<f2").reshape(-1, int(row.embedder.rpartition(":")[2]))
    return Embedded(row.embedder, [vectors.pack(vector) for vector in matrix.astype(float)])


def embed(embedder: Embedder, texts_by_item: Sequence[Sequence[str]], payer: Payer) -> list[Embedded]:
    """Embed each item's texts, of which it has one or more, in few calls."""
    # Some providers refuse an empty text.
    cut = [[text[:EMBEDDED_CHARS].strip() or "-" for text in texts[:EMBEDDED_TEXTS]] for texts in texts_by_item]
    made: dict[str, bytes] = {}
    made_by = ""
    for batch in batches(dict.fromkeys(text for texts in cut for text in texts), _TEXTS_A_CALL):
        found = _vectors(embedder, batch, payer)
        made_by = made_by or tag(embedder, found[0])
        if tag(embedder, found[0]) != made_by:
            raise ProviderError("invalid_vector", "The embedder gave vectors of several sizes. Check it.")
        made.update(zip(batch, map(vectors.pack, found), strict=True))
    return [Embedded(made_by, [made[text] for text in texts]) for texts in cut]


def _vectors(embedder: Embedder, texts: list[str], payer: Payer) -> list[Vector]:
    """A text that the embedder refuses gets a vector of zeros, so that it is not sent again at every search."""
    try:
        return embedder.embed(texts, payer)
    except RefusedTexts as error:
        report("store", error, "Those texts are found by keyword alone.")
        sample = next(iter(error.vectors.values()), None) or embedder.embed(["Hello"], payer)[0]
        return [error.vectors.get(text) or [0.0] * len(sample) for text in texts]
