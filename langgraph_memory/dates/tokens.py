"""Cutting a text into sentences and tokens. A Chinese character is a token of its own."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

HAN = "\u3400-\u9fff"
# Digits joined by one kind of separator stay together, so that no part of 1.2.3 or 10:30 is read as a number.
TOKEN = re.compile(rf"\d+(?:([./:])\d+(?:\1\d+)*|(?:-\d+){{2,}})?|(?:[^\W\d_{HAN}]|[\u0300-\u036f])+|\S")
# A dot after a digit ends no sentence: "am 2. Oktober".
SENTENCE_END = re.compile(r"[!?\n。！？]+|(?<!\d)\.\s+(?=[A-ZÀ-Þ¿¡])")
CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]{1,200}`|://[!-~]+", re.DOTALL)
SAME_MARKS = str.maketrans("’‘–—〜、", "''--~,")


class Token(NamedTuple):
    word: str
    """In lower case, with variant forms made one."""
    start: int
    stop: int
    is_capitalised: bool
    is_glued: bool
    """No space parts it from the token before."""


def fold_word(word: str) -> str:
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFKC", word).lower().translate(SAME_MARKS)


def is_han(word: str) -> bool:
    return "\u3400" <= word[0] <= "\u9fff"


def blank_code(text: str) -> str:
    """The text with spaces in place of its code and its links, so that offsets stay as they were."""
    return CODE.sub(lambda match: " " * len(match[0]), text)


def split_sentences(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for match in SENTENCE_END.finditer(text):
        yield start, match.end()
        start = match.end()
    if start < len(text):
        yield start, len(text)


def collect_words(text: str) -> set[str]:
    """The distinct tokens of a text, for much less than `split_tokens` costs."""
    words = set()
    for chunk in set(text.split()):
        if chunk.isascii() and chunk.isalpha():
            words.add(chunk.lower())
        else:
            words.update(fold_word(match[0]) for match in TOKEN.finditer(chunk))
    return words


def split_tokens(text: str, start: int, stop: int) -> list[Token]:
    tokens = []
    previous_stop = -1
    for match in TOKEN.finditer(text, start, stop):
        written = match[0]
        token_start, token_stop = match.span()
        is_glued = token_start == previous_stop
        tokens.append(Token(fold_word(written), token_start, token_stop, written.istitle(), is_glued))
        previous_stop = token_stop
    return tokens
