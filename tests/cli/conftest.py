"""Running commands in this process, with hash embeddings."""

import io
import json
import threading
from dataclasses import dataclass
from http.server import ThreadingHTTPServer

import pytest

from langgraph_memory.cli import main, terminal
from tests.cli.mock_openai import Handler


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
        monkeypatch.setattr("sys.stdin", io.StringIO(input))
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


@pytest.fixture
def openai(monkeypatch):
    """The requests that a mock of OpenAI's API on loopback has had."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server.requests
        server.shutdown()
