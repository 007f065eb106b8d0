"""Keyword search: BM25 over our own postings. Terms meet SQL nowhere else.

FTS5 and Postgres's text search have no statistics per scope, split Chinese differently, and parse queries as syntax.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Integer,
    Select,
    Text,
    bindparam,
    cast,
    func,
    select,
    text,
    true,
)

from langgraph_memory.arrays import Array, np
from langgraph_memory.db import Tx, batches, upsert
from langgraph_memory.db.schema.core import corpora, new_stamp, postings
from langgraph_memory.db.sql import array_of, pack_rows
from langgraph_memory.search.corpora import Corpus, Selector

Terms = Counter[int]

_K1 = 1.2
_B = 0.75
_NO_WORDS = Counter({0: 1})  # With this, every indexed document has a posting.

_COLUMNS = ("term", "corpus", "doc", "frequency", "length")
_COUNT = upsert(corpora, add=["docs", "length"], replace=["stamp"])
_ADD = upsert(postings)
# On Postgres each statement has a cost of its own, so this adds many postings at once.
_ADD_MANY = text(
    "INSERT INTO lgm_postings (kind, corpus, term, doc, frequency, length) "
    "SELECT CAST(:kind AS int), CAST(:corpus AS bigint), * FROM unnest(CAST(:term AS bigint[]), "
    "CAST(:doc AS bigint[]), CAST(:frequency AS int[]), CAST(:length AS int[])) ON CONFLICT DO NOTHING"
)


class Postings(NamedTuple):
    """The postings of a query's terms, in order of term, with what each adds to its document's BM25 score.

    Attributes:
        rarity: The inverse document frequency of each of the query's terms. One that no document has counts as if
            one document had it.
        docs: How many documents the corpora have.
    """

    term: Array
    corpus: Array
    doc: Array
    gain: Array
    rarity: dict[int, float]
    docs: int


class _Read(NamedTuple):
    """One corpus's postings as rows of `_COLUMNS`, its number of documents, and their total length."""

    rows: Array
    docs: int
    length: int


def add(tx: Tx, kind: int, corpus: int, documents: Mapping[int, Terms], *, name: str | None = None) -> None:
    """Index documents, by number, that are not indexed yet. The caller holds the lock that guards their text."""
    if not documents:
        return
    key = {"kind": kind, "corpus": corpus}
    rows = []
    total = 0
    for doc, terms in documents.items():
        terms = terms or _NO_WORDS
        length = terms.total()
        total += length
        rows += [(term, doc, frequency, length) for term, frequency in terms.items()]
    names = ("term", "doc", "frequency", "length")
    if tx.dialect.name == "postgresql":
        for batch in batches(rows, 20_000):
            hashes, *others = zip(*batch, strict=True)
            arrays = map(array_of, [_key_terms(tx, hashes), *others])
            tx.run(_ADD_MANY, key | dict(zip(names, arrays, strict=True)))
    else:
        tx.run(_ADD, *(key | dict(zip(names, row, strict=True)) for row in rows))
    tx.run(_COUNT, {**key, "docs": len(documents), "length": total, "name": name, "stamp": new_stamp()})


def _key_terms(tx: Tx, terms: Sequence[int]) -> Sequence[int]:
    """The terms as they are stored. The column's type sees to that, except in the arrays that Postgres is sent."""
    return [*map(tx.keyring.key_number, terms)] if tx.keyring else terms


def _ask_size(tx: Tx, corpus: Corpus) -> Callable[[], tuple[int, int]]:
    """Ask for the number of a corpus's documents, and their total length."""
    reply = tx.ask(_size_query(corpus.selector, tx.dialect.name), corpus.params)
    return lambda: (int(reply.rows[0][0] or 0), int(reply.rows[0][1] or 0))


def ask(tx: Tx, corpora: Sequence[Corpus], terms: Sequence[int], per_term: int | None) -> Callable[[], Postings]:
    """Ask for these terms' postings. `per_term` limits each term to its latest documents, to bound the cost."""
    ask_corpus = _ask_postgres if tx.dialect.name == "postgresql" else _ask_corpus
    asked = [ask_corpus(tx, corpus, terms, per_term) for corpus in corpora]
    return lambda: _weigh([answer() for answer in asked], terms, per_term)


def select_holders_of_rare(kind: int, corpus: ColumnElement[int], most: int, longest: int) -> Select[Any]:
    """Build a query for the documents, of at most `longest` terms, that have a term which at most `most` have.

    Its parameters come from `name_terms`.
    """
    rare = postings.alias("rare").c
    counted = select(rare.term).where(
        rare.kind == kind, rare.corpus == corpus, rare.term.in_(bindparam("terms", expanding=True))
    )
    held = postings.c
    has_rare = held.term.in_(counted.group_by(rare.term).having(func.count() <= most))
    return select(held.doc).where(held.kind == kind, held.corpus == corpus, has_rare, held.length <= longest)


