"""`"bedrock:NAME"` gives a ChatBedrock, which sends each maker's own form of request."""

import pytest
from langchain.agents import create_agent

from langgraph_memory import Budget, JournalMiddleware
from langgraph_memory.providers import cap_output, least_output
from tests.agents import config, fetch
from tests.providers.mocks.base import Mock
from tests.providers.mocks.claude import OLDER_CLAUDE

CLAUDE, NOVA, LLAMA = f"us.anthropic.{OLDER_CLAUDE}", "amazon.nova-lite-v1:0", "meta.llama3-1-70b-instruct-v1:0"
ANSWER = '{"memory": []}'


class AnyMaker(Mock):
    def model(self, **options):
        from langchain.chat_models import init_chat_model

        keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none", "region_name": "us-east-1"}
        return init_chat_model(f"bedrock:{options.pop('name')}", endpoint_url=self.url, **keys, **options)

    def read(self, path, body):
        return []

    def write(self, path, body, reply, context):
        if not path.endswith("/converse"):
            return {"content": [{"type": "text", "text": ANSWER}], "generation": ANSWER, "stop_reason": "end_turn"}
        message = {"role": "assistant", "content": [{"text": ANSWER}]}
        usage = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
        return {"output": {"message": message}, "stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 1}}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    mock = AnyMaker()
    monkeypatch.setenv("AWS_ENDPOINT_URL", mock.url)
    yield mock
    mock.close()


def cap_in(body):
    return body.get("max_tokens") or body.get("max_gen_len") or body["inferenceConfig"]["maxTokens"]


@pytest.mark.parametrize("name", [CLAUDE, NOVA, LLAMA])
def test_a_budget_caps_the_output_and_leaves_the_users_model_as_it_was(server, open_memory, name):
    model = server.model(name=name, max_tokens=2_000)
    memory = open_memory(budgets=[Budget("small", output_tokens=300)])
    agent = create_agent(model, middleware=[JournalMiddleware(memory, window=8_000, facts=False)])
    agent.invoke({"messages": [("user", "Hello")]}, config())
    assert (cap_in(server.bodies[0]), model.max_tokens) == (300, 2_000)


def test_a_cap_passes_through_bindings_and_leaves_room_for_thinking(server):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 1_024}}
    bound = server.model(name=CLAUDE, max_tokens=4_000, model_kwargs=thinking).bind_tools([fetch])
    cap_output(bound, 500).model.invoke("Hello")
    assert (server.bodies[0]["max_tokens"], len(server.bodies[0]["tools"])) == (1_025, 1)
    assert least_output(bound) == 1_056
    assert not cap_output(server.model(name=CLAUDE), 2_000).is_capped  # that would raise the default of 1,024


@pytest.mark.parametrize(("name", "marks"), [(CLAUDE, ["cache_control"]), (NOVA, ["cachePoint"]), (LLAMA, [])])
def test_the_extraction_prompt_has_the_cache_mark_that_the_model_takes(server, open_memory, name, marks):
    open_memory(model=server.model(name=name)).facts("ana").remember("likes tea")
    assert [mark for mark in ("cache_control", "cachePoint") if mark in str(server.bodies[0])] == marks
