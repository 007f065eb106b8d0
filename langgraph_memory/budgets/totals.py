"""Running totals of spending and grants.

A *subject* is whoever spends: a user, a thread, an operation, or one of the shards that together are everyone. Each
subject has a row for each purpose and *span*: all time, and the current month, day and hour. A call is added to all of
its rows at once, so any budget, whenever it is set, reads a bounded number of rows. Totals by model are rows of the
same table, with a span of their own, so the same statement updates them.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Select, bindparam, func, select, text, true, update

from langgraph_memory.budgets.values import AGENT, Allowance, Budget, Cost, Payer, Period, Spending, limits_of
from langgraph_memory.db import Database, Tx
from langgraph_memory.db.driver import Reply
from langgraph_memory.db.schema.facts import operations
from langgraph_memory.db.schema.ledger import AMOUNTS, KEPT, MEASURES, STAGES, grants, spending
from langgraph_memory.db.sql import Str
from langgraph_memory.ids import digest64

_SHARDS = 16  # everyone's total is split, so that users do not queue on one row
EVERYONE = 0
_SPANS: tuple[Period | None, ...] = (None, "month", "day", "hour")
_COLUMNS = {stage: [(amount, f"{stage}_{amount}") for amount in KEPT[stage]] for stage in STAGES}
_TOTALS = [column for stage in STAGES for _, column in _COLUMNS[stage]]
_BY_MODEL = -1  # the span of a model's total
_LABELS = bindparam("purpose", type_=Str), bindparam("model", type_=Str)
_LABEL = f"CASE span WHEN {_BY_MODEL} THEN :model ELSE :purpose END"


def _number(name: str) -> str:
    return f"CAST(:{name} AS BIGINT)"


# A row starts again from zero when a new period begins. If the clock steps back, the call is added to the period that
# the row already has, so that it still counts. `%s` takes a further condition, below.
_ADDING = f"""
    INSERT INTO lgm_spending (subject, span, purpose, start, {", ".join(_TOTALS)})
    SELECT subject, span, {_LABEL}, start, {", ".join(map(_number, _TOTALS))}
    FROM (SELECT {_number("shard")} AS subject, 3 AS spans UNION ALL SELECT {_number("user")}, 3
          UNION ALL SELECT {_number("thread")}, 3 UNION ALL SELECT {_number("operation")}, 0) AS subjects,
         (SELECT 0 AS span, 0 AS start UNION ALL SELECT {_BY_MODEL}, 0 UNION ALL SELECT 1, {_number("month")}
          UNION ALL SELECT 2, {_number("day")} UNION ALL SELECT 3, {_number("hour")}) AS periods
    WHERE subject IS NOT NULL AND span <= spans AND {_LABEL} <> '' AND %s
    ON CONFLICT (subject, span, purpose) DO UPDATE SET
    start = CASE WHEN excluded.start > lgm_spending.start THEN excluded.start ELSE lgm_spending.start END,
    {
    ", ".join(
        f"{name} = excluded.{name} + CASE WHEN excluded.start > lgm_spending.start THEN 0 ELSE lgm_spending.{name} END"
        for name in _TOTALS
    )
}"""
_ADD, _ADD_IF_NO_BUDGET = (
    text(_ADDING % condition).bindparams(*_LABELS) for condition in ("TRUE", "NOT EXISTS (SELECT 1 FROM lgm_budgets)")
)
# Only rows that are still in the period of the reservation change, so that a new period gets no refund from the last.
_SETTLE = text(f"""
    UPDATE lgm_spending SET {", ".join(f"{name} = {name} + :{name}" for name in _TOTALS[len(AMOUNTS) :])}
    WHERE subject IN (:shard, :user, :thread, :operation) AND purpose = {_LABEL}
    AND start = CASE span WHEN 1 THEN :month WHEN 2 THEN :day WHEN 3 THEN :hour ELSE 0 END
""").bindparams(*_LABELS)

_c = spending.c
_WHOSE: dict[bool, Any] = {False: _c.subject == bindparam("subject"), True: text(f"subject IN {tuple(range(_SHARDS))}")}
_COVERED = {"all": (), "agent": (_c.purpose == AGENT,), "memory": (_c.purpose != AGENT,)}
_GRANTED = select(*(func.sum(grants.c[measure]) for measure in MEASURES)).where(
    grants.c.budget == bindparam("budget"), grants.c.subject == bindparam("subject"), grants.c.at >= bindparam("since")
)


def _standing(whose: Any, covered: tuple[Any, ...]) -> Select[Any]:
    """One row: the amounts used, and then the amounts granted."""
    sums = (func.sum(_c[f"reported_{amount}"] + _c[f"unsettled_{amount}"]) for amount in AMOUNTS)
    used = select(*sums).where(whose, _c.span == bindparam("span"), _c.start >= bindparam("start"), *covered).subquery()
    granted = _GRANTED.subquery()
    return select(used, granted).join_from(used, granted, true())


_STANDING = {
    (everyone, covers): _standing(whose, covered)
    for everyone, whose in _WHOSE.items()
    for covers, covered in _COVERED.items()
}
_ALL_TIME = {
    everyone: select(_c.span, _c.purpose, *(func.sum(_c[name]) for name in _TOTALS))
    .where(whose, _c.span <= 0)
    .group_by(_c.span, _c.purpose)
    .order_by(_c.purpose)
    for everyone, whose in _WHOSE.items()
}


@dataclass(frozen=True, slots=True)
class Subjects:
    """The hashes of a payer's user, thread and operation. The ledger stores no names."""

    user: int
    thread: int | None
    operation: int | None

    @classmethod
    def of(cls, payer: Payer, db: Database | None = None) -> "Subjects":
        """`db` is needed only if the payer may have an operation."""
        operation = None if payer.operation is None else _hash("operation", payer.operation)
        if operation is not None and db and db.keyring:  # A capture's id is made from its message's text.
            operation = db.keyring.key_number(operation)
        # Calls that name no user share one allowance; leaving the name out must not lift a limit.
        return cls(
            _hash("user", "" if payer.user is None else payer.user),
            None if payer.thread is None else _hash("thread", payer.thread),
            operation,
        )

    @property
    def shard(self) -> int:
        return self.user % _SHARDS

    def under(self, budget: Budget) -> int | None:
        """Whose total `budget` limits; None if it is for threads and this call has none."""
        return {"all": EVERYONE, "user": self.user, "thread": self.thread}[budget.per]


