import random

import pytest

from langgraph_memory import Budget
from langgraph_memory.memory import parts_of
from tests.facts.kit import day, fail, texts


def test_facts_that_may_not_be_shown_do_not_crowd_out_those_that_may(facts):
    facts.add_many({"text": "green tea", "state": state} for state in ("disabled", "pending") for _ in range(150))
    facts.add_many({"text": "green tea", "metadata": {"kind": "other"}} for _ in range(150))
    facts.add_many([{"text": text, "metadata": {"kind": "drink"}} for text in ("a long story on tea", "coffee")])
    assert texts(facts.search("green tea", filters={"kind": ["drink"]})) == ["a long story on tea", "coffee"]
    assert len(facts.search("green tea", k=500)) == 152


@pytest.mark.parametrize("disabled", [0, 0.1, 0.6])
def test_a_filter_that_every_fact_passes_changes_no_hit_and_no_score(facts, disabled):
    """Without a filter only the best suggestions are checked, and with one all of them."""
    rng = random.Random(0)
    words = ["tea", "coffee", "violin", "garden", "Oslo", "train", "sister", "winter", "bread", "chess", "river"]
    sentences = {" ".join(rng.sample(words, rng.randint(2, 6))) for _ in range(80)}
    states = {text: "disabled" if rng.random() < disabled else "active" for text in sorted(sentences)}
    facts.add_many({"text": text, "state": state, "metadata": {"kind": "any"}} for text, state in states.items())
    for k in (1, 3, 8, 50):
        for query in (" ".join(rng.sample(words, 2)) for _ in range(5)):
            plain, filtered = (facts.search(query, k=k, filters=each) for each in (None, {"kind": "any"}))
            assert list(plain) == list(filtered)
            assert len(plain) == min(k, list(states.values()).count("active"))


def test_a_short_dialogue_is_found_among_many_plain_facts(facts):
    facts.add_many(
        f"Ben has an instrument lesson in week {number}, in the old school by the river" for number in range(36)
    )
    turns = ("Ana", "Which instrument is your lesson on?"), ("Ben", "The cello, mostly")
    facts.remember([{"role": "user", "name": name, "content": text} for name, text in turns])
    assert list(facts.search("Ben instrument lesson", k=3)) == list(facts.search("Ben instrument lesson", k=60))[:3]


def test_any_string_is_a_query(facts):
    wanted = {
        "*": "x",
        '"well-known" OR (': "a well-known fact",
        "cafe": "Café",
        "北京": "我住在北京",
        "🎉": "party 🎉",
    }
    facts.add_many([*wanted.values(), "nul \0 and \ud800"])
    assert [texts(facts.search(query))[0] for query in list(wanted)[1:]] == list(wanted.values())[1:]
    assert texts(facts.search("\0 nul \ud800"))[0] == "nul \0 and \ud800"
    assert (len(facts.search("*")), len(facts.search("word " * 100_000)), len(facts.search(" "))) == (6, 6, 0)


def test_relevance_needs_evidence_of_its_own(location, open_at, embedder):
    facts = open_at(location, embeddings=type(embedder)(4096)).facts("ana")
    facts.add_many(["Allergic to peanuts since early childhood, badly", "Would really like one quiet window seat"])
    assert [hit.relevant for hit in facts.search("Suggest some snack without any peanut")] == [True, False]
    assert not any(hit.relevant for hit in facts.search("I like sums, so what is seven times nine?"))


def test_a_turn_is_found_by_its_question_its_speaker_and_its_date(facts):
    def say(when, *lines):
        facts.remember([{"role": "user", "name": name, "content": text} for name, text in lines], said_at=when)

    say(day(1), ("Ana", "Which instrument do you play?"), ("Ben", "Cello, mostly"))
    say(day(9), ("Ana", "Went hiking"))
    say("2024-03-05", ("Ben", "Went hiking"), ("Ana", "Lovely weather"))
    assert "Cello, mostly" in texts(facts.search("instrument", k=2))
    assert [facts.search(f"{name} hiking")[0].fact.speaker for name in ("Ana", "Ben")] == ["Ana", "Ben"]
    assert [facts.search(f"hiking in {month}")[0].fact.valid_from.month for month in ("January", "March")] == [1, 3]


def test_with_the_embedder_down_writes_commit_and_search_answers_by_keyword(facts, embedder, caplog):
    facts.add("likes tea")
    embedder.hook = fail
    facts.add("likes coffee")
    hits = facts.search("coffee")
    assert (texts(hits), hits.degraded) == (["likes coffee"], True)
    assert "embedder_failed" in caplog.text and "coffee" not in caplog.text
    embedder.hook = None
    hits = facts.search("coffee")
    assert (texts(hits), hits.degraded) == (["likes coffee", "likes tea"], False)


def test_a_long_outage_gives_up_on_nothing(memory, facts, embedder):
    embedder.hook = fail
    facts.add("likes tea")
    for _ in range(15):
        memory.drain()
    embedder.hook = None
    assert texts(facts.search("anything")) == ["likes tea"]


def test_embedding_is_metered_and_a_spent_budget_only_degrades(location, open_at, embedder):
    memory = open_at(location, embeddings=embedder, budgets=[Budget("few", embedding_calls=2)])
    facts = parts_of(memory).journal.facts("ana", thread="t")  # as a graph's nodes get it
    facts.add("likes tea")
    assert [facts.search("tea").degraded for _ in range(2)] == [False, True]
    facts.add("likes coffee")
    assert texts(facts.search("coffee")) == ["likes coffee"]
    assert len(embedder.calls) == memory.usage(thread="t").reserved.embedding_calls == 2


def test_a_text_that_the_embedder_refuses_does_not_hold_up_the_rest(memory, facts, embedder):
    embedder.hook = lambda sent: "poison" in sent and fail()
    facts.add_many(["poison", "first", "second"])
    assert memory.drain()
    assert texts(facts.search("anything")) == ["second", "first"]
    assert memory.reconcile(repair=False).queued == 1
