"""After an erasure by text, the literal is nowhere, or the report says where it stays."""

import json
from typing import Any, TypedDict

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from sqlalchemy import Boolean, Double, Integer

from langgraph_memory import AgentMemory, JournalMiddleware, Source
from langgraph_memory.db.schema import metadata
from langgraph_memory.erasure import columns
from langgraph_memory.erasure.export import restore_user
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests.agents import Agent, call, calls, config
from tests.erasure.test_erase import SECRET, places
from tests.facts.kit import code


def test_every_column_that_is_not_a_number_is_classified_once():
    listed = columns.columns(
        " ".join([*columns.NAMES.values(), *columns.CONTENT.values(), columns.PACKED, columns.OURS])
    )
    every = (column for table in metadata.tables.values() for column in table.c)
    wanted = [column for column in every if not isinstance(column.type, Integer | Double | Boolean)]
    assert sorted(map(str, listed)) == sorted(map(str, wanted))


def run(memory, value="", *, node="work", channel="value", **more):
    graph = StateGraph(TypedDict("State", {channel: Any})).add_node(node, lambda _: {}).add_edge(START, node)
    graph = graph.compile(memory.checkpointer)
    graph.invoke({channel: value}, config() | more)
    return graph


def named(report):
    return [place for place in report.out_of_reach if "hold the text" in place]


GOES = {
    "a revoked source": lambda memory: memory.facts("u").revoke(f"mail from {SECRET}"),
    "a revoked revision": lambda memory: memory.facts("u", "work", "agent").revoke(Source("file", SECRET)),
    "a run id": lambda memory: run(memory, metadata={"run_id": f"run {SECRET}"}),
    "records of bytes": lambda memory: run(memory, np.array([(SECRET, 1)], [("who", "S30"), ("n", "i4")])),
    "records of str": lambda memory: run(memory, np.array([(1, SECRET)], [("n", "i1"), ("who", "U30")])),
    "a store item": lambda memory: memory.store.put(("u", "notes"), "key", {"text": SECRET}),
}
STAYS = {
    "project names": lambda memory: memory.facts("u", SECRET).add("Likes tea"),
    "agent names": lambda memory: Agent(memory, agent=SECRET).say("Hi"),
    "message ids": lambda memory: Agent(memory).say(HumanMessage("Hi", id=SECRET)),
    "thread or message ids": lambda memory: Agent(memory).say("Hi", calls(call("fetch") | {"id": SECRET})),
    "in checkpoints": lambda memory: run(memory, node=SECRET),
    "values in checkpoints": lambda memory: run(memory, channel=SECRET),
}


@pytest.mark.parametrize("where", GOES)
def test_the_literal_goes(location, memory, where):
    GOES[where](memory)
    report = memory.erase("u", text=SECRET)
    assert report.complete and report.counts and not named(report)
    assert places(location) == places(location, "\0\0\0".join(SECRET)) == set()


@pytest.mark.parametrize("where", STAYS)
def test_a_name_that_holds_the_literal_is_reported_to_its_user_alone(location, memory, where):
    STAYS[where](memory)
    assert not named(memory.erase("other", text=SECRET))
    dry, report = (memory.erase("u", text=SECRET, dry_run=each) for each in (True, False))
    assert any(where in place for place in named(report)) and named(dry) == named(report)
    assert SECRET not in json.dumps(report.to_dict())


def test_the_longest_literal_can_be_looked_for(location, memory):
    assert not named(memory.erase("u", text="密%_\0" * 8_000))


def test_a_revocation_still_holds_when_its_name_is_erased(memory):
    agent, facts = Agent(memory), memory.facts("u")
    agent.say("Off the record", to=config(SECRET))
    memory.checkpointer.copy_thread(SECRET, "copy")
    for source in (SECRET, f"file {SECRET}"):
        facts.revoke(source)
    report = memory.erase("u", text=SECRET)
    assert report.counts["revocations"] == 1 and any("revoked threads" in place for place in named(report))
    agent.say("Go on", to=config("copy"))
    assert "Off the record" not in agent.seen and code(facts.add, "x", source=f"file {SECRET}") == "source_revoked"


def test_other_records_of_an_array_stay(memory):
    array = np.array([(SECRET, 1), ("kept", 2)], [("who", "S30"), ("n", "i4")])
    graph = run(memory, array)
    memory.erase("u", text=SECRET)
    assert graph.get_state(config()).values["value"].view(array.dtype).tolist() == [(b"", 0), (b"kept", 2)]


def test_the_form_in_which_middleware_sent_a_message_is_exported_and_erased(folder, memory, tmp_path):
    @wrap_model_call
    def reword(request, handler):
        sent = [each.model_copy(update={"content": f"From {SECRET}: {each.text}"}) for each in request.messages]
        return handler(request.override(messages=sent))

    middleware = [reword, JournalMiddleware(memory, window=8_000, capture=False)]
    agent = create_agent(ScriptedModel([AIMessage("OK")]), middleware=middleware, checkpointer=memory.checkpointer)
    agent.invoke({"messages": [HumanMessage("Hello")]}, config())
    with AgentMemory(tmp_path / "new", embeddings=HashEmbeddings()) as new:
        restore_user(parts_of(new).db, [*map(json.loads, memory.export("u"))])
        assert SECRET in "".join(new.export("u"))
    memory.erase("u", text=SECRET)
    assert places(folder) == set()


def test_an_export_says_what_each_reply_was_supplied_with_until_its_thread_is_erased(folder, memory):
    fact = memory.facts("u").add("Lives in Lisbon")
    Agent(memory).say("Any tips for Lisbon?")
    records = [*map(json.loads, memory.export("u"))]
    supplied = {record["id"]: record["data"] for record in records if record["type"] == "supplied"}
    (prompt,) = (supplied[record["prompt"]] for record in records if "prompt" in record)
    assert fact.id in str([supplied[id_] for id_ in prompt["supplies"]])
    memory.erase("u", thread="t")
    assert "lgm_supplied" not in places(folder, fact.id)


@pytest.mark.parametrize("selector", [{"thread": "t"}, {"everything": True}])
@pytest.mark.parametrize("ours", [True, False])
def test_store_items_go_from_our_store_and_another_store_is_reported(folder, memory, tmp_path, selector, ours):
    agent, store = Agent(memory), memory.store if ours else InMemoryStore()
    agent.graph.store = store
    agent.say("Hi", lambda _: store.put(("files",), "plan", {"text": SECRET}) or "Saved")
    with AgentMemory(tmp_path / "new", embeddings=HashEmbeddings()) as new:
        restore_user(parts_of(new).db, [*map(json.loads, memory.export("u"))])
        assert bool(new.store.get(("files",), "plan")) == ours
    report = memory.erase("u", **selector)
    assert any("not ours" in place for place in report.out_of_reach) == bool(store.get(("files",), "plan")) != ours
    assert places(folder) == set()
