"""Strict mocks of five providers, on the loopback interface, behind their real LangChain packages."""

from functools import partial

from tests.providers.mocks.claude import OLDER_CLAUDE, Anthropic, Bedrock
from tests.providers.mocks.gemini import Gemini
from tests.providers.mocks.ollama import Ollama
from tests.providers.mocks.openai import ChatCompletions, Responses

MOCKS = {
    "openai_chat": ChatCompletions,
    "openai_responses": Responses,
    "openai_chained": partial(Responses, use_previous_response_id=True),
    "anthropic": Anthropic,
    "anthropic_older": partial(Anthropic, model=OLDER_CLAUDE, thinking={"type": "enabled", "budget_tokens": 1_024}),
    "bedrock": Bedrock,
    "gemini": Gemini,
    "ollama": Ollama,
}
