"""Comparing two statements word by word, to check what a side model claims about them. Nothing here does I/O."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from langgraph_memory.labelling.languages import STOP_WORDS, guess_language
from langgraph_memory.search import keywords

_NOT = "not"
_ROOT_LETTERS = 5  # so that "allergic" and "allergy" are the same word
_NEGATIONS = frozenset(keywords.words("no not t nor never cannot without nicht kein keine nie ohne pas jamais sans"))
_NEGATIONS |= {"nao", "nunca", "sin", "sem", "不", "没", "ない"}
_SUBJECT = frozenset(keywords.words("user users nutzer benutzer usuario usuaria utilisateur utente 用户 ユーザー"))
_FILLERS = frozenset(keywords.words("actually btw fyi hello hey hi oh ok okay please really thanks well yeah yep yes"))
_TENSES = frozenset(keywords.words("was were would could should before after"))  # stop words that change what is true
# A fact that has another word for one of these may say the opposite: "likes olives" for "hate olives".
_TURNING = frozenset(
    keywords.words(
        "hate hates hated dislike dislikes avoid avoids quit stopped left leaving sold lost gave used former ex might "
        "may maybe perhaps want wants wish hope plan planning considering thinking almost rarely hardly"
    )
)
_POSSESSIVES = frozenset(keywords.words("s my our mein meine mi mon ma meu minha"))
_CAPITALISED = re.compile(r"(?<=[^\s.!?:] )[A-ZÀ-Þ]\w+")
_UNSPACED = "\u0e00"  # Words from here on are in scripts that `keywords.words` gives as characters and as pairs.


class Word(NamedTuple):
    """A word that carries meaning. One that `is_fixed` has no synonym: a name, a number, "not", "quit", or "my X"."""

    root: str
    is_fixed: bool


def read_words(text: str, language: str | None = None) -> list[Word]:
    """Return the words of a text that carry meaning, in order. "User", as a fact's subject, is not one of them."""
    language = language or guess_language(text)
    skipped = (STOP_WORDS.get(language, keywords.STOP_WORDS) - _TENSES) | _SUBJECT | _FILLERS
    skipped -= _TURNING
    names = set(keywords.words(" ".join(_CAPITALISED.findall(text))))
    found = []
    previous = ""
    for word in keywords.words(text):
        if word in _NEGATIONS:
            found.append(Word(_NOT, True))
        elif word not in skipped and (len(word) > 1 or word < _UNSPACED):
            is_fixed = word in names or word in _TURNING or not word.isalpha() or previous in _POSSESSIVES
            found.append(Word(_find_root(word, language), is_fixed))
        previous = word
    return found


def roots_of(words: Iterable[Word]) -> set[str]:
    """The roots that say what a text is about, which a negation does not."""
    return {word.root for word in words} - {_NOT}


def is_negated(words: Iterable[Word]) -> bool:
    return any(word.root == _NOT for word in words)


def says_all(restated: Sequence[Word], said: Sequence[Word], *, may_reword: bool = True) -> bool:
    """Say whether `restated` keeps everything in `said`.

    It may put a word of its own in place of one that leads up to a kept word: "lives in Porto" for "moved to Porto".
    """
    if is_negated(restated) != is_negated(said):
        return False
    kept = {word.root for word in restated}
    left_out = [index for index, word in enumerate(said) if word.root not in kept]
    if len(left_out) > (len(kept - roots_of(said)) if may_reword else 0):
        return False
    after_new = {following.root for word, following in pairwise(restated) if word.root not in roots_of(said)}
    leading = {index for index, following in enumerate(said[1:]) if following.root in after_new}
    return all(index in leading and not said[index].is_fixed for index in left_out)


def find_names(text: str) -> set[str]:
    """Return the roots of the capitalised words within a sentence. German capitalises every noun, so it has none."""
    language = guess_language(text)
    return set() if language == "german" else roots_of(read_words(" ".join(_CAPITALISED.findall(text)), language))


def _find_root(word: str, language: str) -> str:
    return keywords.stem(word, language)[:_ROOT_LETTERS] if word.isalpha() else word
