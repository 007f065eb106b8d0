"""What a turn asks of the database. benchmarks/serving.py measures the time that it takes."""

import json

import pytest
from langchain.agents import create_agent

from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.db import Database
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests.agents import config
from tests.serving.proxy import Proxy

pytestmark = pytest.mark.postgres
THINGS = ["kayak", "violin", "tractor", "parrot", "telescope", "loom", "canoe", "drum"]
SAID = [
    "I bought a kayak last week.",
    "My daughter plays the violin.",
    "Our tractor is forty years old.",
    "A parrot lives in my kitchen.",
    "I take the telescope out on clear nights.",
    "I weave on an old loom.",
    "We paddle the canoe every summer.",
    "I beat a drum in a marching band.",
]


def side_reply(messages):
    if '"labels"' in messages[0].text:
        pairs = json.loads(messages[-1].text)["compare"]
        return json.dumps({"labels": {new: dict.fromkeys(others, "independent") for new, others in pairs.items()}})
    latest = max((thing for thing in THINGS if thing in messages[-1].text), key=THINGS.index)
    return json.dumps({"memory": [{"text": f"Owns a {latest}"}]})


def run_turns(url, monkeypatch, side_model):
    """For each of a few turns, the package and kind of each transaction that it began, and its round trips."""
    begun, run = [], Database._run

    def counted(db, connection, work, writes, *args, **options):
        result, tx = run(db, connection, work, writes, *args, **options)
        if tx.statements:
            package = getattr(work, "func", work).__module__.split(".")[1]
            begun.append((package, "write" if writes else "read"))
        return result, tx

    monkeypatch.setattr(Database, "_run", counted)
    with Proxy(url) as proxy, AgentMemory(proxy.url, embeddings=HashEmbeddings(), model=side_model) as memory:
        agent = create_agent(
            ScriptedModel(lambda messages: "That sounds like a fine purchase for the summer."),
            middleware=[JournalMiddleware(memory, window=32_000)],
            checkpointer=memory.checkpointer,
        )
        turns = []
        for number, said in enumerate(SAID):
            begun.clear()
            proxy.round_trips = 0
            agent.invoke({"messages": [said]}, config(f"thread-{number // 4}"))
            turns.append((list(begun), proxy.round_trips))
        assert len(memory.facts("u").list()) == len(THINGS)
    # These turns have recalled lines to check. One of them may also make the periodic search for unfinished work.
    return turns[-3:]


def test_a_turn_is_two_loads_a_fetch_and_two_writes(postgres_url, monkeypatch):
    turns = run_turns(postgres_url, monkeypatch, None)
    # How many transactions the checkpointer makes depends on how LangGraph's workers happen to overlap.
    own = min(([step for step in begun if step[0] != "checkpoint"] for begun, _ in turns), key=len)
    load, write = ("context", "read"), ("context", "write")
    assert own == [load, ("recall", "read"), write, load, write]
    assert min(round_trips for _, round_trips in turns) <= 18


def test_a_turn_with_a_side_model_takes_few_round_trips(postgres_url, monkeypatch):
    turns = run_turns(postgres_url, monkeypatch, ScriptedModel(side_reply))
    assert min(round_trips for _, round_trips in turns) <= 58
