"""Counting what waits in a memory, for the metrics and for `doctor`."""

from contextlib import suppress

from sqlalchemy import func, select

from langgraph_memory.db import Database
from langgraph_memory.db.schema.facts import IS_PENDING, captures, facts, queue
from langgraph_memory.errors import StorageError

_PENDING = select(func.count()).select_from(facts).where(IS_PENDING)
_WAITING = {
    "index": select(func.count()).select_from(queue),
    "capture": select(func.count()).select_from(captures),
}


def count_waiting_work(db: Database) -> dict[str, int]:
    """Count the queued index writes and the unfinished captures."""
    replies = db.read(lambda tx: {kind: tx.execute(query) for kind, query in _WAITING.items()})
    return {kind: reply.scalar_one() for kind, reply in replies.items()}


class Backlog:
    """What the gauges read. Reading never opens a memory that is closed, and a database that is down gives a gap."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.location = db.backend.label

    def count_pending_reviews(self) -> int | None:
        with suppress(StorageError):
            if self._db.is_open:
                return int(self._db.read(lambda tx: tx.execute(_PENDING)).scalar_one())
        return None

    def count_waiting_work(self) -> dict[str, int]:
        with suppress(StorageError):
            if self._db.is_open:
                return count_waiting_work(self._db)
        return {}
