"""Search. The indexes suggest wordings; the journal decides which of them may be shown, and supplies the text."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from sqlalchemy import Row, bindparam, func, select

from langgraph_memory.background import report
from langgraph_memory.budgets import Payer
from langgraph_memory.db import Tx, batches, keywords
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.db.schema.recall import spans
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.facts import checks
from langgraph_memory.facts.indexing.packing import cosines, unpack
from langgraph_memory.facts.indexing.vectors import FATAL, IndexSpec, cosine, store_errors
from langgraph_memory.facts.search import ranking, reranking
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.briefs import IS_USABLE, NOT_EXPIRED
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import FIND, HERE, RECORDS, ScopeKey, ScopeTx
from langgraph_memory.facts.turns import attributed
from langgraph_memory.facts.values import Hit, Hits, Receipt, Scalar
from langgraph_memory.index import Vector
from langgraph_memory.waiting import within

MAX_QUERY = 8_000  # characters; the rest is not read
_POOL = 100
_ANCHORS = 40  # the best of each kind, whose neighbouring turns are read too
_PER_TERM = 2_000  # in a large scope, a word that more facts than this have counts only for the newest
_RARE = 1.0  # BM25 under this comes from words that most of a scope's facts have
_FEW = 30

_ITS = (facts.c.id == wordings.c.fact, wordings.c.doc.in_(bindparam("docs", expanding=True)))
_WHOLE = RECORDS.where(*_ITS)
_ASKS = wordings.c.text.contains("?") | wordings.c.text.contains("？")
_CANDIDATE = wordings.c.spoken, wordings.c.speaker, wordings.c.at, func.length(wordings.c.text), _ASKS
_LIGHT = select(wordings.c.doc, *_CANDIDATE).where(wordings.c.scope == HERE, facts.c.scope == HERE, *_ITS)
_USABLE = _LIGHT.where(*IS_USABLE)
_VECTORS = select(spans.c.doc, spans.c.vector).where(
    spans.c.scope == HERE, spans.c.doc.in_(bindparam("docs", expanding=True)), spans.c.vector.is_not(None)
)
_FILTERED = _USABLE.add_columns(facts.c.metadata)
_HELD = _LIGHT.add_columns(facts.c.metadata, facts.c.gaps, facts.c.id, facts.c.version).where(
    wordings.c.indexed,
    facts.c.valid_from <= bindparam("at"),
    (facts.c.state == "active") | (facts.c.ended_at > bindparam("at")),
    NOT_EXPIRED,
)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    k: int
    filters: Mapping[str, list[Scalar]] = field(default_factory=dict)
    as_of: int | None = None


@dataclass(slots=True)
class Found:
    """The best facts for a query, with scores by wording number.

    Attributes:
        dense: The cosines from the vector index.
        keyword: The BM25 scores.
        docs: How many wordings the scope has had.
        complete: False if the vector index could not be asked, or lags behind the journal.
    """

    records: list[FactRow]
    scores: dict[int, float]
    dense: dict[int, float]
    keyword: keywords.Scores
    docs: int
    complete: bool


def search(services: Services, scope: ScopeTx, spec: IndexSpec | None, query: Query) -> Hits:
    """Embed the query and find its hits. `scope` and `spec` come from `Services.look`."""
    found, complete = _search(services, [scope], spec, query)
    return Hits(tuple(hit for _, hit in found), degraded=not complete)


def search_scopes(services: Services, own: ScopeKey | None, shared: Sequence[ScopeKey], query: Query) -> Hits:
    """Search a user's scope and shared ones as one. A shared fact's receipt also has `scope`, which is its scope's key.

    The first scope's user and thread pay.
    """
    named: dict[str, ScopeKey] = {}
    for address in filter(None, (own, *shared)):
        named.setdefault(address.key, address)
    scopes, spec = services.db.read(lambda tx: look(tx, named.values()))
    found, complete = _search(services, scopes, spec, replace(query, text=query.text[:MAX_QUERY]))
    hits = (
        hit if address == own else replace(hit, receipt=cast(Receipt, {**hit.receipt, "scope": address.key}))
        for address, hit in found
    )
    return Hits(tuple(hits), degraded=not complete)


def look(tx: Tx, addresses: Iterable[ScopeKey]) -> tuple[list[ScopeTx], IndexSpec | None]:
    """Read these scopes' rows and the index's spec, in one round trip."""
    asked = [(address, tx.execute(FIND, {"key": address.key})) for address in addresses]
    spec = IndexSpec.read(tx)
    return [ScopeTx(tx, address, result.first()) for address, result in asked], spec


def embed(services: Services, spec: IndexSpec | None, text: str, payer: Payer) -> tuple[IndexSpec, Vector]:
    spec = spec or services.vectors.embed(None, [], payer)[0]
    spec, (vector,) = services.vectors.embed(spec, [text], payer, query=True)
    services.vectors.open(spec)
    return spec, vector


def _search(
    services: Services, scopes: Sequence[ScopeTx], spec: IndexSpec | None, query: Query
) -> tuple[list[tuple[ScopeKey, Hit]], bool]:
    """Give the best hits of all the scopes, each with its scope's address, and whether the search was complete."""
    stocked = [scope for scope in scopes if scope.docs]
    if not stocked or not query.text.strip():
        return [], True
    payer, vector = scopes[0].address.payer(), None
    try:
        spec, vector = embed(services, spec, query.text, payer)
    except AgentMemoryError as error:
        if error.code in FATAL:
            raise
        report("search", error, "Search answers by keyword.")
    wider = replace(query, k=max(query.k, reranking.CANDIDATES)) if services.reranker is not None else query
    asked, complete = ranking.telling_terms(query.text), True
    hits: list[tuple[ScopeKey, Hit]] = []
    for scope in stocked:
        found = nearest(services, scope.address, wider, spec, vector, scope)
        complete &= found.complete
        for record in found.records:
            doc, fact = record.wording.doc, record.to_fact()
            near = spec.closeness(found.dense[doc]) if spec and doc in found.dense else 0
            relevant = (spec is not None and found.dense.get(doc, -1) >= spec.floor) or (
                found.keyword.get(doc, 0) > (_RARE if found.docs > _FEW else 0)
                and not asked.isdisjoint(ranking.telling_terms(record.wording.embedded))
            )
            # A scope's own scores are relative to its best hit, so several scopes need a scale that they share.
            score = ranking.strength(near, found.keyword.share(doc)) if stocked[1:] else found.scores[doc]
            hits.append((scope.address, Hit(fact, score, fact.receipt, relevant)))
    hits = sorted(hits, key=lambda pair: -pair[1].score)[: wider.k]
    if services.reranker is not None:
        hits = _reranked(services, payer, query.text, hits)
    return hits[: query.k], complete


