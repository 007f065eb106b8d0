"""A text's keywords, labels and vectors are made before its transaction, and are written in it."""

import json
import multiprocessing
import os
import threading

import pytest
from sqlalchemy import text

from langgraph_memory import AgentMemory, Source, search
from langgraph_memory.db import Database, threads
from langgraph_memory.erasure.export import restore_user
from langgraph_memory.facts import turns
from langgraph_memory.facts.remembering import Capture
from langgraph_memory.memory import parts_of
from langgraph_memory.recall import replies
from langgraph_memory.search import keywords
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, call, calls, config
from tests.facts.kit import side_model, texts
from tests.serving.proxy import Proxy


def sql(memory, statement):
    return parts_of(memory).db.write(lambda tx: tx.rows(text(statement), {}))


def capture_of(said, id_):
    return Capture(f"capture:{id_}", turns.user_turns([{"role": "user", "content": said, "id": id_}]), Source("t", id_))


@pytest.mark.parametrize("has_model", [False, True])
def test_no_text_is_tokenised_or_embedded_under_the_write_lock(folder, open_at, embedder, monkeypatch, has_model):
    memory = open_at(folder, embeddings=embedder, model=side_model() if has_model else None)
    writing = threading.local()
    seen = {False: [], True: []}
    write = Database.write
    split = keywords.words

    def watched_write(db, work, **options):
        def watched(tx):
            writing.depth = getattr(writing, "depth", 0) + 1
            try:
                return work(tx)
            finally:
                writing.depth -= 1

        return write(db, watched, **options)

    def note(said):
        seen[bool(getattr(writing, "depth", 0))].append(said)

    monkeypatch.setattr(Database, "write", watched_write)
    monkeypatch.setattr(keywords, "words", lambda said: note(said) or split(said))
    embedder.hook = lambda sent: note(" ".join(sent))
    agent = Agent(memory, facts=True)
    fact = memory.facts("u").add("Marker one. It has two sentences.")
    memory.facts("u").update(fact.id, "Marker two", version=1)
    memory.facts("u").remember("Marker three")
    agent.say("I keep marker four", calls(call("fetch")), "Marker five grows beside rivers")
    memory.history("t").search("rivers")
    memory.store.put(("u",), "key", {"text": "Marker six"})
    memory.reindex()
    records = [json.loads(line) for line in memory.export("u")]
    restore_user(parts_of(open_at(folder + "2")).db, records)

    outside = " ".join(seen[False]).lower()
    assert all(f"marker {number}" in outside for number in ("one", "two", "three", "four", "five", "six"))
    assert [said for said in seen[True] if "marker" in said.lower()] == []


@pytest.mark.postgres
def test_a_capture_takes_four_round_trips_with_its_links_and_a_repeat_two(postgres_url):
    with Proxy(postgres_url) as proxy, AgentMemory(proxy.url, embeddings=HashEmbeddings()) as memory:
        parts = parts_of(memory)
        facts = memory.facts("u")
        thread = parts.db.write(lambda tx: threads.acquire(tx, "t"))
        answer = replies.prepare("Heather honey sets firmly")

        def store(said, id_, seq):
            with parts.journal.capturing(facts, [capture_of(said, id_)], review="auto", background=False) as capturing:
                proxy.round_trips = 0
                parts.db.write(lambda tx: capturing.ask(tx, "t")({(thread.id, seq): answer}))
                return texts(capturing.finish()), proxy.round_trips

        store("I live in Porto.", "first", 2)
        new = [store(f"I keep {number} hives. They make heather honey.", f"new {number}", 4) for number in range(3)]
        repeats = [store("I live in Porto.", f"repeat {number}", 4) for number in range(3)]
        # A connection that was idle for a second is checked first, so the least counts.
        assert min(trips for _, trips in new) == 4 and min(trips for _, trips in repeats) == 2
        assert len(facts.list()) == 4 and repeats[0][0] == ["I live in Porto."]
        assert texts(facts.search("anything")) and memory.reconcile(repair=False).ok
        corpus = search.replies_of(facts._address.key)
        assert parts.db.read(lambda tx: search.ask(tx, [corpus], keywords.query_terms("honey"))()).doc.tolist() == [
            1,
            2,
        ]
        assert not parts.journal._services.read(facts._address, replies.is_behind)


