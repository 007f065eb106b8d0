"""The days that a text names."""

import re
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache

from langgraph_memory.dates.lexicon import Lexicon, choose_lexicons, count_known_words, load_lexicons
from langgraph_memory.dates.matches import find_matches
from langgraph_memory.dates.periods import Period, add_days
from langgraph_memory.dates.sentences import Sentence
from langgraph_memory.dates.tense import Surroundings
from langgraph_memory.dates.times import Relation
from langgraph_memory.dates.tokens import blank_code, collect_words, split_sentences, split_tokens

# Digits that can name a time with no word of time beside them: a year, a date, "4th", "am 4.", "Q3".
DATE_DIGITS = re.compile(r"\d(?:\d{3}|[-/.]\d+[-/.]|/\d|[^\W\d]|°|\.(?!\d)|(?<=[QqTt]\d))")


@dataclass(frozen=True, slots=True)
class DatePhrase:
    """`text[start:stop]` names the days from `first` to `last`, both included."""

    start: int
    stop: int
    first: date
    last: date
    relation: Relation = "on"
    """How the statement stands to those days. In "until Sunday" the days are Sunday alone, and this is "until"."""
    margin: int = 0
    """By how many days the speaker may be off, as in "two months ago"."""
    is_limit: bool = field(default=False, compare=False)
    """All that its sentence says holds only for these days, as in "I'm at my parents' this week"."""

    @property
    def covered(self) -> Period:
        """The days that the statement may be about. An open end is `date.min` or `date.max`."""
        return cover_days(Period(self.first, self.last), self.relation, self.margin)


def cover_days(named: Period, relation: Relation, margin: int) -> Period:
    first = add_days(named.first, -margin)
    last = add_days(named.last, margin)
    match relation:
        case "since":
            return Period(first, date.max)
        case "until":
            return Period(date.min, last)
        case "before":
            return Period(date.min, add_days(named.first, margin - 1))
        case "after":
            return Period(add_days(named.last, 1 - margin), date.max)
    return Period(first, last)


def require_aware(now: datetime) -> None:
    if now.utcoffset() is None:
        raise ValueError(f"The time of speaking needs a time zone, to tell which day it was: {now.isoformat()}")


def find_dates(text: str, now: datetime) -> list[DatePhrase]:
    """The time phrases of a text that was said at `now`, in order. An ambiguous phrase is left out.

    `now` is aware and in the speaker's zone: its own date is "today".
    """
    require_aware(now)
    text = blank_code(text)
    text_words = collect_words(text)
    if not may_name_days(text, text_words):
        return []

    text_languages = count_known_words(text_words)
    phrases: list[DatePhrase] = []
    for start, stop in split_sentences(text):
        words = text_words if stop - start == len(text) else collect_words(text[start:stop])
        has_digits = DATE_DIGITS.search(text, start, stop) is not None
        if not has_digits and _collect_anchors().isdisjoint(words):
            continue
        lexicons = choose_lexicons(words, text_languages)
        if not has_digits and all(lexicon.anchors.isdisjoint(words) for lexicon in lexicons):
            continue
        tokens = split_tokens(text, start, stop)
        readings = {lexicon: _read_sentence(Sentence(tokens, lexicon, now)) for lexicon in lexicons}
        phrases += _merge_readings(text, readings)
    return phrases


def find_length(text: str, now: datetime) -> int | None:
    """The days for which a state holds, in a sentence such as "I'm on antibiotics for ten days".

    Its first day is not known, so this is no date to show.
    """
    words = collect_words(text)
    if not may_name_days(text, words):
        return None
    tokens = split_tokens(text, 0, len(text.rstrip(".! ")))
    for lexicon in choose_lexicons(words, count_known_words(words)):
        sentence = Sentence(tokens, lexicon, now)
        has_clauses = any("clause" in cell or "comma" in cell for cell in sentence.chart)
        if sentence.begins(0, "ongoing") and not has_clauses:
            lengths = [cell["length"].get(len(tokens)) for cell in sentence.chart if "length" in cell]
            return next(filter(None, lengths), None)
    return None


def may_name_days(text: str, words: set[str]) -> bool:
    """A quick test that spares most texts from being parsed."""
    return not _collect_anchors().isdisjoint(words) or DATE_DIGITS.search(text) is not None


@cache
def _collect_anchors() -> frozenset[str]:
    return frozenset().union(*(lexicon.anchors for lexicon in load_lexicons()))


def _read_sentence(sentence: Sentence) -> set[DatePhrase]:
    phrases = set()
    for match in find_matches(sentence):
        if match.is_certain:
            start = sentence.tokens[match.start].start
            stop = sentence.tokens[match.stop - 1].stop
            time = match.time
            is_limit = Surroundings(sentence, match.start, match.stop).is_limited_by(time)
            phrases.add(DatePhrase(start, stop, *match.periods[0], time.relation, time.margin, is_limit))
    return phrases


def _merge_readings(text: str, readings: dict[Lexicon, set[DatePhrase]]) -> list[DatePhrase]:
    """The phrases that no likely language disputes. A language has a say on a phrase if it knows all of its words."""
    merged: list[DatePhrase] = []
    for phrase in sorted(set().union(*readings.values()), key=lambda phrase: (phrase.start, -phrase.stop)):
        if merged and phrase.start < merged[-1].stop:
            continue
        dissenters = [lexicon for lexicon, phrases in readings.items() if phrase not in phrases]
        if dissenters:
            words = {word for word in collect_words(text[phrase.start : phrase.stop]) if word.isalpha()}
            scripts = {lexicon.language.script for lexicon, phrases in readings.items() if phrase in phrases}
            if any(words <= lexicon.vocabulary and lexicon.language.script in scripts for lexicon in dissenters):
                continue
        merged.append(phrase)
    return merged
