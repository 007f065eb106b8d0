"""Search. The index suggests wordings; the journal decides which of them may be shown, and supplies the text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from langgraph_memory import search as index
from langgraph_memory.budgets import Payer
from langgraph_memory.concurrency.background import report
from langgraph_memory.db import Database, Tx
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.facts.indexing.vectors import FATAL
from langgraph_memory.facts.search import reranking, timed
from langgraph_memory.facts.search.sifting import Found, Query, ask_to_sift
from langgraph_memory.facts.services import Services, look
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.turns import attributed
from langgraph_memory.facts.values import Hit, Hits, Receipt
from langgraph_memory.search import QueryVector, keywords
from langgraph_memory.search.vectors import pack, unpack

MAX_QUERY = 8_000  # characters; the rest is not read
_PER_TERM = 2_000  # a word that more of a scope's facts than this have counts only for the newest
_RARE = 1.0  # BM25 under this comes from words that most of a scope's facts have
_FEW = 30


class Nearest(NamedTuple):
    """The best facts of some scopes, each with its scope. The search is complete if no vector was missing."""

    found: list[tuple[ScopeTx, Found]]
    is_complete: bool


def search(services: Services, scope: ScopeTx, query: Query) -> Hits:
    """Embed the query and find its hits. `scope` comes from `Services.look`."""
    found, complete = _search(services, [scope], query)
    return Hits(tuple(hit for _, hit in found), degraded=not complete)


def search_scopes(services: Services, own: ScopeKey | None, shared: Sequence[ScopeKey], query: Query) -> Hits:
    """Search a user's scope and shared ones as one. A shared fact's receipt also has `scope`, which is its scope's key.

    The first scope's user and thread pay.
    """
    named: dict[str, ScopeKey] = {}
    for address in filter(None, (own, *shared)):
        named.setdefault(address.key, address)
    scopes = services.db.read(lambda tx: look(tx, named.values()))
    found, complete = _search(services, scopes, replace(query, text=query.text[:MAX_QUERY]))
    hits = (
        hit if address == own else replace(hit, receipt=cast(Receipt, {**hit.receipt, "scope": address.key}))
        for address, hit in found
    )
    return Hits(tuple(hits), degraded=not complete)


def embed_query(services: Services, spec: IndexSpec | None, text: str, payer: Payer) -> tuple[IndexSpec, QueryVector]:
    """Embed a query, outside any transaction. Without `spec`, the one that this process last used is taken."""
    spec = spec or services.vectors.known_spec() or services.vectors.embed(None, [], payer)[0]
    spec, (vector,) = services.vectors.embed(spec, [text], payer, query=True)
    return spec, services.vectors.scanner.query(spec.model, pack(vector))


def with_suggestions(
    services: Services, spec: IndexSpec, vector: QueryVector, addresses: Sequence[ScopeKey], depth: int
) -> QueryVector:
    """If there is an outside store, ask it for each scope's nearest wordings, so that only those are compared.

    Their cosines then come from the journal's vectors, since stores differ in what their scores mean.
    """
    if not spec.is_outside:
        return vector
    numbers = unpack([vector.packed], spec.size)[0].tolist()

    suggested = {}
    has_more = False
    for address in addresses:
        ids = services.vectors.find_nearest(spec, address.key, numbers, depth)
        prefix = spec.prefix(address.key)
        docs = [int(id_.removeprefix(prefix), 16) for id_ in ids if id_.startswith(prefix)]
        # With fewer, the scope is small, or the store has lost or missed rows, as an HNSW index with a filter does.
        # All the scope's vectors in the journal are then compared.
        if len(ids) == depth:
            suggested[index.facts_of(address.key)] = docs
            has_more = True
    return replace(vector, suggested=suggested, has_more=has_more)


def _search(services: Services, scopes: Sequence[ScopeTx], query: Query) -> tuple[list[tuple[ScopeKey, Hit]], bool]:
    """Give the best hits of all the scopes, each with its scope's address, and whether the search was complete."""
    stocked = [scope for scope in scopes if scope.docs]
    if not stocked or not (query.text.strip() or query.periods):
        return [], True
    payer = scopes[0].address.payer()
    spec = stocked[0].spec
    vector = None
    try:
        if query.text.strip():
            spec, vector = embed_query(services, spec, query.text, payer)
    except AgentMemoryError as error:
        if error.code in FATAL:
            raise
        report("search", error, "Search answers by keyword.")
    wider = replace(query, k=max(query.k, reranking.CANDIDATES)) if services.reranker is not None else query
    time = timed.read_time(services, query)
    asked = keywords.telling_terms(time.subject if time else query.text)
    is_complete = True

    def find(wanted: Query) -> list[timed.Scored]:
        nonlocal is_complete
        best = nearest(services, stocked, wanted, spec, vector)
        is_complete &= best.is_complete
        return best.found

    def is_relevant(scored: timed.Scored) -> bool:
        scope, found = scored
        is_near = spec is not None and found.cosine is not None and found.cosine >= spec.floor
        return (
            found.is_timely
            or is_near
            or (
                found.keyword > (_RARE if scope.docs > _FEW else 0)
                and not asked.isdisjoint(keywords.telling_terms(found.record.wording.embedded))
            )
        )

    hits: list[tuple[ScopeKey, Hit]] = []
    ranked = timed.search_by_time(services, stocked, wider, time, find, is_relevant) if time else find(wider)
    for scope, found in _without_repeats(ranked):
        fact = found.record.to_fact()
        hit = Hit(fact, found.score, fact.receipt, is_relevant((scope, found)))
        if hit.relevant or not found.record.is_words:  # Beside extracted facts, weak matches in chatter are no help.
            hits.append((scope.address, hit))
    if services.reranker is not None and (time is None or time.subject):
        hits = _reranked(services, payer, query.text, hits)
    return hits[: query.k], is_complete


