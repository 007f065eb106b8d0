"""Output caps, as the providers' real request builders send them. Nothing is sent."""

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI

from langgraph_memory.budgets import cap_output, chosen_cap
from langgraph_memory.testing import ScriptedModel

AZURE = {"azure_endpoint": "http://127.0.0.1", "api_version": "2024-10-21"}


def sent(model, limit, **settings):
    payload = model._get_request_payload("Hi", **settings | cap_output(model, limit, settings).settings)
    return {key: value for key, value in payload.items() if key.startswith("max_") or key == "thinking"}


@pytest.mark.parametrize(
    ("kind", "options", "limit", "settings", "expected"),
    [
        (ChatOpenAI, {}, 100, {}, {"max_completion_tokens": 100}),
        (ChatOpenAI, {}, None, {}, {}),
        (ChatOpenAI, {}, 900_000, {}, {}),
        (ChatOpenAI, {"model": "local"}, 900_000, {}, {}),
        (ChatOpenAI, {"max_tokens": 50}, 100, {}, {"max_completion_tokens": 50}),
        (ChatOpenAI, {"max_tokens": 500}, 100, {}, {"max_completion_tokens": 100}),
        (ChatOpenAI, {}, 100, {"max_tokens": 50}, {"max_completion_tokens": 50}),
        (ChatOpenAI, {}, 100, {"max_tokens": 500}, {"max_completion_tokens": 100}),
        (ChatOpenAI, {"max_tokens": 50}, 100, {"max_completion_tokens": 500}, {"max_completion_tokens": 100}),
        (ChatOpenAI, {"use_responses_api": True}, 100, {"max_output_tokens": 500}, {"max_output_tokens": 100}),
        (ChatOpenAI, {"use_responses_api": True, "max_tokens": 500}, 3, {}, {"max_output_tokens": 16}),
        (AzureChatOpenAI, {**AZURE, "max_tokens": 500}, 100, {}, {"max_completion_tokens": 100}),
        (BaseChatOpenAI, {}, 100, {}, {"max_tokens": 100}),
    ],
)
def test_openai_gets_one_cap_that_it_accepts(kind, options, limit, settings, expected):
    assert sent(kind(**{"model": "gpt-4o", "api_key": "none", **options}), limit, **settings) == expected


@pytest.mark.parametrize(("limit", "cap"), [(9_000, 8_000), (6_000, 6_000), (9, 4_001)])
def test_anthropics_cap_stays_above_its_thinking_budget(limit, cap):
    thinking = {"type": "enabled", "budget_tokens": 4_000}
    model = ChatAnthropic(model="claude-sonnet-4-5", api_key="none", max_tokens=8_000, thinking=thinking)
    assert sent(model, limit) == {"max_tokens": cap, "thinking": thinking}


def test_a_bound_cap_is_the_users_and_a_default_is_not():
    model = ChatAnthropic(
        model="claude-sonnet-4-5", api_key="none", max_tokens=4_096, profile={"max_output_tokens": 4_096}
    )
    bound = model.bind(max_tokens=50)
    assert (chosen_cap(model), chosen_cap(bound)) == (None, 50)
    assert (cap_output(bound, 100).settings, cap_output(bound, 10).settings) == ({}, {"max_tokens": 10})
    assert chosen_cap(ChatAnthropic(model="unlisted", api_key="none", max_tokens=70)) == 70


def test_an_unknown_provider_is_sent_no_setting_that_it_might_refuse():
    assert not cap_output(ScriptedModel(), 10).is_capped
