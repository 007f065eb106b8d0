"""A capture: extraction, review and resolution as one journaled job, which can be taken up where it stopped.

A worker runs a capture under a lease, which is its right to the job until a set time. Every step renews the lease.
"""

import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar, get_args

from sqlalchemy import Row, bindparam, select, update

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
from langgraph_memory.facts.capture import judging, review
from langgraph_memory.facts.capture.resolve import resolve, stale
from langgraph_memory.facts.indexing.indexer import Prepared
from langgraph_memory.facts.indexing.vectors import IndexSpec
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import lifecycle, operations
from langgraph_memory.facts.storage.operations import Result
from langgraph_memory.facts.storage.records import FactRow, Wording
from langgraph_memory.facts.storage.transaction import HERE, ScopeKey, ScopeTx
from langgraph_memory.facts.turns import Turn, attributed, speaker, split
from langgraph_memory.facts.values import DAY, Decision, Review, from_micros
from langgraph_memory.index import MODEL_SECONDS

T = TypeVar("T")

LEASE_SECONDS = MODEL_SECONDS + 60
_WAIT_SECONDS = 30.0
_PAUSE_SECONDS = 30.0
GIVE_UP = 8  # failures, after which only the same key or `reconcile` pays for another try
VERBATIM = " verbatim"  # ends the policy of a capture that was begun with no model

_ITS = (captures.c.scope == HERE, captures.c.id == bindparam("operation"))
_GET = select(captures).where(*_ITS)
_SET = update(captures).where(*_ITS)


class _Overtaken(Exception):
    """The capture has ended, or another worker has it."""


def find(scope: ScopeTx, id_: str) -> Row[Any] | None:
    return next(iter(scope.run(_GET, operation=id_)), None)


def needs_model(row: Row[Any]) -> bool:
    """Say whether a capture was begun with a model. A worker that has none must leave such a capture alone."""
    return not row.policy.endswith(VERBATIM)


def finish(services: Services, address: ScopeKey, id_: str, me: str, *, wait: bool) -> None:
    """Run a capture to its end. If another worker has it, leave it to that one, and perhaps `wait` for it."""
    deadline, pause = time.monotonic() + _WAIT_SECONDS, 0.005
    while True:
        with suppress(_Overtaken):
            _Job(services, address, id_, me).run()
            break
        if services.read(address, lambda scope: find(scope, id_)) is None:
            break
        if not wait:
            return
        if time.monotonic() > deadline:
            raise ConflictError("operation_running", "Another worker is still on this key. Ask again later.")
        time.sleep(pause)
        pause = min(pause * 2, 0.25)
    services.choosers.pop(id_, None)


