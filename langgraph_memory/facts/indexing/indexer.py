"""Applying a scope's queued index writes.

One worker at a time writes a scope's vectors. It holds the scope's lease, which is its right to do so until a set time.
It needs no lease if it has the vectors already and the store is in the journal's database, as one transaction does all.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row, bindparam, delete, select, update

from langgraph_memory.background import report
from langgraph_memory.budgets import Payer
from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.facts import queue, scopes, wordings
from langgraph_memory.db.schema.recall import spans
from langgraph_memory.errors import AgentMemoryError, ProviderError, StorageError
from langgraph_memory.facts import leases
from langgraph_memory.facts.indexing.packing import pack
from langgraph_memory.facts.indexing.traits import Traits
from langgraph_memory.facts.indexing.vectors import FATAL, IndexSpec, Vectors, store_errors
from langgraph_memory.facts.sentences import Kind
from langgraph_memory.facts.storage.transaction import HERE, KEYED, enqueue
from langgraph_memory.facts.turns import attributed
from langgraph_memory.index import Point, Vector
from langgraph_memory.index.embedder import RefusedTexts
from langgraph_memory.masking import mask

LEASE_SECONDS = 30.0
WAIT_SECONDS = 2.0
BATCH = 256
_BATCH_CHARS = 400_000
_GIVE_UP = 10  # failures; by then a text has been tried alone, and only `reconcile` tries it again
_REFUSAL = 4  # the failures that it counts for if the embedder refuses a text and takes others

_SCOPE = select(scopes).where(scopes.c.key == bindparam("key"))
_LEASE = update(scopes).where(scopes.c.id == HERE)
_QUEUED = (
    select(queue.c.doc, queue.c.ticket, queue.c.failures, wordings.c.indexed, wordings.c.text, wordings.c.speaker)
    .add_columns(wordings.c.spoken)
    .outerjoin(wordings, (wordings.c.scope == queue.c.scope) & (wordings.c.doc == queue.c.doc))
    .where(queue.c.failures < _GIVE_UP)
    .order_by(queue.c.failures, queue.c.doc)
    .limit(BATCH)
)
_NEXT, _NEXT_BY_KEY = _QUEUED.where(queue.c.scope == HERE), _QUEUED.where(queue.c.scope == KEYED)
_DROPS = _NEXT.where(wordings.c.indexed.is_not(True))
_ROW = (queue.c.scope == HERE, queue.c.doc == bindparam("number"))
_DONE = delete(queue).where(*_ROW, queue.c.ticket == bindparam("seen"))
_PARTS = select(spans.c.doc, spans.c.start, spans.c.stop, spans.c.kind, spans.c.form)
_SPANS = _PARTS.where(spans.c.scope == HERE, spans.c.doc.in_(bindparam("docs", expanding=True)))
_NEXT_SPANS = _PARTS.where(
    spans.c.scope == KEYED, spans.c.doc.in_(select((_next := _NEXT_BY_KEY.subquery()).c.doc).where(_next.c.indexed))
)
_EMBEDDED = update(spans).where(
    spans.c.scope == HERE, spans.c.doc == bindparam("number"), spans.c.start == bindparam("at")
)
_FAILED = update(queue).where(*_ROW).values(failures=queue.c.failures + 1)
_REFUSED = update(queue).where(*_ROW).values(failures=queue.c.failures + _REFUSAL)


@dataclass(slots=True)
class Prepared:
    """Vectors made before a commit, by text. They fit the index's `spec`. `error` says why some are missing."""

    vectors: dict[str, Vector]
    spec: IndexSpec | None = None
    error: AgentMemoryError | None = None


@dataclass(frozen=True, slots=True)
class _Claim:
    """The batch of queued rows that a worker has taken under the lease.

    Attributes:
        spans: The spans of those rows' wordings.
        embedded: The changes to those spans, once they have their vectors.
        refused: The wordings that the embedder refused. They stay queued.
    """

    scope: Row[Any]
    spec: IndexSpec | None
    rows: Sequence[Row[Any]]
    spans: Sequence[Row[Any]]
    embedded: list[dict[str, Any]] = field(default_factory=list)
    refused: set[int] = field(default_factory=set)


