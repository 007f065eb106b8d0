import json
import multiprocessing
import os
import signal
import threading
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from langgraph_memory.budgets import Accounts, Budget, Cost, Ledger, Payer
from langgraph_memory.budgets.totals import Subjects
from langgraph_memory.db import Database
from langgraph_memory.db.schema import ledger as tables
from langgraph_memory.errors import BudgetExceededError, InvalidInputError, StorageError
from langgraph_memory.events import listening

CALL = Cost(model_calls=1)
ANN, BOB = Payer("ann", "t1"), Payer("bob", "t2")
fork = multiprocessing.get_context("fork")


def admitted(ledger, payer=ANN, purpose="agent", cost=CALL, tries=5):
    for count in range(tries):
        try:
            ledger._accounts.reserve(payer, purpose, cost)
        except BudgetExceededError:
            return count
    return tries


@pytest.fixture
def clock(db, monkeypatch):
    def set_to(text):
        now = datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
        monkeypatch.setattr(db.backend, "now", lambda connection, exact: now)

    return set_to


def test_a_report_replaces_the_reservation_once_and_no_report_leaves_it(db):
    ledger = Ledger(Accounts(db))
    charge = ledger._accounts.reserve(ANN, "agent", Cost(100, 50, model_calls=1, input_chars=400))
    assert charge.max_output is None
    charge.report(Cost(80, 5))
    charge.report(Cost(80, 5))
    ledger._accounts.reserve(Payer("ann", operation="op"), "extract", Cost(10, 20, 1))
    ledger._accounts.reserve(BOB, "embed", Cost(embedding_calls=1))

    usage = ledger.usage("ann")
    assert usage.reserved == Cost(110, 70, 2, 0, 400)
    assert usage.reported == usage.by_purpose["agent"].used == ledger.usage(thread="t1").used == Cost(80, 5, 1, 0, 400)
    assert usage.unsettled == usage.by_purpose["extract"].used == ledger.usage(operation="op").used == Cost(10, 20, 1)
    assert ledger.usage().used == Cost(90, 25, 2, 1, 400)


@pytest.mark.parametrize("period", [None, "hour", "day", "month"])
def test_a_budget_set_later_applies_to_what_is_already_spent(db, clock, period):
    clock("2030-01-15T10:00")
    ledger = Ledger(Accounts(db))
    for payer, purpose in [(ANN, "agent"), (ANN, "review"), (Payer("ann", "t3"), "agent"), (BOB, "embed")]:
        ledger._accounts.reserve(payer, purpose, CALL)
    expected = {"thread": (2, 1, 1), "user": (3, 2, 1), "all": (4, 2, 2)}
    for per, counts in expected.items():
        for covers, used in zip(("all", "agent", "memory"), counts, strict=True):
            ledger.set(Budget("b", per=per, period=period, covers=covers, model_calls=used))
            with pytest.raises(BudgetExceededError) as refused:
                ledger._accounts.reserve(ANN, "review" if covers == "memory" else "agent", CALL)
            assert (refused.value.budget, refused.value.used, refused.value.limit) == ("b", used, used)
    assert ledger.usage().used.model_calls == 4


def test_a_budget_holds_only_the_calls_that_it_covers(db):
    ledger = Ledger(
        Accounts(db, [Budget("side", covers="memory", model_calls=1), Budget("chat", per="thread", input_chars=9)])
    )
    assert admitted(ledger, purpose="summary") == 1
    assert admitted(ledger, purpose="agent") == 5
    assert admitted(ledger, purpose="embed", cost=Cost(embedding_calls=1, input_chars=4)) == 2
    assert admitted(ledger, Payer("ann"), "embed", Cost(embedding_calls=1, input_chars=4)) == 5
    assert admitted(ledger, BOB, "summary") == 1


def test_calls_that_name_no_user_share_one_allowance(db):
    ledger = Ledger(Accounts(db, [Budget("b", model_calls=2)]))
    assert [admitted(ledger, payer) for payer in (Payer(), Payer(thread="other"), ANN)] == [2, 0, 2]


@pytest.mark.parametrize(
    ("period", "resets"), [("hour", "2031-12-30T23:00"), ("day", "2031-12-31T00:00"), ("month", "2032-01-01T00:00")]
)
def test_a_period_starts_again_without_its_grants(db, clock, period, resets):
    clock("2031-12-30T22:59:59")
    ledger = Ledger(Accounts(db, [Budget("b", period=period, model_calls=1)]))
    ledger.grant("b", user="ann", model_calls=2)
    assert admitted(ledger) == 3
    with pytest.raises(BudgetExceededError) as refused:
        ledger._accounts.reserve(ANN, "agent", CALL)
    assert refused.value.resets_at == datetime.fromisoformat(resets).replace(tzinfo=UTC)
    assert json.loads(json.dumps(ledger.usage("ann").to_dict()))["budgets"] == [
        {"budget": "b", "measure": "model_calls", "used": 3, "limit": 3, "left": 0, "resets_at": f"{resets}:00+00:00"}
    ]
    clock(resets)
    assert admitted(ledger) == 1


