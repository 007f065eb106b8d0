"""Pinned facts, and expiries that change."""

import json
from concurrent.futures import ThreadPoolExecutor

from langgraph_memory import AgentMemoryError
from langgraph_memory.facts import export
from langgraph_memory.memory import parts_of
from tests.facts.kit import code, day, texts

BIG = "word " * 400  # One such fact fits the profile, and two do not.


def pinned(facts):
    return [fact.text for fact in facts.list() if fact.pinned]


def test_a_pin_is_a_version_that_keeps_receipts_and_replays(facts):
    fact = facts.add("Zebra crossing")
    on = facts.pin(fact.id, version=1, key="k")
    assert (texts(facts.profile()), facts.validate([fact.receipt])) == (["Zebra crossing"], [True])
    assert code(facts.pin, fact.id, False, version=1) == "stale_version"
    assert not facts.pin(fact.id, False, version=2).pinned
    assert facts.pin(fact.id, version=1, key="k") == on
    assert [change.action for change in facts.history(fact.id)] == ["add", "pin", "unpin"]
    assert code(facts.pin, fact.id, "yes", version=3) == "invalid_pinned"


def test_no_change_pins_more_than_fits(facts):
    expired = facts.add(BIG + "old", pinned=True, valid_from=day(1), expires_at=day(2))
    held, plain = facts.add(BIG + "held", pinned=True, state="pending"), facts.add(BIG + "plain")
    small, first = facts.add("small", pinned=True), facts.add(BIG, pinned=True)
    before = facts.list(state=None)
    assert {
        code(facts.add_many, ["fits", {"text": BIG, "pinned": True}]),
        code(facts.pin, plain.id, version=1),
        code(facts.update, small.id, BIG, version=1),
        code(facts.update, expired.id, version=1, expires_at=None),
        code(facts.set_state, held.id, "active", version=1),
    } == {"pins_full"}
    assert facts.list(state=None) == before
    facts.delete(first.id, version=1)
    assert facts.pin(plain.id, version=1).pinned


def test_writers_at_once_cannot_share_the_last_room(facts):
    def add(number):
        try:
            return facts.add(f"{BIG}{number}", pinned=True).state
        except AgentMemoryError as error:
            return error.code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(add, range(4))) == ["active", "pins_full", "pins_full", "pins_full"]


def test_a_fact_that_replaces_a_pinned_one_takes_the_pin_if_it_fits(judged):
    judged.add("lives in Rome", topic="home", pinned=True)
    assert judged.add("lives in Bern", topic="home").pinned
    assert judged.resolve(judged.remember("lives in Oslo")[0].id).pinned
    assert not judged.add(BIG * 2, topic="home", source="form").pinned
    judged.revoke("form")
    assert pinned(judged) == ["lives in Oslo"]


def test_a_fact_that_comes_back_to_a_full_profile_loses_its_pin(facts):
    facts.add(BIG + "home", topic="home", pinned=True)
    facts.add("moved", topic="home", source="form")
    facts.add(BIG, pinned=True)
    facts.revoke("form")
    assert (len(facts.list()), pinned(facts)) == (2, [BIG])


def test_an_export_carries_pins_and_one_from_before_pins_imports(memory, facts):
    facts.add("Allergic to nuts", pinned=True)
    db = parts_of(memory).db
    text = json.dumps(db.read(lambda tx: list(export.export(tx, "ana"))))
    old = json.loads(text, object_hook=lambda row: {k: v for k, v in row.items() if k not in ("pinned", "lasting")})
    for user, items in (("ben", json.loads(text)), ("cy", old)):
        db.write(lambda tx: export.restore(tx, items, user=user))  # noqa: B023
    assert [memory.facts(user).list()[0].pinned for user in ("ben", "cy")] == [True, False]


def test_an_expiry_is_set_changed_and_removed_without_the_text(facts):
    fact = facts.add("On a diet", valid_from=day(1))
    assert facts.update(fact.id, version=1, expires_at=day(2)).expires_at == day(2)
    assert not facts.search("diet")
    assert facts.update(fact.id, "On a strict diet", version=2).expires_at == day(2)
    assert code(facts.update, fact.id, version=3, expires_at=day(1)) == "invalid_time"
    assert code(facts.update, fact.id, version=3) == "invalid_text"
    current = facts.update(fact.id, version=3, expires_at=None)
    assert (current.text_version, texts(facts.search("diet"))) == (3, ["On a strict diet"])
