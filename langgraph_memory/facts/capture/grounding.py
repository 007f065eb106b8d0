"""Checking extracted facts against the user's words, and dividing those words among them. Nothing here does I/O.

A sentence that its facts restate in full is left to them. One that says more than its facts, or something else, is
shown in their place. One that gave no fact stays as it is. So a side model can lose nothing that the user said.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import count, takewhile

from langgraph_memory.dates import DatePhrase, find_dates
from langgraph_memory.facts.capture.comparing import Word, find_names, read_words, roots_of, says_all
from langgraph_memory.facts.storage.excising import POINTS_BACK
from langgraph_memory.labelling import Flag, Sentence, What, Whose
from langgraph_memory.labelling.languages import guess_language

_LONG_NAME = re.compile(r"(?<= )[A-Z][a-z]+(?: [A-Z][a-z]+)+")
LASTING = 0.7  # A sentence that is more likely than this to be lasting enters the profile by itself.
_PASSING = 0.05  # A sentence that is less likely than this to be lasting is not, whatever the extractor says.
_MOST_NEW = 6  # words that rewording may bring. A fact with more is the model answering the user.
_OF_BEST = 0.5  # A fact came from the sentences that share more than this part of the words that the best one shares.


@dataclass(frozen=True, slots=True)
class Part:
    """Some sentences of a message, by index, with the positions of the facts that came from them."""

    sentences: frozenset[int]
    facts: frozenset[int]


class Message:
    """One of the user's messages, with its labelled sentences and the assistant's question that it answers."""

    def __init__(self, text: str, sentences: Sequence[Sentence], asked: str | None, said_at: datetime) -> None:
        self._text = text
        self._sentences = sentences
        self._asked = asked or ""
        self._said_at = said_at
        self._language = guess_language(f"{self._asked} {text}")
        self.texts = [text[sentence.start : sentence.stop] for sentence in sentences]
        self._roots = [roots_of(self._read(self._with_question(index))) for index in range(len(sentences))]

    def abbreviate(self, fact: str) -> str:
        """Write a fact's names as the message does, if it has their initials: "UK" for "United Kingdom"."""

        def shorten(name: re.Match[str]) -> str:
            initials = "".join(word[0] for word in name[0].split())
            found = re.search(rf"\b(?:{initials}[A-Z]?|{initials.lower()})\b", self._text)
            return found[0] if found and self._read(found[0]) else name[0]

        return _LONG_NAME.sub(shorten, fact)

    def find_sources(self, fact: str, are_alike: Callable[[str, str], bool]) -> set[int]:
        """Return the sentences that a fact came from: by their words or, if none has any, by what they mean."""
        roots = roots_of(self._read(fact))
        shared = [roots & theirs for theirs in self._roots]
        most = max(map(len, shared))
        if not most:
            telling = (index for index, sentence in enumerate(self._sentences) if sentence.may_tell)
            return {index for index in telling if are_alike(fact, self._with_question(index))}
        own = [index for index, sentence in enumerate(self._sentences) if sentence.may_be_own]
        best = max(own, key=lambda index: len(shared[index]), default=None)
        found = {index for index, some in enumerate(shared) if len(some) > _OF_BEST * most}
        # A fact may join two sentences, the second of which adds only a word.
        return found | {index for index in own if best is not None and shared[index] - shared[best]}

    def is_own(self, sources: set[int]) -> bool:
        """Say whether some of these sentences are the user's own, and not pasted or invented."""
        return any(self._sentences[index].may_be_own for index in sources)

    def is_lasting(self, sentences: frozenset[int]) -> bool:
        return any(self._sentences[index].lasting > LASTING for index in sentences)

    def is_passing(self, sources: set[int]) -> bool:
        return all(self._sentences[index].lasting < _PASSING for index in sources)

    def is_invented(self, fact: str, heard: str) -> bool:
        """Say whether a fact has a name, or mostly words, that are neither in the message nor in what was `heard`."""
        undated = _without(fact, self._find_dates(fact))
        roots = roots_of(read_words(undated, guess_language(fact)))
        new = roots - roots_of(read_words(f"{self._text}\n{heard}", guess_language(fact)))
        return not new.isdisjoint(find_names(undated)) or len(new) > max(_MOST_NEW, len(roots - new))

    def is_other_language(self, fact: str) -> bool:
        return guess_language(fact) != self._language

    def divide(self, sources: Mapping[int, set[int]]) -> list[Part]:
        """Group the facts that share a sentence, given the sentences that each came from."""
        parts: list[Part] = []
        taken = set().union(*sources.values())
        for position, own in sources.items():
            sentences = own.union(*(takewhile(partial(self._is_dependent, taken), count(index + 1)) for index in own))
            joined = [part for part in parts if part.sentences & sentences]
            parts = [part for part in parts if part not in joined]
            its_sentences = frozenset(sentences).union(*(part.sentences for part in joined))
            parts.append(Part(its_sentences, frozenset([position]).union(*(part.facts for part in joined))))
        return parts

    def is_restated(self, sentences: frozenset[int], facts: Sequence[str]) -> bool:
        """Say whether these facts together say all that these sentences do. Nothing of health may be reworded."""
        days = {phrase.first for fact in facts for phrase in self._find_dates(fact)}
        restated = [word for fact in facts for word in self._read(fact)]
        said: list[Word] = []
        for index in sorted(sentences):
            text = self.texts[index]
            said += self._read(_without(text, [phrase for phrase in self._find_dates(text) if phrase.first in days]))
        is_health = any(self._sentences[index].what == What.HEALTH for index in sentences)
        return says_all(restated, said, may_reword=not is_health)

    def join(self, sentences: frozenset[int]) -> str:
        """Return these sentences as one text, with the spacing that followed each."""
        stops = [*(sentence.start for sentence in self._sentences[1:]), len(self._text)]
        return "".join(self._text[self._sentences[index].start : stops[index]] for index in sorted(sentences)).strip()

    def has_answer(self, sentences: frozenset[int]) -> bool:
        return any(Flag.ANSWERS in self._sentences[index].flags for index in sentences)

    def _is_dependent(self, taken: set[int], index: int) -> bool:
        """Say whether a sentence that gave no fact needs the one before it, as "He is deaf" or a pasted text does."""
        if index in taken or index == len(self._sentences):
            return False
        sentence = self._sentences[index]
        if sentence.whose != Whose.OWN:
            return any(Flag.FRAME in self._sentences[source].flags for source in taken)
        return Flag.LEANS in sentence.flags or bool(POINTS_BACK.match(self.texts[index]))

    def _with_question(self, index: int) -> str:
        is_answer = Flag.ANSWERS in self._sentences[index].flags
        return f"{self._asked} {self.texts[index]}" if is_answer else self.texts[index]

    def _read(self, text: str) -> list[Word]:
        return read_words(text, self._language)

    def _find_dates(self, text: str) -> list[DatePhrase]:
        try:
            return find_dates(text, self._said_at)
        except (OverflowError, ValueError):  # The days lie outside the calendar.
            return []


def _without(text: str, phrases: Sequence[DatePhrase]) -> str:
    for phrase in reversed(phrases):
        text = text[: phrase.start] + text[phrase.stop :]
    return text
