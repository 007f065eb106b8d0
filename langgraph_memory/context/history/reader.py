"""A thread's history, to list, search and read: for applications, and behind the agent's tools."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Literal, overload

from langchain_core.messages import BaseMessage

from langgraph_memory import display
from langgraph_memory.concurrency.twins import twin
from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import positions, search, store, summaries
from langgraph_memory.context.history.search import HistoryMatch, Stretch
from langgraph_memory.context.history.validity import ReceiptChecker, Validity
from langgraph_memory.context.messages import NOT_SENT, Item, Refs, masked, merge_refs, text_of
from langgraph_memory.context.text import excerpt
from langgraph_memory.dates import Period
from langgraph_memory.dates.clock import to_local
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.ids import digest
from langgraph_memory.masking import is_masking, keeping_secrets, mask_value
from langgraph_memory.search import keywords

Scope = Literal["branch", "handoff", "threads"]
MAX_QUERY_CHARS = 2_000
_EXCERPT_CHARS = 200
_MOST_NEIGHBOURS = 5


@dataclass(frozen=True, slots=True)
class Passage:
    """Text from history.

    Attributes:
        role: `user`, `assistant`, `tool` or `system` for an original; `summary` for derived text.
        thread_id: Where it was said.
        offset: Where in the whole text this passage begins, or the query matched.
        length: The whole text's characters.
    """

    id: str
    role: str
    text: str
    thread_id: str
    at: datetime | None
    offset: int
    length: int
    _refs: Refs = field(default_factory=Refs, repr=False, compare=False)
    _repr_html_ = display.html


@dataclass(frozen=True, slots=True)
class Passages(Sequence[Passage]):
    """A page of search results. `next` is the cursor of the following page, if there is one."""

    passages: tuple[Passage, ...]
    next: str | None
    _repr_html_ = display.html

    @overload
    def __getitem__(self, index: int) -> Passage: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Passage]: ...
    def __getitem__(self, index: int | slice) -> Passage | Sequence[Passage]:
        return self.passages[index]

    def __len__(self) -> int:
        return len(self.passages)


@dataclass(frozen=True)
class Reader:
    """Searches and reads from one branch. `inherited` is where the thread's own messages begin."""

    validity: Validity
    inherited: int

    def search(
        self, query: str, *, literal: bool, scope: str, limit: int, cursor: str | None, periods: Sequence[Period] = ()
    ) -> Passages:
        """With `periods`, only messages of those days are found, and the query may be empty."""
        if not isinstance(query, str) or not (query.strip() or periods) or len(query) > MAX_QUERY_CHARS:
            raise InvalidInputError("invalid_query", f"A query is text of 1 to {MAX_QUERY_CHARS:,} characters.")
        if not isinstance(limit, int) or limit < 1:
            raise InvalidInputError("invalid_argument", "limit must be 1 or more.")
        db, chain = self.validity.db, self.validity.chain
        sealed = query, literal, scope, *(str(day) for period in periods for day in period)
        depth, skip = self._position(cursor, *sealed) if cursor else (chain.depth, 0)
        stretches = db.read(lambda tx: self._stretches(tx, scope, depth))
        if not cursor:  # indexing more would shift the ranks between pages
            search.catch_up(db, stretches)

        def find(tx: Tx) -> list[HistoryMatch]:
            beside = self.validity.thread if scope == "threads" else None
            matches = (
                search.literal(tx, stretches, query.strip() and query, beside=beside)
                if literal or not query.strip()
                else search.ranked(tx, stretches, keywords.query_terms(query), beside=beside)
            )
            if periods:
                matches = (match for match in matches if _was_said_in(match.item, periods))
            # With redaction on, a literal must still be there, or the search would confirm what was masked.
            allowed = (
                each
                for each in self._allowed(matches, scope)
                if not (literal and is_masking()) or query.casefold() in search.searched_text(each.item).casefold()
            )
            return list(islice(allowed, skip, skip + limit + 1))

        found = db.read(find)
        page = tuple(
            self._passage(
                match.thread,
                match.item,
                excerpt(search.searched_text(match.item), match.offset, _EXCERPT_CHARS),
                match.offset,
            )
            for match in found[:limit]
        )
        return Passages(page, f"{depth}.{skip + limit}.{self._seal(depth, *sealed)}" if found[limit:] else None)

    def read(self, id_: str, *, offset: int = 0, neighbours: int = 0) -> list[Passage]:
        """The text from `offset` on, between its neighbours' excerpts."""
        if not (
            isinstance(offset, int)
            and isinstance(neighbours, int)
            and offset >= 0
            and 0 <= neighbours <= _MOST_NEIGHBOURS
        ):
            raise InvalidInputError(
                "invalid_argument", f"offset must be 0 or more, and neighbours 0 to {_MOST_NEIGHBOURS}."
            )
        found = self.validity.db.read(lambda tx: self._read(tx, str(id_), offset, neighbours))
        if not found:
            raise InvalidInputError(
                "unknown_id", "No message or summary has that id, or it was withdrawn. Search for it."
            )
        return found

    def _read(self, tx: Tx, id_: str, offset: int, neighbours: int) -> list[Passage]:
        validity, thread = self.validity, self.validity.thread
        if (summary := summaries.ask_by_id(tx, thread.id, [id_])().get(id_)) and summary.purpose != "notes":
            if not validity.holds(summary):
                return []
            # Messages that came from another thread can be revoked there later. The summary must then go with them.
            turns = {
                (item.origin, item.turn)
                for item in store.read(tx, thread.id, validity.chain, summary.seen_start, summary.seen_stop)
                if item.origin
            }
            refs = merge_refs(
                {"ids": [[thread.name, id_]], "quotes": sorted(map(list, turns), key=str)}, summary.basis.get("refs")
            )
            text = mask_value(summary.text)
            return [Passage(id_, "summary", text[offset:], thread.name, None, offset, len(text), refs)]
        for scope, stretch in self._everywhere(tx, id_):
            if item := store.by_id(tx, stretch.thread.id, stretch.chain, [id_]).get(id_):
                if item.role == "memory":
                    raise InvalidInputError("derived_text", "That was a result of a memory tool. Call the tool again.")
                around = store.read(
                    tx, stretch.thread.id, stretch.chain, max(item.depth - neighbours, 0), item.depth + neighbours + 1
                )
                matches = (HistoryMatch(stretch.thread.name, each, 0) for each in around if each.role != "memory")
                passages = [
                    self._passage(match.thread, match.item, text_of(match.item.message)[offset:], offset)
                    if match.item.depth == item.depth
                    else self._passage(
                        match.thread, match.item, excerpt(search.searched_text(match.item), 0, _EXCERPT_CHARS), 0
                    )
                    for match in self._allowed(matches, scope)
                ]
                return passages if any(passage.id == id_ for passage in passages) else []
        return []

    def _everywhere(self, tx: Tx, id_: str) -> Iterator[tuple[str, Stretch]]:
        yield "branch", Stretch(self.validity.thread, self.validity.chain, 0, self.validity.chain.depth)
        for stretch in search.other_threads(tx, self.validity.thread, holding=id_):
            for chain in (stretch.chain, *reversed(stretch.trimmed)):
                yield "threads", replace(stretch, chain=chain)

    def _stretches(self, tx: Tx, scope: str, depth: int) -> list[Stretch]:
        thread, chain = self.validity.thread, self.validity.chain
        if scope == "threads":
            return search.other_threads(tx, thread)
        if scope not in ("branch", "handoff"):
            raise InvalidInputError("invalid_argument", "scope is branch, handoff or threads.")
        return [Stretch(thread, chain, *((self.inherited, depth) if scope == "branch" else (0, self.inherited)))]

    def _allowed(self, matches: Iterator[HistoryMatch], scope: str) -> Iterator[HistoryMatch]:
        seen = set()
        for match in matches:
            said = (match.item.origin or match.thread, match.item.id, match.item.digest)
            # Another thread's copy of this one may hold a branch that was abandoned here.
            repeats = said in seen or (scope == "threads" and said[0] == self.validity.thread.name)
            seen.add(said)
            is_void = repeats or match.item.message.content == NOT_SENT
            if not is_void and self.validity.admit([(match.thread, match.item)])[0]:
                with keeping_secrets(scope != "threads"):
                    item = masked(match.item)
                yield replace(match, item=item)

    def _passage(self, thread: str, item: Item, text: str, offset: int) -> Passage:
        at = datetime.fromtimestamp(item.at, UTC) if item.at else None
        length = len(text_of(item.message))
        return Passage(
            item.id, item.role, text, item.origin or thread, at, offset, length, self.validity.quote(thread, item)
        )

    def _seal(self, depth: int, *query: object) -> str:
        return digest(self.validity.thread.name, self.validity.chain.prefix(depth).plain(), *query)[:8]

    def _position(self, cursor: str, *query: object) -> tuple[int, int]:
        depth, skip, seal = [*str(cursor)[:60].split("."), "", ""][:3]
        if not (depth.isdecimal() and skip.isdecimal() and len(skip) < 10 and seal == self._seal(int(depth), *query)):
            raise InvalidInputError(
                "invalid_cursor", "That cursor is of another query, scope or branch. Search without it."
            )
        return int(depth), int(skip)


