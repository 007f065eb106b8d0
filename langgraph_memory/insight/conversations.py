"""Threads as a person reads them: a list of them, a page of one, and the turn that a fact came from."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, or_, select

from langgraph_memory.context.history import positions, store
from langgraph_memory.context.messages import Item
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.db.schema import core
from langgraph_memory.db.schema.history import messages
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Fact
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.providers import speech

_T = core.threads.c
_M = messages.c
_TURN = 30  # messages, among which the reply to a user's message is sought


@dataclass(frozen=True, slots=True)
class ThreadRow:
    """A thread in a list. `opening` is its first message, and `at` the time of its last, in seconds since 1970."""

    name: str
    user: str | None
    length: int
    opening: str
    at: float | None


@dataclass(frozen=True, slots=True)
class Conversation:
    """One page of an agent's current branch.

    Attributes:
        agents: The names of all the agents that ran in the thread.
        scope: The key of the scope whose facts the agent uses.
        start: The position of the page's first message, among `length` in all.
        notes: The key, if it has one, and the text of each of the agent's notes.
    """

    thread: threads.Thread
    agent: str | None
    agents: list[str]
    scope: str
    items: list[Item]
    start: int
    length: int
    notes: list[tuple[str | None, str]]


def list_threads(db: Database, user: str | None, contains: str, page: slice) -> tuple[list[ThreadRow], int]:
    """Return a page of one user's threads or of everyone's, newest first, and how many there are."""
    wanted: list[Any] = [~_T.closed]
    if user:
        wanted.append(_T.owner == threads.owner_of(user))
    if contains:
        wanted.append(_T.name.icontains(contains, autoescape=True))
    last_at = select(_M.at).where(_M.thread == _T.id).order_by(_M.seq.desc()).limit(1).scalar_subquery()
    query = select(_T.id, _T.name, _T.user_id, last_at.label("at")).where(*wanted).order_by(_T.id.desc())

    def load(tx: Tx) -> tuple[list[ThreadRow], int]:
        listed = []
        for row in tx.execute(query.slice(page.start, page.stop)).all():
            position = positions.main(tx, row.id)
            first = store.read(tx, row.id, position.head, 0, 1) if position else []
            opening = "".join(speech(item.message) for item in first)
            listed.append(ThreadRow(row.name, row.user_id, position.head.depth if position else 0, opening, row.at))
        return listed, tx.execute(select(func.count()).select_from(core.threads).where(*wanted)).scalar_one()

    return db.read(load)


def read_page(db: Database, name: str, agent: str | None, size: int, start: int | None, around: str) -> Conversation:
    """Read `size` messages: from `start`, or else up to the one with the id `around`, or else the latest."""

    def load(tx: Tx) -> Conversation:
        thread = threads.find(tx, name)
        if thread is None or thread.closed:
            raise InvalidInputError("unknown_thread", f"There is no thread {name!r}. It may have been erased.")
        agents = sorted({position.agent for position in positions.of_thread(tx, thread.id)})
        position = positions.main(tx, thread.id, agent)
        if position is None:
            return Conversation(thread, None, agents, "", [], 0, 0, [])
        head = position.head
        first = max(head.depth - size, 0)
        if start is not None:
            first = min(start, head.depth)
        elif sought := store.by_id(tx, thread.id, head, [around]).get(around):
            first = min(first, max(sought.depth - size // 2, 0))
        items = store.read(tx, thread.id, head, first, min(first + size, head.depth))
        erased = threads.erased_ids(tx, thread)
        uids = [uid for uid in position.data.get("note_uids", ()) if uid not in erased]
        copies = store.copies(tx, thread.id, uids)
        notes = [(copies[uid].name, str(copies[uid].text)) for uid in uids if uid in copies]
        scope = ScopeKey(thread.user_id or "", thread.project or "", position.facts_agent)
        return Conversation(thread, position.agent, agents, scope.key, items, first, head.depth, notes)

    return db.read(load)


def find_source_turn(db: Database, user: str, fact: Fact) -> tuple[str, list[Item]] | None:
    """Return the thread that a fact came from, with the user's message and the reply, if history has them."""
    if fact.source is None:
        return None
    ids = [*fact.message_ids, fact.source.revision]
    holding = (
        select(_T.id, _T.name, _M.seq)
        .join_from(core.threads, messages, _M.thread == _T.id)
        .where(_T.owner == threads.owner_of(user), _M.id.in_(ids))
        .where(or_(_T.name == fact.source.id, _M.origin == fact.source.id))
        .order_by(_T.id, _M.seq)
    )

    def load(tx: Tx) -> tuple[str, list[Item]] | None:
        if (row := tx.execute(holding.limit(1)).first()) is None:
            return None
        said, *later = store.load(tx, row.id, dict.fromkeys(range(row.seq, row.seq + _TURN), -1))
        replies = [item for item in later if item.role == "assistant" and item.turn == said.turn]
        return row.name, [said, *replies[-1:]]

    return db.read(load)
