"""Searching all of a user's other threads at once."""

import pytest

from langgraph_memory import AgentMemory
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, config
from tests.serving.proxy import Proxy


def test_a_match_in_a_short_thread_is_weighed_against_all_the_users_threads(location, memory):
    agent = Agent(memory, capture=False)
    for number in range(8):
        agent.say(f"Review chapter {number}", "Which code style applies?" if number == 3 else "Done", to=config("long"))
    agent.say("The bicycle colour code is 2218", to=config("short"))
    agent.say("The bicycle colour code is 9930", to=config("foreign", "other"))
    agent.say("Hello", to=config("now"))
    found = memory.history("now").search("bicycle colour code", scope="threads")
    assert [passage.text for passage in found] == ["The bicycle colour code is 2218", "Which code style applies?"]


@pytest.mark.postgres
def test_round_trips_do_not_grow_with_the_number_of_threads(postgres_url):
    with Proxy(postgres_url) as proxy, AgentMemory(proxy.url, embeddings=HashEmbeddings()) as memory:
        agent = Agent(memory, capture=False, checkpointer=None)
        trips = {}
        for number in range(1, 26):
            agent.say(f"The crate {number} is late", to=config(f"thread {number}"))
            if number in (5, 25):
                proxy.round_trips = 0
                history = memory.history("thread 1")
                assert len(history.search("crate", scope="threads", limit=3)) == 3
                (found,) = history.search("The crate 2 is", scope="threads", literal=True)
                assert history.read(found.id).text == "The crate 2 is late"
                trips[number] = proxy.round_trips
    assert trips[25] <= trips[5] + 8  # Twenty more threads, and the pages of matches that they bring.
