"""Cutting what the user asked to forget out of a message that also says other things. Nothing here does I/O."""

import re
from collections.abc import Iterator, Sequence

from langgraph_memory.labelling import split_sentences
from langgraph_memory.search import keywords

# Within a sentence, a clause that has the speaker as its subject is a statement of its own.
_NEXT_CLAUSE = re.compile(r"(?:[,;]? (?:and|but|also|plus)|[,;]) (?=I\b|[Mm]y\b)|[;；]\s*|，(?=我)")
_POINTS_BACK = re.compile(r"(?:It|That|This|He|She|They)\b")
# These words of a request say nothing of what is to go. An exception lasts until the user asks to forget again.
_ASKING = re.compile(r"(?i)\b(?:want|need|like) you to\b")
_EXCEPTION = re.compile(
    r"(?is)\b(?:but|except|keep|not the|not my)\b.*?(?:(?:\b(?:but|and)|[,;.]) (?=(?:please )?forget\b)|\Z)"
)


def terms_of(text: str) -> set[int]:
    return {keywords.term(word) for word in set(keywords.words(text)) - keywords.STOP_WORDS}


def find_rest(text: str, hints: Sequence[str]) -> str | None:
    """`text` without the statements that the first useful hint is about. None if no hint is about any of them."""
    parts = list(_divide(text))
    for hint in hints:
        subject = _ASKING.sub("", hint)
        wanted = terms_of(_EXCEPTION.sub("", subject)) or terms_of(subject)
        shares = [len(wanted & terms_of(part)) for part in parts]
        if best := max(shares, default=0):
            return _join_the_others(parts, [share * 2 > best for share in shares])
    return None


def _divide(text: str) -> Iterator[str]:
    for start, stop in split_sentences(text):
        yield from (clause.strip() for clause in _NEXT_CLAUSE.split(text[start:stop]) if clause.strip())


def _join_the_others(parts: Sequence[str], are_meant: Sequence[bool]) -> str:
    kept = []
    is_cut = False
    for part, is_meant in zip(parts, are_meant, strict=True):
        is_cut = is_meant or (is_cut and _POINTS_BACK.match(part) is not None)
        if not is_cut:
            kept.append(f"{part}." if part[-1].isalnum() else part)
    rest = " ".join(kept)
    return rest if terms_of(rest) else ""
