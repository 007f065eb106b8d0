"""Applying a decision on a pending fact, if what its review read still stands."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from langgraph_memory.errors import ConflictError, InvalidInputError
from langgraph_memory.facts import checks
from langgraph_memory.facts.capture import review
from langgraph_memory.facts.capture.review import StoredReview
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import lifecycle, operations, pins
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.values import Decision, Fact, Review


def stale() -> ConflictError:
    return ConflictError(
        "stale_review", "A fact that this review read has changed, or a new neighbour is active. Review it again."
    )


def subject(given: object) -> tuple[str, str | None]:
    """The fact's id, and the review's if one was given."""
    if isinstance(given, Review):
        return given.fact.id, given.id
    if not isinstance(given, Mapping):
        return checks.fact_id(given), None
    if not (isinstance(given.get("fact"), Mapping) and isinstance(given.get("id"), str)):
        raise InvalidInputError("invalid_review", "Give a Review, its to_dict(), or a pending fact's id.")
    return checks.fact_id(given["fact"].get("id")), given["id"]


def decide(
    services: Services,
    address: ScopeKey,
    request: ChangeRequest,
    id_: str,
    review_id: str | None,
    decision: Decision | None,
    targets: Sequence[str] | None,
) -> Fact:
    """Run `resolve` for a caller. Make a review if there is none, and accept an older one if it is still valid."""

    def once(scope: ScopeTx) -> list[Fact]:
        return operations.once(scope, request, lambda: [resolve(scope, id_, review_id, decision, targets)])

    for _ in range(review.ATTEMPTS):
        try:
            return services.write(address, once, requests=[request])[0][0]
        except ConflictError as error:
            if error.code != "stale_review":
                raise
        if review_id is None and services.read(address, lambda scope: StoredReview.load(scope, id_)) is None:
            review.review(services, address, id_, operation=request.id)
        elif not (found := review.standing(services, address, id_, request.id)) or review_id not in (None, found.id):
            break
    raise stale()


def resolve(
    scope: ScopeTx, id_: str, review_id: str | None, decision: Decision | None, targets: Sequence[str] | None = None
) -> FactRow:
    """Apply a decision to a pending fact. Returns that fact or, if it is a duplicate, the fact that it repeats."""
    record, stored = review.pending(scope, id_), StoredReview.load(scope, id_)
    if review_id is not None and (stored is None or stored.id != review_id):
        raise stale()
    start = len(scope.touched)
    if decision == "reject":
        lifecycle.disable(scope, record, "rejected")
        kept = record
    else:
        read = review.unchanged(scope, stored) if stored else None
        if stored is None or read is None or review.newcomers(scope, record, stored):
            raise stale()
        chosen = decision or review.to_review(record, stored, read).proposal
        if chosen is None:
            raise InvalidInputError(
                "no_proposal",
                "This review has no proposal. Decide: activate, duplicate, supersede, conflict or reject.",
            )
        others = [] if chosen == "activate" else _targets(stored, read, chosen, targets)
        kept = _apply(scope, record, chosen, others, by_date=decision is None)
    scope.save(record, "resolve")
    _update_siblings(scope, record, kept, scope.touched[start:])
    return kept


def _targets(
    stored: StoredReview, read: dict[str, FactRow], decision: str, named: Sequence[str] | None
) -> list[FactRow]:
    """Choose the neighbours that a decision applies to.

    The first of these that is not empty wins: those that the caller named, those labelled with the decision, those
    labelled as a duplicate, replacement or conflict, and a sole neighbour that is uncertain or stands alone.
    """
    labels = {id_: label for id_, (_, label) in stored.read.items()}
    judged = [id_ for id_, label in labels.items() if label not in ("independent", "uncertain")]
    unsure = [id_ for id_, label in labels.items() if label == "uncertain"] or list(labels)
    ids = named or [id_ for id_ in judged if labels[id_] == decision] or judged or (unsure if len(unsure) == 1 else [])
    if not ids or not set(ids) <= read.keys():
        raise InvalidInputError(
            "invalid_target",
            f"To {decision}, say which of the review's neighbours is meant: pass their ids as targets.",
        )
    return [read[id_] for id_ in dict.fromkeys(ids)]


def _apply(scope: ScopeTx, record: FactRow, decision: Decision, others: list[FactRow], by_date: bool) -> FactRow:
    if decision == "duplicate":
        lifecycle.disable(scope, record, "duplicate")
        _absorb(scope, others[0], record)
        lifecycle.support(scope, others[0], record.wording, origin=record.id)
        return others[0]
    if decision == "conflict":
        lifecycle.disable(scope, record, "conflict", others)
        for other in others:
            lifecycle.disable(scope, other, "conflict", [record])
            scope.save(other, "conflict")
        return record
    # Imported history can arrive after what replaced it.
    later = [other for other in others if by_date and lifecycle.find_last_said(scope, other).at > record.valid_from]
    older = [other for other in others if other not in later]
    lifecycle.supersede(scope, record, older)
    if later:
        lifecycle.displace(scope, record, later)
    else:
        lifecycle.activate(scope, record, older)
    return record


def _absorb(scope: ScopeTx, kept: FactRow, duplicate: FactRow) -> None:
    """Give the fact that stays what its duplicate had: the metadata keys that it lacks, a later expiry, and a pin."""
    with suppress(InvalidInputError):  # The two together may be over the limit.
        kept.metadata = checks.metadata(duplicate.metadata | kept.metadata)
    if kept.expires_at is not None:
        kept.expires_at = duplicate.expires_at and max(kept.expires_at, duplicate.expires_at)
    kept.lasting = duplicate.lasting or kept.lasting
    if duplicate.pinned and not kept.pinned:
        kept.pinned = True
        pins.unpin_unless_room(scope, kept)


def _update_siblings(scope: ScopeTx, record: FactRow, kept: FactRow, changed: Sequence[FactRow]) -> None:
    """A turn's facts were judged together, so resolving one must not make the others' reviews stale."""
    for sibling in review.siblings(scope, record) if record.batch else ():
        if not (stored := StoredReview.load(scope, sibling.id)):
            continue
        for other in changed:
            if other.id not in stored.read or stored.read[other.id][0] != other.version - 1:
                continue
            label = stored.read[other.id][1]
            if other.state == "active":
                stored.read[other.id] = other.version, label
            elif label == "independent" or other.reason == "rejected":
                del stored.read[other.id]
            elif other is record and kept is not record:
                stored.read[kept.id] = kept.version, label
                del stored.read[other.id]
            elif label == "supersede" and other.reason == "superseded":
                del stored.read[other.id]
            # Otherwise the sibling repeats or contradicts a fact that has gone, and does need a new review.
        stored.save(scope, sibling.id)
