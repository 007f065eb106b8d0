import pickle
from dataclasses import dataclass
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from langgraph_memory.checkpoint import JournalSaver, cache
from langgraph_memory.errors import AgentMemoryError
from tests.checkpoint.chats import State, aes, chat, config, noise, say, size, stored, texts


@dataclass
class Point:
    x: int


class Pickles:
    def dumps_typed(self, value):
        return "pickle", pickle.dumps(value)

    def loads_typed(self, data):
        return pickle.loads(data[1])


class OwnEncryption(EncryptedSerializer):
    def dumps_typed(self, value):
        return super().dumps_typed(value)


def put(saver, value, thread="t"):
    return saver.put(config(thread), {**empty_checkpoint(), "channel_values": {"v": value}}, {}, {})


def get(saver, where):
    return saver.get_tuple(where).checkpoint["channel_values"]["v"]


def test_a_message_is_stored_once_across_input_writes_sends_subgraphs_and_forks(saver, db):
    graph = StateGraph(State)
    graph.add_node("sub", chat(None, lambda state: {"messages": [AIMessage(noise("reply"))]}))
    graph.add_conditional_edges(START, lambda state: [Send("sub", state), Send("sub", state)])
    app = graph.compile(checkpointer=saver)
    say(app, noise("first"))
    fork = app.get_state(config()).config
    say(app, "second")
    saver.close()
    app.invoke({"messages": [{"role": "user", "content": noise("first")}]}, fork)
    assert [stored(db).count(noise(seed).encode()) for seed in ("first", "reply")] == [1, 1]


@pytest.mark.parametrize(
    "value",
    [
        lambda n: [HumanMessage(noise(i), id=str(i)) for i in range(n)],
        lambda n: [HumanMessage(noise(i), id=str(i)) for i in range(max(0, n - 40), n)],
        lambda n: [Document(noise(i)) for i in range(n)],
        lambda n: {"agent": {"rev": n, "notes": [{"text": noise(i)} for i in range(n)]}},
        lambda n: {f"file{i}": noise(i) for i in range(n)},
    ],
    ids=["messages", "evicted", "documents", "notes", "files"],
)
def test_growth_is_linear(saver, db, value):
    sizes = []
    for n in range(1, 121):
        where = put(saver, value(n))
        sizes += [size(db)] if n % 40 == 0 else []
    assert sizes[2] - sizes[1] < 1.25 * sizes[0] < 60_000
    saver.close()
    assert get(saver, where) == value(120)


def test_a_large_value_is_not_stored_again_and_an_edit_stores_little(saver, db):
    text = noise(0, 1_000_000)
    put(saver, text)
    first = size(db)
    saver.close()
    put(saver, text)
    assert size(db) < first + 500
    where = put(saver, edited := "new" + text[:500_000] + "more" + text[500_000:])
    assert size(db) < first * 1.15
    saver.close()
    assert get(saver, where) == edited


def test_any_value_comes_back_as_the_serde_would_give_it(saver, location):
    leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | st.text()
    leaves |= st.binary() | st.dates() | st.uuids() | st.sampled_from([noise(1), noise(2, 20_000), "\ud800", {1}])
    leaves |= st.builds(AIMessage, st.sampled_from(["", noise(1), "\udfff"]), id=st.just("i"))
    values = st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner)
            | st.lists(inner, max_size=2).map(lambda items: items * 30)
            | st.tuples(inner, inner)
            | st.dictionaries(st.text() | st.integers(0, 5), inner)
            | st.builds(Send, st.just("node"), inner)
        ),
        max_leaves=8,
    )

    @settings(max_examples=120)
    @given(values)
    def check(value):
        where, expected = put(saver, value), saver.serde.loads_typed(saver.serde.dumps_typed(value))
        assert repr(get(saver, where)) == repr(get(other, where)) == repr(expected)

    with JournalSaver(location) as other:
        check()


def test_what_is_read_shares_nothing_with_the_cache(saver):
    where = put(saver, [AIMessage(noise(0), response_metadata={"a": [1]})] * 2)
    first = get(saver, where)
    first[0].content = "changed"
    first[0].response_metadata["a"].append(2)
    assert [(m.content, m.response_metadata) for m in [first[1], *get(saver, where)]] == [(noise(0), {"a": [1]})] * 3


