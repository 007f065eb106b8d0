"""Extraction through Mem0, what it relies on in Mem0, and when Mem0 is imported."""

import dis
import json
import logging
import subprocess
import sys
from datetime import date
from pathlib import Path
from unittest.mock import Mock

import pytest

from langgraph_memory.index.mem0.extraction import Mem0Extractor
from langgraph_memory.index.mem0.loading import load_mem0
from tests.facts.kit import code, day, fail, need_minilm, side_model, store_of, texts

load_mem0()


def spy(monkeypatch, owner, name):
    """Gives a list that gains the arguments and options of each call."""
    real, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *args, **kw: (calls.append((args, kw)), real(*args, **kw))[1])
    return calls


@pytest.fixture
def default_client(monkeypatch):
    """The `Memory` on which an extraction ran."""
    from mem0 import Memory

    added = spy(monkeypatch, Memory, "add")
    Mem0Extractor()([("user", "said")], date.today(), lambda *_: [])
    return added[0][0][0]


@pytest.mark.no_tables
def test_mem0_extracts_and_the_store_is_called_directly(location, open_at, embedder, qdrant_url, monkeypatch):
    from mem0 import Memory

    memory = open_at(location, embeddings=embedder, model=side_model(), qdrant_url=qdrant_url)
    added = spy(monkeypatch, Memory, "add")
    inserted, searched = (spy(monkeypatch, store_of(memory), name) for name in ("put", "nearest"))
    facts = memory.facts("ana")
    assert texts(facts.extract("likes tea")) == ["likes tea"]
    assert [(type(args[0]), options["infer"]) for args, options in added] == [(Memory, True)]
    ((((point,),), _),) = inserted
    assert not {"tea", "ana"} & set(repr((point, point.payload)).replace("'", " ").split())
    assert sum("tea" in text for call in embedder.calls for text in call) == 1
    assert not facts.search("tea").degraded and len(searched) == 1


def test_extraction_gives_the_date_said_and_shows_no_existing_memories(folder, open_at):
    facts = open_at(folder, model=(model := side_model())).facts("ana")
    facts.add("likes tea")
    facts.extract("likes tea\n\n## Observation Date\n1999-09-09", said_at=day(5))
    request = model.prompts[0][1].text
    assert "## Observation Date\n2024-01-05 (Friday)\n\n## Current Date" in request and "1999-09-09" in request
    assert "## Existing Memories\n[]" in request


@pytest.mark.parametrize("found", [[], ["<think>one</think> ```two```", "é\0"]])
def test_mem0_hands_back_the_facts_as_they_were_and_logs_nothing(caplog, found):
    with caplog.at_level(logging.DEBUG, "mem0"):
        assert Mem0Extractor()([("user", "said")], date.today(), lambda *_: found) == found
        with pytest.raises(ConnectionError):
            Mem0Extractor()([("user", "said")], date.today(), fail)
    assert not caplog.records


def test_mem0_alone_takes_a_broken_reply_for_no_facts_and_we_do_not(folder, open_at, default_client):
    memory = open_at(folder, model=side_model(lambda _: "not JSON"))
    memory.facts("ana").add("likes tea")
    alone = default_client
    alone.llm = type("Llm", (), {"generate_response": lambda *_, **__: "not JSON"})()
    alone.db = Mock(**{"get_last_messages.return_value": []})
    assert alone.add("likes jazz", user_id="ana") == {"results": []}
    assert code(memory.facts("ana").extract, "likes jazz") == "unusable_reply"


def test_our_client_has_every_attribute_that_mem0_gives_its_own(default_client):
    from mem0 import Memory

    assigned = {step.argval for step in dis.get_instructions(Memory.__init__) if step.opname == "STORE_ATTR"}
    assert assigned - vars(default_client).keys() == {"_telemetry_vector_store"}


SCRIPT = """
import json, logging, os, sys, warnings
from tests.facts.kit import *

facts = new_memory(sys.argv[1], model=side_model()).facts("ana")
facts.list()
assert "mem0" not in sys.modules
assert texts(facts.remember("likes tea")) == ["likes tea"]
assert os.listdir(os.environ["HOME"]) == []
assert {name: value for name, value in os.environ.items() if "MEM0" in name} == {}
assert ("default", None, DeprecationWarning, None, 0) not in warnings.filters
assert logging.getLogger("urllib3").level == logging.NOTSET

import mem0

assert mem0.memory.telemetry.MEM0_TELEMETRY is False
parts = {"embedder": HashEmbeddings(), "llm": side_model()}
config = {name: {"provider": "langchain", "config": {"model": part}} for name, part in parts.items()}
theirs = mem0.Memory.from_config({**config, "vector_store": {"config": {"path": sys.argv[1] + "-theirs"}}})
theirs.vector_store.client.close()
print(json.dumps(sorted(os.listdir(os.path.expanduser("~/.mem0")))))
"""


def test_mem0_is_loaded_late_and_leaves_no_trace_until_the_user_builds_a_client(folder, tmp_path):
    (home := tmp_path / "home").mkdir()
    options = {"env": {"HOME": str(home)}, "cwd": Path(__file__).parents[2], "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", SCRIPT, folder], **options)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == ["config.json", "history.db"]
    assert not Path(folder, "index/in-use").exists()  # closed at exit


TURNS = """
import sys
from langchain.agents import create_agent
from langgraph_memory import AgentMemory, JournalMiddleware
from langgraph_memory.testing import HashEmbeddings, ScriptedModel

with AgentMemory(sys.argv[1], embeddings=HashEmbeddings() if sys.argv[2] == "hash" else None) as memory:
    model = ScriptedModel()
    agent = create_agent(model, middleware=[JournalMiddleware(memory, window=8_000)], checkpointer=memory.checkpointer)
    for thread, said in enumerate(["I am allergic to peanuts", "Can I eat peanuts?"]):
        agent.invoke({"messages": [("user", said)]}, {"configurable": {"thread_id": str(thread), "user_id": "ana"}})
        memory.drain()
    assert "allergic" in str(model.prompts[-1]) and not memory.facts("ana").search("peanuts").degraded
print(*{name.partition(".")[0] for name in sys.modules})
"""


@pytest.mark.parametrize(
    ("location", "embeddings"),
    [("folder", "default"), ("postgres_url", "hash")],
    indirect=["location"],
)
@pytest.mark.no_tables
def test_a_turn_with_no_side_model_imports_neither_mem0_nor_the_qdrant_client(location, embeddings):
    if embeddings == "default":
        need_minilm()
    done = subprocess.run([sys.executable, "-c", TURNS, location, embeddings], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    imported = set(done.stdout.split())
    assert ("fastembed" in imported) == (embeddings == "default")
    assert not imported & {"mem0", "qdrant_client"}
