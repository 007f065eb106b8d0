"""A query, its matches as arrays, and the one rule that scores them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langgraph_memory.arrays import Array, np
from langgraph_memory.db import Tx
from langgraph_memory.search import postings
from langgraph_memory.search.cache import Cosines
from langgraph_memory.search.corpora import Corpus, Filter
from langgraph_memory.search.postings import Postings
from langgraph_memory.search.scanner import QueryVector

_DENSE = 0.6  # the weight of the score by meaning; the score by keyword has the rest


@dataclass(frozen=True, slots=True)
class Matches:
    """Each document that has a vector or one of the query's terms, in order of corpus and number.

    Attributes:
        corpus: The number of its corpus, which is the id of its scope or thread.
        dense: The best cosine of its vectors, or NaN if none was compared.
        keyword: Its BM25 score.
        parts: The cosine of each vector that was compared, before any filter.
        postings: The postings of the query's terms, before any filter.
    """

    corpus: Array
    doc: Array
    dense: Array
    keyword: Array
    parts: Cosines
    postings: Postings

    @property
    def full(self) -> float:
        """The BM25 score of a document of usual length that has each of the terms once."""
        return sum(self.postings.rarity.values()) or 1

    @property
    def mean(self) -> float:
        """The mean cosine of the corpus's vectors. With `spread`, it says how unusual a cosine is for this embedder."""
        return float(np.sort(self.parts.cosine).mean()) if len(self.parts.cosine) else 0

    @property
    def spread(self) -> float:
        """The standard deviation of those cosines."""
        return float(np.sort(self.parts.cosine).std()) if len(self.parts.cosine) else 0

    def scores(self, unrelated: float = 0) -> Array:
        """Score each document by meaning, and by its BM25 score as a share of the best.

        `unrelated` is the cosine that counts for nothing. Some embedders give 0.7 to texts with nothing in common.
        """
        closeness = np.where(np.isnan(self.dense), 0, (self.dense - unrelated) / (1 - unrelated))
        scores: Array = _DENSE * closeness + (1 - _DENSE) * self.keyword / (self.keyword.max(initial=0) or 1)
        return scores

    def best_first(self, scores: Array) -> Array:
        """Give the positions of the documents by falling score. Of two that tie, the higher number comes first."""
        return scores.argsort(kind="stable")[::-1]

    def only(self, wanted: Array) -> "Matches":
        """Keep the documents that a mask selects."""
        return Matches(
            self.corpus[wanted], self.doc[wanted], self.dense[wanted], self.keyword[wanted], self.parts, self.postings
        )


def ask(
    tx: Tx,
    corpora: Sequence[Corpus],
    terms: Sequence[int],
    vector: QueryVector | None = None,
    *,
    per_term: int | None = None,
    where: Filter | None = None,
) -> Callable[[], Matches]:
    """Submit a search of some corpora of one kind, as if they were one. Read the answer before the transaction ends.

    `per_term` limits each term to the latest documents of a scope or a thread, to bound the cost. It is ignored with
    a filter, which those documents might all fail.
    """
    by_keyword = postings.ask(tx, corpora, terms, None if where else per_term)
    by_meaning = [vector.ask(tx, corpus) for corpus in corpora] if vector else []
    passing = [where.ask(tx, corpus) for corpus in corpora] if where else []

    def read() -> Matches:
        matches = _merge(by_keyword(), _join([answer() for answer in by_meaning]))
        if not where:
            return matches
        allowed = {(corpus, doc) for answer in passing for corpus, doc in answer()}
        places = zip(matches.corpus.tolist(), matches.doc.tolist(), strict=True)
        return matches.only(np.array([place in allowed for place in places], bool))

    return read


def _join(found: Sequence[Cosines]) -> Cosines:
    if len(found) == 1:
        return found[0]
    numbers = np.zeros(0, np.int64)
    nothing = Cosines(numbers, numbers, numbers, np.zeros(0))
    return Cosines(*(np.concatenate(columns) for columns in zip(nothing, *found, strict=True)))


def _merge(found: Postings, parts: Cosines) -> Matches:
    """Gather the postings and the cosines by document."""
    corpus = np.concatenate([found.corpus, parts.corpus])
    doc = np.concatenate([found.doc, parts.doc])
    order = np.lexsort((doc, corpus))
    corpus = corpus[order]
    doc = doc[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (doc[1:] != doc[:-1]) | (corpus[1:] != corpus[:-1])
    starts = np.flatnonzero(is_first)
    gains = np.concatenate([found.gain, np.zeros(len(parts.doc))])[order]
    cosines = np.concatenate([np.full(len(found.doc), np.nan), parts.cosine])[order]
    dense = np.fmax.reduceat(cosines, starts)
    return Matches(corpus[starts], doc[starts], dense, np.add.reduceat(gains, starts), parts, found)