def test_a_message_from_another_langchain_version_gets_its_missing_fields(saver):
    old = AIMessage("hello")
    del old.__dict__["usage_metadata"]
    assert get(saver, put(saver, [old]))[0].usage_metadata is None


def test_strict_msgpack_holds_and_an_allowlist_copy_shares_the_saver(db):
    strict = JournalSaver(db, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    where = put(strict, [Point(1), AIMessage("a", id="a", response_metadata={"on": date(2020, 1, 1)})])
    assert get(strict.with_allowlist([(Point.__module__, "Point")]), where)[0] == Point(1)
    assert get(strict, where) == [{"x": 1}, AIMessage("a", id="a", response_metadata={"on": date(2020, 1, 1)})]


@pytest.mark.parametrize("serde", [aes(), OwnEncryption(aes().cipher)], ids=["standard", "subclass"])
def test_encryption_covers_values_keys_and_metadata(db, serde):
    app = chat(JournalSaver(db, serde=serde), lambda state: {"other": {"SECRET key": [noise(0), "SECRET"]}})
    say(app, "SECRET" + noise(1), note="SECRET")
    assert b"SECRET" not in stored(db)
    assert texts(chat(JournalSaver(db, serde=serde))) == ["SECRET" + noise(1)]
    for wrong in (None, aes(b"x" * 16)):
        with pytest.raises(AgentMemoryError) as caught:
            texts(chat(JournalSaver(db, serde=wrong)))
        assert caught.value.code == "undecodable"


def test_encrypted_messages_are_shared_too(db):
    for turn in range(20):
        say(chat(JournalSaver(db, serde=aes())), noise(turn, 10_000))
    assert size(db) < 20 * 10_000


def test_encryption_can_be_turned_on_and_pruning_then_drops_the_clear_text(saver, db):
    say(chat(saver), noise(0))
    encrypted = JournalSaver(db, serde=aes())
    say(chat(encrypted), noise(1))
    encrypted.prune(["t"])
    assert noise(0).encode() not in stored(db)
    assert texts(chat(encrypted))[::2] == [noise(0), noise(1)]


def test_another_serde_is_used_for_everything(db):
    saver, value = JournalSaver(db, serde=Pickles()), {"a": [(1, 2), 2**80, HumanMessage(noise(0))]}
    assert get(JournalSaver(db, serde=Pickles()), put(saver, value)) == value


def test_the_cache_is_bounded_and_an_overfull_one_stores_nothing_twice(saver, db, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 20_000)
    app = chat(saver)
    for turn in range(24):
        say(app, noise(turn, 3000), thread=str(turn % 3))
        assert saver._cache.size <= 20_000
    assert texts(app, "0")[::2] == [noise(turn, 3000) for turn in range(0, 24, 3)]
    assert stored(db).count(noise(0, 3000).encode()) == 1


@pytest.mark.parametrize("how", ["delete_thread", "delete", "keep_latest"])
def test_a_warm_cache_never_relies_on_what_another_process_deleted(saver, location, how):
    app, message = chat(saver), HumanMessage(noise(0), id="m")
    app.invoke({"messages": [message]}, config())
    with JournalSaver(location) as other:
        chat(other).update_state(config(), {"messages": [RemoveMessage("m")]})
        other.delete_thread("t") if how == "delete_thread" else other.prune(["t"], strategy=how)
        say(chat(other), noise(1))
        assert noise(0) not in texts(app)
        app.invoke({"messages": [message]}, config())
    saver.close()
    assert texts(app)[-4::2] == [noise(1), noise(0)]


def test_a_rolled_back_write_leaves_nothing_in_the_cache(saver, db):
    put(saver, [noise(0)])

    def fail(tx):
        get(saver, put(saver, [noise(1)]))
        raise KeyError

    with pytest.raises(KeyError):
        db.write(fail)
    second, third = put(saver, [noise(2)]), put(saver, [noise(1)])
    saver.close()
    assert [get(saver, second), get(saver, third)] == [[noise(2)], [noise(1)]]
