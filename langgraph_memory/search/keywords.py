"""From a text to its terms, which are hashes of its words' stems."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from py_rust_stemmers import SnowballStemmer

from langgraph_memory.ids import digest64
from langgraph_memory.labelling import languages
from langgraph_memory.labelling.languages import ENGLISH, UNKNOWN
from langgraph_memory.memo import Memo

MAX_QUERY_TERMS = 64
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, kana, Han, Hangul
_WORD = re.compile(
    f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+|[\u2600-\u27bf\U0001f300-\U0001faff])"
)
_NAME = re.compile(r"(?<=[^\s.!?] )[^\W\d_a-z]\w+")
_ASCII = "".join(char.lower() if char.isalnum() else " " for char in map(chr, range(128)))
_ACCENTS = re.compile("[\u0300-\u036f]")
STOP_WORDS = languages.STOP_WORDS[ENGLISH]
_COMMON_TEXT = """user assistant like want need know think make get got go going good great really please thanks thank
    ok okay yes hi hello hey tell say said thing time one well much many now today help let give use new way lot"""
_REPEATING_TEXT = """actually again btw fyi keep mentioned mind note please really remember reminder said still told way
    know"""
_REPEATING = frozenset(_REPEATING_TEXT.split())
_GIST_LETTERS = 5  # of each word, so that "allergic" and "allergy" are the same

_terms = Memo[int](65_536)  # by a word's hash, so that no word stays in memory


def words(text: str) -> list[str]:
    """Split into lower-case words without accents. Scripts with no spaces give each character and each pair."""
    if text.isascii():
        return text.translate(_ASCII).split()
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for run, word in _WORD.findall(text.casefold()):
        found += [word] if word else [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
    return found


def term(word: str, language: str = ENGLISH) -> int:
    """The stored form of a word: a hash of its stem."""
    key = hash(word) if language == ENGLISH else hash((word, language))
    return _terms.get(key) or _terms.keep(key, digest64(_stemmer(language).stem_word(word).encode()))


def stem(word: str, language: str) -> str:
    return str(_stemmer(language or ENGLISH).stem_word(word))


def count_terms(text: str) -> Counter[int]:
    """The terms that a document is found by, with how often it has each."""
    return Counter(_to_terms(words(text), languages.guess_language(text)))


def query_terms(query: str) -> list[int]:
    """The distinct terms of a query, without stop words unless it has nothing else."""
    language = languages.guess_language(query)
    found = words(query)
    return list(dict.fromkeys(_to_terms(_drop_stop_words(found, language) or found, language)))[:MAX_QUERY_TERMS]


def content_terms(text: str) -> set[int]:
    """The terms of a text without its English stop words, for comparing two texts word by word."""
    return {term(word) for word in set(words(text)) - STOP_WORDS}


def telling_terms(text: str) -> set[int]:
    """The terms of a text that are uncommon enough to make it relevant to a query that shares one."""
    return set(telling_terms_by_length(text))


def telling_terms_by_length(text: str) -> list[int]:
    """The same, with those of the longest words first."""
    language = languages.guess_language(text)
    found = _drop_stop_words(dict.fromkeys(words(text)), language)
    telling = (word for word in found if len(word) > 1 or not word.isalpha() or not word.isascii())
    common = _common_terms()
    terms = _to_terms(sorted(telling, key=len, reverse=True), language)
    return [term for term in dict.fromkeys(terms) if term not in common]


def name_terms(text: str) -> set[int]:
    """The terms of the words that are capitalised within a sentence."""
    return telling_terms(" ".join(_NAME.findall(text)))


def find_gist(text: str) -> int:
    """A hash that is equal for "I'm allergic to peanuts" and "Remember that I have a peanut allergy"."""
    found = words(text)
    telling = [word for word in _drop_stop_words(found, languages.guess_language(text)) if word not in _REPEATING]
    persons = {"he", "his", "she", "her", "they", "their", "you", "your"}.intersection(found)
    beginnings = {word[:_GIST_LETTERS].rstrip("s") if word.isalpha() else word for word in telling or found}
    return digest64(" ".join(sorted(beginnings | persons)).encode(errors="replace"))


def _drop_stop_words(found: Iterable[str], language: str) -> list[str]:
    stop_words = languages.STOP_WORDS.get(language, STOP_WORDS)
    return [word for word in found if word not in stop_words]


def _to_terms(found: list[str], language: str) -> list[int]:
    """A word in another language has that language's stem and also the English one.

    The language of a short text is easily mistaken, and the same word must match whatever was guessed.
    """
    if language in (ENGLISH, UNKNOWN):
        return list(map(term, found))
    return [hashed for word in found for hashed in dict.fromkeys((term(word), term(word, language)))]


@cache
def _stemmer(language: str) -> SnowballStemmer:
    return SnowballStemmer(language)


@cache
def _common_terms() -> frozenset[int]:
    return frozenset(map(term, [*STOP_WORDS, *_COMMON_TEXT.split()]))
