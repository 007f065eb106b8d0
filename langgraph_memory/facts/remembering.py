"""Starting captures, saying what became of one, and discarding it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy import Row, insert

from langgraph_memory.background import report
from langgraph_memory.budgets import Payer
from langgraph_memory.db.schema.facts import captures
from langgraph_memory.errors import AgentMemoryError, ConflictError, InvalidInputError
from langgraph_memory.facts import leases
from langgraph_memory.facts.capture import job, retry, verbatim
from langgraph_memory.facts.capture.small_talk import without_small_talk
from langgraph_memory.facts.capture.verbatim import Origin
from langgraph_memory.facts.indexing.vectors import IndexSpec
from langgraph_memory.facts.recovery import recover
from langgraph_memory.facts.services import Chooser, Services
from langgraph_memory.facts.storage import context, lifecycle, operations, spans
from langgraph_memory.facts.storage.operations import Request
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.turns import Turn, mended
from langgraph_memory.facts.values import Fact, Operation, Scalar, Source

_ADD = insert(captures)


@dataclass(frozen=True, slots=True)
class Capture:
    """A user's turns, with their context, that are to be remembered under one key."""

    key: str | None
    turns: list[Turn]
    source: Source | None = None
    said_at: int | None = None
    metadata: Mapping[str, Scalar] = field(default_factory=dict)
    expires_at: int | None = None

    def request(self, address: ScopeKey, kind: str) -> Request:
        # Context is no part of the input, and the later options join it only if set, so that old keys still match.
        own, source = [turn for turn in self.turns if "role" not in turn], self.source
        more = [[self.metadata, self.expires_at]] if self.metadata or self.expires_at is not None else []
        return Request.of(address, self.key, kind, own, source and (source.id, source.revision), self.said_at, *more)


@dataclass
class _Begun:
    """What one transaction made of some captures.

    Attributes:
        ended: The facts of each capture that needs no job, or the error that it ended with, by operation id.
        loaded: The first capture that does need one.
        has_stored: Some capture began and ended in this transaction.
    """

    ended: dict[str, list[Fact] | ConflictError] = field(default_factory=dict)
    loaded: job.Loaded | None = None
    spec: IndexSpec | None = None
    has_stored: bool = False


def remember(
    services: Services,
    address: ScopeKey,
    kind: str,
    capture: Capture,
    review: str | Chooser,
    background: bool = False,
) -> list[Fact]:
    """Store a capture, then run it. With `background`, return at once and run it there."""

    def fail(error: AgentMemoryError, operation: str) -> None:
        raise error

    return _run(services, address, [(capture.request(address, kind), capture)], review, background, fail)


def capture_turns(
    services: Services, address: ScopeKey, turns: Sequence[Capture], review: str | Chooser, background: bool
) -> list[Fact]:
    """Store the captures of a thread's turns in one transaction, then run them.

    This raises only if they could not be stored. A later failure is an event, and a revoked turn is passed over.
    """

    def fail(error: AgentMemoryError, operation: str) -> None:
        if error.code != "source_revoked":
            report("capture", error, retry.outlook(services, address, operation))

    # Such a key is made from the message, so it stands for the same turn even if a checkpointer has altered the text.
    asked = [(replace(each.request(address, "remember"), trusts_key=True), each) for each in turns]
    return _run(services, address, asked, review, background, fail)


def _run(
    services: Services,
    address: ScopeKey,
    asked: Sequence[tuple[Request, Capture]],
    review: str | Chooser,
    background: bool,
    fail: Callable[[AgentMemoryError, str], None],
) -> list[Fact]:
    policy = ("ask" if callable(review) else review) + ("" if services.extracts else job.VERBATIM)
    ids = list(dict.fromkeys(request.id for request, _ in asked))
    facts: list[Fact] = []
    with leases.holder() as me:
        try:
            services.choosers.update(dict.fromkeys(ids, review) if callable(review) else {})
            begin = partial(_begin, services, asked, policy, None if background else me)
            begun, scope = services.write(address, begin)
        except BaseException:
            _drop_choosers(services, ids)
            raise
        _drop_choosers(services, list(begun.ended))
        if texts := [
            text for record in scope.touched if record.version == 1 for text in spans.to_embed(record.wording)
        ]:
            try:
                _index(services, address, begun.spec, texts, ids[0], background)
            except AgentMemoryError as error:
                fail(error, ids[0])
        has_succeeded = begun.has_stored
        for id_ in ids:
            try:
                if isinstance(ended := begun.ended.get(id_), ConflictError):
                    raise ended
                if ended is None and background:
                    services.background.submit(
                        f"capture:{address.key}", "capture", partial(_later, services, scope, id_)
                    )
                elif ended is None:
                    loaded, begun.loaded = begun.loaded, None
                    ended, has_succeeded = _finish(services, address, id_, me, loaded), True
                facts += ended or []
            except AgentMemoryError as error:
                fail(error, id_)
    if has_succeeded:
        recover(services, scope, hopeful=True)
    return [] if background else facts


