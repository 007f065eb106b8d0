"""Stored summaries, progress notes and prepared note edits."""

import time
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from typing import TypedDict

from sqlalchemy import bindparam, delete, select

from langgraph_memory.context.messages import Refs
from langgraph_memory.context.view import SummaryRef
from langgraph_memory.db import Tx, batches, upsert
from langgraph_memory.db.schema.history import summaries
from langgraph_memory.ids import digest

_S = summaries.c
_SELECT = select(*(column for column in _S if column.name not in ("thread", "at"))).where(
    _S.thread == bindparam("thread")
)
_EVERY = _SELECT.order_by(_S.at)
_BY_ID = _SELECT.where(_S.id.in_(bindparam("ids", expanding=True)))
_WITHIN = _SELECT.where(
    _S.start >= bindparam("first"),
    _S.start < bindparam("last"),
    _S.stop <= bindparam("last"),
    _S.purpose == bindparam("use"),
)
_SAVE = upsert(summaries)


class Basis(TypedDict, total=False):
    """What else a summary was made from, and what its writer asked to keep.

    Attributes:
        masked: How many of the messages that the writer saw had been withdrawn by then.
        refs: The facts and tool results that were in view, if the agent wrote it.
        written: The id of the reply whose tool call wrote it.
        fallback: It is extractive because the model failed, so it is worth writing again.
        pins: Ids of messages whose exact words should stay in view.
        notes: Notes for the agent.
        dropped: For a progress note, a line for each tool call that it replaced.
        read: For prepared note edits, the uids of the notes that the model read.
    """

    masked: int
    refs: Refs
    written: list[str]
    fallback: bool
    pins: list[str]
    notes: list[str]
    dropped: list[str]
    read: list[str]


@dataclass(frozen=True)
class Summary:
    """Text that stands for the messages in [start, stop). Its writer saw nothing outside [seen_start, seen_stop)."""

    purpose: str
    writer: str
    level: int
    start: int
    stop: int
    seen_branch: int
    seen_start: int
    seen_stop: int
    text: str
    basis: Basis = field(default_factory=Basis)
    id: str = ""

    def __post_init__(self) -> None:
        if not self.id:
            object.__setattr__(self, "id", "s" + digest(*asdict(self).values())[:12])

    @property
    def ref(self) -> SummaryRef:
        return SummaryRef(self.id, self.start, self.stop, self.level)


def save(tx: Tx, thread: int, summary: Summary) -> None:
    tx.execute(_SAVE, {**asdict(summary), "thread": thread, "at": time.time()})


def ask_by_id(tx: Tx, thread: int, ids: Collection[str]) -> Callable[[], dict[str, Summary]]:
    reply = tx.ask(_BY_ID, {"thread": thread, "ids": list(ids)})
    return lambda: {row.id: Summary(**row._mapping) for row in reply}


def written_at(tx: Tx, thread: int, id_: str) -> float | None:
    at: float | None = tx.execute(select(_S.at).where(_S.thread == thread, _S.id == id_)).scalar()
    return at


def within(tx: Tx, thread: int, purpose: str, start: int, stop: int) -> list[Summary]:
    rows = tx.execute(_WITHIN, {"thread": thread, "first": start, "last": stop, "use": purpose}).all()
    return [Summary(**row._mapping) for row in rows]


def every(tx: Tx, thread: int) -> list[Summary]:
    return [Summary(**row._mapping) for row in tx.execute(_EVERY, {"thread": thread}).all()]


def drop(tx: Tx, thread: int, ids: Collection[str]) -> None:
    for batch in batches(ids):
        tx.execute(delete(summaries).where(_S.thread == thread, _S.id.in_(batch)))
