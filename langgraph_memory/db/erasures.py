"""The record of erasures, from which a run learns what was erased since it began. See `fence.py`.

A *subject* is a user or a thread, known by a hash. Its row outlasts the user's data and the thread's own row.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from sqlalchemy import Integer, bindparam, func, literal_column, select

from langgraph_memory.db.schema.erasure import erasures
from langgraph_memory.db.sql import upsert
from langgraph_memory.db.threads import owner_of
from langgraph_memory.db.transaction import Tx
from langgraph_memory.erasure_filter import ErasureFilter, StoredFilter
from langgraph_memory.ids import digest

GUARD_SECONDS = 24 * 3600  # A guard has hashes of erased text, so it is not kept longer than runs usually take.

_E = erasures.c
_AMONG = _E.subject.in_(bindparam("subjects", expanding=True))
_READ = select(_E.subject, _E.total, _E.closed_at, _E.closed_time, _E.guards).where(_AMONG)
_HOLD = _READ.with_for_update()
_TOTAL = select(func.coalesce(func.sum(_E.total), 0)).where(_AMONG).scalar_subquery()
_UNCHANGED = select(literal_column("1", Integer)).where(bindparam("total", type_=_E.total.type) == _TOTAL)
_EXPIRING = select(_E.subject).where(_E.expires_at <= bindparam("now")).order_by(_E.subject)
_SAVE = upsert(erasures, replace=["total", "closed_at", "closed_time", "guards", "expires_at"])


class Guard(TypedDict):
    """What one erasure keeps out of the writes of the runs that began before it.

    Attributes:
        number: Which of its subject's erasures it was.
        thread: In a user's guard, the subject of the only thread that it applies to.
        closes: Those runs may store nothing at all.
    """

    number: int
    time: float
    erasure_filter: StoredFilter
    thread: NotRequired[str]
    closes: NotRequired[bool]


@dataclass
class Record:
    """One subject's erasures.

    Attributes:
        total: How many there have been.
        closed_at: The number of the latest one that took everything, or whose guard has expired. A run that began
            before that one may store nothing.
        closed_time: When that one was made, by the database's clock.
        guards: Those of the later ones that have something to keep out.
    """

    total: int = 0
    closed_at: int = 0
    closed_time: float = 0.0
    guards: list[Guard] = field(default_factory=list)

    def total_at(self, time: float) -> int:
        """The total that a run which began at this time would have read, as far as it matters to that run."""
        later = [guard["number"] for guard in self.guards if guard["time"] > time]
        if self.closed_time > time:
            later.append(self.closed_at)
        return min(later, default=self.total + 1) - 1


def user_subject(user: str) -> str:
    return owner_of(user)


def thread_subject(name: str) -> str:
    return digest("thread", name)


def lock_user(tx: Tx, user: str) -> None:
    """Keep all of a user's runs from writing until this transaction ends. An erasure takes this lock first."""
    tx.lock(f"user:{user_subject(user)}")


def wait_for_erasures(tx: Tx, users: Iterable[str]) -> None:
    """Wait for any erasure of these users that is under way, and keep a new one from starting until this commits."""
    for subject in sorted(map(user_subject, users)):
        tx.lock(f"user:{subject}", shared=True)


def ask(tx: Tx, subjects: Collection[str]) -> Callable[[], dict[str, Record]]:
    """Submit the query for these subjects' records, and return a function that reads them."""
    reply = tx.ask(_READ, {"subjects": list(subjects)})

    def read() -> dict[str, Record]:
        stored = {subject: Record(*columns) for subject, *columns in reply.rows}
        return {subject: stored.get(subject) or Record() for subject in subjects}

    return read


def require_totals(tx: Tx, totals: Mapping[str, int]) -> None:
    """Make the transaction fail if any of these subjects has had a further erasure. Totals never fall."""
    tx.require(_UNCHANGED, {"subjects": list(totals), "total": sum(totals.values())})


def add(
    tx: Tx, subject: str, erasure_filter: ErasureFilter, *, thread: str | None = None, closes: bool = False
) -> None:
    """Record an erasure. With `thread`, a user's erasure guards only the runs on the thread of that name."""
    record = _hold(tx, subject)
    record.total += 1
    if closes and thread is None:
        record.closed_at = record.total
        record.closed_time = tx.now()
        record.guards = []
    elif closes or erasure_filter != ErasureFilter():
        guard = Guard(number=record.total, time=tx.now(), erasure_filter=erasure_filter.stored())
        if thread is not None:
            guard["thread"] = thread_subject(thread)
            guard["closes"] = closes
        record.guards.append(guard)
    _save(tx, subject, record)


def expiring(tx: Tx) -> list[str]:
    """The subjects that have a guard which is due to be deleted."""
    return [subject for (subject,) in tx.rows(_EXPIRING, {"now": tx.now()})]


def delete_expired_guards(tx: Tx, subjects: Iterable[str]) -> None:
    """A run that is older than a deleted guard can no longer be filtered, so from now on it stores nothing."""
    now = tx.now()
    for subject in subjects:
        record = _hold(tx, subject)
        for guard in record.guards:
            if guard["time"] + GUARD_SECONDS <= now:
                record.closed_at = guard["number"]
                record.closed_time = guard["time"]
        record.guards = [guard for guard in record.guards if guard["number"] > record.closed_at]
        _save(tx, subject, record)


def _hold(tx: Tx, subject: str) -> Record:
    """Read a record, and lock its row if it has one. An erasure holds its user or thread, so only it can add a row."""
    rows = tx.rows(_HOLD, {"subjects": [subject]})
    return Record(*rows[0][1:]) if rows else Record()


def _save(tx: Tx, subject: str, record: Record) -> None:
    expires_at = min((guard["time"] + GUARD_SECONDS for guard in record.guards), default=None)
    tx.run(_SAVE, {"subject": subject, **vars(record), "expires_at": expires_at})
