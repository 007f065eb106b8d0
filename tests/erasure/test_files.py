"""Erased bytes leave a folder's files."""

import random
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import text

from langgraph_memory.db import Database, database
from langgraph_memory.db.sqlite import backend, scrubbing

USERS = 60


@pytest.fixture
def large(folder):
    """A database with a table whose rows move between pages as it grows."""
    with closing(Database(folder)) as db:
        run(db, "CREATE TABLE said (user, n, text, PRIMARY KEY (user, n)) WITHOUT ROWID")
        yield db


def run(db, sql, rows=None):
    return db.write(lambda tx: tx.execute(text(sql), rows).rows)


def say(db, rng, users, count):
    chosen = [(rng.choice(users), rng.choice((20, 200, 400, 400, 5_000))) for _ in range(count)]
    rows = [{"u": user, "n": rng.random(), "t": f"<{user}>" * (size // 4)} for user, size in chosen]
    run(db, "INSERT INTO said VALUES (:u, :n, :t)", rows)
    return count


def on_disk(folder):
    data = b"".join(path.read_bytes() for path in Path(folder).glob("journal.db*"))
    return {int(user) for user in re.findall(rb"<(\d+)><\1>", data)}


@pytest.mark.parametrize("seed", range(3))
def test_the_copies_that_secure_delete_misses_go_too(folder, large, seed):
    rng, users, missed = random.Random(seed), list(range(USERS)), 0
    say(large, rng, users, 1_500)
    for _ in range(3):
        users, gone = users[10:], set(users[:10])
        rng.shuffle(users)
        run(large, "DELETE FROM said WHERE user = :u", [{"u": user} for user in gone])
        with closing(sqlite3.connect(Path(folder, "journal.db"))) as other:
            other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        missed += len(gone & on_disk(folder))
        before = run(large, "SELECT * FROM said")
        assert large.scrub() and run(large, "SELECT * FROM said") == before
        say(large, rng, users, 300)  # No connection writes a page back from its cache.
        assert on_disk(folder) == set(users)
    assert missed and run(large, "PRAGMA integrity_check") == [("ok",)]


def test_erasures_that_come_during_a_rewrite_share_the_next_one(folder, large, monkeypatch):
    say(large, random.Random(1), range(10), 300)
    rewrites = []
    rewrite_file = scrubbing._rewrite_file
    have_deleted = threading.Barrier(8)

    def rewrite_slowly(connection):
        rewrites.append(1)
        time.sleep(0.3)
        return rewrite_file(connection)

    def erase(user):
        run(large, "DELETE FROM said WHERE user = :u", {"u": user})
        have_deleted.wait(30)
        return large.scrub()

    monkeypatch.setattr(scrubbing, "_rewrite_file", rewrite_slowly)
    with ThreadPoolExecutor(8) as executor:
        assert all(executor.map(erase, range(8)))
    assert len(rewrites) <= 2
    assert on_disk(folder) == {8, 9}
    run(large, "DELETE FROM said WHERE user = 8")
    assert large.scrub()
    assert on_disk(folder) == {9}


def test_writers_of_this_and_other_connections_wait_for_rewrites_and_lose_nothing(folder, large):
    say(large, random.Random(1), range(USERS), 1_500)
    kept = 1_500 - len(run(large, "DELETE FROM said WHERE user % 2 RETURNING n"))
    stop = threading.Event()

    def keep_writing(db, seed):
        rng = random.Random(seed)
        written = say(db, rng, [0], 1)
        while not stop.wait(0.002):
            written += say(db, rng, [0], 1)
        return written

    with closing(Database(folder)) as other, ThreadPoolExecutor(2) as executor:
        writers = [executor.submit(keep_writing, large, 2), executor.submit(keep_writing, other, 3)]
        results = [large.scrub() for _ in range(5)]
        stop.set()
        kept += sum(writer.result(30) for writer in writers)
    assert all(results)
    assert run(large, "SELECT count(*) FROM said") == [(kept,)]
    assert run(large, "PRAGMA integrity_check") == [("ok",)]
    assert on_disk(folder) == set(range(0, USERS, 2))


def test_a_writer_is_patient_for_as_long_as_rewriting_a_file_of_that_size_may_take(folder, large, monkeypatch):
    say(large, random.Random(0), [1], 3_000)
    large.close()
    monkeypatch.setattr(backend, "_BUSY_MS", 1)
    monkeypatch.setattr(database, "_RETRY_SECONDS", 0)
    with closing(sqlite3.connect(Path(folder, "journal.db"), check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, other.rollback).start()
        say(large, random.Random(1), [2], 1)
    assert run(large, "SELECT count(*) FROM said") == [(3_001,)]


def test_a_reader_in_the_way_does_not_make_the_log_grow(folder, large, monkeypatch):
    monkeypatch.setattr(scrubbing, "_READER_WAIT", 0.01)
    say(large, random.Random(0), [1, 2], 200)
    log = Path(folder, "journal.db-wal")
    with closing(sqlite3.connect(Path(folder, "journal.db"))) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM said").fetchall()
        run(large, "DELETE FROM said WHERE user = 1")
        size = log.stat().st_size
        assert not large.scrub()
        assert log.stat().st_size == size
    assert large.scrub()
    assert on_disk(folder) == {2}
