import os
import subprocess
import sys

import pytest
from sqlalchemy import make_url

from langgraph_memory.cli import terminal

ON_A_USER = [["search", "x"], ["list"], ["review"], ["revoke", "x"], ["erase", "--everything"], ["export"]]


def python(*args, **env):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, env=os.environ | env)


def test_help_loads_none_of_the_heavy_libraries():
    done = python("-X", "importtime", "-m", "langgraph_memory.cli", "--help")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"langchain_core", "langgraph", "sqlalchemy", "pydantic", "numpy", "rich.table"}
    assert "replay" in done.stdout


@pytest.mark.parametrize("command", [*([*each, "-u", "ana"] for each in ON_A_USER), ["status"], ["doctor"]])
def test_only_a_command_that_stores_makes_a_folder(cli, tmp_path, command):
    assert cli(*command, "--json", status=1).json["error"]["code"] == "no_memory"
    assert not list(tmp_path.iterdir())


@pytest.mark.postgres
def test_nor_does_reading_make_tables(cli, postgres_url):
    for _ in range(2):
        assert "There is no memory" in cli("status", "-m", postgres_url, status=1).err


@pytest.mark.parametrize("command", ON_A_USER)
def test_a_missing_or_misspelt_user_is_explained(cli, memory, command):
    memory.facts("ana").add("Keeps bees")
    if command != ["review"]:  # which then lists the queue of all users
        assert "--user" in cli(*command, status=1).err
    assert "no user 'anna'" in cli(*command, "-u", "anna", status=1).err


@pytest.mark.parametrize("command", [["replay", "--window", 6_000], ["import", "-u", "ana"]])
@pytest.mark.parametrize(("file", "problem"), [("missing.json", "Cannot read missing.json"), (".", ". holds no conv")])
def test_a_file_that_cannot_be_read_is_explained(cli, command, file, problem):
    (line,) = cli(*command, file, status=1).err.splitlines()
    assert line.startswith(f"Error: {problem}")


def test_without_the_embedding_model_the_demo_runs_by_keyword_and_says_so_once(tmp_path):
    empty = {name: str(tmp_path) for name in ("HF_HOME", "HF_HUB_CACHE")}
    done = python("-m", "langgraph_memory.cli", "demo", HF_HUB_OFFLINE="1", LANGGRAPH_MEMORY_EMBEDDINGS="", **empty)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 0
    assert "could not be downloaded" in line
    assert "keyword" in line


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["status", "t", "postgresql://app:hunter2@db/memory"], 2),
        (["status", "t", "postgresql://db/memory?password=hunter2"], 2),
        (["import", "postgresql://app:hunter2@db/memory"], 1),
        (["status", "-m", "postgresql://app:a@hunter2@db/memory"], 1),
        (["status", "-m", "postgresql:/app:hunter2@db/memory"], 1),
        (["status", "-m", "host=db password=hunter2"], 1),
    ],
)
def test_a_misplaced_url_does_not_show_its_password(cli, command, status):
    shown = cli(*command, "--json", status=status)
    assert "hunter2" not in shown.out + shown.err


@pytest.mark.postgres
def test_status_does_not_show_the_password(cli, postgres_url, transcript, monkeypatch):
    url = make_url(postgres_url)
    url = url.set(password=url.password or "hunter2")
    monkeypatch.setenv("LANGGRAPH_MEMORY_LOCATION", url.render_as_string(hide_password=False))
    cli("import", transcript([["user", "Hello"]]), "-u", "ana")
    for command in (["status"], ["status", "--json"], ["status", "--help"]):
        assert f":{url.password}@" not in cli(*command).out


def test_stored_text_is_neither_markup_nor_control_codes(cli, memory, monkeypatch):
    text = "[red]x[/b] :cat: \x1b]0;t\x07 \x9b2J \u202e \ud800"
    memory.facts(text[:20]).add_many([{"text": text, "source": text[:20]}, {"text": text + "!", "state": "pending"}])
    monkeypatch.setattr(terminal.out, "_width", 200)
    for command in (
        ["list"],
        ["search", "x"],
        ["review"],
        ["status"],
        ["export"],
        ["list", "--json"],
        ["revoke", text[:20]],
    ):
        shown = cli(*command, "-u", text[:20], input="n\n").out
        assert "[red]x[/b] :cat: \\u001b" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e")


def test_a_location_can_be_the_applications_own_memory(cli, tmp_path, transcript, monkeypatch):
    monkeypatch.delenv("LANGGRAPH_MEMORY_EMBEDDINGS")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "app.py").write_text(
        "from langgraph_memory import AgentMemory, testing\n"
        "memory = AgentMemory('own', embeddings=testing.HashEmbeddings(8))\n"
    )
    cli("import", transcript([["user", "I keep bees"]]), "-u", "ana", "-m", "app.py:memory")
    assert "I keep bees" in cli("search", "bees", "-u", "ana", "-m", "app.py:memory").out
    assert (tmp_path / "own").is_dir()
    assert "no AgentMemory called other" in cli("status", "-m", "app.py:other", status=1).err
