"""AgentMemory: opens the parts and holds them together."""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables.config import ensure_config
from langgraph.checkpoint.serde.base import SerializerProtocol

from langgraph_memory import metrics
from langgraph_memory.budgets import Accounts, Budget, Ledger, SideModel, Usage
from langgraph_memory.budgets.totals import key_operations
from langgraph_memory.checkpoint import JournalSaver
from langgraph_memory.checkpoint.encrypting import encrypt_checkpoints
from langgraph_memory.concurrency.background import Background
from langgraph_memory.concurrency.twins import Closing, twin
from langgraph_memory.context.history import positions
from langgraph_memory.context.history.reader import History
from langgraph_memory.context.prompt.status import Status, status_of
from langgraph_memory.dates.clock import Clock
from langgraph_memory.db.database import Database, Location
from langgraph_memory.db.encryption.locking import Encryption, find_cipher
from langgraph_memory.erasure import retention
from langgraph_memory.erasure.eraser import Eraser
from langgraph_memory.erasure.export import export_user
from langgraph_memory.erasure.report import ErasureReport
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import ExtractionPolicy, Fact, Facts, IndexReport, Journal, Page, Source
from langgraph_memory.ids import check_id
from langgraph_memory.index import choose_backends
from langgraph_memory.index.patience import Patience
from langgraph_memory.insight import directory
from langgraph_memory.insight.backlog import Backlog
from langgraph_memory.insight.directory import PendingFact
from langgraph_memory.insight.explanation import Explanation, explain
from langgraph_memory.parts import Parts
from langgraph_memory.store import store_on
from langgraph_memory.store.api import repair as repair_store


