"""A fact as the journal holds it."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from langgraph_memory.dates.clock import to_local
from langgraph_memory.facts.turns import attributed
from langgraph_memory.facts.values import Fact, Scalar, Source, State, from_micros
from langgraph_memory.ids import digest64

UNCONFIRMED = "unconfirmed"
"""The reason of a pending fact that its message supports. It is shown while it waits for a review or a decision."""
UNSUPPORTED = "unsupported"
"""The reason of a pending fact that its message does not support."""
EXTRACTED = "extracted"
"""The reason of kept words that are no longer shown, because facts were drawn from them."""

_MONTHS = "January February March April May June July August September October November December"


def text_digest(text: str, speaker: str | None = None) -> int:
    """Give a hash that is equal for texts that differ only in case or spacing."""
    return digest64(" ".join(attributed(text, speaker).casefold().split()).encode(errors="surrogatepass"))


@dataclass
class Wording:
    """One text of a fact, with its source. This is a row of the wordings table, whose comments explain the fields.

    A correction adds a wording, and starts a new `edition`. A second source that says the same adds a wording to the
    current edition, and the fact falls back on that wording if the first source is revoked.
    """

    text: str
    source: str | None = None
    revision: str | None = None
    message_ids: list[str] = field(default_factory=list)
    speaker: str | None = None
    spoken: bool = False
    inferred: bool = False
    origin: str | None = None
    doc: int = 0
    fact: str = ""
    version: int = 0
    edition: int = 0
    digest: int = 0
    at: int = 0
    revoked: bool = False
    indexed: bool = False
    asked: str | None = None
    frame: int | None = None
    utc_offset: int | None = None

    @classmethod
    def of(cls, text: str, source: Source | None, **others: Any) -> "Wording":
        return cls(text, source.id if source else None, source.revision if source else None, **others)

    @property
    def cited(self) -> Source | None:
        return None if self.source is None else Source(self.source, self.revision or "")

    @property
    def embedded(self) -> str:
        """What its vector is made from."""
        said = attributed(self.text, self.speaker)
        return f"{self.asked} {said}" if self.asked else said

    @property
    def own_text(self) -> str:
        """The text of a turn, after the speaker's name if it begins with that."""
        return self.text.removeprefix(f"{self.speaker}: ") if self.spoken and self.speaker else self.text

    @property
    def said_on(self) -> date:
        """The speaker's own date when it was said."""
        return to_local(self.at / 1e6, self.utc_offset or 0).date()

    @property
    def date_said(self) -> str:
        """For a turn, the date on which it was said. Keyword search finds it by these words too."""
        if not self.spoken:
            return ""
        said = self.said_on
        return f"{said.day} {_MONTHS.split()[said.month - 1]} {said.year}"


@dataclass
class FactRow:
    """A row of the facts table, with the wording that is its text.

    Beside a side model's facts, each of the user's messages is kept word for word, in a row that is recalled but not
    listed. `words` ties those rows together. The message's own row names itself. When facts are drawn from it, it is
    set aside, and each piece names the row that it was cut from. A fact names the piece that is shown in its
    place, if there is one, and otherwise the message.
    """

    wording: Wording
    id: str
    state: State
    valid_from: int
    topic: str | None = None
    metadata: dict[str, Scalar] = field(default_factory=dict)
    expires_at: int | None = None
    batch: str | None = None
    adopted: bool = False
    seq: int = 0
    version: int = 0
    reason: str | None = None
    recorded_at: int = 0
    updated_at: int = 0
    ended_at: int | None = None
    gaps: list[list[int]] | None = None
    successors: list[str] | None = None
    activated: int = 0
    pinned: bool = False
    lasting: bool | None = None
    words: str | None = None

    @property
    def is_words(self) -> bool:
        """Whether this is a message, or a piece of one, that is kept beside extracted facts."""
        return self.words is not None and self.batch is None

    @property
    def yields_to_words(self) -> bool:
        """Whether prompts have this fact's `words` in its place while those are active. `entries.py` has it in SQL."""
        return self.words is not None and self.batch is not None and not self.pinned and self.topic is None

    def may_be_shown(self, now: int) -> bool:
        """`briefs.IS_USABLE` says the same in SQL."""
        is_unconfirmed = self.state == "pending" and self.reason == UNCONFIRMED
        return self.usable(now) or (is_unconfirmed and (self.expires_at is None or self.expires_at > now))

    def usable(self, now: int) -> bool:
        has_ended = any(end is not None and end <= now for end in (self.expires_at, self.ended_at))
        return self.state == "active" and not has_ended and not self.is_scheduled(now)

    def is_scheduled(self, now: int) -> bool:
        """Whether the application made it valid from a time that is yet to come. What was said holds at once."""
        is_said = self.wording.spoken or self.wording.inferred
        return not is_said and self.valid_from > max(now, self.recorded_at)

    def settle(self, now: int) -> None:
        """Nothing writes when a scheduled fact begins, so the row of the one that it replaces still says "active"."""
        if self.state == "active" and self.ended_at is not None and self.ended_at <= now:
            self.state = "disabled"
            self.reason = "superseded"

    @property
    def withdrawn(self) -> bool:
        return self.wording.revoked or self.state == "deleted"

    def to_fact(self) -> Fact:
        wording = self.wording
        return Fact(
            id=self.id,
            text=wording.text,
            version=self.version,
            state=self.state,
            reason=self.reason,
            source=wording.cited,
            message_ids=tuple(wording.message_ids),
            topic=self.topic,
            inferred=wording.inferred,
            metadata=dict(self.metadata),
            recorded_at=from_micros(self.recorded_at),
            updated_at=from_micros(self.updated_at),
            valid_from=from_micros(self.valid_from),
            expires_at=None if self.expires_at is None else from_micros(self.expires_at),
            speaker=wording.speaker,
            text_version=wording.version,
            superseded_by=tuple(self.successors or ()) if self.state == "disabled" else (),
            pinned=self.pinned,
        )
