"""Erased bytes leave a folder's files without the files being rewritten."""

import random
import re
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import qdrant_edge
from sqlalchemy import text

from langgraph_memory.db import Database, scrubbing
from langgraph_memory.index import Point
from langgraph_memory.index.stores.edge import EdgeStore
from langgraph_memory.index.stores.embedded import EmbeddedStore

USERS = 60


@pytest.fixture
def large(folder, monkeypatch):
    """A database that is treated as too large to rewrite, with a table whose rows move between pages as it grows."""
    monkeypatch.setattr(scrubbing, "SMALL_PAGES", 0)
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
        before, free = run(large, "SELECT * FROM said"), run(large, "PRAGMA freelist_count")
        assert large.scrub() and run(large, "SELECT * FROM said") == before
        assert run(large, "PRAGMA freelist_count") == free != [(0,)]  # so the file was not rewritten
        say(large, rng, users, 300)  # No connection writes a page back from its cache.
        assert on_disk(folder) == set(users)
    assert missed and run(large, "PRAGMA integrity_check") == [("ok",)]


def test_writers_go_on_while_the_file_is_searched_and_bring_nothing_back(folder, large, monkeypatch):
    rng, kept, search = random.Random(1), list(range(0, USERS, 2)), scrubbing._used_gaps
    written = [say(large, rng, range(USERS), 1_500)]
    written[0] -= len(run(large, "DELETE FROM said WHERE user % 2 RETURNING n"))

    def write_meanwhile(file, size, first, count):
        if count > 1:
            writer = threading.Thread(target=lambda: written.append(say(large, rng, kept, 20)))
            writer.start()
            writer.join(10)
            assert not writer.is_alive()
        return search(file, size, first, count)

    monkeypatch.setattr(scrubbing, "_used_gaps", write_meanwhile)
    assert large.scrub() and on_disk(folder) == set(kept) and len(written) > 3
    assert run(large, "SELECT count(*) FROM said") == [(sum(written),)]
    assert run(large, "PRAGMA integrity_check") == [("ok",)]


def test_a_file_whose_free_pages_were_never_zeroed_is_rewritten_once(folder, large):
    say(large, random.Random(0), [1, 2, 3], 200)
    with closing(sqlite3.connect(Path(folder, "journal.db"), isolation_level=None)) as old:
        old.executescript("PRAGMA user_version = 0; PRAGMA secure_delete = OFF; DELETE FROM said WHERE user = 1")
    assert large.scrub() and on_disk(folder) == {2, 3}
    run(large, "DELETE FROM said WHERE user = 2")
    assert large.scrub() and on_disk(folder) == {3} and run(large, "PRAGMA freelist_count") != [(0,)]


def point(number):
    vector = np.random.default_rng(number).normal(size=16)
    return Point(f"00000000-0000-4000-8000-{number:012}", "scope", (vector / np.linalg.norm(vector)).tolist())


def traces(folder, vector):
    """The files that hold the vector's bytes, or its checksum."""
    stored = (np.float32(vector).tobytes(), np.float32(Point("", "", vector).payload["mark"]).tobytes())
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path.name for path in files for data in [path.read_bytes()] if any(each in data for each in stored)]


EXACT = Point(point(0).id, "scope", [0.5, -0.5, 0.5, 0.25, -0.25, 0.25, 0.25] + [0.0] * 9)  # Its length is just 1.


def test_a_dropped_vector_is_overwritten_where_it_stands(tmp_path):
    with closing(EmbeddedStore(tmp_path)) as store:
        store.open("index", 16)
        store.put([EXACT, point(1)])
        store.close()
        segments = list(tmp_path.rglob("segments/*"))
        assert len(traces(tmp_path, EXACT.vector)) == 2
        store.open("index", 16)
        store.drop([EXACT.id, point(2).id])
        store.purge()
        assert not traces(tmp_path, EXACT.vector) and list(tmp_path.rglob("segments/*")) == segments
        assert [(row.id, row.intact) for row in store.scan([])] == [(point(1).id, True)]


@pytest.mark.parametrize("origin", ["format 1", "killed"])
def test_an_untidy_shard_is_copied_in_steps_and_keeps_what_is_written_between_them(tmp_path, origin):
    if origin == "format 1":
        (tmp_path / "edge").mkdir()
        config = qdrant_edge.EdgeConfig(qdrant_edge.EdgeVectorParams(16, qdrant_edge.Distance.Cosine))
        qdrant_edge.EdgeShard.create(str(tmp_path / "edge"), config).close()
    store = EdgeStore(tmp_path)
    store.open("index", 16)
    store.put([EXACT, *map(point, range(2, 250))])
    store.close()
    (tmp_path / "tidy").unlink(missing_ok=True)
    store.open("index", 16)
    assert store.purge_some()
    store.drop([EXACT.id, point(200).id])
    store.put([point(1), point(300)])
    store.purge()
    assert not store.purge_some() and not traces(tmp_path, EXACT.vector)
    assert {row.id for row in store.scan([]) if row.intact} == {point(n).id for n in {*range(1, 250), 300} - {200}}
    assert store.nearest("scope", point(7).vector, 1)[0][::3] == (point(7).id, True)
    store.close()
