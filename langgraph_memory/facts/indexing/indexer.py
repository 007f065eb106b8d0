"""Embedding wordings before they are stored, and working off the queue of what that could not do.

A wording is queued if it was stored without vectors, or if an outside store must get or lose its copy of one. One
worker at a time works off a scope's queue. It holds the scope's lease, which is its right to do so until a set time.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Row, bindparam, delete, func, select, update

from langgraph_memory import search
from langgraph_memory.budgets import Payer
from langgraph_memory.concurrency.background import report
from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.facts import queue, scopes, wordings
from langgraph_memory.errors import AgentMemoryError, ProviderError, StorageError
from langgraph_memory.facts import leases
from langgraph_memory.facts.indexing.rivals import link_rivals
from langgraph_memory.facts.indexing.vectors import Vectors, store_errors, upkeep
from langgraph_memory.facts.storage.analysis import Analysis, Prepared, add_to_index
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import HERE, INDEXED, enqueue, split_indexed, within_limit
from langgraph_memory.index import Point
from langgraph_memory.index.embedder import RefusedTexts
from langgraph_memory.search.vectors import WHOLE, pack, unpack

LEASE_SECONDS = 30.0
WAIT_SECONDS = 2.0
BATCH = 256
_BATCH_CHARS = 400_000
_GIVE_UP = 10  # failures; by then a text has been tried alone, and only `reconcile` tries it again
_REFUSAL = 4  # the failures that it counts for if the embedder refuses a text and takes others

_SCOPE = select(scopes).where(scopes.c.key == bindparam("key"))
_LEASE = update(scopes).where(scopes.c.id == HERE)
_NEXT = (
    select(queue.c.doc, queue.c.ticket, queue.c.failures, queue.c.rebuild, wordings.c.indexed)
    .add_columns(func.length(wordings.c.text).label("length"))
    .outerjoin(wordings, (wordings.c.scope == queue.c.scope) & (wordings.c.doc == queue.c.doc))
    .where(queue.c.scope == HERE, queue.c.failures < _GIVE_UP)
    .order_by(queue.c.failures, queue.c.rebuild, queue.c.doc)
    .limit(BATCH)
)
_DROPS = _NEXT.where(wordings.c.indexed.is_not(True))
_WORDINGS = INDEXED.where(wordings.c.doc.in_(bindparam("docs", expanding=True)))
_ROW = (queue.c.scope == HERE, queue.c.doc == bindparam("number"))
_DONE = delete(queue).where(*_ROW, queue.c.ticket == bindparam("seen"))
_FAILED = update(queue).where(*_ROW).values(failures=queue.c.failures + 1)
_REFUSED = update(queue).where(*_ROW).values(failures=queue.c.failures + _REFUSAL)


@dataclass(frozen=True, slots=True)
class _Claim:
    """The batch of queued rows that a worker has taken under the lease.

    Attributes:
        unembedded: Those of the rows' wordings that are to be embedded.
        stored: The packed vectors of the others, by number.
    """

    scope: Row[Any]
    spec: IndexSpec | None
    rows: Sequence[Row[Any]]
    unembedded: Sequence[Wording]
    stored: dict[int, bytes]


class Indexer:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self.db = vectors.db

    def redacting(self) -> AbstractContextManager[None]:
        return self._vectors.embedder.redactors.applying()

    def analyse(self, wordings: Iterable[Wording]) -> Prepared:
        """Derive all but the vectors from these wordings."""
        return self._divide(wordings).label_all()

    def analyse_again(
        self, wordings: Sequence[Wording], spec: IndexSpec | None, stored: Mapping[tuple[int, int], bytes]
    ) -> Prepared:
        """Like `analyse`, with the help of the vectors that the wordings have, by number and part."""
        self._vectors.scanner.set_up()
        prepared = self._divide(wordings)
        for wording in wordings:
            parts = prepared.analysis_of(wording).parts
            prepared.vectors |= {
                text: stored[wording.doc, n] for n, text in parts.items() if (wording.doc, n) in stored
            }
        prepared.spec = spec
        prepared.is_default_model = spec is not None and self._vectors.is_default_model(spec)
        return prepared.label_all()

    def _divide(self, wordings: Iterable[Wording]) -> Prepared:
        with self.redacting():
            prepared = Prepared.of(wordings)
        prepared.link = partial(link_rivals, self._vectors.scanner)
        return prepared

    def prepare(
        self, spec: IndexSpec | None, wordings: Iterable[Wording], payer: Payer, *, hurry: bool = False
    ) -> Prepared:
        """Analyse and embed wordings that are about to be stored. If embedding fails, the result has the error.

        With `hurry`, someone is waiting for a reply. Only one batch is then embedded, under a query's timeout.
        """
        prepared = self._divide(wordings)
        analyses = list(prepared.analyses.values())
        if hurry:
            analyses = _within_one_batch(analyses)
        try:
            self._embed(prepared, spec, analyses, payer, hurry=hurry)
        except AgentMemoryError as error:
            prepared.error = error
        return prepared.label_all()

    def _embed(
        self,
        prepared: Prepared,
        spec: IndexSpec | None,
        analyses: Sequence[Analysis],
        payer: Payer,
        *,
        hurry: bool = False,
        go_on: Callable[[], bool] = lambda: True,
    ) -> RefusedTexts | None:
        """Add the vectors of these analyses to `prepared`. Give the error if the embedder refused some texts."""
        refusal = None
        texts = dict.fromkeys(text for analysis in analyses for text in analysis.parts.values())
        for batch in _within_limits(list(texts)):
            try:
                spec, found = self._vectors.embed(spec, batch, payer, hurry=hurry)
                made = dict(zip(batch, found, strict=True))
            except RefusedTexts as error:
                spec = spec or self._vectors.embed(None, [], payer)[0]
                made = {text: error.vectors[text] for text in batch if text in error.vectors}
                refusal = error
            self._vectors.scanner.set_up()  # The search for rivals needs it, and runs inside a transaction.
            prepared.spec = spec
            prepared.is_default_model = self._vectors.is_default_model(spec)
            prepared.vectors.update((text, pack(vector)) for text, vector in made.items())
            if not go_on():
                return refusal
        return refusal

    def flush(
        self,
        key: str,
        *,
        payer: Payer | None = None,
        go_on: Callable[[], bool] = lambda: True,
        drops_only: bool = False,
        seize: bool = False,
        progress: Callable[[int], object] | None = None,
    ) -> bool:
        """Work off a scope's queue, and say whether it is now empty.

        `go_on` is asked after each batch. Some rows are also left if another writer is slow to give up the lease. With
        `seize`, the lease is taken from that writer.
        """
        nobody = upkeep()
        with leases.holder() as me:
            claim = self._wait_for_lease(key, me, drops_only, seize)
            while claim and claim.rows:
                answering = self._vectors.embedder.answering  # in an outage, no text is to blame
                paying = nobody if claim.rows[0].rebuild else payer or Payer(claim.scope.user_id)
                try:
                    prepared = self._apply(claim, me, paying)
                except Exception as error:
                    with suppress(StorageError):
                        self._release(claim, me, blame=answering and isinstance(error, ProviderError))
                    raise
                done = len(claim.rows)
                claim = self._commit(claim, prepared, me, drops_only, go_on())
                if progress:
                    progress(done)
            return claim is not None

    def _wait_for_lease(self, key: str, me: str, drops_only: bool, seize: bool) -> _Claim | None:
        deadline = time.monotonic() + WAIT_SECONDS
        pause = 0.002

        def attempt(tx: Tx) -> _Claim | bool:
            """Take the lease and give a claim. If another writer has it, say whether to go on waiting."""
            scope = _lock(tx, key)
            now = tx.now()
            if leases.held(scope.holder, scope.until, now):
                if time.monotonic() < deadline and now < scope.until - LEASE_SECONDS + WAIT_SECONDS:
                    return True
                if not seize:
                    return False
            return _claim(tx, scope, me, drops_only)

        while (found := self.db.write(attempt)) is True:
            time.sleep(pause)
            pause = min(pause * 2, 0.05)
        return found or None

    def _apply(self, claim: _Claim, me: str, payer: Payer) -> Prepared:
        """Do a claim's slow part, outside any transaction: embed, and write to the outside store if there is one."""

        def has_lease() -> bool:
            return bool(self.db.read(lambda tx: tx.execute(_SCOPE, {"key": claim.scope.key}).one().holder) == me)

        prepared = self._divide(claim.unembedded)
        if refusal := self._embed(prepared, claim.spec, list(prepared.analyses.values()), payer, go_on=has_lease):
            report("index", refusal, "Those facts are found by keyword. The others are indexed.")
        if spec := prepared.spec or claim.spec:  # Otherwise nothing was ever indexed, so there is nothing to drop.
            self._vectors.reach(spec)
            if spec.is_outside and (not claim.unembedded or has_lease()):
                self._copy_outside(claim, spec, prepared)
        return prepared.label_all()

    def _copy_outside(self, claim: _Claim, spec: IndexSpec, prepared: Prepared) -> None:
        store = self._vectors.open(spec)
        prefix = spec.prefix(claim.scope.key)
        packed = dict(claim.stored)
        for wording in claim.unembedded:
            if parts := prepared.vectors_of(prepared.analysis_of(wording)):
                packed[wording.doc] = parts[WHOLE]
        rows = zip(packed, unpack(list(packed.values()), spec.size).tolist(), strict=True)
        points = [Point(f"{prefix}{doc:012x}", spec.scope(claim.scope.key), vector) for doc, vector in rows]
        with store_errors():
            if gone := [f"{prefix}{row.doc:012x}" for row in claim.rows if not row.indexed]:
                store.drop(gone)
            if points:
                store.put(points)

    def _commit(self, claim: _Claim, prepared: Prepared, me: str, drops_only: bool, go_on: bool) -> _Claim | None:
        def work(tx: Tx) -> _Claim | None:
            scope = _lock(tx, claim.scope.key)
            if scope.holder != me:
                _queue_again(tx, claim)
                return None
            _finish(tx, claim, prepared)
            following = _claim(tx, scope, me, drops_only)
            if go_on or not following.rows:
                return following
            tx.execute(_LEASE, {"here": scope.id, "holder": None})
            return None

        return self.db.write(work)

    def _release(self, claim: _Claim, me: str, blame: bool) -> None:
        def work(tx: Tx) -> None:
            if _lock(tx, claim.scope.key).holder != me:
                _queue_again(tx, claim)
                return
            tx.execute(_LEASE, {"here": claim.scope.id, "holder": None})
            if blame:
                tx.execute_each(
                    _FAILED, [{"here": claim.scope.id, "number": wording.doc} for wording in claim.unembedded]
                )

        self.db.write(work)