class _Job:
    """One worker's attempt at a capture. `me` is the name under which it holds the lease."""

    def __init__(self, services: Services, address: ScopeKey, id_: str, me: str) -> None:
        self._services, self._address, self._id, self._me = services, address, id_, me
        self._chooser = services.choosers.get(id_)
        self._prepared: Prepared | None = None

    def run(self) -> None:
        row, spec, self._result = self._services.read(self._address, self._load)
        if row is None or (row.holder != self._me and leases.held(row.holder, row.until, time.time())):
            raise _Overtaken
        if needs_model(row) and not self._services.has_model:
            raise ProviderError("no_model", "This capture was begun with a side model. Open the memory with model=.")
        if row.holder != self._me:
            (row, spec, self._result), _ = self._services.write(self._address, self._claim, create=False)
        assert row is not None
        self._row, self._spec = row, spec
        self._policy, self._verbatim = row.policy.removesuffix(VERBATIM), not needs_model(row)
        self._address = ScopeKey(self._address.user, self._address.project, self._address.agent, row.thread)
        try:
            self._work(row.turns)
        except _Overtaken:
            raise
        except Exception as error:
            with suppress(StorageError):
                self._fail(error)
            raise

    def _load(self, scope: ScopeTx) -> tuple[Row[Any] | None, IndexSpec | None, Result]:
        done = operations.find(scope, [self._id]).get(self._id)
        return find(scope, self._id), IndexSpec.read(scope.tx), done.result if done else []

    def _claim(self, scope: ScopeTx) -> tuple[Row[Any] | None, IndexSpec | None, Result]:
        row = find(scope, self._id)
        if row is None or leases.held(row.holder, row.until, scope.now / 1e6):
            raise _Overtaken
        scope.run(_SET, operation=self._id, holder=self._me, until=scope.now / 1e6 + LEASE_SECONDS)
        return self._load(scope)

    def _step(self, work: Callable[[ScopeTx], T]) -> T:
        """Run `work` in a transaction that renews the lease. Raises `_Overtaken` if the lease has been lost."""

        def fenced(scope: ScopeTx) -> T:
            row = find(scope, self._id)
            if row is None or row.holder != self._me:
                raise _Overtaken
            scope.run(_SET, operation=self._id, until=scope.now / 1e6 + LEASE_SECONDS)
            scope.operation = self._id
            return work(scope)

        return self._services.write(self._address, fenced, create=False)[0]

    def _check(self) -> None:
        self._step(lambda scope: None)

    def _fail(self, error: Exception) -> None:
        failures = self._row.failures + (not isinstance(error, BudgetExceededError))  # a refusal costs nothing
        values = {"holder": None, "failures": failures, "error": describe(error)}
        pause = _PAUSE_SECONDS * 2 ** min(failures, GIVE_UP)
        self._step(lambda scope: scope.run(_SET, operation=self._id, until=scope.now / 1e6 + pause, **values))

    def _work(self, turns: list[Turn]) -> None:
        if self._verbatim and self._policy == "auto":
            self._store_verbatim(turns)
            return
        for id_, _ in self._result[:]:
            self._settle(id_)
        while turns:
            now, turns = (turns, []) if self._verbatim else _first_chunk(turns)
            with ExitStack() as stack:
                for id_ in self._extract(now, turns, stack):
                    self._settle(id_)
        self._step(lambda scope: operations.end(scope, self._id, "done"))

    def _wording(self, text: str, turns: Sequence[Turn], **others: Any) -> Wording:
        ids = list(dict.fromkeys(turn["id"] for turn in turns if turn["id"]))
        return Wording(text, self._row.source, self._row.revision, ids, at=self._row.said_at, **others)

    def _record(self, wording: Wording, state: Any, batch: str | None = None) -> FactRow:
        return FactRow(
            wording, uuid.uuid4().hex, state, wording.at, None, self._row.metadata or {}, self._row.expires_at, batch
        )

    def _spoken(self, turns: Sequence[Turn]) -> list[Wording]:
        return [self._wording(turn["text"], [turn], speaker=speaker(turn), spoken=True) for turn in turns]

    def _store_verbatim(self, turns: list[Turn]) -> None:
        def store(scope: ScopeTx) -> None:
            kept = [_say(scope, self._record(wording, "active")) for wording in self._spoken(turns)]
            operations.end(scope, self._id, "done", result=[(record.id, record.version) for record in kept])

        texts = [wording.embedded for wording in self._spoken(turns)]
        with self._services.indexer.preparing(self._spec, texts, self._address.payer(self._id)) as prepared:
            self._step(store)
            self._services.index(self._address, prepared, self._id)

    def _extract(self, turns: list[Turn], rest: list[Turn], stack: ExitStack) -> list[str]:
        """Store these turns' facts as pending, index them and give their ids. `rest` is left for the next call."""
        payer, batch = self._address.payer(self._id), uuid.uuid4().hex
        backends = self._services.backends
        if not self._verbatim and (model := backends.extraction_model):
            lines = [attributed(turn["text"], turn["name"]) for turn in turns]

            def ask(system: str, request: str) -> list[str]:
                self._check()
                return judging.read_facts(model.ask("extraction", system, request, payer))

            texts = backends.extractor(lines, from_micros(self._row.said_at).date(), ask)
            found = [self._wording(part, turns, inferred=True) for text in texts for part in split(text)]
        else:
            found = self._spoken(turns)

        def store(scope: ScopeTx) -> Result:
            made = [self._record(wording, "pending", batch) for wording in found]
            result = [(lifecycle.create(scope, record).id, 1) for record in made]
            scope.run(_SET, operation=self._id, turns=rest)
            operations.change(scope, self._id, result=self._result + result)
            return result

        # The facts are committed before they are embedded, so that no later failure pays for the extraction again.
        added = self._step(store)
        self._result += added
        if found:
            preparing = self._services.indexer.preparing(self._spec, [wording.embedded for wording in found], payer)
            self._prepared = stack.enter_context(preparing)
            self._services.index(self._address, self._prepared, self._id)
        return [id_ for id_, _ in added]

    def _settle(self, id_: str) -> None:
        """Review a pending fact and apply the policy. Start again if another writer changes what the review read."""
        policy = self._policy
        for _ in range(review.ATTEMPTS if policy != "manual" else 0):
            try:
                found = review.review(
                    self._services,
                    self._address,
                    id_,
                    prepared=self._prepared,
                    operation=self._id,
                    before_call=self._check,
                )
                if policy == "auto" and found.proposal not in (None, "conflict"):
                    self._resolve(found, None)
                elif self._chooser and (decision := self._chooser(found)) is not None:
                    self._resolve(found, checks.choice(decision, get_args(Decision), "decision"))
                return
            except (ConflictError, InvalidInputError) as error:
                if error.code in ("not_pending", "not_found"):  # someone else has dealt with it
                    return
                if error.code != "stale_review":
                    raise
        if policy != "manual":
            raise stale()

    def _resolve(self, found: Review, decision: Decision | None) -> None:
        def apply(scope: ScopeTx) -> Result:
            kept = resolve(scope, found.fact.id, found.id, decision)
            result = [(kept.id, kept.version) if each[0] == found.fact.id else each for each in self._result]
            operations.change(scope, self._id, result=result)
            return result

        self._result = self._step(apply)


def _say(scope: ScopeTx, record: FactRow) -> FactRow:
    """Store a turn as an active fact. The same words again on the same day only support the first."""
    wording = record.wording
    for same in lifecycle.identical(scope, wording):
        is_alike = record.metadata.items() <= same.metadata.items() and same.expires_at == record.expires_at
        if is_alike and same.valid_from // DAY == wording.at // DAY:
            if not lifecycle.cites(scope, same, wording):
                lifecycle.support(scope, same, wording)
            return same
    return lifecycle.create(scope, record)


def _first_chunk(turns: list[Turn]) -> tuple[list[Turn], list[Turn]]:
    """As many turns as one extraction reads, and the rest."""
    size = 0
    for count, turn in enumerate(turns):
        if (size := size + len(turn["text"])) > checks.MAX_TEXT:
            return turns[:count], turns[count:]
    return turns, []
