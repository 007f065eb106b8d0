import inspect
import json
from datetime import UTC, datetime, timedelta

import pytest

from langgraph_memory import ConflictError, Facts, InvalidInputError, Source
from langgraph_memory.facts.values import from_micros
from tests.facts.kit import code, day, receipts_of, texts


def test_a_fact_keeps_what_it_was_given(facts):
    start = datetime(1969, 7, 20, 20, 17, 40, 123456, tzinfo=UTC)
    added = facts.add("Tea", source=Source("doc", "2"), topic="drink", metadata={"n": 1}, valid_from=start)
    assert facts.get(added.id) == added
    assert (added.source, added.valid_from, added.metadata) == (Source("doc", "2"), start, {"n": 1})
    assert (added.version, added.state, added.inferred) == (1, "active", False)
    assert abs(added.recorded_at - datetime.now(UTC)) < timedelta(seconds=30)
    assert json.loads(json.dumps(added.to_dict()))["source"] == {"id": "doc", "revision": "2"}


def test_each_change_needs_the_version_and_is_in_history(facts):
    id_ = facts.add("one", key="first", metadata={"old": 1, "kept": 2}).id
    steps = [
        lambda version: facts.update(id_, "two", version=version),
        lambda version: facts.annotate(id_, {"old": None, "new": 3}, version=version),
        lambda version: facts.set_state(id_, "disabled", version=version, reason="checking"),
        lambda version: facts.delete(id_, version=version),
    ]
    for version, step in enumerate(steps, 1):
        epoch = facts.epoch
        assert code(step, version + 1) == "stale_version"
        assert facts.epoch == epoch
        assert step(version).version == version + 1
        assert facts.epoch > epoch
    history = facts.history(id_)
    assert [change.action for change in history] == ["add", "update", "annotate", "set_state", "delete"]
    assert (history[0].key, history[0].text, history[3].reason) == ("first", "one", "checking")
    assert history[2].metadata == {"kept": 2, "new": 3}
    assert facts.get(id_) is None
    assert code(facts.update, id_, "three", version=5) == "not_found"


def test_a_key_gives_the_first_result_and_calls_no_provider(facts, embedder):
    first = facts.add("one", key="k")
    second = facts.update(first.id, "two", version=1, key="u")
    calls, epoch = len(embedder.calls), facts.epoch
    assert facts.add("one", key="k") == first
    assert facts.update(first.id, "two", version=1, key="u") == second
    assert code(facts.add, "other", key="k") == code(facts.revoke, "s", key="k") == "key_reused"
    assert (len(embedder.calls), facts.epoch) == (calls, epoch)
    operation = facts.operation("k")
    assert (operation.state, operation.ids, operation.usage.reserved.embedding_calls) == ("done", (first.id,), 1)
    assert facts.operation("never") is None


def test_a_batch_is_all_or_nothing_and_safe_to_repeat(facts):
    facts.revoke("bad")
    assert code(facts.add_many, ["fine", {"text": "not", "source": "bad"}]) == "source_revoked"
    assert code(facts.add_many, [{"text": "a", "key": "k"}, {"text": "b", "key": "k"}]) == "key_reused"
    assert not facts.list()
    items = ["a", {"text": "b", "key": "b"}, {"text": "b", "key": "b"}]
    assert facts.add_many(items, key="all") == facts.add_many(items, key="all")
    assert code(facts.add_many, items[:2], key="all") == "key_reused"
    assert texts(facts.list()) == ["a", "b"]
    assert facts.add_many([]) == []


def test_list_pages_and_filters(facts):
    facts.add_many(
        {"text": f"Café {n}%", "source": Source("s", str(n % 2)), "metadata": {"n": n % 3, "even": n % 2 == 0}}
        for n in range(7)
    )
    facts.add("waiting", state="pending")
    pages = [facts.list(limit=3)]
    while pages[-1].next:
        pages.append(facts.list(limit=3, after=pages[-1].next))
    assert [text for page in pages for text in texts(page)] == [f"Café {n}%" for n in range(7)]
    assert texts(facts.list(metadata={"n": [0, 1], "even": True})) == ["Café 0%", "Café 4%", "Café 6%"]
    assert not facts.list(metadata={"even": 1})
    assert texts(facts.list(contains="CAFÉ 5%", limit=1)) == ["Café 5%"]
    assert (len(facts.list(source="s")), len(facts.list(source=Source("s", "1")))) == (7, 3)
    assert (texts(facts.list(state="pending")), len(facts.list(state=None))) == (["waiting"], 8)