def test_neither_a_late_report_nor_a_clock_set_back_frees_the_new_period(db, clock):
    ledger = Ledger(Accounts(db, [Budget("b", period="day", tokens=100)]))
    clock("2030-01-01T23:59")
    late = ledger._accounts.reserve(ANN, "agent", Cost(90))
    clock("2030-01-02T00:01")
    ledger._accounts.reserve(ANN, "agent", Cost(60))
    late.report(Cost(1))
    assert (ledger.usage("ann").budgets[0].used, ledger.usage("ann").used.tokens) == (60, 61)
    clock("2030-01-01T23:58")
    assert admitted(ledger, cost=Cost(20)) == 2


def test_output_is_capped_at_what_the_tightest_budget_leaves(db):
    ledger = Ledger(Accounts(db, [Budget("all", tokens=1_000), Budget("out", output_tokens=700)]))
    first = ledger._accounts.reserve(ANN, "agent", Cost(100, 500, 1))
    second = ledger._accounts.reserve(ANN, "agent", Cost(300, 500, 1))
    assert (first.max_output, first.reserved.output_tokens) == (700, 500)
    assert (second.max_output, second.reserved.output_tokens) == (100, 100)
    assert admitted(ledger) == 0
    first.report(Cost(100, 10))
    assert ledger._accounts.reserve(ANN, "agent", Cost(90, 0, 1)).max_output == 400


def test_the_refusal_names_the_limit_that_lasts_longest(db):
    ledger = Ledger(Accounts(db, [Budget("a", period="hour", model_calls=0), Budget("b", model_calls=0)]))
    with pytest.raises(BudgetExceededError, match="'b' has used 0 of 0 model_calls"):
        ledger._accounts.reserve(ANN, "agent", CALL)


def test_budgets_and_grants_hold_whoever_opens_the_database_until_removed(db):
    Ledger(Accounts(db, [Budget("b", model_calls=1)])).grant("b", user="ann", model_calls=1)
    ledger = Ledger(Accounts(db))
    assert ledger.budgets() == [Budget("b", model_calls=1)]
    assert (admitted(ledger, ANN), admitted(ledger, BOB)) == (2, 1)
    ledger.remove("b")
    assert admitted(ledger, BOB) == 5
    ledger.set(Budget("b", model_calls=3))
    assert admitted(ledger, ANN) == 1


def test_both_halves_roll_back_with_an_outer_transaction(db):
    ledger = Ledger(Accounts(db, [Budget("b", tokens=100)]))

    def failing(step):
        with pytest.raises(ZeroDivisionError):
            db.write(lambda tx: (step(), 1 / 0))

    failing(lambda: ledger._accounts.reserve(ANN, "agent", Cost(50)))
    charge = db.write(lambda tx: ledger._accounts.reserve(ANN, "agent", Cost(70)))
    failing(lambda: ledger._accounts.settle(charge, Cost(1)))
    db.write(lambda tx: (ledger._accounts.settle(charge, Cost(2)), ledger._accounts.settle(charge, Cost(2))))
    assert [(each.used, each.limit) for each in Ledger(Accounts(db)).usage("ann").budgets] == [(2, 100)]


