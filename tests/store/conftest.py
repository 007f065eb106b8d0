import pytest
from langgraph.store.postgres import PostgresStore

from langgraph_memory import events
from langgraph_memory.store import JournalStore, items
from langgraph_memory.testing import HashEmbeddings


@pytest.fixture
def store(location):
    with JournalStore(location, embeddings=HashEmbeddings()) as opened:
        yield opened


@pytest.fixture
def fallbacks():
    """The details of the events that the test causes."""
    seen = []
    with events.listening(lambda event: seen.append(event.detail)):
        yield seen


@pytest.fixture
def wait(monkeypatch):
    """Moves the store's clock on by some minutes."""

    def move(minutes):
        before = items.now
        monkeypatch.setattr(items, "now", lambda: before() + round(minutes * items.MINUTE))

    return move


@pytest.fixture
def postgres_store(postgres_url):
    """LangGraph's own. Its index is built plainly, since CONCURRENTLY waits for every other test's transactions."""
    with PostgresStore.from_conn_string(postgres_url) as opened:
        opened.MIGRATIONS = [each.replace("CONCURRENTLY", "") for each in opened.MIGRATIONS]
        opened.setup()
        yield opened
