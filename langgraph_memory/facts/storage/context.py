"""The context that waits in unfinished captures, and taking it out when it is revoked or erased.

Context is a copy of earlier messages, which lets an extractor understand a turn. It is checked when a capture is
stored, and removed by any later revocation or erasure. Both hold the scope's lock, so nothing slips between them.
"""

from collections.abc import Callable, Sequence

from sqlalchemy import bindparam, select

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.revocations import Mark
from langgraph_memory.db.schema.core import markers, threads
from langgraph_memory.facts.storage import operations
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.turns import CapturedMessage

_ERASED = (
    select(markers.c.id)
    .join(threads, markers.c.thread == threads.c.id)
    .where(threads.c.name.in_(bindparam("names", expanding=True)), markers.c.id.in_(bindparam("ids", expanding=True)))
)


def ask_withdrawn(
    tx: Tx, address: ScopeKey, turns: Sequence[CapturedMessage]
) -> Callable[[], Callable[[CapturedMessage], bool]]:
    """Ask for a test of whether one of these turns is context from a message that was revoked or erased."""
    sources = {source for turn in turns if (source := turn.get("source"))}
    ids = sorted({turn["id"] for turn in turns if turn.get("source") and turn["id"]})
    names = sorted({*sources, address.thread or ""})
    among = address.revocations.ask(tx, sources)
    replies = [tx.ask(_ERASED, {"names": names, "ids": batch}) for batch in batches(ids)]

    def read() -> Callable[[CapturedMessage], bool]:
        revoked = among()
        erased = {id_ for reply in replies for (id_,) in reply.rows}

        def test(turn: CapturedMessage) -> bool:
            source = turn.get("source")
            if source is None:
                return False
            ids = turn.get("turn"), turn["id"]
            return (
                turn["id"] in erased or revoked.covers(source, *ids) or revoked.has_mark([Mark.PRIVATE], source, *ids)
            )

        return test

    return read


def drop(scope: ScopeTx, source: str | None = None, revision: str | None = None) -> int:
    """Remove the context that came from a source, or with none all context. Give the number of captures that had some.

    An erasure removes all of it, because a reply in the context may repeat what is erased in other words.
    """

    def goes(turn: CapturedMessage) -> bool:
        is_named = turn.get("source") == source and revision in (None, turn.get("turn"), turn["id"])
        return "role" in turn and (source is None or is_named)

    holding = [row for row in operations.unfinished(scope) if any(map(goes, row.turns))]
    for row in holding:
        operations.change_capture(scope, row.id, turns=[turn for turn in row.turns if not goes(turn)])
    return len(holding)
