"""Choosing, locking and reading the threads that an erasure looks through."""

import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.constants import START
from sqlalchemy import ColumnElement, func, select, union

from langgraph_memory.checkpoint import rewrite
from langgraph_memory.context.history import erase as history_erasure
from langgraph_memory.context.history import positions, summaries
from langgraph_memory.context.messages import merge_refs, role_of
from langgraph_memory.db import Tx, batches, threads
from langgraph_memory.db.mentions import mentioning
from langgraph_memory.db.schema import core, history
from langgraph_memory.db.schema.erasure import borrowed, copies
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure.reach import Holding, Reach
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.errors import StorageError
from langgraph_memory.facts.erase import Erased

FEW = 50  # A set of up to this many threads is opened whole. In a larger one, SQL finds the threads concerned.

_T, _M = core.threads.c, history.messages.c


class Holdings:
    """The threads that one erasure has opened. Make it before locking any facts, because writers lock threads first.

    Attributes:
        opened: By row id.
        unopened: Whether other threads could have held a copy, once `reach` has run.
    """

    def __init__(self, tx: Tx, serde: SerializerProtocol, user: str | None, selector: Selector) -> None:
        self._tx, self._serde, self._selector = tx, serde, selector
        self._owner = user and threads.owner_of(user)
        self.opened: dict[int, Holding] = {}
        self.unopened = False
        for names in batches(selector.threads):
            for thread in threads.hold(tx, _T.name.in_(names)):
                if user:
                    threads.check_owner(thread, user, "To erase it, pass the thread's owner as the user.")
                self.opened[thread.id] = self._read(thread)
        self._groups: list[ColumnElement[bool]] = []  # the sets of threads that were too large to open whole
        if user:
            self._include(_T.owner == self._owner, whole=selector.everything or selector.text is not None)

    def reach(self, erased: Erased) -> Reach:
        """Open the threads that the erasure leads to, and work out what goes from each."""
        if erased.scopes:
            self._include(_T.id.in_(select(borrowed.c.thread).where(borrowed.c.scope.in_(erased.scopes))))
        sought: tuple[set[str], ...] = (set(), set(), set())
        while True:
            held = [each for each in self.opened.values() if each.only or not self._selector.everything]
            reach = Reach(self._selector, erased, held)
            # Each search is a pass over a large history, so a further round looks only for what is new.
            wanted = reach.thread_names, set(reach.fact_ids), reach.unique_ids
            new, sought = [now - before for now, before in zip(wanted, sought, strict=True)], wanted
            if not self._open({id_ for group in self._groups for id_ in self._related(group, *new)}):
                break
        some = (select(_T.id).where(group).limit(len(self.opened) + 1) for group in self._groups)
        self.unopened = any(id_ not in self.opened for query in some for id_ in self._tx.execute(query).scalars())
        return reach

    def _include(self, group: ColumnElement[bool], *, whole: bool = False) -> None:
        query = select(_T.id).where(group).limit(None if whole else FEW + 1)
        while whole or len(self._tx.execute(query).all()) <= FEW:
            # Look again after locking, since a thread may have been copied while we waited for it.
            if not self._open(self._tx.execute(query).scalars().all()):
                return
        self._groups.append(group)

    def _open(self, ids: Collection[int]) -> bool:
        new = sorted(set(ids) - self.opened.keys())
        found = [thread for some in batches(new) for thread in threads.hold(self._tx, _T.id.in_(some))]
        self.opened |= {thread.id: self._read(thread) for thread in found}
        return bool(found)

    def _read(self, thread: Thread) -> Holding:
        tx, selector = self._tx, self._selector
        holding = Holding(thread, history_erasure.held(tx, thread.id), summaries.every(tx, thread.id))
        holding.shown = merge_refs(*(position.shown for position in positions.of_thread(tx, thread.id)))
        if thread.name not in selector.threads and (selector.stale or thread.owner != self._owner):
            holding.only = ("memory",) if selector.stale else ("memory", "note")
        try:
            if selector.text is None and not holding.only:
                _find_unlisted(holding, rewrite.contents(tx, thread, self._serde))
        except StorageError as error:
            if error.code != "undecodable":  # the rewrite reports undecodable checkpoints itself
                raise
        return holding

    def _related(self, group: ColumnElement[bool], names: set[str], facts: set[str], ids: set[str]) -> Iterator[int]:
        """Those of a group that copy, quote or were shown these threads, facts or messages, or are in mid-turn."""
        tx, among, lanes = self._tx, select(_T.id).where(group), history.lanes.c
        for column in (_M.refs, history.summaries.c.basis, lanes.data):
            rows = select(column.table.c.thread).where(column.table.c.thread.in_(among))
            yield from mentioning(tx, rows, column, names | facts)
        queries = [select(lanes.thread).where(lanes.thread.in_(among), lanes.turn.is_not(None))]
        queries += [among.where(_T.name.in_(some)) for some in batches(names)]
        # Appending "" hides the column's index. One scan is quicker than a lookup for each thread and value.
        for value, wanted in ((_M.origin.concat(""), names), (_M.id.concat(""), ids)):
            queries += [select(_M.thread).where(_M.thread.in_(among), value.in_(some)) for some in batches(wanted)]
        for some in batches(id_ for id_, holding in self.opened.items() if holding.gone):
            families = select(func.coalesce(copies.c.family, _T.id)).where(_T.id.in_(some))
            families = families.select_from(core.threads.outerjoin(copies, copies.c.thread == _T.id)).correlate(None)
            members = union(families, select(copies.c.thread).where(copies.c.family.in_(families)).correlate(None))
            queries.append(among.where(_T.id.in_(members)))
        for query in queries:
            yield from tx.execute(query).scalars()


