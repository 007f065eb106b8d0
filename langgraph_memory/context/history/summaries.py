"""Stored summaries, progress notes and prepared note edits."""

import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

from sqlalchemy import bindparam, delete, select

from langgraph_memory.db import Tx, batches, upsert
from langgraph_memory.db.schema.history import summaries
from langgraph_memory.ids import digest

_S = summaries.c
_SELECT = select(*(column for column in _S if column.name not in ("thread", "at"))).where(
    _S.thread == bindparam("thread")
)
_BY_ID = _SELECT.where(_S.id.in_(bindparam("ids", expanding=True)))
_WITHIN = _SELECT.where(
    _S.start >= bindparam("first"),
    _S.start < bindparam("last"),
    _S.stop <= bindparam("last"),
    _S.purpose == bindparam("use"),
)
_SAVE = upsert(summaries)


@dataclass(frozen=True)
class Summary:
    """Stands for [start, stop) of a chain. Its writer saw nothing outside [seen_start, seen_stop).

    `basis` has `masked` (how many messages of that range were withdrawn at the time), and may have `refs` (what
    else was in an agent's view), `fallback`, `pins`, `notes` and `dropped`.
    """

    purpose: str
    writer: str
    level: int
    start: int
    stop: int
    seen_branch: int
    seen_start: int
    seen_stop: int
    text: str
    basis: dict[str, Any] = field(default_factory=dict)
    id: str = ""

    def __post_init__(self) -> None:
        if not self.id:
            object.__setattr__(self, "id", "s" + digest(*asdict(self).values())[:12])

    @property
    def ref(self) -> list[Any]:
        return [self.id, self.start, self.stop, self.level]


def save(tx: Tx, thread: int, summary: Summary) -> None:
    tx.execute(_SAVE, {**asdict(summary), "thread": thread, "at": time.time()})


def by_id(tx: Tx, thread: int, ids: Collection[str]) -> dict[str, Summary]:
    rows = tx.execute(_BY_ID, {"thread": thread, "ids": list(ids)}).all() if ids else ()
    return {row.id: Summary(**row._mapping) for row in rows}


def within(tx: Tx, thread: int, purpose: str, start: int, stop: int) -> list[Summary]:
    rows = tx.execute(_WITHIN, {"thread": thread, "first": start, "last": stop, "use": purpose}).all()
    return [Summary(**row._mapping) for row in rows]


def every(tx: Tx, thread: int) -> list[Summary]:
    return [Summary(**row._mapping) for row in tx.execute(_SELECT.order_by(_S.at), {"thread": thread}).all()]


def drop(tx: Tx, thread: int, ids: Collection[str]) -> None:
    for batch in batches(ids):
        tx.execute(delete(summaries).where(_S.thread == thread, _S.id.in_(batch)))
