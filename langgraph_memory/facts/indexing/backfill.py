"""Giving spans to wordings that were stored before there were any."""

from sqlalchemy import bindparam, exists

from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.db.schema.recall import spans as table
from langgraph_memory.facts.storage import spans
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.facts.storage.transaction import HERE, WORDINGS, ScopeTx

_BATCH = 500
_DIVIDED = exists().where(table.c.scope == HERE, table.c.doc == wordings.c.doc)
_NEXT = (
    WORDINGS.where(wordings.c.doc <= bindparam("last"), wordings.c.indexed, ~_DIVIDED)
    .order_by(wordings.c.doc.desc())
    .limit(_BATCH)
)


def divide_some(scope: ScopeTx) -> bool:
    """Divide the newest wordings that need it, and queue them for their spans' vectors. True if more may be left."""
    if not scope.undivided:
        return False
    found = [Wording(*row) for row in scope.run(_NEXT, last=scope.undivided)]
    spans.add(scope.tx, scope.id, found, {})
    scope.enqueue([wording.doc for wording in found])
    left = found[-1].doc - 1 if len(found) == _BATCH else 0
    spans.note_undivided(scope.tx, scope.id, left)
    return left > 0
