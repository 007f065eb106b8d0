"""Starting captures, saying what became of one, and discarding it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

from langgraph_memory.budgets import Payer
from langgraph_memory.concurrency.background import report
from langgraph_memory.errors import AgentMemoryError, ConflictError, InvalidInputError
from langgraph_memory.facts import leases
from langgraph_memory.facts.capture import job, retry
from langgraph_memory.facts.capture.batch import Capture, CaptureBatch, outcome
from langgraph_memory.facts.recovery import recover
from langgraph_memory.facts.services import Chooser, Services, raise_if_fatal
from langgraph_memory.facts.storage import lifecycle, operations
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.values import Fact, Operation

__all__ = ["Capture", "Capturing", "capturing_turns", "discard", "operation", "remember"]


class Capturing:
    """Captures that have been prepared. Store them with `ask` inside a write of your own, and then call `finish`.

    Attributes:
        ask: See `CaptureBatch.ask`.
    """

    def __init__(self, services: Services, batch: CaptureBatch, me: str | None, *, is_turn: bool) -> None:
        self._services = services
        self._batch = batch
        self._me = me
        self._is_turn = is_turn
        self.ask = batch.ask

    def run(self) -> list[Fact]:
        """Store the captures in a transaction of their own, and `finish`."""
        self._services.transact(self._batch.address, lambda tx: self.ask(tx)(None), self._batch.requests)
        return self.finish()

    def finish(self) -> list[Fact]:
        """After the commit, run the captures that need a job, and give the facts. Usually nothing is left to do."""
        written = self._batch.written
        if written is None:
            return []
        services = self._services
        scope = written.scope
        try:
            self._index(scope)
        except AgentMemoryError as error:
            self._fail(scope.address, error, self._batch.ids[0])
        has_succeeded = written.has_stored
        facts: list[Fact] = []
        for id_ in self._batch.ids:
            try:
                ended = written.ended.get(id_)
                if isinstance(ended, ConflictError):
                    raise ended
                if ended is not None:
                    facts += ended
                elif self._me is None:
                    later = partial(_later, services, scope, id_)
                    services.background.submit(f"capture:{scope.address.key}", "capture", later)
                else:
                    loaded = written.loaded
                    written.loaded = None
                    facts += _finish(services, scope.address, id_, self._me, loaded)
                    has_succeeded = True
            except AgentMemoryError as error:
                self._fail(scope.address, error, id_)
        if has_succeeded:
            recover(services, scope, hopeful=True)
        return facts if self._me else []

    def _index(self, scope: ScopeTx) -> None:
        """Deal with what the transaction queued. A turn waits only for an outside store to take finished vectors."""
        if not scope.prepared.analyses:
            return
        raise_if_fatal(scope.prepared)
        may_wait = not self._is_turn or (scope.may_be_outside and scope.prepared.is_whole)
        if scope.prepared.error or (self._me and may_wait):
            self._services.index(scope, self._batch.ids[0])
        elif scope.queued:
            self._services.index_later(scope.address)

    def _fail(self, address: ScopeKey, error: AgentMemoryError, operation: str) -> None:
        if not self._is_turn:
            raise error
        if error.code != "source_revoked":
            report("capture", error, retry.outlook(self._services, address, operation))


def remember(
    services: Services,
    address: ScopeKey,
    kind: str,
    capture: Capture,
    review: str | Chooser,
    background: bool = False,
) -> list[Fact]:
    """Store a capture, then run it. With `background`, return at once and run it there."""
    asked = [(capture.request(address, kind), capture)]
    with _capturing(services, address, asked, review, background, is_turn=False) as capturing:
        return capturing.run()


def capturing_turns(
    services: Services, address: ScopeKey, turns: Sequence[Capture], review: str | Chooser, background: bool
) -> AbstractContextManager[Capturing]:
    """Prepare the captures of a thread's turns. Once they are stored, a failure is an event."""
    # Such a key is made from the message, so it stands for the same turn even if a checkpointer has altered the text.
    asked = [(replace(turn.request(address, "remember"), trusts_key=True), turn) for turn in turns]
    return _capturing(services, address, asked, review, background, is_turn=True)


@contextmanager
def _capturing(
    services: Services,
    address: ScopeKey,
    asked: Sequence[tuple[ChangeRequest, Capture]],
    review: str | Chooser,
    background: bool,
    *,
    is_turn: bool,
) -> Iterator[Capturing]:
    policy = ("ask" if callable(review) else review) + ("" if services.extracts else job.VERBATIM)
    with leases.holder() as holder:
        me = None if background else holder
        batch = CaptureBatch(services, address, asked, policy, me)
        batch.prepare(hurry=is_turn)
        if callable(review):
            services.choosers.update(dict.fromkeys(batch.ids, review))
        try:
            yield Capturing(services, batch, me, is_turn=is_turn)
        finally:
            for id_ in batch.written.ended if batch.written else batch.ids:  # These have no job that needs a chooser.
                services.choosers.pop(id_, None)


def _finish(services: Services, address: ScopeKey, id_: str, me: str, loaded: job.Loaded | None) -> list[Fact]:
    facts = job.finish(services, address, id_, me, wait=True, loaded=loaded)
    if facts is None:
        ended = services.read(address, lambda scope: outcome(scope, operations.find(scope, [id_])[id_]))
        if isinstance(ended, ConflictError):
            raise ended
        return ended
    return facts


def _later(services: Services, scope: ScopeTx, id_: str) -> None:
    if retry.attempt(services, scope.address, id_, wait=True):
        recover(services, scope, hopeful=True)


def operation(services: Services, address: ScopeKey, key: str) -> Operation | None:
    id_ = operations.operation_id(address, key)
    scope, row, capture = services.read(
        address, lambda scope: (scope, operations.find(scope, [id_]).get(id_), job.find(scope, id_))
    )
    if row is None:
        return None
    if capture:  # Without this, a caller who polls after a restart would wait for ever.
        recover(services, scope)
    state, error = (retry.state_of(capture, time.time()), capture.error) if capture else (row.state, None)
    return Operation(key, row.kind, state, tuple(dict(row.result)), error, services.ledger.usage(Payer(operation=id_)))


def discard(scope: ScopeTx, id_: str) -> None:
    row = operations.find(scope, [id_]).get(id_)
    if row is None:
        raise InvalidInputError("not_found", "This scope has no operation with that key. Check the key.")
    if row.state == "done":
        raise ConflictError("operation_done", "That operation has finished. Delete or revoke its facts instead.")
    if row.state == "queued":
        capture = job.find(scope, id_)
        operations.end(scope, id_, "discarded")
        scope.operation = id_
        for words in scope.get_many(job.list_words(capture.turns if capture else ())).values():
            if words.state == "active":
                lifecycle.set_aside(scope, words)
        for record in scope.get_many(dict(row.result)).values():
            if record.state == "pending":
                lifecycle.disable(scope, record, "discarded")
                scope.save(record, "discard")
