"""One query over postings and vectors, on both databases."""

import math
import random

import numpy as np
import pytest
from sqlalchemy import select

from langgraph_memory import search
from langgraph_memory.db import threads, unindexing
from langgraph_memory.db.schema.core import HISTORY, corpora
from langgraph_memory.memory import parts_of
from langgraph_memory.search import Filter, Scanner, keywords, postings, vectors
from tests.agents import Agent, config
from tests.facts.kit import day

MODEL = 7


def add_texts(db, corpus, texts):
    terms = {doc: keywords.count_terms(text) for doc, text in texts.items()}
    db.write(lambda tx: postings.add(tx, HISTORY, corpus, terms))


def find(db, corpora, query="", vector=None, **options):
    return db.read(lambda tx: search.ask(tx, corpora, keywords.query_terms(query), vector, **options)())


def test_keywords_match_stems_accents_and_unspaced_scripts_within_one_corpus(db):
    add_texts(db, 1, {1: "She was running a café", 2: "我住在里斯本", 3: "follow-up OR nothing", 4: "?!"})
    add_texts(db, 2, {9: "cafe"})

    def found(query):
        return find(db, [search.history_of(1)], query).doc.tolist()

    assert [found(query) for query in ("the CAFE", "runs", "里斯本", '"follow-up', "*")] == [[1], [1], [2], [3], []]
    db.write(lambda tx: unindexing.remove(tx, HISTORY, 1, [1, 99]))
    assert found("cafe") == []
    db.write(lambda tx: unindexing.remove(tx, HISTORY, 1, [2, 3, 4]))
    assert db.read(lambda tx: tx.rows(select(corpora.c.corpus, corpora.c.docs, corpora.c.length), {})) == [(2, 1, 1)]


def test_several_corpora_score_as_one_by_the_textbook_bm25(db):
    rng = random.Random(0)
    texts = [rng.choices(["tea", "oak", "ink", "fog", "elm"], k=rng.randint(1, 9)) for _ in range(30)]
    add_texts(db, 1, {doc: " ".join(words) for doc, words in enumerate(texts[:2])})
    add_texts(db, 2, {doc: " ".join(words) for doc, words in enumerate(texts[2:], 2)})
    usual = sum(map(len, texts)) / len(texts)

    def gain(word, words):
        holders = sum(word in other for other in texts)
        times = words.count(word)
        rarity = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        return rarity * 2.2 * times / (times + 1.2 * (0.25 + 0.75 * len(words) / usual))

    expected = {doc: score for doc, words in enumerate(texts) if (score := gain("tea", words) + gain("fog", words))}
    matches = find(db, [search.history_of(1), search.history_of(2)], "tea and fog")
    assert dict(zip(matches.doc.tolist(), matches.keyword.tolist(), strict=True)) == pytest.approx(expected)


def test_a_limit_for_each_term_keeps_the_newest_and_still_knows_a_common_word(db):
    add_texts(db, 1, {doc: "tea oak" if doc == 3 else "tea" for doc in range(1, 101)})
    matches = find(db, [search.history_of(1)], "tea oak", per_term=5)
    assert matches.doc.tolist() == [3, 96, 97, 98, 99, 100]
    assert matches.keyword[1:].max() < 0.1 < matches.keyword[0]


def test_a_document_is_as_near_as_its_nearest_vector_of_the_same_model(db):
    scanner = Scanner(db)
    scanner.set_up()
    rows = np.random.default_rng(0).normal(size=(7, 48))
    parts = {1: {0: rows[0], 5: rows[1]}, 2: {0: rows[2]}, 3: {0: np.zeros(48)}}
    packed = {doc: {part: vectors.pack(row) for part, row in its.items()} for doc, its in parts.items()}
    db.write(lambda tx: vectors.add(tx, HISTORY, 1, MODEL, packed))
    db.write(lambda tx: vectors.add(tx, HISTORY, 1, MODEL + 1, {4: {0: vectors.pack(rows[3][:8])}}))
    add_texts(db, 1, {2: "tea", 4: "tea"})
    query = rows[1] + rows[6]
    true = vectors.cosines(vectors.unit(rows[:3]), query)

    matches = find(db, [search.history_of(1)], "tea", scanner.query(MODEL, vectors.pack(query)))

    assert matches.doc.tolist() == [1, 2, 3, 4]
    assert matches.dense.tolist() == pytest.approx([true[1], true[2], 0, math.nan], abs=0.01, nan_ok=True)
    assert (matches.mean, matches.spread) == pytest.approx((np.mean([*true, 0]), np.std([*true, 0])), abs=0.01)
    assert matches.scores().tolist() == pytest.approx([0.6 * true[1], 0.6 * true[2] + 0.4, 0, 0.4], abs=0.01)


def test_facts_are_filtered_by_thread_role_and_time(location, memory):
    facts = memory.facts("ana")
    facts.remember("I drink tea", source="first", said_at=day(1))
    facts.remember("I grow tea", source="second", said_at=day(5))
    facts.add("Sells tea", source="second", valid_from=day(9))
    fifth = int(day(5).timestamp() * 1e6)

    def found(**conditions):
        corpus = search.facts_of(facts._address.key)
        return find(parts_of(memory).db, [corpus], "tea", where=Filter(**conditions), per_term=1).doc.tolist()

    assert (found(thread="second"), found(role="user"), found(thread="second", role="user")) == ([2, 3], [1, 2], [2])
    assert (found(since=fifth), found(until=fifth), found(thread="other")) == ([2, 3], [1], [])


def test_replies_and_messages_are_filtered_too(location, memory):
    agent = Agent(memory)
    for thread in ("first", "second"):
        agent.say(f"Which tea suits the {thread} course?", "Brew green tea for three minutes", to=config(thread))
    db = parts_of(memory).db
    replies = [search.replies_of(memory.facts("u")._address.key)]
    assert find(db, replies, "tea", where=Filter(thread="second", since=0)).doc.tolist() == [2]
    memory.history("first").search("tea")
    history = [search.history_of(db.read(lambda tx: threads.find(tx, "first")).id)]
    assert [len(find(db, history, "tea", where=Filter(role=role)).doc) for role in ("user", "tool")] == [1, 0]
