"""Forgetting what the user asks the agent to forget, and no more, in one transaction and under a key."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import checks
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import excising, lifecycle, operations, revoking
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.records import FactRow, Wording
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.values import Fact, Source
from langgraph_memory.search.keywords import content_terms


@dataclass(frozen=True, slots=True)
class Forgotten:
    """What `forget` did.

    Attributes:
        facts: The facts that were named, those that say the same, and the messages behind them. All are deleted.
        others: Other facts from the same turns that said much the same, and so went with them.
        rests: New facts, which hold what else the deleted messages said.
    """

    facts: tuple[Fact, ...]
    others: tuple[Fact, ...]
    rests: tuple[Fact, ...]


def forget(services: Services, address: ScopeKey, ids: Sequence[str], *, key: str, hints: Sequence[str]) -> Forgotten:
    """Delete facts, and revoke the turns that they came from. The facts that they had replaced stay replaced.

    `hints` say what is to be forgotten, the most exact first. Whatever else those turns said stays a fact.
    """
    named = sorted(set(map(checks.fact_id, ids)))
    request = ChangeRequest.of(address, checks.key(key), "forget", named)

    def run(tx: Tx) -> tuple[list[Fact], list[ScopeTx]]:
        scopes = revoking.reach(tx, address)
        changed = operations.once(scopes[0], request, lambda: _forget(scopes, named, hints), skip_erased=True)
        for scope in scopes:
            scope.flush()
        return changed, scopes

    changed, scopes = services.transact(address, run, [request])
    for scope in scopes:
        if scope.queued:
            services.index_later(replace(scope.address, thread=address.thread))
    return Forgotten(
        facts=tuple(fact for fact in changed if fact.state == "deleted"),
        others=tuple(fact for fact in changed if fact.state == "disabled"),
        rests=tuple(fact for fact in changed if fact.state == "active"),
    )


def _forget(scopes: Sequence[ScopeTx], named: Sequence[str], hints: Sequence[str]) -> list[FactRow]:
    """Returns the facts of the first scope that were withdrawn or made."""
    own = scopes[0]
    records = _with_repeats(own, [own.need(id_) for id_ in named])
    turns = _turns(own, [record.id for record in records])
    rests = []
    forgotten = []
    for record in sorted(records, key=lambda record: not record.is_words):  # Removing a fact changes its words.
        text = record.wording.text
        rest = _choose_rest(text, hints) if record.wording.spoken else ""
        rests += _keep_rest(own, record, rest)
        forgotten.append(" ".join(word for word in text.split() if word not in rest.split()))
        lifecycle.remove(own, record, lifecycle.FORGOTTEN)
    for scope in scopes:
        spared, more_rests = _sort_neighbours(scope, turns, forgotten, {rest.id for rest in rests})
        lifecycle.forget_turns(scope, turns, spared)
        if scope is own:
            rests += more_rests
    touched = {record.id: record for record in own.touched if not record.is_words or record.id in named}
    return [*(record for record in touched.values() if record.withdrawn), *rests]


def _choose_rest(text: str, hints: Sequence[str]) -> str:
    rest = excising.find_rest(text, hints)
    if rest is None:
        rest = excising.guess_rest(text, hints)
    if rest is None:
        raise InvalidInputError(
            "invalid_argument",
            "Nothing was forgotten yet, as a fact says several things. Call again, and in words quote exactly all "
            "that is to go.",
        )
    return rest


def _sort_neighbours(
    scope: ScopeTx, turns: Sequence[Source], forgotten: Sequence[str], rest_ids: set[str]
) -> tuple[set[str], list[FactRow]]:
    """The ids of the other facts from these turns that may stay, and the new facts that were cut from messages."""
    cited = scope.wordings(wordings.c.source.in_({turn.id for turn in turns}), ~wordings.c.revoked)
    neighbours = scope.get_many(wording.fact for wording in cited if wording.cited in turns)
    forgotten_terms = content_terms(" ".join(forgotten))
    spared = set(rest_ids)
    rests = []
    for record in neighbours.values():
        if record.state == "deleted" or record.id in rest_ids:
            continue
        terms = content_terms(record.wording.text)
        if record.is_words and terms.isdisjoint(forgotten_terms):
            spared.add(record.id)
        elif record.wording.spoken:  # The message that a named fact was drawn from.
            rests += _keep_rest(scope, record, excising.find_rest(record.wording.text, [" ".join(forgotten)]))
            lifecycle.remove(scope, record, lifecycle.FORGOTTEN)
        elif len(terms & forgotten_terms) * 2 < min(len(terms), len(forgotten_terms)):
            spared.add(record.id)
    return spared | {rest.id for rest in rests}, rests


def _keep_rest(scope: ScopeTx, record: FactRow, rest: str | None) -> list[FactRow]:
    """Store what else a message said as a fact of its own, with the message's source and date."""
    if not rest or record.state not in ("active", "pending"):
        return []
    old = record.wording
    wording = Wording(rest, old.source, old.revision, old.message_ids, old.speaker, spoken=True, at=old.at)
    wording.frame = old.frame  # What is left of a line of role-play is still role-play.
    wording.utc_offset = old.utc_offset
    new = FactRow(wording, uuid.uuid4().hex, record.state, record.valid_from, pinned=record.pinned)
    new.words = record.id if record.is_words else record.words
    new.metadata = dict(record.metadata)
    new.expires_at = record.expires_at
    scope.add_wording(new, wording)  # Not `lifecycle.create`, since an earlier request may have revoked the turn.
    new.activated = scope.epoch + 1
    scope.save(new, "add")
    return [new]


def _wordings(scope: ScopeTx, ids: Sequence[str]) -> list[Wording]:
    return [each for batch in batches(ids) for each in scope.wordings(wordings.c.fact.in_(batch))]


def _with_repeats(scope: ScopeTx, records: list[FactRow]) -> list[FactRow]:
    """Add the facts that have the same text, and the duplicates that were merged into any of them."""
    same = []
    for record in records:
        same += lifecycle.identical(scope, record.wording, or_pending=True, or_words=True)
    found = {record.id: record for record in (*records, *same)}
    merged = scope.get_many(each.origin for each in _wordings(scope, list(found)) if each.origin)
    return [record for record in (found | merged).values() if record.state != "deleted"]


def _turns(scope: ScopeTx, ids: Sequence[str]) -> tuple[Source, ...]:
    """The turns that these facts cite. A source that is neither a thread nor one message is the application's."""
    cited = [each for each in _wordings(scope, ids) if each.source is not None]
    theirs = select(threads.c.name).where(threads.c.user_id == scope.address.user)
    asked = (theirs.where(threads.c.name.in_(batch)) for batch in batches({each.source for each in cited}))
    own_threads = {name for statement in asked for name in scope.tx.execute(statement).scalars()}
    turns = (
        Source(each.source or "", name)
        for each in cited
        for name in (each.revision, *each.message_ids)
        if name and (each.source in own_threads or (name == each.revision and name in each.message_ids))
    )
    return tuple(dict.fromkeys(turns))