def test_scopes_are_apart(memory):
    names = [("*",), ("a OR b",), ('"\0\ud800',), ("a", "b"), ("a", "default", "b"), ("a",), ("李😀",)]
    added = [memory.facts(*name).add(f"secret {n}", key="same", source="s") for n, name in enumerate(names)]
    for name, own in zip(names, added, strict=True):
        assert texts(memory.facts(*name).search("secret")) == [own.text]
    other = memory.facts(*names[1])
    assert other.get(added[0].id) is None
    assert code(other.delete, added[0].id, version=1) == "not_found"
    other.revoke("s")
    assert other.validate([added[0].receipt]) == [False]
    assert memory.facts("*").validate([added[0].receipt]) == [True]


def test_bad_input_is_coded_and_writes_nothing(facts, embedder):
    cases = [
        ("empty_text", facts.add, " \n", {}),
        ("text_too_long", facts.add, "x" * 32_001, {}),
        ("invalid_text", facts.add, b"x", {}),
        ("invalid_metadata", facts.add, "x", {"metadata": {"a": {"b": 1}}}),
        ("invalid_metadata", facts.add, "x", {"metadata": {"a": float("nan")}}),
        ("invalid_state", facts.add, "x", {"state": "deleted"}),
        ("invalid_time", facts.add, "x", {"valid_from": "yesterday"}),
        ("invalid_time", facts.add, "x", {"valid_from": day(2), "expires_at": day(1)}),
        ("invalid_id", facts.add, "x", {"key": ""}),
        ("invalid_batch", facts.add_many, "x", {}),
        ("invalid_batch", facts.add_many, [{"text": "x", "sauce": "s"}], {}),
        ("invalid_message", facts.remember, [("Ana", "hello")], {}),
        ("invalid_message", facts.remember, None, {}),
        ("invalid_policy", facts.remember, "x", {"review": "never"}),
        ("invalid_k", facts.search, "x", {"k": 0}),
        ("invalid_filter", facts.search, "x", {"filters": {"AND": [{"user_id": "b"}]}}),
        ("invalid_receipt", facts.validate, ["x"], {}),
        ("invalid_id", facts.revoke, None, {}),
    ]
    assert [code(call, value, **options) for _, call, value, options in cases] == [case[0] for case in cases]
    embedder.hook = lambda sent: [[float("nan")] * 64 for _ in sent]
    assert code(facts.add, "x") == "invalid_vector"
    assert (facts.epoch, len(facts.list(state=None))) == (0, 0)


def test_links_and_receipts_follow_the_text(memory, facts):
    a, b, c = facts.add_many(["a", "b", {"text": "c", "source": "s"}])
    link = facts.link(a, b.id, "because", note="she said so", key="l")
    facts.link(c.receipt, a, "about")
    annotated = facts.annotate(a.id, {"seen": True}, version=1)
    assert facts.link(a, b.id, "because", note="she said so", key="l") == link
    assert facts.validate([a.receipt, {"id": a.id, "version": annotated.version}]) == [True, True]
    assert [each.holds for each in facts.links(a.id)] == [True, True]
    facts.update(b.id, "b, corrected", version=1)
    facts.revoke("s")
    first = facts.links(limit=1)
    assert [each.holds for each in (*first, *facts.links(after=first.next))] == [False, False]
    assert facts.validate([b.receipt, c.receipt]) == [False, False]
    assert receipts_of(memory).withdrawn([a.receipt, b.receipt, c.receipt]) == [
        False,
        False,
        True,
    ]
    current = receipts_of(memory).current([a.receipt, b.receipt])
    assert [fact and (fact.id, fact.text, fact.version, from_micros(fact.updated_at)) for fact in current] == [
        (a.id, "a", annotated.text_version, annotated.updated_at),
        None,
    ]
    for ends in ((a, b), (a, c)):
        with pytest.raises(ConflictError):
            facts.link(*ends)


async def test_every_method_has_an_async_twin(folder, open_at):
    names = {name for name in vars(Facts) if not name.startswith("_")}
    twins = {name for name in names if inspect.iscoroutinefunction(getattr(Facts, name))}
    assert twins == {f"a{name}" for name in names - twins}
    facts = open_at(folder).facts("ana")
    await facts.aadd("Tea")
    assert (texts(await facts.asearch("tea")), await facts.aepoch()) == (["Tea"], 1)


def test_a_bad_item_of_a_batch_is_named(facts):
    with pytest.raises(InvalidInputError, match="Item 1: The text is empty"):
        facts.add_many(["one", "", "three"])


def test_any_string_is_a_source_or_an_agent_that_can_be_revoked(location, open_memory):
    odd = "a\0\ud800\uffff"
    facts = open_memory().facts("u", agent=odd)
    assert facts.add("x", source=odd).source.id == odd
    facts.revoke(odd)
    with pytest.raises(ConflictError, match="revoked"):
        facts.add("y", source=odd)
