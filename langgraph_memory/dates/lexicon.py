"""A language's table, made ready for looking words up, and the choice of language for a sentence."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from langgraph_memory.dates.languages import LANGUAGES
from langgraph_memory.dates.languages.table import Language
from langgraph_memory.dates.tokens import TOKEN, fold_word

CHOICE = re.compile(r"\[([^]]*)\]")
MARKS = {"dash": "-, ~", "slash": "/", "dot": "."}
# Every time phrase has a word of one of these classes, a year or a date in digits.
ANCHOR_CLASSES = {"named", "unit", "weekday", "month", "short_month", "season", "holiday", "easter", "half_year"}
ANCHOR_CLASSES |= {"day_mark", "day_word", "month_mark", "genitive", "weekdays", "nights"}
# A request that asks by time has such a word too, or else a whole phrase of one of these classes.
REQUEST_CLASSES = {"vague", "hours", "last_time", "last_chat", "upcoming", "change", "change_verb", "over_time", "said"}


@dataclass(slots=True)
class Entry:
    """A node in the tree of a language's phrases."""

    classes: dict[str, Any] = field(default_factory=dict)
    following: dict[str, "Entry"] = field(default_factory=dict)


class Lexicon:
    def __init__(self, language: Language) -> None:
        self.language = language
        self.root = Entry()
        self.vocabulary: set[str] = set()
        self.anchors: set[str] = set()
        self.request_phrases: set[tuple[str, ...]] = set()
        self.calendar_names: list[str] = []
        self.past_form = re.compile(language.past_form)
        self.future_form = re.compile(language.future_form)

        entries = list(_list_entries(language))
        written = {words for words, _, _ in entries}
        for words, word_class, value in entries:
            self._add_entry(words, word_class, value)
            # People leave accents out. That must not turn "des" into "dès".
            unaccented = tuple(map(_strip_accents, words))
            if unaccented not in written:
                self._add_entry(unaccented, word_class, value)
        self._add_entry((",",), "comma", True)

    def _add_entry(self, words: tuple[str, ...], word_class: str, value: Any) -> None:
        entry = self.root
        for word in words:
            entry = entry.following.setdefault(word, Entry())
        entry.classes.setdefault(word_class, value)
        self.vocabulary.update(word for word in words if word.isalpha())
        if word_class in ANCHOR_CLASSES:
            self.anchors.add(max(reversed(words), key=len))
        if word_class in REQUEST_CLASSES:
            self.request_phrases.add(words)
        if word_class in ("weekday", "month") and len(words) == 1:
            self.calendar_names.append(words[0])


def _strip_accents(word: str) -> str:
    if word.isascii():
        return word
    return "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))


def _expand_choices(phrase: str) -> Iterator[str]:
    choice = CHOICE.search(phrase)
    if choice is None:
        yield phrase
        return
    for option in choice[1].split("|"):
        yield from _expand_choices(phrase[: choice.start()] + option + phrase[choice.end() :])


def _list_entries(language: Language) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    groups: list[tuple[str, Any, str]] = [(name, True, phrases) for name, phrases in (MARKS | language.words).items()]
    for name, row in language.rows.items():
        first_value = 0 if name in ("weekday", "weekdays", "numeral") else 1
        groups += [(name, value, phrases) for value, phrases in enumerate(row.split(";"), first_value)]
    for name, meanings in language.meanings.items():
        groups += [(name, value, phrases) for value, phrases in meanings.items()]

    for name, value, phrases in groups:
        for phrase in phrases.split(","):
            for spelling in _expand_choices(phrase.strip()):
                words = tuple(fold_word(match[0]) for match in TOKEN.finditer(spelling))
                if words:
                    yield words, name, value


@cache
def load_lexicons() -> tuple[Lexicon, ...]:
    return tuple(Lexicon(language) for language in LANGUAGES)


def count_known_words(words: set[str]) -> dict[Lexicon, int]:
    return {lexicon: len(lexicon.vocabulary & words) for lexicon in load_lexicons()}


def choose_lexicons(sentence_words: set[str], known_in_text: dict[Lexicon, int]) -> list[Lexicon]:
    """For each script in the sentence, the languages that know most of its words. The whole text breaks a tie."""
    best_scores: dict[str, tuple[int, int]] = {}
    scored = []
    for lexicon, known in count_known_words(sentence_words).items():
        score = (known, known_in_text[lexicon])
        script = lexicon.language.script
        best_scores[script] = max(score, best_scores.get(script, score))
        scored.append((lexicon, score))

    chosen = [lexicon for lexicon, score in scored if score[0] and score == best_scores[lexicon.language.script]]
    if chosen:
        return chosen
    best_score = max(best_scores.values())
    return [lexicon for lexicon, score in scored if score == best_score]
