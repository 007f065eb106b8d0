"""Making rows of what an extractor found, before the transaction that stores them."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta

from langgraph_memory.dates.clock import to_local
from langgraph_memory.facts.capture.extracting import Found
from langgraph_memory.facts.capture.grounding import LASTING, Message, Part
from langgraph_memory.facts.capture.verbatim import Origin
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.records import UNCONFIRMED, UNSUPPORTED, FactRow, Wording
from langgraph_memory.facts.turns import CapturedMessage, split
from langgraph_memory.facts.values import to_micros
from langgraph_memory.labelling import divide_fact, label_fact


@dataclass(slots=True)
class Draft:
    """The rows for one message.

    Attributes:
        words: The row that keeps the message's words, if one does.
        from_context: The ids of the facts that seem to come from what the extractor was shown only as context.
        pieces: The rows that take its place, if any fact came from it. `rest_id` names the one that no fact came from.
    """

    capture: int
    words: FactRow | None
    facts: list[FactRow] = field(default_factory=list)
    from_context: set[str] = field(default_factory=set)
    pieces: list[FactRow] | None = None
    rest_id: str | None = None

    @property
    def is_divided(self) -> bool:
        return self.pieces is not None

    @property
    def wordings(self) -> list[Wording]:
        return [record.wording for record in (*self.facts, *(self.pieces or ()))]


@dataclass(frozen=True, slots=True)
class Drafter:
    """Turns what one extraction found into drafts.

    Attributes:
        origins: That of each capture that the extraction read.
        kept: The rows that keep the words of those captures' turns, by id.
        is_auto: No person approves the facts, so those that their message supports are shown at once.
    """

    services: Services
    origins: Sequence[Origin]
    kept: Mapping[str, FactRow]
    is_auto: bool
    are_alike: Callable[[str, str], bool]

    def make_drafts(self, found: Sequence[Found]) -> list[Draft]:
        by_turn: dict[tuple[int, object], list[Found]] = defaultdict(list)
        for item in found:
            by_turn[item.capture, item.turns[0].get("words") or item.turns[0]["text"]].append(item)
        return [self._make_draft(items) for items in by_turn.values()]

    def _make_draft(self, items: Sequence[Found]) -> Draft:
        origin = self.origins[items[0].capture]
        turn = items[0].turns[0]
        draft = Draft(items[0].capture, self.kept.get(turn.get("words") or ""))
        pairs = [(item, self._make_fact(origin, item, text)) for item in items for text in split(item.text)]
        draft.facts = [record for _, record in pairs]
        draft.from_context = {record.id for item, record in pairs if item.from_context}
        if not callable(self.services.extraction.extractor):  # The application's own function is trusted.
            message = self._read_message(origin, turn, draft.words)
            sources = {position: self._check(message, *pair) for position, pair in enumerate(pairs)}
            if draft.words:
                _divide(draft, draft.words, message, {position: some for position, some in sources.items() if some})
        return draft

    def _make_fact(self, origin: Origin, item: Found, text: str) -> FactRow:
        record = origin.fact(text, item.turns, inferred=True)
        record.lasting = item.lasting
        record.topic = item.topic
        record.expires_at = _find_expiry(origin, item.until)
        record.reason = UNCONFIRMED if self.is_auto else None
        return record

    def _read_message(self, origin: Origin, turn: CapturedMessage, words: FactRow | None) -> Message:
        wording = (words or origin.spoken([turn])[0]).wording
        prepared = self.services.indexer.analyse([wording])
        sentences = [described.sentence for described in prepared.describe(prepared.analysis_of(wording))]
        return Message(wording.text, sentences, wording.asked, to_local(origin.said_at / 1e6, origin.utc_offset))

    def _check(self, message: Message, item: Found, record: FactRow) -> set[int]:
        """Mark a fact that its message does not support. Return the sentences that a decision on it applies to."""
        text = message.abbreviate(record.wording.text)
        is_narrowed = self.services.is_narrowed  # An application may want what is pasted, or what seems passing.
        sources = message.find_sources(text, self.are_alike)
        if item.is_choice and not sources and len(message.texts) == 1:
            sources = {0}
        elif item.chosen_by and not sources:  # "Use km" and "Give me miles" are alike, though neither names a unit.
            sources = message.find_sources(item.chosen_by, self.are_alike)
        is_supported = bool(sources) and (is_narrowed or message.is_own(sources))
        if not item.is_choice and (not is_supported or message.is_invented(text, item.heard)):
            record.reason = UNSUPPORTED if self.is_auto else None
            is_unreadable = not sources and message.is_other_language(text)
            return set(range(len(message.texts))) if is_unreadable else set()
        if not is_narrowed and item.topic is None and message.is_passing(sources):
            record.lasting = False
        return sources


def _divide(draft: Draft, words: FactRow, message: Message, sources: dict[int, set[int]]) -> None:
    for position in sources:
        draft.facts[position].words = words.id
    if not sources or words.pinned:
        return
    draft.pieces = []
    parts = message.divide(sources)
    for part in parts:
        its_facts = [draft.facts[position] for position in sorted(part.facts)]
        if _is_left_to(its_facts, words, message, part):
            continue
        piece = _make_piece(words, message, part.sentences)
        if not message.is_lasting(part.sentences) and any(_is_lasting(fact) for fact in its_facts if not fact.topic):
            piece.lasting = True  # The words take their fact's place in the profile too.
        draft.pieces.append(piece)
        for record in its_facts:
            record.words = piece.id
    if rest := frozenset(range(len(message.texts))).difference(*(part.sentences for part in parts)):
        draft.pieces.append(_make_piece(words, message, rest))
        draft.rest_id = draft.pieces[-1].id


def _is_lasting(record: FactRow) -> bool:
    """Mem0's prompt does not say which facts last, so the labeller is asked."""
    if record.reason == UNSUPPORTED:
        return False
    if record.lasting is not None:
        return record.lasting
    text = record.wording.text
    return any(sentence.lasting > LASTING for sentence in label_fact(text, divide_fact(text), inferred=True))


def _is_left_to(records: Sequence[FactRow], words: FactRow, message: Message, part: Part) -> bool:
    """The words outlive a fact to which the extractor gave an end, since what has passed can still be recalled."""
    are_sound = all(record.reason != UNSUPPORTED and record.expires_at == words.expires_at for record in records)
    return are_sound and message.is_restated(part.sentences, [record.wording.text for record in records])


def _make_piece(words: FactRow, message: Message, sentences: frozenset[int]) -> FactRow:
    asked = words.wording.asked if message.has_answer(sentences) else None
    wording = replace(words.wording, text=message.join(sentences), asked=asked)
    piece = FactRow(wording, uuid.uuid4().hex, "active", words.valid_from, words=words.id)
    piece.metadata = dict(words.metadata)
    piece.expires_at = words.expires_at
    return piece


def _find_expiry(origin: Origin, until: date | None) -> int | None:
    """A fact ends with its last day, by the user's clock. A day that was over when it was said is a model's mistake."""
    said = to_local(origin.said_at / 1e6, origin.utc_offset)
    if until is None or not said.date() <= until < date.max:
        return origin.expires_at
    end = to_micros(datetime.combine(until, time(), said.tzinfo) + timedelta(days=1))
    return min(end, origin.expires_at or end)
