"""Working out what an erasure must remove from a user's threads. Nothing here does I/O.

That is the messages which the erasure names, and every note, summary and memory tool result derived from them.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_memory.context.history.erase import Held
from langgraph_memory.context.history.summaries import Summary
from langgraph_memory.context.messages import Refs, calls_of, refs_of, text_of
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure.origins import imported_turns
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.erasure_filter import (
    ERASED,
    SCALARS,
    ErasureFilter,
    Fingerprint,
    citations,
    is_message_dict,
    marker,
    may_hold,
)
from langgraph_memory.facts.erase import Erased
from langgraph_memory.search.values import find_values, repeats_value

# An id that contains a UUID names the same message in every thread. An application's own id, such as "1", may not.
_UNIQUE = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_OURS = re.compile(r"n[0-9a-f]{16}|s[0-9a-f]{12}")  # the ids of notes and summaries, which are unique too


@dataclass
class Holding:
    """The contents of one thread that an erasure looks through.

    Attributes:
        unlisted: Messages that are in checkpoints but not in history. It maps each one's id to its turn's id.
        unlisted_bodies: Those messages themselves, with the messages of a run's input that no step has taken up yet.
        shown: The facts that the latest prompts in the thread showed.
        callers: For an unlisted message from a subgraph, the id of the message on which the subgraph was called.
        only: If this is not empty, the thread is another user's, or one that a purge keeps. All that was said in it
            stays, and only rows of these roles can go.
        gone: The ids of the messages, notes and summaries to erase. `Reach` fills it in.
    """

    thread: Thread
    rows: list[Held]
    summaries: list[Summary]
    unlisted: dict[str, str | None] = field(default_factory=dict)
    unlisted_bodies: list[BaseMessage] = field(default_factory=list)
    shown: Refs = field(default_factory=Refs)
    callers: dict[str, str] = field(default_factory=dict)
    only: tuple[str, ...] = ()
    gone: set[str] = field(default_factory=set)

    @property
    def gone_rows(self) -> list[Held]:
        return [row for row in self.rows if row.id in self.gone]

    @property
    def gone_unlisted(self) -> list[BaseMessage]:
        return [message for message in self.unlisted_bodies if message.id in self.gone]


@dataclass(frozen=True, slots=True)
class _Known(Fingerprint):
    """A fingerprint whose text is still in memory, so that it can be matched without hashing."""

    literal: str = ""

    def remove(self, text: str) -> str:
        return text.replace(self.literal, ERASED) if self.literal in text and may_hold(text, self.length) else text


def finder_of(literals: Iterable[str]) -> ErasureFilter:
    return ErasureFilter(literals=tuple(_Known(len(text), "", 0, "", text) for text in literals))


class Reach:
    """Fills in each holding's `gone`: the ids of its messages, notes and summaries that must go."""

    def __init__(self, selector: Selector, erased: Erased, holdings: Sequence[Holding]) -> None:
        self._selector, self._holdings, self._texts = selector, holdings, erased.texts
        self._receipts = {(receipt["id"], receipt["version"]) for receipt in erased.receipts}
        self._text_by_receipt = erased.text_by_receipt
        self._literals = finder_of(selector.literals).literals
        self._ids: set[Any] = set()  # (thread, id) pairs, and bare ids where they are unique across threads
        self._turns = _turns(selector, erased, holdings)
        self.fact_ids = frozenset(id_ for id_, _ in self._receipts)
        self._older = _held_earlier(selector.thread, holdings)
        for holding in holdings:
            holding.gone = set()
            self._add(holding, () if holding.only else set(self._named(holding)) - self._older)
        while any([self._add(holding, self._resting(holding)) for holding in holdings]):  # noqa: C419
            pass

    @property
    def thread_names(self) -> set[str]:
        """The threads where anything that goes was said, or is held."""
        pairs = (*self._turns, *(each for each in self._ids if isinstance(each, tuple)))
        return {name for name, _ in pairs if name}

    @property
    def unique_ids(self) -> set[str]:
        """The ids that go from whichever of the user's threads holds them."""
        anywhere = (id_ for name, id_ in self._turns if name is None)
        return {each for each in (*self._ids, *anywhere) if isinstance(each, str)}

    @cached_property
    def citations(self) -> set[str]:
        """The keys that mark a result of our tools as a quotation of something that goes."""
        receipts = [{"id": id_, "version": version} for id_, version in self._receipts]
        return citations({"facts": receipts, "ids": [each for each in self._ids if isinstance(each, tuple)]})

    def erasure_filter(self, holding: Holding) -> ErasureFilter:
        """The filter for a thread's checkpoints, which may hold memory tool results that history lacks so far."""
        replies = (row for row in holding.gone_rows if row.role == "assistant" and not self._literals)
        args = (value for row in replies for call in calls_of(row.message) for value in _strings(call["args"]))
        literals = () if holding.only else self._literals
        return _Thorough(frozenset(holding.gone) | self.fact_ids, literals, reach=self, written=frozenset(args))

    def later_replies(self, holding: Holding) -> list[str]:
        replies = (row for row in holding.rows if row.role == "assistant" and row.id not in holding.gone)
        return list(dict.fromkeys(row.id for row in replies if self.touches(row.refs)))

    def texts_in(self, refs: Refs) -> set[str]:
        """The texts of the erased facts that `refs` cites."""
        receipts = {(receipt["id"], receipt["version"]) for receipt in refs.get("facts", ())}
        return {self._text_by_receipt[receipt] for receipt in receipts & self._receipts}

    def touches(self, refs: Refs) -> bool:
        """Whether a text that was made from `refs` rests on anything that goes."""
        return (
            self._has_fact(refs)
            or any((name, id_) in self._ids or id_ in self._ids for name, id_ in refs.get("ids", ()))
            or any(self._in_turn(name, *ids) for name, *ids in (*refs.get("sources", ()), *refs.get("quotes", ())))
            or any(
                self._in_turn(name, turn, id_) or (name, id_) in self._ids
                for name, turn, id_ in refs.get("recalled", ())
            )
        )

    def _has_fact(self, refs: Refs) -> bool:
        return any((receipt["id"], receipt["version"]) in self._receipts for receipt in refs.get("facts", ()))

    def _in_turn(self, thread: str, *ids: str | None) -> bool:
        return (thread, None) in self._turns or any(
            id_ and ((thread, id_) in self._turns or (None, id_) in self._turns) for id_ in ids
        )

    def _named(self, holding: Holding) -> Iterable[str]:
        """The ids that the selector reaches directly: those in an erased turn, or that hold the erased text."""
        name = holding.thread.name
        yield from (id_ for id_, turn in holding.unlisted.items() if self._in_turn(name, turn, id_))
        in_view = self.texts_in(holding.shown)
        for message in holding.unlisted_bodies:
            if message.type == "ai" and any(text in text_of(message) for text in in_view):
                yield str(message.id)
        # Another checkpointer may hold a message that we never saw.
        yield from (id_ for thread, id_ in self._turns if thread == name and id_)
        finder = ErasureFilter(literals=self._literals)
        for row in holding.rows:
            # A conversation's system prompt is the application's, and its copies still need it.
            in_turn = row.role != "system" and self._in_turn(row.origin or name, row.turn, row.id)
            if in_turn or (
                finder.apply(forms := (row.message, row.shown)) is not forms if self._literals else self._echoes(row)
            ):
                yield row.id
        for summary in holding.summaries:
            if finder.apply(held := (summary.text, summary.basis)) is not held:
                yield summary.id

    def _echoes(self, row: Held) -> bool:
        """Whether this is a reply that was shown an erased fact, and repeats it word for word."""
        said = text_of(row.message) if row.role == "assistant" and self._has_fact(row.refs) else ""
        return bool(said) and any(text in said for text in self._texts)

    def _resting(self, holding: Holding) -> Iterable[str]:
        """The ids of whatever was made from something that is already known to go."""
        yield from self._supplied(holding) if holding.only else self._derived(holding)
        depths = sorted(depth for row in holding.gone_rows for depth in row.depths)
        for summary in holding.summaries:
            read_one = bisect_left(depths, summary.seen_start) < bisect_left(depths, summary.seen_stop)
            if read_one or self.touches(summary.basis.get("refs", {})):
                yield summary.id
                yield from () if self._literals or holding.only else summary.basis.get("written", ())

    def _supplied(self, holding: Holding) -> Iterable[str]:
        """In a thread whose own messages stay, our tools' results and the notes that cite or repeat what goes."""
        shown = {row.id for row in holding.rows if self._has_fact(row.refs)} | holding.gone
        for row in (row for row in holding.rows if row.role in holding.only):
            informed = shown.intersection((*row.refs.get("written", ()), *row.refs.get("revises", ())))
            if self.touches(row.refs) or (informed and any(text in row.message.text for text in self._texts)):
                yield row.id

    def _derived(self, holding: Holding) -> Iterable[str]:
        """In one of the user's own threads, the copies of what goes, and the results and notes that cite it."""
        # Erasing a literal removes only what contains it. A note that merely cites such a message is kept.
        derived = ("memory",) if self._literals else ("memory", "note")
        yield from (id_ for id_ in holding.unlisted if id_ in self._ids)
        for row in holding.rows:
            if row.id in self._ids or (row.role in derived and self.touches(row.refs)):
                yield row.id
            if row.id in holding.gone and not self._literals:
                yield from row.refs.get("written", ())
        if not self._literals:
            yield from self._following(holding)

    def _following(self, holding: Holding) -> Iterable[str]:
        """The ids of an erased turn's resent copies and sub-agents' messages, and of notes that carry its text on."""
        gone = holding.gone
        yield from (id_ for id_, caller in holding.callers.items() if caller in gone)
        nested = {row.id for row in holding.rows if gone.intersection(row.refs.get("within", ()))}
        nested |= {row.id for row in holding.rows if gone.intersection(row.refs.get("repeats", ()))}
        for row in holding.rows:
            if row.turn in nested or gone.intersection(row.refs.get("revises", ())):
                yield row.id
            elif row.role == "note" and gone.intersection(row.refs.get("written", ())):
                yield from [row.id] * any(text in row.message.text for text in self._texts)

    def _add(self, holding: Holding, ids: Iterable[str]) -> bool:
        """Record that these ids go from a thread, and say whether any of them is new."""
        new = set(ids) - holding.gone
        holding.gone |= new
        self._ids |= {(holding.thread.name, id_) for id_ in new}
        if not (holding.only or self._selector.stale):  # A purge leaves the copies that other threads hold.
            self._ids |= {(row.origin, row.id) for row in holding.rows if row.id in new}
            self._ids |= {id_ for id_ in new if _UNIQUE.search(id_) or _OURS.fullmatch(id_)}
        return bool(new)


