"""Reviewing pending facts against their neighbours, and journaling what was found.

A fact's *neighbours* are the usable facts most like it. Its *siblings* are the pending facts of the same extraction.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field

from sqlalchemy import bindparam, select

from langgraph_memory.db import upsert
from langgraph_memory.db.schema.facts import facts, queue, reviews
from langgraph_memory.errors import ConflictError
from langgraph_memory.facts.capture import judging
from langgraph_memory.facts.indexing.indexer import Prepared
from langgraph_memory.facts.search import ranking
from langgraph_memory.facts.search.query import Query, nearest
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import lifecycle
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import CURRENT, HERE, ScopeKey, ScopeTx
from langgraph_memory.facts.values import Label, Neighbour, Review
from langgraph_memory.ids import digest

NEIGHBOURS = 8
ATTEMPTS = 12
_PER_CALL = 50

_GET = select(reviews.c.data).where(reviews.c.scope == HERE, reviews.c.fact == bindparam("id"))
_PUT = upsert(reviews, replace=["data"])
_ACTIVE = CURRENT.where(facts.c.state == "active")
_NEWCOMERS = _ACTIVE.where(facts.c.activated > bindparam("epoch"))
_RECENT = (
    _ACTIVE.where(facts.c.expires_at.is_(None) | (facts.c.expires_at > bindparam("now")))
    .order_by(facts.c.seq.desc())
    .limit(NEIGHBOURS)
)
_UNINDEXED = _RECENT.where(facts.c.doc.in_(select(queue.c.doc).where(queue.c.scope == HERE)))


@dataclass
class StoredReview:
    """A review as it is journaled. It is deleted when its fact changes.

    Attributes:
        epoch: The scope's count of changes when the neighbours were found. Facts that became active later are unread.
        read: The version and label of each neighbour, by id.
    """

    id: str
    epoch: int
    read: dict[str, tuple[int, Label]] = field(default_factory=dict)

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
    return scope.where(facts.c.state == "pending", facts.c.batch == record.batch) if record.batch else [record]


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
    labelled = tuple(Neighbour(read[id_].to_fact(), label) for id_, (_, label) in stored.read.items())
    # A fact cannot repeat or replace a sibling that is still pending, so that label counts as uncertain for now.
    labels = [
        "uncertain" if each.fact.state == "pending" and each.label != "independent" else each.label for each in labelled
    ]
    return Review(stored.id, record.to_fact(), labelled, judging.propose(labels))


def standing(services: Services, address: ScopeKey, id_: str, operation: str | None = None) -> Review | None:
    """A fact's journaled review, unless something that it read has changed or a new neighbour has become active."""

    def load(scope: ScopeTx) -> tuple[FactRow, StoredReview, Review, set[str], int] | None:
        record, stored = pending(scope, id_), StoredReview.load(scope, id_)
        read = unchanged(scope, stored) if stored else None
        if stored is None or read is None:
            return None
        return record, stored, to_review(record, stored, read), newcomers(scope, record, stored), scope.epoch

    if not (loaded := services.read(address, load)):
        return None
    record, stored, review, new, epoch = loaded
    if not new:
        return review
    if any(other.id in new for other in _neighbours(services, address, [record], None, operation)[0]):
        return None

    def advance(scope: ScopeTx) -> None:
        if (current := StoredReview.load(scope, id_)) and current.id == stored.id:
            current.epoch = max(current.epoch, epoch)
            current.save(scope, id_)

    services.write(address, advance, create=False)
    return review


