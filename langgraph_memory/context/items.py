"""A state's messages as items. Every step does this for a whole thread, so it must be quick."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Self, overload

from langchain_core.messages import BaseMessage

from langgraph_memory.context.messages import PLAIN_ROLES, Item, digest_of, refs_of, role_of
from langgraph_memory.memo import Memo

_digests = Memo[int](100_000)  # by Python's own hash of a message's fields, which is quicker but differs by process


class Items(Sequence[Item]):
    """Messages from depth `start` on.

    All of them are digested at once, since that shows whether any was edited. But a step reads few of a long thread's
    messages, so an item is built only when it is first asked for.
    """

    def __init__(self, messages: Sequence[BaseMessage] = (), start: int = 0, digests: "array[int] | None" = None):
        self.start, self.digests = start, _digests_of(messages) if digests is None else digests
        self._messages = messages
        self._built: dict[int, Item] = {}
        # The last run of places found to hold no user message. It begins just after a user message, or at 0.
        self._scanned = range(0)

    def starting_at(self, start: int) -> Self:
        """The same messages as new items, without digesting them again."""
        return type(self)(self._messages, start, self.digests)

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Item]:
        return iter(self[:])

    @overload
    def __getitem__(self, at: int) -> Item: ...
    @overload
    def __getitem__(self, at: slice) -> list[Item]: ...
    def __getitem__(self, at: int | slice) -> Item | list[Item]:
        places, built = range(len(self._messages))[at], self._built
        if isinstance(places, int):
            return built.get(places) or self._build(places)
        return [built.get(place) or self._build(place) for place in places]

    def __setitem__(self, at: int, item: Item) -> None:
        self._built[at] = item

    def system(self) -> list[Item]:
        """The system messages among them."""
        others = [at for at, kind in enumerate(map(type, self._messages)) if kind not in PLAIN_ROLES]
        return [self[at] for at in others if role_of(self._messages[at]) == "system"]

    def request(self) -> Item | None:
        """The last of the user's messages."""
        return None if (at := self._request_before(len(self))) < 0 else self[at]

    def _build(self, at: int) -> Item:
        message = self._messages[at]
        id_, role = str(message.__dict__["id"]), role_of(message)
        request = at if role == "user" else self._request_before(at)
        turn = None if request < 0 else str(self._messages[request].__dict__["id"])
        item = Item(self.start + at, message, id_, self.digests[at], role, turn)
        item.refs = refs_of(message) if role == "memory" else None
        # Prompts compare items with `is`, so a place keeps its first item, even if a background job builds another.
        return self._built.setdefault(at, item)

    def _request_before(self, stop: int) -> int:
        """The place of the last of the user's messages before `stop`, or -1. A long turn is scanned only once."""
        scanned = self._scanned
        for at in range(stop - 1, -2, -1):
            if at in scanned:
                self._scanned = range(scanned.start, max(scanned.stop, stop))
                return scanned.start - 1
            if at < 0 or role_of(self._messages[at]) == "user":
                break
        self._scanned = range(at + 1, stop)
        return at


def _digests_of(messages: Sequence[BaseMessage]) -> "array[int]":
    found, known = [], _digests.get
    for message in messages:
        fields = message.__dict__  # Pydantic's attributes are slow.
        content = fields["content"]
        if type(content) is not str or fields.get("tool_calls") or fields.get("invalid_tool_calls"):
            found.append(digest_of(message))
        else:
            role = PLAIN_ROLES.get(type(message)) or (role_of(message), fields.get("tool_call_id"))
            key = hash((role, fields["id"], fields["name"], content))
            found.append(known(key) or _digests.keep(key, digest_of(message)))
    return array("q", found)
