import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from langgraph_memory import Source
from langgraph_memory.facts.storage.transaction import ScopeTx
from tests.facts.kit import code, day, receipts_of, texts


def homes(facts, *cities):
    return [facts.add(city, topic="home", source=city, valid_from=day(n)) for n, city in enumerate(cities, 1)]


def test_the_later_fact_holds_a_topic_in_any_order(memory):
    cities = {1: "Rome", 5: "Oslo", 9: "Bern"}
    for order in itertools.permutations(cities):
        facts = memory.facts(str(order))
        for n in order:
            facts.add(cities[n], topic="home", source=cities[n], valid_from=day(n))
        assert texts(facts.list()) == ["Bern"]
        assert [texts(facts.search("home", as_of=day(n + 1))) for n in cities] == [["Rome"], ["Oslo"], ["Bern"]]
        facts.revoke("Bern")
        assert texts(facts.list()) == ["Oslo"]


def test_a_displaced_fact_waits_for_all_its_successors(facts):
    homes(facts, "Rome", "Oslo", "Bern")
    facts.revoke("Oslo")
    assert texts(facts.list()) == ["Bern"]
    assert texts(facts.search("home", as_of=day(2))) == ["Rome"]
    assert sorted(texts(facts.revoke("Bern"))) == ["Bern", "Rome"]
    assert texts(facts.search("home")) == ["Rome"]


def test_expiry_and_deletion_bring_nothing_back(memory, facts):
    rome, oslo = homes(facts, "Rome", "Oslo")
    assert code(facts.set_state, rome.id, "active", version=2) == "topic_held"
    facts.delete(oslo.id, version=1)
    facts.add("at work", topic="status", valid_from=day(1))
    away = facts.add("away", topic="status", valid_from=day(2), expires_at=day(3))
    facts.add("other", source="other")
    facts.revoke("other")
    assert not facts.search("Rome at work away")
    assert (
        facts.validate([away.receipt]),
        receipts_of(memory).withdrawn([away.receipt, oslo.receipt]),
    ) == ([False], [False, True])


def test_revoking_covers_one_revision_or_all_to_come(facts, embedder):
    one, _ = facts.add_many({"text": f"v{n}", "source": Source("doc", n), "key": n} for n in "12")
    facts.revoke("doc", "1")
    assert texts(facts.search("v1 v2")) == ["v2"]
    facts.add("v3", source=Source("doc", "3"))
    assert len(facts.revoke("doc")) == 2
    epoch, calls = facts.epoch, len(embedder.calls)
    assert facts.revoke("doc") == []
    assert code(facts.add, "v4", source=Source("doc", "4")) == "source_revoked"
    assert code(facts.remember, "v5", source="doc") == "source_revoked"
    assert code(facts.set_state, one.id, "active", version=2) == "source_revoked"
    assert facts.add("v1", source=Source("doc", "1"), key="1").reason == "revoked"
    assert (facts.epoch, len(embedder.calls)) == (epoch, calls)
    assert not facts.search("v1", as_of=datetime.now(UTC))
    assert len(facts.list(state="disabled", source="doc")) == 3


def test_revoking_a_correction_brings_back_the_earlier_text(facts):
    first = facts.add("born in 1990", source="form")
    second = facts.update(first.id, "born in 1991", version=1, source="rumour")
    assert texts(facts.search("born", as_of=first.recorded_at)) == ["born in 1990"]
    (back,) = facts.revoke("rumour")
    assert (back.text, back.source, back.version) == ("born in 1990", Source("form"), 3)
    assert texts(facts.search("1991")) == ["born in 1990"]
    assert facts.validate([first.receipt, second.receipt]) == [True, False]
    facts.update(first.id, "born in 1990, in May", version=3)
    facts.revoke("form")
    assert not facts.search("born")


def test_a_fact_with_other_support_stays_in_that_wording(memory, judged):
    (first,) = judged.remember("likes tea", source="a")
    assert [fact.id for fact in judged.remember("enjoys tea", source="b")] == [first.id]
    assert texts(judged.list(source="b")) == ["likes tea"]
    judged.revoke("a")
    (hit,) = judged.search("enjoys")
    assert (hit.fact.id, hit.fact.text, hit.fact.source, hit.relevant) == (first.id, "enjoys tea", Source("b"), True)
    assert receipts_of(memory).withdrawn([first.receipt, hit.receipt]) == [True, False]
    judged.revoke("b")
    assert not judged.search("tea")


def test_as_of_leaves_out_the_times_when_a_fact_was_off(facts):
    added = facts.add("on call", valid_from=day(1))
    off = facts.set_state(added.id, "disabled", version=1)
    on = facts.set_state(added.id, "active", version=2)
    moments = day(1, 2023), day(2), off.updated_at, on.updated_at
    assert [len(facts.search("call", as_of=moment)) for moment in moments] == [0, 1, 0, 1]


def test_revoking_in_a_project_covers_its_agents_present_and_future(memory, facts):
    agent, others = memory.facts("ana", agent="a"), [memory.facts("ana", "work", "a"), memory.facts("ben", agent="a")]
    for each in (facts, agent, *others):
        each.add("said there", source="thread", key="k")
    changed = facts.revoke("thread", key="r")
    assert [fact.reason for fact in changed] == ["revoked"] * 2 and facts.revoke("thread", key="r") == changed
    assert [len(each.search("said")) for each in (facts, agent, *others)] == [0, 0, 1, 1]
    for each in (agent, memory.facts("ana", agent="new")):
        assert code(each.remember, "late", source=Source("thread", "m")) == "source_revoked"
    agent.revoke("own")
    assert facts.add("still allowed", source="own").state == "active"
    assert memory.drain() and memory.reconcile(repair=False).ok


def test_an_agents_first_write_does_not_slip_past_a_revocation(memory, monkeypatch):
    checked, real = threading.Event(), ScopeTx.add_wording
    monkeypatch.setattr(ScopeTx, "add_wording", lambda *args: (checked.set(), time.sleep(0.3), real(*args)))
    agent = memory.facts("ana", agent="a")
    with ThreadPoolExecutor() as pool:
        adding = pool.submit(agent.add, "secret", source="s")
        assert checked.wait(20)
        memory.facts("ana").revoke("s")
        assert agent.get(adding.result().id).reason == "revoked"
