import pytest

from langgraph_memory.checkpoint import JournalSaver


@pytest.fixture
def saver(db):
    return JournalSaver(db)
