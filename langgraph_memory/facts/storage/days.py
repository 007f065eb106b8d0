"""The days that a wording speaks of, as its row of labels stores them. A day is its `date.toordinal()`."""

import struct
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import NamedTuple

from langgraph_memory.dates import DatePhrase, find_dates, read_request
from langgraph_memory.dates.clock import to_local
from langgraph_memory.dates.phrases import find_length
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.labelling import Flag, Sentence, What, Whose

MONTH = 31  # days
EPOCH = date(1970, 1, 1).toordinal()
_PACKED = struct.Struct("<7i4?")
_MOST_CHARS = 4_000  # of one wording, which are read while its scope is locked
_MOST_DATES = 16


class Dated(NamedTuple):
    """Characters [start, stop) of the sentence with this index name the days from `first` to `last`.

    Attributes:
        opens: With `closes`, the days on which a search by time finds it.
        is_rough: The speaker may be off by some days, as in "two months ago".
        is_plan: It lay ahead when it was said.
        ends: It is over after `closes`. What holds "from Monday" never is.
        fades: Once it is over, its sentence leaves the profile.
    """

    sentence: int
    start: int
    stop: int
    first: int
    last: int
    opens: int
    closes: int
    is_rough: bool
    is_plan: bool
    ends: bool
    fades: bool

    def is_over(self, today: int) -> bool:
        return self.ends and self.closes < today


def pack(found: Sequence[Dated]) -> bytes:
    return b"".join(_PACKED.pack(*dated) for dated in found)


def unpack(packed: bytes) -> list[Dated]:
    return [Dated(*values) for values in _PACKED.iter_unpack(packed)]


def find_days(wording: Wording, sentences: Sequence[Sentence]) -> list[Dated]:
    """Resolve the time phrases of the speaker's own sentences. A pasted "tomorrow" counts from some other day."""
    said = to_local(wording.at / 1e6, wording.utc_offset)
    found: list[Dated] = []
    chars_left = _MOST_CHARS
    for index, sentence in enumerate(sentences):
        if sentence.whose == Whose.OWN and sentence.stop - sentence.start <= chars_left:
            chars_left -= sentence.stop - sentence.start
            found += _date_sentence(wording.text[sentence.start : sentence.stop], index, sentence, said)
    return found[:_MOST_DATES]


def _date_sentence(text: str, index: int, sentence: Sentence, said: datetime) -> Iterator[Dated]:
    try:
        phrases = find_dates(text, said)
        is_request = bool(phrases) and sentence.what >= What.REQUEST
        asked = read_request(text, said, may_be_search=False) if is_request else None
    except (OverflowError, ValueError):  # The days lie outside the calendar.
        return
    # "Help me pack for Friday" tells of Friday. "What did I say on Friday?" and "Who won on Friday?" do not.
    if asked and (asked.kind != "happened" or not asked.subject or not asked.is_personal):
        return
    if not phrases and sentence.what < What.REQUEST and (length := find_length(text, said)):
        yield _place_length(length, index, sentence, said.toordinal())
    for phrase in phrases:
        dated = _place_phrase(phrase, index, sentence, said.toordinal())
        # "Always, not just today" must not be marked as past.
        if sentence.what != What.INSTRUCTION or dated.fades or not dated.ends:
            yield dated


def _place_length(length: int, index: int, sentence: Sentence, said_on: int) -> Dated:
    """It has no characters, so no date is shown for it."""
    days = said_on, said_on + length
    return Dated(
        index, sentence.start, sentence.start, *days, *days, is_rough=True, is_plan=False, ends=True, fades=True
    )


def _place_phrase(phrase: DatePhrase, index: int, sentence: Sentence, said_on: int) -> Dated:
    first = phrase.first.toordinal()
    last = phrase.last.toordinal()
    opens = first - phrase.margin
    closes = last + phrase.margin
    is_deadline = phrase.relation in ("until", "before")
    if is_deadline:
        opens = min(opens, said_on)
    is_plan = closes >= said_on and (opens > said_on or is_deadline or closes - opens <= MONTH)
    ends = is_plan and phrase.relation not in ("since", "after")
    # What a change brings, as in "I give up meat this week", outlasts its days.
    fades = ends and phrase.is_limit and (is_deadline or Flag.CHANGES not in sentence.flags)
    start = sentence.start + phrase.start
    stop = sentence.start + phrase.stop
    return Dated(index, start, stop, first, last, opens, closes, phrase.margin > 0, is_plan, ends, fades)
