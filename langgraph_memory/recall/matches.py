"""Choosing the facts that bear on the request, and the excerpt of each."""

from collections.abc import Sequence

from langgraph_memory.facts.search import ranking
from langgraph_memory.facts.sentences import Kind
from langgraph_memory.recall.candidates import Candidate, Part, Pool
from langgraph_memory.recall.request import Request
from langgraph_memory.recall.selection import Selection, worth_showing

_FOR_WEIGHT = 0.002  # a lasting statement bears on requests that share few of its words
_OF_BEST = 0.55  # a match is shown if it scores this share of the best
_SURE = 0.55  # or this much, whatever the best
_LEAST = 0.24  # but none under this, except for the best
_FAINT = 0.12  # the closeness under which a fact that shares no word has nothing to do with the request
_WHOLE = 560  # characters; a fact that is no longer is shown whole
_EXCERPT = 280


def ranked(pool: Pool, request: Request) -> dict[Candidate, float]:
    """Score the candidates that might serve the request, best first."""
    least = Kind.ASKS if request.looks_back else Kind.TELLS
    scores = {
        each: ranking.strength(each.near, each.covers) + _FOR_WEIGHT * max(part.span.weight for part in each.parts)
        for each in pool.candidates
        if request.text and (each.covers or each.near > _FAINT) and any(part.span.kind >= least for part in each.parts)
    }
    turns = {each.record.wording.doc: each for each in scores if not each.shared}
    known = {doc: ranking.Candidate.of(each.record.wording) for doc, each in turns.items()}
    if ranking.is_dialogue(known):
        heard = ranking.in_dialogue(request.text, known, {doc: scores[each] for doc, each in turns.items()})
        scale = max(scores[each] for each in turns.values()) / (max(heard.values()) or 1)
        scores |= {turns[doc]: score * scale for doc, score in heard.items()}
    return dict(sorted(scores.items(), key=lambda pair: (pair[1], pair[0].order), reverse=True))


def good_enough(scores: dict[Candidate, float], request: Request) -> list[Candidate]:
    """Give the matches that are worth their tokens. The best needs only some sign of bearing on the request."""
    if not scores:
        return []
    best, asked = next(iter(scores)), ranking.telling_terms(request.text)
    floor = max(min(_OF_BEST * scores[best], _SURE), _LEAST)

    def has_sign(each: Candidate) -> bool:
        return each.near > _FAINT or any(asked & part.terms for part in each.parts)

    return [each for each, score in scores.items() if (score >= floor or each is best) and has_sign(each)]


def add(selection: Selection, matches: Sequence[Candidate], request: Request, room: int, most: int | None) -> None:
    """Fill `room` with these matches, in order, and with no more than `most` of them."""
    limit, added = selection.tokens() + room, 0
    least = Kind.ASKS if request.looks_back else Kind.TELLS
    for candidate in matches:
        parts = excerpt(candidate, request)
        if not any(selection.is_new(part) and part.span.kind >= least for part in parts):
            continue
        if added == most:
            selection.left_out.setdefault(candidate, "over the limit")
        else:
            added += selection.add(parts, "matched", in_profile=False, room=limit - selection.tokens())


def excerpt(candidate: Candidate, request: Request) -> list[Part]:
    """Give a short fact whole, but for its small talk. Of a long one, give the best part and what stands around it."""
    parts = worth_showing(candidate)
    if _length(parts) <= _WHOLE:
        return parts
    asked = ranking.telling_terms(request.text)
    # A word counts for less the more of the fact's parts have it.
    rarity = {term: 1 / having for term in asked if (having := sum(term in part.terms for part in parts))}
    total = sum(rarity.values()) or 1
    scores = [part.near + 0.5 * sum(rarity[term] for term in asked & part.terms) / total for part in parts]
    first, second = sorted(range(len(parts)), key=lambda at: -scores[at])[:2] if parts[1:] else (0, 0)
    start, stop = first, first + 1
    while _length(parts[start:stop]) < _EXCERPT:
        if stop == len(parts) or (start and scores[start - 1] > scores[stop]):
            start -= 1
        else:
            stop += 1
    return list(dict.fromkeys([*parts[start:stop], *([parts[second]] if scores[second] > 0.8 * scores[first] else [])]))


def _length(parts: Sequence[Part]) -> int:
    return sum(part.span.stop - part.span.start for part in parts)
