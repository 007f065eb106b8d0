"""Indexing the assistant's replies, so that the user's other threads can recall them.

Only replies to captured turns are indexed. A capture indexes those of its own turns. Turns that were migrated or
imported are found through the facts that cite them, a batch at a time.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import Row, and_, bindparam, exists, func, select

from langgraph_memory.concurrency.background import report
from langgraph_memory.context.history import positions
from langgraph_memory.context.session import Session
from langgraph_memory.db import Tx, batches, threads
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.facts import wordings
from langgraph_memory.db.schema.history import messages
from langgraph_memory.db.schema.recall import progress
from langgraph_memory.db.schema.recall import replies as indexed
from langgraph_memory.errors import StorageError
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.facts.storage import labels
from langgraph_memory.facts.storage.transaction import FIND, KEYED, ScopeKey, ScopeTx
from langgraph_memory.providers import speech
from langgraph_memory.recall.values import Sources
from langgraph_memory.search import keywords, replies
from langgraph_memory.search.postings import Terms

BATCH = 200
_CHARS = 20_000  # of a reply; the rest is not indexed
_FEWEST_WORDS = 3  # that are not common

_W, _M = wordings.c, messages.c
_AFTER = func.coalesce(select(progress.c.answered).where(progress.c.scope == KEYED).scalar_subquery(), 0)
_CITED = (
    select(_W.doc, _W.source, _W.revision)
    .where(_W.scope == KEYED, _W.doc > _AFTER, _W.spoken | _W.inferred, _W.revision != "", ~_W.revoked)
    .order_by(_W.doc)
    .limit(BATCH)
)
_NEW = select(_M.seq, _M.body, _M.shown).where(
    _M.thread == threads.NAMED,
    _M.origin.is_(None),
    _M.turn.in_(bindparam("turns", expanding=True)),
    _M.role == "assistant",
    ~exists().where(and_(indexed.c.thread == _M.thread, indexed.c.seq == _M.seq)),
)


def is_behind(scope: ScopeTx) -> bool:
    return scope.answered < scope.docs


def index_replies(session: Session, sources: Sources, turns: Collection[str]) -> None:
    """Index the replies to these turns of the session's thread, which were just captured. A failure is an event."""
    try:
        if sources.own:
            catch_up(sources.own, session.branch.thread.name, turns)
    except StorageError as error:
        report("capture", error, "Other threads may not recall this reply.")


def catch_up(own: Receipts, thread: str | None = None, turns: Collection[str] = ()) -> None:
    """Index the replies to these captured turns of `thread`, and to a batch of any that facts cite and are new."""

    def find(tx: Tx) -> tuple[ScopeTx, int, dict[tuple[int, int], bytes]]:
        scope, cited = _progress(tx, own.address)
        wanted = defaultdict(set, {thread: set(turns)} if thread and turns else {})
        for row in cited:
            wanted[row.source].add(row.revision)
        # Threads are locked in order and before the scope, as an erasure locks them.
        asked = [_ask_unindexed(tx, own.address, name, wanted[name], name == thread) for name in sorted(wanted)]
        bodies = {place: body for answer in asked for place, body in answer().items()}
        return scope, cited[-1].doc if len(cited) == BATCH else scope.docs, bodies

    prepared = {body: _prepare_stored(body) for body in own.services.db.read(find)[2].values()}

    def work(tx: Tx) -> None:
        scope, reached, bodies = find(tx)  # again, under the threads' locks, since an erasure may have come between
        found = {place: prepared[body] if body in prepared else _prepare_stored(body) for place, body in bodies.items()}
        if telling := {place: terms for place, terms in found.items() if terms}:
            acquired = ScopeTx.acquiring(tx, own.address)
            add = replies.ask_to_add(tx, own.address.key)
            add(acquired().id, telling)
        if is_behind(scope):
            labels.note_answered(tx, scope.id, reached)

    own.services.db.write(work, synced=False)


def _progress(tx: Tx, address: ScopeKey) -> tuple[ScopeTx, Sequence[Row[Any]]]:
    """Read a scope's row, and the turns that its facts up to then cite and that are new."""
    row, cited = (tx.execute(query, {"key": address.key}) for query in (FIND, _CITED))
    scope = ScopeTx(tx, address, row.first())
    return scope, cited.all() if is_behind(scope) else ()


def prepare(text: str) -> Terms | None:
    """Give the terms to index a reply by, or None if it says too little. Call it before the transaction."""
    return keywords.count_terms(text[:_CHARS]) if _says_something(text) else None


def _prepare_stored(body: bytes) -> Terms | None:
    return prepare(speech(decode(body)))


def _says_something(text: str) -> bool:
    found = keywords.telling_terms(text[:1_000])
    return len(found) >= _FEWEST_WORDS or (len(found) > 1 and any(map(str.isdigit, text[:1_000])))


def _ask_unindexed(
    tx: Tx, address: ScopeKey, name: str, turns: set[str], is_capturing: bool
) -> Callable[[], dict[tuple[int, int], bytes]]:
    """Ask for the stored bodies of a thread's replies to these turns that are not indexed yet, by thread and seq."""
    found = threads.finding(tx, name)
    asked = [tx.execute(_NEW, {"name": name, "turns": batch}) for batch in batches(turns)]

    def answer() -> dict[tuple[int, int], bytes]:
        if (thread := found()) is None or (thread.user_id, thread.project) != (address.user, address.project):
            return {}
        if not is_capturing and not any(each.data.get("captures", True) for each in positions.of_thread(tx, thread.id)):
            return {}
        rows = [row for result in asked for row in result.all()]
        return {(thread.id, row.seq): row.shown or row.body for row in rows}

    return answer