def _was_said_in(item: Item, periods: Sequence[Period]) -> bool:
    is_dated = item.at is not None and search.searched_text(item)
    return bool(is_dated) and any(period.contains(to_local(item.at or 0).date()) for period in periods)


class History(Sequence[BaseMessage]):
    """Every message of a thread's current branch, whatever has left its prompt or its state.

    It is a sequence of messages, read when first used. An unknown thread has an empty one.
    """

    def __init__(
        self, db: Database, thread_id: str, agent: str | None, facts: Callable[[str, str, str | None], ReceiptChecker]
    ) -> None:
        self._db, self._name, self._agent, self._facts = db, thread_id, agent, facts
        self._messages: list[BaseMessage] | None = None

    def search(
        self, query: str, *, literal: bool = False, scope: Scope = "branch", limit: int = 10, cursor: str | None = None
    ) -> Passages:
        """Excerpts, best first; or, with `literal`, those that hold `query` in any case, newest first.

        `scope` is this branch, the threads that handed off to it, or the user's other threads in the project.
        """
        return self._reader().search(query, literal=literal, scope=scope, limit=limit, cursor=cursor)

    def read(self, id: str) -> Passage:
        """The whole text of a message or a summary."""
        return self._reader().read(id)[0]

    def messages(self) -> list[BaseMessage]:
        """The messages as they are now."""

        def load(tx: Tx) -> list[BaseMessage]:
            thread = threads.find(tx, self._name)
            position = positions.main(tx, thread.id, self._agent) if thread else None
            if position is None:
                return []
            lead = store.load(tx, position.thread, dict.fromkeys(position.data.get("lead", ()), -1))
            start = position.data.get("view", {}).get("inherited", 0)
            return [
                item.message
                for item in lead
                + store.read(tx, position.thread, position.head, start, position.head.depth, original=True)
            ]

        self._messages = self._db.read(load)
        return list(self._messages)

    asearch = twin(search)
    aread = twin(read)
    amessages = twin(messages)
    _repr_html_ = display.html

    def _reader(self) -> Reader:
        def load(tx: Tx) -> Reader:
            thread = threads.find(tx, self._name) or threads.Thread(0, self._name)
            position = positions.main(tx, thread.id, self._agent)
            agent = position.facts_agent if position else None
            facts = self._facts(thread.user_id, thread.project, agent) if thread.user_id and thread.project else None
            validity = Validity(self._db, thread, position.head if position else Chain(), facts)
            return Reader(validity, position.data.get("view", {}).get("inherited", 0) if position else 0)

        return self._db.read(load)

    @overload
    def __getitem__(self, index: int) -> BaseMessage: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[BaseMessage]: ...
    def __getitem__(self, index: int | slice) -> BaseMessage | Sequence[BaseMessage]:
        return (self.messages() if self._messages is None else self._messages)[index]

    def __len__(self) -> int:
        return len(self.messages() if self._messages is None else self._messages)

    def __repr__(self) -> str:
        return f"History({self._name!r})"
