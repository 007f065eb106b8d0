"""The values that `Facts` takes and gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal, TypedDict, TypeVar, overload

from langgraph_memory import display
from langgraph_memory.budgets import Usage

T = TypeVar("T")

State = Literal["active", "pending", "disabled", "deleted"]
Label = Literal["independent", "duplicate", "supersede", "conflict", "uncertain"]
Decision = Literal["activate", "duplicate", "supersede", "conflict", "reject"]
Scalar = str | int | float | bool | None

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
DAY = timedelta(days=1) // _TICK


class Receipt(TypedDict):
    """Names one text of a fact: the fact's id, and the version that brought the text."""

    id: str
    version: int


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _TICK


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _TICK


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value) if each.name[0] != "_"}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value


class _Data:
    __slots__ = ()
    _repr_html_ = display.html

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return dict(_plain(self))


@dataclass(frozen=True, slots=True)
class Source:
    """Where a fact came from. A captured turn's source is its thread, with the message id as revision."""

    id: str
    revision: str = ""


@dataclass(frozen=True, slots=True)
class Fact(_Data):
    """One version of a fact.

    Attributes:
        version: Rises with every change.
        reason: Why it is disabled: `superseded`, `duplicate`, `conflict`, `rejected`, `revoked`, `discarded`, or
            the caller's own words.
        source: The source of this text.
        inferred: A model wrote the text.
        speaker: Who said it, if a captured turn was named.
        text_version: The version that brought this text. Receipts and links follow it.
        superseded_by: Ids of the facts that displaced it.
        pinned: It is always in the profile, which the model sees whatever is asked.
    """

    id: str
    text: str
    version: int
    state: State
    reason: str | None
    source: Source | None
    message_ids: tuple[str, ...]
    topic: str | None
    inferred: bool
    metadata: Mapping[str, Scalar] = field(hash=False)
    recorded_at: datetime
    updated_at: datetime
    valid_from: datetime
    expires_at: datetime | None
    speaker: str | None
    text_version: int
    superseded_by: tuple[str, ...]
    pinned: bool = False

    @property
    def receipt(self) -> Receipt:
        """What `Facts.validate` takes, to say later whether this text still holds."""
        return {"id": self.id, "version": self.text_version}


@dataclass(frozen=True, slots=True)
class Change(_Data):
    """A line of a fact's history: what was done, under which key, and the fact as that left it."""

    version: int
    action: str
    text: str
    state: State
    reason: str | None
    source: Source | None
    metadata: Mapping[str, Scalar] = field(hash=False)
    key: str | None
    at: datetime


@dataclass(frozen=True, slots=True)
class Link(_Data):
    """A relation between two facts' texts. It `holds` while both are usable and have those texts."""

    id: str
    from_id: str
    from_version: int
    to_id: str
    to_version: int
    relation: str
    note: str
    holds: bool
    at: datetime


@dataclass(frozen=True, slots=True)
class Hit(_Data):
    """A search result. `score` orders one query's hits; `relevant` says that it is close in meaning or words."""

    fact: Fact
    score: float
    receipt: Receipt = field(hash=False)
    relevant: bool = True


@dataclass(frozen=True, eq=False)
class _Items(Sequence[T], Generic[T]):
    items: tuple[T, ...] = ()
    _repr_html_ = display.html

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        return self.items[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple | _Items) and self.items == tuple(other)


@dataclass(frozen=True, eq=False)
class Page(_Items[T]):
    """A sequence. Pass `next` as `after=` for the following page; it is None on the last."""

    next: str | None = None


@dataclass(frozen=True, eq=False)
class Hits(_Items[Hit]):
    """A sequence of hits, best first. `degraded` says that some facts could be found by keyword only."""

    degraded: bool = False


@dataclass(frozen=True, slots=True)
class Neighbour(_Data):
    """A fact that a review read. `label` says what the pending fact is to it."""

    fact: Fact
    label: Label


@dataclass(frozen=True, slots=True)
class Review(_Data):
    """A pending fact beside its neighbours. `proposal` is None if a person or a policy has to decide."""

    id: str
    fact: Fact
    neighbours: tuple[Neighbour, ...]
    proposal: Decision | None


@dataclass(frozen=True, slots=True)
class Operation:
    """What became of a key.

    Attributes:
        state: `done`; or for a capture, `queued`, `running` or `failed` until it is, and `discarded`, `revoked` or
            `erased` if it never will be.
        ids: The facts that it made or changed, or the link.
        error: The code of its last failure.
    """

    key: str
    kind: str
    state: str
    ids: tuple[str, ...]
    error: str | None
    usage: Usage
    _repr_html_ = display.html


@dataclass(frozen=True, slots=True)
class IndexReport(_Data):
    """What `reconcile` found, before any repair.

    Attributes:
        checked: Texts of facts that the index should hold.
        missing: Those that lacked keywords, labels or vectors, and were not queued.
        altered: Those that someone else had changed.
        stray: Rows that should not be there.
        queued: Index writes that were waiting.
        captures: Captures that were unfinished.
        remaining: Problems of all kinds that are still there.
    """

    checked: int = 0
    missing: int = 0
    altered: int = 0
    stray: int = 0
    queued: int = 0
    captures: int = 0
    remaining: int = 0

    @property
    def ok(self) -> bool:
        """Whether journal and index now agree, with nothing left to do."""
        return not self.remaining
