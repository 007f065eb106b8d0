"""From a text to its terms, which are hashes of its words' stems."""

import re
import unicodedata
from collections import Counter

from py_rust_stemmers import SnowballStemmer

from langgraph_memory.ids import digest64
from langgraph_memory.memo import Memo

MAX_QUERY_TERMS = 64
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, kana, Han, Hangul
_WORD = re.compile(
    f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+|[\u2600-\u27bf\U0001f300-\U0001faff])"
)
_ASCII = "".join(char.lower() if char.isalnum() else " " for char in map(chr, range(128)))
_ACCENTS = re.compile("[\u0300-\u036f]")
_STEMMER = SnowballStemmer("english")
_STOP_TEXT = """a about after all also am an and any are as at be been before being both but by can could d did do does
    doing for from had has have having he her here hers him his how i if in into is it its just ll m me my no nor not of
    on or our out re s she should so some such t than that the their them then there these they this those to too up us
    ve very was we were what when where which while who whom whose why will with would you your"""
STOP_WORDS = frozenset(_STOP_TEXT.split())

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


def term(word: str) -> int:
    """The stored form of a word: a hash of its stem."""
    key = hash(word)
    return _terms.get(key) or _terms.keep(key, digest64(_STEMMER.stem_word(word).encode()))


def count_terms(text: str) -> Counter[int]:
    """The terms that a document is found by, with how often it has each."""
    return Counter(map(term, words(text)))


def query_terms(query: str) -> list[int]:
    """The distinct terms of a query, without stop words unless it has nothing else."""
    found = words(query)
    telling = [word for word in found if word not in STOP_WORDS] or found
    return list(dict.fromkeys(map(term, telling)))[:MAX_QUERY_TERMS]
