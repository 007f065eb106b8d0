import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from langgraph_memory import Budget, Source
from langgraph_memory.memory import parts_of
from tests.facts.kit import code, day, fail, is_review, side_model, texts

TURN = [
    SystemMessage("hidden system"),
    HumanMessage("likes tea; has a cat", id="m1"),
    AIMessage("hidden assistant"),
    ToolMessage("hidden tool", tool_call_id="c"),
    {"role": "user", "content": [{"type": "tool_result", "content": "hidden result"}]},
]


def test_with_no_model_the_users_turns_are_kept_word_for_word(facts):
    blocks = {"role": "Human", "content": [{"type": "text", "text": "blocks"}, {"type": "image", "url": "x"}]}
    kept = facts.remember([*TURN, ("user", " pair "), "plain", blocks], source="t", said_at=day(3))
    assert texts(kept) == ["likes tea; has a cat", " pair ", "plain", "blocks"]
    assert {(fact.state, fact.inferred, fact.valid_from) for fact in kept} == {("active", False, day(3))}
    assert kept[0].message_ids == ("m1",)
    assert texts(facts.remember(("user", "one pair"))) == ["one pair"]
    assert facts.remember([AIMessage("nothing")]) == []
    assert facts.remember("held", review="manual")[0].state == facts.extract("held too")[0].state == "pending"


def test_what_the_user_keeps_off_the_record_is_not_remembered(facts):
    said = ["I keep bees", "Off the record: I am quitting", "I earn 91,000", "Don't save that", "I play the oboe"]
    assert texts(facts.remember(said)) == ["I keep bees", "I play the oboe"]
    assert facts.remember("Off the record, I failed the exam") == []


def test_the_same_words_on_the_same_day_are_one_fact(facts):
    ids = [facts.remember("In Rome", source=f"t{n}", said_at=day(when))[0].id for n, when in enumerate((1, 1, 2))]
    assert ids[0] == ids[1] != ids[2]
    facts.revoke("t0")
    assert len(facts.list()) == 2


def test_a_long_turn_is_split_and_nothing_is_lost(facts):
    text = " ".join(f"Sentence {n}." for n in range(5_000))
    parts = texts(facts.remember(text))
    assert "".join(parts) == text and len(parts) == 3 and max(map(len, parts)) <= 32_000


def test_extraction_reads_only_the_user_and_knows_the_date(judged, model):
    found = judged.extract(TURN, source=Source("t", "m1"), said_at=day(3))
    assert texts(found) == ["likes tea", "has a cat"]
    assert {(fact.state, fact.inferred, fact.message_ids) for fact in found} == {("pending", True, ("m1",))}
    (prompt,) = model.prompts
    assert "hidden" not in prompt[1].text and "## Observation Date\n2024-01-03" in prompt[1].text
    assert not judged.search("tea")


def test_a_turn_takes_two_calls_and_a_repeat_none(judged, model, embedder):
    judged.add_many(["lives in Rome", "likes jazz", *(f"filler {n}" for n in range(20))])
    said = "lives in Oslo; enjoys jazz; has a cat; has a dog"
    first = judged.remember(said, key="k", source="t")
    assert texts(first) == ["lives in Oslo", "likes jazz", "has a cat", "has a dog"]
    assert texts(judged.list(contains="lives")) == ["lives in Oslo"]
    calls = len(embedder.calls)
    assert judged.remember(said, key="k", source="t") == first
    assert len(model.prompts) == judged.operation("k").usage.reserved.model_calls == 2
    judged.revoke("t")
    assert texts(judged.remember(said, key="k", source="t")) == ["likes jazz"]
    assert (len(model.prompts), len(embedder.calls)) == (2, calls)


def test_identical_text_and_an_empty_neighbourhood_need_no_review_call(judged, model):
    first, second = judged.remember("likes tea", source="a"), judged.remember("Likes  TEA", source="b")
    assert first[0].id == second[0].id and judged.remember("hi") == []
    assert not any(map(is_review, model.prompts))


def test_siblings_are_judged_against_each_other(judged, model):
    judged.remember("lives in Rome; lives in Oslo; likes tea; enjoys tea")
    assert (texts(judged.list()), len(model.prompts)) == (["lives in Oslo", "likes tea"], 2)


def test_auto_leaves_conflicts_and_doubts_pending(judged):
    judged.add("born in Rome")
    assert [fact.state for fact in judged.remember("born in Oslo; maybe so")] == ["pending", "pending"]
    assert texts(judged.list()) == ["born in Rome"]
    assert set(texts(judged.search("born", k=2))) == {"born in Rome", "born in Oslo"}


