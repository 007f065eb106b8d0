import pytest

from langgraph_memory.index.stores.qdrant import QdrantStore
from tests.facts.kit import Embedder, new_memory, side_model


@pytest.fixture
def open_at():
    """Opens memories, and closes them after the test."""
    opened = []

    def open_(location, **options):
        opened.append(new_memory(location, **options))
        return opened[-1]

    yield open_
    for each in opened:
        each.close()


@pytest.fixture
def qdrant_url(monkeypatch, tmp_path):
    """The client's local mode stands in for a Qdrant server."""
    from qdrant_client import QdrantClient

    client = {"path": str(tmp_path / "server"), "force_disable_check_same_thread": True}
    monkeypatch.setattr(QdrantStore, "_connect", lambda self: QdrantClient(**client))
    monkeypatch.setattr(QdrantClient, "create_payload_index", lambda *args: None)
    return "http://127.0.0.1:1"


@pytest.fixture
def embedder():
    return Embedder()


@pytest.fixture
def memory(location, open_at, embedder):
    return open_at(location, embeddings=embedder)


@pytest.fixture
def facts(memory):
    return memory.facts("ana")


@pytest.fixture
def model():
    return side_model()


@pytest.fixture
def judged(location, open_at, embedder, model):
    """Facts with a side model."""
    return open_at(location, embeddings=embedder, model=model).facts("ana")
