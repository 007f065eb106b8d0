"""The embedder and any outside store, checked on each use against the spec that the index was built with."""

import math
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from sqlalchemy import bindparam, select

from langgraph_memory.budgets import Payer
from langgraph_memory.concurrency.waiting import within
from langgraph_memory.db import Database, Tx, batches
from langgraph_memory.db.schema.facts import queue, scopes, wordings
from langgraph_memory.errors import AgentMemoryError, StorageError, describe
from langgraph_memory.events import emit_fallback
from langgraph_memory.facts.storage.spec import ABOVE_UNRELATED, IN_JOURNAL, SPEC, IndexSpec, set_setting, setting
from langgraph_memory.facts.storage.transaction import WordingAddress, enqueue
from langgraph_memory.index import Backends, Store, Vector, minilm
from langgraph_memory.index.embedder import PROBES

FATAL = ("embedder_mismatch", "invalid_vector", "missing_pgvector", "unsupported_store")
"""The codes of errors in the set-up. They are raised, whereas an outage only makes search fall back to keywords."""

_PROBE = "facts_probe"
_REFILL_SECONDS = 60  # the least time between two refills of a scope, if the first did not help
_IS_QUEUED = select(queue.c.doc).where(queue.c.scope == wordings.c.scope, queue.c.doc == wordings.c.doc).exists()
_WRITTEN = select(wordings.c.scope, wordings.c.doc).where(wordings.c.indexed, ~_IS_QUEUED)
_WRITTEN_IN_SCOPE = _WRITTEN.where(wordings.c.scope == scopes.c.id, scopes.c.key == bindparam("key"))


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except AgentMemoryError:
        raise
    except Exception as error:
        cause = describe(error)
        if isinstance(status := getattr(error, "status_code", None), int):
            cause += f", HTTP {status}"
        raise StorageError("index_unavailable", f"The vector store failed ({cause}). Check its own log.") from error


