"""Search. The indexes suggest wordings; the journal decides which of them may be shown, and supplies the text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from sqlalchemy import bindparam, select

from langgraph_memory.background import report
from langgraph_memory.budgets import Payer
from langgraph_memory.db import Tx, batches, keywords
from langgraph_memory.db.schema.facts import queue, wordings
from langgraph_memory.db.schema.recall import spans
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.facts.indexing.packing import cosines, unpack
from langgraph_memory.facts.indexing.vectors import FATAL, IndexSpec, cosine, store_errors
from langgraph_memory.facts.search import ranking, reranking
from langgraph_memory.facts.search.sifting import Found, Query, sift
from langgraph_memory.facts.services import Services, look
from langgraph_memory.facts.storage.transaction import HERE, ScopeKey, ScopeTx
from langgraph_memory.facts.turns import attributed
from langgraph_memory.facts.values import Hit, Hits, Receipt
from langgraph_memory.index import Store, Vector
from langgraph_memory.index.stores.base import Match
from langgraph_memory.waiting import within

MAX_QUERY = 8_000  # characters; the rest is not read
_PER_TERM = 2_000  # in a large scope, a word that more facts than this have counts only for the newest
_RARE = 1.0  # BM25 under this comes from words that most of a scope's facts have
_FEW = 30

_QUEUED = select(queue.c.doc).where(queue.c.scope == HERE).limit(1)
_VECTORS = select(spans.c.doc, spans.c.vector).where(
    spans.c.scope == HERE, spans.c.doc.in_(bindparam("docs", expanding=True)), spans.c.vector.is_not(None)
)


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
    depth, caught_up = query.pool + query.pool // 4, False
    dense: dict[int, float] = {}
    keyword: keywords.Scores | None = None
    terms = keywords.query_terms(query.text)

    def ask_both_indexes(store: Store, name: str, vector: Vector, tx: Tx) -> tuple[list[Match], keywords.Scores]:
        asked = ask_keywords(ScopeTx(tx, address, looked.row if looked else None), terms)
        return store.nearest(name, vector, depth), asked()

    def rank(tx: Tx) -> tuple[Found, bool]:
        scope = ScopeTx(tx, address, looked.row) if looked else ScopeTx.find(tx, address)
        queued = tx.ask(_QUEUED, {"here": scope.id})
        scores = ask_keywords(scope, terms)() if keyword is None else keyword
        found, enough = sift(scope, query, dense, scores)
        found.complete = not queued.rows
        return found, enough

    while True:
        dense, keyword, deeper = {}, None, False
        if spec and vector:
            try:
                if looked and services.vectors.store.in_journal:  # The two indexes can then share a round trip.
                    with store_errors():
                        work = partial(ask_both_indexes, services.vectors.open(spec), spec.scope(address.key), vector)
                        rows, keyword = services.db.read(work)
                else:
                    rows = _nearest_rows(services, address, spec, vector, depth)
                dense, deeper = _scored(services, address, spec, vector, rows), len(rows) == depth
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


def ask_keywords(scope: ScopeTx, terms: list[int], per_term: int = _PER_TERM) -> Callable[[], keywords.Scores]:
    return keywords.FACTS.ask(scope.tx, scope.id, terms, newest=per_term if scope.docs > 2 * per_term else None)


def dense_scores(
    services: Services, address: ScopeKey, spec: IndexSpec, vector: Vector, depth: int
) -> dict[int, float]:
    """Give the cosine of each of the nearest wordings."""
    return _scored(services, address, spec, vector, _nearest_rows(services, address, spec, vector, depth))


def _nearest_rows(services: Services, address: ScopeKey, spec: IndexSpec, vector: Vector, depth: int) -> list[Match]:
    store = services.vectors.open(spec)
    seconds = services.vectors.embedder.patience.query if store.remote else None
    with store_errors():
        return within(seconds, lambda: store.nearest(spec.scope(address.key), vector, depth))


def _scored(
    services: Services, address: ScopeKey, spec: IndexSpec, vector: Vector, rows: list[Match]
) -> dict[int, float]:
    prefix = spec.prefix(address.key)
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
    return scores


def _cosines(scope: ScopeTx, spec: IndexSpec, vector: Vector, docs: list[int]) -> dict[int, float]:
    """Score wordings by their spans' vectors, for a store that gives them in order but whose scores are not cosines."""
    rows = [row for batch in batches(docs) for row in scope.run(_VECTORS, docs=batch)]
    found = cosines(unpack([row.vector for row in rows], len(vector)), vector)
    known = dict(sorted(zip((row.doc for row in rows), found, strict=True), key=lambda pair: pair[1]))
    # A wording whose spans have no vectors yet keeps the store's order, below the level that counts as relevant.
    return {doc: known.get(doc, spec.floor - 0.01 - 0.2 * place / len(docs)) for place, doc in enumerate(docs)}
