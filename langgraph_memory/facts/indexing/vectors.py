"""The vector index as a whole: which store and embedder it was built with, and how its rows are named."""

import math
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import bindparam, select

from langgraph_memory.budgets import Payer
from langgraph_memory.db import Database, Tx, upsert
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.schema.facts import queue, scopes, wordings
from langgraph_memory.errors import AgentMemoryError, StorageError, describe
from langgraph_memory.facts.storage.transaction import Place, enqueue
from langgraph_memory.ids import digest
from langgraph_memory.index import Embedder, Store, Vector
from langgraph_memory.index.embedder import PROBES

FATAL = ("embedder_mismatch", "invalid_vector", "missing_pgvector")
"""The codes of errors in the set-up. They are raised, whereas an outage only makes search fall back to keywords."""

_ABOVE_UNRELATED = 0.25
SPEC, _PROBE = "facts_index", "facts_probe"
_GET = select(settings.c.value).where(settings.c.name == bindparam("name"))
_SET = upsert(settings, replace=["value"])


def setting(tx: Tx, name: str) -> Any:
    return next((value for (value,) in tx.rows(_GET, {"name": name})), None)


def set_setting(tx: Tx, name: str, value: Any) -> None:
    tx.execute(_SET, {"name": name, "value": value})


@dataclass(frozen=True, slots=True)
class IndexSpec:
    """How the vector index was built, as the setting named `SPEC` records it.

    Attributes:
        name: Sets this journal's rows apart in a shared store.
        build: A new id with each `reindex`.
        store: The `kind` of the store that holds the vectors.
        signature: The embedder's signature.
        size: The length of each vector.
        floor: The lowest cosine at which a hit counts as relevant.
    """

    name: str
    build: str
    store: str
    signature: str
    size: int
    floor: float

    @classmethod
    def read(cls, tx: Tx) -> "IndexSpec | None":
        stored = setting(tx, SPEC)
        return cls(**stored) if stored else None

    def closeness(self, cosine: float) -> float:
        """Put a cosine on a scale that is alike for all embedders: 0 for unrelated texts, and 1 for the same text."""
        return 1 - (1 - cosine) * (1 - _ABOVE_UNRELATED) / (1 - self.floor)

    def cosine_at(self, closeness: float) -> float:
        return 1 - (1 - closeness) * (1 - self.floor) / (1 - _ABOVE_UNRELATED)

    def scope(self, key: str) -> str:
        return f"{self.name}_{key}"

    def prefix(self, key: str) -> str:
        """Give the start of a scope's row ids. Each id ends with its wording's number, in twelve hex digits."""
        return str(uuid.UUID(digest(self.name, key), version=4))[:24]


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except AgentMemoryError:
        raise
    except Exception as error:
        raise StorageError("index_unavailable", f"The vector index failed ({describe(error)}).") from error


class Vectors:
    """The store and the embedder, checked on each use against the spec that the index was built with."""

    def __init__(self, db: Database, store: Store, embedder: Embedder) -> None:
        self.db = db
        self.store = store
        self.embedder = embedder
        self._verified = ""

    def reach(self, spec: IndexSpec | None) -> None:
        if spec and spec.store != self.store.kind:
            raise StorageError(
                "index_elsewhere",
                f"This memory's vectors are in another store ({spec.store}, not {self.store.kind}). "
                "Open it as before, or call reindex() to move them.",
            )
        with store_errors():
            self.store.reach()

    def open(self, spec: IndexSpec) -> Store:
        """Give the store, ready for use. Rows that it has lost are queued again."""
        self.reach(spec)
        with store_errors():
            if self.store.open(spec.name, spec.size):
                self._queue_lost(spec)
        return self.store

    def embed(
        self, spec: IndexSpec | None, texts: Sequence[str], payer: Payer, *, query: bool = False
    ) -> tuple[IndexSpec, list[Vector]]:
        """Embed texts, checking that the vectors fit the index. If there is no index yet, this defines its spec."""
        self.reach(spec)
        if spec is None:
            *vectors, first, second = self.embedder.embed([*texts, *PROBES], payer)
            spec = self.db.write(lambda tx: self.define(tx, [first, second], anew=False))
            self._verify(spec, payer, first)
            return spec, vectors
        self._verify(spec, payer)
        vectors = self.embedder.embed(texts, payer, query=query)
        if len(vectors[0]) != spec.size:
            raise _mismatch()
        return spec, vectors

    def probe(self) -> list[Vector]:
        return self.embedder.embed(PROBES, upkeep())

    def define(self, tx: Tx, probes: list[Vector], *, anew: bool) -> IndexSpec:
        """Record the spec for this store and embedder. An existing spec is kept, unless `anew` is set."""
        tx.lock("facts:layout")
        spec = IndexSpec.read(tx)
        if spec is None or anew:
            unrelated = min(max(cosine(*probes), 0), 0.9)
            spec = IndexSpec(
                name=spec.name if spec else f"lgm_{uuid.uuid4().hex[:16]}",
                build=uuid.uuid4().hex,
                store=self.store.kind,
                signature=self.embedder.signature,
                size=len(probes[0]),
                floor=unrelated + (1 - unrelated) * _ABOVE_UNRELATED,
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

    def _queue_lost(self, spec: IndexSpec) -> None:
        def expected(tx: Tx) -> dict[str, Place]:
            prefixes = {row.id: spec.prefix(row.key) for row in tx.execute(select(scopes.c.id, scopes.c.key))}
            waiting = select(queue.c.doc).where(queue.c.scope == wordings.c.scope, queue.c.doc == wordings.c.doc)
            rows = tx.execute(select(wordings.c.scope, wordings.c.doc).where(wordings.c.indexed, ~waiting.exists()))
            return {f"{prefixes[row.scope]}{row.doc:012x}": (row.scope, row.doc) for row in rows}

        wanted = self.db.read(expected)
        for row in self.store.scan([]) if wanted else ():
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
