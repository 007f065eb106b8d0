"""Indexing the assistant's replies. Each scope has one corpus of them, whatever its number of threads."""

from collections.abc import Callable, Mapping

from sqlalchemy import bindparam, func, select

from langgraph_memory.db import Tx, threads, upsert
from langgraph_memory.db.schema.core import REPLIES
from langgraph_memory.db.schema.facts import scopes
from langgraph_memory.db.schema.recall import replies
from langgraph_memory.search import postings
from langgraph_memory.search.postings import Terms

Replies = Mapping[tuple[int, int], Terms]
"""The terms of messages, by the id of their thread and their seq in it."""

_R = replies.c
_ADD = upsert(replies)
_SCOPE = select(scopes.c.id).where(scopes.c.key == bindparam("key")).scalar_subquery()
_LAST = select(
    select(func.max(_R.doc)).where(_R.scope == _SCOPE).scalar_subquery(),
    select(func.max(_R.seq)).where(_R.thread == threads.NAMED).scalar_subquery(),
)


def ask_to_add(tx: Tx, key: str, thread: str | None = None) -> Callable[[int, Replies], None]:
    """Submit the reads that adding replies needs, once the locks of their threads and of the scope have been asked for.

    The result takes the scope's id and the replies, and only submits writes. If they are all of one `thread`, it passes
    over any that is no later than the latest one indexed there. Otherwise none of them may be indexed yet.
    """
    last = tx.ask(_LAST, {"key": key, "name": thread})

    def add(scope: int, given: Replies) -> None:
        last_doc, last_seq = last.rows[0]
        new = [place for place in given if place[1] > (last_seq or 0)]
        places = dict(enumerate(new, (last_doc or 0) + 1))
        postings.add(tx, REPLIES, scope, {doc: given[place] for doc, place in places.items()})
        tx.run(_ADD, *({"scope": scope, "doc": doc, "thread": id_, "seq": seq} for doc, (id_, seq) in places.items()))

    return add
