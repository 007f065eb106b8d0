"""An old SQLite, a Postgres that is not UTF-8, and a folder that cannot be written."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

import pytest
from sqlalchemy import make_url

from langgraph_memory import AgentMemory, StorageError
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent
from tests.conftest import POSTGRES

# Root may write any file, unless it gives that right up.
WITHOUT_OVERRIDE = ["setpriv", "--bounding-set=-dac_override"] if os.name == "posix" and os.geteuid() == 0 else []
READ_AND_TRY_TO_WRITE = """
import sys
from langgraph_memory.cli import main
for command in (["list", "--json"], ["export"], ["search", "bees", "--json"], ["revoke", "form", "--json"]):
    main([*command, "--user", sys.argv[2], "--memory", sys.argv[1], "--embeddings", "hash"])
    print("\\0", flush=True)
"""


def test_an_old_sqlite_is_refused_before_anything_is_made(memory, folder, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StorageError, match=r"needs SQLite 3\.35.*Postgres") as refusal:
        memory.facts("ana").add("Keeps bees")
    assert refusal.value.code == "unsupported_database" and not Path(folder).exists()


@pytest.mark.postgres
@pytest.mark.parametrize("encoding", ["SQL_ASCII", "WIN1252"])
def test_a_postgres_that_is_not_utf8_is_refused_with_the_way_out(postgres_url, encoding):
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
        try:
            url = make_url(POSTGRES).set(database=name).render_as_string(hide_password=False)
            with AgentMemory(url) as memory, pytest.raises(StorageError, match=f"{encoding}.*CREATE DATA") as refusal:
                memory.users()
        finally:
            admin.execute(f"DROP DATABASE {name}")  # which fails if a connection was left open
    assert refusal.value.code == "unsupported_database"


@pytest.mark.postgres
def test_a_client_encoding_from_the_environment_does_not_apply(postgres_url, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    with AgentMemory(postgres_url, embeddings=HashEmbeddings()) as memory:
        memory.facts("ana").add("住在东京")
        assert memory.facts("ana").list()[0].text == "住在东京"


def run_on_read_only(copy, user):
    """What each command prints. The folder must be left exactly as it was."""
    if os.name != "posix" or (WITHOUT_OVERRIDE and not shutil.which("setpriv")):
        pytest.skip("cannot make a folder read-only here")
    paths = [copy, *copy.rglob("*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)

    def take_snapshot():
        return {path: (path.stat().st_mode, path.read_bytes()) for path in copy.rglob("*") if path.is_file()}

    before = take_snapshot()
    command = [*WITHOUT_OVERRIDE, sys.executable, "-c", READ_AND_TRY_TO_WRITE, copy, user]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert take_snapshot() == before
    for path in paths:
        path.chmod(0o700)
    return [text.strip() for text in output.split("\0")[:-1]]


@pytest.mark.parametrize("copied", ["closed", "open", "open, without the log's index"])
def test_a_read_only_copy_is_listed_exported_and_searched(memory, folder, tmp_path, copied):
    memory.facts("u").add("Keeps bees", source="form")
    Agent(memory, capture=False).say("Hello")
    memory.drain()
    records = list(memory.export("u"))[1:]
    if copied == "closed":
        memory.close()
    ignored = shutil.ignore_patterns("*-shm") if "without" in copied else None
    copy = shutil.copytree(folder, tmp_path / "a copy?", ignore=ignored)
    listed, exported, found, revoked = run_on_read_only(copy, "u")
    assert [fact["text"] for fact in json.loads(listed)["facts"]] == ["Keeps bees"]
    assert list(map(json.loads, exported.splitlines()[1:])) == list(map(json.loads, records))
    assert "Keeps bees" in found
    assert "read-only" in json.loads(revoked)["error"]["message"]


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_read_only_copy_of_an_older_format_is_read_without_an_upgrade(tmp_path, version):
    with tarfile.open(Path(__file__).parents[1] / "formats" / version / "memory.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    copy = tmp_path / "memory"
    listed, exported, _, revoked = run_on_read_only(copy, "u")
    with AgentMemory(copy, embeddings=HashEmbeddings()) as upgraded:
        assert [fact["id"] for fact in json.loads(listed)["facts"]] == [fact.id for fact in upgraded.facts("u").list()]
        assert len(exported.splitlines()) == len(list(upgraded.export("u"))) > 2
    assert "read-only" in json.loads(revoked)["error"]["message"]
