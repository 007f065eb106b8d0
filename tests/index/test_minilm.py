"""The default embedder's files."""

import huggingface_hub

from langgraph_memory.index.minilm import MiniLM
from tests.facts.kit import fail, need_minilm


def test_a_cached_model_is_loaded_without_the_hub(monkeypatch):
    need_minilm()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    assert len(MiniLM().embed_query("bees")) == 384