def _held_earlier(thread: str | None, holdings: Sequence[Holding]) -> set[str]:
    """The ids of messages that an older thread has too. Erasing `thread`, which only copied them, keeps those."""
    age = next((holding.thread.id for holding in holdings if holding.thread.name == thread), 0)
    return {
        id_
        for holding in holdings
        if holding.thread.id < age
        for id_ in (*holding.unlisted, *(row.id for row in holding.rows if row.origin is None))
        if _UNIQUE.search(id_)
    }


def _turns(selector: Selector, erased: Erased, holdings: Sequence[Holding]) -> set[tuple[str | None, str | None]]:
    """The turns to erase, as (thread, message id). A thread of None means any thread, and an id of None every turn."""
    if selector.threads or selector.stale or selector.everything:
        whole = (each for each in holdings if each.thread.name in selector.threads)
        imported = (turn for each in whole for turn in imported_turns(each.thread, each.rows))
        return {*((name, None) for name in selector.threads), *imported, *selector.orphans}
    turns: set[tuple[str | None, str | None]] = set()
    if selector.source is not None:
        turns.add((selector.source.id, selector.source.revision or None))
    for origin in erased.origins if selector.text is None else ():
        ids = [*origin.message_ids, *filter(None, [origin.source and origin.source.revision])]
        # An imported fact's revision is its whole conversation, which is more than has to go.
        ids = [id_ for holding in holdings for id_ in _list_imported_turn(holding, origin.message_ids)] or ids
        turns |= {(None, id_) for id_ in origin.message_ids if _UNIQUE.search(id_)}
        turns |= {(origin.source.id, str(id_)) for id_ in ids if origin.source}
    return turns


