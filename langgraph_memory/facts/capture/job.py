"""A capture: extraction, review and resolution as one journaled job, which can be taken up where it stopped.

A worker runs a capture under a lease, which is its right to the job until a set time. Every step renews the lease.

One extraction call also reads the captures that wait behind the job's own. Their facts are stored as pending, each
under its own capture, which is then left with only the review to do.
"""

import random
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, get_args

from sqlalchemy import Row, bindparam, select

from langgraph_memory.dates.clock import to_local
from langgraph_memory.db.schema.facts import captures
from langgraph_memory.errors import (
    BudgetExceededError,
    ConflictError,
    InvalidInputError,
    ProviderError,
    StorageError,
    describe,
)
from langgraph_memory.facts import checks, leases
from langgraph_memory.facts.capture import review
from langgraph_memory.facts.capture.doubting import find_doubt, replaces_pin, report_doubt, show_together
from langgraph_memory.facts.capture.drafting import Draft, Drafter
from langgraph_memory.facts.capture.extracting import TURNS_PER_CALL, Extraction, Found, Part
from langgraph_memory.facts.capture.resolve import resolve, stale
from langgraph_memory.facts.capture.storing import DraftWriter
from langgraph_memory.facts.capture.verbatim import Origin
from langgraph_memory.facts.services import Services, raise_if_fatal
from langgraph_memory.facts.storage import labels, operations
from langgraph_memory.facts.storage.analysis import Prepared
from langgraph_memory.facts.storage.operations import FactVersions
from langgraph_memory.facts.storage.records import UNSUPPORTED, FactRow
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import HERE, ScopeKey, ScopeTx
from langgraph_memory.facts.turns import CapturedMessage
from langgraph_memory.facts.values import DAY, Decision, Fact, Review

T = TypeVar("T")

_WAIT_SECONDS = 30.0
_PAUSE_SECONDS = 30.0
GIVE_UP = 8  # failures, after which only the same key or `reconcile` pays for another try
VERBATIM = " verbatim"  # ends the policy of a capture that was begun with nothing to extract facts with

_GET = select(captures).where(captures.c.scope == HERE, captures.c.id == bindparam("operation"))


class _Overtaken(Exception):
    """The capture has ended, or another worker has it."""


class _Changed(Exception):
    """Turns that an extraction read have since been withdrawn, or extracted by another job."""


@dataclass(frozen=True, slots=True)
class Loaded:
    """A capture as a job finds it. `waiting` holds the other captures that its extraction call might take along."""

    row: Row[Any]
    spec: IndexSpec | None
    result: FactVersions
    waiting: Sequence[Row[Any]]


def find(scope: ScopeTx, id_: str) -> Row[Any] | None:
    return next(iter(scope.run(_GET, operation=id_)), None)


def load(scope: ScopeTx, id_: str, *, is_only: bool = False) -> Loaded | None:
    """Read a capture. `is_only` says that this transaction made it, and that the scope has no other."""
    if (row := find(scope, id_)) is None:
        return None
    if is_only:
        return Loaded(row, scope.spec, [], [])
    midnight = row.said_at + DAY - (row.said_at + (row.utc_offset or 0) * 1_000_000) % DAY
    same_day = captures.c.said_at.between(row.said_at, midnight - 1) & (captures.c.utc_offset == row.utc_offset)
    alike = captures.c.id != id_, captures.c.policy == row.policy, captures.c.thread == row.thread, same_day
    waiting = operations.unfinished(scope, *alike, limit=TURNS_PER_CALL) if row.turns and needs_model(row) else []
    return Loaded(row, scope.spec, operations.find(scope, [id_])[id_].result, waiting)


def needs_model(row: Row[Any]) -> bool:
    """Say whether a capture was begun with an extractor. A worker that has none must leave such a capture alone."""
    return not row.policy.endswith(VERBATIM)


def list_words(turns: Iterable[CapturedMessage]) -> set[str]:
    """Return the ids of the rows that keep these turns' words."""
    return {id_ for turn in turns if "role" not in turn and (id_ := turn.get("words"))}


def lease_end(services: Services, scope: ScopeTx) -> float:
    """When a lease that is taken now runs out. It outlasts one model call."""
    return scope.tx.now() + services.extraction.timeout + 60


def facts_of(scope: ScopeTx, result: FactVersions) -> list[Fact]:
    """Give a capture's facts as they are now, less any that were withdrawn."""
    now = scope.get_many(id_ for id_, _ in result)
    return [now[id_].to_fact() for id_ in dict(result) if id_ in now and not now[id_].withdrawn]