def _drop_choosers(services: Services, ids: Sequence[str]) -> None:
    for id_ in ids:
        services.choosers.pop(id_, None)


def _index(
    services: Services, address: ScopeKey, spec: IndexSpec | None, texts: list[str], operation: str, background: bool
) -> None:
    if background:
        services.index_later(address)
        return
    with services.indexer.preparing(spec, texts, address.payer(operation)) as prepared:
        services.index(address, prepared, operation)


def _finish(services: Services, address: ScopeKey, id_: str, me: str, loaded: job.Loaded | None) -> list[Fact]:
    facts = job.finish(services, address, id_, me, wait=True, loaded=loaded)
    if facts is None:
        ended = services.read(address, lambda scope: _outcome(scope, operations.find(scope, [id_])[id_]))
        if isinstance(ended, ConflictError):
            raise ended
        return ended
    return facts


def _later(services: Services, scope: ScopeTx, id_: str) -> None:
    if retry.attempt(services, scope.address, id_, wait=True):
        recover(services, scope, hopeful=True)


def _begin(
    services: Services, asked: Sequence[tuple[Request, Capture]], policy: str, me: str | None, scope: ScopeTx
) -> _Begun:
    """Journal each capture whose key is new. One that needs no model and no review is stored and ended at once."""
    begun = _Begun(spec=IndexSpec.read(scope.tx))
    known = operations.earlier(scope, [request for request, _ in asked])
    withdrawn = context.withdrawn(scope, [turn for _, capture in asked for turn in capture.turns])
    seen: list[str] = []
    for order, (request, capture) in enumerate(asked):
        if request.id in seen:
            continue
        seen.append(request.id)
        if row := known.get(request.id):
            if row.state != "queued":
                begun.ended[request.id] = _outcome(scope, row)
            continue
        if capture.source and scope.is_revoked(capture.source):
            if not request.trusts_key:
                raise _revoked()  # This rolls back, so that a refused call does not even create the scope.
            begun.ended[request.id] = _revoked()
            continue
        source = capture.source
        said_at = scope.now + order if capture.said_at is None else capture.said_at  # A microsecond keeps their order.
        origin = Origin(
            source.id if source else None,
            source.revision if source else None,
            said_at,
            capture.metadata or None,
            capture.expires_at,
        )
        turns = [mended(turn) for turn in capture.turns if "role" not in turn or services.extracts]
        turns = [turn for turn in without_small_talk(turns) if not withdrawn(turn)] if services.extracts else turns
        if not turns or policy == "auto" + job.VERBATIM:
            scope.operation, begun.has_stored = request.id, True
            kept = [verbatim.keep(scope, record) for record in origin.spoken(turns)]
            operations.record(scope, request, [(record.id, record.version) for record in kept])
            begun.ended[request.id] = list({record.id: record.to_fact() for record in kept}.values())
            continue
        operations.record(scope, request, [], "queued")
        lease = {"holder": me, "until": job.lease_end(services, scope) if me else scope.now / 1e6, "failures": 0}
        work = {"thread": scope.address.thread, "policy": policy, "turns": turns}
        scope.tx.execute(_ADD, {"scope": scope.id, "id": request.id, **asdict(origin), **lease, **work})
    if me and (queued := [id_ for id_ in seen if id_ not in begun.ended]):
        is_only = len(queued) == 1 and not (scope.row and scope.row.capturing)
        begun.loaded = job.load(scope, queued[0], is_only=is_only)
    return begun


def _outcome(scope: ScopeTx, row: Row[Any]) -> list[Fact] | ConflictError:
    """Give the facts of a capture that has ended, or the error that says why it has none."""
    if row.state == "revoked":
        return _revoked()
    if row.state == "discarded":
        return ConflictError("discarded", "This key was discarded. Use a new key.")
    return job.facts_of(scope, row.result)


def _revoked() -> ConflictError:
    return ConflictError("source_revoked", "That source was revoked, for good. Write from another.")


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
        operations.end(scope, id_, "discarded")
        scope.operation = id_
        for record in scope.get_many(dict(row.result)).values():
            if record.state == "pending":
                lifecycle.disable(scope, record, "discarded")
                scope.save(record, "discard")
