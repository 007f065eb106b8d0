"""Choosing what comes with a user's message: the profile, the facts that bear on it, and excerpts of messages."""

from dataclasses import replace

from langgraph_memory.concurrency.background import report
from langgraph_memory.context.prompt import lines
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import FactRef
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.facts.indexing.backfill import label_some
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.facts.recovery import recover
from langgraph_memory.facts.search import query, reranking
from langgraph_memory.facts.search.profile import HEADING_TOKENS
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import ScopeTx
from langgraph_memory.labelling import judge_request
from langgraph_memory.masking import is_redacting
from langgraph_memory.recall import excerpts, replies
from langgraph_memory.recall.gathering import Gathered, Gathering
from langgraph_memory.recall.ranking import ScoredEntry
from langgraph_memory.recall.request import RecallRequest
from langgraph_memory.recall.selection import Selection
from langgraph_memory.recall.showing import InView
from langgraph_memory.recall.values import Need, Recalled, Sources
from langgraph_memory.search import QueryVector
from langgraph_memory.search.vectors import unpack

_PATIENCE = 0.25  # the seconds that a turn waits for an index that is behind
_TODAY_TOKENS = 12
_BEFORE_TIMELY = 5  # matches
_SUGGESTIONS = 128  # that an outside store is asked for


def choose(session: Session, sources: Sources, need: Need) -> Recalled:
    """Return the lines to add for one request. A failure is an event, and the turn goes on without what failed."""
    if not session.settings.recall.tokens:
        return Recalled()
    in_view = InView(need, session.branch.thread.name)
    try:
        request, gathered = _gather(session, sources, need, in_view)
    except AgentMemoryError as error:
        report("recall", error, "Nothing was recalled.")
        return Recalled()
    # The application's own code may be slow. If some runs from here on, the facts are checked again afterwards.
    if not (is_redacting() or (sources.first and sources.first.services.reranker is not None)):
        session.validity.note_usable(gathered.texts.values())
    selection = Selection(gathered, request, in_view, session.counter.text)
    room = need.tokens - session.counter.text(lines.PREAMBLE) - _TODAY_TOKENS - 5
    good = _rerank(sources, request, gathered, selection.matches, selection.find_good())
    timing = gathered.timing
    good = _order_with_timely(request, good, timing.put_first(good)) if timing else good
    selection.leave_plans_to_recall(good)
    profile = _choose_profile(session, need, selection, room)
    room -= selection.count_block(profile, lines.PROFILE_WRAPPING)

    quoted, tokens = excerpts.quote(session, sources, gathered.messages, request, room // 2 if good else room)
    in_view.note_excerpts(ref["id"] for ref in quoted if "thread" not in ref)
    room -= tokens
    replaced = timing.choose_replaced(gathered.ranker, good, room // 2) if timing else []
    room -= sum(session.counter.text(line) + 1 for line in lines.fact_lines(session, replaced) if line)
    facts = _choose_facts(session, selection, good, room)
    if timing:
        facts = timing.arrange([*replaced, *facts], profile, gathered.entries)
    return Recalled(profile, facts, quoted, [*selection.find_left_out()])


def _order_with_timely(request: RecallRequest, good: list[ScoredEntry], timely: list[ScoredEntry]) -> list[ScoredEntry]:
    """Advice for "my upcoming trip" needs its best matches more than it needs all that is coming up."""
    if request.looks_back:
        return timely
    best = {match.entry.place for match in good[:_BEFORE_TIMELY]}
    return sorted(timely, key=lambda match: match.entry.place not in best)


def _choose_profile(session: Session, need: Need, selection: Selection, room: int) -> list[FactRef]:
    room -= HEADING_TOKENS
    earlier = [ref for supply in need.shown for ref in supply.get("profile", ())]
    if not earlier:
        return selection.choose_profile(room, room)
    left = need.profile_tokens - sum(session.counter.text(line) for line in lines.fact_lines(session, earlier) if line)
    # A full profile must not keep out an allergy that was mentioned since, in another thread.
    return selection.choose_profile(min(left - HEADING_TOKENS, room), min(max(left, need.profile_tokens // 4), room))


def _choose_facts(session: Session, selection: Selection, good: list[ScoredEntry], room: int) -> list[FactRef]:
    allowed = room - session.counter.text(lines.FACTS_WRAPPING)
    while True:
        facts = selection.choose_facts(good, allowed, session.settings.recall.k)
        taken = selection.count_block(facts, lines.FACTS_WRAPPING)
        if taken <= room or not facts:
            return facts
        allowed = min(allowed * room // taken, allowed * 9 // 10) - 1
        selection.start_again()


def _gather(session: Session, sources: Sources, need: Need, in_view: InView) -> tuple[RecallRequest, Gathered]:
    """Embed the request, and then read all the rest in one transaction."""
    request, spec, vector = _embed(session, sources, RecallRequest.of(need))
    if excerpts.searches_thread(session, need, request):
        excerpts.index_thread(session, need)
    gathering = Gathering(session, sources, need, request, spec, vector, in_view)

    def wants_replies(source: Receipts) -> bool:
        return source is sources.own and session.settings.recall.threads

    def is_ready(source: Receipts, scope: ScopeTx) -> bool:
        return not (scope.undivided or scope.queued or (wants_replies(source) and replies.is_behind(scope)))

    gathered = session.branch.db.read(lambda tx: gathering.read(tx, is_ready))
    while gathered is None:
        for source, scope in gathering.scopes:
            _catch_up(source, scope, with_replies=wants_replies(source))
        if spec is None:  # These may have been the first texts to be embedded.
            gathering.request, gathering.spec, gathering.vector = _embed(session, sources, request)
        gathered = session.branch.db.read(lambda tx: gathering.read(tx, lambda source, scope: True))
    gathered.read_texts()
    for source, scope in gathering.scopes:
        recover(source.services, scope)
    return gathering.request, gathered


def _embed(
    session: Session, sources: Sources, request: RecallRequest
) -> tuple[RecallRequest, IndexSpec | None, QueryVector | None]:
    """Return the request with its intent, and its vector if there is anything to compare that with."""
    if not request.text:
        return request, None, None
    spec = vector = meaning = None
    if (source := sources.first) and session.settings.recall.k != 0:
        services = source.services
        try:
            if spec := services.vectors.known_spec():
                spec, vector = query.embed_query(services, spec, sources.redact(request.text), source.address.payer())
                if services.vectors.is_default_model(spec):
                    meaning = unpack([vector.packed], spec.size)[0]
                addresses = [each.address for each in sources.distinct]
                vector = query.with_suggestions(services, spec, vector, addresses, _SUGGESTIONS)
        except AgentMemoryError as error:
            vector = None
            report("recall", error, "Recall goes by keyword.")
    return replace(request, intent=judge_request(request.text, encode=lambda text: meaning)), spec, vector


def _catch_up(source: Receipts, scope: ScopeTx, *, with_replies: bool) -> None:
    """Do a bounded part of what a scope's indexes lack, and leave the rest to the background."""
    services = source.services
    address = source.address

    def finish() -> None:
        while not services.closing and label_some(services.indexer, address):
            pass
        while with_replies and not services.closing and services.read(address, replies.is_behind):
            replies.catch_up(source)
        services.index_later(address)

    if scope.undivided:
        label_some(services.indexer, address)
    if with_replies and replies.is_behind(scope):
        replies.catch_up(source)
    if scope.undivided or (with_replies and scope.docs - scope.answered > replies.BATCH):
        services.background.submit(f"recall:{address.key}", "index", finish, unless_busy=True)
    elif scope.queued:
        services.index_later(address, patience=_PATIENCE if services.vectors.embedder.answering else 0)


def _rerank(
    sources: Sources, request: RecallRequest, gathered: Gathered, ranked: list[ScoredEntry], good: list[ScoredEntry]
) -> list[ScoredEntry]:
    """Let the reranker say which matches take the places of the good ones. Its scores have no known scale."""
    source = sources.first
    if not good or source is None or source.services.reranker is None:
        return good
    candidates = [match for match in ranked if match.entry.place in gathered.texts][: reranking.CANDIDATES]
    texts = []
    for match in candidates:
        sentences = map(match.entry.sentence, sorted(set(gathered.ranker.choose_excerpt(match))))
        spans = [[sentence.start, sentence.stop] for sentence in sentences]
        texts.append(lines.cut_masked(gathered.texts[match.entry.place].text, spans))
    order = reranking.rerank(source.services, source.address.payer(), sources.redact(request.text), texts)
    return good if order is None else [candidates[place] for place in order[: len(good)]]
