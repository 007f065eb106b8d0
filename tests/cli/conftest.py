"""Running commands in this process, with hash embeddings."""

import io
import json
from dataclasses import dataclass

import pytest

from langgraph_memory.cli import main, terminal
from tests.agents import call, calls, side_model
from tests.mock_openai import MockOpenAI


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(request, folder, capsys, monkeypatch, tmp_path):
    """`cli("list", "-u", "ana")`, on `location` if the test asks for that. It checks the exit status."""
    where = request.getfixturevalue("location") if "location" in request.fixturenames else folder
    monkeypatch.setenv("LANGGRAPH_MEMORY_LOCATION", where)
    monkeypatch.setenv("LANGGRAPH_MEMORY_EMBEDDINGS", "hash")
    monkeypatch.chdir(tmp_path)
    for console in (terminal.out, terminal.err):
        monkeypatch.setattr(console, "_width", 80)

    def run(*args, input="", status=0):
        stdin = io.TextIOWrapper(io.BytesIO(input)) if isinstance(input, bytes) else io.StringIO(input)
        monkeypatch.setattr("sys.stdin", stdin)
        result = Result(main(list(map(str, args))), *capsys.readouterr())
        assert result.status == status, result
        return result

    return run


@pytest.fixture
def transcript(tmp_path):
    """Writes conversations to a JSON Lines file, and gives its path."""

    def write(*conversations, name="chats.jsonl"):
        lines = [json.dumps(each if isinstance(each, dict) else {"messages": each}) + "\n" for each in conversations]
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    return write


def echo(messages):
    """The agent echoes, or notes what follows "note: "."""
    if messages[-1].type == "tool":
        return "Noted."
    said = messages[-1].text.splitlines()[-1]
    if said == "fail":
        raise ValueError("Refused by the mock.")
    return calls(call("note_add", text=said[6:])) if said.startswith("note: ") else f"You said: {said}"


@pytest.fixture
def openai(monkeypatch):
    """The requests that a mock of OpenAI's API on loopback has had. One that offers no tools is the side model's."""
    with MockOpenAI(lambda sent: echo(sent) if mock.requests[-1].get("tools") else side_model().invoke(sent)) as mock:
        for name, value in {**mock.environment, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        yield mock.requests