@pytest.mark.parametrize("per", ["user", "thread", "all"])
@pytest.mark.no_tables
def test_four_processes_racing_for_100_calls_get_exactly_100(db, location, per):
    Ledger(Accounts(db)).set(Budget("b", per=per, model_calls=100))
    db.close()
    start, counts = fork.Barrier(4), fork.SimpleQueue()

    def race(number):
        payer = Payer("ann" if per == "user" else f"u{number}", "t" if per == "thread" else f"t{number}")
        start.wait()
        counts.put(admitted(Ledger(Accounts(Database(location))), payer, f"purpose{number}", tries=101))

    workers = [fork.Process(target=race, args=(number,)) for number in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4
    assert sum(counts.get() for _ in workers) == Ledger(Accounts(db)).usage().used.model_calls == 100


def test_a_call_cut_off_by_a_crash_stays_charged(db, location):
    def crash():
        Accounts(Database(location)).reserve(ANN, "agent", Cost(7, 3, 1))
        os.kill(os.getpid(), signal.SIGKILL)

    worker = fork.Process(target=crash)
    worker.start()
    worker.join()
    assert (worker.exitcode, Ledger(Accounts(db)).usage("ann").unsettled) == (-signal.SIGKILL, Cost(7, 3, 1))


@pytest.mark.postgres
def test_on_postgres_one_users_open_transaction_does_not_hold_up_another(postgres_url):
    assert Subjects.of(ANN).shard != Subjects.of(BOB).shard
    db = Database(postgres_url)
    ledger = Ledger(Accounts(db))
    ledger.set(Budget("b", model_calls=5))
    other = threading.Thread(target=ledger._accounts.reserve, args=(BOB, "agent", CALL))

    def hold(tx):
        ledger._accounts.reserve(ANN, "agent", CALL)
        other.start()
        other.join(10)
        return other.is_alive()

    assert not db.write(hold)
    assert ledger.usage().used.model_calls == 2
    db.close()


def test_the_ledger_holds_no_ids_and_does_not_grow_with_calls(db, clock):
    ledger = Ledger(Accounts(db, [Budget("b", model_calls=9)]))
    payer = Payer("secret-user\0", "secret-thread", "secret-key")
    ledger.grant("b", user=payer.user, model_calls=1)
    sizes = set()
    for month in range(1, 5):
        clock(f"2030-0{month}-01")
        ledger._accounts.reserve(payer, "agent", CALL)
        rows = db.read(lambda tx: [tx.execute(select(table)).all() for table in (tables.spending, tables.grants)])
        sizes.add(len(rows[0]))
    assert len(sizes) == 1
    assert "secret" not in repr(rows)


def test_a_report_that_cannot_be_stored_is_an_event(folder, monkeypatch):
    db, events = Database(folder), []
    charge = Accounts(db).reserve(ANN, "agent", CALL)

    def full(work):
        raise StorageError("disk_full", "The disk is full.")

    monkeypatch.setattr(db, "write", full)
    with listening(events.append):
        charge.report(Cost(1, 1))
    assert [(event.kind, event.step) for event in events] == [("fallback", "settle")]


@pytest.mark.parametrize(
    ("code", "act"),
    [
        ("invalid_budget", lambda ledger: Budget("x")),
        ("invalid_budget", lambda ledger: Budget("x", tokens=-1)),
        ("invalid_budget", lambda ledger: Budget("x", tokens=1.5)),
        ("invalid_budget", lambda ledger: Budget("x", tokens=10**30)),
        ("invalid_budget", lambda ledger: Budget("x", tokens=1, period="week")),
        ("invalid_budget", lambda ledger: Ledger(Accounts(None, [Budget("x", tokens=1), Budget("x", tokens=2)]))),
        ("invalid_budget", lambda ledger: ledger.set({"name": "x"})),
        ("invalid_id", lambda ledger: Budget("", tokens=1)),
        ("unknown_budget", lambda ledger: ledger.remove("typo")),
        ("unknown_budget", lambda ledger: ledger.grant("typo", user="ann", tokens=1)),
        ("invalid_grant", lambda ledger: ledger.grant("each", tokens=1)),
        ("invalid_grant", lambda ledger: ledger.grant("overall", user="ann", tokens=1)),
        ("invalid_grant", lambda ledger: ledger.grant("each", user="ann", model_calls=1)),
        ("invalid_grant", lambda ledger: ledger.grant("each", user="ann", tokens=-1)),
        ("invalid_cost", lambda ledger: ledger._accounts.reserve(ANN, "agent", Cost(-1))),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(folder, code, act):
    ledger = Ledger(Accounts(Database(folder), [Budget("each", tokens=5), Budget("overall", per="all", tokens=5)]))
    with pytest.raises(InvalidInputError) as refused:
        act(ledger)
    assert refused.value.code == code
    assert [(each.used, each.limit) for each in ledger.usage("ann").budgets] == [(0, 5), (0, 5)]


def test_a_local_call_is_recorded_only_while_a_budget_limits_it(db):
    accounts, cost = Accounts(db, [Budget("tokens", tokens=0)]), Cost(embedding_calls=1, input_chars=9)
    accounts.charge(ANN, "embedding", cost, local=True)
    assert accounts.usage(ANN).used == Cost()
    accounts.charge(ANN, "embedding", cost)
    Ledger(accounts).set(Budget("embeddings", embedding_calls=2))
    accounts.charge(ANN, "embedding", cost, local=True)
    with pytest.raises(BudgetExceededError):
        accounts.charge(ANN, "embedding", cost, local=True)
    usage = accounts.usage(ANN)
    assert (usage.reserved, usage.reported, usage.unsettled) == (cost + cost, cost + cost, Cost())