def finish(
    services: Services, address: ScopeKey, id_: str, me: str, *, wait: bool, loaded: Loaded | None = None
) -> list[Fact] | None:
    """Run a capture to its end, and give its facts.

    If another worker has it, leave it to that one, perhaps `wait` for it, and give None.
    """
    deadline, pause, facts = time.monotonic() + _WAIT_SECONDS, 0.005, None
    while loaded := loaded or services.read(address, lambda scope: load(scope, id_)):
        try:
            facts = _Job(services, address, me, loaded).run()
            break
        except _Changed:
            pass
        except _Overtaken:
            if not wait and services.read(address, lambda scope: find(scope, id_)):
                return None
            if time.monotonic() > deadline:
                message = "Another worker is still on this key. Ask again later."
                raise ConflictError("operation_running", message) from None
            time.sleep(pause)
            pause = min(pause * 2, 0.25)
        loaded = None
    services.choosers.pop(id_, None)
    services.alone.discard(id_)
    return facts


class _Job:
    """One worker's attempt at a capture. `me` is the name under which it holds the lease."""

    def __init__(self, services: Services, address: ScopeKey, me: str, loaded: Loaded) -> None:
        self._services, self._me, self._loaded = services, me, loaded
        self._row, self._id = loaded.row, loaded.row.id
        self._address = ScopeKey(address.user, address.project, address.agent, self._row.thread)
        self._payer = self._address.payer(self._id)
        self._policy, self._chooser = self._row.policy.removesuffix(VERBATIM), services.choosers.get(self._id)
        self._turns: list[CapturedMessage] = self._row.turns
        self._result = loaded.result
        self._prepared: Prepared | None = None
        self._facts: list[Fact] | None = None  # set once the capture has ended

    def run(self) -> list[Fact]:
        if self._is_anothers(self._row, time.time()):
            raise _Overtaken
        if needs_model(self._row) and not self._services.extracts:
            raise ProviderError("no_model", "This capture was begun with a side model. Open the memory with model=.")
        if self._row.holder != self._me:
            self._services.write(self._address, self._claim, create=False)
        try:
            return self._work()
        except (_Overtaken, _Changed):
            raise
        except Exception as error:
            if self._facts is None:
                with suppress(StorageError):
                    self._fail(error)
            raise

    def _is_anothers(self, row: Row[Any], now: float) -> bool:
        return row.holder != self._me and leases.held(row.holder, row.until, now)

    def _claim(self, scope: ScopeTx) -> None:
        row = find(scope, self._id)
        if row is None or self._is_anothers(row, scope.tx.now()):
            raise _Overtaken
        if (row.turns, row.until) != (self._turns, self._row.until):
            raise _Changed
        operations.change_capture(scope, self._id, holder=self._me, until=lease_end(self._services, scope))

    def _step(self, work: Callable[[ScopeTx], T], *, reads_turns: bool = False) -> T:
        """Run `work` in a transaction that renews the lease. Raises `_Overtaken` if the lease has been lost."""

        def fenced(scope: ScopeTx) -> T:
            row = find(scope, self._id)
            if row is None or row.holder != self._me:
                raise _Overtaken
            if reads_turns and row.turns != self._turns:
                raise _Changed
            operations.change_capture(scope, self._id, until=lease_end(self._services, scope))
            scope.operation = self._id
            return work(scope)

        return self._services.write(self._address, fenced, create=False, prepared=self._prepared)[0]

    def _renew(self) -> None:
        self._step(lambda scope: None, reads_turns=True)

    def _fail(self, error: Exception) -> None:
        failures = self._row.failures + (not isinstance(error, BudgetExceededError))  # a refusal costs nothing
        values = {"holder": None, "failures": failures, "error": describe(error)}
        pause = _PAUSE_SECONDS * 2 ** min(failures, GIVE_UP)
        self._step(lambda scope: operations.change_capture(scope, self._id, until=scope.tx.now() + pause, **values))

    def _end(self, scope: ScopeTx, result: FactVersions) -> list[Fact]:
        operations.end(scope, self._id, "done", result=result)
        return facts_of(scope, result)

    def _work(self) -> list[Fact]:
        if self._result:
            stored = self._services.read(self._address, lambda scope: scope.get_many(dict(self._result)))
            self._settle([id_ for id_ in dict(self._result) if id_ in stored and _awaits_review(stored[id_])])
        is_just_checked = not self._result
        while self._turns:
            if not is_just_checked:  # What was revoked in the meantime must not reach the model.
                self._renew()
            self._settle(self._extract())
            is_just_checked = False
        if self._facts is None:
            return self._step(lambda scope: self._end(scope, self._result))
        return self._facts

    def _extract(self) -> list[str]:
        """Store and index the facts of as many turns as one call reads, and give the ids that await review."""
        rows, drafts, rest = self._make_drafts()
        has_reviewer = needs_model(self._row) and self._services.backends.review_model is not None
        is_unreviewed = self._policy == "auto" and not has_reviewer
        # What is left of a long message is divided further by the next call.
        rests = {draft.words.id: draft.rest_id for draft in drafts if draft.words and draft.is_divided}
        rest = [{**turn, "words": rests.get(turn.get("words") or "", turn.get("words"))} for turn in rest]

        def store(scope: ScopeTx) -> tuple[FactVersions, list[Fact] | None, ScopeTx]:
            docs = scope.docs
            writer = DraftWriter(scope, drafts, is_unreviewed=is_unreviewed)
            if writer.is_stale:
                raise _Changed
            result = [*self._result, *writer.write(0)]
            others = operations.find(scope, [row.id for row in rows[1:]])
            for index, read in enumerate(rows[1:], 1):
                row = find(scope, read.id)
                if row is None or row.turns != read.turns or self._is_anothers(row, scope.tx.now()):
                    raise _Changed
                scope.operation = row.id
                self._advance(scope, row.id, [*others[row.id].result, *writer.write(index)], [])
            if scope.answered == docs < scope.docs and all(draft.words for draft in drafts):
                labels.note_answered(scope.tx, scope.id, scope.docs)  # The replies were indexed with the words.
            if not rest and (is_unreviewed or self._policy == "manual" or result == self._result):
                return result, self._end(scope, result), scope
            self._advance(scope, self._id, result, rest)
            return result, None, scope

        made = [wording for draft in drafts for wording in draft.wordings]
        self._prepared = self._services.indexer.prepare(self._loaded.spec, made, self._payer)
        # The facts are stored even if they could not be embedded, so that the extraction is not paid for again.
        self._result, self._facts, scope = self._step(store, reads_turns=True)
        self._turns = rest
        if made:
            raise_if_fatal(self._prepared)
            self._services.index(scope, self._id)
        stored = {record.id: record for record in scope.touched}
        for record in stored.values():
            if record.reason == UNSUPPORTED:
                report_doubt("unsupported_fact")
        return [id_ for id_ in dict(self._result) if id_ in stored and _awaits_review(stored[id_])]

    def _make_drafts(self) -> tuple[list[Row[Any]], list[Draft], list[CapturedMessage]]:
        """Give the captures that one extraction read, the rows to store, and the turns that this capture has left."""
        if not needs_model(self._row):
            return [self._row], [Draft(0, None, Origin.of(self._row).spoken(self._turns))], []
        rows, found, rest = self._find_facts()
        ids = list_words(turn for item in found for turn in item.turns)
        kept = self._services.read(self._address, lambda scope: scope.get_many(ids)) if ids else {}
        # A person may have deleted or corrected the words while they waited.
        gone = ids - {id_ for id_, words in kept.items() if words.state == "active" and words.wording.spoken}
        found = [item for item in found if gone.isdisjoint(list_words(item.turns))]
        are_alike = partial(self._services.are_alike, self._payer)
        drafter = Drafter(self._services, [Origin.of(row) for row in rows], kept, self._policy == "auto", are_alike)
        return rows, drafter.make_drafts(found), rest

    def _advance(self, scope: ScopeTx, id_: str, result: FactVersions, turns: list[CapturedMessage]) -> None:
        if result or turns:
            operations.change_capture(scope, id_, turns=turns)
            operations.change(scope, id_, result=result)
        else:
            operations.end(scope, id_, "done")

    def _find_facts(self) -> tuple[list[Row[Any]], list[Found], list[CapturedMessage]]:
        """Make one extraction. Give the captures that it read, its facts, and the turns that this capture has left."""
        extraction, alone = Extraction(self._services, self._address), self._services.alone
        now, rest = extraction.take(self._turns)
        rows: list[Row[Any]] = [self._row]
        parts: list[Part] = [(self._row.source, now)]
        is_whole = not rest and self._turns == self._row.turns
        for row in self._loaded.waiting if is_whole and self._id not in alone else ():
            if not row.turns or row.id in alone or row.failures >= GIVE_UP or self._is_anothers(row, time.time()):
                continue
            if (added := extraction.joining(parts, row.turns)) is None:
                break
            rows.append(row)
            parts.append((row.source, added))
        said_on = to_local(self._row.said_at / 1e6, self._row.utc_offset or 0).date()
        if len(parts) > 1:
            with suppress(ProviderError, BudgetExceededError):
                return rows, extraction.run(parts, said_on, self._payer), rest
            self._renew()
        found = extraction.run(parts[:1], said_on, self._payer)
        # The model could answer for this capture but not for them all, so the others are not tried together again.
        alone.update(row.id for row in rows[1:])
        return rows[:1], found, rest

    def _settle(self, ids: Sequence[str]) -> None:
        """Review pending facts and apply the policy."""
        if self._policy == "manual":
            return
        try:
            for id_ in self._settle_together(ids) if ids and self._policy == "auto" else ids:
                self._settle_one(id_)
        except ProviderError as error:
            if error.code != "unusable_reply" or self._policy != "auto":
                raise
            report_doubt("review_undecided")  # A model that cannot answer would only be paid to fail again.

    def _settle_together(self, ids: Sequence[str]) -> Sequence[str]:
        """In one transaction, store the facts' reviews, resolve them, and end the capture if it has no turns left.

        Give the facts that still need a review, because another writer has changed what theirs read.
        """
        try:
            draft = review.draft(self._services, self._address, ids[0], self._prepared, self._id, self._renew)
        except (ConflictError, InvalidInputError) as error:
            if error.code not in ("not_pending", "not_found"):
                raise
            return ids

        def apply(scope: ScopeTx) -> tuple[Sequence[str], FactVersions, list[Fact] | None]:
            draft.store(scope)
            left, result = list(ids), self._result
            while left and (found := review.current(scope, left[0])):
                result = _apply_auto(scope, found, result)
                del left[0]
            if not left and not self._turns:
                return left, result, self._end(scope, result)
            operations.change(scope, self._id, result=result)
            return left, result, None

        left, self._result, self._facts = self._step(apply)
        return left

    def _settle_one(self, id_: str) -> None:
        """Review one fact and apply the policy. Start again if another writer changes what the review read."""
        for attempt in range(review.ATTEMPTS):
            try:
                draft = review.draft(self._services, self._address, id_, self._prepared, self._id, self._renew)
                if draft.made:
                    self._step(draft.store)
                if self._policy == "auto":
                    self._resolve(partial(_apply_auto, found=draft.review))
                elif self._chooser and (decision := self._chooser(draft.review)) is not None:
                    decision = checks.choice(decision, get_args(Decision), "decision")
                    self._resolve(partial(_resolved, found=draft.review, decision=decision))
                return
            except (ConflictError, InvalidInputError) as error:
                if error.code in ("not_pending", "not_found"):  # someone else has dealt with it
                    return
                if error.code != "stale_review":
                    raise
            time.sleep(random.uniform(0, min(0.005 * 2**attempt, 1)))  # or busy writers could overtake it every time
        raise stale()

    def _resolve(self, decide: Callable[..., FactVersions]) -> None:
        def apply(scope: ScopeTx) -> FactVersions:
            result = decide(scope, result=self._result)
            operations.change(scope, self._id, result=result)
            return result

        self._result = self._step(apply)


def _awaits_review(record: FactRow) -> bool:
    """A fact that its message does not support is not worth a call, and waits for a person."""
    return record.state == "pending" and record.reason != UNSUPPORTED


def _apply_auto(scope: ScopeTx, found: Review, result: FactVersions) -> FactVersions:
    """Apply a review's proposal, unless there is reason to doubt it."""
    stored = review.StoredReview.load(scope, found.fact.id)
    if stored is None or stored.id != found.id:
        raise stale()
    doubt = find_doubt(found, stored.implausible)
    if replaces_pin(scope, found):
        doubt = "doubtful_replacement"
    if doubt is None:
        return _resolved(scope, found, None, result)
    show_together(scope, found, stored.implausible)
    scope.tx.after_commit.append(partial(report_doubt, doubt))
    return result


def _resolved(scope: ScopeTx, found: Review, decision: Decision | None, result: FactVersions) -> FactVersions:
    """Resolve a fact, and give `result` with the fact that now stands for it."""
    kept = resolve(scope, found.fact.id, found.id, decision)
    return [(kept.id, kept.version) if each[0] == found.fact.id else each for each in result]
