"""Deciding which sentences of what was gathered are shown, and in which block. Nothing here does I/O."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from langgraph_memory.context.prompt import lines
from langgraph_memory.context.supply import FactRef
from langgraph_memory.facts.search.profile import ChosenSentences, Lines, find_corrections, find_rival_docs
from langgraph_memory.facts.storage.entries import Entry
from langgraph_memory.facts.storage.labels import unpack_terms
from langgraph_memory.facts.storage.transaction import WordingAddress
from langgraph_memory.labelling import What
from langgraph_memory.recall import ranking
from langgraph_memory.recall.gathering import RARE, Gathered
from langgraph_memory.recall.ranking import ScoredEntry
from langgraph_memory.recall.request import RecallRequest
from langgraph_memory.recall.showing import InView, make_ref
from langgraph_memory.search import keywords

_FOR_WEAK, _FOR_WEAK_IF_PAST = 850, 1_150  # the tokens that matches may fill
_SURE = 7.5  # the score from which a match may take more
_MOST_LEFT_OUT = 5
_NOT_NEEDED = "weak, and the request does not seem to depend on the user"


class Selection:
    """Chooses the profile's new lines first, and then the others. `count` counts the tokens of a text."""

    def __init__(
        self, gathered: Gathered, request: RecallRequest, in_view: InView, count: Callable[[str], int]
    ) -> None:
        self._gathered = gathered
        self._request = request
        self._in_view = in_view
        self._count = count
        self._reasons: dict[WordingAddress, str] = {}
        self._recalled = Lines(gathered.entries)
        self.matches = self._step_further()

    def leave_plans_to_recall(self, good: Sequence[ScoredEntry]) -> None:
        """Take out of the profile the plans that this request is about, so that they stand with the other matches."""
        chosen = self._gathered.profile.chosen
        for match in good:
            line = chosen.get(match.entry.place)
            if line and line.why == "soon" and match.best in line.indexes:
                del chosen[match.entry.place]

    def choose_profile(self, room: int, room_if_vital: int) -> list[FactRef]:
        """Return the lines of the profile that the prompt lacks. Pins are added whatever the room."""
        whole = self._gathered.profile
        added = Lines(self._gathered.entries)
        for line in whole.chosen.values():
            new = [index for index in line.indexes if not self._in_view.has(line.entry, index)]
            if not new or line.why == "correction" or not self._can_show(line.entry):
                continue
            is_vital = any(line.entry.sentence(index).what <= What.HEALTH for index in new)
            added.add(
                line.entry, new, line.why, float("inf") if line.entry.pinned else room_if_vital if is_vital else room
            )
        refs = self._make_refs(added)
        self._in_view.note(refs)
        return refs

    def find_good(self) -> list[ScoredEntry]:
        return self._gathered.ranker.find_good(self.matches, self._in_view.has_message)

    def choose_facts(self, good: Sequence[ScoredEntry], room: int, most: int | None) -> list[FactRef]:
        """Return the corrections of what is in view, and then as many of these matches as fit."""
        self._correct_earlier_lines(room)
        added = 0
        weak_room = min(room, _FOR_WEAK_IF_PAST if self._request.looks_back else _FOR_WEAK)
        if self._gathered.ranker.is_blind:  # Keywords alone rank less surely, and such scripts take more tokens.
            weak_room = room
        for match in good:
            if not (indexes := self._find_new_sentences(match)):
                self._reasons[match.entry.place] = "in view"
            elif added == most:
                self._reasons[match.entry.place] = "over the limit"
            elif self._can_show(match.entry):
                is_strong = match.score >= _SURE or not added
                added += self._recalled.add(match.entry, indexes, "matched", room if is_strong else weak_room)
                self._reasons[match.entry.place] = "no room"
        return self._make_refs(self._recalled)

    def find_left_out(self) -> list[FactRef]:
        """Return the best matches that are not shown, each with the reason. Those in view do not crowd out the rest."""
        weak = "weak" if self._request.is_personal else _NOT_NEEDED
        refs = []
        counts: Counter[bool] = Counter()
        for match in self.matches:
            is_in_view = self._in_view.has(match.entry, match.best)
            if match.entry.place not in self._recalled.chosen and counts[is_in_view] < _MOST_LEFT_OUT:
                counts[is_in_view] += 1
                why = "in view" if is_in_view else self._reasons.get(match.entry.place, weak)
                line = ChosenSentences(match.entry, frozenset([match.best]), why)
                refs.append(make_ref(line, self._gathered.keys, self._gathered.today))
            if counts[False] == _MOST_LEFT_OUT:
                break
        return refs

    def count_block(self, refs: Sequence[FactRef], wrapping: str) -> int:
        """Count a block exactly. Choosing goes by stored sizes, which know nothing of a custom counter."""
        texts = {brief.id: brief for brief in self._gathered.texts.values()}
        remark = lines.OF_SHARED if any("scope" in ref for ref in refs) else ""
        shown = [lines.line(ref, texts[ref["id"]]) or "" for ref in refs]
        return self._count("\n".join([wrapping + remark, *shown])) if refs else 0

    def start_again(self) -> None:
        self._recalled = Lines(self._gathered.entries)

    def _can_show(self, entry: Entry) -> bool:
        """Say whether its text was read, and each of its rivals was either read too or found to be gone."""
        gathered = self._gathered
        rivals = find_rival_docs([entry])
        later = [place for place in rivals if place in gathered.entries and gathered.entries[place].order > entry.order]
        unknown = [(scope, doc) for scope, doc in rivals - gathered.sought - gathered.entries.keys() if doc > entry.doc]
        return not unknown and all(place in gathered.texts for place in (entry.place, *later))

    def _find_new_sentences(self, match: ScoredEntry) -> list[int]:
        entry = match.entry
        new = [index for index in self._gathered.ranker.choose_excerpt(match) if not self._in_view.has(entry, index)]
        if match.best in new:
            return new
        # The profile has the best of it, so the sentences beside that must earn their own place.
        return [index for index in new if self._gathered.ranker.is_enough(match, index)]

    def _correct_earlier_lines(self, room: int) -> None:
        for entry in self._gathered.contested:
            for index in {entry.find_sentence(rival.start) for rival in entry.rivals}:
                corrections = find_corrections(entry, index, self._gathered.entries)
                for later, its_index in corrections[-1:] if self._in_view.has(entry, index) else ():
                    if later.place in self._gathered.texts and not self._in_view.has(later, its_index):
                        self._recalled.add(later, later.with_context(its_index), "correction", room)

    def _make_refs(self, chosen: Lines) -> list[FactRef]:
        shown = (line for line in chosen.oldest_first() if not self._is_redundant(line))
        return [
            make_ref(line, self._gathered.keys, self._gathered.today)
            for line in shown
            if line.entry.place in self._gathered.texts
        ]

    def _is_redundant(self, line: ChosenSentences) -> bool:
        """A correction is repeated if it stands further up, so that it comes last. The request comes last anyway."""
        return line.why == "correction" and self._in_view.is_request(line.entry)

    def _step_further(self) -> list[ScoredEntry]:
        gathered = self._gathered
        if not gathered.seeds:
            return gathered.matches
        ranked = {match.entry.place for match in gathered.matches}
        scope = gathered.seeds[0].entry.scope
        found = [gathered.entries[place] for place in gathered.texts if place not in ranked and place[0] == scope]
        matches = [*gathered.matches, *gathered.ranker.rank(found)]
        holders: Counter[int] = Counter()
        for match in matches:
            holders.update(gathered.seed_terms.intersection(unpack_terms(match.entry.packed_terms).tolist()))
        rare = {term for term, count in holders.items() if count <= RARE}
        return ranking.sort_matches([*ranking.step_further(gathered.seeds, matches, rare, {*self._find_names()})])

    def _find_names(self) -> Iterator[int]:
        for seed in self._gathered.seeds:
            if brief := self._gathered.texts.get(seed.entry.place):
                sentence = seed.entry.sentence(seed.best)
                yield from keywords.name_terms(brief.text[sentence.start : sentence.stop])
