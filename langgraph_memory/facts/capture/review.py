"""Reviewing pending facts against their neighbours, and journaling what was found.

A fact's *neighbours* are the usable facts most like it. Its *siblings* are the pending facts of the same extraction.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice

from sqlalchemy import bindparam, select

from langgraph_memory.budgets import Payer
from langgraph_memory.db import upsert
from langgraph_memory.db.schema.facts import NOT_WORDS, facts, queue, reviews
from langgraph_memory.db.schema.recall import IS_LASTING
from langgraph_memory.db.schema.recall import labels as labelled
from langgraph_memory.errors import ConflictError
from langgraph_memory.facts.capture import judging
from langgraph_memory.facts.capture.doubting import Statement, is_plausible
from langgraph_memory.facts.search.query import nearest
from langgraph_memory.facts.search.sifting import Query
from langgraph_memory.facts.services import Services, raise_if_fatal
from langgraph_memory.facts.storage import lifecycle
from langgraph_memory.facts.storage.analysis import Prepared
from langgraph_memory.facts.storage.records import UNSUPPORTED, FactRow
from langgraph_memory.facts.storage.transaction import CURRENT, HERE, ScopeKey, ScopeTx
from langgraph_memory.facts.values import Label, Neighbour, Review
from langgraph_memory.ids import digest
from langgraph_memory.labelling import Subject, What
from langgraph_memory.labelling.languages import guess_language
from langgraph_memory.search.keywords import telling_terms
from langgraph_memory.tokens import count_text

ATTEMPTS = 12
_PER_CALL = 50
_MOST_RECENT = 200
_MOST_INSTRUCTIONS = 40

_GET = select(reviews.c.data).where(reviews.c.scope == HERE, reviews.c.fact == bindparam("id"))
_PUT = upsert(reviews, replace=["data"])
_ACTIVE = CURRENT.where(facts.c.state == "active", NOT_WORDS)
_SIBLINGS = CURRENT.where(facts.c.state == "pending", facts.c.batch == bindparam("batch")).order_by(facts.c.seq)
_NEWCOMERS = _ACTIVE.where(facts.c.activated > bindparam("epoch"))
_RECENT = (
    _ACTIVE.where(facts.c.expires_at.is_(None) | (facts.c.expires_at > bindparam("now")))
    .order_by(facts.c.seq.desc())
    .limit(bindparam("count"))
)
_OF_KIND = select(labelled.c.doc).where(labelled.c.scope == HERE, IS_LASTING, labelled.c.kind == int(What.INSTRUCTION))
_INSTRUCTIONS = _RECENT.where(facts.c.doc.in_(_OF_KIND))
_UNINDEXED = _RECENT.where(facts.c.doc.in_(select(queue.c.doc).where(queue.c.scope == HERE)))


@dataclass
class StoredReview:
    """A review as it is journaled. It is deleted when its fact changes.

    Attributes:
        epoch: The scope's count of changes when the neighbours were found. Facts that became active later are unread.
        read: The version and label of each neighbour, by id.
        implausible: The neighbours whose labels our own signals do not bear out.
    """

    id: str
    epoch: int
    read: dict[str, tuple[int, Label]] = field(default_factory=dict)
    implausible: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, scope: ScopeTx, id_: str) -> "StoredReview | None":
        return next((cls(**row.data) for row in scope.run(_GET, id=id_)), None)

    def save(self, scope: ScopeTx, id_: str) -> None:
        scope.tx.execute(_PUT, {"scope": scope.id, "fact": id_, "data": asdict(self)})


def pending(scope: ScopeTx, id_: str) -> FactRow:
    record = scope.need(id_)
    if record.state != "pending":
        raise ConflictError(
            "not_pending", f"Fact {id_} is {record.state}. Only a pending fact is reviewed or resolved."
        )
    return record


def siblings(scope: ScopeTx, record: FactRow) -> list[FactRow]:
    """Give the pending facts of the same extraction, including `record`."""
    return scope.records(_SIBLINGS, batch=record.batch) if record.batch else [record]


def unchanged(scope: ScopeTx, stored: StoredReview) -> dict[str, FactRow] | None:
    """The neighbours that a review read, if they are all as it read them."""
    now = scope.get_many(stored.read)
    same = all(
        id_ in now and now[id_].version == version and (now[id_].state == "pending" or now[id_].usable(scope.now))
        for id_, (version, _) in stored.read.items()
    )
    return now if same else None


def newcomers(scope: ScopeTx, record: FactRow, stored: StoredReview) -> set[str]:
    """Facts that have become usable since a review, and that it knows nothing of."""
    found = scope.records(_NEWCOMERS, epoch=stored.epoch) if scope.epoch > stored.epoch else []
    return {
        other.id
        for other in found
        if other.usable(scope.now) and other.id not in stored.read
        if not (record.batch and other.batch == record.batch and other.wording.version == 1)
    }


def to_review(record: FactRow, stored: StoredReview, read: dict[str, FactRow]) -> Review:
    neighbours = tuple(Neighbour(read[id_].to_fact(), label) for id_, (_, label) in stored.read.items())
    # A fact cannot repeat or replace a sibling that is still pending, so that label counts as uncertain for now.
    telling = [neighbour for neighbour in neighbours if neighbour.label != "independent"]
    labels = ["uncertain" if neighbour.fact.state == "pending" else neighbour.label for neighbour in telling]
    return Review(stored.id, record.to_fact(), neighbours, judging.propose(labels))


def _stands(scope: ScopeTx, record: FactRow) -> tuple[Review, StoredReview, set[str]] | None:
    """Give a fact's journaled review, unless something that it read has changed, with the facts that are new to it."""
    stored = StoredReview.load(scope, record.id)
    read = unchanged(scope, stored) if stored else None
    if stored is None or read is None:
        return None
    return to_review(record, stored, read), stored, newcomers(scope, record, stored)