def _reranked(
    services: Services, payer: Payer, text: str, hits: list[tuple[ScopeKey, Hit]]
) -> list[tuple[ScopeKey, Hit]]:
    """Reorder the first hits. The scores stay in their places, so that they still fall from first to last."""
    first = [hit for _, hit in hits[: reranking.CANDIDATES]]
    prior = [hit.score for hit in first] if all(hit.fact.speaker for hit in first) else None
    order = reranking.rerank(
        services, payer, text, [attributed(hit.fact.text, hit.fact.speaker) for hit in first], prior
    )
    places = dict.fromkeys([*(order or ()), *range(len(hits))])
    return [(hits[at][0], replace(hits[at][1], score=was.score)) for at, (_, was) in zip(places, hits, strict=True)]


def nearest(
    services: Services,
    address: ScopeKey,
    query: Query,
    spec: IndexSpec | None,
    vector: Vector | None,
    looked: ScopeTx | None = None,
) -> Found:
    """Find the best `k` facts that may be shown. The index is asked for more rows until enough of them qualify.

    `looked` is the scope as it was just read, which saves waiting for its row.
    """
    pool = max(_POOL, 2 * query.k)
    depth, caught_up = pool + pool // 4, False
    dense: dict[int, float] = {}

    def rank(tx: Tx) -> tuple[Found, bool]:
        again = tx.execute(FIND, {"key": address.key})
        found, enough = _rank(ScopeTx(tx, address, looked.row if looked else again.first()), query, dense, pool)
        found.complete = not ScopeTx(tx, address, again.first()).queued if looked else found.complete
        return found, enough

    while True:
        dense, deeper = {}, False
        if spec and vector:
            try:
                dense, deeper = dense_scores(services, address, spec, vector, depth)
            except AgentMemoryError as error:
                report("search", error, "Search answers by keyword.")
                vector = None
        found, enough = services.db.read(rank)
        if vector and not found.complete and not caught_up:
            caught_up = True
            services.index(address, step="search")
        elif deeper and not enough:
            depth *= 4
        else:
            found.complete &= vector is not None
            return found


def keyword_scores(scope: ScopeTx, terms: list[int], per_term: int = _PER_TERM) -> keywords.Scores:
    return keywords.FACTS.scores(scope.tx, scope.id, terms, newest=per_term if scope.docs > 2 * per_term else None)


def dense_scores(
    services: Services, address: ScopeKey, spec: IndexSpec, vector: Vector, depth: int
) -> tuple[dict[int, float], bool]:
    """Give the cosine of each of the nearest wordings, and whether the index may have more rows."""
    store, prefix = services.vectors.open(spec), spec.prefix(address.key)
    seconds = services.vectors.embedder.patience.query if store.remote else None
    with store_errors():
        rows = within(seconds, lambda: store.nearest(spec.scope(address.key), vector, depth))
    ours = [(int(id_[24:], 16), score, intact) for id_, _, score, intact in rows if id_[:24] == prefix]
    scores = {doc: score for doc, score, intact in ours if intact}
    if any(map(math.isnan, scores.values())):
        scores = services.read(address, lambda scope: _cosines(scope, spec, vector, list(scores)))
    if altered := [doc for doc, _, _ in ours if doc not in scores]:
        # Someone wrote over these rows, so their scores mean nothing. Make them again from the journal's text.
        held = services.read(address, lambda scope: scope.wordings(wordings.c.doc.in_(altered), wordings.c.indexed))
        if held:
            _, fresh = services.vectors.embed(spec, [wording.embedded for wording in held], address.payer())
            scores |= {wording.doc: cosine(vector, each) for wording, each in zip(held, fresh, strict=True)}
    return scores, len(rows) == depth


