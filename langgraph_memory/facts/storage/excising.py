"""Cutting what is forgotten or withdrawn out of a message that also says other things. Nothing here does I/O."""

import re
from collections.abc import Iterator, Sequence

from langgraph_memory.labelling import What, label_message, split_sentences
from langgraph_memory.search.keywords import content_terms

# Within a sentence, a clause that has the speaker as its subject is a statement of its own.
_NEXT_CLAUSE = re.compile(r"(?:[,;]? (?:and|but|also|plus)|[,;]) (?=I\b|[Mm]y\b)|[;；]\s*|，(?=我)")
POINTS_BACK = re.compile(r"(?:It|That|This|He|She|They)\b")
# These words of a request say nothing of what is to go. An exception lasts until the user asks to forget again.
_ASKING = re.compile(r"(?i)\b(?:want|need|like) you to\b")
_EXCEPTION = re.compile(
    r"(?is)\b(?:but|except|keep|not the|not my)\b.*?(?:(?:\b(?:but|and)|[,;.]) (?=(?:please )?forget\b)|\Z)"
)
_JOINT = re.compile(r",? (?:and|but|und|aber|et|mais|y|pero) |[,，]\s*")
_LACKS_SUBJECT = re.compile(r"(?:am|have|had|was|take|use|need|get|suffer|can|cannot|do|don't)\b")
_NEXT_VERB = re.compile(r"(?:,? and|,) (?=(?:am|have|live|work|study|like|love|hate|prefer|play|speak|drive|own) )")
_EVERYTHING = re.compile(r"(?i)\b(?:all|everything|whole|entire)\b")
_NO_SUBJECT = """forget delete remove erase drop please just now earlier last said say told tell mentioned message thing
    fact memory remember know actually ok okay go everything whole entire"""
_ALL_HEALTH = re.compile(r"(?i)health|m[eé]dical|gesund|santé|salud|健康")
_ALLERGY = re.compile(r"(?i)al+[eé]rg|intoleran|anaphyla|epipen|c(?:o)?eliac|过敏|過敏|アレルギー")
_ABOUT_HEALTH = re.compile(
    r"(?i)m[eé]dic|diagn|condition|illness|disease|sick|symptom|injur|disab|pregnan|treatment|therap|prescri"
    r"|\b(?:meds|pills?|drugs?|doctor|diet)\b|krank|malad|enferm|病"
)


def find_rest(text: str, hints: Sequence[str]) -> str | None:
    """`text` without the statements that the first useful hint is about. None if no hint is about any of them."""
    parts = list(_divide(text))
    for hint in hints:
        if text.strip() == hint.strip():
            return ""
        subject = _ASKING.sub("", hint)
        meant = _EXCEPTION.sub("", subject)
        wanted = content_terms(meant) or content_terms(subject)
        shares = [len(wanted & content_terms(part)) for part in parts]
        if best := max(shares, default=0):
            are_meant = [
                share * 2 > best or part.rstrip(".") in meant for part, share in zip(parts, shares, strict=True)
            ]
            return _join_the_others(parts, are_meant, wanted)
    return None


def find_rest_beside(fact: str, text: str) -> str:
    """What else the words that a fact came from say."""
    spelled_out = _NEXT_VERB.sub(" and I ", text) if re.match(r"(?i)I\b", text) else text
    return find_rest(spelled_out, [fact]) or ""


def guess_rest(text: str, hints: Sequence[str]) -> str | None:
    """What stays of `text` when no hint has any of its words. None if the hints are about one of several statements.

    A request that speaks of health means what is said of health, and any other means the rest. An allergy goes only if
    nothing else can be meant.
    """
    asked = " ".join(hints)
    has_subject = bool(content_terms(_ASKING.sub("", asked)) - content_terms(_NO_SUBJECT))
    if not has_subject and _EVERYTHING.search(asked):
        return ""
    parts = [_split_at_joints(part) for part in _divide(text)]
    pieces = [piece for part in parts for piece in part]
    allergies = set(filter(_ALLERGY.search, pieces))
    health = allergies.union(filter(_tells_of_health, pieces))
    if _ALL_HEALTH.search(asked):
        likely = [health]
    elif _ALLERGY.search(asked):
        likely = [allergies, health]
    elif _ABOUT_HEALTH.search(asked):
        likely = [health - allergies, set(pieces) - allergies]
    else:
        likely = [set(pieces) - health, health - allergies]
    meant = next(filter(None, likely), set(pieces))
    kept = []
    cut_count = 0
    is_cut = False
    for whole, part in zip(_divide(text), parts, strict=True):
        goes_with_last = is_cut and POINTS_BACK.match(whole) is not None
        is_cut = goes_with_last or not meant.isdisjoint(part)
        cut_count += is_cut and not goes_with_last
        kept += [piece for piece in part if piece in health - meant] if is_cut else [whole]
    is_one_of_several = has_subject and cut_count > 1 and not _ALL_HEALTH.search(asked)
    return None if is_one_of_several else _join(kept)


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
        is_cut = is_meant or (is_cut and POINTS_BACK.match(part) is not None)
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
