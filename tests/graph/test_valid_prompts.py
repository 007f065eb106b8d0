"""Whatever a thread holds, each prompt fits, is valid, has the request, and loses no original."""

import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_memory import AgentMemory, Budget, CompactionPolicy, JournalMiddleware
from langgraph_memory.context.messages import text_of
from langgraph_memory.testing import ScriptedModel
from langgraph_memory.tokens import count_message, count_messages, count_text
from tests.agents import Agent, config, fetch, prose, repeat_markers
from tests.conftest import THOROUGH

USAGE = ("input_tokens", "output_tokens", "prompt_tokens", "completion_tokens", "total_tokens")
texts = st.builds(
    lambda unit, times: unit * times,
    st.sampled_from(["word ", "中文", '{"a": 12}', "</memory_summary>", "\0😀", " "]),
    st.sampled_from([0, 1, 30, 300, 3_000]),
)
call_ids = st.sampled_from(["a", "b", "c"])
arguments = st.one_of(texts.map(lambda text: {"text": text}), st.just({f"key{n}": [n] * 9 for n in range(400)}))
tool_calls = st.lists(st.fixed_dictionaries({"id": call_ids, "name": st.just("fetch"), "args": arguments}), max_size=3)
replies = st.builds(lambda text, made: AIMessage(text, tool_calls=made), texts, tool_calls)
exchanges = st.builds(
    lambda reply, text: [reply, *(ToolMessage(text, tool_call_id=each["id"]) for each in reply.tool_calls)],
    replies,
    texts,
)
strays = st.one_of(
    replies, texts.map(SystemMessage), st.builds(lambda text, id_: ToolMessage(text, tool_call_id=id_), texts, call_ids)
).map(lambda message: [message])
turns = st.lists(
    st.tuples(texts, st.lists(st.one_of(exchanges, exchanges, strays), max_size=5)), min_size=1, max_size=7
)
summarisers = st.sampled_from(
    [None, repeat_markers, [RuntimeError()], [""], [prose(9_000)], ["Fine", RuntimeError(), "Fine"]]
)


@settings(max_examples=30 if THOROUGH else 12, phases=[Phase.generate])
@given(turns, summarisers, st.sampled_from([3_000, 8_000]), st.booleans())
def test_generated_transcripts(transcript, summariser, window, evict):
    with (
        tempfile.TemporaryDirectory() as folder,
        AgentMemory(folder, model=summariser and ScriptedModel(summariser)) as memory,
    ):
        policy = CompactionPolicy(evict=evict)
        agent, originals = (
            Agent(memory, window=window, facts=False, checkpointer=InMemorySaver(), compaction=policy),
            [],
        )
        for number, (text, groups) in enumerate(transcript):
            added = [HumanMessage(f"R{number}Q {text}"), *(each for group in groups for each in group)]
            added = [each.model_copy(update={"id": f"m{number}-{at}"}) for at, each in enumerate(added)]
            originals += added
            agent.graph.invoke({"messages": added}, config())
            prompt = agent.prompts[-1]
            assert count_messages(prompt) + memory.status("t").parts["tools"] <= window * 4 // 5
            assert any(each.id == added[0].id and f"R{number}Q" in each.text for each in prompt)
        history = memory.history("t")
        assert [history.read(each.id).text for each in originals] == list(map(text_of, originals))


def test_counts_cover_scripts_images_files_and_arguments():
    assert count_text("中" * 1_000) >= 1_000
    assert count_message(HumanMessage([{"type": "image", "base64": "A" * 400_000, "mime_type": "image/png"}])) < 2_000
    assert (
        2_000
        < count_message(HumanMessage([{"type": "file", "base64": "A" * 400_000, "mime_type": "application/pdf"}]))
        < 20_000
    )
    assert count_message(AIMessage("", tool_calls=[{"id": "a", "name": "f", "args": {"text": prose(500)}}])) > 500


