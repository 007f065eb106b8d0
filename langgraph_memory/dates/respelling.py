"""Guessing the time that a loosely written word means: "yesteday", "on sat", "on 3/5". Only requests are read so."""

from datetime import date
from difflib import get_close_matches

from langgraph_memory.dates.digits import SEPARATOR
from langgraph_memory.dates.periods import add_units, make_days
from langgraph_memory.dates.sentences import Sentence
from langgraph_memory.dates.tokens import Token

# After one of these, "sat" and "Jan" are times.
CUE_CLASSES = ("on", "in", "of", "from", "since", "shift", "part")
SHORTEST_ABBREVIATION = 3
SHORTEST_MISSPELLING = 6
LEAST_LIKENESS = 0.85


def respell_token(sentence: Sentence, index: int) -> list[Token] | None:
    """The sentence's tokens with a time in place of one of them, or None if that one resembles no time."""
    token = sentence.tokens[index]
    word = _guess_word(sentence, index)
    if word is None:
        return None
    return [*sentence.tokens[:index], token._replace(word=word, is_capitalised=False), *sentence.tokens[index + 1 :]]


def _guess_word(sentence: Sentence, index: int) -> str | None:
    word = sentence.tokens[index].word
    is_cued = sentence.ends_before(index, *CUE_CLASSES) or sentence.begins(index + 1, "dash")
    if word[0].isdecimal():
        is_cued = is_cued or sentence.ends_before(index, "day_word")
        day = _find_latest_day(word, sentence.today) if is_cued else None
        return day.isoformat() if day else None

    lexicon = sentence.lexicon
    if is_cued and len(word) >= SHORTEST_ABBREVIATION:
        for name in lexicon.calendar_names:
            if name.startswith(word):
                return name
    if len(word) < SHORTEST_MISSPELLING:
        return None
    return next(iter(get_close_matches(word, sorted(lexicon.anchors), 1, LEAST_LIKENESS)), None)


def _find_latest_day(word: str, today: date) -> date | None:
    """The latest day up to today that these digits may name, with the day or the month first."""
    parts = SEPARATOR.split(word)
    if len(parts) > 3 or not all(part.isdecimal() and len(part) <= 4 for part in parts):
        return None
    numbers = [int(part) for part in parts]
    if len(numbers) == 1:
        months = [today, add_units(today, -1, "month")]
        readings = [(month.year, month.month, numbers[0]) for month in months]
    else:
        years = [2000 + numbers[2] % 100] if len(numbers) == 3 else [today.year, today.year - 1]
        readings = [(year, *order) for year in years for order in ((numbers[0], numbers[1]), (numbers[1], numbers[0]))]
    days = [period.first for reading in readings for period in make_days(*reading)]
    return max((day for day in days if day <= today), default=None)
