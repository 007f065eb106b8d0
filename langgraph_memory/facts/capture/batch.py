"""Storing some captures in one transaction, in three steps that keep the transaction short.

`CaptureBatch.prepare` does the slow work beforehand. In the transaction, `ask` submits the scope's lock and every read,
so that they share one round trip, and the function that it returns submits the writes.
"""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from sqlalchemy import Row, insert

from langgraph_memory.dates.clock import read_offset
from langgraph_memory.db import Tx
from langgraph_memory.db.revocations import Mark
from langgraph_memory.db.schema.facts import captures
from langgraph_memory.errors import ConflictError
from langgraph_memory.facts.capture import job, sending, verbatim
from langgraph_memory.facts.capture.verbatim import Origin, Repeats
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage import context, labels, operations
from langgraph_memory.facts.storage.analysis import Prepared
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.turns import CapturedMessage, mended, place_in_context
from langgraph_memory.facts.values import Fact, Scalar, Source
from langgraph_memory.labelling import Frame
from langgraph_memory.search import replies
from langgraph_memory.search.replies import Replies

_ADD = insert(captures)


@dataclass(frozen=True, slots=True)
class Capture:
    """A user's turns, with their context, that are to be remembered under one key.

    `frame` is what earlier messages have announced about the first turn, such as a role-play.
    """

    key: str | None
    turns: list[CapturedMessage]
    source: Source | None = None
    said_at: int | None = None
    metadata: Mapping[str, Scalar] = field(default_factory=dict)
    expires_at: int | None = None
    given: list[CapturedMessage] | None = None  # the turns before their secrets were masked, for which the key stands
    frame: Frame = Frame.NONE
    utc_offset: int | None = None  # that of `said_at`. Without it, the user's zone applies.
    heard_at: int | None = None  # in place of the present. Unlike `said_at`, it is no part of what the key stands for.

    def request(self, address: ScopeKey, kind: str) -> ChangeRequest:
        # Context is no part of the input, and the later options join it only if set, so that old keys still match.
        own = [turn for turn in self.given or self.turns if "role" not in turn]
        source = self.source and (self.source.id, self.source.revision)
        more = [[self.metadata, self.expires_at]] if self.metadata or self.expires_at is not None else []
        return ChangeRequest.of(address, self.key, kind, own, source, self.said_at, *more)

    def origin(self, now: int, utc_offset: int | None = None) -> Origin:
        return Origin(
            self.source.id if self.source else None,
            self.source.revision if self.source else None,
            (self.heard_at or now) if self.said_at is None else self.said_at,
            self.metadata or None,
            self.expires_at,
            utc_offset if self.utc_offset is None else self.utc_offset,
        )


@dataclass
class Written:
    """What one transaction made of some captures.

    Attributes:
        ended: The facts of each capture that needs no job, or the error that it ended with, by operation id.
        loaded: The first capture that does need one.
        has_stored: Some capture began and ended in this transaction.
    """

    scope: ScopeTx
    ended: dict[str, list[Fact] | ConflictError] = field(default_factory=dict)
    loaded: job.Loaded | None = None
    has_stored: bool = False


