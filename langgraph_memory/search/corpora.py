"""Naming what a query searches. A name needs no earlier query, so all of a search's statements share one round trip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Select, Subquery, Table, any_, bindparam, case, cast, func, select

from langgraph_memory.db import Tx
from langgraph_memory.db.schema.core import FACTS, HISTORY, ITEMS, REPLIES, corpora, threads
from langgraph_memory.db.schema.facts import scopes, wordings
from langgraph_memory.db.schema.history import messages
from langgraph_memory.db.schema.recall import replies


@dataclass(frozen=True, eq=False)
class Selector:
    """The SQL that finds corpora of one kind by their names. Statements are built once for each selector."""

    kind: int
    numbers: Select[Any]
    is_single: bool

    def rows_of(self, table: Table, dialect: str) -> ColumnElement[bool]:
        """The condition that picks these corpora's rows from a table of the index."""
        return (table.c.kind == self.kind) & self.includes(table.c.corpus, dialect)

    def includes(self, column: ColumnElement[Any], dialect: str) -> ColumnElement[bool]:
        if self.is_single:
            return column == self.numbers.scalar_subquery()
        if dialect == "postgresql":  # With IN, a planner that lacks statistics may read every user's rows.
            return column == any_(func.array(self.numbers.scalar_subquery()))
        return column.in_(self.numbers)


class Corpus(NamedTuple):
    """Documents that are searched together, and share their keyword statistics."""

    selector: Selector
    names: tuple[tuple[str, object], ...]

    @property
    def params(self) -> dict[str, object]:
        return dict(self.names)


_SCOPE = select(scopes.c.id).where(scopes.c.key == bindparam("key"))
_THREADS = select(threads.c.id).where(
    threads.c.owner == bindparam("owner"),
    threads.c.project == bindparam("project"),
    threads.c.id != bindparam("without"),
)
_NAMED = corpora.alias("named")
_NAMESPACES = select(_NAMED.c.corpus).where(_NAMED.c.name >= bindparam("low"), _NAMED.c.name < bindparam("high"))

_FACTS = Selector(FACTS, _SCOPE, is_single=True)
_REPLIES = Selector(REPLIES, _SCOPE, is_single=True)
_HISTORY = Selector(HISTORY, select(cast(bindparam("number"), BigInteger)), is_single=True)
_HISTORIES = Selector(HISTORY, _THREADS, is_single=False)
_ITEMS = Selector(ITEMS, _NAMESPACES, is_single=False)


def facts_of(key: str) -> Corpus:
    """The wordings of the scope with this key, which include the user's turns that were kept word for word."""
    return Corpus(_FACTS, (("key", key),))


def replies_of(key: str) -> Corpus:
    """The assistant's replies to the turns that the scope with this key has captured."""
    return Corpus(_REPLIES, (("key", key),))


def history_of(thread: int) -> Corpus:
    """One thread's messages, numbered by their seq."""
    return Corpus(_HISTORY, (("number", thread),))


def histories_of(owner: str, project: str | None, *, without: int = 0) -> Corpus:
    """The messages of a user's threads in one project, perhaps `without` the thread that has this id."""
    return Corpus(_HISTORIES, (("owner", owner), ("project", project), ("without", without)))


def items_between(low: str, high: str) -> Corpus:
    """The store's items whose namespaces, as stored, are from `low` up to `high`."""
    return Corpus(_ITEMS, (("low", low), ("high", high)))


class Filter(NamedTuple):
    """Which facts, replies or messages a query may find. The statistics remain those of the whole corpus.

    Attributes:
        thread: The name of the thread in which it was said. For a fact, this is its source.
        role: A message's role. A fact has the role "user" if it is the user's own words, and otherwise "fact".
        since: The earliest time at which it was said, in microseconds since 1970.
        until: The first time that is too late.
    """

    thread: str | None = None
    role: str | None = None
    since: int | None = None
    until: int | None = None

    def ask(self, tx: Tx, corpus: Corpus) -> Callable[[], Sequence[Sequence[int]]]:
        """Ask for the corpus number and the document number of each document that passes."""
        given = {name: value for name, value in self._asdict().items() if value is not None}
        reply = tx.ask(_passing(corpus.selector, tx.dialect.name, tuple(given)), corpus.params | given)
        return lambda: reply.rows


def _described(corpus: Any, doc: Any, thread: Any, role: Any, at: Any) -> Select[Any, Any, Any, Any, Any]:
    return select(corpus.label("corpus"), doc.label("doc"), thread.label("thread"), role.label("role"), at.label("at"))


_W, _M, _R = wordings.c, messages.c, replies.c
_MESSAGE = threads.c.name, _M.role, _M.at * 1_000_000
_DOCUMENTS: dict[int, Subquery] = {
    FACTS: _described(_W.scope, _W.doc, _W.source, case((_W.spoken, "user"), else_="fact"), _W.at).subquery(),
    HISTORY: _described(_M.thread, _M.seq, *_MESSAGE).where(threads.c.id == _M.thread).subquery(),
    REPLIES: _described(_R.scope, _R.doc, *_MESSAGE)
    .where(threads.c.id == _R.thread, _M.thread == _R.thread, _M.seq == _R.seq)
    .subquery(),
}


@cache
def _passing(selector: Selector, dialect: str, given: tuple[str, ...]) -> Select[Any, Any]:
    document = _DOCUMENTS[selector.kind].c
    conditions = {
        "thread": document.thread == bindparam("thread"),
        "role": document.role == bindparam("role"),
        "since": document.at >= bindparam("since"),
        "until": document.at < bindparam("until"),
    }
    wanted = [conditions[name] for name in given]
    return select(document.corpus, document.doc).where(selector.includes(document.corpus, dialect), *wanted)
