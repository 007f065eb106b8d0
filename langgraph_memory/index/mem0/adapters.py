"""The embedder and the LLM of a user's Mem0 client, in the interfaces that the rest of the package uses."""

from dataclasses import dataclass
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.messages import convert_to_messages

from langgraph_memory.budgets import Accounts, Payer, estimate
from langgraph_memory.errors import ProviderError, describe
from langgraph_memory.index.models import prompt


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
    """A client's LLM as a `Model`. Mem0's LLMs report no usage, so each call stays charged at its estimate."""

    ledger: Accounts
    client: Any

    def ask(self, purpose: str, system: str, request: str, payer: Payer) -> str:
        messages = prompt(system, request)
        self.ledger.reserve(payer, purpose, estimate(convert_to_messages(messages)))
        try:
            reply = self.client.llm.generate_response(messages=messages, response_format={"type": "json_object"})
        except Exception as error:
            raise ProviderError(
                "model_failed", f"Mem0's LLM failed in {purpose} ({describe(error)}). Check it, and try again."
            ) from error
        if isinstance(reply, list):
            return "".join(block if isinstance(block, str) else block.get("text", "") for block in reply)
        return reply if isinstance(reply, str) else ""
