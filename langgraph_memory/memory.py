"""AgentMemory: opens the parts and holds them together."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Self

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables.config import ensure_config
from langgraph.checkpoint.serde.base import SerializerProtocol

from langgraph_memory.budgets import Budget, Ledger, SideModel, Usage
from langgraph_memory.checkpoint import JournalSaver
from langgraph_memory.context import lanes
from langgraph_memory.context.history import History
from langgraph_memory.context.status import Status, status_of
from langgraph_memory.db import threads
from langgraph_memory.db.database import Database, Location
from langgraph_memory.erasure import transfer
from langgraph_memory.erasure.eraser import Eraser
from langgraph_memory.erasure.report import ErasureReport
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.facts import Fact, Facts, IndexReport, Journal, Source
from langgraph_memory.identity import missing_user, named_user
from langgraph_memory.ids import check_id
from langgraph_memory.jobs import Jobs
from langgraph_memory.twins import twin

scoped_facts: ContextVar[Callable[[], Facts] | None] = ContextVar("langgraph_memory_facts", default=None)
"""Set around a tool call by the agent that makes it, whose options may name the scope."""


class AgentMemory:
    """Facts, history, checkpoints and budgets in one folder or Postgres database. Thread-safe; opens on first use.

    Args:
        location: A folder, or a `postgresql://` URL.
        model: A chat model, or `"provider:name"`, that extracts and reviews facts and writes summaries. Without one,
            the user's turns are stored word for word and summaries are extractive.
        embeddings: In place of the local MiniLM model.
        mem0: Your own `mem0.Memory`, whose store, embedder and LLM are then used.
        budgets: Stored by name, so they also bind processes that do not pass them.
        serde: The checkpointer's serializer.
        qdrant_url: A Qdrant server for the vectors.

    Example:
        `create_agent(model, middleware=[JournalMiddleware(memory)], checkpointer=memory.checkpointer)`
    """

    def __init__(
        self,
        location: Location = ".memory",
        *,
        model: BaseChatModel | str | None = None,
        embeddings: Embeddings | None = None,
        mem0: Any = None,
        budgets: Iterable[Budget] = (),
        serde: SerializerProtocol | None = None,
        qdrant_url: str | None = None,
    ) -> None:
        self._db = Database(location)
        self._ledger = Ledger(self._db, budgets)
        self._model = None if model is None else SideModel(self._ledger, model)
        self._journal = Journal(
            self._db, self._ledger, model=self._model, embeddings=embeddings, mem0=mem0, qdrant_url=qdrant_url
        )
        self._jobs = Jobs()
        self.checkpointer = JournalSaver(self._db, serde=serde)
        self.checkpointer.ledger = self._ledger
        self._eraser = Eraser(self._db, self._journal, self.checkpointer.serde)
        self._db.on_open.append(self._eraser.resume)

    def __repr__(self) -> str:
        return f"AgentMemory({self._db.backend.label!r})"

    def facts(self, user: str, project: str = "default", agent: str | None = None) -> Facts:
        """The facts of one scope."""
        return self._journal.facts(user, project, agent)

    def current_facts(self) -> Facts:
        """Inside a node or a tool, the facts of the user whose run it is."""
        if scoped := scoped_facts.get():
            return scoped()
        config = ensure_config()
        user, name = named_user(config), config["configurable"].get("thread_id")
        name = None if name is None else str(name)
        thread = self._db.read(lambda tx: threads.find(tx, name)) if name else None
        if thread and thread.user_id:
            threads.check_user(thread, user)
            user = thread.user_id
        if user is None:
            raise missing_user()
        return self._journal.facts(user, (thread and thread.project) or "default", thread=name)

    def history(self, thread_id: str, agent: str | None = None) -> History:
        """Every message of a thread, to list, search and read. `agent` picks a sub-agent's."""
        return History(self._db, check_id(thread_id, "thread id"), agent, self.facts)

    def status(self, thread_id: str, agent: str | None = None) -> Status:
        """The sizes, notes, summaries and budgets of a thread, as of its latest prompt."""
        return status_of(self._db, self._ledger, check_id(thread_id, "thread id"), agent)

    def request_stop(self, thread_id: str) -> bool:
        """Stop the thread's running turn before its next tool or model call, from any process. False if none runs."""
        name = check_id(thread_id, "thread id")
        return self._db.write(lambda tx: lanes.request_stop(tx, name))

    def usage(self, user: str | None = None, thread: str | None = None) -> Usage:
        """What a thread, a user or everyone has spent, by purpose, with the budgets that apply."""
        return self._ledger.usage(user, thread)

    def erase(
        self,
        user: str,
        *,
        fact: Fact | str | None = None,
        source: Source | str | None = None,
        thread: str | None = None,
        text: str | None = None,
        everything: bool = False,
        dry_run: bool = False,
    ) -> ErasureReport:
        """Remove the bytes, from facts, history, summaries, notes, checkpoints and the index. Give one selector.

        Args:
            fact: Every version of it, and the turns that it came from.
            source: The same for all of its facts. The source is revoked too.
            thread: That conversation, and the facts that rest on it alone.
            text: A literal, wherever it stands in the user's data. A message or fact that holds it goes whole.
            everything: All of that user, in every project.
            dry_run: Change nothing, and report what would go.
        """
        selector = Selector.of(fact, source, thread, text, everything)
        return self._eraser.erase(check_id(user, "user id"), selector, dry_run=dry_run)

    def export(self, user: str) -> Iterator[str]:
        """All that is held on a user, as lines of JSON: `file.writelines(memory.export(user))`."""
        return transfer.export(self._db, self._ledger, self.checkpointer.serde, check_id(user, "user id"))

    def _restore(self, records: Sequence[Mapping[str, Any]], user: str | None = None) -> dict[str, int]:
        return transfer.restore(self._db, records, user)

    def reconcile(self, *, repair: bool = True) -> IndexReport:
        """Finish whatever was interrupted, and check the index against the journal."""
        if repair:
            self._eraser.finish()
        return self._journal.reconcile(repair=repair)

    def reindex(self, *, progress: Callable[[int, int], object] | None = None) -> int:
        """Rebuild the vector index from the journal. `progress` is called with the facts done and their total."""
        return self._journal.reindex(progress=progress)

    def drain(self, timeout: float | None = None) -> bool:
        """Wait for background work. False if some is still running after `timeout` seconds."""
        began = time.monotonic()
        done = self._jobs.drain(timeout)
        left = None if timeout is None else max(timeout - (time.monotonic() - began), 0)
        return self._journal.drain(left) and done

    def close(self) -> None:
        """Wait for background work, and let go of the files and connections. Using it again opens it again."""
        self._jobs.drain()
        self._journal.close()
        self._ledger._store_pending()
        if self._db.is_open:
            self._eraser.finish()
        self._db.close()

    astatus = twin(status)
    arequest_stop = twin(request_stop)
    aerase = twin(erase)
    ausage = twin(usage)
    areconcile = twin(reconcile)
    areindex = twin(reindex)
    adrain = twin(drain)
    aclose = twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
