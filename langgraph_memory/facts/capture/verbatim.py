"""Storing a user's words as they are, as facts if there is no extractor, and otherwise beside its facts."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select

from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.facts.storage import lifecycle
from langgraph_memory.facts.storage.records import FactRow, Wording, text_digest
from langgraph_memory.facts.storage.transaction import KEYED, RECORDS_BY_KEY, ScopeTx, record_of
from langgraph_memory.facts.turns import CapturedMessage, speaker
from langgraph_memory.facts.values import Scalar
from langgraph_memory.labelling import Frame

_ALIKE = wordings.c.digest.in_(bindparam("digests", expanding=True))
_SAME = RECORDS_BY_KEY.where(_ALIKE, facts.c.id == wordings.c.fact, facts.c.doc == wordings.c.doc)
_CITING = wordings.alias("citing")
_CITED = select(*_CITING.c["fact", "source", "revision", "message_ids"]).where(
    _CITING.c.scope == KEYED, _CITING.c.fact.in_(select(wordings.c.fact).where(wordings.c.scope == KEYED, _ALIKE))
)


@dataclass(frozen=True, slots=True)
class Origin:
    """What all the facts of one capture have in common. The fields are columns of the captures table."""

    source: str | None
    revision: str | None
    said_at: int
    metadata: Mapping[str, Scalar] | None
    expires_at: int | None
    utc_offset: int | None

    @classmethod
    def of(cls, row: Any) -> "Origin":
        return cls(row.source, row.revision, row.said_at, row.metadata, row.expires_at, row.utc_offset)

    def fact(self, text: str, turns: Sequence[CapturedMessage], **wording: Any) -> FactRow:
        """Make a pending fact that cites these turns."""
        ids = list(dict.fromkeys(turn["id"] for turn in turns if turn["id"]))
        said = Wording(text, self.source, self.revision, ids, at=self.said_at, utc_offset=self.utc_offset, **wording)
        metadata = dict(self.metadata or {})
        return FactRow(said, uuid.uuid4().hex, "pending", self.said_at, metadata=metadata, expires_at=self.expires_at)

    def spoken(self, turns: Sequence[CapturedMessage]) -> list[FactRow]:
        return [self.fact(turn["text"], [turn], **describe_speech(turn)) for turn in turns if "role" not in turn]


def describe_speech(turn: CapturedMessage) -> dict[str, Any]:
    """The fields of a `Wording` that say who spoke a turn, and in what context."""
    frame = int(Frame[turn.get("frame", "NONE")])
    return {"speaker": speaker(turn), "spoken": True, "asked": turn.get("asked"), "frame": frame}


@dataclass(frozen=True, slots=True)
class Repeats:
    """The facts that have the same text as some that are about to be kept.

    Attributes:
        by_digest: Those facts by the digest of their text, oldest first.
        cited: The id of such a fact, with the source, revision and message ids of one of its wordings.
    """

    by_digest: defaultdict[int, list[FactRow]]
    cited: set[tuple[object, ...]]


def keep_words(scope: ScopeTx, origin: Origin, turns: Sequence[CapturedMessage]) -> None:
    """Store the user's turns under their `words` ids, so that they are recalled whatever the extractor does."""
    for turn in (turn for turn in turns if "role" not in turn):
        (record,) = origin.spoken([turn])
        record.id = record.words = str(turn["words"])
        record.state = "active"
        lifecycle.create(scope, record)


def digests_of(kept: Iterable[Wording]) -> set[int]:
    return {text_digest(wording.text, wording.speaker) for wording in kept}


def ask_repeats(tx: Tx, key: str, digests: Collection[int]) -> Callable[[], Repeats]:
    """Ask for all that `keep` reads, for texts with these digests in the scope with this key."""
    params = [{"key": key, "digests": batch} for batch in batches(digests)]
    same = [tx.ask(_SAME, batch) for batch in params]
    cited = [tx.ask(_CITED, batch) for batch in params]

    def read() -> Repeats:
        by_digest = defaultdict(list)
        for record in sorted((record_of(row) for reply in same for row in reply.rows), key=lambda record: record.seq):
            by_digest[record.wording.digest].append(record)
        return Repeats(by_digest, {(*row[:-1], *row[-1]) for reply in cited for row in reply.rows})

    return read


def keep(scope: ScopeTx, record: FactRow, repeats: Repeats) -> FactRow:
    """Store a fact as active, with no review. A repeat of a fact only supports it.

    The user's own words are a repeat only on the same day, since "I am in Rome" is news again a year later.
    """
    wording = record.wording
    citation = wording.source, wording.revision, *wording.message_ids
    identical = repeats.by_digest[text_digest(wording.text, wording.speaker)]
    for same in reversed(identical):
        is_alike = record.metadata.items() <= same.metadata.items() and same.expires_at == record.expires_at
        is_alike &= (same.wording.asked, same.wording.frame or 0) == (wording.asked, wording.frame or 0)
        is_alike &= not same.is_words
        if same.usable(scope.now) and is_alike and (wording.inferred or same.wording.said_on == wording.said_on):
            # Words with no source to tell them by are said again if something else was said in between.
            is_said_again = not any(citation) and same.wording.doc < scope.docs and wording.at > same.valid_from
            if is_said_again or (same.id, *citation) not in repeats.cited:
                lifecycle.support(scope, same, wording)
                repeats.cited.add((same.id, *citation))
            return same
    record.state = "active"
    identical.append(record)
    repeats.cited.add((record.id, *citation))
    return lifecycle.create(scope, record)
