"""Recall for a request that asks how something has changed: the facts that were replaced, marked as such."""

from collections.abc import Callable, Mapping, Sequence

from langgraph_memory.context.supply import FactRef
from langgraph_memory.facts.search.profile import ChosenSentences, find_corrections
from langgraph_memory.facts.storage.briefs import FactSummary
from langgraph_memory.facts.storage.entries import Entry, Reader, Replaced
from langgraph_memory.facts.storage.transaction import WordingAddress
from langgraph_memory.recall.ranking import Ranker, ScoredEntry, sort_matches
from langgraph_memory.recall.showing import make_ref

_MOST_READ = 60
_MOST_SHOWN = 6


class Changes:
    """Finds replaced facts. One is shown only while its *heir*, the fact that now stands in its place, is usable.

    So what a forgotten fact had replaced stays out too.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._answer = reader.ask_replaced(_MOST_READ)
        self._heirs: Callable[[], list[Entry]] = list
        self._replaced: dict[str, Replaced] = {}

    def ask_heirs(self) -> None:
        self._replaced = {replaced.entry.id: replaced for replaced in self._answer()}
        self._heirs = self._reader.ask_named({id_ for old in self._replaced for id_ in self._list_heirs(old)})

    def choose(self, ranker: Ranker, good: Sequence[ScoredEntry], today: int) -> list[tuple[FactRef, FactSummary]]:
        """Return the replaced facts that match the request, or whose heirs do."""
        usable = {entry.id: entry for entry in self._heirs()}
        ranked = ranker.rank([replaced.entry for replaced in self._replaced.values()])
        enough = ranker.find_good(sort_matches([*good, *ranked]), is_said=lambda entry: False)
        matched = {match.entry.id for match in (*good, *enough)}
        chosen = []
        for match in ranked:
            heir = next((usable[id_] for id_ in self._list_heirs(match.entry.id) if id_ in usable), None)
            if heir and (heir.id in matched or match.entry.id in matched):
                ref = make_ref(ChosenSentences(match.entry, frozenset(range(match.entry.size)), "replaced"), {}, today)
                ref["heir"] = {"id": heir.id, "version": heir.version}
                chosen.append((ref, self._replaced[match.entry.id].brief))
        return chosen[:_MOST_SHOWN]

    def _list_heirs(self, id_: str) -> list[str]:
        line = [id_]
        for known in line:  # It grows as successors are found.
            if known in self._replaced:
                line += [successor for successor in self._replaced[known].successors if successor not in line]
        return [successor for successor in line if successor not in self._replaced]


def mark_outdated(refs: Sequence[FactRef], entries: Mapping[WordingAddress, Entry]) -> None:
    """Mark the user's own words where a later statement probably ends all that the line shows."""
    by_id = {entry.id: entry for entry in entries.values()}
    for ref in refs:
        if entry := by_id.get(ref["id"]):
            spans = ref.get("spans") or [[0, entry.sentence(-1).stop]]
            starts = [(index, entry.sentence(index).start) for index in range(entry.size)]
            shown = [index for index, start in starts if any(first <= start < last for first, last in spans)]
            if shown and all(find_corrections(entry, index, entries) for index in shown):
                ref["labels"] = f"{ref.get('labels', '')} outdated"
