import subprocess
import sys

import pytest
from sqlalchemy import update

from langgraph_memory import AgentMemory
from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.memory import parts_of
from langgraph_memory.testing import HashEmbeddings

APPLICATION = """
import sys
from langgraph_memory import AgentMemory
from langgraph_memory.testing import HashEmbeddings

with AgentMemory(sys.argv[1], embeddings=HashEmbeddings()) as memory:
    facts = memory.facts("ana")
    facts.add_many([{"text": "Keeps bees", "source": "form"}, "Plays chess", {"text": "Sings", "state": "pending"}])
    print("open", flush=True)
    sys.stdin.readline()
    hits = facts.search("I live in Lisbon")
    print(sorted(hit.fact.text for hit in hits), hits.degraded)
"""


def test_commands_work_while_an_application_has_the_folder_open(cli, folder, transcript):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", APPLICATION, folder], **pipes) as application:
        assert application.stdout.readline() == "open\n"
        imported = cli("import", transcript([["user", "I live in Lisbon"], ["user", "I live alone"]]), "-u", "ana")
        assert "Warning" not in imported.err
        found = cli("search", "Lisbon", "-u", "ana", "--json").json
        assert (found["hits"][0]["fact"]["text"], found["degraded"]) == ("I live in Lisbon", False)
        cli("revoke", "form", "-u", "ana")
        cli("review", "-u", "ana", input="r\n")
        assert "not complete" not in cli("erase", "-u", "ana", "--text", "Plays chess", "--yes").out
        assert "Lisbon" in cli("export", "-u", "ana").out
        assert "1 user" in cli("status").out
        assert cli("doctor", "--json").json["ok"]
        seen = application.communicate("\n")[0]
    assert "I live in Lisbon" in seen
    assert seen.endswith("False\n")
    assert not any(gone in seen for gone in ("bees", "chess", "Sings"))
    cli("doctor", "--repair")


def test_doctor_finds_a_stray_row_and_repairs_it_only_on_request(cli, location, memory):
    memory.facts("ana").add("Keeps bees")
    assert "agree" in cli("doctor").out
    parts_of(memory).db.write(lambda tx: tx.execute(update(wordings).values(indexed=False)))

    assert "--repair" in cli("doctor", status=1).out
    assert cli("doctor", "--json", status=1).json["stray"] == 1
    cli("doctor", "--repair")
    assert cli("doctor", "--json").json["stray"] == 0


def test_another_embedder_points_to_reindexing(cli, folder):
    with AgentMemory(folder, embeddings=HashEmbeddings(8)) as memory:
        memory.facts("ana").add("Keeps bees")
    assert "doctor --reindex" in cli("search", "bees", "-u", "ana", status=1).err
    cli("doctor", "--reindex")
    assert "Keeps bees" in cli("search", "bees", "-u", "ana").out


@pytest.mark.postgres
def test_a_migrated_folder_answers_from_postgres(cli, folder, transcript, postgres_url):
    cli("import", transcript([["user", "I keep bees"]]), "-u", "ana")
    assert cli("migrate", folder, postgres_url, "--json").json["rows"]["lgm_facts"] == 1
    found = cli("search", "bees", "-u", "ana", "-m", postgres_url, "--json").json
    assert (found["hits"][0]["fact"]["text"], found["degraded"]) == ("I keep bees", False)