def test_a_file_too_large_is_named_and_an_image_that_fits_stays(memory):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    file = {"type": "file", "base64": "A" * 4_000_000, "mime_type": "application/pdf"}
    agent = Agent(memory, facts=False, checkpointer=None)
    agent.say(HumanMessage([{"type": "text", "text": "Compare"}, image, file]))
    assert agent.prompts[-1][-1].content == [image, {"type": "text", "text": "Compare\n[file too large to show]"}]


@pytest.fixture
def provider():
    """Answers as OpenAI or Anthropic by path, and keeps the bodies that it was sent."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = {"id": f"r{len(bodies)}", "model": "m", "role": "assistant", "type": "message"}
            reply |= {"content": [{"type": "text", "text": "OK"}], "usage": dict.fromkeys(USAGE, 1)}
            reply |= {
                "choices": [{"index": 0, "message": {"role": "assistant", "content": "OK"}, "finish_reason": "stop"}]
            }
            body = json.dumps(reply).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def run_awkward_thread(memory, model, thinking=()):
    """Repeated ids, dangling and malformed calls, orphans, long arguments and late system messages."""

    older = {"model_name": "claude-haiku-4-5"}  # its calls must keep their thinking

    def asks(*ids, words=5):
        made = [{"id": id_, "name": "fetch", "args": {"label": prose(words)}} for id_ in ids]
        blocks = [{"type": "tool_use", "id": each["id"], "name": "fetch", "input": each["args"]} for each in made]
        return AIMessage([*thinking, *blocks] if thinking else "", tool_calls=made, response_metadata=older)

    middleware = JournalMiddleware(memory, window=8_000, facts=False)
    agent = create_agent(
        model, [fetch], system_prompt="Be brief.", middleware=[middleware], checkpointer=InMemorySaver()
    )
    for number in range(9):
        work = [
            each
            for _ in range(2 + 8 * (number == 8))
            for each in (asks("same", words=300), ToolMessage(prose(400), tool_call_id="same"))
        ]
        odd = [
            asks("dangling", "b"),
            SystemMessage("Late"),
            ToolMessage("late", tool_call_id="b"),
            ToolMessage("?", tool_call_id="orphan"),
        ]
        agent.invoke({"messages": [HumanMessage(prose(900 if number > 3 else 5)), *odd, *work]}, config())
    assert memory.status("t").parts["progress"] and memory.status("t").parts["summaries"]


def test_openais_request_builder(open_memory, provider):
    url, bodies = provider
    memory = open_memory(budgets=[Budget("output", output_tokens=500)])
    run_awkward_thread(memory, ChatOpenAI(model="m", base_url=url, api_key="none", max_retries=0))
    for body in bodies:
        assert body["max_completion_tokens"] <= 500 and len(body["tools"]) == 9
        assert [each["role"] for each in body["messages"]].count("system") == 1 and body["messages"][0][
            "role"
        ] == "system"
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                waiting.remove(message["tool_call_id"])
            else:
                assert not waiting
                waiting = [each["id"] for each in message.get("tool_calls", ())]
        assert not waiting


def test_anthropics_request_builder(memory, provider):
    url, bodies = provider
    thinking = {"type": "thinking", "thinking": prose(40), "signature": "signed"}
    run_awkward_thread(memory, ChatAnthropic(model="m", base_url=url, api_key="none", max_retries=0), [thinking])

    def blocks(message, kind):
        return [each for each in message["content"] if isinstance(each, dict) and each["type"] == kind]

    for body in bodies:
        messages, ids = body["messages"], []
        assert body["system"] == "Be brief." and messages[0]["role"] == messages[-1]["role"] == "user"
        for before, after in pairwise(messages):
            used = [each["id"] for each in blocks(before, "tool_use")]
            assert before["role"] != after["role"] and after["content"]
            assert used == [each["tool_use_id"] for each in blocks(after, "tool_result")]
            assert not used or (before["content"][0] == thinking and after["content"][0]["type"] == "tool_result")
            ids += used
        assert ids and len(set(ids)) == len(ids)
    assert "history_read id=" in json.dumps(bodies)
