"""The record of which embedder made the facts' vectors, and of which store is searched for them."""

import uuid
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select

from langgraph_memory.db import Tx, upsert
from langgraph_memory.db.schema.core import model_number, settings
from langgraph_memory.ids import digest

SPEC = "facts_index"
IN_JOURNAL = "journal"
ABOVE_UNRELATED = 0.25  # how far a relevant text's cosine is from an unrelated one's, as a share of the way to 1

STORED_SPEC = select(settings.c.value).where(settings.c.name == SPEC).scalar_subquery()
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
        store: `IN_JOURNAL`, or the `kind` of the outside store that has a copy of each wording's vector.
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
    def of(cls, stored: dict[str, Any] | None) -> "IndexSpec | None":
        return cls(**stored) if stored else None

    @classmethod
    def read(cls, tx: Tx) -> "IndexSpec | None":
        return cls.of(setting(tx, SPEC))

    @property
    def model(self) -> int:
        return model_number(self.signature, self.size)

    @property
    def is_outside(self) -> bool:
        return self.store != IN_JOURNAL

    @property
    def unrelated(self) -> float:
        """The cosine that this embedder gave two unrelated texts."""
        return self.cosine_at(0)

    def closeness(self, cosine: float) -> float:
        """Put a cosine on a scale that is alike for all embedders: 0 for unrelated texts, and 1 for the same text."""
        return 1 - (1 - cosine) * (1 - ABOVE_UNRELATED) / (1 - self.floor)

    def cosine_at(self, closeness: float) -> float:
        return 1 - (1 - closeness) * (1 - self.floor) / (1 - ABOVE_UNRELATED)

    def scope(self, key: str) -> str:
        """Give a scope's name in an outside store."""
        return f"{self.name}_{key}"

    def prefix(self, key: str) -> str:
        """Give the start of a scope's row ids there. Each id ends with its wording's number, in twelve hex digits."""
        return str(uuid.UUID(digest(self.name, key), version=4))[:24]
