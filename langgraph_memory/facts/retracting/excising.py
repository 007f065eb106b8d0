"""Cutting what the user asked to forget out of a message that also says other things. Nothing here does I/O."""

import re
from collections.abc import Iterator, Sequence

from langgraph_memory.labelling import What, label_message, split_sentences
from langgraph_memory.search.keywords import content_terms

# Within a sentence, a clause that has the speaker as its subject is a statement of its own.
_NEXT_CLAUSE = re.compile(r"(?:[,;]? (?:and|but|also|plus)|[,;]) (?=I\b|[Mm]y\b)|[;；]\s*|，(?=我)")
_POINTS_BACK = re.compile(r"(?:It|That|This|He|She|They)\b")
# These words of a request say nothing of what is to go. An exception lasts until the user asks to forget again.
_ASKING = re.compile(r"(?i)\b(?:want|need|like) you to\b")
_EXCEPTION = re.compile(
    r"(?is)\b(?:but|except|keep|not the|not my)\b.*?(?:(?:\b(?:but|and)|[,;.]) (?=(?:please )?forget\b)|\Z)"
)
_JOINT = re.compile(r",? (?:and|but|und|aber|et|mais|y|pero) |[,，]\s*")
_LACKS_SUBJECT = re.compile(r"(?:am|have|had|was|take|use|need|get|suffer|can|cannot|do|don't)\b")
_ABOUT_HEALTH = re.compile(
    r"(?i)health|m[eé]dic|diagn|al+[eé]rg|condition|illness|disease|sick|symptom|injur|disab|pregnan|treatment|therap"
    r"|prescri|\b(?:meds|pills?|drugs?|doctor|diet)\b|gesund|krank|santé|malad|salud|enferm|病|健康"
)


def find_rest(text: str, hints: Sequence[str]) -> str | None:
    """`text` without the statements that the first useful hint is about. None if no hint is about any of them."""
    parts = list(_divide(text))
    for hint in hints:
        subject = _ASKING.sub("", hint)
        wanted = content_terms(_EXCEPTION.sub("", subject)) or content_terms(subject)
        shares = [len(wanted & content_terms(part)) for part in parts]
        if best := max(shares, default=0):
            return _join_the_others(parts, [share * 2 > best for share in shares], wanted)
    return None


def find_unmeant_health(text: str, hints: Sequence[str]) -> str | None:
    """What a message says of health beside other things, for when the hints name no part and are not about health."""
    pieces = [piece for part in _divide(text) for piece in _split_at_joints(part)]
    kept = [piece for piece in pieces if _tells_of_health(piece)]
    if len(kept) == len(pieces) or any(map(_ABOUT_HEALTH.search, hints)):
        return None
    return _join(kept)


def _tells_of_health(text: str) -> bool:
    return any(sentence.what == What.HEALTH for sentence in label_message(text).sentences)


def _split_at_joints(part: str) -> list[str]:
    """Divide more finely than `_divide`, at the risk of pieces that are not whole statements."""
    pieces = [piece for piece in _JOINT.split(part) if piece]
    if not re.match(r"I\b", part):
        return pieces
    return [f"I {piece}" if _LACKS_SUBJECT.match(piece) else piece for piece in pieces]


def _divide(text: str) -> Iterator[str]:
    for start, stop in split_sentences(text):
        yield from (clause.strip() for clause in _NEXT_CLAUSE.split(text[start:stop]) if clause.strip())


def _join_the_others(parts: Sequence[str], are_meant: Sequence[bool], wanted: set[int]) -> str:
    kept = []
    is_cut = False
    is_health_meant = False
    for part, is_meant in zip(parts, are_meant, strict=True):
        is_cut = is_meant or (is_cut and _POINTS_BACK.match(part) is not None)
        if not is_cut:
            kept.append(part)
            continue
        pieces = _split_at_joints(part)
        others = [piece for piece in pieces if wanted.isdisjoint(content_terms(piece))]
        if is_meant:
            is_health_meant = any(_tells_of_health(piece) for piece in pieces if piece not in others)
        if is_health_meant:  # What follows is likely to say more of the same, unless it is a statement of its own.
            others = [piece for piece in others if is_meant and piece.startswith("I ")]
        kept += filter(_tells_of_health, others)
    return _join(kept)


def _join(parts: Sequence[str]) -> str:
    rest = " ".join(f"{part}." if part[-1].isalnum() else part for part in parts)
    return rest if content_terms(rest) else ""