def current(scope: ScopeTx, id_: str) -> Review | None:
    """Give a pending fact's journaled review, if it can be resolved as it stands."""
    record = scope.get(id_)
    found = _stands(scope, record) if record and record.state == "pending" else None
    return found[0] if found and not found[2] else None


def standing(services: Services, address: ScopeKey, id_: str, operation: str | None = None) -> Review | None:
    """A fact's journaled review, unless something that it read has changed or a new neighbour has become active."""
    gathered = services.read(address, lambda scope: _gather(scope, id_, services.extraction.neighbours))
    return _still_good(services, address, gathered, None, operation)


def review(services: Services, address: ScopeKey, id_: str, *, operation: str | None = None) -> Review:
    """Give a fact's stored review if it is still valid, or make and store a new one."""
    made = draft(services, address, id_, None, operation)

    def journal(scope: ScopeTx) -> None:
        made.store(scope)
        pending(scope, id_)

    if made.made:
        services.write(address, journal, create=False)
    return made.review


@dataclass(frozen=True, slots=True)
class Draft:
    """A fact's review, with the reviews that were `made` for it and its siblings and are not stored yet."""

    review: Review
    made: Sequence[tuple[FactRow, StoredReview]] = ()

    def store(self, scope: ScopeTx) -> None:
        now = scope.get_many(record.id for record, _ in self.made)
        for record, stored in self.made:
            if record.id in now and now[record.id].version == record.version:
                stored.save(scope, record.id)


@dataclass(slots=True)
class _Gathered:
    """All that a review reads from the journal before it searches.

    Attributes:
        due: The fact, and then those of its `family` of siblings that need a review too.
        recent: The newest usable facts. Those in another language are sought among them.
        instructions: The user's standing instructions.
        unindexed: The newest usable facts that the vector index does not have yet.
        exact: For each fact that is due, a usable fact with the same text, if there is one.
        looked: The scope as it was read.
    """

    looked: ScopeTx
    epoch: int
    due: list[FactRow]
    stands: tuple[Review, StoredReview, set[str]] | None
    family: list[FactRow] = field(default_factory=list)
    recent: list[FactRow] = field(default_factory=list)
    instructions: list[FactRow] = field(default_factory=list)
    unindexed: list[FactRow] = field(default_factory=list)
    exact: dict[str, list[FactRow]] = field(default_factory=dict)


def _gather(scope: ScopeTx, id_: str, count: int) -> _Gathered:
    record = pending(scope, id_)
    found = _Gathered(scope, scope.epoch, [record], _stands(scope, record))
    if found.stands and not found.stands[2]:
        return found
    found.family = [other for other in siblings(scope, record) if other.reason != UNSUPPORTED]
    others = ((other, _stands(scope, other)) for other in found.family if other.id != id_)
    found.due += islice((other for other, stands in others if not stands or stands[2]), _PER_CALL - 1)
    found.recent = scope.records(_RECENT, now=scope.now, count=_MOST_RECENT)
    if len(found.recent) > count:
        found.instructions = scope.records(_INSTRUCTIONS, now=scope.now, count=_MOST_INSTRUCTIONS)
        # The queue is read before the search, so a fact that is indexed in between is found by one of the two.
        found.unindexed = scope.records(_UNINDEXED, now=scope.now, count=count)
        found.exact = {each.id: lifecycle.identical(scope, each.wording)[:1] for each in found.due}
    return found


def _still_good(
    services: Services, address: ScopeKey, gathered: _Gathered, prepared: Prepared | None, operation: str | None
) -> Review | None:
    if not gathered.stands:
        return None
    found, stored, new = gathered.stands
    if not new:
        return found
    nearest_now = _neighbours(services, address, gathered, gathered.due[:1], prepared, operation)[0]
    if any(other.id in new for other in nearest_now):
        return None

    def advance(scope: ScopeTx) -> None:
        if (latest := StoredReview.load(scope, found.fact.id)) and latest.id == stored.id:
            latest.epoch = max(latest.epoch, gathered.epoch)
            latest.save(scope, found.fact.id)

    services.write(address, advance, create=False)
    return found


