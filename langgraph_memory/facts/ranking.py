"""Fusing the evidence for each candidate into one score. Pure."""

from collections.abc import Mapping
from typing import NamedTuple

from langgraph_memory.db.keywords import STOP_WORDS, term, words

REACH = 2
_DENSE = 0.4
_FROM_BEFORE = (0.3, 0.15)  # an answer is often worded by the question before it
_FROM_AFTER = (0.2, 0.1)
_SAME_TALK = 6 * 3_600 * 1_000_000
_NAMED = 1.4
_COMMON = """user assistant like want need know think make get got go going good great really please thanks thank ok
    okay yes hi hello hey tell say said thing time one well much many now today help let give use new way lot"""
_UNTELLING = frozenset(map(term, [*STOP_WORDS, *_COMMON.split()]))


class Candidate(NamedTuple):
    spoken: bool
    speaker: str | None
    at: int


def fuse(
    query: str, candidates: Mapping[int, Candidate], dense: Mapping[int, float], keyword: Mapping[int, float]
) -> dict[int, float]:
    """Scores by wording. Captured turns also get a share of their neighbours', and more if the query names who spoke."""
    low, high = min(dense.values(), default=0), max(dense.values(), default=0)
    best = max(keyword.values(), default=0)
    own = {doc: _DENSE * ((score - low) / (high - low) if high > low else 1) for doc, score in dense.items()}
    for doc, score in keyword.items():
        own[doc] = own.get(doc, 0) + (1 - _DENSE) * score / best
    scores = dict(own)
    for doc, score in own.items():
        if (turn := candidates[doc]).spoken:
            for direction, shares in ((1, _FROM_BEFORE), (-1, _FROM_AFTER)):
                for distance, share in enumerate(shares, 1):
                    other = candidates.get(near := doc + direction * distance)
                    if other and other.spoken and abs(other.at - turn.at) <= _SAME_TALK and (dense or near in own):
                        scores[near] = scores.get(near, 0) + share * score
    asked = set(words(query)) - STOP_WORDS
    named = {name for name in {each.speaker for each in candidates.values()} if name and asked & set(words(name))}
    return {doc: score * (_NAMED if candidates[doc].speaker in named else 1) for doc, score in scores.items()}


def telling_terms(text: str) -> set[int]:
    """The terms whose presence in both a query and a fact is evidence in itself."""
    return {
        term(word) for word in words(text) if len(word) > 1 or not word.isalpha() or not word.isascii()
    } - _UNTELLING
