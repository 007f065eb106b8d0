"""MemoryRetriever: a user's facts as LangChain documents."""

from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables.config import ensure_config
from pydantic import Field, InstanceOf

from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.facts import Facts, Hit
from langgraph_memory.facts.api import address_of, checked_query
from langgraph_memory.graph.binding import Binding
from langgraph_memory.masking import mask_fact, masking
from langgraph_memory.memory import AgentMemory, parts_of
from langgraph_memory.parts import calling_rule


class MemoryRetriever(BaseRetriever):
    """Searches one scope's usable facts. Without `user`, it is that of the graph run that calls it.

    A document's metadata has the fact's own, and `id`, `source`, `revision`, `score`, `relevant`, `receipt`,
    `valid_from` and `degraded`. If the fact's own has one of those keys, it keeps its value, and ours is given with
    `memory_` in front, as in `memory_source`. `invoke` also takes `k`, `filters` and `as_of`.

    The facts of `shared` scopes are ranked together with the user's own, and have `shared` set to True.
    """

    memory: AgentMemory
    user: str | None = None
    project: str = "default"
    agent: str | None = None
    k: int = 4
    shared: list[InstanceOf[Facts]] = Field(default_factory=list)
    filters: dict[str, Any] | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        facts = (
            self.memory.current_facts() if self.user is None else self.memory.facts(self.user, self.project, self.agent)
        )
        filters = {**options.get("filters", {}), **(self.filters or {})}
        journal = parts_of(self.memory).journal
        asked = checked_query(query, options.get("k", self.k), filters or None, options.get("as_of"))
        caller = _find_calling_agent(self.memory)
        own = None if caller and _is_turned_off(caller, address_of(facts).user) else address_of(facts)
        if own is None and not self.shared:
            return []
        with masking(caller.redact) if caller else journal.embedder.redactors.applying():
            hits = journal.search(own, [*map(journal.receipts_of, self.shared)], asked)
            journal.note_read(facts, hits)
            documents = [_document(hit, hits.degraded) for hit in hits]
        return [document for document in documents if document.page_content]  # It is empty if `redact` raised.

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return await off_loop(self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options)


def _find_calling_agent(memory: AgentMemory) -> Binding | None:
    """The agent on this memory whose tool is running."""
    rule = calling_rule.get()
    agents = list(parts_of(memory).options)
    return next((agent for agent in agents if isinstance(agent, Binding) and agent.rule is rule), None)


def _is_turned_off(agent: Binding, user: str | None) -> bool:
    """Whether the agent's `facts` function keeps this user's facts from the run."""
    config = ensure_config()
    if not callable(agent.options.facts) or agent.options_for(config).facts:
        return False
    return agent.scope(config).user == user


def _document(hit: Hit, degraded: bool) -> Document:
    fact = hit.fact
    ours = {
        "id": fact.id,
        "source": fact.source and fact.source.id,
        "revision": fact.source and fact.source.revision,
        "score": hit.score,
        "relevant": hit.relevant,
        "receipt": hit.receipt,
        "valid_from": fact.valid_from.isoformat(),
        "degraded": degraded,
        **({"shared": True} if "scope" in hit.receipt else {}),
    }
    metadata: dict[str, Any] = dict(fact.metadata)
    for name, value in ours.items():
        key = name
        while key in metadata:
            key = f"memory_{key}"
        metadata[key] = value
    is_added = not (fact.inferred or fact.message_ids)
    return Document(mask_fact(fact.text, is_added=is_added), id=fact.id, metadata=metadata)
