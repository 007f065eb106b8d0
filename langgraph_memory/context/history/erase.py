"""History's part of an erasure. It runs in the caller's transaction, which holds the thread's lock."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from sqlalchemy import bindparam, select, update

from langgraph_memory.context.messages import Refs, digest_of, encode
from langgraph_memory.db import Tx, unindexing
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.core import HISTORY
from langgraph_memory.db.schema.history import entries, messages
from langgraph_memory.erasure_filter import ErasureFilter, marker

_M, _E = messages.c, entries.c
_PLACES = select(_E.seq, _E.depth).where(_E.thread == bindparam("of"))
_HELD = select(messages).where(_M.thread == bindparam("of")).order_by(_M.seq)
_REPLACE = (
    update(messages)
    .where(_M.thread == bindparam("of"), _M.seq == bindparam("number"))
    .values(body=bindparam("new_body"), digest=bindparam("new_digest"), refs=None, shown=None, prefix=None)
)
_RELINK = (
    update(entries)
    .where(_E.thread == bindparam("of"), _E.seq == bindparam("number"))
    .values(digest=bindparam("new_digest"))
)


@dataclass(frozen=True, slots=True)
class Held:
    """A stored version of a message or a note, with every depth at which it stands on any branch."""

    seq: int
    id: str
    role: str
    turn: str | None
    origin: str | None
    refs: Refs
    depths: list[int]
    at: float
    body: bytes
    shown_body: bytes | None
    prefix: int | None

    @property
    def message(self) -> BaseMessage:
        return decode(self.body)

    @property
    def shown(self) -> BaseMessage | None:
        """What the model was sent in the message's place, if middleware changed it."""
        return decode(self.shown_body) if self.shown_body else None


def held(tx: Tx, thread: int) -> list[Held]:
    depths: dict[int, list[int]] = {}
    places, rows = tx.execute(_PLACES, {"of": thread}), tx.execute(_HELD, {"of": thread})
    for row in places.all():
        depths.setdefault(row.seq, []).append(row.depth)
    return [
        Held(
            row.seq,
            row.id,
            row.role,
            row.turn,
            row.origin,
            row.refs or Refs(),
            depths.get(row.seq, []),
            row.at,
            row.body,
            row.shown,
            row.prefix,
        )
        for row in rows.all()
    ]


def blank(tx: Tx, thread: int, rows: Collection[Held], erasure_filter: ErasureFilter) -> None:
    """Turn messages into markers where they stand, so that chains and the summaries that did not read them hold."""
    changes: list[dict[str, Any]] = []
    for row in rows:
        stand_in = erasure_filter.apply(marker(row.message))
        changes.append(
            {"of": thread, "number": row.seq, "new_body": encode(stand_in), "new_digest": digest_of(stand_in)}
        )
    tx.execute_each(_REPLACE, changes)
    tx.execute_each(_RELINK, [{name: value for name, value in each.items() if name != "new_body"} for each in changes])
    unindexing.remove_keywords(tx, HISTORY, thread, [row.seq for row in rows])
    unindexing.remove_replies(tx, thread, [row.seq for row in rows])