def _lock(tx: Tx, key: str) -> Row[Any]:
    tx.lock(f"scope:{key}")
    return tx.execute(_SCOPE, {"key": key}).one()


def _claim(tx: Tx, scope: Row[Any], me: str, drops_only: bool) -> _Claim:
    queued = tx.execute(_DROPS if drops_only else _NEXT, {"here": scope.id})
    spec = IndexSpec.read(tx)
    rows = queued.all()
    if rows:
        rows = [row for row in rows if row.rebuild == rows[0].rebuild]  # One payer pays for a batch.
        rows = rows[: within_limit([row.length or 0 for row in rows])]
        rows = rows[: max(len(rows) >> rows[0].failures, 1)]  # Each failure halves it, until the bad text is alone.
    if rows or scope.holder:
        tx.execute(_LEASE, {"here": scope.id, "holder": me if rows else None, "until": tx.now() + LEASE_SECONDS})
    docs = [row.doc for row in rows if row.indexed]
    stored = {}
    if spec and docs and not rows[0].rebuild:
        found = search.ask_vectors(tx, search.facts_of(scope.key), docs, spec.model)()
        stored = {doc: vector for (doc, part), vector in found.items() if part == WHOLE}
    unembedded, _ = _read_wordings(tx, scope.id, [doc for doc in docs if doc not in stored])
    return _Claim(scope, spec, rows, unembedded, stored)


