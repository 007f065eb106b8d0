"""Storing a user's words as they are, which is what a capture does when there is nothing to extract facts with."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph_memory.facts.storage import lifecycle
from langgraph_memory.facts.storage.records import FactRow, Wording
from langgraph_memory.facts.storage.transaction import ScopeTx
from langgraph_memory.facts.turns import Turn, speaker
from langgraph_memory.facts.values import DAY, Scalar


@dataclass(frozen=True, slots=True)
class Origin:
    """What all the facts of one capture have in common. The fields are columns of the captures table."""

    source: str | None
    revision: str | None
    said_at: int
    metadata: Mapping[str, Scalar] | None
    expires_at: int | None

    @classmethod
    def of(cls, row: Any) -> "Origin":
        return cls(row.source, row.revision, row.said_at, row.metadata, row.expires_at)

    def fact(self, text: str, turns: Sequence[Turn], **wording: Any) -> FactRow:
        """Make a pending fact that cites these turns."""
        ids = list(dict.fromkeys(turn["id"] for turn in turns if turn["id"]))
        said = Wording(text, self.source, self.revision, ids, at=self.said_at, **wording)
        metadata = dict(self.metadata or {})
        return FactRow(said, uuid.uuid4().hex, "pending", self.said_at, metadata=metadata, expires_at=self.expires_at)

    def spoken(self, turns: Sequence[Turn]) -> list[FactRow]:
        return [self.fact(turn["text"], [turn], speaker=speaker(turn), spoken=True) for turn in turns]


def keep(scope: ScopeTx, record: FactRow) -> FactRow:
    """Store a fact as active, with no review. A repeat of a fact only supports it.

    The user's own words are a repeat only on the same day, since "I am in Rome" is news again a year later.
    """
    wording = record.wording
    for same in lifecycle.identical(scope, wording):
        is_alike = record.metadata.items() <= same.metadata.items() and same.expires_at == record.expires_at
        if is_alike and (wording.inferred or same.valid_from // DAY == wording.at // DAY):
            if not lifecycle.cites(scope, same, wording):
                lifecycle.support(scope, same, wording)
            return same
    record.state = "active"
    return lifecycle.create(scope, record)
