"""The keyword index of the assistant's replies. Each facts scope has one corpus, whatever its number of threads."""

import struct
from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, delete, func, select

from langgraph_memory.db import keywords
from langgraph_memory.db.database import Tx
from langgraph_memory.db.schema.recall import replies
from langgraph_memory.db.sql import batches, upsert

_R = replies.c
_ADD = upsert(replies)
_LAST = select(func.max(_R.doc)).where(_R.scope == bindparam("scope"))
_REMOVE_ALL = delete(replies).where(_R.thread == bindparam("of")).returning(_R.scope, _R.doc, _R.terms)
_REMOVE_SOME = _REMOVE_ALL.where(_R.seq.in_(bindparam("seqs", expanding=True)))


def add(tx: Tx, scope: int, texts: Mapping[tuple[int, int], str]) -> None:
    """Index messages, by thread and seq, that are not indexed yet. The caller holds their threads and the scope."""
    if not texts:
        return
    places = dict(enumerate(texts, (tx.execute(_LAST, {"scope": scope}).scalar() or 0) + 1))
    indexed = keywords.REPLIES.add(tx, scope, {doc: texts[place] for doc, place in places.items()})
    for doc, terms in indexed.items():
        packed = struct.pack(f"<{len(terms) + 1}q", terms.total(), *terms)
        tx.run(_ADD, {"scope": scope, "doc": doc, "thread": places[doc][0], "seq": places[doc][1], "terms": packed})


def remove(tx: Tx, thread: int, seqs: Collection[int] | None = None) -> None:
    """Forget these messages of a thread, or with None all of them."""
    found = [tx.execute(_REMOVE_ALL, {"of": thread})] if seqs is None else []
    found += [tx.execute(_REMOVE_SOME, {"of": thread, "seqs": batch}) for batch in batches(seqs or ())]
    for row in [row for result in found for row in result.all()]:
        length, *terms = struct.unpack(f"<{len(row.terms) // 8}q", row.terms)
        keywords.REPLIES.remove_known(tx, row.scope, row.doc, terms, length)
