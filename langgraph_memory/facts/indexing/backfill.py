"""Giving labels and keywords to wordings that lack them, such as those that an older release stored."""

from sqlalchemy import bindparam, exists

from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.core import FACTS, postings
from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.db.schema.recall import spans as table
from langgraph_memory.facts.storage import spans
from langgraph_memory.facts.storage.analysis import Prepared, add_to_index
from langgraph_memory.facts.storage.transaction import INDEXED, ScopeKey, ScopeTx, split_indexed, within_limit

_BATCH = 500
_W = wordings.c
_LACKS_LABELS = ~exists().where(table.c.scope == _W.scope, table.c.doc == _W.doc)
_LACKS_KEYWORDS = ~exists().where(postings.c.kind == FACTS, postings.c.corpus == _W.scope, postings.c.doc == _W.doc)
IS_INCOMPLETE = _LACKS_LABELS | _LACKS_KEYWORDS
_NEXT = INDEXED.where(_W.doc <= bindparam("last"), IS_INCOMPLETE).order_by(_W.doc.desc()).limit(_BATCH)
_STILL_INDEXED = INDEXED.where(_W.doc.in_(bindparam("docs", expanding=True)))


def divide_some(db: Database, address: ScopeKey) -> bool:
    """Complete the newest of a scope's wordings that need it. True if more may be left."""

    def read(tx: Tx) -> tuple[int, list[object]]:
        scope = ScopeTx.find(tx, address)
        return scope.undivided, [*scope.run(_NEXT, last=scope.undivided)] if scope.undivided else []

    undivided, rows = db.read(read)
    if not undivided:
        return False
    found, _ = split_indexed(rows)
    taken = found[: within_limit([len(wording.text) for wording in found])]
    prepared = Prepared.of(taken)
    left = 0
    if len(taken) < len(found) or len(found) == _BATCH:
        left = taken[-1].doc - 1

    def write(tx: Tx) -> None:
        scope = ScopeTx.lock(tx, address)
        still, lasting = split_indexed(scope.run(_STILL_INDEXED, docs=[wording.doc for wording in taken]))
        add_to_index(tx, scope.id, None, still, lasting, prepared, replace=True)
        if scope.undivided == undivided:  # Otherwise another worker has moved on, or `reconcile` has begun again.
            spans.note_undivided(tx, scope.id, left)

    db.write(write)
    return left > 0