class Vectors:
    """Makes vectors that fit the index.

    Attributes:
        store: The store outside the journal that the user asked for, if any.
    """

    def __init__(self, db: Database, backends: Backends) -> None:
        self.db = db
        self.store = backends.store
        self.embedder = backends.embedder
        self.scanner = backends.scanner
        self._kind = self.store.kind if self.store else IN_JOURNAL
        self._verified = ""
        self._is_default: dict[str, bool] = {}  # by build
        self._last_spec: IndexSpec | None = None
        self._refilled: dict[str, float] = {}  # by key, when each scope that came back empty was queued again

    def known_spec(self) -> IndexSpec | None:
        """Give the spec that vectors were last made for, which saves a read. Whoever stores them checks it again."""
        return self._last_spec or self.db.read(IndexSpec.read)

    def reach(self, spec: IndexSpec | None) -> None:
        """Raise if the index was built for another store than this memory was opened with, or pgvector is missing."""
        if spec and spec.store != self._kind:
            raise StorageError(
                "index_elsewhere",
                f"This memory's vectors are in another store ({spec.store}, not {self._kind}). "
                "Open it as before, or call reindex() to move them.",
            )
        if self.store is None:
            self.scanner.require_set_up()

    def open(self, spec: IndexSpec) -> Store:
        """Give the outside store, ready for use. Rows that it has lost are queued again."""
        self.reach(spec)
        assert self.store
        with store_errors():
            if self.store.open(spec.name, spec.size):
                self._queue_lost(self.store, spec)
        return self.store

    def find_nearest(self, spec: IndexSpec, key: str, vector: Vector, limit: int) -> list[str]:
        """Ask the outside store for a scope's nearest rows. If it has lost them all, they are queued again."""
        store = self.open(spec)
        with store_errors():
            ids = within(self.embedder.patience.query, lambda: store.nearest(spec.scope(key), vector, limit))
        if ids:
            self._refilled.pop(key, None)
        elif lost := self.db.read(lambda tx: tx.rows(_WRITTEN_IN_SCOPE, {"key": key})):
            if time.monotonic() < self._refilled.get(key, -math.inf) + _REFILL_SECONDS:
                return []  # Writing them again did not help, so the search compares the journal's vectors.
            self._refilled[key] = time.monotonic()
            emit_fallback("index", "index_lost", "the vector store has lost these facts, which are written again")
            self.db.write(lambda tx: enqueue(tx, [(scope, doc) for scope, doc in lost]))
        return ids

    def _refuse_bad_store(self, size: int, *, hurry: bool = False) -> None:
        """Raise if the outside store would give wrong results. One that is only down holds up no embedding."""
        if self.store is None:
            return
        patience = self.embedder.patience
        try:
            with store_errors():
                self.store.check(size, patience.query if hurry else patience.batch)
        except StorageError as error:
            if error.code in FATAL:
                raise

    def drop(self, spec: IndexSpec, ids: Sequence[str]) -> None:
        """Delete rows of the outside store."""
        with store_errors():
            for batch in batches(ids):
                self.open(spec).drop(batch)

    def close(self) -> None:
        self._last_spec = None
        self.scanner.close()
        if self.store:
            self.store.close()

    def embed(
        self, spec: IndexSpec | None, texts: Sequence[str], payer: Payer, *, query: bool = False, hurry: bool = False
    ) -> tuple[IndexSpec, list[Vector]]:
        """Embed texts, checking that the vectors fit the index. If there is no index yet, this defines its spec."""
        self.reach(spec)
        if spec is None:
            *vectors, first, second = self.embedder.embed([*texts, *PROBES], payer, hurry=hurry)
            self._refuse_bad_store(len(first), hurry=query or hurry)
            spec = self.db.write(lambda tx: self.define(tx, [first, second], anew=False))
            self._verify(spec, payer, first)
        else:
            self._verify(spec, payer)
            self._refuse_bad_store(spec.size, hurry=query or hurry)
            vectors = self.embedder.embed(texts, payer, query=query, hurry=hurry)
            if len(vectors[0]) != spec.size:
                raise _mismatch()
        self._last_spec = spec
        return spec, vectors

    def is_default_model(self, spec: IndexSpec) -> bool:
        """Say whether the index was built with the default embedder's model, by whichever class that was called."""
        if spec.size != minilm.SIZE:
            return False
        if spec.build not in self._is_default:
            self._is_default[spec.build] = minilm.made_probe(self.db.read(lambda tx: setting(tx, _PROBE)))
        return self._is_default[spec.build]

    def probe(self) -> list[Vector]:
        self.reach(None)
        probes = self.embedder.embed(PROBES, upkeep())
        self._refuse_bad_store(len(probes[0]))
        return probes

    def define(self, tx: Tx, probes: list[Vector], *, anew: bool) -> IndexSpec:
        """Record the spec for this store and embedder. An existing spec is kept, unless `anew` is set."""
        self._last_spec = None
        tx.lock("facts:layout")
        spec = IndexSpec.read(tx)
        if spec is None or anew:
            unrelated = min(max(cosine(*probes), 0), 0.9)
            spec = IndexSpec(
                name=spec.name if spec else f"lgm_{uuid.uuid4().hex[:16]}",
                build=uuid.uuid4().hex,
                store=self._kind,
                signature=self.embedder.signature,
                size=len(probes[0]),
                floor=unrelated + (1 - unrelated) * ABOVE_UNRELATED,
            )
            set_setting(tx, SPEC, asdict(spec))
            set_setting(tx, _PROBE, probes[0])
        return spec

    def verify(self, spec: IndexSpec) -> None:
        self._verify(spec, upkeep())

    def _verify(self, spec: IndexSpec, payer: Payer, probe: Vector | None = None) -> None:
        if spec.signature == self.embedder.signature or spec.build == self._verified:
            return
        probe = probe or self.embedder.embed(PROBES[:1], payer)[0]
        stored = self.db.read(lambda tx: setting(tx, _PROBE))
        if len(probe) != len(stored) or (probe != stored and cosine(probe, stored) < 0.98):
            raise _mismatch()
        self._verified = spec.build

    def _queue_lost(self, store: Store, spec: IndexSpec) -> None:
        def expected(tx: Tx) -> dict[str, WordingAddress]:
            prefixes = {row.id: spec.prefix(row.key) for row in tx.execute(select(scopes.c.id, scopes.c.key))}
            rows = tx.execute(_WRITTEN)
            return {f"{prefixes[row.scope]}{row.doc:012x}": (row.scope, row.doc) for row in rows}

        wanted = self.db.read(expected)
        for row in store.scan([]) if wanted else ():
            if row.intact:
                wanted.pop(row.id, None)
        if wanted:
            self.db.write(lambda tx: enqueue(tx, wanted.values()))


def upkeep() -> Payer:
    """Give a payer for calls that no user asked for. They count in the overall spending, but not in any user's."""
    return Payer(f"upkeep:{uuid.uuid4().hex}")


def cosine(one: Vector, other: Vector) -> float:
    return sum(a * b for a, b in zip(one, other, strict=True)) / (math.hypot(*one) * math.hypot(*other) or 1)


def _mismatch() -> StorageError:
    return StorageError(
        "embedder_mismatch",
        "This memory's index was built with another embedder. Open it with that one, or call reindex() to rebuild "
        "the index with this one.",
    )
