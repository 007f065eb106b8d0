"""Keyword search: BM25 over our own postings.

FTS5 and Postgres's text search have no statistics per scope, split Chinese differently, and parse queries as syntax.
"""

import functools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from py_rust_stemmers import SnowballStemmer
from sqlalchemy import bindparam, delete, select, text

from langgraph_memory.db.database import Tx
from langgraph_memory.db.driver import Reply
from langgraph_memory.db.schema.core import corpora, postings
from langgraph_memory.db.sql import array_of, batches, upsert
from langgraph_memory.ids import digest64

MAX_QUERY_TERMS = 64
_K1, _B = 1.2, 0.75
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, kana, Han, Hangul
_WORD = re.compile(
    f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+|[\u2600-\u27bf\U0001f300-\U0001faff])"
)
_ASCII = "".join(char.lower() if char.isalnum() else " " for char in map(chr, range(128)))
_ACCENTS = re.compile("[\u0300-\u036f]")
_STEMMER = SnowballStemmer("english")
_STOP_TEXT = """a about after all also am an and any are as at be been before being both but by can could d did do does
    doing for from had has have having he her here hers him his how i if in into is it its just ll m me my no nor not of
    on or our out re s she should so some such t than that the their them then there these they this those to too up us
    ve very was we were what when where which while who whom whose why will with would you your"""
STOP_WORDS = frozenset(_STOP_TEXT.split())

_OF = (postings.c.kind == bindparam("kind"), postings.c.corpus == bindparam("corpus"))
_COLUMNS = (postings.c.term, postings.c.doc, postings.c.frequency, postings.c.length)
_ALL = select(*_COLUMNS).where(*_OF, postings.c.term.in_(bindparam("terms", expanding=True)))
_NEWEST = (
    select(*_COLUMNS)
    .where(*_OF, postings.c.term == bindparam("term"))
    .order_by(postings.c.doc.desc())
    .limit(bindparam("limit"))
)
_REMOVE = delete(postings).where(*_OF, postings.c.doc.in_(bindparam("docs", expanding=True)))
_STATS = select(corpora.c.docs, corpora.c.length).where(
    corpora.c.kind == bindparam("kind"), corpora.c.corpus == bindparam("corpus")
)
_REMOVE_KNOWN = delete(postings).where(
    *_OF, postings.c.term.in_(bindparam("terms", expanding=True)), postings.c.doc == bindparam("doc")
)
_DROP_EMPTY = delete(corpora).where(
    corpora.c.kind == bindparam("kind"), corpora.c.corpus == bindparam("corpus"), corpora.c.docs == 0
)
_DROPS = [
    delete(table).where(table.c.kind == bindparam("kind"), table.c.corpus == bindparam("corpus"))
    for table in (postings, corpora)
]
_COUNT = upsert(corpora, add=["docs", "length"])
_ADD = upsert(postings)
# On Postgres each statement has a cost of its own, so these do with arrays what `_ADD` and `_NEWEST` do for one term.
_ADD_MANY = text(
    "INSERT INTO lgm_postings (kind, corpus, term, doc, frequency, length) "
    "SELECT CAST(:kind AS int), CAST(:corpus AS bigint), * FROM unnest(CAST(:term AS bigint[]), "
    "CAST(:doc AS bigint[]), CAST(:frequency AS int[]), CAST(:length AS int[])) ON CONFLICT DO NOTHING"
)
# The inner SELECTs hide the parameters from the planner, so that it keeps one plan. Otherwise it plans every call
# anew, which takes longer than running the query.
_NEWEST_OF_MANY = text(
    "SELECT found.* FROM unnest((SELECT CAST(:terms AS bigint[]))) WITH ORDINALITY AS asked (term, place), LATERAL ("
    "SELECT term, doc, frequency, length FROM lgm_postings WHERE kind = :kind AND corpus = :corpus "
    "AND term = asked.term ORDER BY doc DESC LIMIT (SELECT CAST(:limit AS int))) AS found "
    "ORDER BY asked.place, found.doc DESC"
)


