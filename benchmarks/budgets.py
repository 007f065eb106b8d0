"""Time to admit a call with a small and a very large ledger, beside a bare one-row transaction.

Uses a scratch folder, and also a scratch schema if TEST_POSTGRES_URL is set.
"""

import os
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing

from sqlalchemy import func, select, text

from benchmarks.fact_setup import scratch
from benchmarks.schedule import wait_until_alone
from langgraph_memory.budgets import Accounts, Budget, Cost, Ledger, Payer
from langgraph_memory.db import Database, upsert
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.schema.ledger import spending

CALLS, ROWS, ROUNDS = 500, 250_000, 100
COST = Cost(1_000, 200, model_calls=1, input_chars=4_000)
PURPOSES = ("agent", "extract", "embed", "review", "summary")
BUDGETS = [
    Budget("daily", period="day", tokens=10**12),
    Budget("thread", per="thread", model_calls=10**9),
    Budget("overall", per="all", period="month", tokens=10**14),
]
BARE = upsert(settings, replace=["value"])


def fill(db):
    """Make real calls, then copy their rows under other subjects, as more users and threads would leave them."""
    ledger = Ledger(Accounts(db))
    for call in range(CALLS):
        ledger._accounts.reserve(Payer(f"u{call // 5}", f"t{call // 5}"), PURPOSES[call % 5], COST)
    rest = ", ".join(column.name for column in spending.c)[len("subject") :]
    shift = 1
    while (rows := db.read(lambda tx: tx.execute(select(func.count()).select_from(spending)).scalar())) < ROWS:
        copy = text(
            f"INSERT INTO lgm_spending SELECT subject + {shift}{rest} FROM lgm_spending WHERE abs(subject) > 99"
        )
        db.write(lambda tx, copy=copy: tx.execute(copy))
        shift *= 2
    return rows


def measure(label, small, large, rows):
    print(f"\n{label}, large ledger of {rows:,} rows; median ms\n")
    print("| Step | Small | Large | Large / small | Large / bare transaction |\n|---|---|---|---|---|")
    for title, budgets in (("no budget", []), ("three budgets", BUDGETS)):
        ledgers, times = {db: Ledger(Accounts(db, budgets)) for db in (small, large)}, defaultdict(list)

        def timed(key, work, *args, times=times):
            start = time.perf_counter()
            result = work(*args)
            times[key].append((time.perf_counter() - start) * 1000)
            return result

        for turn in range(ROUNDS):
            for db, ledger in ledgers.items():
                who = turn if db is large else 0
                call = (Payer(f"u{who}", f"t{who}"), "agent", COST)
                timed(("bare", db), db.write, lambda tx, turn=turn: tx.execute(BARE, {"name": "bench", "value": turn}))
                charge = timed(("reserve and commit", db), ledger._accounts.reserve, *call)
                timed(("settle and commit", db), ledger._accounts.settle, charge, COST)
                joined = (("reserve in an open transaction", db), ledger._accounts.reserve, *call)
                db.write(lambda tx, joined=joined: timed(*joined))
        median = {key: statistics.median(values) for key, values in times.items()}
        for step in ("reserve and commit", "settle and commit", "reserve in an open transaction"):
            few, many, bare = median[step, small], median[step, large], median["bare", large]
            print(f"| {step}, {title} | {few:.2f} | {many:.2f} | {many / few:.2f} | {many / bare:.1f} |")


def main():
    places = {"SQLite": tempfile.TemporaryDirectory}
    if url := os.environ.get("TEST_POSTGRES_URL"):
        places["Postgres"] = lambda: scratch(url)
    with ExitStack() as stack:
        prepared = []
        for label, place in places.items():
            small, large = (stack.enter_context(closing(Database(stack.enter_context(place())))) for _ in range(2))
            prepared.append((label, small, large, fill(large)))
        wait_until_alone()
        for arguments in prepared:
            measure(*arguments)


if __name__ == "__main__":
    main()
