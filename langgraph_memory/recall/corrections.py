"""Finding the later statements that look like corrections of a statement. Which one is right is left to the model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from langgraph_memory.db import batches
from langgraph_memory.facts.sentences import cues
from langgraph_memory.recall.candidates import Part, Pool
from langgraph_memory.search.arrays import Array

_ALIKE = 0.62  # the closeness at which two statements are about the same thing
_FOR_CHANGE = 0.2  # how much less will do, if the later one says that something has changed
_AT_ONCE = 600 * 1_000_000  # microseconds
_FEW = 64  # statements
_TOGETHER = 192  # statements, each of which is a row in tables that have a column for every statement


class _Traits(NamedTuple):
    """What is compared of statements. `voice` numbers the pairs of a speaker and a scope."""

    place: Array
    voice: Array
    doc: Array
    at: Array
    spoken: Array
    changes: Array
    subjects: Array


class Corrections:
    def __init__(self, pool: Pool) -> None:
        import numpy as np

        self._pool = pool
        ordered = sorted(pool.candidates, key=lambda candidate: candidate.order)
        self._statements = [part for candidate in ordered for part in candidate.statements]
        self._places = {part: place for place, part in enumerate(self._statements)}
        self._found: dict[Part, list[Part]] = {}
        # Finding a statement's terms is slow, so these have only the statements whose terms have been needed.
        self._holders: dict[int, list[int]] = defaultdict(list)
        self._sizes = np.full(len(self._statements), -1)

    def of(self, part: Part) -> list[Part]:
        """Give the likeliest correction of a statement and the latest, and then the latest of each of those in turn."""
        if part not in self._found or not all(later in self._found for later in self._found[part]):
            self.prepare([part])
        found = [each for later in self._found.get(part, ()) for each in (later, *self._found[later][-1:])]
        return list(dict.fromkeys(found))

    def corrected(self, parts: Iterable[Part], by: Iterable[Part]) -> list[Part]:
        """Give those of `parts` that one of the statements `by` seems to correct, newest first."""
        places = sorted((self._places[part] for part in parts if part in self._places), reverse=True)
        others = [self._places[part] for part in by]
        found = [
            self._statements[some[row]]
            for some in batches(places if others else (), _TOGETHER)
            for row in (self._likeness(some, others).max(1) >= 0).nonzero()[0].tolist()
        ]
        self.prepare(found)
        return found

    def prepare(self, parts: Iterable[Part]) -> None:
        """Find the corrections of many statements at once, which is much quicker than one by one."""
        statements = [part for part in parts if part in self._places]
        self._search(statements)
        self._search(later for part in statements for later in self._found[part])

    @cached_property
    def _vectors(self) -> Array:
        vectors: Array = self._pool.vectors[[part.row for part in self._statements]]
        return vectors

    @cached_property
    def _traits(self) -> Array:
        import numpy as np

        voices: dict[object, int] = {}
        rows = []
        for place, part in enumerate(self._statements):
            said, span = part.of.fact, part.span
            voice = voices.setdefault((said.speaker, part.of.shared), len(voices))
            rows.append((place, voice, said.doc, said.at, said.spoken, span.changes, span.subjects))
        return np.array(rows, np.int64).T

    def _search(self, parts: Iterable[Part]) -> None:
        wanted = sorted({self._places[part] for part in parts if part not in self._found})
        # One table for all of a few statements costs less than several for some of them.
        for places in batches(range(len(self._places)) if wanted and len(self._places) <= _FEW else wanted, _TOGETHER):
            others = range(places[0], len(self._statements))
            likeness = self._likeness(places, others)
            best, latest = likeness.argmax(1).tolist(), (-1 - (likeness[:, ::-1] >= 0).argmax(1)).tolist()
            for place, most, *found in zip(places, likeness.max(1).tolist(), best, latest, strict=True):
                later = dict.fromkeys(others[at] for at in found if most >= 0)
                self._found[self._statements[place]] = [self._statements[at] for at in later]

    def _likeness(self, places: Sequence[int], others: Sequence[int]) -> Array:
        """Give a table of `places` by `others`, which has 0 or more where the column seems to correct the row."""
        import numpy as np

        rows, columns = np.asarray(places), np.asarray(others)
        was, now = _Traits(*self._traits[:, rows, None]), _Traits(*self._traits[:, columns])
        changes, same_subject = now.changes == 1, was.subjects & now.subjects != 0
        stated_together = (was.doc == now.doc) | ((was.at == now.at) & (now.spoken == 0))
        possible = (now.place > was.place) & (now.voice == was.voice) & (changes | ~stated_together)

        # `@` would start BLAS's threads, whose spinning costs far more.
        cosines, spec = np.vecdot(self._vectors[rows, None], self._vectors[columns]), self._pool.probe.spec
        closeness = spec.closeness(cosines) if spec else cosines
        by_words = cosines == 0  # One of the two has no vector.
        shared, fewer = self._shared_terms(rows, columns, possible & (by_words | (closeness >= _ALIKE)))
        likeness = np.where(by_words, 0.12 + shared / np.maximum(fewer, 2), closeness) - _ALIKE + _FOR_CHANGE * changes

        retracts = possible & changes & (now.doc >= was.doc) & (now.doc <= was.doc + 1) & (now.at - was.at < _AT_ONCE)
        for at in np.flatnonzero(retracts.any(0)).tolist():
            retracts[:, at] &= bool(cues.RETRACTS.search(cues.plain(self._statements[others[at]].text)))
        alike = np.where(changes | (shared > 0), likeness, -1)
        return np.where(possible, np.where(same_subject | retracts, likeness.clip(0) + 0.1 * changes, alike), -1)

    def _shared_terms(self, rows: Array, columns: Array, wanted: Array) -> tuple[Array, Array]:
        """For the wanted pairs, count the terms that both statements have, and those of the one that has fewer."""
        import numpy as np

        asked, shared = np.flatnonzero(wanted.any(1)), np.zeros(wanted.shape)
        if not len(asked):
            return shared, shared
        needed = np.union1d(rows[asked], columns[wanted.any(0)])
        for place in needed[self._sizes[needed] < 0].tolist():
            self._sizes[place] = len(terms := self._statements[place].terms)
            for term in terms:
                self._holders[term].append(place)
        for at in asked.tolist():
            if found := list(chain.from_iterable(map(self._holders.__getitem__, self._statements[rows[at]].terms))):
                shared[at] = np.bincount(found, minlength=len(self._sizes))[columns]
        return shared, np.minimum(self._sizes[rows, None], self._sizes[columns])
