"""The reference graphs under `langgraph dev`, which raises on any call that blocks its event loop."""

import importlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client

from langgraph_memory import AgentMemory
from tests.agents import assert_valid, call, calls, flat, prose, side_model
from tests.conftest import POSTGRES, postgres_schema
from tests.mock_openai import MockOpenAI

ROOT = Path(__file__).parent.parent
QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "1",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}
FOREIGN = ("LANGSMITH_", "LANGCHAIN_", "LANGGRAPH_", "OPENAI_", "OTEL_", "DD_")
AUTH = """
from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization: str | None):
    if authorization not in ("Bearer ana", "Bearer bo"):
        raise Auth.exceptions.HTTPException(status_code=401)
    return {"identity": authorization.removeprefix("Bearer ")}
"""


class Server:
    """A copy of the project's entry points, served on loopback."""

    def __init__(self, stack, home, location, auth=None):
        for name in ("graphs", "checkpointers"):
            shutil.copytree(ROOT / name, home / name)
        settings = json.loads((ROOT / "langgraph.json").read_text())
        if auth:
            (home / "auth.py").write_text(auth)
            settings["auth"] = {"path": "./auth.py:auth"}
        (home / "langgraph.json").write_text(json.dumps(settings))
        self.prompts, self._side, self.log = [], side_model("conflict"), home / "server.log"
        mock = stack.enter_context(MockOpenAI(self._reply))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        env = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)} | QUIET
        env |= mock.environment | {"LANGGRAPH_MEMORY_MODEL": "openai:gpt-4o-mini", "LANGGRAPH_MEMORY_WINDOW": "6000"}
        env |= {"LANGGRAPH_MEMORY_LOCATION": location} if location else {}
        command = ["dev", "--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", str(port)]
        self._process = subprocess.Popen(
            [sys.executable, "-m", "langgraph_cli", *command],
            cwd=home,
            env=env,
            stdout=stack.enter_context(self.log.open("w")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        stack.callback(self._stop)
        self._wait(f"http://127.0.0.1:{port}/ok")
        self.client = stack.enter_context(closing(get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None)))
        self.memory = stack.enter_context(AgentMemory(location or home / ".memory"))

    def _wait(self, url):
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if httpx.get(url, trust_env=False).is_success:
                    return
            time.sleep(0.1)
        pytest.fail(f"The server did not start:\n{self.log.read_text()[-4000:]}")

    def _stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _reply(self, messages):
        if not messages[0].text.startswith("You are a helpful assistant"):
            return self._side.invoke(messages)
        assert_valid(messages)
        self.prompts.append(flat(messages))
        if messages[-1].type == "human" and "Note that" in messages[-1].text:
            return calls(call("note_add", text="Wants the aisle seat"))
        if messages[-1].type == "human" and "Keep this" in messages[-1].text:
            return calls(call("save_document", title="list", text="Buy smoked paprika"))
        return "Very well then."

    def thread(self):
        return self.client.threads.create()["thread_id"]

    def say(self, graph, user, thread, *texts):
        """One run. Gives the words streamed from the models."""
        messages = [{"role": "user", "content": text} for text in texts]
        options = {"input": {"messages": messages}, "context": {"user_id": user}}
        parts = list(self.client.runs.stream(thread, graph, stream_mode=["messages-tuple", "custom"], **options))
        if errors := [part.data for part in parts if part.event == "error"]:
            raise RuntimeError(errors)
        self.events = [part.data for part in parts if part.event == "custom"]
        # Where the default embedder cannot be downloaded, facts are found by keyword.
        failures = [event for event in self.events if event["kind"] == "fallback" and event["step"] != "review"]
        assert all("embedder_unavailable" in event["detail"] for event in failures)
        chunks = [part.data[0] for part in parts if part.event == "messages"]
        return [chunk["content"] for chunk in chunks if chunk["content"] and chunk["type"] != "tool"]


@contextmanager
def serving(home, auth=None):
    """On Postgres where there is one, and otherwise in the default folder: a start takes seconds."""
    with ExitStack() as stack:
        location = stack.enter_context(postgres_schema()) if POSTGRES else None
        started = Server(stack, home, location, auth)
        yield started
        assert "BlockingError" not in started.log.read_text()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture(scope="module")
def authenticated(tmp_path_factory):
    """It has no rules on who may use a thread, so that only the memory keeps the users apart."""
    with serving(tmp_path_factory.mktemp("authenticated"), AUTH) as started:
        yield started


def test_a_fact_is_recalled_in_a_second_thread_and_a_review_is_answered(server):
    first, second, curating = server.thread(), server.thread(), server.thread()
    assert server.say("assistant", "ana", first, "I live in Lisbon") == ["Very ", "well ", "then."]
    server.say("wired", "ana", second, "Where do I live? No, wait: I live in Berlin")
    assert "Lives in Lisbon" in server.prompts[-1]
    assert [event["code"] for event in server.events if event["step"] == "review"] == ["review_conflict"]
    facts = server.memory.facts("ana")
    (old,), (new,) = facts.list(), facts.list(state="pending")

    runs, context = server.client.runs, {"user_id": "ana"}
    requests = {"link": [{"from_fact": new.id, "to_fact": old.id}], "revoke": [{"source_id": first}]}
    paused = runs.wait(curating, "curation", input={"memory_facts": {"default": requests}}, context=context)
    (review,) = paused["__interrupt__"][0]["value"]["reviews"]
    assert (review["fact"]["text"], review["proposal"]) == ("Lives in Berlin", "conflict")
    runs.wait(curating, "curation", command={"resume": ["activate"]})
    assert [fact.text for fact in facts.list()] == ["Lives in Berlin"] and len(facts.links()) == 1

    # The checkpoints are ours, and go with the server's thread.
    config = {"configurable": {"thread_id": first}}
    assert server.memory.checkpointer.get(config)["channel_values"]["messages"][0].text == "I live in Lisbon"
    with pytest.raises(Exception, match=r"another user|ConflictError"):
        server.say("assistant", "bo", first, "What was said here?")
    server.client.threads.delete(first)
    assert server.memory.checkpointer.get(config) is None


def test_notes_and_compaction_work_through_the_server(server):
    thread, turns = server.thread(), [f"MARK{number}X {prose(700)}" for number in range(8)]
    server.say("wired", "cy", thread, *turns, "Note that I want the aisle seat")
    assert "committed" in [event["kind"] for event in server.events]
    copy = server.client.threads.copy(thread)["thread_id"]
    server.say("assistant", "cy", copy, "Go on")
    assert "Wants the aisle seat" in server.prompts[-1] and "MARK0X" in server.prompts[-1]
    assert len(server.prompts[-1]) < len("".join(turns)) * 0.75
    assert len(server.client.threads.get_state(copy)["values"]["messages"]) == 14
    assert server.memory.usage(thread=thread).by_purpose["agent"].reserved.model_calls == 2
    drawn = server.client.assistants.get_graph("wired", xray=True)
    assert "compact:summarise" in [node["id"] for node in drawn["nodes"]]


def test_the_store_serves_the_api_and_the_runs_and_is_erased_with_its_user(server):
    thread, api = server.thread(), server.client.store
    server.say("assistant", "di", thread, "Keep this list for me")
    api.put_item(["likes", "di"], "food", {"text": "Sardines"}, ttl=60)
    api.put_item(["likes", "ed"], "food", {"text": "Cod"})
    assert api.search_items([], query="paprika")["items"][0]["namespace"] == ["documents", thread]
    assert server.memory.store.get(("likes", "di"), "food").value == api.get_item(["likes", "di"], "food")["value"]
    assert server.memory.erase("di", everything=True).counts["store_items"] == 2
    assert api.list_namespaces()["namespaces"] == [["likes", "ed"]]


def run_as(server, user, graph, text, claim, thread=None):
    """One run, signed in as `user`, with the request's `context` or `config` in `claim`. Gives the thread's id."""
    headers = {"Authorization": f"Bearer {user}"}
    thread = thread or server.client.threads.create(headers=headers)["thread_id"]
    messages = [{"role": "user", "content": text}]
    server.client.runs.wait(thread, graph, input={"messages": messages}, headers=headers, **claim)
    return thread


def claims(user):
    """The ways in which a request can name a user."""
    return [{"context": {"user_id": user}}, {"config": {"configurable": {"user_id": user}}}]


@pytest.mark.parametrize("graph", ["assistant", "wired"])
def test_the_authenticated_user_owns_the_memory_whoever_the_request_names(authenticated, graph):
    server = authenticated
    with pytest.raises(httpx.HTTPStatusError) as refused:
        server.thread()
    assert refused.value.response.status_code == 401

    for claim in claims("bo"):
        thread = run_as(server, "ana", graph, "I live in Lisbon", claim)
        assert [fact.text for fact in server.memory.facts("ana").list()] == ["Lives in Lisbon"]
        assert not server.memory.facts("bo").list() and not server.memory.facts("bo").list(state="pending")
        run_as(server, "ana", graph, "Where do I live?", claim)
        assert "Lives in Lisbon" in server.prompts[-1]

    for claim in claims("ana"):
        run_as(server, "bo", graph, "Where do I live?", claim)
        assert "Lisbon" not in server.prompts[-1]
        sent = len(server.prompts)
        with pytest.raises(Exception, match=r"another user|ConflictError"):
            run_as(server, "bo", graph, "What was said here?", claim, thread)
        assert len(server.prompts) == sent
    run_as(server, "ana", graph, "Go on", {}, thread)
    assert "What was said here?" not in server.prompts[-1]


@pytest.mark.parametrize(("name", "cause"), [("", "No model is named"), ("openai:gpt-4o-mini", "could not be set up")])
def test_the_graphs_load_with_no_key_and_say_what_to_set(monkeypatch, folder, name, cause):
    for variable in [each for each in os.environ if each.startswith(FOREIGN)]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("LANGGRAPH_MEMORY_MODEL", name)
    monkeypatch.setenv("LANGGRAPH_MEMORY_LOCATION", folder)
    shared, *modules = (
        importlib.reload(importlib.import_module(f"graphs.{each}"))
        for each in ("shared", "curation", "assistant", "wired")
    )
    assert not Path(folder).exists()
    with shared.memory:
        for module in modules[1:]:
            with pytest.raises(RuntimeError, match=f"{cause}.*Set LANGGRAPH_MEMORY_MODEL"):
                module.graph.invoke({"messages": ["Hello"]}, context={"user_id": "u"})


async def test_the_postgres_factory_never_falls_back_on_a_folder(monkeypatch, postgres_url):
    from checkpointers.journal import postgres

    monkeypatch.setenv("LANGGRAPH_MEMORY_LOCATION", postgres_url)
    async with postgres() as saver:
        assert await saver.aget({"configurable": {"thread_id": "t"}}) is None
    monkeypatch.delenv("LANGGRAPH_MEMORY_LOCATION")
    with pytest.raises(RuntimeError, match="LANGGRAPH_MEMORY_LOCATION"):
        await postgres().__aenter__()