class AgentMemory(Closing):
    """Facts, history, checkpoints and budgets in one folder or Postgres database. Thread-safe; opens on first use.

    Args:
        location: A folder, or a `postgresql://` URL.
        model: A chat model, or `"provider:name"`, that extracts and reviews facts and writes summaries. Without one,
            the user's turns are stored word for word and summaries are extractive.
        embeddings: In place of the local MiniLM model.
        mem0: Your own `mem0.Memory`, whose store, embedder and LLM are then used.
        budgets: Stored by name, so they also bind processes that do not pass them.
        serde: The checkpointer's serializer. With an `EncryptedSerializer`, all stored text is encrypted.
        qdrant_url: A Qdrant server for the vectors.
        extraction: How facts are extracted from the user's messages, and reviewed.
        reranker: A LangChain document compressor or cross-encoder, which reorders the candidates of a search.
        embedding_timeout: The seconds to wait for the embedder: for a query and for a batch, or one number for both.
            A reranker and a search of a Qdrant server or Mem0's store get the query's seconds; a write, the batch's.
        clock: A function that returns an aware `datetime`, in place of the real time. It is for tests and replays.
            Budgets and leases keep the real time. Where no time zone is named, the clock's own applies.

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
        extraction: ExtractionPolicy | None = None,
        reranker: Any = None,
        embedding_timeout: float | tuple[float, float] = (3, 60),
        clock: Clock | None = None,
    ) -> None:
        db, background = Database(location, _choose_encryption(serde)), Background()
        if not (clock is None or callable(clock)):
            raise InvalidInputError("invalid_argument", "clock is a function that returns an aware datetime.")
        db.clock = clock
        ledger = Accounts(db, budgets)
        side = None if model is None else SideModel(ledger, model)
        backends = choose_backends(db, ledger, model=side, embeddings=embeddings, mem0=mem0, qdrant_url=qdrant_url)
        backends.embedder.patience = Patience(embedding_timeout)
        journal = Journal(db, ledger, backends, background, extraction, reranker)
        self.checkpointer = JournalSaver(db, serde=serde)
        self.checkpointer.ledger = Ledger(ledger)
        self._parts = Parts(db, ledger, side, journal, background, Eraser(db, journal, self.checkpointer.serde))
        self.store = store_on(db, backends, self._parts.current_scope)
        db.on_open.append(self._parts.eraser.resume)
        db.on_open.append(partial(metrics.watch_backlog, Backlog(db)))

    def __repr__(self) -> str:
        return f"AgentMemory({self._parts.db.backend.label!r})"

    def facts(self, user: str, project: str = "default", agent: str | None = None) -> Facts:
        """The facts of one scope."""
        return self._parts.journal.facts(user, project, agent)

    def current_facts(self) -> Facts:
        """Inside a node or a tool, the facts that the graph's memory nodes or middleware use for this run."""
        config = ensure_config()
        return self._parts.facts(self._parts.current_scope(config), self._parts.current_zone(config))

    def users(self, *, limit: int = 100, after: str | None = None) -> Page[str]:
        """The ids of the users who have facts, threads or store items. Pass a page's `next` as `after` for more.

        A user who has only store items is listed if one of their runs wrote under a namespace that contains their id.
        """
        return directory.users(self._parts.db, limit, after)

    def threads(self, user: str, *, limit: int = 100, after: str | None = None) -> Page[str]:
        """The ids of a user's threads, oldest first."""
        return directory.threads_of(self._parts.db, check_id(user, "user id"), limit, after)

    def pending(self, *, limit: int = 100, after: str | None = None) -> Page[PendingFact]:
        """The review queue across users: each pending fact, with its `user`, `project` and `agent`."""
        return directory.pending(self._parts.db, limit, after)

    def history(self, thread_id: str, agent: str | None = None) -> History:
        """Every message of a thread, to list, search and read. `agent` picks a sub-agent's."""
        return History(self._parts.db, check_id(thread_id, "thread id"), agent, self._parts.journal.receipts)

    def status(self, thread_id: str, agent: str | None = None) -> Status:
        """The sizes, notes, summaries and budgets of a thread, as of its latest prompt."""
        return status_of(self._parts.db, self._parts.ledger, check_id(thread_id, "thread id"), agent)

    def explain(self, thread_id: str, message_id: str | None = None, *, agent: str | None = None) -> Explanation:
        """What memory supplied for a reply, or for the thread's latest, and the best candidates that it left out."""
        return explain(self._parts.db, self._parts.journal, check_id(thread_id, "thread id"), message_id, agent)

    def request_stop(self, thread_id: str) -> bool:
        """Stop the thread's running turn before its next tool or model call, from any process. False if none runs."""
        name = check_id(thread_id, "thread id")
        return self._parts.db.write(lambda tx: positions.request_stop(tx, name))

    def usage(self, user: str | None = None, thread: str | None = None) -> Usage:
        """What a thread, a user or everyone has spent, by purpose, with the budgets that apply."""
        return self.checkpointer.ledger.usage(user, thread)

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

        A turn's erasure also takes a later reply that repeats an erased fact word for word, and a deepagents file or
        to-do that the turn wrote, unless it has changed since. Where `text` is part of a name or an id, that is mostly
        left and reported, since other rows are found by it. Under 8 characters, it is not sought in generated ids.

        Args:
            fact: Every version of it, and the turns that it came from.
            source: The same for all of its facts. The source is revoked too.
            thread: That conversation, and the facts that rest on it alone.
            text: A literal, wherever it stands in the user's data. A message or fact that holds it goes whole.
            everything: All of that user, in every project.
            dry_run: Change nothing, and report what would go.
        """
        selector = Selector.of(fact, source, thread, text, everything)
        return self._parts.eraser.erase(check_id(user, "user id"), selector, dry_run=dry_run)

    def purge(
        self,
        *,
        older_than: timedelta,
        user: str | None = None,
        dry_run: bool = False,
        progress: Callable[[int, int], object] | None = None,
    ) -> ErasureReport:
        """Erase idle threads, the facts that rest on them alone, and expired facts and store items. Pinned facts stay.

        It works in short transactions beside live traffic. If it is interrupted, call it again. A thread that gets a
        turn meanwhile stays, as does one whose checkpoints this serde cannot read. Threads with no user go too, unless
        `user` is given. The facts of a deleted thread go once the newest is `older_than` old, and an unpinned fact of a
        purged thread once it has been unchanged for that long. A dry run can count an operation or a tool result twice.

        Args:
            older_than: How long a thread must have gone without a new message or checkpoint.
            user: Only this user's data. By default, everyone's.
            dry_run: Change nothing, and report what would go.
            progress: Called with the number of threads and facts looked at so far, and their total.
        """
        return retention.purge(self._parts.eraser, older_than, user, dry_run=dry_run, progress=progress)

    def export(self, user: str) -> Iterator[str]:
        """All that is held on a user, as lines of JSON: `file.writelines(memory.export(user))`.

        Every version of a fact and every branch of a thread is included. A value that several checkpoints share is
        given once, where it first appears.
        """
        return export_user(self._parts.db, self._parts.ledger, self.checkpointer.serde, check_id(user, "user id"))

    def reconcile(self, *, repair: bool = True) -> IndexReport:
        """Finish whatever was interrupted, and check the index against the journal."""
        if repair:
            self._parts.eraser.finish()
        report = self._parts.journal.reconcile(repair=repair)
        if repair:
            repair_store(self.store)
        return report

    def reindex(self, *, progress: Callable[[int, int], object] | None = None) -> int:
        """Rebuild the vector index of the facts, then the store's. For each, `progress` gets (done, total)."""
        return self._parts.journal.reindex(progress=progress) + self.store.reindex(progress=progress)

    def drain(self, timeout: float | None = None) -> bool:
        """Wait for background work. False if some is still running after `timeout` seconds."""
        return self._parts.journal.drain(timeout)

    def close(self) -> None:
        """Wait for background work, and let go of the files and connections. Using it again opens it again."""
        self._parts.journal.close()
        self._parts.ledger.store_pending()
        if self._parts.db.is_open:
            self._parts.eraser.finish()
        self.store.close()
        self._parts.db.close()

    aexplain = twin(explain)
    ausers = twin(users)
    athreads = twin(threads)
    apending = twin(pending)
    astatus = twin(status)
    arequest_stop = twin(request_stop)
    aerase = twin(erase)
    apurge = twin(purge)
    ausage = twin(usage)
    areconcile = twin(reconcile)
    areindex = twin(reindex)
    adrain = twin(drain)


def _choose_encryption(serde: SerializerProtocol | None) -> Encryption:
    cipher = find_cipher(serde)
    return Encryption(cipher, [partial(encrypt_checkpoints, cipher), key_operations] if cipher else [])


def parts_of(memory: AgentMemory) -> Parts:
    """The way in for the package's upper layers, such as the graph nodes and the command line."""
    if not isinstance(memory, AgentMemory):
        raise InvalidInputError("invalid_option", f"Pass an AgentMemory first; got {type(memory).__name__}.")
    return memory._parts
