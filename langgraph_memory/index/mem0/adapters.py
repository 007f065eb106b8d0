"""The embedder and the LLM of a user's Mem0 client, in the interfaces that the rest of the package uses."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, convert_to_messages

from langgraph_memory.budgets import Accounts, Model, Payer, estimate
from langgraph_memory.concurrency import waiting
from langgraph_memory.errors import ProviderError, describe
from langgraph_memory.providers import read_reply, valid_unicode


@dataclass(frozen=True)
class Mem0Embeddings(Embeddings):
    """A client's embedder as LangChain `Embeddings`."""

    client: Any

    def embed_documents(self, texts: list[str]) -> Any:
        return self.client.embedding_model.embed_batch(texts, "add")

    def embed_query(self, text: str) -> Any:
        return self.client.embedding_model.embed(text, "search")


@dataclass(frozen=True, slots=True)
class Mem0Model:
    """A client's LLM. Mem0's LLMs report no window and no usage, so each call stays charged at its estimate."""

    ledger: Accounts
    client: Any
    window: None = None

    def ask(self, purpose: str, system: str, request: str, payer: Payer, timeout: float) -> str:
        """Make one call, charge it to `payer` under `purpose`, and give the text of the reply."""
        messages = [
            {"role": role, "content": valid_unicode(text)} for role, text in (("system", system), ("user", request))
        ]
        named = getattr(getattr(self.client.llm, "config", None), "model", None)  # a name, or a LangChain model
        provider = self.client.config.llm.provider
        model = Model.named(provider, named) if isinstance(named, str | None) else Model.of(named)
        self.ledger.reserve(payer, purpose, estimate(convert_to_messages(messages)), model=model)
        send = partial(self.client.llm.generate_response, messages=messages, response_format={"type": "json_object"})
        try:
            reply = waiting.within(timeout, send)
        except Exception as error:
            raise ProviderError(
                "model_timeout" if isinstance(error, TimeoutError) else "model_failed",
                f"Mem0's LLM failed in {purpose} ({describe(error)}). Check it, and try again.",
            ) from error
        return read_reply(AIMessage(reply if isinstance(reply, str | list) else ""))
