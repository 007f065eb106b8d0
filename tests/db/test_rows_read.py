"""On Postgres, what is done for one user reads no more when there are more users."""

from functools import partial

import pytest

from langgraph_memory import AgentMemory
from langgraph_memory.testing import HashEmbeddings
from tests.db.crowd import ERASURES, add_user, count_rows_read

pytestmark = pytest.mark.postgres
MORE_USERS = 30


def test_erasing_a_user_and_listing_a_few_read_nothing_of_further_users(postgres_url):
    def measure(suffix):
        counts = {"users": count_rows_read(memory, partial(memory.users, limit=2), prefer_indexes=True)}
        for name, erase in ERASURES.items():
            user = f"z-{name}-{suffix}"
            add_user(memory, user)
            counts[name] = count_rows_read(memory, partial(erase, memory, user), prefer_indexes=True)
        return counts

    with AgentMemory(postgres_url, embeddings=HashEmbeddings()) as memory:
        for number in range(3):
            add_user(memory, f"a-{number}")
        among_few = measure("first")
        for number in range(MORE_USERS):
            add_user(memory, f"b-{number}")
        among_many = measure("second")
    assert all(counts.total() for counts in among_few.values())
    grown = {
        (name, relation): growth
        for name, counts in among_many.items()
        for relation, growth in (counts - among_few[name]).items()
        if growth >= MORE_USERS
    }
    assert grown == {}