class Indexer:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self._db = vectors.db
        self._traits = Traits(vectors)
        self._prepared: dict[int, Prepared] = {}

    @contextmanager
    def preparing(self, spec: IndexSpec | None, texts: Sequence[str], payer: Payer) -> Iterator[Prepared]:
        """Embed before a commit, so that a bad vector writes nothing. Any writer may use the vectors meanwhile."""
        prepared = Prepared({})
        try:
            for batch in _within_limits(list(dict.fromkeys(texts))):
                spec, found = self._vectors.embed(spec, batch, payer)
                prepared.vectors.update(zip(batch, found, strict=True))
                prepared.spec = spec
        except RefusedTexts:
            pass  # `flush` indexes the other texts, and reports these.
        except AgentMemoryError as error:
            if error.code in FATAL:
                raise
            prepared.error = error
        self._prepared[id(prepared)] = prepared
        try:
            yield prepared
        finally:
            del self._prepared[id(prepared)]

    def write_at_once(self, key: str, prepared: Prepared) -> bool:
        """Apply all of a scope's queued writes in one transaction, if that is possible, and say whether it was."""
        spec = prepared.spec
        if spec is None or not self._vectors.store.in_journal or len(prepared.vectors) >= BATCH:
            return False
        self._vectors.open(spec)

        def work(tx: Tx) -> bool:
            claim = self._read(tx, key)
            texts, parts = _texts(claim), _span_texts(claim)
            if claim.scope.holder or claim.spec != spec or len(claim.rows) == BATCH:
                return False
            if not prepared.vectors.keys() >= {*texts.values(), *parts.values()}:
                return False
            if _said(claim, parts) and not self._traits.is_ready(spec):
                return False
            self._store(claim, spec, prepared.vectors)
            _finish(tx, claim)
            return True

        return self._db.write(work)

    def _read(self, tx: Tx, key: str) -> _Claim:
        tx.lock(f"scope:{key}")
        scope, queued, parts = (tx.execute(query, {"key": key}) for query in (_SCOPE, _NEXT_BY_KEY, _NEXT_SPANS))
        spec = IndexSpec.read(tx)
        return _Claim(scope.one(), spec, queued.all(), parts.all())

    def flush(
        self,
        key: str,
        *,
        payer: Payer | None = None,
        rounds: int | None = None,
        drops_only: bool = False,
        seize: bool = False,
        progress: Callable[[int], object] | None = None,
    ) -> bool:
        """Apply a scope's queued writes, and say whether all were applied.

        Some are left if `rounds` batches were not enough, or if another writer is slow to give up the lease. With
        `seize`, the lease is taken from that writer.
        """
        self._vectors.reach(None)
        with leases.holder() as me:
            claim = self._wait_for_lease(key, me, drops_only, seize)
            while claim and claim.rows:
                answering = self._vectors.embedder.answering  # in an outage, no text is to blame
                try:
                    self._apply(claim, me, payer or Payer(claim.scope.user_id))
                except Exception as error:
                    with suppress(StorageError):
                        self._release(claim, me, blame=answering and isinstance(error, ProviderError))
                    raise
                rounds = None if rounds is None else rounds - 1
                done, claim = len(claim.rows), self._commit(claim, me, drops_only, go_on=rounds != 0)
                if progress:
                    progress(done)
            return claim is not None

    def _wait_for_lease(self, key: str, me: str, drops_only: bool, seize: bool) -> _Claim | None:
        deadline, pause = time.monotonic() + WAIT_SECONDS, 0.002

        def attempt(tx: Tx) -> _Claim | bool:
            """Take the lease and give a claim. If another writer has it, say whether to go on waiting."""
            tx.lock(f"scope:{key}")
            scope = tx.execute(_SCOPE, {"key": key}).one()
            now, in_time = tx.now(), time.monotonic() < deadline
            if leases.held(scope.holder, scope.until, now, here_only=self._vectors.store.exclusive):
                if in_time and now < scope.until - LEASE_SECONDS + WAIT_SECONDS:
                    return True
                if not seize:
                    return False
            return self._claim(tx, scope, me, drops_only, now)

        while (found := self._db.write(attempt)) is True:
            time.sleep(pause)
            pause = min(pause * 2, 0.05)
        return found or None

    def _claim(self, tx: Tx, scope: Row[Any], me: str, drops_only: bool, now: float) -> _Claim:
        rows = tx.execute(_DROPS if drops_only else _NEXT, {"here": scope.id}).all()
        if rows:  # each failure halves the batch, until the text that the embedder refuses is alone
            rows = rows[: max(len(rows) >> rows[0].failures, 1)]
        if rows or scope.holder:
            tx.execute(_LEASE, {"here": scope.id, "holder": me if rows else None, "until": now + LEASE_SECONDS})
        docs = [row.doc for row in rows if row.indexed]
        parts = tx.execute(_SPANS, {"here": scope.id, "docs": docs}) if docs else None
        return _Claim(scope, IndexSpec.read(tx) if rows else None, rows, parts.all() if parts else ())

    def _apply(self, claim: _Claim, me: str, payer: Payer) -> None:
        spec, key = claim.spec, claim.scope.key
        wanted = dict.fromkeys([*_texts(claim).values(), *_span_texts(claim).values()])
        ready = [each.vectors for each in list(self._prepared.values()) if spec and each.spec == spec]
        known = {text: vectors[text] for vectors in ready for text in wanted if text in vectors}
        for batch in _within_limits([text for text in wanted if text not in known]):
            try:
                spec, found = self._vectors.embed(spec, batch, payer)
                known.update(zip(batch, found, strict=True))
            except RefusedTexts as error:
                report("index", error, "Those facts are found by keyword. The others are indexed.")
                spec = spec or self._vectors.embed(None, [], payer)[0]
                known |= error.vectors
            if self._db.read(lambda tx: tx.execute(_SCOPE, {"key": key}).one().holder) != me:
                return
        if spec:  # Otherwise nothing was ever indexed, so there is nothing to drop.
            self._store(claim, spec, known)

    def _store(self, claim: _Claim, spec: IndexSpec, known: dict[str, Vector]) -> None:
        """Write a claim's rows to the store, and note in the claim what the journal must then record."""
        key, texts, parts = claim.scope.key, _texts(claim), _span_texts(claim)
        claim.refused.update(doc for doc, text in texts.items() if text not in known)
        claim.refused.update(span.doc for span, text in parts.items() if text not in known)
        texts = {doc: text for doc, text in texts.items() if text in known}
        parts = {span: text for span, text in parts.items() if text in known}
        said = _said(claim, parts)
        points = dict(zip(said, self._traits.points(spec, [known[parts[span]] for span in said]), strict=True))
        for span, text in parts.items():
            weight = span.form + points.get(span, 0) if span.kind == Kind.STATES else None
            place = {"here": claim.scope.id, "number": span.doc, "at": span.start}
            claim.embedded.append({**place, "vector": pack(known[text]), "weight": weight})
        store, prefix, scope = self._vectors.open(spec), spec.prefix(key), spec.scope(key)
        with store_errors():
            if gone := [f"{prefix}{row.doc:012x}" for row in claim.rows if not row.indexed]:
                store.drop(gone)
            if texts:
                store.put([Point(f"{prefix}{doc:012x}", scope, known[text]) for doc, text in texts.items()])

    def _commit(self, claim: _Claim, me: str, drops_only: bool, go_on: bool) -> _Claim | None:
        def work(tx: Tx) -> _Claim | None:
            tx.lock(f"scope:{claim.scope.key}")
            scope = tx.execute(_SCOPE, {"key": claim.scope.key}).one()
            if scope.holder != me:
                self._queue_again(tx, claim)
                return None
            _finish(tx, claim)
            following = self._claim(tx, scope, me, drops_only, tx.now())
            if go_on or not following.rows:
                return following
            tx.execute(_LEASE, {"here": scope.id, "holder": None})
            return None

        return self._db.write(work)

    def _release(self, claim: _Claim, me: str, blame: bool) -> None:
        def work(tx: Tx) -> None:
            tx.lock(f"scope:{claim.scope.key}")
            if tx.execute(_SCOPE, {"key": claim.scope.key}).one().holder != me:
                self._queue_again(tx, claim)
                return
            tx.execute(_LEASE, {"here": claim.scope.id, "holder": None})
            failed = [{"here": claim.scope.id, "number": row.doc} for row in claim.rows if blame and row.indexed]
            tx.execute_each(_FAILED, failed)

        self._db.write(work)

    def _queue_again(self, tx: Tx, claim: _Claim) -> None:
        """Queue a batch again after losing the lease, as it may have overwritten the next holder's rows."""
        enqueue(tx, ((claim.scope.id, row.doc) for row in claim.rows))


