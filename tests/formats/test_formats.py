"""A folder made by each released format must open whole, in every later version."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from langgraph.types import Command

from langgraph_memory import AgentMemoryError
from tests.agents import config
from tests.formats.make import agent_on, open_memory, read_back


@pytest.fixture(params=sorted(path.parent.name for path in Path(__file__).parent.glob("*/expected.json")))
def stored(request, tmp_path):
    home = Path(__file__).parent / str(request.param)
    with tarfile.open(home / "memory.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    with open_memory(tmp_path / "memory") as memory:
        yield memory, json.loads((home / "expected.json").read_text())
    shutil.rmtree(tmp_path / "memory")


def holds(found, expected):
    """Equal, but for fields that a later version has added."""
    if isinstance(expected, dict):
        return all(name in found and holds(found[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def test_everything_reads_back(stored):
    memory, expected = stored
    found = read_back(memory, expected["threads"])
    assert [name for name, value in expected["found"].items() if not holds(found[name], value)] == []


def test_its_indexes_keys_and_revocations_still_work(stored):
    memory, _ = stored
    assert memory.drain()
    facts, report = memory.facts("u"), memory.reconcile(repair=False)
    assert report.ok and report.checked
    hits = facts.search("cats")
    assert hits[0].fact.text == "Has two cats" and not hits.degraded
    assert facts.search("works", as_of="2023-06-01")[0].fact.text == "Works in Leeds"
    assert "quokka" in memory.history("long").search("quokka")[0].text
    epoch = facts.epoch
    facts.add("Works in Leeds", topic="work", source="form", valid_from="2023-01-01", key="first")
    assert facts.epoch == epoch
    with pytest.raises(AgentMemoryError, match="revoked"):
        facts.add("Owns a jet", source="rumour")


@pytest.mark.parametrize("stored", ["1", "2"], indirect=True)
def test_the_old_vector_files_are_deleted_and_nothing_else(stored, tmp_path):
    memory, _ = stored
    index = tmp_path / "memory/index"
    assert any((index / "data").iterdir())
    (index / "notes.txt").write_text("Not ours")
    memory.users()
    assert [path.name for path in index.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("stored", ["2"], indirect=True)
def test_the_vectors_that_format_2_had_in_the_journal_are_not_made_again(stored):
    memory, _ = stored
    spent = memory.usage().reported.embedding_calls
    assert memory.facts("u").search("cats")[0].relevant
    (letter,) = memory.store.search(("u",), query="A letter about otters")
    assert letter.score > 0.7 and memory.drain()
    assert memory.usage().reported.embedding_calls == spent + 2


def test_its_threads_go_on_without_paying_for_summaries_again(stored):
    memory, expected = stored
    agent, paid = agent_on(memory), memory.usage().by_purpose["summary"]
    for name in set(expected["threads"]) - {"paused"}:
        agent.say("Hello", to=config(name))
        assert all(text in agent.seen for text in ("Be brief.", "MARK0X", "Never book on Fridays"))
    assert memory.usage().by_purpose["summary"] == paid and "hunter2" not in "".join(memory.export("u"))
    agent_on(memory, review="ask").graph.invoke(Command(resume=True), config("paused"))
    assert memory.facts("u").list(contains="Porto")
