import json
import math
import threading
from pathlib import Path

import pytest
from sqlalchemy import select

from langgraph_memory import Source
from langgraph_memory.db.schema import metadata
from langgraph_memory.facts.erase import Origin, erase
from langgraph_memory.facts.export import export, restore
from langgraph_memory.facts.indexing import indexer
from langgraph_memory.memory import parts_of
from langgraph_memory.search import keywords
from langgraph_memory.search.vectors import pack
from tests.agents import Agent, config
from tests.facts.kit import cache_of, code, day, fail, receipts_of, side_model, store_of, texts

MARK = "zq7marker"


def erased(memory, user="ana", **selector):
    report = memory.erase(user, **selector)
    assert not report.pending
    return report


def erased_from_facts(memory, user="ana", **selector):
    """The facts' step of an erasure alone. Its result tells the later steps what to look for in threads."""
    result = parts_of(memory).db.write(lambda tx: erase(tx, user, **selector))
    assert parts_of(memory).journal.purge(None) == []
    return result


def all_rows(memory):
    return parts_of(memory).db.read(
        lambda tx: repr([tx.execute(select(table)).all() for table in metadata.tables.values()])
    )


def exported(memory, user="ana"):
    return json.loads(json.dumps(parts_of(memory).db.read(lambda tx: list(export(tx, user)))))


def assert_gone(memory, *words):
    rows = all_rows(memory)
    assert not [word for word in words if word in rows or str(keywords.term(word)) in rows]
    assert memory.reconcile(repair=False).ok


def test_by_fact_every_version_goes_and_nothing_returns(memory, facts):
    old = facts.add("old home", topic="home")
    fact = facts.add(f"first {MARK}", topic="home", key="k", source=Source("t", "m"))
    facts.update(fact.id, f"second {MARK}", version=1, key="u")
    facts.link(fact.id, facts.add("other"), note=MARK, key="l")
    assert not erased(memory, "ben", fact=fact.id).counts
    result = erased_from_facts(memory, fact=fact.id)
    assert result.counts == {"facts": 1, "wordings": 2, "vectors": 2, "links": 1, "operations": 3}
    assert (result.texts, result.origins) == (
        [f"first {MARK}", f"second {MARK}"],
        [Origin("default", None, Source("t", "m"), ())],
    )
    assert code(facts.add, f"first {MARK}", topic="home", key="k", source=Source("t", "m")) == "erased"
    facts.revoke("t")
    assert (
        facts.get(old.id).state,
        facts.history(fact.id),
        receipts_of(memory).withdrawn([fact.receipt]),
    ) == (
        "disabled",
        [],
        [True],
    )
    assert_gone(memory, MARK)


def test_by_source_it_spans_projects_and_revokes(memory):
    scopes = [memory.facts("ana", *place) for place in (("default",), ("work",), ("work", "agent"))]
    for facts in scopes:
        facts.add_many([{"text": MARK, "source": "s"}, "kept"])
    assert erased(memory, source="s").counts["facts"] == 3
    assert [(texts(facts.list()), code(facts.add, "x", source="s")) for facts in scopes] == [
        (["kept"], "source_revoked")
    ] * 3
    assert_gone(memory, MARK)


def test_by_thread_facts_with_other_support_stay(location, open_at):
    memory = open_at(location, model=side_model())
    facts = memory.facts("ana")
    tea, _ = facts.remember(f"likes tea; {MARK}", source=Source("t1", "m"), key="k")
    facts.remember("enjoys tea", source=Source("t2", "m"))
    result = erased_from_facts(memory, thread="t1")
    assert (texts(facts.search("tea")), result.counts["facts"]) == (["enjoys tea"], 1)
    assert receipts_of(memory).withdrawn([tea.receipt]) == [True] and tea.receipt in result.receipts
    assert texts(facts.remember(f"likes tea; {MARK}", source=Source("t1", "m"), key="k")) == ["enjoys tea"]
    assert_gone(memory, MARK, "likes")


def test_by_text_it_is_found_wherever_it_stands(location, open_at):
    outage = []
    memory = open_at(location, model=side_model(lambda _: outage and fail()))
    facts = memory.facts("ana")
    kept, other, earlier, annotated = facts.add_many(["kept", {"text": "other", "key": MARK}, MARK, "annotated"])
    facts.update(earlier.id, "corrected", version=1)
    facts.annotate(annotated.id, {"a": MARK}, version=1)
    facts.annotate(annotated.id, {"a": None}, version=2)
    facts.add_many([{"text": "topic", "topic": MARK}, {"text": "deleted", "metadata": {MARK: 1}}])
    facts.link(kept, other, note=f"see {MARK}")
    facts.remember(f"pending {MARK}", review="ask")
    outage.append(1)
    assert code(facts.remember, f"queued {MARK}", key="q") == "model_failed"
    counts = erased(memory, text=MARK).counts
    assert (counts["facts"], counts["links"], counts["captures"]) == (5, 1, 1)
    assert (facts.remember(f"queued {MARK}", key="q"), texts(facts.list(state=None))) == ([], ["kept", "other"])
    assert_gone(memory, MARK)