def _finish(tx: Tx, claim: _Claim) -> None:
    here, done = {"here": claim.scope.id}, [row for row in claim.rows if row.doc not in claim.refused]
    tx.execute_each(_DONE, [{**here, "number": row.doc, "seen": row.ticket} for row in done])
    tx.execute_each(_REFUSED, [{**here, "number": doc} for doc in claim.refused])
    tx.execute_each(_EMBEDDED, claim.embedded)


def _texts(claim: _Claim) -> dict[int, str]:
    return {row.doc: attributed(row.text, row.speaker) for row in claim.rows if row.indexed}


def _said(claim: _Claim, parts: Iterable[Row[Any]]) -> list[Row[Any]]:
    """Give the spans that are statements in the user's own words."""
    spoken = {row.doc for row in claim.rows if row.spoken}
    return [span for span in parts if span.kind == Kind.STATES and span.doc in spoken]


def _span_texts(claim: _Claim) -> dict[Row[Any], str]:
    """Give the text to embed for each span.

    A wording's only span shares the wording's vector. So do the spans of one that `redact=` changes, since what it
    masks may stretch over several.
    """
    rows, counts = {row.doc: row for row in claim.rows}, Counter(span.doc for span in claim.spans)
    divided = {doc for doc, count in counts.items() if count > 1 and mask(rows[doc].text) == rows[doc].text}
    return {
        span: row.text[span.start : span.stop] if span.doc in divided else attributed(row.text, row.speaker)
        for span in claim.spans
        for row in [rows[span.doc]]
        if span.kind != Kind.SMALL_TALK or counts[span.doc] == 1
    }


def _within_limits(texts: list[str]) -> Iterator[list[str]]:
    for batch in batches(texts, BATCH):
        yield from batches(batch, max(len(batch) * _BATCH_CHARS // max(sum(map(len, batch)), _BATCH_CHARS), 1))