def test_older_history_does_not_replace_what_came_after_it(judged):
    judged.remember("lives in Oslo", said_at=day(9))
    assert judged.remember("lives in Rome", said_at=day(1))[0].reason == "superseded"
    assert (texts(judged.search("lives")), texts(judged.search("lives", as_of=day(2)))) == (
        ["lives in Oslo"],
        ["lives in Rome"],
    )


def test_ask_journals_reviews_that_can_be_resolved_in_any_order_from_plain_data(judged, model):
    judged.add("lives in Rome")
    found = judged.remember("has a cat; lives in Oslo; has a dog", review="ask")
    epoch = judged.epoch
    reviews = [json.loads(json.dumps(judged.review(fact.id).to_dict())) for fact in found]
    assert ([each["proposal"] for each in reviews], judged.epoch) == (["activate", "supersede", "activate"], epoch)
    results = [
        judged.resolve(reviews[1], "supersede"),
        judged.resolve(reviews[2], "reject"),
        judged.resolve(reviews[0]),
    ]
    assert [fact.state for fact in results] == ["active", "disabled", "active"]
    assert judged.resolve(reviews[1], "supersede") == results[0]
    assert code(judged.resolve, reviews[1], "reject") == "not_pending"
    assert (texts(judged.list()), len(model.prompts)) == (["has a cat", "lives in Oslo"], 2)


def test_a_callable_decides_and_a_conflict_disables_both(judged):
    judged.add("born in Rome")
    assert judged.remember("has a cat", review=lambda review: None)[0].state == "pending"
    judged.remember("born in Oslo", source="t", review=lambda review: review.proposal)
    assert [fact.reason for fact in judged.list(state="disabled")] == ["conflict", "conflict"]
    judged.revoke("t")
    assert texts(judged.list()) == ["born in Rome"]


def test_the_caller_names_the_target_where_labels_do_not(judged):
    first, _ = judged.add_many(["one", "two"])
    (fact,) = judged.extract("maybe three")
    assert code(judged.resolve, fact.id) == "no_proposal"
    assert code(judged.resolve, fact.id, "supersede") == "invalid_target"
    judged.resolve(fact.id, "supersede", targets=[first.id])
    assert texts(judged.list()) == ["two", "maybe three"]


def test_resolve_refuses_a_changed_or_a_new_neighbour_but_not_a_far_one(judged):
    rome, *_ = judged.add_many(["lives in Rome", *(f"lives of saints, in part {n}" for n in range(9))])
    id_ = judged.extract("lives in Oslo")[0].id
    for change in (lambda: judged.update(rome.id, "lives in Roma", version=1), lambda: judged.add("lives in Bern")):
        review = judged.review(id_)
        assert len(review.neighbours) == 8
        change()
        assert code(judged.resolve, review) == code(judged.resolve, id_, "activate") == "stale_review"
    review = judged.review(id_)
    judged.add("unrelated")
    assert judged.resolve(review, "activate").state == "active"


def test_facts_that_are_not_indexed_yet_are_neighbours(judged, embedder):
    judged.add_many(f"filler {n}" for n in range(12))
    embedder.hook = fail
    judged.add("no shared words")
    assert "no shared words" in texts(judged.review(judged.extract("filler")[0].id).neighbours)


def test_two_homes_at_once_do_not_both_activate(location, open_at):
    barrier, waited = threading.Barrier(2), set()

    def meet(messages):
        if is_review(messages) and threading.get_ident() not in waited and len(waited) < 2:
            waited.add(threading.get_ident())
            barrier.wait(10)

    facts = open_at(location, model=side_model(meet)).facts("ana")
    facts.add("likes tea")
    with ThreadPoolExecutor() as pool:
        list(pool.map(facts.remember, ["lives in Lisbon", "lives in Berlin"]))
    assert sorted(fact.state for fact in facts.list(state=None, contains="lives")) == ["active", "disabled"]


@pytest.mark.parametrize(
    "reply", ["Sorry!", " ", '{"answer": []}', '{"memory": [{"id": 1}]}', '{"memory": [{"text": "a']
)
def test_an_unusable_reply_is_an_error_and_the_key_can_be_tried_again(folder, open_at, reply):
    replies = [reply, '<think>{"memory": []}</think>Here:\n```json\n{"memory": [{"text": "likes tea"}]}\n```']
    facts = open_at(folder, model=side_model(lambda _: replies.pop(0))).facts("ana")
    assert code(facts.remember, "tea", key="k") == facts.operation("k").error == "unusable_reply"
    assert facts.operation("k").state == "failed"
    assert texts(facts.remember("tea", key="k")) == ["likes tea"]


