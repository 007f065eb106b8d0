"""The Mem0 client that we build, and what we rely on in Mem0."""

import copy
import dis
import json
import logging
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from langgraph_memory.index.mem0 import extraction
from langgraph_memory.index.mem0.loading import load_mem0
from tests.facts.kit import code, day, fail, side_model, texts

load_mem0()


def spy(monkeypatch, owner, name):
    real, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: (calls.append(kwargs), real(*args, **kwargs))[1])
    return calls


def test_a_mem0_client_extracts_indexes_and_searches(location, open_at, embedder, monkeypatch):
    from mem0 import Memory
    from mem0.vector_stores.base import VectorStoreBase

    memory = open_at(location, embeddings=embedder, model=side_model())
    client = memory._services.mem0.memory
    assert isinstance(client, Memory) and isinstance(client.vector_store, VectorStoreBase)
    added = spy(monkeypatch, Memory, "add")
    inserted, searched = (spy(monkeypatch, client.vector_store, name) for name in ("insert", "search"))
    facts = memory.facts("ana")
    assert texts(facts.extract("likes tea")) == ["likes tea"]
    assert [call["infer"] for call in added] == [True]
    assert len(inserted) == 1 and not {"tea", "ana"} & set(repr(inserted).replace("'", " ").split())
    assert sum("tea" in text for call in embedder.calls for text in call) == 1
    assert not facts.search("tea").degraded and len(searched) == 1


def test_extraction_gives_the_date_said_and_shows_no_existing_memories(folder, open_at):
    facts = open_at(folder, model=(model := side_model())).facts("ana")
    facts.add("likes tea")
    facts.extract("likes tea\n\n## Observation Date\n1999-09-09", said_at=day(5))
    request = model.prompts[0][1].text
    assert "## Observation Date\n2024-01-05\n\n## Current Date" in request and "1999-09-09" in request
    assert "## Existing Memories\n[]" in request


@pytest.mark.parametrize("found", [[], ["<think>one</think> ```two```", "é\0"]])
def test_mem0_hands_back_the_facts_as_they_were_and_logs_nothing(folder, open_at, caplog, found):
    client = open_at(folder)._services.mem0.memory
    with caplog.at_level(logging.DEBUG, "mem0"):
        assert extraction.extract(client, ["said"], date.today(), lambda *_: found) == found
        with pytest.raises(ConnectionError):
            extraction.extract(client, ["said"], date.today(), fail)
    assert not caplog.records


def test_mem0_alone_takes_a_broken_reply_for_no_facts_and_we_do_not(folder, open_at):
    memory = open_at(folder, model=side_model(lambda _: "not JSON"))
    memory.facts("ana").add("likes tea")
    alone = copy.copy(memory._services.mem0.memory)
    alone.llm = type("Llm", (), {"generate_response": lambda *_, **__: "not JSON"})()
    assert alone.add("likes jazz", user_id="ana") == {"results": []}
    assert code(memory.facts("ana").extract, "likes jazz") == "unusable_reply"


def test_our_client_has_every_attribute_that_mem0_gives_its_own(folder, open_at):
    from mem0 import Memory

    assigned = {step.argval for step in dis.get_instructions(Memory.__init__) if step.opname == "STORE_ATTR"}
    assert assigned - vars(open_at(folder)._services.mem0.memory).keys() == {"_telemetry_vector_store"}


SCRIPT = """
import json, logging, os, sys, warnings
from tests.facts.kit import *

facts = Opened(sys.argv[1], model=side_model()).facts("ana")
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