def key_operations(tx: Tx) -> None:
    """When a database is encrypted, move what each operation has spent to its keyed subject."""
    move = update(spending).where(spending.c.subject == bindparam("old")).values(subject=bindparam("new"))
    hashes = [_hash("operation", id_) for id_ in tx.execute(select(operations.c.id)).scalars()]
    if tx.keyring:
        tx.execute_each(move, [{"old": old, "new": tx.keyring.key_number(old)} for old in hashes])


def _hash(kind: str, name: str) -> int:
    return digest64(f"ledger:{kind}:{name}".encode(errors="surrogatepass"))


@functools.lru_cache(maxsize=4)
def _periods(hours: int) -> dict[Period | None, tuple[int, datetime | None]]:
    """When each period that holds this hour of the epoch starts, and when it ends."""
    hour = datetime.fromtimestamp(hours * 3600, UTC)
    day = hour.replace(hour=0)
    month = day.replace(day=1)
    return {
        None: (0, None),
        "month": (int(month.timestamp()), (month + timedelta(days=31)).replace(day=1)),
        "day": (int(day.timestamp()), day + timedelta(days=1)),
        "hour": (int(hour.timestamp()), hour + timedelta(hours=1)),
    }


@dataclass(frozen=True, slots=True)
class Entry:
    """Where in the totals a call belongs. `model` is empty if it is no call to a chat model."""

    who: Subjects
    purpose: str
    model: str
    at: float


def _rows(entry: Entry) -> dict[str, Any]:
    who = entry.who
    starts = {str(period): start for period, (start, _) in _periods(int(entry.at // 3600)).items() if period}
    subjects = {"shard": who.shard, "user": who.user, "thread": who.thread, "operation": who.operation}
    return {"purpose": entry.purpose, "model": entry.model, **subjects, **starts}


def _amounts(stage: str, cost: Cost, sign: int = 1) -> dict[str, int]:
    return {column: sign * getattr(cost, amount) for amount, column in _COLUMNS[stage]}


def add(tx: Tx, entry: Entry, cost: Cost, *, settled: bool, if_no_budget: bool = False) -> Reply:
    """Add a call to the totals. The count of the reply is 0 if `if_no_budget` kept it out."""
    amounts = _amounts("reported", cost, int(settled)) | _amounts("unsettled", cost, int(not settled))
    return tx.ask(_ADD_IF_NO_BUDGET if if_no_budget else _ADD, _rows(entry) | _amounts("reserved", cost) | amounts)


def settle(tx: Tx, entry: Entry, reserved: Cost, cost: Cost) -> None:
    tx.run(_SETTLE, _rows(entry) | _amounts("reported", cost) | _amounts("unsettled", reserved, -1))


def allowances(tx: Tx, limited: Sequence[tuple[Budget, int]], now: float) -> list[Allowance]:
    """Where each limit of each budget stands, for the subject that it is paired with. It takes one round trip."""
    periods = _periods(int(now // 3600))

    def ask(budget: Budget, subject: int) -> Reply:
        start, span = periods[budget.period][0], _SPANS.index(budget.period)
        params = {"budget": budget.name, "subject": subject, "span": span, "start": start, "since": float(start)}
        return tx.ask(_STANDING[subject == EVERYONE, budget.covers], params)

    found = []
    for (budget, _), reply in zip(limited, [ask(*pair) for pair in limited], strict=True):
        sums = iter(reply.rows[0])
        used = _cost(AMOUNTS, sums)
        granted = {measure: (float if measure == "usd" else int)(next(sums) or 0) for measure in MEASURES}
        resets_at = periods[budget.period][1]
        found += [
            Allowance(budget.name, measure, getattr(used, measure), round(limit + granted[measure], 9), resets_at)
            for measure, limit in limits_of(budget).items()
        ]
    return found


def all_time(tx: Tx, subject: int) -> tuple[dict[str, Spending], dict[str, Spending]]:
    """What a subject has spent, by purpose and by model."""
    found: dict[int, dict[str, Spending]] = {0: {}, _BY_MODEL: {}}
    for span, label, *rest in tx.execute(_ALL_TIME[subject == EVERYONE], {"subject": subject}):
        sums = iter(rest)
        found[span][label] = Spending(*(_cost(KEPT[stage], sums) for stage in STAGES))
    return found[0], found[_BY_MODEL]


def _cost(amounts: Sequence[str], sums: Iterator[Any]) -> Cost:
    return Cost(**{amount: int(next(sums) or 0) for amount in amounts})
