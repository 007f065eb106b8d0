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


def side_reply(messages):
    if '"labels"' in messages[0].text:
        pairs = json.loads(messages[-1].text)["compare"]
        return json.dumps({"labels": {new: dict.fromkeys(others, "independent") for new, others in pairs.items()}})
    latest = max((thing for thing in THINGS if thing in messages[-1].text), key=THINGS.index)
    return json.dumps({"memory": [{"text": f"Owns a {latest}"}]})


@pytest.mark.parametrize(("side", "transactions", "round_trips"), [(False, 12, 80), (True, 18, 120)])
def test_a_turn_takes_few_transactions_and_round_trips(postgres_url, monkeypatch, side, transactions, round_trips):
    begun, run = [], Database._run

    def counted(db, link, work, *args, **options):
        # How many transactions the checkpointer makes depends on how LangGraph's workers happen to overlap.
        if not work.__module__.startswith("langgraph_memory.checkpoint"):
            begun.append(work)
        return run(db, link, work, *args, **options)

    monkeypatch.setattr(Database, "_run", counted)
    model = ScriptedModel(side_reply) if side else None
    with Proxy(postgres_url) as proxy, AgentMemory(proxy.url, embeddings=HashEmbeddings(), model=model) as memory:
        agent = create_agent(
            ScriptedModel(lambda messages: "That sounds like a fine purchase for the summer."),
            middleware=[JournalMiddleware(memory, window=32_000)],
            checkpointer=memory.checkpointer,
        )
        costs = []
        for number, thing in enumerate(THINGS):
            begun.clear()
            proxy.round_trips = 0
            said = f"I bought a {thing} last week. It was made in Norway."
            agent.invoke({"messages": [said]}, config(f"thread-{number // 4}"))
            costs.append((len(begun), proxy.round_trips))
        assert len(memory.facts("u").list()) == len(THINGS)
    # The last turns have recalled lines to check. One of them may also make the periodic search for unfinished work.
    assert min(cost[0] for cost in costs[-3:]) <= transactions
    assert min(cost[1] for cost in costs[-3:]) <= round_trips