def _cosines(scope: ScopeTx, spec: IndexSpec, vector: Vector, docs: list[int]) -> dict[int, float]:
    """Score wordings by their spans' vectors, for a store that gives them in order but whose scores are not cosines."""
    rows = [row for batch in batches(docs) for row in scope.run(_VECTORS, docs=batch)]
    found = cosines(unpack([row.vector for row in rows], len(vector)), vector)
    known = dict(sorted(zip((row.doc for row in rows), found, strict=True), key=lambda pair: pair[1]))
    # A wording whose spans have no vectors yet keeps the store's order, below the level that counts as relevant.
    return {doc: known.get(doc, spec.floor - 0.01 - 0.2 * place / len(docs)) for place, doc in enumerate(docs)}


def _rank(scope: ScopeTx, query: Query, dense: dict[int, float], pool: int) -> tuple[Found, bool]:
    by_meaning = _showable(scope, query, set(dense))  # It shares a round trip with the keywords.
    keyword = keyword_scores(scope, keywords.query_terms(query.text))
    candidates, checked = by_meaning(), set(dense)

    def admit(docs: Iterable[int]) -> None:
        fresh = set(docs) - checked
        checked.update(fresh)
        candidates.update(_showable(scope, query, fresh)())

    by_keyword = sorted(keyword, key=keyword.__getitem__, reverse=True)
    reached = pool
    admit(by_keyword[:reached])
    while reached < len(by_keyword) and sum(doc in candidates for doc in by_keyword[:reached]) < pool:
        reached *= 4
        admit(by_keyword[:reached])
    by_keyword = [doc for doc in by_keyword[:reached] if doc in candidates][:pool]
    by_dense = [doc for doc in ranking.best_first(dense) if doc in candidates][:pool]
    anchors = [doc for doc in by_dense[:_ANCHORS] + by_keyword[:_ANCHORS] if candidates[doc].spoken]
    anchors = anchors if ranking.is_dialogue(candidates) else []
    around = {doc + step for doc in anchors for step in range(-ranking.REACH, ranking.REACH + 1)}
    admit(around)
    candidates = {doc: candidates[doc] for doc in {*by_dense, *by_keyword, *around} if doc in candidates}
    dense = {doc: dense[doc] for doc in by_dense}
    scores = ranking.fuse(query.text, candidates, dense, {doc: keyword[doc] for doc in candidates if doc in keyword})
    best = ranking.best_first(scores)[: query.k]
    records = {record.wording.doc: record for batch in batches(best) for record in scope.records(_WHOLE, docs=batch)}
    found = Found([records[doc] for doc in best], scores, dense, keyword, scope.docs, not scope.queued)
    return found, len(by_dense) == pool


def _showable(scope: ScopeTx, query: Query, docs: set[int]) -> Callable[[], dict[int, ranking.Candidate]]:
    """Ask which of these wordings may be shown. The answer comes with the next one that is read."""
    statement = _HELD if query.as_of is not None else _FILTERED if query.filters else _USABLE
    at = scope.now if query.as_of is None else query.as_of
    asked = [scope.tx.execute(statement, {"here": scope.id, "docs": batch, "at": at}) for batch in batches(docs)]

    def answer() -> dict[int, ranking.Candidate]:
        rows: list[Any] = [row for each in asked for row in (each.plain() if statement is _USABLE else each.all())]
        if query.filters:
            rows = [row for row in rows if checks.passes(row.metadata, query.filters)]
        if query.as_of is not None:
            rows = list(filter(_held_at(scope, rows, at), rows))
        return {row[0]: ranking.Candidate._make(row[1:6]) for row in rows}

    return answer


def _held_at(scope: ScopeTx, rows: list[Row[Any]], at: int) -> Callable[[Row[Any]], bool]:
    """A test of whether a row's fact was switched on at that time, and had that wording."""
    then: dict[str, int] = {}
    for batch in batches({row.id for row in rows if row.version > 1}):
        for wording in scope.wordings(wordings.c.fact.in_(batch), wordings.c.indexed):
            # Each correction has one wording in the indexes. The first wording holds from the fact's own start.
            if wording.fact not in then or wording.at <= at:
                then[wording.fact] = wording.doc
    return lambda row: then.get(row.id, row.doc) == row.doc and not any(a <= at < b for a, b in row.gaps or ())
