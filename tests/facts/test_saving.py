"""What the agent's tools do to facts: saving one, and forgetting some."""

import json

import pytest

from langgraph_memory import Source
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.memory import parts_of
from tests.facts.kit import code, day, receipts_of, texts

ANA = ScopeKey("ana", "default")


def revoked(memory):
    records = map(json.loads, memory.export("ana"))
    return [(each["source"], each["revision"]) for each in records if each["type"] == "revocation"]


@pytest.fixture
def journal(memory):
    return parts_of(memory).journal


@pytest.fixture
def save(journal):
    def save(text, turn, **options):
        given = {"key": f"save:{turn}", "source": Source("t1", turn), "message_ids": [turn], "active": True}
        return journal.save(ANA, text, **given | options)

    return save


def test_a_saved_fact_replaces_others_until_its_source_is_revoked(facts, save):
    old = facts.add("Lives in Lisbon", pinned=True)
    saved = save("Lives in Porto", "m1", replaces=[old.id])
    assert (saved.fact.pinned, texts(saved.replaced)) == (True, ["Lives in Lisbon"])
    assert save("Lives in Porto", "m1", replaces=[old.id]) == saved
    assert texts(facts.search("Lives")) == ["Lives in Porto"]
    facts.revoke("t1", "m1")
    assert texts(facts.profile()) == ["Lives in Lisbon"]


def test_a_pending_fact_replaces_nothing_and_takes_no_pin(facts, save):
    old = facts.add("Lives in Lisbon")
    saved = save("Lives in Porto", "m1", active=False, pinned=True, replaces=[old.id])
    assert (saved.fact.state, saved.fact.pinned, saved.replaced) == ("pending", False, ())
    assert texts(facts.list()) == ["Lives in Lisbon"]


def test_the_same_text_is_stored_once_and_rests_only_on_turns_that_vouched_for_it(facts, save):
    first = save("Is vegan", "m1", active=False).fact
    assert save("is  vegan", "m2", active=False).fact == first
    assert save("Is vegan", "m3").fact.state == "active"
    assert save("Is vegan", "m4", pinned=True).fact.pinned
    assert [fact.id for fact in facts.list(state=None)] == [first.id]
    facts.revoke("t1", "m3")
    assert texts(facts.search("vegan")) == ["Is vegan"]
    facts.revoke("t1", "m4")
    assert facts.list() == []


def test_a_refused_save_changes_nothing(facts, save):
    old = facts.add("Lives in Lisbon")
    assert code(save, "word " * 900, "m1", pinned=True, replaces=[old.id]) == "pins_full"
    assert code(save, "Lives in Porto", "m2", replaces=["nothing"]) == "not_found"
    assert facts.list(state=None) == [old]


def test_forgetting_revokes_every_turn_behind_a_fact_and_brings_back_nothing(memory, facts, journal, save):
    lisbon, cat = facts.add("Lives in Lisbon"), facts.add("Has a cat")
    porto = save("Lives in Porto", "m1", replaces=[lisbon.id]).fact
    save("Lives in Porto", "m2")
    save("Has a dog now", "m2", key="dog", replaces=[cat.id])
    save("Likes tea", "m3")
    gone = journal.forget(ANA, [porto.id], key="forget", hints=[])
    assert (texts(gone.facts), texts(gone.others)) == (["Lives in Porto"], [])
    assert revoked(memory) == [("t1", "m1"), ("t1", "m2")]
    assert journal.forget(ANA, [porto.id], key="forget", hints=[]) == gone
    assert receipts_of(memory).withdrawn([porto.receipt]) == [True]
    assert code(save, "Lives in Porto", "m1", key="again") == "source_revoked"
    facts.add("Unrelated", source="notes")
    facts.revoke("notes")  # Each revocation looks for facts to bring back.
    assert texts(facts.list()) == ["Has a dog now", "Likes tea"]


def test_forgetting_takes_repeats_and_leaves_the_application_s_sources(memory, facts, journal):
    fact, _ = (facts.add(text, source=Source("crm", "v1")) for text in ("Earns 90,000", "Works in sales"))
    facts.add("Earns 90,000", valid_from=day(1))
    gone = journal.forget(ANA, [fact.id], key="forget", hints=[])
    assert (len(gone.facts), revoked(memory)) == (2, [])
    facts.add("Joined in May", source=Source("crm", "v1"))
    assert texts(facts.list()) == ["Works in sales", "Joined in May"]
    assert code(journal.forget, ANA, [fact.id], key="another", hints=[]) == "not_found"
