"""The vectors that a process keeps in memory for a folder."""

import random
from collections import Counter
from contextlib import closing, suppress

import pytest

from langgraph_memory import search
from langgraph_memory.db import Database, unindexing
from langgraph_memory.db.schema.core import HISTORY
from langgraph_memory.search import Scanner, cache, postings, vectors


@pytest.fixture
def db(folder):
    with closing(Database(folder)) as opened:
        yield opened


def put(db, corpus, docs, seed=0):
    packed = {doc: {0: random.Random(doc + seed).randbytes(64)} for doc in docs}

    def work(tx):
        unindexing.remove(tx, HISTORY, corpus, docs)
        postings.add(tx, HISTORY, corpus, {doc: Counter() for doc in docs})
        vectors.add(tx, HISTORY, corpus, 1, packed)

    db.write(work)


def cosines(db, scanner, corpus=1, query=None):
    query = query or scanner.query(1, bytes(range(64)))
    matches = db.read(lambda tx: search.ask(tx, [search.history_of(corpus)], [], query)())
    return dict(zip(matches.doc.tolist(), matches.dense.tolist(), strict=True))


def test_after_any_changes_a_warm_cache_gives_exactly_what_a_cold_one_does(db):
    rng = random.Random(0)
    warm = Scanner(db)
    for step in range(120):
        docs = rng.sample(range(12), rng.randint(1, 3))
        if rng.random() < 0.4:
            db.write(lambda tx, docs=docs: unindexing.remove(tx, HISTORY, 1, docs))
        else:
            put(db, 1, docs, seed=step)
        if rng.random() < 0.6:
            assert cosines(db, warm) == cosines(db, Scanner(db))


def test_only_new_rows_are_read(db, monkeypatch):
    scanner = Scanner(db)
    put(db, 1, range(50))
    cosines(db, scanner)
    read = []
    make = cache.Block.of
    monkeypatch.setattr(cache.Block, "of", lambda rows, size: read.append(len(rows)) or make(rows, size))
    cosines(db, scanner)
    put(db, 1, [49, 50])
    assert len(cosines(db, scanner)) == 51 and read == [2]


def test_it_stays_within_its_bound_even_for_a_corpus_that_is_larger(db, monkeypatch):
    monkeypatch.setattr(cache, "CACHE_BYTES", 10_000)
    scanner = Scanner(db)
    sizes = {1: 30, 2: 30, 3: 30, 4: 200}
    for corpus, size in sizes.items():
        put(db, corpus, range(size))
    for corpus in (1, 2, 3, 4, 1, 4):
        assert len(cosines(db, scanner, corpus)) == sizes[corpus]
        assert 0 < scanner.cache.bytes_taken <= 10_000


def test_a_search_that_began_before_the_cache_was_cleared_does_not_refill_it(db):
    scanner = Scanner(db)
    put(db, 1, [1])
    earlier = scanner.query(1, bytes(range(64)))
    scanner.cache.clear()
    assert cosines(db, scanner, query=earlier) and not scanner.cache.bytes_taken


def test_vectors_of_a_write_that_was_rolled_back_are_not_kept(db):
    scanner = Scanner(db)

    def undone(tx):
        put(db, 1, [1], seed=1)
        cosines(db, scanner)
        raise InterruptedError

    with suppress(InterruptedError):
        db.write(undone)
    put(db, 1, [1], seed=2)
    assert cosines(db, scanner) == cosines(db, Scanner(db))
