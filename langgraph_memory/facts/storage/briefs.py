"""Usable facts in brief. A turn reads hundreds of them, and needs under half of their columns."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import bindparam, select

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.facts.storage.transaction import HERE, KEYED, ScopeTx


class Brief(NamedTuple):
    """What recall and prompts need of a fact.

    Each field is read from the column of its name: those before `doc` from the fact's row, and the others from its
    current wording's. So `version` is the version that brought this text, as in a receipt.
    """

    id: str
    valid_from: int
    updated_at: int
    pinned: bool
    lasting: bool | None
    doc: int
    version: int
    text: str
    speaker: str | None
    spoken: bool
    inferred: bool
    source: str | None
    revision: str | None
    message_ids: list[str]
    at: int
    asked: str | None

    @property
    def is_added(self) -> bool:
        """Whether the application wrote this text, rather than the user or a model."""
        return not (self.spoken or self.inferred)


NOT_EXPIRED = facts.c.expires_at.is_(None) | (facts.c.expires_at > bindparam("at"))
_ACTIVE = facts.c.state.concat("") == "active"  # `concat` keeps SQLite off the index on state
IS_USABLE = (facts.c.doc == wordings.c.doc, _ACTIVE, NOT_EXPIRED)
"""A wording is the text of a fact that is usable `at` that time."""
JOINED = (wordings.c.scope == HERE, facts.c.scope == HERE, facts.c.id == wordings.c.fact)

_SPLIT = Brief._fields.index("doc")
COLUMNS = (*facts.c[Brief._fields[:_SPLIT]], *wordings.c[Brief._fields[_SPLIT:]])
_BRIEFS = select(*COLUMNS)
_BY_DOC = _BRIEFS.where(*JOINED, *IS_USABLE, wordings.c.doc.in_(bindparam("docs", expanding=True)))
_BY_ID = _BRIEFS.where(
    facts.c.scope == KEYED,
    wordings.c.scope == facts.c.scope,
    *IS_USABLE,
    facts.c.id.in_(bindparam("ids", expanding=True)),
)


def by_doc(scope: ScopeTx, docs: list[int]) -> list[Brief]:
    """Give the usable facts whose current wordings have these numbers."""
    return list(map(Brief._make, scope.tx.ask(_BY_DOC, {"here": scope.id, "docs": docs, "at": scope.now}).rows))


def ask_by_id(tx: Tx, key: str, ids: Collection[str], at: int) -> Callable[[], dict[str, Brief]]:
    """Ask for those of these facts, in the scope with that key, that are usable at that time."""
    asked = [tx.ask(_BY_ID, {"key": key, "ids": batch, "at": at}) for batch in batches(ids)]
    return lambda: {row[0]: Brief._make(row) for reply in asked for row in reply.rows}