def test_everything_leaves_no_name_and_stops_a_capture_in_flight(location, open_at):
    entered, release = threading.Event(), threading.Event()
    memory = open_at(location, model=side_model(lambda _: (entered.set(), release.wait(10))[0]))
    user = f"user-{MARK}"
    facts = memory.facts(user, MARK)
    facts.add(MARK, key=MARK)
    facts.revoke(Source(MARK, MARK))
    memory.facts("ben").add("ben's own")
    before = exported(memory, "ben")
    facts.remember(MARK, background=True)
    assert entered.wait(10)
    erased(memory, user, everything=True)
    release.set()
    memory.drain()
    assert_gone(memory, MARK)
    assert (exported(memory, user), exported(memory, "ben")) == ([], before)
    assert code(facts.add, "late", source=Source(MARK, MARK)) == "source_revoked"
    facts.add("a new start")
    assert texts(facts.search("start")) == ["a new start"]


@pytest.mark.parametrize("selector", ["fact", "text"])
def test_an_erased_turn_leaves_the_context_of_a_capture_that_waits(location, open_at, selector):
    outage = []
    memory = open_at(location, model=side_model(lambda _: outage and fail()))
    agent = Agent(memory)
    agent.say(f"has {MARK}", to=config(user="ana"))
    outage.append(1)
    agent.say("likes tea", to=config(user="ana"))
    memory.erase("ana", **{selector: MARK if selector == "text" else memory.facts("ana").list()[0]})
    assert MARK not in all_rows(memory)
    outage.clear()
    assert memory.reconcile().ok and texts(memory.facts("ana").list()) == ["likes tea"]


def test_a_rollback_leaves_all_as_it_was(memory, facts):
    facts.add(MARK)
    before = all_rows(memory)
    with pytest.raises(ConnectionError):
        parts_of(memory).db.write(lambda tx: fail(erase(tx, "ana", everything=True)))
    assert all_rows(memory) == before


def test_the_vector_leaves_the_files_and_the_cache(folder, open_at, embedder):
    def on_disk():
        return any(pack(vector) in path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())

    vector = [math.sin(number) for number in range(64)]
    embedder.hook = lambda sent: sent == [MARK] and [vector]
    memory = open_at(folder, embeddings=embedder)
    facts = memory.facts("ana")
    facts.add("kept")
    facts.add(MARK)
    memory.close()
    facts.search("anything")
    assert on_disk() and cache_of(memory).bytes_taken
    erased(memory, text=MARK)
    assert not on_disk() and not cache_of(memory).bytes_taken
    assert texts(facts.search("anything")) == ["kept"]


def test_cleaning_waits_for_an_index_write_in_flight_and_is_finished_later(location, open_at, qdrant_url, monkeypatch):
    memory = open_at(location, qdrant_url=qdrant_url)
    facts = memory.facts("ana")
    facts.add("kept")
    store, entered, release = store_of(memory), threading.Event(), threading.Event()
    put = store.put
    monkeypatch.setattr(indexer, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(store, "put", lambda points: (entered.set(), release.wait(20), put(points)))
    writer = threading.Thread(target=facts.add, args=[MARK])
    writer.start()
    assert entered.wait(10)
    parts_of(memory).db.write(lambda tx: erase(tx, "ana", text=MARK))
    assert "still writing" in parts_of(memory).journal.purge("ana")[0]
    release.set()
    writer.join()
    memory.drain()
    assert_gone(memory, MARK)


def test_an_erasure_while_a_queued_text_is_embedded_leaves_no_vector(memory, facts, embedder):
    facts.add("kept")
    embedder.hook = fail
    facts.add(MARK)
    memory.drain()
    embedder.hook = lambda sent: sent == [MARK] and erased(memory, text=MARK) and None
    assert memory.reconcile().ok
    assert embedder.calls[-1] == [MARK]
    assert_gone(memory, MARK)


def test_an_export_imports_once_and_behaves_the_same(memory, facts, open_at, tmp_path):
    rome = facts.add("Rome", topic="home", valid_from=day(1), metadata={"n": 1}, key="k")
    oslo = facts.add("Oslo\0", topic="home", source="s")
    facts.update(oslo.id, "Oslo, Norway", version=1)
    facts.link(oslo.id, facts.remember("Ana: hello", source="t")[0], note="why")
    facts.revoke("gone")
    memory.facts("ana", "work", "agent").add("elsewhere")
    items = exported(memory)
    target = open_at(tmp_path / "target")
    copy = target.facts("ana")
    copy.add("already here")
    assert parts_of(target).db.write(lambda tx: restore(tx, items))["fact"] == 4
    assert not parts_of(target).db.write(lambda tx: restore(tx, items))
    assert list(copy.list(state=None))[1:] == list(facts.list(state=None))
    assert (copy.history(oslo.id), copy.links()) == (facts.history(oslo.id), facts.links())
    assert copy.add("Rome", topic="home", valid_from=day(1), metadata={"n": 1}, key="k").id == rome.id
    assert code(copy.add, "x", source="gone") == "source_revoked"
    copy.revoke("s")
    assert texts(copy.search("Rome", k=1)) == ["Rome"]
    broken = [{**item, "version": "one"} for item in items]
    assert code(parts_of(target).db.write, lambda tx: restore(tx, broken, user="ben")) == "invalid_export"


def test_an_import_does_not_get_round_a_revocation(memory, facts):
    facts.add(MARK, source="s")
    items = exported(memory)
    erased(memory, source="s")
    parts_of(memory).db.write(lambda tx: restore(tx, items))
    assert not facts.search(MARK)