def words(text: str) -> list[str]:
    """Split into lower-case words without accents. Scripts with no spaces give each character and each pair."""
    if text.isascii():
        return text.translate(_ASCII).split()
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for run, word in _WORD.findall(text.casefold()):
        found += [word] if word else [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
    return found


@functools.lru_cache(maxsize=65_536)
def term(word: str) -> int:
    """The stored form of a word: a hash of its stem."""
    return digest64(_STEMMER.stem_word(word).encode())


def query_terms(query: str) -> list[int]:
    """The distinct terms of a query, without stop words unless it has nothing else."""
    found = words(query)
    telling = [word for word in found if word not in STOP_WORDS] or found
    return list(dict.fromkeys(map(term, telling)))[:MAX_QUERY_TERMS]


class Scores(dict[int, float]):
    """BM25 scores by document. `full` is the score of a document of usual length that has each of the terms once."""

    full = 1.0

    def share(self, doc: int) -> float:
        """Say roughly how much of the query a document has. Unlike a score, this can be compared between corpora."""
        return self.get(doc, 0) / self.full


@dataclass(frozen=True, slots=True)
class KeywordIndex:
    """The inverted index for one kind of document.

    A *corpus* is the set of documents that is searched together: one scope's facts or replies, or one thread's
    messages. A writer must hold the lock of that scope or thread.
    """

    kind: int

    def add(self, tx: Tx, corpus: int, docs: Mapping[int, str]) -> dict[int, Counter[int]]:
        """Index documents, by number, that are not indexed yet. Give the counts of each one's terms."""
        key = {"kind": self.kind, "corpus": corpus}
        counted = {doc: Counter(map(term, found)) for doc, text in docs.items() if (found := words(text))}
        lengths = {doc: counts.total() for doc, counts in counted.items()}
        rows = [(hashed, doc, n, lengths[doc]) for doc, counts in counted.items() for hashed, n in counts.items()]
        names = ("term", "doc", "frequency", "length")
        if tx.dialect.name == "postgresql":
            for some in batches(rows, 20_000):
                tx.run(_ADD_MANY, key | dict(zip(names, map(array_of, zip(*some, strict=True)), strict=True)))
        else:
            tx.run(_ADD, *(key | dict(zip(names, row, strict=True)) for row in rows))
        if rows:
            tx.run(_COUNT, {**key, "docs": len(lengths), "length": sum(lengths.values())})
        return counted

    def remove(self, tx: Tx, corpus: int, docs: Collection[int]) -> None:
        """Forget documents. This reads the whole corpus, so it is for deletion and erasure."""
        key = {"kind": self.kind, "corpus": corpus}
        for batch in batches(docs):
            gone = tx.execute(_REMOVE.returning(postings.c.doc, postings.c.length), {**key, "docs": batch}).all()
            if lengths := {row.doc: row.length for row in gone}:
                tx.execute(_COUNT, {**key, "docs": -len(lengths), "length": -sum(lengths.values())})

    def drop(self, tx: Tx, corpus: int) -> None:
        for statement in _DROPS:
            tx.execute(statement, {"kind": self.kind, "corpus": corpus})

    def remove_known(self, tx: Tx, corpus: int, doc: int, terms: Collection[int], length: int) -> None:
        """Forget one document without reading its corpus. `terms` and `length` are as `add` counted them."""
        key = {"kind": self.kind, "corpus": corpus}
        for batch in batches(terms):
            tx.execute(_REMOVE_KNOWN, {**key, "terms": batch, "doc": doc})
        tx.execute(_COUNT, {**key, "docs": -1, "length": -length})
        tx.execute(_DROP_EMPTY, key)

    def scores(self, tx: Tx, corpus: int, terms: list[int], *, newest: int | None = None) -> Scores:
        """Each matching document's BM25 score. `newest` limits each term to its latest documents, to bound the cost."""
        return self.ask(tx, corpus, terms, newest=newest)()

    def ask(self, tx: Tx, corpus: int, terms: list[int], *, newest: int | None = None) -> Callable[[], Scores]:
        """Ask for `scores`. Queries that are submitted before the result is called share its round trip."""
        if not terms:
            return Scores  # Calling it gives empty scores.
        key = {"kind": self.kind, "corpus": corpus}
        stats = tx.ask(_STATS, key)
        if tx.dialect.name == "postgresql":
            replies = [tx.ask(_NEWEST_OF_MANY, {**key, "terms": array_of(terms), "limit": newest})]
        elif not newest:
            replies = [tx.ask(_ALL, {**key, "terms": terms})]
        else:
            replies = [tx.ask(_NEWEST, {**key, "term": hashed, "limit": newest}) for hashed in terms]
        return lambda: _bm25(len(terms), stats, replies, newest)


def _bm25(terms: int, stats: Reply, replies: list[Reply], newest: int | None) -> Scores:
    scores = Scores()
    by_term: dict[int, list[Any]] = defaultdict(list)
    for reply in replies:
        for row in reply.rows:
            by_term[row[0]].append(row)
    if not by_term:
        return scores
    docs, total = stats.rows[0]
    mean, rarities = total / docs, []
    for rows in by_term.values():
        holding: float = len(rows)
        if holding == newest:  # assume that the term is as frequent in the older documents
            holding = min(docs, docs * holding / max(docs - rows[-1][1], holding))
        rarities.append(math.log(1 + (docs - holding + 0.5) / (holding + 0.5)))
        weight = rarities[-1] * (_K1 + 1)
        for _, doc, frequency, length in rows:
            gain = weight * frequency / (frequency + _K1 * (1 - _B + _B * length / mean))
            scores[doc] = scores.get(doc, 0) + gain
    scores.full = sum(rarities) + (terms - len(rarities)) * math.log(1 + max(docs - 0.5, 0.5) / 1.5)
    return scores


FACTS = KeywordIndex(1)
HISTORY = KeywordIndex(2)
REPLIES = KeywordIndex(3)
