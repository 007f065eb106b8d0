"""Recognising a conversation that a client sends again in full, with no thread id and no checkpointer.

LangGraph gives each message a new id every time, so here a message is known by its place and its content. Such a
thread's name begins with a digest of its first message. Conversations that open alike are told apart by their others.
"""

from collections import Counter
from collections.abc import Sequence

from langchain_core.messages import BaseMessage
from sqlalchemy import bindparam, func, select, union

from langgraph_memory.context.messages import digest_of, role_of
from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.core import markers, threads
from langgraph_memory.db.schema.history import messages as stored
from langgraph_memory.ids import digest

_PREFIX = "chat-"
_NAME_CHARS = len(_PREFIX) + 32 + 1 + 16
_MOST_CANDIDATES = 100
_MOST_COMPARED = 50

_T, _M = threads.c, stored.c
_TURNS = select(func.count()).where(_M.thread == _T.id, _M.role == "user").scalar_subquery()
_CANDIDATES = (
    select(_T.id, _T.name, _TURNS)
    .where(_T.name > bindparam("low"), _T.name < bindparam("high"))
    .order_by(_T.id.desc())
    .limit(_MOST_CANDIDATES)
)
_HELD = union(
    *(
        select(table.c.thread, table.c.id).where(
            table.c.thread.in_(bindparam("threads", expanding=True)), table.c.id.in_(bindparam("ids", expanding=True))
        )
        for table in (stored, markers)
    )
)


def is_resent_thread(name: str) -> bool:
    return name.startswith(_PREFIX) and len(name) == _NAME_CHARS


def derive_id(message: BaseMessage, depth: int) -> str:
    """An id that a message has whenever it is sent at this depth."""
    return "r" + digest(depth, digest_of(message.model_copy(update={"id": None})))[:16]


def name_thread(db: Database, user: str, project: str | None, given: Sequence[BaseMessage]) -> str:
    """The thread that these messages go on with, or a new name if they begin a conversation."""
    start = next((at for at, message in enumerate(given) if role_of(message) != "system"), len(given))
    ids = [derive_id(message, depth) for depth, message in enumerate(given[start:]) if role_of(message) == "user"]
    stem = _PREFIX + digest(user, project, ids[:1])
    new_name = f"{stem}-{digest([digest_of(message) for message in given[start : start + 1]])[:16]}"
    if len(ids) < 2:
        return new_name

    def find(tx: Tx) -> str:
        candidates = tx.rows(_CANDIDATES, {"low": f"{stem}-", "high": f"{stem}."})
        if len(candidates) < 2:
            return candidates[0][1] if candidates else new_name
        asked = {"threads": [id_ for id_, _, _ in candidates], "ids": ids[-_MOST_COMPARED:]}
        shared = Counter(thread for thread, _ in tx.rows(_HELD, asked))
        # Of those that have most of these turns, the newest that has gone on the least in some other way.
        best = max(candidates, key=lambda row: (shared[row[0]], -max(row[2] - shared[row[0]], 0), row[0]))
        return str(best[1])

    return db.read(find)
