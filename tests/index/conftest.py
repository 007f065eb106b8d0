from tests.facts.conftest import embedder, open_at, qdrant_url  # noqa: F401
