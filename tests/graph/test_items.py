"""Items are built on demand, and come out the same in whatever order they are read."""

from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from langgraph_memory.context import items
from langgraph_memory.context.items import Items
from langgraph_memory.context.messages import digest_of, role_of


@given(st.lists(st.sampled_from([HumanMessage, AIMessage, AIMessage, SystemMessage]), max_size=12), st.randoms())
def test_each_item_belongs_to_the_turn_of_the_last_request(kinds, rng):
    messages = [kind("Hello", id=f"m{at}") for at, kind in enumerate(kinds)]
    found = Items(messages, 5)
    for at in rng.sample(range(len(messages)), len(messages)):
        requests = [None, *(each.id for each in messages[: at + 1] if each.type == "human")]
        assert (found[at].depth, found[at].turn, found[at].digest) == (at + 5, requests[-1], digest_of(messages[at]))
    assert found.request() is next((each for each in reversed(found) if each.role == "user"), None)
    assert found.system() == [each for each in found if each.role == "system"]


def test_reading_a_long_turn_backwards_looks_at_each_message_only_a_few_times(monkeypatch):
    looks = []
    monkeypatch.setattr(items, "role_of", lambda message: looks.append(1) or role_of(message))
    found = Items([HumanMessage("Go", id="ask"), *(AIMessage("Working", id=f"m{n}") for n in range(500))])
    assert {item.turn for item in reversed(found)} == {"ask"}
    assert len(looks) < 3 * len(found)
