"""Every id works at its largest allowed length, on both databases, in text that does not compress."""

import random

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, MessagesState, StateGraph
from sqlalchemy import text

from langgraph_memory import AgentMemory, Budget, JournalSaver, Source
from langgraph_memory.db import Database
from langgraph_memory.db.postgres.dialect import PostgresDialect
from langgraph_memory.db.schema import metadata
from langgraph_memory.db.sql import LongKey
from langgraph_memory.facts.checks import MAX_KEY
from langgraph_memory.ids import MAX_ID_CHARS
from langgraph_memory.store.checks import MAX_KEY_CHARS, MAX_NAMESPACE_BYTES
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, call, calls, config, flat

UNLIMITED = 5_000  # characters, for an id that may have any length


def make_id(seed, length=MAX_ID_CHARS):
    """Four bytes for each character. Ids of one length differ only at the end, so a prefix cannot stand for them."""
    rng = random.Random(length)
    start = "".join(chr(rng.randrange(0x10000, 0x10FFFF)) for _ in range(length - len(seed)))
    return start + seed


@pytest.fixture
def memory(location):
    with AgentMemory(location, embeddings=HashEmbeddings()) as opened:
        yield opened


def test_the_ids_of_facts(memory):
    user = make_id("user")
    facts = memory.facts(user, make_id("project"), make_id("agent"))
    first_source = Source(make_id("source"), make_id("1\\", UNLIMITED))
    second_source = Source(make_id("source"), make_id("2\\", UNLIMITED))
    key = make_id("key", MAX_KEY)
    first = facts.add("Keeps bees", key=key, source=first_source, topic=make_id("topic"))
    second = facts.add("Sells honey", source=second_source)
    facts.link(first, second, make_id("relation"))
    assert facts.add("Keeps bees", key=key, source=first_source, topic=make_id("topic")).id == first.id
    facts.revoke(first_source)
    facts.revoke(first_source)
    assert [fact.source for fact in facts.list()] == [second_source]
    assert list(memory.users()) == [user]
    assert memory.erase(user, source=second_source).counts["facts"] == 1
    assert memory.erase(user, everything=True).complete


def test_the_ids_of_a_conversation(memory):
    user = make_id("user")
    thread = make_id("thread")
    project = make_id("project")
    agent = Agent(memory, agent=make_id("agent"), project=project)
    to = config(thread, user)
    ids = [make_id(f"message {number}", UNLIMITED) for number in range(3)]
    for message_id, said in zip(ids, ["I keep bees", "I own a kayak", "I play the violin"], strict=True):
        tool_call = {**call("fetch"), "id": f"{message_id} call"}
        agent.say(HumanMessage(said, id=message_id), calls(tool_call), AIMessage("OK", id=f"{message_id} reply"), to=to)
    facts = memory.facts(user, project)
    assert [fact.source for fact in facts.list()] == [Source(thread, message_id) for message_id in ids]
    assert memory.explain(thread, f"{ids[2]} reply", agent=make_id("agent"))

    copy = make_id("copy")
    memory.checkpointer.copy_thread(thread, copy)
    facts.revoke(thread, ids[0])
    assert memory.erase(user, source=Source(thread, ids[1])).complete
    agent.say("Hello", to=config(copy, user))
    prompt = flat(agent.model.prompts[-1])
    assert ("bees" in prompt, "kayak" in prompt, "violin" in prompt) == (False, False, True)
    agent.say(HumanMessage("I own a kayak", id=ids[1]), to=to)
    assert "kayak" not in "".join(memory.export(user))
    assert not agent.count("fallback")
    assert memory.erase(user, everything=True).complete


def test_the_name_of_the_node_that_an_agent_runs_in(memory):
    agent = Agent(memory, agent=make_id("agent"), checkpointer=None)
    name = make_id("node", UNLIMITED)
    graph = StateGraph(MessagesState).add_node(name, agent.graph).add_edge(START, name)
    app = graph.compile(checkpointer=memory.checkpointer)
    for said in ("I keep bees", "I own a kayak"):
        state = app.invoke({"messages": [said]}, config())
    assert len(state["messages"]) == 4
    assert not agent.count("fallback")


def test_the_ids_of_checkpoints(location):
    thread = make_id("thread")
    task = make_id("task", UNLIMITED)
    namespaces = [make_id("1", UNLIMITED), make_id("2", UNLIMITED)]
    runs = [make_id("run 1", UNLIMITED), make_id("run 2")]
    with JournalSaver(location) as saver:
        for ns, run in zip(namespaces, runs, strict=True):
            at = {"configurable": {"thread_id": thread, "checkpoint_ns": ns}}
            checkpoint = {**empty_checkpoint(), "id": make_id("checkpoint")}
            for _ in range(2):
                saved = saver.put(at, checkpoint, {"run_id": run}, {})
                saver.put_writes(saved, [("channel", ns[-1])], task, make_id("path", UNLIMITED))
            assert saver.get_tuple(at).pending_writes == [(task, "channel", ns[-1])]

        def list_namespaces():
            listed = saver.list({"configurable": {"thread_id": thread}})
            return sorted(found.config["configurable"]["checkpoint_ns"] for found in listed)

        assert list_namespaces() == namespaces
        saver.delete_for_runs([runs[1]])
        assert list_namespaces() == namespaces[:1]
        saver.delete_thread(thread)
        assert list_namespaces() == []


def test_the_ids_of_the_store_and_of_budgets(memory):
    namespace = (make_id("", MAX_NAMESPACE_BYTES // 4),)
    key = make_id("key", MAX_KEY_CHARS)

    def write_item(state):
        memory.store.put(namespace, key, {"text": "bees"})

    user = make_id("user")
    graph = StateGraph(MessagesState).add_node(write_item).add_edge(START, "write_item")
    graph.compile(store=memory.store).invoke({"messages": []}, config(make_id("thread"), user))
    assert [(item.namespace, item.key) for item in memory.store.search(namespace, query="bees")] == [(namespace, key)]

    name = make_id("budget")
    memory.checkpointer.ledger.set(Budget(name, model_calls=5))
    memory.checkpointer.ledger.set_price(make_id("model"), input=1, output=1)
    memory.checkpointer.ledger.grant(name, user=user, model_calls=1)
    Agent(memory).say("Hello", to=config(make_id("thread"), user))
    assert [budget.name for budget in memory.checkpointer.ledger.budgets()] == [name]
    assert memory.usage(user).reserved.model_calls == 1


@pytest.mark.postgres
def test_a_long_key_is_still_found_through_its_index(postgres_url):
    def explain(tx, query):
        compiled = query.compile(dialect=PostgresDialect(paramstyle="named"))
        tx.execute(text("SET LOCAL enable_seqscan = off"))
        sql = str(compiled).replace("::", r"\:\:")
        params = {name: "{a,b}" if isinstance(value, list) else value for name, value in compiled.params.items()}
        return tx.execute(text(f"EXPLAIN {sql}"), params).scalars()

    messages = metadata.tables["lgm_messages"]
    assert isinstance(messages.c.id.type, LongKey)
    db = Database(postgres_url)
    for condition in (messages.c.id == "a", messages.c.id.in_(["a", "b"])):
        query = messages.select().where(messages.c.thread == 1, condition)
        plan = db.read(lambda tx, query=query: explain(tx, query))
        assert any("Index Cond" in line and "lgm_key(id)" in line for line in plan)
    db.close()
