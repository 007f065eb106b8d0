"""Counting what an erasure of a literal leaves, because it has the literal only in another letter case."""

from collections.abc import Iterable, Sequence

from sqlalchemy import select

from langgraph_memory.context.messages import text_of
from langgraph_memory.db import Tx, threads
from langgraph_memory.db.schema.facts import scopes, wordings
from langgraph_memory.erasure.reach import Holding
from langgraph_memory.store import ownership


def count(tx: Tx, user: str, literals: Sequence[str], holdings: Iterable[Holding]) -> int:
    """Count such facts, messages, notes, summaries and store items. Call it once the exact matches are erased."""
    folded = {literal.casefold() for literal in literals}

    def matches(text: str) -> bool:
        text = text.casefold()
        return any(literal in text for literal in folded)

    theirs = wordings.c.scope == scopes.c.id, scopes.c.owner == threads.owner_of(user)
    rows = tx.execute(select(wordings.c.fact, wordings.c.text).where(*theirs)).all()
    found = len({row.fact for row in rows if matches(row.text)})
    for holding in holdings:
        if not holding.only:
            found += len(
                {row.id for row in holding.rows if row.id not in holding.gone and matches(text_of(row.message))}
            )
            found += sum(summary.id not in holding.gone and matches(summary.text) for summary in holding.summaries)
    return found + len(ownership.find_items(tx, user, matches))
