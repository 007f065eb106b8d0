"""Statements travel together on Postgres, and every transaction keeps its guarantees."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial

import psycopg
import pytest
from langchain.agents import create_agent
from sqlalchemy import bindparam, select, text

from langgraph_memory import JournalSaver, StorageError
from langgraph_memory.db import Database, RequirementFailed, format, lock_waits, pool, upsert
from langgraph_memory.db.schema.core import settings
from langgraph_memory.testing import ScriptedModel
from tests.agents import config
from tests.serving.proxy import Proxy

pytestmark = pytest.mark.postgres
PUT = upsert(settings, replace=["value"])
GET = select(settings.c.value).where(settings.c.name == bindparam("name"))


def put(tx, **values):
    tx.run(PUT, *({"name": name, "value": value} for name, value in values.items()))


def get(tx, name):
    return tx.execute(GET, {"name": name}).scalar()


@pytest.fixture
def proxy(postgres_url):
    with Proxy(postgres_url) as started:
        yield started


@pytest.fixture
def db(proxy):
    with closing(Database(proxy.url)) as database:
        database.write(lambda tx: put(tx, a=0, b=0))
        yield database


def trips(proxy, work):
    """The fewest in several runs, since the first ones warm up."""
    counts = []
    for _ in range(5):
        before = proxy.round_trips
        work()
        counts.append(proxy.round_trips - before)
    return min(counts)


def test_begin_locks_writes_the_clock_and_commit_cost_no_round_trip_of_their_own(db, proxy):
    def increase(tx):
        tx.lock("one")
        tx.lock("two")
        put(tx, a=get(tx, "a") + 1, b=tx.now())

    def together(tx):
        return [tx.ask(GET, {"name": name}) for name in "ab"]

    assert trips(proxy, lambda: db.write(increase)) == 2
    assert trips(proxy, lambda: db.read(lambda tx: tx.ask(GET, {"name": "a"})).rows) == 1
    assert trips(proxy, lambda: db.read(together)) == 1
    assert trips(proxy, lambda: db.read(lambda tx: (get(tx, "a"), together(tx)))) == 2
    assert [reply.rows for reply in db.read(together)] == [[(5,)], [(pytest.approx(time.time(), abs=60),)]]


@pytest.mark.parametrize("durability", ["async", "sync"])
def test_a_turn_of_the_saver_alone_takes_twelve_round_trips_at_most(proxy, durability):
    with JournalSaver(proxy.url) as saver:
        agent = create_agent(ScriptedModel("Noted."), checkpointer=saver)
        assert trips(proxy, lambda: agent.invoke({"messages": ["Hello"]}, config(), durability=durability)) <= 12


def test_a_guarded_write_is_one_round_trip_and_a_failed_guard_keeps_the_connection(db, proxy):
    def write_if_zero(tx):
        tx.lock("a")
        tx.require(GET.where(settings.c.value == 0), {"name": "a"})
        put(tx, b=tx.now(exact=False))

    def find_process():
        return db.read(lambda tx: tx.execute(text("SELECT pg_backend_pid()"))).scalar()

    assert trips(proxy, lambda: db.write(write_if_zero)) == 1
    process = find_process()
    db.write(lambda tx: put(tx, a=1, b=0))
    for _ in range(5):
        with pytest.raises(RequirementFailed):
            db.write(write_if_zero)
    assert (find_process(), db.read(lambda tx: get(tx, "b"))) == (process, 0)


def test_a_shared_lock_admits_its_like_and_keeps_an_exclusive_one_waiting(db):
    def hold(tx):
        tx.lock("user", shared=True)
        tx.now()
        executor.submit(db.write, lambda tx: tx.lock("user", shared=True)).result(30)
        exclusive = executor.submit(db.write, lambda tx: tx.lock("user"))
        assert wait([exclusive], timeout=0.2).not_done
        return exclusive

    with ThreadPoolExecutor(1) as executor:
        db.write(hold).result(30)


def test_a_read_sees_one_snapshot_in_all_its_round_trips(db, postgres_url):
    def read(tx):
        first = get(tx, "a")
        with closing(Database(postgres_url)) as other:
            other.write(lambda inner: put(inner, a=1, b=1))
        return first, get(tx, "b")

    assert db.read(read) == (0, 0)


def test_an_upgrade_waits_for_the_writes_that_have_passed_the_format_check(db, postgres_url, monkeypatch):
    order = []
    monkeypatch.setitem(format.STEPS, format.FORMAT, lambda connection: order.append("upgrade"))
    with closing(Database(postgres_url)) as newer, ThreadPoolExecutor(1) as executor:

        def write(tx):
            get(tx, "a")
            monkeypatch.setattr(format, "FORMAT", format.FORMAT + 1)
            upgrade = executor.submit(newer.read, lambda tx: None)
            wait([upgrade], timeout=0.5)
            order.append("write")
            return upgrade

        db.write(write).result(30)
    assert order == ["write", "upgrade"]


def test_the_clock_is_never_before_the_lock_was_granted(db):
    times, holding = [], threading.Event()

    def hold(tx):
        tx.lock("clock")
        tx.now()
        holding.set()
        time.sleep(0.1)
        times.append(tx.now())

    def follow(tx):
        tx.lock("clock")
        times.append(tx.now())

    holder = threading.Thread(target=db.write, args=(hold,))
    holder.start()
    holding.wait(30)
    db.write(follow)
    holder.join()
    assert len(times) == 2 and times[0] <= times[1]


def test_a_write_that_fails_with_the_commit_leaves_nothing(db):
    def work(tx):
        put(tx, a=1)
        tx.after_commit.append(pytest.fail)
        tx.execute(settings.insert(), {"name": "b"})

    with pytest.raises(StorageError) as caught:
        db.write(work)
    assert (caught.value.code, db.read(lambda tx: get(tx, "a"))) == ("database_error", 0)


@pytest.mark.parametrize(("lost_at", "error"), [(b"advisory", None), (b"COMMIT\0", "unavailable")])
def test_a_lost_connection_is_retried_unless_the_commit_may_have_landed(db, proxy, lost_at, error):
    def increase(tx):
        tx.lock("a")
        put(tx, a=get(tx, "a") + 1)

    db.close()  # A new connection has prepared nothing, so the proxy sees the statements' text.
    db.read(lambda tx: None)
    proxy.cut_after, code = lost_at, None
    try:
        db.write(increase)
    except StorageError as caught:
        code = caught.code
    assert (proxy.cut_after, code, db.read(lambda tx: get(tx, "a"))) == (None, error, 1)


def test_a_write_survives_a_connection_that_the_server_closed_while_it_was_idle(db, postgres_url):
    process = db.read(lambda tx: tx.execute(text("SELECT pg_backend_pid()")).scalar())
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute("SELECT pg_terminate_backend(%s, 5000)", [process])
    time.sleep(0.1)  # for the proxy to pass the news on
    db.write(lambda tx: put(tx, a=7))
    assert db.read(lambda tx: get(tx, "a")) == 7


def test_running_out_of_connections_is_a_storage_error(db, monkeypatch):
    monkeypatch.setattr(pool, "_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(db.backend, "most_connections", 1)
    holding, release = threading.Event(), threading.Event()
    holder = threading.Thread(target=db.read, args=(lambda tx: holding.set() or release.wait(30),))
    holder.start()
    holding.wait(30)
    with pytest.raises(StorageError) as caught:
        db.read(lambda tx: None)
    release.set()
    holder.join()
    assert (caught.value.code, db.read(lambda tx: get(tx, "a"))) == ("busy", 0)


def test_a_lock_timeout_in_the_url_still_ends_a_wait(db, postgres_url):
    with closing(Database(f"{postgres_url}%20-clock_timeout%3D50")) as hasty, psycopg.connect(postgres_url) as admin:
        hasty.read(lambda tx: get(tx, "a"))
        admin.execute("SELECT * FROM lgm_settings FOR UPDATE")
        with pytest.raises(StorageError, match="lock timeout"):
            hasty.write(lambda tx: put(tx, a=1))
    assert db.read(lambda tx: get(tx, "a")) == 0


def test_with_no_slot_to_wait_a_lock_that_stays_taken_is_a_storage_error(postgres_url, monkeypatch):
    monkeypatch.setattr(lock_waits, "_PATIENT_SLOTS", 0)
    monkeypatch.setattr(lock_waits, "_GIVE_UP", 0.1)
    with closing(Database(postgres_url)) as db, psycopg.connect(postgres_url) as admin:
        db.write(lambda tx: put(tx, a=0))
        admin.execute("SELECT * FROM lgm_settings FOR UPDATE")
        with pytest.raises(StorageError, match="could not be had") as caught:
            db.write(lambda tx: put(tx, a=1))
        assert (caught.value.code, db.read(lambda tx: get(tx, "a"))) == ("busy", 0)


@pytest.mark.parametrize(("locks", "most_on_server"), [(1, 1), (30, 4)])
def test_few_of_those_who_wait_for_locks_hold_a_connection(postgres_url, locks, most_on_server):
    patient = []

    def wait_for_lock(tx, name):
        tx.lock(name, shared=True)
        put(tx, **{name: 1})

    def hold_locks(tx):
        for number in range(locks):
            tx.lock(str(number))
        process = tx.execute(text("SELECT pg_backend_pid()")).scalar()
        waiters = [executor.submit(db.write, partial(wait_for_lock, name=str(n % locks))) for n in range(30)]
        query = (
            "SELECT count(*) FROM pg_stat_activity"
            " WHERE %s = ANY(pg_blocking_pids(pid)) AND now() - xact_start > interval '0.5 s'"
        )
        assert not wait(waiters, timeout=2.5).done
        patient.append(admin.execute(query, [process]).fetchone()[0])
        executor.submit(db.write, lambda tx: put(tx, other=1)).result(30)
        return waiters

    with (
        closing(Database(postgres_url)) as db,
        closing(Database(postgres_url)) as holder,
        psycopg.connect(postgres_url, autocommit=True) as admin,
        ThreadPoolExecutor(31) as executor,
    ):
        db.read(lambda tx: None)
        assert [waiter.result(30) for waiter in holder.write(hold_locks)] == [None] * 30
    assert patient == [most_on_server]


def test_large_batches_go_both_ways(db):
    values = {f"key{n}": "x" * 3_000 for n in range(2_500)}

    def work(tx):
        earlier = tx.execute(text("SELECT repeat('y', 1000) FROM generate_series(1, 5000)"))
        put(tx, **values)
        return len(earlier.all())

    assert db.write(work) == 5_000
    assert db.read(lambda tx: dict(tx.execute(select(settings).where(settings.c.name.in_(values))).all())) == values


def test_a_silent_server_is_given_up_after_a_minute_unless_the_url_says_otherwise(postgres_url):
    with closing(Database(f"{postgres_url}&keepalives_idle=7")) as db:
        used = db.read(lambda tx: tx.connection.connection.dbapi_connection.info.get_parameters())
    assert (used["keepalives_idle"], used["keepalives_count"], used["tcp_user_timeout"]) == ("7", "3", "60000")