def name_terms(terms: Iterable[int]) -> dict[str, list[int]]:
    return {"terms": sorted(terms)}


def _ask_corpus(tx: Tx, corpus: Corpus, terms: Sequence[int], per_term: int | None) -> Callable[[], _Read]:
    size = _ask_size(tx, corpus)
    params = corpus.params
    if per_term:
        params["limit"] = per_term
    query = _query_for_term(corpus.selector, bool(per_term))
    replies = [tx.ask(query, {**params, "term": term}) for term in terms]

    def read() -> _Read:
        values = chain.from_iterable(chain.from_iterable(reply.rows for reply in replies))
        return _Read(np.fromiter(values, np.int64).reshape(-1, len(_COLUMNS)), *size())

    return read


def _ask_postgres(tx: Tx, corpus: Corpus, terms: Sequence[int], per_term: int | None) -> Callable[[], _Read]:
    """Like `_ask_corpus`, in one statement that returns one row."""
    keyed = _key_terms(tx, terms)
    params = {**corpus.params, "terms": array_of(keyed), "limit": per_term}
    reply = tx.ask(_query_for_terms(corpus.selector, bool(per_term)), params)

    def read() -> _Read:
        docs, length, packed = reply.rows[0]
        rows = np.frombuffer(packed or b"", ">i8").astype(np.int64).reshape(-1, len(_COLUMNS))
        if tx.keyring:
            plain = dict(zip(keyed, terms, strict=True))
            rows[:, 0] = [plain[term] for term in rows[:, 0].tolist()]
        return _Read(rows, int(docs or 0), int(length or 0))

    return read


@cache
def _size_query(selector: Selector, dialect: str) -> Select[Any, Any]:
    return select(func.sum(corpora.c.docs), func.sum(corpora.c.length)).where(selector.rows_of(corpora, dialect))


@cache
def _query_for_term(selector: Selector, is_limited: bool) -> Select[Any]:
    query = select(*postings.c[_COLUMNS]).where(
        selector.rows_of(postings, "sqlite"), postings.c.term == bindparam("term")
    )
    if is_limited:
        return query.order_by(postings.c.doc.desc()).limit(bindparam("limit"))
    return query


@cache
def _query_for_terms(selector: Selector, is_limited: bool) -> Select[*tuple[Any, ...]]:
    # The inner SELECTs hide the parameters from Postgres's planner, so that it keeps one plan. Otherwise it plans
    # every call anew, which takes longer than running the query.
    terms = select(cast(bindparam("terms", type_=Text), ARRAY(BigInteger))).scalar_subquery()
    asked = func.unnest(terms).table_valued("term").render_derived("asked")
    query = select(*postings.c[_COLUMNS]).where(
        selector.rows_of(postings, "postgresql"), postings.c.term == asked.c.term
    )
    if is_limited:
        query = query.order_by(postings.c.doc.desc()).limit(select(cast(bindparam("limit"), Integer)).scalar_subquery())
    else:
        query = query.offset(0)  # This keeps the planner from merging the subquery, so each term is one index lookup.
    found = query.lateral("found")
    packed = select(pack_rows(*map(func.int8send, found.c))).select_from(asked.join(found, true()))
    return _size_query(selector, "postgresql").add_columns(packed.scalar_subquery())


def _weigh(found: Sequence[_Read], terms: Sequence[int], per_term: int | None) -> Postings:
    docs = sum(read.docs for read in found)
    holders = dict.fromkeys(terms, 0.0)
    for read in found:
        for term, count in _count_holders(read, per_term).items():
            holders[term] += count
    rarity = {term: _rarity(count or 1, docs) for term, count in holders.items()}
    rows = np.concatenate([np.zeros((0, len(_COLUMNS)), np.int64), *(read.rows for read in found)])
    # In one order, a document's gains add up to the same score whichever way the database gave them.
    term, corpus, doc, frequency, length = rows[rows[:, 0].argsort(kind="stable")].T
    ordered = sorted(rarity)
    weight = np.array([rarity[term] for term in ordered])[np.array(ordered, np.int64).searchsorted(term)]
    relative_length = length * (docs / (sum(read.length for read in found) or 1))
    gain = weight * (_K1 + 1) * frequency / (frequency + _K1 * (1 - _B + _B * relative_length))
    return Postings(term, corpus, doc, gain, rarity, docs)


def _count_holders(read: _Read, per_term: int | None) -> dict[int, float]:
    """Count the documents that have each term. One that reached the limit is taken to be as frequent in older ones."""
    terms = read.rows[:, 0]
    counts: dict[int, float] = dict(Counter(terms.tolist()))
    for term, count in counts.items():
        if count == per_term:
            oldest = int(read.rows[terms == term, 2].min())
            counts[term] = read.docs * count / max(read.docs - oldest, count)
    return counts


def _rarity(holders: float, docs: int) -> float:
    return math.log(1 + (max(docs - holders, 0) + 0.5) / (holders + 0.5))