def _find_unlisted(holding: Holding, records: Iterable[dict[str, Any]]) -> None:
    """Find the messages that are in checkpoints but not in history, and the turn in which each first appeared."""
    listed = {row.id for row in holding.rows}
    # For each checkpoint: its turn, its latest message, and the message on which its subgraph was called.
    places: dict[str | None, tuple[str | None, ...]] = {}
    nowhere = (None, None, None)
    waiting_input = None  # the input of a run that has stored nothing else so far
    for record in sorted(records, key=lambda record: record["checkpoint"]):
        turn, latest, caller = places.get(record.get("parent", record["checkpoint"]), nowhere)
        if record["ns"] and record["kind"] == "checkpoint":
            caller = places.get(record["metadata"].get("parents", {}).get(""), nowhere)[1]
        for value in record["values"].values() if "values" in record else [record["value"]]:
            for message in value if isinstance(value, list) else [value]:
                if not isinstance(message, BaseMessage) or role_of(message) == "system":
                    continue
                turn, latest = message.id if role_of(message) == "user" else turn, message.id
                if latest and latest not in listed and latest not in holding.unlisted:
                    holding.unlisted[latest] = turn
                    holding.unlisted_bodies.append(message)
                    holding.callers |= {latest: caller} if caller else {}
        places[record["checkpoint"]] = turn, latest, caller
        if not record["ns"]:
            waiting_input = record["values"].get(START) if "values" in record else None
    for message in _messages_in(waiting_input):
        message.id = message.id or f"input-{uuid.uuid4()}"  # Erasing it then takes its copies that have no id.
        holding.unlisted.setdefault(message.id, message.id)
        holding.unlisted_bodies.append(message)


def _messages_in(graph_input: object) -> Iterator[BaseMessage]:
    """The messages in a graph's input, in any form that `add_messages` takes."""
    for value in graph_input.values() if isinstance(graph_input, dict) else ():
        with suppress(ValueError, TypeError, KeyError, NotImplementedError):  # It is some other kind of value.
            yield from convert_to_messages(value if isinstance(value, list) else [value])
