"""A sentence as one language reads it: its tokens, their classes, and the runs that the grammar builds from them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from langgraph_memory.dates.chart import Cell
from langgraph_memory.dates.digits import classify_digits
from langgraph_memory.dates.grammar import load_grammar
from langgraph_memory.dates.lexicon import Lexicon
from langgraph_memory.dates.periods import is_southern
from langgraph_memory.dates.tokens import Token, is_han

NO_TOKEN = Token(" ", 0, 0, is_capitalised=False, is_glued=False)
DOUBTFUL_CLASSES = ("month", "short_month", "weekday", "season")
# What may follow a doubtful word that is a time: "in may and june", "na sexta passada".
FOLLOWING_CLASSES = ("clause", "and", "to", "shift_after", "ordinal", "hour")


class Sentence:
    def __init__(self, tokens: list[Token], lexicon: Lexicon, now: datetime) -> None:
        self.tokens = tokens
        self.lexicon = lexicon
        self.today = now.date()
        self.chart: list[Cell] = [{} for _ in range(len(tokens) + 1)]
        self._ending_classes: list[set[str]] = [set() for _ in self.chart]

        for start in range(len(tokens) - 1, -1, -1):
            for stop, classes in self._look_up(start):
                for word_class, value in classes.items():
                    if not self._can_be(word_class, start, stop, classes):
                        continue
                    if word_class == "season" and is_southern(now):
                        value = (value + 5) % 12 + 1
                    self.chart[start].setdefault(word_class, {})[stop] = value
                    self._ending_classes[stop].add(word_class)
        load_grammar().fill_chart(self.chart)

    def get_token(self, index: int) -> Token:
        if 0 <= index < len(self.tokens):
            return self.tokens[index]
        return NO_TOKEN

    def begins(self, index: int, *classes: str) -> bool:
        """Whether a word of one of the classes begins at this token."""
        return 0 <= index < len(self.chart) and not self.chart[index].keys().isdisjoint(classes)

    def ends_before(self, index: int, *classes: str) -> bool:
        """Whether a word of one of the classes ends just before this token."""
        return index > 0 and not self._ending_classes[index].isdisjoint(classes)

    def _look_up(self, start: int) -> Iterator[tuple[int, dict[str, Any]]]:
        word = self.tokens[start].word
        if word[0].isdecimal():
            yield start + 1, classify_digits(word, self.lexicon.language.is_day_first, self.today)

        entry = self.lexicon.root.following.get(word)
        stop = start + 1
        while entry is not None:
            # The last character of a match may belong to the next word: 上周一起 is "last week together".
            if stop - start == 1 or not self.begins(stop - 1, "unbroken"):
                yield stop, entry.classes
            if not entry.following:
                return
            if self.get_token(stop).word == "-":
                stop += 1
            entry = entry.following.get(self.get_token(stop).word)
            stop += 1

    def _can_be(self, word_class: str, start: int, stop: int, classes: dict[str, Any]) -> bool:
        token = self.tokens[start]
        if word_class == "ordinal_mark":
            return token.is_glued
        if word_class == "number":
            # 十二 is twelve, never ten and two.
            return not (is_han(token.word) and self._continues_number(start, stop))
        if word_class == "named":
            # A capital within a sentence makes a name or a noun: "USA Today", "guten Morgen".
            return not (token.is_capitalised and stop == start + 1 and self._follows_word(start))
        if word_class in DOUBTFUL_CLASSES and "doubtful" in classes:
            return self._is_doubt_settled(start, stop)
        return True

    def _continues_number(self, start: int, stop: int) -> bool:
        return any("number" in classes for longer, classes in self._look_up(start) if longer > stop)

    def _follows_word(self, index: int) -> bool:
        previous = self.get_token(index - 1).word
        return previous.isalpha() and not is_han(previous)

    def _is_doubt_settled(self, start: int, stop: int) -> bool:
        """Whether a word such as "may" stands where only a time would."""
        if self.tokens[start].is_capitalised and start > 0:
            return True
        if not self.get_token(stop).word.isalpha():
            return True
        return self.begins(stop, *FOLLOWING_CLASSES)
