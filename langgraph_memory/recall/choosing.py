"""Choosing what comes with a user's message: the profile, the facts that bear on it, and excerpts of messages."""

from dataclasses import dataclass, field

from langgraph_memory.background import report
from langgraph_memory.context.history import search
from langgraph_memory.context.prompt import lines
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import ExcerptRef, fact_refs
from langgraph_memory.db import Tx
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.facts.indexing.backfill import divide_some
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.facts.recovery import recover
from langgraph_memory.facts.search import query, reranking
from langgraph_memory.facts.services import look
from langgraph_memory.facts.storage.transaction import ScopeTx
from langgraph_memory.recall import excerpts, matches, profile, replies
from langgraph_memory.recall.candidates import MATCHES, Candidate, Pool, Probe
from langgraph_memory.recall.request import Request
from langgraph_memory.recall.selection import Selection
from langgraph_memory.recall.values import Need, Recalled, Sources

_LEFT_OUT = 5
_PATIENCE = 0.25  # the seconds that a turn waits for an index that is behind


@dataclass
class _Gathered:
    pool: Pool
    messages: list[excerpts.Found] = field(default_factory=list)


def choose(session: Session, sources: Sources, need: Need) -> Recalled:
    """Give the lines to add for one request. A failure is an event, and the turn goes on without what failed."""
    if not session.settings.recall.tokens:
        return Recalled()
    request = Request.of(need)
    try:
        gathered = _gather(session, sources, need, request)
    except AgentMemoryError as error:
        report("recall", error, "Nothing was recalled.")
        return Recalled()
    policy, count = session.settings.recall, session.counter.text
    selection = Selection(gathered.pool, need, count, session.branch.thread.name)
    budget = need.tokens - count(lines.PREAMBLE) - 5

    def left() -> int:
        return budget - selection.tokens()

    earlier = [ref for supply in need.shown for ref in supply.get("profile", ())]
    held = {ref["id"] for ref in earlier}
    share = need.profile_tokens - sum(count(line) + 1 for line in lines.fact_lines(session, earlier) if line)
    profile.add_pinned(selection)
    selection.correct_earlier_lines(budget)
    is_whole = profile.add_all(selection, min(share - selection.tokens(profile=True), left()))
    if not is_whole and policy.profile:
        profile.add_vital(selection, min(share * 2 // 3 - selection.tokens(profile=True), left()))
        if held:  # a full profile must not keep out an allergy that was mentioned since, in another thread
            since = max((each.order for each in gathered.pool.candidates if each.fact.id in held), default=(0, 0))
            profile.add_vital(selection, min(need.profile_tokens // 4, left()), since=since)

    scores = matches.ranked(gathered.pool, request) if policy.k != 0 else {}
    best = _reranked(sources, request, list(scores), matches.good_enough(scores, request))
    quoted, tokens = _quote(session, sources, gathered.messages, request, left() // (2 if best else 1))
    budget -= tokens
    own = {ref["id"] for ref in quoted if "thread" not in ref}
    best = [each for each in best if not (each.fact.spoken and own & {*each.fact.message_ids})]
    reserved = 0 if is_whole else max(min(share - selection.tokens(profile=True), left()) // 3, 0)
    matches.add(selection, best, request, left() - reserved, policy.k)
    if not is_whole and policy.profile:
        profile.add_lasting(selection, min(share - selection.tokens(profile=True), left()))
    passed = selection.passed_over(scores)[:_LEFT_OUT]
    return Recalled(selection.refs(profile=True), selection.refs(profile=False), quoted, [*passed])


def _gather(session: Session, sources: Sources, need: Need, request: Request) -> _Gathered:
    """Ask the embedder and the vector index, and then read all the rest in one transaction."""
    db, policy = session.branch.db, session.settings.recall
    named = {each.address.key: each for each in (*sources.shared, *filter(None, [sources.own]))}
    scopes = db.read(lambda tx: look(tx, [each.address for each in named.values()]))
    found = [(each, scope) for each, scope in zip(named.values(), scopes, strict=True) if scope.row]
    for each, scope in found:
        _catch_up(each, scope, with_replies=each is sources.own and policy.threads)
    spec = found[0][1].spec if found else None
    probe = Probe(request.text, request.terms, spec, None)
    if request.text and policy.k != 0 and (stocked := [each for each, scope in found if scope.docs]):
        services, payer = stocked[0].services, (sources.own or stocked[0]).address.payer()
        try:
            spec, vector = query.embed_query(services, spec, sources.redact(request.text), payer)
            vector = query.with_suggestions(services, spec, vector, [each.address for each in stocked], 4 * MATCHES)
            probe = probe._replace(spec=spec, vector=vector)
        except AgentMemoryError as error:
            report("recall", error, "Recall goes by keyword.")
    searches_thread = excerpts.has_left(session) and bool(request.text or need.goals)
    if searches_thread:
        search.catch_up(db, excerpts.own_stretch(session))
    in_view = [ref["id"] for ref in fact_refs(list(need.shown))]

    def read(tx: Tx) -> _Gathered:
        gathered = _Gathered(Pool(probe))
        if searches_thread:
            gathered.messages += excerpts.of_this_thread(tx, session, need, request)
        for each, looked in found:
            scope, is_own = ScopeTx(tx, each.address, looked.row), each is sources.own
            wants_replies = is_own and request.text and policy.threads and policy.passages
            scores = excerpts.ask_replies(scope, request) if wants_replies else None
            if scope.docs:
                gathered.pool.read(scope, in_view, shared=not is_own)
            if scores:
                gathered.messages += excerpts.of_other_threads(scope, session, need, request, gathered.pool, scores())
        return gathered

    gathered = db.read(read)
    gathered.pool.compare()
    return gathered


def _catch_up(source: Receipts, scope: ScopeTx, *, with_replies: bool) -> None:
    """Do a bounded part of what a scope's indexes lack, and leave the rest to the background."""
    services, address = source.services, source.address

    def finish() -> None:
        while not services.closing and divide_some(services.db, address):
            pass
        while with_replies and not services.closing and services.read(address, replies.is_behind):
            replies.catch_up(source)
        services.index_later(address)

    if scope.undivided:
        divide_some(services.db, address)
    if with_replies and replies.is_behind(scope):
        replies.catch_up(source)
    if scope.undivided or (with_replies and scope.row and scope.docs - scope.answered > replies.BATCH):
        services.background.submit(f"recall:{address.key}", "index", finish, unless_busy=True)
    elif scope.queued:
        services.index_later(address, patience=_PATIENCE if services.vectors.embedder.answering else 0)
    recover(services, scope)


def _reranked(sources: Sources, request: Request, ranked: list[Candidate], good: list[Candidate]) -> list[Candidate]:
    """Let the reranker say which candidates take the places of the good ones. Its scores have no known scale."""
    source = sources.own or next(iter(sources.shared), None)
    if not good or source is None or source.services.reranker is None:
        return good
    some = ranked[: reranking.CANDIDATES]
    texts = [" ".join(part.text for part in matches.excerpt(each, request)) for each in some]
    order = reranking.rerank(source.services, source.address.payer(), sources.redact(request.text), texts)
    return good if order is None else [some[place] for place in order[: len(good)]]


def _quote(
    session: Session, sources: Sources, found: list[excerpts.Found], request: Request, room: int
) -> tuple[list[ExcerptRef], int]:
    """Give as many excerpts as may be shown and fit in `room`, oldest first, and their tokens."""
    here = session.branch.thread.name
    quotes = [session.validity.quote(each.elsewhere[0] if each.elsewhere else here, each.item) for each in found]
    found = [each for each, is_gone in zip(found, session.validity.withdrawn(quotes), strict=True) if not is_gone]
    found.sort(key=lambda each: bool(each.elsewhere) != request.asks_assistant)
    refs = [excerpts.reference(each, request, sources.redact) for each in found]
    chosen: list[tuple[tuple[float, int], ExcerptRef]] = []
    tokens = session.counter.text(lines.HISTORY_WRAPPING)
    for each, ref, line in zip(found, refs, lines.excerpt_lines(session, refs), strict=True):
        cost = session.counter.text(line or "") + 1
        if line and tokens + cost <= room and len(chosen) < session.settings.recall.passages:
            chosen.append(((each.item.at or 0, each.item.depth), ref))
            tokens += cost
    return [ref for _, ref in sorted(chosen, key=lambda pair: pair[0])], tokens if chosen else 0
