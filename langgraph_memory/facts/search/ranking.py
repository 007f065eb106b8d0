"""What the turns of a dialogue add to each other's scores. Nothing here does I/O."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Row

from langgraph_memory.facts.storage.briefs import FactSummary
from langgraph_memory.search.keywords import STOP_WORDS, words

REACH = 2  # how many turns on each side of a turn add to its score
_FROM_NEAR = 0.2  # the share that a turn gains of a nearby turn's score
_FROM_QUESTION = 0.3  # an answer leaves out the words of the question before it
_FROM_TALK = 0.3  # the share that a turn gains of the best score in its conversation
_PAUSE = 3_600 * 1_000_000
_NAMED = 1.5  # the factor for a turn whose speaker the query names
_USUAL, _LONG, _SUBSTANCE = 140, 400, 0.15  # BM25 favours short turns, which are mostly pleasantries


class Candidate(NamedTuple):
    """A wording that may be shown. `spoken` says that it is a captured turn, and `asks` that it has a question."""

    spoken: bool
    speaker: str | None
    at: int
    length: int
    asks: bool

    @classmethod
    def of(cls, fact: "FactSummary | Row[Any]") -> "Candidate":
        return cls(fact.spoken, fact.speaker, fact.at, len(fact.text), "?" in fact.text or "？" in fact.text)


def best_first(scores: Mapping[int, float]) -> list[int]:
    """Give the wordings' numbers by falling score. Of two that tie, the newer comes first."""
    return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)


def is_dialogue(candidates: Mapping[int, Candidate]) -> bool:
    """Say whether these are turns of named people. One user's turns to an assistant say little of each other."""
    speakers = [each.speaker for each in candidates.values() if each.spoken]
    return 2 * sum(map(bool, speakers)) > len(speakers) and len(set(filter(None, speakers))) > 1


def in_dialogue(query: str, candidates: Mapping[int, Candidate], own: Mapping[int, float]) -> dict[int, float]:
    """Let each turn gain from the turns around it, and from the query naming its speaker."""
    turns = {doc: each for doc, each in candidates.items() if each.spoken}
    scores = {doc: score * (1 + _FROM_TALK) for doc, score in own.items() if doc not in turns}
    for talk in _talks(turns):
        shared = _FROM_TALK * max(own.get(doc, 0) for doc in talk)
        heard = {doc: own.get(doc, 0) for doc in talk}
        for doc, score in heard.items():
            score += _FROM_NEAR * (heard.get(doc - 2, 0) + heard.get(doc - 1, 0) + heard.get(doc + 1, 0))
            score += _FROM_NEAR / 2 * heard.get(doc + 2, 0)
            if doc - 1 in heard and turns[doc - 1].asks:
                score += _FROM_QUESTION * heard[doc - 1]
            scores[doc] = (score + shared) * (min(turns[doc].length, _LONG) / _USUAL) ** _SUBSTANCE
    asked = set(words(query)) - STOP_WORDS
    named = {name for name in {each.speaker for each in turns.values()} if name and asked & set(words(name))}
    return {doc: score * (_NAMED if candidates[doc].speaker in named else 1) for doc, score in scores.items()}


def _talks(turns: Mapping[int, Candidate]) -> list[list[int]]:
    """Turns, grouped where no long pause comes between them."""
    talks: list[list[int]] = []
    for doc in sorted(turns, key=lambda doc: turns[doc].at):
        if not talks or turns[doc].at - turns[talks[-1][-1]].at > _PAUSE:
            talks.append([])
        talks[-1].append(doc)
    return talks