def test_a_turn_does_not_wait_for_a_slow_embedder_and_its_vectors_follow(location, open_at, embedder):
    memory = open_at(location, embeddings=embedder, embedding_timeout=(0.05, 600))
    facts = memory.facts("u")
    facts.add("Lives in Porto")
    release = threading.Event()
    embedder.hook = lambda sent: release.wait(60) and None
    try:
        journal = parts_of(memory).journal
        with journal.capturing(facts, [capture_of("Keeps bees", "m")], review="auto", background=False) as capturing:
            assert texts(capturing.run()) == ["Keeps bees"]
        assert memory.reconcile(repair=False).queued == 1
    finally:
        release.set()
    assert memory.drain() and memory.reconcile(repair=False).ok


def test_a_turn_embeds_one_batch_of_its_messages_and_the_background_the_rest(folder, open_at, embedder):
    memory = open_at(folder, embeddings=embedder)
    reached_the_end = threading.Event()
    embedder.hook = lambda sent: reached_the_end.set() if "number 299" in sent[-1] else None
    said = [capture_of(f"I walked to place number {number}.", f"m{number}") for number in range(300)]
    journal = parts_of(memory).journal
    with journal.capturing(memory.facts("u"), said, review="auto", background=False) as capturing:
        assert not reached_the_end.is_set()
        capturing.run()
    assert memory.drain() and reached_the_end.is_set() and memory.reconcile(repair=False).ok


@pytest.mark.parametrize("lost", ["postings", "embeddings"])
def test_reconcile_makes_what_a_text_lacks(location, memory, lost):
    facts = memory.facts("u")
    facts.remember(["I am allergic to walnuts.", "I keep bees. They swarm in May."])
    memory.store.put(("u",), "key", {"text": "bees"})
    before = facts.search("bees"), facts.profile(), memory.store.search(("u",), query="bees")[0].score
    sql(memory, f"DELETE FROM lgm_{lost}")
    if lost == "postings":
        sql(memory, "DELETE FROM lgm_corpora")
    else:
        sql(memory, "UPDATE lgm_store_items SET embedder = NULL")
    assert memory.reconcile(repair=False).missing == 2
    assert memory.reconcile().ok and memory.reconcile(repair=False).ok
    assert sql(memory, "SELECT count(*) FROM lgm_store_items WHERE embedder IS NULL") == [(0,)]
    assert (facts.search("bees"), facts.profile(), memory.store.search(("u",), query="bees")[0].score) == before


def test_reconcile_labels_a_text_without_embedding_it_again(location, open_at, embedder):
    memory = open_at(location, embeddings=embedder)
    facts = memory.facts("u")
    facts.remember("I am allergic to walnuts.")
    sql(memory, "DELETE FROM lgm_labels")
    embedder.calls.clear()
    assert not facts.profile() and memory.reconcile().missing == 1
    assert texts(facts.profile()) == ["I am allergic to walnuts."] and not embedder.calls


def test_reconcile_deletes_the_index_rows_of_texts_that_an_older_worker_deleted(location, memory):
    memory.facts("u").add("Keeps bees")
    memory.store.put(("u",), "key", {"text": "bees"})
    for table in ("wordings", "facts", "store_items"):
        sql(memory, f"DELETE FROM lgm_{table}")
    assert memory.reconcile().stray == 1
    assert [sql(memory, f"SELECT 1 FROM lgm_{table}") for table in ("postings", "corpora", "embeddings")] == [
        [],
        [],
        [],
    ]


def prompts_for(folder, questions, label):
    with AgentMemory(folder, embeddings=HashEmbeddings()) as memory:
        agent = Agent(memory, capture=False)
        for number, question in enumerate(questions):
            agent.say(question, to=config(f"{label} {number}"))
        assert not [event for event in agent.events if event.kind == "fallback"]
        return [[message.text for message in prompt] for prompt in agent.prompts]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_two_processes_on_one_folder_get_the_same_prompts(folder, memory):
    things = ["kayak", "violin", "tractor", "parrot", "telescope", "loom"]
    questions = [f"Where did I buy my {thing}?" for thing in things]
    fork = multiprocessing.get_context("fork")
    ours, theirs = fork.Pipe()
    other = fork.Process(target=lambda: theirs.recv() and theirs.send(prompts_for(folder, questions, "theirs")))
    other.start()
    try:
        # This process's cache grows a turn at a time, and the other reads it all at once.
        for number in range(30):
            said = f"I bought {things[number % 6]} number {number} in town {number % 7}. It cost {number} crowns."
            Agent(memory).say(said, to=config(f"past {number // 5}"))
        agent = Agent(memory, capture=False)
        for number, question in enumerate(questions):
            agent.say(question, to=config(f"ours {number}"))
        ours.send(True)
        assert ours.poll(120)
        assert ours.recv() == [[message.text for message in prompt] for prompt in agent.prompts]
        assert "loom number 29" in agent.seen
    finally:
        other.kill()
