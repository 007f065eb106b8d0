"""Finding the later statements that look like corrections of a statement. Which one is right is left to the model."""

from functools import cached_property

from langgraph_memory.facts.indexing.packing import Array, cosines
from langgraph_memory.facts.sentences import cues
from langgraph_memory.recall.candidates import Part, Pool

_ALIKE = 0.62  # the closeness at which two statements are about the same thing
_FOR_CHANGE = 0.2  # how much less will do, if the later one says that something has changed
_AT_ONCE = 600 * 1_000_000  # microseconds


class Corrections:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        ordered = sorted(pool.candidates, key=lambda candidate: candidate.order)
        self._statements = [part for candidate in ordered for part in candidate.statements]
        self._places = {part: place for place, part in enumerate(self._statements)}
        self._found: dict[Part, list[Part]] = {}

    def of(self, part: Part) -> list[Part]:
        """Give the likeliest correction of a statement and the latest, and then the latest of each of those in turn."""
        found: list[Part] = []
        for later in self._direct(part):
            found += [later, *self._direct(later)[-1:]]
        return list(dict.fromkeys(found))

    @cached_property
    def _vectors(self) -> Array:
        vectors: Array = self._pool.vectors[[part.row for part in self._statements]]
        return vectors

    def _direct(self, part: Part) -> list[Part]:
        if part not in self._found:
            self._found[part] = self._search(part) if part in self._places else []
        return self._found[part]

    def _search(self, part: Part) -> list[Part]:
        place, spec, subjects = self._places[part], self._pool.probe.spec, part.span.subjects
        found = cosines(self._vectors[place + 1 :], self._vectors[place])
        least = spec.cosine_at(_ALIKE - _FOR_CHANGE) if spec else 0
        likely = {
            later: likeness
            for later, cosine in zip(self._statements[place + 1 :], found, strict=True)
            if cosine >= least or not cosine or later.span.changes or later.span.subjects & subjects
            if (likeness := _likeness(part, later, spec.closeness(cosine) if spec and cosine else None)) >= 0
        }
        return list(dict.fromkeys([max(likely, key=likely.__getitem__), next(reversed(likely))])) if likely else []


def _likeness(part: Part, later: Part, closeness: float | None) -> float:
    """Give a number that is 0 or more if `later` looks like a correction. `closeness` is None without vectors."""
    was, now, changes = part.of.record.wording, later.of.record.wording, later.span.changes
    if was.speaker != now.speaker or part.of.shared != later.of.shared:
        return -1
    if not changes and (was is now or (was.at == now.at and not now.spoken)):  # they were stated together
        return -1
    if closeness is None:
        closeness = 0.12 + len(part.terms & later.terms) / max(min(len(part.terms), len(later.terms)), 2)
    likeness = closeness - _ALIKE + _FOR_CHANGE * changes
    is_next = changes and now.doc - was.doc in (0, 1) and now.at - was.at < _AT_ONCE
    if part.span.subjects & later.span.subjects or (is_next and cues.RETRACTS.search(cues.plain(later.text))):
        return max(likeness, 0) + 0.1 * changes
    return likeness if likeness < 0 or changes or part.terms & later.terms else -1
