"""How facts come to hold, are displaced, lose their sources and come back."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import bindparam, or_

from langgraph_memory.db import batches
from langgraph_memory.db.schema.facts import captures, facts, wordings
from langgraph_memory.errors import ConflictError
from langgraph_memory.facts.storage import context, echoes, excising, operations, pins
from langgraph_memory.facts.storage.records import EXTRACTED, FactRow, Wording, text_digest
from langgraph_memory.facts.storage.transaction import CURRENT, RECORDS, ScopeTx
from langgraph_memory.facts.values import Source
from langgraph_memory.labelling import Flag, Frame, label_message
from langgraph_memory.search.keywords import content_terms

FORGOTTEN = "forgotten"
"""The reason of a fact that the user asked to forget. It keeps out the facts that it replaced, even once revoked."""

_TOPIC = CURRENT.where(facts.c.topic == bindparam("topic"), facts.c.id != bindparam("id"))
_HOLDER = _TOPIC.where(facts.c.state == "active", facts.c.ended_at.is_(None))  # the last, which may be scheduled
_CHAIN = _TOPIC.where(or_(facts.c.state == "active", facts.c.reason == "superseded")).limit(1)
_EARLIER = _CHAIN.where(facts.c.valid_from <= bindparam("at")).order_by(facts.c.valid_from.desc(), facts.c.seq.desc())
_LATER = _CHAIN.where(facts.c.valid_from > bindparam("at")).order_by(facts.c.valid_from, facts.c.seq)
_SAME = RECORDS.where(
    wordings.c.digest == bindparam("digest"), facts.c.id == wordings.c.fact, facts.c.doc == wordings.c.doc
)


def create(scope: ScopeTx, record: FactRow) -> FactRow:
    """Store a new fact."""
    scope.refuse_revoked(record.wording.cited)
    record.wording.at = record.valid_from
    scope.add_wording(record, record.wording)
    if record.state == "active":
        activate(scope, record)
    scope.save(record, "add")
    return record


def identical(scope: ScopeTx, wording: Wording, *, or_pending: bool = False, or_words: bool = False) -> list[FactRow]:
    """Usable facts with the same text and speaker, newest first."""
    found = scope.records(_SAME, digest=text_digest(wording.text, wording.speaker))
    found = [record for record in found if record.usable(scope.now) or (or_pending and record.state == "pending")]
    return sorted((record for record in found if or_words or not record.is_words), key=lambda record: -record.seq)


def set_aside(scope: ScopeTx, words: FactRow) -> None:
    """Stop showing kept words, for good."""
    scope.unindex([words.wording.doc])
    words.state = "disabled"
    words.reason = EXTRACTED
    scope.save(words, "set_state")


def _extend_decision(scope: ScopeTx, record: FactRow) -> None:
    """What is decided of a fact also holds for the words that it came from, and for those of its duplicates.

    The reverse is true too, since a person who sees the words in the profile does not see the facts behind them.
    """
    if record.is_words:
        for fact in _find_drawn(scope, record) if record.state == "active" else ():
            if fact.yields_to_words:
                _retire(scope, fact, "manual")
                scope.save(fact, "set_state")
        return
    merged = scope.wordings(wordings.c.fact == record.id, wordings.c.origin.is_not(None)) if record.version > 1 else []
    drawn = [record, *scope.get_many(str(wording.origin) for wording in merged).values()]
    for words in scope.get_many(fact.words for fact in drawn if fact.words).values():
        if words.state == "active":
            _cut_out(scope, words, next(fact for fact in drawn if fact.words == words.id))


def _cut_out(scope: ScopeTx, words: FactRow, record: FactRow) -> None:
    """Keep only the other statements of a sentence: "I live in Leeds and I'm allergic to nuts" makes two."""
    rest = excising.find_rest_beside(record.wording.text, words.wording.text)
    if not rest:
        set_aside(scope, words)
        return
    lost = content_terms(words.wording.text) - content_terms(rest)
    for other in _find_drawn(scope, words):
        if other.id != record.id and lost & content_terms(other.wording.text):  # The rest cannot stand in for it.
            other.words = words.words if words.words != words.id else None
            scope.store(other)
    scope.unindex([words.wording.doc])
    wording = replace(words.wording, text=rest)
    if any(Flag.FRAME in sentence.flags for sentence in label_message(words.wording.text).sentences):
        wording.frame = wording.frame or int(Frame.MATERIAL)  # What introduced a pasted text may have been cut.
    scope.add_wording(words, wording)
    scope.save(words, "update")


def _find_drawn(scope: ScopeTx, words: FactRow) -> list[FactRow]:
    """Return the facts that came from these words, and that still stand."""
    drawn = scope.where(facts.c.words == words.id, facts.c.state.in_(["active", "pending"]))
    return [record for record in drawn if not record.is_words]


def is_topic_pinned(scope: ScopeTx, record: FactRow) -> bool:
    return any(holder.pinned for holder in scope.records(_HOLDER, topic=record.topic, id=record.id))


def cites(scope: ScopeTx, record: FactRow, wording: Wording) -> bool:
    """Say whether a fact already rests on the source and the messages of `wording`."""
    held = scope.wordings(wordings.c.fact == record.id)
    return any((each.cited, each.message_ids) == (wording.cited, wording.message_ids) for each in held)


def activate(scope: ScopeTx, record: FactRow, replaced: Sequence[FactRow] = ()) -> None:
    """Make a fact active, unless a later one holds its topic. The caller saves it.

    If the fact that held its topic was pinned, or one of those that it `replaced`, it takes over the pin if that fits.
    """
    record.state, record.reason, record.successors, record.ended_at = "active", None, None, None
    record.activated = scope.epoch + 1
    if record.topic is not None:
        replaced = [*replaced, *_take_topic(scope, record)]
    pins.require_room(scope, record)
    if record.state == "active" and not record.pinned and any(other.pinned for other in replaced):
        record.pinned = True
        pins.unpin_unless_room(scope, record)


def _take_topic(scope: ScopeTx, record: FactRow) -> list[FactRow]:
    """Put a fact in its place among those on its topic, and give the fact that it displaces, if there is one."""
    place = {"topic": record.topic, "id": record.id, "at": record.valid_from}
    holder = next(iter(scope.records(_HOLDER, **place)), None)
    earlier = next(iter(scope.records(_EARLIER, **place)), None)
    if earlier and earlier.state == "active" and earlier.ended_at is not None:  # It awaits a scheduled successor.
        displace(scope, earlier, [record])
        scope.save(earlier, "supersede")
    elif earlier and earlier.state != "active" and record.id not in (earlier.successors or ()):
        earlier.successors = [*(earlier.successors or ()), record.id]
        if earlier.ended_at is not None:
            earlier.ended_at = min(earlier.ended_at, record.valid_from)
        scope.store(earlier)
    if holder and find_last_said(scope, holder).at > record.valid_from:
        displace(scope, record, scope.records(_LATER, **place) or [holder])
    elif holder:
        displace(scope, holder, [record])
        scope.save(holder, "supersede")
        return [holder]
    return []


def supersede(scope: ScopeTx, record: FactRow, older: Sequence[FactRow]) -> None:
    """Replace `older` facts with `record`, which takes their topic. The caller then activates and saves it."""
    for other in older:
        record.topic = record.topic or other.topic
        displace(scope, other, [record])
        scope.save(other, "supersede")


def find_last_said(scope: ScopeTx, record: FactRow) -> Wording:
    """Return the wording in which a fact was last said. Saying it again adds one."""
    saying = [wordings.c.fact == record.id, wordings.c.edition == record.wording.edition, ~wordings.c.revoked]
    found = scope.wordings(*saying) if record.version > record.wording.version else []
    return max([record.wording, *found], key=lambda wording: wording.at)


def _release_predecessors(scope: ScopeTx, record: FactRow) -> None:
    """A scheduled fact is called off, so what it would have replaced holds for as long as it would have."""
    if record.state == "active" and record.is_scheduled(scope.now):
        for earlier in scope.where(facts.c.state == "active", facts.c.ended_at > scope.now):
            if record.id in (earlier.successors or ()):
                earlier.successors = record.successors
                earlier.ended_at = record.ended_at
                scope.store(earlier)


def displace(scope: ScopeTx, record: FactRow, successors: Sequence[FactRow]) -> None:
    """End a fact when the first of its successors begins. If they are all scheduled, it is active until then."""
    _extend_decision(scope, record)
    if all(successor.is_scheduled(scope.now) for successor in successors):
        record.activated = record.activated or scope.epoch + 1
        record.state = "active"
        record.reason = None
    else:
        record.state = "disabled"
        record.reason = "superseded"
    record.successors = [successor.id for successor in successors]
    record.ended_at = min(successor.valid_from for successor in successors)


def disable(scope: ScopeTx, record: FactRow, reason: str | None, by: Sequence[FactRow] = ()) -> None:
    if reason != "duplicate":
        _extend_decision(scope, record)
    _retire(scope, record, reason, by)


def _retire(scope: ScopeTx, record: FactRow, reason: str | None, by: Sequence[FactRow] = ()) -> None:
    _release_predecessors(scope, record)
    if record.state == "active":
        record.ended_at = scope.now
    record.state, record.reason, record.successors = "disabled", reason, [other.id for other in by] or None


def set_state(scope: ScopeTx, record: FactRow, state: str, reason: str | None) -> None:
    refuse_withdrawn(record)
    was, ended_at = record.state, record.ended_at
    if state != "active":
        disable(scope, record, reason or "manual")
        if state == "pending":
            record.state, record.reason = "pending", None
    elif was != "active":
        activate(scope, record)
        if was == "disabled" and record.state != "active":
            raise ConflictError("topic_held", "A later fact holds this topic. Disable that one first.")
        if record.state == "active" and ended_at is not None:
            record.gaps = [*(record.gaps or ()), [ended_at, scope.now]]
    scope.save(record, "set_state")


def refuse_withdrawn(record: FactRow) -> None:
    if record.wording.revoked:
        raise ConflictError("source_revoked", f"The source of fact {record.id} was revoked, for good. Add a new fact.")


def update(scope: ScopeTx, record: FactRow, wording: Wording | None, expires_at: int | None) -> None:
    """Give a fact this expiry, and perhaps a new text."""
    refuse_withdrawn(record)
    if wording or expires_at != record.expires_at:
        _extend_decision(scope, record)
    if wording or not record.usable(scope.now):
        record.activated = scope.epoch + 1
    if wording:
        scope.refuse_revoked(wording.cited)
        said = find_last_said(scope, record)  # A correction is not a new statement.
        wording.at = said.at
        wording.utc_offset = said.utc_offset
        scope.add_wording(record, wording)
    record.expires_at = expires_at
    pins.require_room(scope, record)
    scope.save(record, "update")


def pin(scope: ScopeTx, record: FactRow, pinned: bool) -> None:
    if pinned:
        refuse_withdrawn(record)
    record.pinned = pinned
    pins.require_room(scope, record)
    scope.save(record, "pin" if pinned else "unpin")


def support(scope: ScopeTx, record: FactRow, wording: Wording, origin: str | None = None) -> None:
    """Add a source that says the same, in its own words."""
    scope.add_wording(record, replace(wording, origin=origin), support=True)
    scope.save(record, "support")


def remove(scope: ScopeTx, record: FactRow, reason: str | None = None) -> None:
    _release_predecessors(scope, record)
    if not (record.is_words and reason == FORGOTTEN):  # The user may mean only some of them, and `forget` sorts that.
        _extend_decision(scope, record)
    scope.unindex([each.doc for each in scope.wordings(wordings.c.fact == record.id, wordings.c.indexed)])
    record.state, record.reason, record.ended_at = "deleted", reason, None
    scope.save(record, "delete")


def revoke(
    scope: ScopeTx, source: str, revision: str | None, *, revive: bool = True, spared: Collection[str] = ()
) -> None:
    """Withdraw one revision of a source, or with None all of them. The `spared` facts go on citing it."""
    scope.epoch += scope.address.revocations.add(scope.tx, source, revision, scope.tx.now())
    if revision:
        echoes.revoke(scope.tx, scope.address.revocations, source, revision)
    scope.revoked.clear()
    withdraw(scope, source, revision, revive=revive, spared=spared)


def withdraw(
    scope: ScopeTx, source: str, revision: str | None, *, revive: bool = True, spared: Collection[str] = ()
) -> None:
    """Withdraw what has come from a source so far. Unlike `revoke`, this lets more be written from it."""
    for capture in operations.unfinished(scope, captures.c.source == source):
        if revision in (None, capture.revision):
            operations.end(scope, capture.id, "revoked")
    context.drop(scope, source, revision)
    hit = scope.wordings(wordings.c.source == source, ~wordings.c.revoked)
    hit = [wording for wording in hit if revision in (None, wording.revision) and wording.fact not in spared]
    scope.mark([wording.doc for wording in hit], revoked=True)
    scope.unindex([wording.doc for wording in hit if wording.indexed])
    if fall_back(scope, {wording.fact for wording in hit}, "revoke") and revive:
        _revive(scope)


def forget_turns(scope: ScopeTx, turns: Sequence[Source], spared: Collection[str]) -> None:
    """Revoke turns, in such a way that the facts which their facts had replaced never come back."""
    start = len(scope.touched)
    for turn in turns:
        revoke(scope, turn.id, turn.revision, revive=False, spared=spared)
    for record in scope.touched[start:]:
        if record.wording.revoked:
            record.reason = FORGOTTEN
            scope.store(record)


def fall_back(scope: ScopeTx, ids: Collection[str], action: str, without: Collection[int] = ()) -> bool:
    """Give each fact the best wording that it has left, or disable it. Returns True if any fact had none left."""
    left: dict[str, list[Wording]] = {id_: [] for id_ in ids}
    for batch in batches(ids):
        for wording in scope.wordings(wordings.c.fact.in_(batch), ~wordings.c.revoked):
            left[wording.fact] += [] if wording.doc in without else [wording]
    records = [record for record in scope.get_many(ids).values() if record.state != "deleted"]
    for record in sorted(records, key=lambda record: record.seq):
        best = min(left[record.id], key=lambda wording: (-wording.edition, wording.doc), default=None)
        if best is None:
            _release_predecessors(scope, record)
            record.state, record.reason, record.ended_at = "disabled", "revoked", None
        elif best.doc != record.wording.doc:
            scope.index(best)
            record.wording, record.activated = best, scope.epoch + 1
            pins.unpin_unless_room(scope, record)
        scope.save(record, action)
    return not all(left.values())


def _revive(scope: ScopeTx) -> None:
    """Bring back each displaced fact whose successors, and theirs in turn, have all been revoked."""
    known = {record.id: record for record in scope.where(facts.c.state != "deleted", facts.c.successors.is_not(None))}
    displaced = [record for record in known.values() if record.state == "disabled" and not record.wording.revoked]
    known |= scope.get_many({id_ for record in known.values() for id_ in record.successors or ()} - known.keys())
    for record in sorted(displaced, key=lambda record: (-record.valid_from, -record.seq)):
        heirs, seen, ahead = [], {record.id}, list(record.successors or ())
        while ahead:
            if (id_ := ahead.pop()) not in seen:
                seen.add(id_)
                successor = known.get(id_)  # An erased successor is None here, and still keeps the fact displaced.
                if successor and successor.wording.revoked and successor.reason != FORGOTTEN:
                    ahead += successor.successors or ()
                else:
                    heirs.append(successor)
        if not heirs:
            pinned, record.pinned = record.pinned, False  # A revocation is never refused for want of room.
            activate(scope, record)
            record.pinned |= pinned
            pins.unpin_unless_room(scope, record)
            scope.save(record, "restore")
        elif record.reason == "superseded" and record.ended_at is not None and all(heirs):
            ended_at = min(heir.valid_from for heir in heirs if heir)
            if ended_at > record.ended_at:
                record.ended_at = ended_at
                scope.store(record)