def _list_imported_turn(holding: Holding, said: Sequence[str]) -> Iterable[str]:
    """In an imported thread, the ids of these messages, of their replies, and of later replies that repeat them."""
    values: set[int] = set()
    is_in_turn = False
    request = ""
    for row in holding.rows if imported_turns(holding.thread, holding.rows) else ():
        text = row.message.text
        if row.role == "user":
            is_in_turn = row.id in said
            request = text
            values |= find_values(text) if is_in_turn else set()
        if is_in_turn or (values and repeats_value(values, text, request)):
            yield row.id


def _strings(args: Any) -> Iterable[str]:
    if isinstance(args, dict | list):
        for each in args.values() if isinstance(args, dict) else args:
            yield from _strings(each)
    elif isinstance(args, str) and args:
        yield args


@dataclass(frozen=True, slots=True)
class _Thorough(ErasureFilter):
    """A filter that also removes tool results derived from erased data, and copies of erased tool arguments.

    `written` holds the arguments of erased tool calls, which deepagents keeps as the content of a file or a to-do.
    """

    reach: Reach | None = None
    written: frozenset[str] = frozenset()

    def apply(self, value: Any) -> Any:
        content = value.get("content") if type(value) is dict and not is_message_dict(value) else None
        if isinstance(content, str) and content in self.written:
            value = {**value, "content": ERASED}
        refs = type(value) not in SCALARS and isinstance(value, BaseMessage) and refs_of(value)
        if refs and self.reach and self.reach.touches(refs):
            return marker(value)
        return ErasureFilter.apply(self, value)
