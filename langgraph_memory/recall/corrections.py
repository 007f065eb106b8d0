"""Finding the later statements that look like corrections of a statement. Which one is right is left to the model."""

from functools import cached_property

from langgraph_memory.facts.sentences import cues
from langgraph_memory.recall.candidates import Part, Pool

_ALIKE = 0.62  # the closeness at which two statements are about the same thing
_ALIKE_IF_CHANGED = 0.42  # the same, if the later one says that something has changed
_AT_ONCE = 600 * 1_000_000  # microseconds


class Corrections:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._statements = [part for each in pool.candidates if not each.shared for part in each.statements]
        self._found: dict[Part, list[Part]] = {}
        self._subjects: dict[Part, set[int]] = {}

    def of(self, part: Part) -> list[Part]:
        """Give the likeliest correction of a statement and the latest, and then the latest of each of those in turn."""
        found: list[Part] = []
        for later in self._direct(part):
            found += [later, *self._direct(later)[-1:]]
        return list(dict.fromkeys(found))

    @cached_property
    def _rows(self) -> list[int]:
        return [part.row for part in self._statements]

    def _direct(self, part: Part) -> list[Part]:
        if part not in self._found:
            self._found[part] = self._search(part) if part in part.of.statements and not part.of.shared else []
        return self._found[part]

    def _search(self, part: Part) -> list[Part]:
        vectors, order, speaker = self._pool.vectors, part.of.order, part.of.record.wording.speaker
        cosines = (vectors @ vectors[part.row])[self._rows].tolist()
        likely = {
            later: likeness
            for later, cosine in zip(self._statements, cosines, strict=True)
            if (later.of.order, later.span.start) > (order, part.span.start)
            and later.of.record.wording.speaker == speaker
            and (likeness := self._likeness(part, later, cosine)) >= 0
        }
        if not likely:
            return []
        best = max(likely, key=likely.__getitem__)
        return list(dict.fromkeys([best, max(likely, key=lambda each: each.of.order)]))

    def _likeness(self, part: Part, later: Part, cosine: float) -> float:
        """Give a number that is 0 or more if `later` looks like a correction of `part`."""
        spec, changes = self._pool.probe.spec, later.span.changes
        if spec and cosine:
            closeness = spec.closeness(cosine)
        else:  # one of them is not embedded yet
            closeness = len(part.terms & later.terms) / max(min(len(part.terms), len(later.terms)), 2) + 0.12
        likeness = closeness - (_ALIKE_IF_CHANGED if changes else _ALIKE)
        if later.of is part.of:
            return likeness if changes else -1
        (was, doc), (now, next_doc) = part.of.order, later.of.order
        is_retraction = (
            changes and next_doc == doc + 1 and now - was < _AT_ONCE and cues.RETRACTS.search(self._said(later))
        )
        if is_retraction or self._subjects_of(part) & self._subjects_of(later):
            return max(likeness, 0) + 0.1 * changes
        return likeness

    def _said(self, part: Part) -> str:
        return cues.plain(part.text)

    def _subjects_of(self, part: Part) -> set[int]:
        if part not in self._subjects:
            said = self._said(part)
            self._subjects[part] = {number for number, cue in enumerate(cues.SUBJECTS) if cue.search(said)}
        return self._subjects[part]
