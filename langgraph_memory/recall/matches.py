"""Choosing the facts that bear on the request, and the excerpt of each."""

import heapq
from collections.abc import Sequence

from langgraph_memory.facts.search import ranking
from langgraph_memory.facts.sentences import Kind, cues
from langgraph_memory.recall.candidates import Candidate, Part, Pool
from langgraph_memory.recall.request import Request
from langgraph_memory.recall.selection import Selection, worth_showing
from langgraph_memory.search.vectors import cosines

_FOR_WEIGHT = 0.003  # a preference bears on requests for advice that share few of its words
# A match is shown if it scores a share of the best, and no less than a minimum. Both depend on the request.
_USUAL, _IF_PERSONAL, _IF_GENERAL = (0.5, 0.22), (0.32, 0.18), (0.6, 0.4)
_SURE = 0.55  # a score that is enough, whatever the best
_FAINT = 0.1  # the closeness under which a fact that shares no word has nothing to do with the request
_SEEDS, _FOR_LIKENESS = 3, 0.5
_WHOLE = 420  # characters; a fact that is no longer is shown whole
_EXCERPT = 240
_ENOUGH = 190  # characters that can be understood without the question that came with them


def ranked(pool: Pool, request: Request) -> dict[Candidate, float]:
    """Score the candidates that might serve the request, best first."""
    least = Kind.ASKS if request.looks_back else Kind.TELLS
    for_weight = 0 if request.is_personal else _FOR_WEIGHT
    scores = {
        each: ranking.strength(each.near, each.covers) + for_weight * max(part.span.weight for part in each.parts)
        for each in pool.candidates
        if request.text and (each.covers or each.near > _FAINT) and any(part.span.kind >= least for part in each.parts)
    }
    if request.is_personal and scores:
        _spread(pool, scores)
    turns = {each.fact.doc: each for each in scores if not each.shared}
    known = {doc: ranking.Candidate.of(each.fact) for doc, each in turns.items()}
    if ranking.is_dialogue(known):
        heard = ranking.in_dialogue(request.text, known, {doc: scores[each] for doc, each in turns.items()})
        scale = max(scores[each] for each in turns.values()) / (max(heard.values()) or 1)
        scores |= {turns[doc]: score * scale for doc, score in heard.items()}
    return dict(sorted(scores.items(), key=lambda pair: (pair[1], pair[0].order), reverse=True))


def _spread(pool: Pool, scores: dict[Candidate, float]) -> None:
    """Raise the matches that resemble the best few, since what answers a question is often spread over many turns."""
    best = heapq.nlargest(_SEEDS, scores, key=scores.__getitem__)
    seeds = pool.vectors[[max(each.parts, key=lambda part: part.near).row for each in best]]
    if spec := pool.probe.spec:
        found = cosines(pool.vectors, seeds.mean(0))
        for each in scores:
            likeness = spec.closeness(max(found[part.row] for part in each.parts))
            scores[each] += _FOR_LIKENESS * max(min(likeness, 0.6), 0)


def good_enough(scores: dict[Candidate, float], request: Request) -> list[Candidate]:
    """Give the matches that are worth their tokens. The best needs only some sign of bearing on the request."""
    if not scores:
        return []
    best, asked = next(iter(scores)), request.telling
    of_best, least = _IF_PERSONAL if request.is_personal else _IF_GENERAL if request.is_general else _USUAL
    floor = max(min(of_best * scores[best], _SURE), least)

    def has_sign(each: Candidate) -> bool:
        return each.near > (least / 2 + _FAINT if request.is_general else _FAINT) or any(
            asked & part.terms for part in each.parts
        )

    spared = best if best.statements or request.looks_back else None  # an old question has to match well
    return [each for each, score in scores.items() if (score >= floor or each is spared) and has_sign(each)]


def add(selection: Selection, matches: Sequence[Candidate], request: Request, room: int, most: int | None) -> None:
    """Fill `room` with these matches, in order, and with no more than `most` of them."""
    limit, added = selection.tokens() + room, 0
    least = Kind.ASKS if request.looks_back else Kind.TELLS
    excerpts = {candidate: excerpt(candidate, request) for candidate in matches}
    selection.corrections.prepare(part for parts in excerpts.values() for part in parts if selection.is_new(part))
    for candidate, parts in excerpts.items():
        if cues.WORKS_ON_TEXT.match(cues.plain((first := candidate.parts[0]).text)) and first not in parts:
            parts.insert(0, first)  # without its request, pasted text would read as the user's own
        if not any(selection.is_new(part) and part.span.kind >= least for part in parts):
            continue
        if not (request.is_personal or request.looks_back) and _adds_only_a_question(selection, candidate):
            continue
        if added == most:
            selection.left_out.setdefault(candidate, "over the limit")
        else:
            added += selection.add(parts, "matched", in_profile=False, room=limit - selection.tokens())


def _adds_only_a_question(selection: Selection, candidate: Candidate) -> bool:
    """Say whether a short turn's statements are all in view, so that only the request beside them would be added."""
    new = (part for part in candidate.parts if selection.is_new(part) and part.span.kind >= Kind.TELLS)
    return (
        bool(candidate.statements)
        and len(candidate.text) <= _WHOLE
        and all(part.span.kind == Kind.TELLS and _is_request(part.text) for part in new)
    )


def _is_request(text: str) -> bool:
    said = cues.OPENER.sub("", cues.plain(text))
    return bool(cues.QUESTION_MARK.search(text) or cues.COMMAND.match(said)) and "\n" not in text


def excerpt(candidate: Candidate, request: Request) -> list[Part]:
    """Give a short fact whole, but for its small talk. Of a long one, give the best part and what stands around it."""
    parts = worth_showing(candidate)
    asked = request.telling
    told = [part for part in parts if part.span.kind != Kind.ASKS or (request.looks_back and asked & part.terms)]
    parts = told if _length(told) >= _ENOUGH else parts
    if _length(parts) <= _WHOLE:
        return parts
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