def draft(
    services: Services,
    address: ScopeKey,
    id_: str,
    prepared: Prepared | None,
    operation: str | None,
    between_calls: Callable[[], object] = lambda: None,
) -> Draft:
    """Give a fact's stored review if it is still valid, or make a new one. One call also reviews its siblings."""
    count = services.extraction.neighbours
    gathered = services.read(address, lambda scope: _gather(scope, id_, count))
    if found := _still_good(services, address, gathered, prepared, operation):
        return Draft(found)
    records, pairs = gathered.due, []
    labels: dict[tuple[str, str], Label] = {}
    for record, others in zip(
        records, _neighbours(services, address, gathered, records, prepared, operation), strict=True
    ):
        if same := [other for other in others if other.wording.digest == record.wording.digest][:1]:
            labels[record.id, same[0].id] = "duplicate"
        # Only earlier siblings count, so that each pair is judged once.
        earlier = _by_shared_words(record, [other for other in gathered.family if other.seq < record.seq])
        pairs.append((record, same or [*others, *earlier[:count]]))
    asked = [(record, other) for record, others in pairs for other in others if (record.id, other.id) not in labels]
    labels |= _label(services, asked, address.payer(operation), between_calls)
    made = []
    for record, others in pairs:
        read = {other.id: (other.version, labels.get((record.id, other.id), "uncertain")) for other in others}
        disputed = _find_implausible(record, others, read, partial(services.are_alike, address.payer(operation)))
        made.append((record, StoredReview(digest(record.id, record.version, read), gathered.epoch, read, disputed)))
    return Draft(to_review(*made[0], {other.id: other for other in pairs[0][1]}), made)


def _find_implausible(
    record: FactRow,
    others: Sequence[FactRow],
    read: dict[str, tuple[int, Label]],
    are_alike: Callable[[str, str], bool],
) -> list[str]:
    new = Statement.of(record)
    judged = ((other, read[other.id][1]) for other in others if read[other.id][1] != "independent")
    return [other.id for other, label in judged if not is_plausible(label, new, Statement.of(other), are_alike)]


def _label(
    services: Services, pairs: Sequence[tuple[FactRow, FactRow]], payer: Payer, between_calls: Callable[[], object]
) -> dict[tuple[str, str], Label]:
    """Have the model label these pairs, in as many calls as its window needs."""
    model, policy = services.backends.review_model, services.extraction
    labels: dict[tuple[str, str], Label] = {}
    if model is None or not pairs:
        return labels
    system = "\n\n".join(filter(None, (judging.REVIEW_PROMPT, policy.review_instructions)))
    room = judging.enough(judging.room(model.window, count_text(system)), "review")
    with services.redacting():
        requests = judging.review_requests(pairs, room)
    for request, names in requests:
        if labels:
            between_calls()
        found = judging.read_labels(model.ask("review", system, request, payer, policy.timeout), names)
        labels = found | labels
    return labels


def _by_shared_words(record: FactRow, others: Sequence[FactRow]) -> list[FactRow]:
    own = telling_terms(record.wording.text)
    return sorted(others, key=lambda other: -len(own & telling_terms(other.wording.text)))


def _neighbours(
    services: Services,
    address: ScopeKey,
    gathered: _Gathered,
    records: Sequence[FactRow],
    prepared: Prepared | None,
    operation: str | None,
) -> list[list[FactRow]]:
    """For each fact, the usable ones that are nearest by rank, or are too new for the index to tell."""
    count, recent = services.extraction.neighbours, gathered.recent
    if len(recent) <= count:
        return [_by_shared_words(record, recent) for record in records]
    texts = [record.wording.embedded for record in records]
    if prepared is None or not (prepared.error or all(text in prepared.vectors for text in texts)):
        prepared = services.indexer.prepare(
            gathered.looked.spec, [record.wording for record in records], address.payer(operation)
        )
        raise_if_fatal(prepared)
    found = []
    for record, text in zip(records, texts, strict=True):
        vector = None
        if prepared.spec and text in prepared.vectors:
            vector = services.vectors.scanner.query(prepared.spec.model, prepared.vectors[text])
        query = Query(text, count, facts_only=True)
        near = [best for _, best in nearest(services, [gathered.looked], query, prepared.spec, vector).found]
        others = [*gathered.exact[record.id], *(best.record for best in near), *gathered.unindexed]
        others += _find_kindred(record, gathered, count)
        if all(best.cosine is None for best in near):
            others += recent[:count]
        found.append(list({other.id: other for other in others}.values()))
    return found


def _find_kindred(record: FactRow, gathered: _Gathered, count: int) -> list[FactRow]:
    """Return what a search may miss: the facts in other languages that are most like it, and standing instructions."""
    new = Statement.of(record)
    foreign = [other for other in gathered.recent if guess_language(other.wording.text) != new.language]

    def rate(other: FactRow) -> tuple[bool, bool]:
        old = Statement.of(other)
        return bool(new.subjects & old.subjects), old.what == new.what

    is_instruction = new.what == What.INSTRUCTION or bool(new.subjects & (Subject.LANGUAGE | Subject.STYLE))
    return [*sorted(foreign, key=rate, reverse=True)[:count], *(gathered.instructions if is_instruction else ())]
