"""What waits in a memory and what has failed, for the metrics, `doctor` and the inspector."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import IS_PENDING, captures, facts, queue, scopes
from langgraph_memory.db.schema.history import lanes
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


def count_pending_reviews(db: Database) -> int:
    return int(db.read(lambda tx: tx.execute(_PENDING)).scalar_one())


@dataclass(frozen=True, slots=True)
class Work:
    """Rows that describe unfinished work, the most troubled first, and the latest failure of each thread.

    Attributes:
        captures: `user_id`, `source`, `said_at`, `failures` and `error`.
        indexing: `user_id`, and the `texts` that wait with their `failures`.
        failures: The thread's `name` and `user_id`, and the `failure` as `Status.last_failure` describes it.
    """

    captures: list[Any]
    indexing: list[Any]
    failures: list[Any]


def list_work(db: Database, limit: int) -> Work:
    unfinished = (
        select(scopes.c.user_id, *captures.c["source", "said_at", "failures", "error"])
        .join_from(captures, scopes, scopes.c.id == captures.c.scope)
        .order_by(captures.c.failures.desc(), captures.c.said_at)
    )
    most_failures = func.max(queue.c.failures).label("failures")
    queued = (
        select(scopes.c.user_id, func.count().label("texts"), most_failures)
        .join_from(queue, scopes, scopes.c.id == queue.c.scope)
        .group_by(scopes.c.user_id)
        .order_by(most_failures.desc(), scopes.c.user_id)
    )
    failed = (
        select(threads.c.name, threads.c.user_id, lanes.c.failure)
        .join_from(lanes, threads, threads.c.id == lanes.c.thread)
        .where(lanes.c.failure.is_not(None))
        .order_by(lanes.c.thread.desc())
    )

    def load(tx: Tx) -> Work:
        return Work(*(list(tx.execute(query.limit(limit))) for query in (unfinished, queued, failed)))

    return db.read(load)


class Backlog:
    """What the gauges read. Reading never opens a memory that is closed, and a database that is down gives a gap."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.location = db.backend.label

    def count_pending_reviews(self) -> int | None:
        with suppress(StorageError):
            if self._db.is_open:
                return count_pending_reviews(self._db)
        return None

    def count_waiting_work(self) -> dict[str, int]:
        with suppress(StorageError):
            if self._db.is_open:
                return count_waiting_work(self._db)
        return {}
