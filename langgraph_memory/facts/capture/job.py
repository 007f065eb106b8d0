"""A capture: extraction, review and resolution as one journaled job, which can be taken up where it stopped.

A worker runs a capture under a lease, which is its right to the job until a set time. Every step renews the lease.

One extraction call also reads the captures that wait behind the job's own. Their facts are stored as pending, each
under its own capture, which is then left with only the review to do.
"""

import random
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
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
from langgraph_memory.facts.capture import review, verbatim
from langgraph_memory.facts.capture.extracting import TURNS_PER_CALL, Extraction, Found, Part
from langgraph_memory.facts.capture.resolve import resolve, stale
from langgraph_memory.facts.capture.verbatim import Origin
from langgraph_memory.facts.services import Services, raise_if_fatal
from langgraph_memory.facts.storage import lifecycle, operations
from langgraph_memory.facts.storage.analysis import Prepared
from langgraph_memory.facts.storage.operations import FactVersions
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import HERE, ScopeKey, ScopeTx
from langgraph_memory.facts.turns import CapturedMessage, split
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
        self._settle([id_ for id_, _ in self._result])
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
        rows, found, rest = self._find_facts() if needs_model(self._row) else ([self._row], None, [])
        is_unreviewed = self._policy == "auto" and (found is None or self._services.backends.review_model is None)
        batch = uuid.uuid4().hex

        def records(index: int) -> list[FactRow]:
            origin = Origin.of(rows[index])
            if found is None:
                return origin.spoken(self._turns)
            made = []
            for each in found:
                for text in split(each.text) if each.capture == index else ():
                    made.append(origin.fact(text, each.turns, inferred=True))
                    made[-1].lasting = each.lasting
            return made

        def store_one(scope: ScopeTx, index: int, earlier: FactVersions, same: verbatim.Repeats) -> FactVersions:
            scope.operation, result = rows[index].id, list(earlier)
            repeats = {each.text for each in found or () if each.from_context and each.capture == index}
            for record in records(index):
                if record.wording.text in repeats and lifecycle.identical(scope, record.wording, or_pending=True):
                    continue  # This turn did not say it, so it must not become one of that fact's sources.
                record.batch = batch
                kept = verbatim.keep(scope, record, same) if is_unreviewed else lifecycle.create(scope, record)
                result.append((kept.id, kept.version))
            return result

        def store(scope: ScopeTx) -> tuple[FactVersions, list[Fact] | None, ScopeTx]:
            same = verbatim.ask_repeats(scope.tx, scope.address.key, digests)()
            result = store_one(scope, 0, self._result, same)
            others = operations.find(scope, [row.id for row in rows[1:]])
            for index, read in enumerate(rows[1:], 1):
                row = find(scope, read.id)
                if row is None or row.turns != read.turns or self._is_anothers(row, scope.tx.now()):
                    raise _Changed
                self._advance(scope, row.id, store_one(scope, index, others[row.id].result, same), [])
            if not rest and (is_unreviewed or self._policy == "manual" or result == self._result):
                return result, self._end(scope, result), scope
            self._advance(scope, self._id, result, rest)
            return result, None, scope

        known = len(self._result)
        made = [record.wording for index in range(len(rows)) for record in records(index)]
        digests = verbatim.digests_of(made if is_unreviewed else ())
        self._prepared = self._services.indexer.prepare(self._loaded.spec, made, self._address.payer(self._id))
        # The facts are stored even if they could not be embedded, so that the extraction is not paid for again.
        self._result, self._facts, scope = self._step(store, reads_turns=True)
        self._turns = rest
        if made:
            raise_if_fatal(self._prepared)
            self._services.index(scope, self._id)
        return [] if is_unreviewed else [id_ for id_, _ in self._result[known:]]

    def _advance(self, scope: ScopeTx, id_: str, result: FactVersions, turns: list[CapturedMessage]) -> None:
        if result or turns:
            operations.change_capture(scope, id_, turns=turns)
            operations.change(scope, id_, result=result)
        else:
            operations.end(scope, id_, "done")

    def _find_facts(self) -> tuple[list[Row[Any]], list[Found], list[CapturedMessage]]:
        """Make one extraction. Give the captures that it read, its facts, and the turns that this capture has left."""
        extraction, alone = Extraction(self._services), self._services.alone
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
        payer = self._address.payer(self._id)
        if len(parts) > 1:
            with suppress(ProviderError, BudgetExceededError):
                return rows, extraction.run(parts, said_on, payer), rest
            self._renew()
        found = extraction.run(parts[:1], said_on, payer)
        # The model could answer for this capture but not for them all, so the others are not tried together again.
        alone.update(row.id for row in rows[1:])
        return rows[:1], found, rest

    def _settle(self, ids: Sequence[str]) -> None:
        """Review pending facts and apply the policy."""
        if self._policy == "manual":
            return
        for id_ in self._settle_together(ids) if ids and self._policy == "auto" else ids:
            self._settle_one(id_)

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
                if found.proposal not in (None, "conflict"):
                    result = _resolved(scope, found, None, result)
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
                if self._policy == "auto" and draft.review.proposal not in (None, "conflict"):
                    self._resolve(draft.review, None)
                elif self._chooser and (decision := self._chooser(draft.review)) is not None:
                    self._resolve(draft.review, checks.choice(decision, get_args(Decision), "decision"))
                return
            except (ConflictError, InvalidInputError) as error:
                if error.code in ("not_pending", "not_found"):  # someone else has dealt with it
                    return
                if error.code != "stale_review":
                    raise
            time.sleep(random.uniform(0, min(0.005 * 2**attempt, 1)))  # or busy writers could overtake it every time
        raise stale()

    def _resolve(self, found: Review, decision: Decision | None) -> None:
        def apply(scope: ScopeTx) -> FactVersions:
            result = _resolved(scope, found, decision, self._result)
            operations.change(scope, self._id, result=result)
            return result

        self._result = self._step(apply)


def _resolved(scope: ScopeTx, found: Review, decision: Decision | None, result: FactVersions) -> FactVersions:
    """Resolve a fact, and give `result` with the fact that now stands for it."""
    kept = resolve(scope, found.fact.id, found.id, decision)
    return [(kept.id, kept.version) if each[0] == found.fact.id else each for each in result]