def _without_repeats(ranked: Sequence[timed.Scored]) -> Iterator[timed.Scored]:
    """Of a fact and the user's words that it came from, keep the one that matches better."""
    words_won: dict[str, bool] = {}
    for scope, found in ranked:
        record = found.record
        words = record.id if record.is_words else record.words
        if words is None or words_won.setdefault(words, record.is_words) == record.is_words:
            yield scope, found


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
    services: Services, looked: Sequence[ScopeTx], query: Query, spec: IndexSpec | None, vector: QueryVector | None
) -> Nearest:
    """Find the best `k` facts that may be shown, in scopes whose rows were just read.

    An outside store is asked for more rows until enough of them qualify.
    """
    # Hits are whole facts, and their sentences' vectors do not improve the ranking.
    vector = vector and vector.without_sentences()
    terms = keywords.query_terms(query.text)
    addresses = [scope.address for scope in looked]
    corpora = [index.facts_of(address.key) for address in addresses]

    def ask(tx: Tx) -> list[Callable[[Database], list[Found]]]:
        matches = index.ask(tx, corpora, terms, vector, per_term=_PER_TERM)()
        scores = matches.scores(spec.unrelated if spec else 0)
        return [ask_to_sift(ScopeTx(tx, scope.address, scope.row), query, matches, scores) for scope in looked]

    behind = [scope for scope in looked if vector and not _catch_up(services, scope)]
    depth = query.pool + query.pool // 4
    while True:
        try:
            if spec and vector:
                vector = with_suggestions(services, spec, vector, addresses, depth)
        except AgentMemoryError as error:
            report("search", error, "Search answers by keyword.")
            vector = None
        answers = zip(looked, services.db.read(ask), strict=True)
        found = [(scope, best) for scope, answer in answers for best in answer(services.db)]
        found = sorted(found, key=lambda pair: -pair[1].score)[: query.k]
        if not (vector and vector.has_more) or sum(best.cosine is not None for _, best in found) == query.k:
            return Nearest(found, vector is not None and not behind)
        depth *= 4


def _catch_up(services: Services, scope: ScopeTx) -> bool:
    """Do a batch of a scope's queued work, if it has any, and say whether none is left."""
    if not scope.queued:
        return True
    services.catch_up(scope.address, step="search")
    return not services.look(scope.address).queued
