"""Finding the later statements that look like corrections of a statement. Which one is right is left to the model."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from langgraph_memory.db import batches
from langgraph_memory.facts.indexing.packing import Array, unit
from langgraph_memory.facts.sentences import cues
from langgraph_memory.recall.candidates import Part, Pool

_ALIKE = 0.62  # the closeness at which two statements are about the same thing
_FOR_CHANGE = 0.2  # how much less will do, if the later one says that something has changed
_AT_ONCE = 600 * 1_000_000  # microseconds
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
        self._pool = pool
        ordered = sorted(pool.candidates, key=lambda candidate: candidate.order)
        self._statements = [part for candidate in ordered for part in candidate.statements]
        self._places = {part: place for place, part in enumerate(self._statements)}
        self._found: dict[Part, list[Part]] = {}
        # Finding a statement's terms is slow, so these have only the statements whose terms have been needed.
        self._holders: dict[int, list[int]] = defaultdict(list)
        self._sizes = [-1] * len(self._statements)

    def of(self, part: Part) -> list[Part]:
        """Give the likeliest correction of a statement and the latest, and then the latest of each of those in turn."""
        if part not in self._found or not all(later in self._found for later in self._found[part]):
            self.prepare([part])
        found = [each for later in self._found.get(part, ()) for each in (later, *self._found[later][-1:])]
        return list(dict.fromkeys(found))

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
            said, span = part.of.record.wording, part.span
            voice = voices.setdefault((said.speaker, part.of.shared), len(voices))
            rows.append((place, voice, said.doc, said.at, said.spoken, span.changes, span.subjects))
        return np.array(rows, np.int64).T

    def _search(self, parts: Iterable[Part]) -> None:
        wanted = {self._places[part] for part in parts if part not in self._found}
        # One table for all of a few statements costs less than several for some of them.
        for places in batches(
            range(len(self._places)) if wanted and len(self._places) <= _TOGETHER else wanted, _TOGETHER
        ):
            likeness = self._likeness(places)
            likely = likeness >= 0
            best, latest = likeness.argmax(1), len(self._statements) - 1 - likely[:, ::-1].argmax(1)
            for row, place in enumerate(places):
                found = dict.fromkeys((best[row], latest[row]) if likely[row, best[row]] else ())
                self._found[self._statements[place]] = [self._statements[at] for at in found]

    def _likeness(self, places: list[int]) -> Array:
        """For each of these statements, give a number for every statement: 0 or more if it looks like a correction."""
        import numpy as np

        was, now = _Traits(*self._traits[:, places, None]), _Traits(*self._traits)
        changes, same_subject = now.changes == 1, was.subjects & now.subjects != 0
        stated_together = (was.doc == now.doc) | ((was.at == now.at) & (now.spoken == 0))
        possible = (now.place > was.place) & (now.voice == was.voice) & (changes | ~stated_together)

        cosines, spec = np.zeros(possible.shape), self._pool.probe.spec
        for row, (place, vector) in enumerate(zip(places, unit(self._vectors[places]), strict=True) if spec else ()):
            cosines[row, place + 1 :] = np.einsum("ij,j->i", self._vectors[place + 1 :], vector)
        closeness = spec.closeness(cosines) if spec else cosines  # type: ignore[arg-type]
        by_words = cosines == 0  # One of the two has no vector.
        shared, fewer = self._shared_terms(places, possible & (by_words | (closeness >= _ALIKE)))
        likeness = np.where(by_words, 0.12 + shared / np.maximum(fewer, 2), closeness) - _ALIKE + _FOR_CHANGE * changes

        retracts = possible & changes & (now.doc >= was.doc) & (now.doc <= was.doc + 1) & (now.at - was.at < _AT_ONCE)
        for place in np.flatnonzero(retracts.any(0)).tolist():
            retracts[:, place] &= bool(cues.RETRACTS.search(cues.plain(self._statements[place].text)))
        alike = np.where(changes | (shared > 0), likeness, -1)
        return np.where(possible, np.where(same_subject | retracts, likeness.clip(0) + 0.1 * changes, alike), -1)

    def _shared_terms(self, places: list[int], wanted: Array) -> tuple[Array, Array]:
        """For the wanted pairs, count the terms that both statements have, and those of the one that has fewer."""
        import numpy as np

        rows, shared = np.flatnonzero(wanted.any(1)), np.zeros(wanted.shape)
        needed: Array = np.asarray(wanted.any(0))
        needed[np.take(places, rows)] = True
        for place in np.flatnonzero(needed & (np.array(self._sizes) < 0)).tolist():
            self._sizes[place] = len(terms := self._statements[place].terms)
            for term in terms:
                self._holders[term].append(place)
        for row in rows.tolist():
            if found := list(chain.from_iterable(map(self._holders.__getitem__, self._statements[places[row]].terms))):
                shared[row] = np.bincount(found, minlength=len(self._sizes))
        sizes = np.array(self._sizes)
        return shared, np.minimum(sizes[places, None], sizes)
