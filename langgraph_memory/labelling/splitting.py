"""Dividing a text into sentences. It needs no hint of the language, and keeps each sentence's place in the text."""

import re
from collections.abc import Iterator

Bounds = tuple[int, int]

LONGEST = 400  # characters in a sentence
_BREAK = re.compile(r"(?<=[.!?…؟।])[\"')”’»]*\s+|(?<=[。！？])[」』”]?|(?<!\s)\s*\n\s*")
_ABBREVIATION = re.compile(
    r"(?:\b(?i:mrs?|ms|dra?|prof|st|mt|jr|sra?|nr|vs|approx|ca|bzw|e\.g|i\.e|z\.b|mme)"
    r"|(?:^|[A-Z]\w* |\.)[A-Z]|^\W*\d+)\.$"
)
# German, as in "am 3. März", but not "I am 71."
_ORDINAL = re.compile(r"(?<!\b[Ii] )\b(?i:am|vom|zum|den|der|im|bis|ab|seit|dem) \d{1,2}\.$")


def split_sentences(text: str) -> list[Bounds]:
    """Return the bounds of each sentence or line. One that is longer than `LONGEST` is cut between words."""
    found: list[Bounds] = []
    start = 0
    for gap in _BREAK.finditer(text):
        stop = gap.start() + len(gap[0].rstrip())
        ending = text[max(start, stop - 16) : stop]
        if "\n" not in gap[0] and (_ABBREVIATION.search(ending) or _ORDINAL.search(ending)):
            continue
        found += _cut_to_length(text, start, stop)
        start = gap.end()
    found += _cut_to_length(text, start, len(text.rstrip()))
    return found


def _cut_to_length(text: str, start: int, stop: int) -> Iterator[Bounds]:
    while stop - start > LONGEST:
        space = text.rfind(" ", start + LONGEST // 2, start + LONGEST)
        cut = space + 1 if space > 0 else start + LONGEST
        yield from _trim(text, start, cut)
        start = cut
    yield from _trim(text, start, stop)


def _trim(text: str, start: int, stop: int) -> Iterator[Bounds]:
    piece = text[start:stop]
    if piece.strip():
        yield stop - len(piece.lstrip()), start + len(piece.rstrip())
