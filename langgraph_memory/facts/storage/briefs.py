"""Usable facts in brief. A turn reads hundreds of them, and needs under half of their columns."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, or_, select

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.facts.storage.records import UNCONFIRMED
from langgraph_memory.facts.storage.transaction import HERE, KEYED


class FactSummary(NamedTuple):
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
_NOT_ENDED = facts.c.ended_at.is_(None) | (facts.c.ended_at > bindparam("at"))
# A fact that was valid when it was recorded is usable even by a clock that is behind the writer's.
_HAS_BEGUN = or_(
    facts.c.valid_from <= facts.c.recorded_at,
    facts.c.valid_from <= bindparam("at"),
    wordings.c.spoken,
    wordings.c.inferred,
)
IS_REPLACED = (
    facts.c.doc == wordings.c.doc,
    (facts.c.reason == "superseded") | _ACTIVE,
    facts.c.ended_at <= bindparam("at"),
    facts.c.state != "deleted",
    ~wordings.c.revoked,
    NOT_EXPIRED,
)
"""A wording is the text of a fact that a later one has replaced by that time, and that is not withdrawn."""
_UNCONFIRMED = (facts.c.state.concat("") == "pending") & (facts.c.reason == UNCONFIRMED)
IS_USABLE = (facts.c.doc == wordings.c.doc, _ACTIVE | _UNCONFIRMED, NOT_EXPIRED, _NOT_ENDED, _HAS_BEGUN)
"""A wording is the text of a fact that is usable `at` that time."""
JOINED = (wordings.c.scope == HERE, facts.c.scope == HERE, facts.c.id == wordings.c.fact)

_SPLIT = FactSummary._fields.index("doc")
COLUMNS = (*facts.c[FactSummary._fields[:_SPLIT]], *wordings.c[FactSummary._fields[_SPLIT:]])
_BRIEFS = select(*COLUMNS)
_BY_ID = _BRIEFS.where(
    facts.c.scope == KEYED,
    wordings.c.scope == facts.c.scope,
    *IS_USABLE,
    facts.c.id.in_(bindparam("ids", expanding=True)),
)
_REPLACED = _BRIEFS.where(
    facts.c.scope == KEYED,
    wordings.c.scope == facts.c.scope,
    *IS_REPLACED,
    facts.c.id.in_(bindparam("ids", expanding=True)),
)


def find_replaced(tx: Tx, key: str, receipts: Sequence[tuple[str, int]]) -> list[FactSummary | None]:
    """For each receipt: its fact, if that has been replaced and still has the text."""
    params = {"key": key, "ids": [id_ for id_, _ in receipts], "at": round(tx.present(exact=False) * 1_000_000)}
    found = {(brief.id, brief.version): brief for brief in map(FactSummary._make, tx.rows(_REPLACED, params))}
    return [found.get(receipt) for receipt in receipts]


def ask_by_id(tx: Tx, key: str, ids: Collection[str], at: int) -> Callable[[], dict[str, FactSummary]]:
    """Ask for those of these facts, in the scope with that key, that are usable at that time."""
    asked = [tx.ask(_BY_ID, {"key": key, "ids": batch, "at": at}) for batch in batches(ids)]
    return lambda: {row[0]: FactSummary._make(row) for reply in asked for row in reply.rows}
