"""Mem0's fixed prompt, as the providers' own packages would send it."""

import pytest
from langchain.chat_models import init_chat_model
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_aws.chat_models.bedrock_converse import _messages_to_bedrock
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import ConfigurableField

from langgraph_memory.budgets import Model
from langgraph_memory.providers import window_of

KEYS = {"region_name": "us-east-1", "aws_access_key_id": "test", "aws_secret_access_key": "test"}


@pytest.fixture
def sent_to(folder, open_at, monkeypatch):
    """Gives the messages of an extraction call to a model, whose request is never sent."""

    def sent_to(model, wrap=lambda model: model):
        prompts = []

        def generate(self, messages, *args, **kwargs):
            prompts.append(messages)
            return ChatResult(generations=[ChatGeneration(message=AIMessage('{"memory": []}'))])

        monkeypatch.setattr(type(model), "_generate", generate)
        open_at(folder, model=wrap(model)).facts("ana").remember("likes tea")
        return prompts[0]

    return sent_to


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: model.with_retry(),
        lambda model: model.bind(stop=["END"]).with_retry().with_fallbacks([model]),
        lambda model: model.configurable_fields(temperature=ConfigurableField("temperature")),
        lambda model: init_chat_model(f"anthropic:{model.model}", api_key="test", configurable_fields=["model"]),
    ],
)
def test_anthropic_is_asked_to_cache_the_system_prompt_through_any_wrapper(sent_to, wrap):
    model = ChatAnthropic(model="claude-haiku-4-5", api_key="test")
    (system,) = model._get_request_payload(sent_to(model, wrap))["system"]
    assert (Model.of(wrap(model)), window_of(wrap(model))) == (Model.of(model), 200_000)
    assert system["cache_control"] == {"type": "ephemeral"} and "likes tea" not in system["text"]


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 1),
        ("amazon.nova-lite-v1:0", 1),
        ("anthropic.claude-3-haiku-20240307-v1:0", 0),
        ("meta.llama3-1-70b-instruct-v1:0", 0),
    ],
)
def test_bedrock_gets_a_cache_point_only_for_a_model_that_has_a_cache(sent_to, name, marks):
    model = ChatBedrockConverse(model=name, client=object(), bedrock_client=object(), **KEYS)
    _, system = _messages_to_bedrock(sent_to(model))
    assert system[1:] == [{"cachePoint": {"type": "default"}}] * marks
