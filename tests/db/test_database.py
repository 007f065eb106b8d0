import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from sqlalchemy import select, text

from langgraph_memory import AgentMemory
from langgraph_memory.db import Database, RequirementFailed, format, threads, upsert
from langgraph_memory.db.schema.core import settings
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.testing import HashEmbeddings
from tests.db.crowd import add_user

PUT = upsert(settings, replace=["value"])


def put(tx, name, value):
    tx.execute(PUT, {"name": name, "value": value})


def get(tx, name):
    return tx.execute(select(settings.c.value).where(settings.c.name == name)).scalar()


@pytest.mark.parametrize("name", ["nul\0", "\ud800", "\uffff0000", "中文 😀", "'; --%s :x"])
def test_any_string_comes_back(db, name):
    db.write(lambda tx: threads.acquire(tx, name))
    assert db.read(lambda tx: threads.find(tx, name)).name == name


def test_a_failed_transaction_leaves_nothing_of_those_that_joined_it(db):
    def work(tx):
        db.write(lambda inner: put(inner, "a", 1))
        raise KeyError

    with pytest.raises(KeyError):
        db.write(work)
    assert db.read(lambda tx: get(tx, "a")) is None


@pytest.mark.no_tables
def test_first_opens_race_and_a_lock_serialises_writers(location):
    def increase(tx):
        tx.lock("n")
        put(tx, "n", (get(tx, "n") or 0) + 1)

    databases = [Database(location) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda db: [db.write(increase) for _ in range(25)], databases))
    assert databases[0].read(lambda tx: get(tx, "n")) == 100
    for db in databases:
        db.close()


def test_a_newer_format_is_refused_untouched(folder):
    db = Database(folder)
    db.write(lambda tx: put(tx, "format", format.FORMAT + 1))
    db.close()
    before = Path(folder, "journal.db").read_bytes()
    with pytest.raises(AgentMemoryError) as caught:
        db.read(lambda tx: None)
    assert caught.value.code == "newer_format"
    assert Path(folder, "journal.db").read_bytes() == before


@pytest.mark.no_tables
def test_a_worker_that_was_running_before_an_upgrade_stops_and_writes_nothing(db):
    db.write(lambda tx: put(tx, "format", format.FORMAT + 1))
    with pytest.raises(AgentMemoryError) as caught:
        db.write(lambda tx: put(tx, "a", 1))
    assert caught.value.code == "newer_format"
    assert db.read(lambda tx: get(tx, "a")) is None


@pytest.mark.parametrize("is_caught", [False, True])
def test_a_requirement_that_is_not_met_fails_the_whole_transaction(db, is_caught):
    written = select(settings).where(settings.c.name == "a")
    missing = select(settings).where(settings.c.name == "b")

    def work(tx):
        put(tx, "a", 1)
        tx.after_commit.append(pytest.fail)
        tx.require(written, {})
        with suppress(RequirementFailed if is_caught else ()):
            tx.require(missing, {})
            get(tx, "a")
        put(tx, "c", 1)

    with pytest.raises(RequirementFailed) as caught:
        db.write(work)
    assert caught.value.query is missing
    assert db.write(lambda tx: (get(tx, "a"), get(tx, "c"))) == (None, None)


@pytest.mark.no_tables
def test_a_migration_runs_once_and_a_failed_one_changes_nothing(db, location, monkeypatch):
    db.write(lambda tx: put(tx, "kept", 1))
    runs = []

    def step(connection):
        connection.execute(text("CREATE TABLE lgm_added (n INTEGER)"))
        runs.append(1)
        if len(runs) == 1:
            raise KeyError

    monkeypatch.setitem(format.STEPS, format.FORMAT, step)
    monkeypatch.setattr(format, "FORMAT", format.FORMAT + 1)
    databases = [Database(location) for _ in range(3)]
    with pytest.raises(KeyError):
        databases[0].read(lambda tx: None)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda other: other.read(lambda tx: get(tx, "kept")), databases)) == [1, 1, 1]
    assert len(runs) == 2
    for other in databases:
        other.close()


def test_scrub_leaves_no_deleted_bytes_and_says_when_a_reader_is_in_the_way(folder):
    db = Database(folder)
    db.write(lambda tx: put(tx, "a", "SECRET" * 3000))
    reader = sqlite3.connect(Path(folder, "journal.db"))
    reader.execute("BEGIN").execute("SELECT * FROM lgm_settings").fetchall()
    db.write(lambda tx: put(tx, "a", ""))
    assert not db.scrub()
    reader.close()
    assert db.scrub()
    assert not any(b"SECRET" in path.read_bytes() for path in Path(folder).iterdir())
    db.close()


@pytest.mark.parametrize("bad", ["", ":memory:", "mysql://localhost/db", None, "postgresql://u:p@ss@localhost/db:x@"])
def test_a_bad_location_is_refused(bad):
    with pytest.raises(AgentMemoryError) as caught:
        Database(bad)
    assert caught.value.code == "invalid_location"


def test_only_a_write_that_asks_for_it_skips_the_sync(folder):
    db = Database(folder)

    def level(tx):
        return tx.execute(text("PRAGMA synchronous")).scalar()

    assert [db.write(level), db.write(level, synced=False), db.write(level)] == [2, 1, 2]
    db.close()


@pytest.mark.no_tables
@pytest.mark.filterwarnings("ignore:Did not recognize type")  # of a column that format 2 really lacks
def test_an_upgrade_keeps_listing_a_user_who_has_only_store_items(location):
    with AgentMemory(location, embeddings=HashEmbeddings()) as memory:
        add_user(memory, "ann")

    def go_back_to_format_2(tx):
        tx.execute(text("DROP INDEX ix_lgm_store_writers_user_id"))
        tx.execute(text("ALTER TABLE lgm_store_writers DROP COLUMN user_id"))
        tx.execute(text("ALTER TABLE lgm_threads ADD COLUMN guard TEXT"))
        put(tx, "format", 2)

    with closing(Database(location)) as db:
        db.write(go_back_to_format_2)
    with AgentMemory(location, embeddings=HashEmbeddings()) as memory:
        assert list(memory.users()) == ["ann", "ann-guest"]