def _read_wordings(tx: Tx, scope: int, docs: list[int]) -> tuple[list[Wording], dict[int, bool | None]]:
    return split_indexed(tx.rows(_WORDINGS, {"here": scope, "docs": docs}) if docs else [])


def _finish(tx: Tx, claim: _Claim, prepared: Prepared) -> None:
    """Store what was made. The wordings are read again, so that one which was erased meanwhile gets no rows."""
    here = claim.scope.id
    still, lasting = _read_wordings(tx, here, [wording.doc for wording in claim.unembedded])
    embedded = add_to_index(tx, here, claim.scope.key, prepared.spec, still, lasting, prepared, replace=True)
    refused = {wording.doc for wording in still} - embedded
    done = [{"here": here, "number": row.doc, "seen": row.ticket} for row in claim.rows if row.doc not in refused]
    tx.execute_each(_DONE, done)
    tx.execute_each(_REFUSED, [{"here": here, "number": doc} for doc in refused])


def _queue_again(tx: Tx, claim: _Claim) -> None:
    """After losing the lease, queue a batch again, as it may have overwritten the next holder's rows outside."""
    if (spec := IndexSpec.read(tx)) and spec.is_outside:
        enqueue(tx, ((claim.scope.id, row.doc) for row in claim.rows))


def _within_one_batch(analyses: Iterable[Analysis]) -> list[Analysis]:
    taken = []
    room = BATCH
    for analysis in analyses:
        if len(analysis.parts) <= room:
            taken.append(analysis)
            room -= len(analysis.parts)
    return taken


def _within_limits(texts: list[str]) -> Iterator[list[str]]:
    for batch in batches(texts, BATCH):
        yield from batches(batch, max(len(batch) * _BATCH_CHARS // max(sum(map(len, batch)), _BATCH_CHARS), 1))
