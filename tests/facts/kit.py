"""Stand-ins and helpers for the tests of facts."""

import json
import re
from datetime import UTC, datetime

import pytest

from langgraph_memory import AgentMemory, AgentMemoryError
from langgraph_memory.index import minilm
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings, ScriptedModel


def day(number, year=2024):
    return datetime(year, 1, number, tzinfo=UTC)


def texts(items):
    return [getattr(item, "fact", item).text for item in items]


def code(call, *args, **kwargs):
    """The code of the error that a call raises."""
    with pytest.raises(AgentMemoryError) as raised:
        call(*args, **kwargs)
    return raised.value.code


def new_memory(location, **options):
    """A memory with hash embeddings, unless others are given."""
    return AgentMemory(location, **{"embeddings": HashEmbeddings(), **options})


def need_minilm():
    try:
        minilm.SHARED.load()
    except AgentMemoryError:
        pytest.skip("the embedding model is neither cached nor in reach")


def store_of(memory):
    """The outside vector store, for tests that damage it or make it hang."""
    return parts_of(memory).journal._services.vectors.store


def cache_of(memory):
    return parts_of(memory).journal._services.vectors.scanner.cache


def receipts_of(memory):
    """The checks that a prompt makes on Ana's receipts. They tell a withdrawn text from a replaced one."""
    return parts_of(memory).journal.receipts("ana")


class Embedder(HashEmbeddings):
    """Keeps what it was sent, and calls `hook` with it first."""

    def __init__(self, size=64):
        super().__init__(size)
        self.calls = []
        self.hook = None

    def embed_query(self, text):
        return self.embed_documents([text])[0]

    def embed_documents(self, texts):
        self.calls.append(texts)
        return (self.hook and self.hook(texts)) or [HashEmbeddings.embed_query(self, text) for text in texts]


def fail(*_):
    raise ConnectionError("down")


def by_rule(new, other):
    """Homes replace each other, birthplaces conflict, "enjoys" repeats "likes", and "maybe" is unclear."""
    if "maybe" in new:
        return "uncertain"
    if new.replace("enjoys", "likes") == other.replace("enjoys", "likes"):
        return "duplicate"
    shared = [label for word, label in (("lives", "supersede"), ("born", "conflict")) if word in new and word in other]
    return shared[0] if shared else "independent"


def is_review(messages):
    return messages[0].text.startswith("You review")


def answer(messages):
    """Extracts each clause of what the user said, and labels by rule."""
    if not is_review(messages):
        said = re.findall(r"^user: (.*)$", messages[1].text, re.MULTILINE)
        return json.dumps({"memory": [{"text": part} for line in said for part in line.split("; ") if part != "hi"]})
    asked = json.loads(messages[1].text)
    text = {name: fact["text"] for name, fact in asked["facts"].items()}
    pairs = asked["compare"].items()
    return json.dumps({"labels": {new: {o: by_rule(text[new], text[o]) for o in others} for new, others in pairs}})


def side_model(hook=None):
    """`hook` sees each prompt first, and may raise or give the reply."""
    return ScriptedModel(lambda messages: (hook and hook(messages)) or answer(messages))