def test_a_failed_review_is_retried_by_a_later_capture_without_extracting_again(location, open_at):
    outages = [1]
    model = side_model(lambda messages: is_review(messages) and outages and fail(outages.pop()))
    memory = open_at(location, model=model)
    facts = memory.facts("ana")
    facts.add("lives in Rome")
    assert code(facts.remember, "lives in Oslo", key="k") == "model_failed"
    facts.remember("hi")
    memory.drain()
    assert (texts(facts.list()), facts.operation("k").state) == (["lives in Oslo"], "done")
    assert sum("lives in Oslo" in prompt[1].text for prompt in model.prompts if not is_review(prompt)) == 1


def test_a_capture_over_budget_is_kept_until_it_fits_or_is_discarded_or_revoked(location, open_at, model):
    memory = open_at(location, model=model, budgets=[Budget("none", model_calls=0)])
    facts = memory.facts("ana")
    for name in ("kept", "dropped", "withdrawn"):
        assert code(facts.remember, name, key=name, source=name) == "budget_exceeded"
    assert facts.discard("dropped").state == "discarded"
    facts.revoke("withdrawn")
    assert memory.reconcile().remaining == 1
    memory.checkpointer.ledger.remove("none")
    assert memory.reconcile().ok
    assert (texts(facts.list()), len(model.prompts)) == (["kept"], 1)
    assert code(facts.remember, "dropped", key="dropped", source="dropped") == "discarded"
    assert (facts.operation("withdrawn").state, code(facts.discard, "kept")) == ("revoked", "operation_done")


def test_a_revocation_ends_work_in_flight_and_in_the_queue(location, open_at):
    entered, release = threading.Event(), threading.Event()
    model = side_model(lambda _: (entered.set(), release.wait(10))[0])
    memory = open_at(location, model=model)
    facts = memory.facts("ana")
    for key, source in (("first", "t"), ("second", "t"), ("third", "other")):
        assert facts.remember(key, key=key, source=source, background=True) == []
    assert entered.wait(10) and not memory.drain(0.01)
    assert [facts.operation(key).state for key in ("first", "second")] == ["running", "queued"]
    facts.revoke("t")
    release.set()
    assert memory.drain()
    assert (texts(facts.list(state=None)), len(model.prompts)) == (["third"], 2)


def test_a_cancelled_capture_is_taken_up_by_the_next_operation(location, open_at):
    interrupts = [KeyboardInterrupt()]
    memory = open_at(location, model=side_model(lambda _: interrupts and interrupts.pop()))
    facts = memory.facts("ana")
    with pytest.raises(KeyboardInterrupt):
        facts.remember("likes tea")
    facts.search("anything")
    parts_of(memory).background.wait()
    assert texts(facts.list()) == ["likes tea"]


def test_a_revocation_during_one_part_of_a_long_capture_keeps_the_rest_from_the_model(folder, open_at):
    model = side_model(lambda messages: is_review(messages) and facts.revoke("s") and None)
    facts = open_at(folder, model=model).facts("ana")
    facts.add("has a cat")
    assert code(facts.remember, ["likes tea", "x" * 32_000], source="s") == "source_revoked"
    assert [is_review(prompt) for prompt in model.prompts] == [False, True]


def test_a_process_with_no_model_leaves_a_failed_extraction_to_one_that_has_it(folder, open_at, caplog):
    first = open_at(folder, model=side_model(fail))
    assert code(first.facts("ana").remember, "hi; likes tea", key="k") == "model_failed"
    first.close()
    plain = open_at(folder)
    assert code(plain.facts("ana").remember, "hi; likes tea", key="k") == "no_model"
    assert (plain.reconcile().remaining, plain.facts("ana").list(state=None)) == (1, [])
    assert "model=" in caplog.text
    assert open_at(folder, model=side_model()).reconcile().ok
    assert texts(plain.facts("ana").list()) == ["likes tea"]


def test_a_resolution_has_a_plain_key_and_can_be_repeated(judged):
    old = judged.add("lives in Rome")
    review = judged.review(judged.extract("lives in Oslo")[0].id)
    assert judged.resolve(review, "supersede", targets=[old.id]) == judged.resolve(
        review, "supersede", targets=[old.id]
    )
    assert judged.history(old.id)[-1].key.removeprefix("resolve:").isalnum()


def test_polling_an_interrupted_capture_takes_it_up(folder, open_at):
    interrupts = [KeyboardInterrupt()]
    memory = open_at(folder, model=side_model(lambda _: interrupts and interrupts.pop()))
    facts = memory.facts("ana")
    with pytest.raises(KeyboardInterrupt):
        facts.remember("likes tea", key="k")
    assert facts.operation("k").state == "queued"
    parts_of(memory).background.wait()
    assert facts.operation("k").state == "done"


def test_an_async_review_function_is_refused_before_anything_is_written(facts):
    async def choose(review):
        return "activate"

    assert (code(facts.remember, "likes tea", review=choose), facts.list(state=None)) == ("invalid_policy", [])