def review(
    services: Services,
    address: ScopeKey,
    id_: str,
    *,
    prepared: Prepared | None = None,
    operation: str | None = None,
    before_call: Callable[[], object] = lambda: None,
) -> Review:
    """Give a fact's stored review if it is still valid, or make a new one. One call also reviews its siblings."""
    if found := standing(services, address, id_, operation):
        return found

    def gather(scope: ScopeTx) -> tuple[int, list[FactRow], list[FactRow]]:
        family = siblings(scope, pending(scope, id_))

        def due(record: FactRow) -> bool:
            stored = StoredReview.load(scope, record.id)
            return not stored or unchanged(scope, stored) is None or bool(newcomers(scope, record, stored))

        ordered = sorted(family, key=lambda record: record.id != id_)
        return scope.epoch, family, [record for record in ordered if record.id == id_ or due(record)][:_PER_CALL]

    epoch, family, records = services.read(address, gather)
    before_call()
    pairs = []
    labels: dict[tuple[str, str], Label] = {}
    for record, others in zip(records, _neighbours(services, address, records, prepared, operation), strict=True):
        if same := [other for other in others if other.wording.digest == record.wording.digest][:1]:
            labels[record.id, same[0].id] = "duplicate"
        pairs.append((record, same or [*others, *_closest_siblings(record, family)]))
    asked = [(record, others) for record, others in pairs if others and (record.id, others[0].id) not in labels]
    if asked and (model := services.backends.review_model):
        request, names = judging.review_request(asked)
        before_call()
        reply = model.ask("review", judging.REVIEW_PROMPT, request, address.payer(operation))
        labels = judging.read_labels(reply, names) | labels
    made = []
    for record, others in pairs:
        read = {other.id: (other.version, labels.get((record.id, other.id), "uncertain")) for other in others}
        made.append(StoredReview(digest(record.id, record.version, read), epoch, read))

    def journal(scope: ScopeTx) -> None:
        now = scope.get_many(record.id for record in records)
        for record, stored in zip(records, made, strict=True):
            if record.id in now and now[record.id].version == record.version:
                stored.save(scope, record.id)
        pending(scope, id_)

    services.write(address, journal, create=False)
    return to_review(records[0], made[0], {other.id: other for other in pairs[0][1]})


def _closest_siblings(record: FactRow, family: Sequence[FactRow]) -> list[FactRow]:
    """Give the siblings most like `record`. Only earlier ones count, so that each pair is judged once."""
    return _by_shared_words(record, [other for other in family if other.seq < record.seq])[:NEIGHBOURS]


def _by_shared_words(record: FactRow, others: Sequence[FactRow]) -> list[FactRow]:
    own = ranking.telling_terms(record.wording.text)
    return sorted(others, key=lambda other: -len(own & ranking.telling_terms(other.wording.text)))


def _neighbours(
    services: Services, address: ScopeKey, records: Sequence[FactRow], prepared: Prepared | None, operation: str | None
) -> list[list[FactRow]]:
    """For each fact, the usable ones that are nearest by rank, or are too new for the index to tell."""
    recent = services.read(address, lambda scope: scope.records(_RECENT.limit(NEIGHBOURS + 1), now=scope.now))
    if len(recent) <= NEIGHBOURS:
        return [_by_shared_words(record, recent) for record in records]
    texts = [record.wording.embedded for record in records]
    if prepared is None or not (prepared.error or all(text in prepared.vectors for text in texts)):
        with services.indexer.preparing(services.look(address)[1], texts, address.payer(operation)) as prepared:
            return _neighbours(services, address, records, prepared, operation)
    spec = services.look(address)[1]
    found = []
    for record, text in zip(records, texts, strict=True):
        # The queue is read before the search, so a fact that is indexed in between is found by one of the two.
        exact, unindexed = services.read(
            address,
            lambda scope: (lifecycle.identical(scope, record.wording), scope.records(_UNINDEXED, now=scope.now)),  # noqa: B023
        )
        near = nearest(services, address, Query(text, NEIGHBOURS), spec, prepared.vectors.get(text))
        found.append(_distinct([*exact[:1], *near.records, *unindexed, *(() if near.dense else recent[:NEIGHBOURS])]))
    return found


def _distinct(records: Collection[FactRow]) -> list[FactRow]:
    return list({record.id: record for record in records}.values())