class CaptureBatch:
    """Captures that are journaled together. One that needs no model and no review is stored and ended at once.

    Args:
        me: The name under which the caller will run the captures' jobs. With None they are left to the background.
    """

    def __init__(
        self,
        services: Services,
        address: ScopeKey,
        asked: Sequence[tuple[ChangeRequest, Capture]],
        policy: str,
        me: str | None,
    ) -> None:
        self._services = services
        self.address = address
        self.requests = [request for request, _ in asked]
        self._asked: dict[str, tuple[ChangeRequest, Capture]] = {}
        for request, capture in asked:
            self._asked.setdefault(request.id, (request, capture))
        self._policy = policy
        self._me = me
        self._is_verbatim = policy == "auto" + job.VERBATIM
        # Words that a person must approve, or that an application has no use for, are not kept beside the facts.
        self._keeps_words = policy == "auto" and not services.is_narrowed
        self._turns = {id_: self._turns_of(capture) for id_, (_, capture) in self._asked.items()}
        self._sent = self._turns  # the turns that need a job
        self._prepared = Prepared()
        self._digests: set[int] = set()
        self.ids = list(self._asked)
        self.written: Written | None = None

    def _turns_of(self, capture: Capture) -> list[CapturedMessage]:
        turns = place_in_context([mended(turn) for turn in capture.turns], capture.frame)
        if not self._services.extracts:
            return [turn for turn in turns if "role" not in turn]
        if self._keeps_words:
            return [turn if "role" in turn else {**turn, "words": uuid.uuid4().hex} for turn in turns]
        return turns

    def _wordings(self, ids: Sequence[str]) -> list[Wording]:
        return [record.wording for id_ in ids for record in self._asked[id_][1].origin(0).spoken(self._turns[id_])]

    def prepare(self, *, hurry: bool) -> None:
        """Label and embed the turns that are kept word for word, and choose those to extract. Call it before a write.

        With `hurry`, a turn is waiting, so the embedder gets little time, and the keys are taken to be new.
        """
        if self._is_verbatim:
            self._digests = verbatim.digests_of(self._wordings(self.ids))
        if self._is_verbatim or self._keeps_words:
            self._prepare_texts(hurry=hurry)
        if self._services.extracts:
            self._sent = {id_: sending.choose_turns(turns, self._is_wanted) for id_, turns in self._turns.items()}

    def _is_wanted(self, turn: CapturedMessage) -> bool:
        if self._services.is_narrowed or self._services.extraction.schema:
            return True  # The labeller does not know what the application wants.
        wording = Wording(turn["text"], **verbatim.describe_speech(turn))
        prepared = self._prepared if self._keeps_words else Prepared()
        described = prepared.describe(prepared.analysis_of(wording))
        return sending.may_hold_fact(turn["text"], [item.sentence for item in described])

    def _prepare_texts(self, *, hurry: bool) -> None:
        indexer = self._services.indexer
        if self._me is None:
            self._prepared = indexer.analyse(self._wordings(self.ids))
        elif wordings := self._wordings(self.ids if hurry else self._services.db.read(self._find_new)):
            spec = self._services.vectors.known_spec()
            self._prepared = indexer.prepare(spec, wordings, self.address.payer(self.ids[0]), hurry=hurry)

    def _find_new(self, tx: Tx) -> list[str]:
        """A key that was used before must call no provider, and neither must text from a revoked source."""
        known, is_revoked = self._ask_history(tx)()
        return [id_ for id_, (_, capture) in self._asked.items() if id_ not in known and not is_revoked(capture.source)]

    def _ask_history(self, tx: Tx) -> Callable[[], tuple[dict[str, Row[Any]], Callable[[Source | None], bool]]]:
        earlier = operations.ask_earlier(tx, self.address.key, self.requests)
        sources = {capture.source.id for _, capture in self._asked.values() if capture.source}
        among = self.address.revocations.ask(tx, sources)

        def read() -> tuple[dict[str, Row[Any]], Callable[[Source | None], bool]]:
            revoked = among()
            is_threads_own = any(request.trusts_key for request in self.requests)
            marks = [Mark.PRIVATE, Mark.TASK, Mark.RESENT] if is_threads_own else []

            def is_revoked(source: Source | None) -> bool:
                if source is None:
                    return False
                return revoked.covers(source.id, source.revision) or revoked.has_mark(marks, source.id, source.revision)

            return earlier(), is_revoked

        return read

    def ask(self, tx: Tx, thread: str | None = None) -> Callable[[Replies | None], ScopeTx]:
        """Submit the scope's lock and all reads. The result reads them, and submits the writes.

        It takes all the replies to these captures' turns, which are messages of `thread`, whose lock the caller has
        asked for. With None, they are left for `recall.replies.catch_up`.
        """
        acquired = ScopeTx.acquiring(tx, self.address)
        history = self._ask_history(tx)
        withdrawn = context.ask_withdrawn(tx, self.address, [turn for turns in self._turns.values() for turn in turns])
        repeats = verbatim.ask_repeats(tx, self.address.key, self._digests)
        add_replies = replies.ask_to_add(tx, self.address.key, thread) if thread else None

        def write(answers: Replies | None = None) -> ScopeTx:
            scope = acquired()
            scope.prepared = self._prepared
            had_all_replies = scope.answered == scope.docs
            written = self._write(scope, *history(), withdrawn(), repeats())
            scope.flush()
            if add_replies and answers is not None:
                add_replies(scope.id, answers)
                if had_all_replies and scope.answered < scope.docs:
                    labels.note_answered(tx, scope.id, scope.docs)
            self.written = written
            return scope

        return write

    def _write(
        self,
        scope: ScopeTx,
        known: dict[str, Row[Any]],
        is_revoked: Callable[[Source | None], bool],
        is_withdrawn: Callable[[CapturedMessage], bool],
        repeats: Repeats,
    ) -> Written:
        written = Written(scope)
        offset = read_offset(scope.tx.clock)
        for order, (request, capture) in enumerate(self._asked.values()):
            if row := known.get(request.id):
                if row.state != "queued":
                    written.ended[request.id] = outcome(scope, row)
                continue
            if is_revoked(capture.source):
                if not request.trusts_key:
                    raise _revoked()  # This rolls back, so that a refused call does not even create the scope.
                written.ended[request.id] = _revoked()
                continue
            if capture.source:
                scope.revoked[capture.source] = False
            origin = capture.origin(scope.now + order, offset)  # A microsecond keeps their order.
            turns = [turn for turn in self._sent[request.id] if not is_withdrawn(turn)]
            scope.operation = request.id
            if self._keeps_words:
                verbatim.keep_words(scope, origin, self._turns[request.id])
            if turns and not self._is_verbatim:
                self._queue_job(scope, request, origin, turns)
                continue
            kept = [verbatim.keep(scope, record, repeats) for record in origin.spoken(turns)]
            operations.record(scope, request, [(record.id, record.version) for record in kept])
            written.ended[request.id] = list({record.id: record.to_fact() for record in kept}.values())
            written.has_stored = True
        if self._me and (queued := [id_ for id_ in self.ids if id_ not in written.ended]):
            is_only = len(queued) == 1 and not (scope.row and scope.row.capturing)
            written.loaded = job.load(scope, queued[0], is_only=is_only)
        return written

    def _queue_job(self, scope: ScopeTx, request: ChangeRequest, origin: Origin, turns: list[CapturedMessage]) -> None:
        operations.record(scope, request, [], "queued")
        until = job.lease_end(self._services, scope) if self._me else scope.tx.now()
        lease = {"holder": self._me, "until": until, "failures": 0}
        work = {"thread": scope.address.thread, "policy": self._policy, "turns": turns}
        scope.tx.execute(_ADD, {"scope": scope.id, "id": request.id, **asdict(origin), **lease, **work})


def outcome(scope: ScopeTx, row: Row[Any]) -> list[Fact] | ConflictError:
    """Give the facts of a capture that has ended, or the error that says why it has none."""
    if row.state == "revoked":
        return _revoked()
    if row.state == "discarded":
        return ConflictError("discarded", "This key was discarded. Use a new key.")
    return job.facts_of(scope, row.result)


def _revoked() -> ConflictError:
    return ConflictError("source_revoked", "That source was revoked, for good. Write from another.")
