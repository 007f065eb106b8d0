from tests.facts.conftest import embedder, open_at  # noqa: F401
