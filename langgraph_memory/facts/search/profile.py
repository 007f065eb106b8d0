"""A scope's profile: what the model is shown whatever is asked. Recall and `Facts.profile` choose it the same way."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from langgraph_memory.arrays import Array, np
from langgraph_memory.dates.clock import read_local_time
from langgraph_memory.facts.indexing.backfill import label_some
from langgraph_memory.facts.search.by_time import find_near_plans
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.entries import LIKELY, Entry, Reader, Rival, Sentences
from langgraph_memory.facts.storage.labels import CERTAIN
from langgraph_memory.facts.storage.pins import LABEL_TOKENS
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx, WordingAddress
from langgraph_memory.facts.values import Fact
from langgraph_memory.labelling import What

TOKENS = 400
"""The default size of the profile, with its heading."""
HEADING_TOKENS = 55

_SURE = {What.INSTRUCTION: 72, What.HEALTH: 45, What.IDENTITY: 72, What.TASTE: 72}
"""How likely, in percent, a sentence must be the user's own and lasting. A missed allergy costs the most."""
_SURE_ON_SUBJECT = 68  # It is about their home, their work or the like, so it is no idle remark.
_WORTH = {What.INSTRUCTION: 3.0, What.HEALTH: 3.5, What.IDENTITY: 1.6, What.TASTE: 1.0}
_FOR_SUBJECT = 1.5  # Home, work and diet bear on more requests than other things that the user has said of themselves.
_FOR_CERTAINTY = 4  # an exponent. A sure taste is worth more than what may be a standing instruction.
_CROWDING = 0.88  # Each line of a kind lowers the worth of the next, so that no kind takes all the room.
_OF_LIKELIEST = 0.7  # A doubtful rival is shown beside a likelier one only if it has this share of its chance.
_IF_REPLACED = 0.3
_MOST_TRIED = 48
_MOST_CORRECTIONS = 4  # Once a line has this many, its corrections are not followed further.


class ChosenSentences(NamedTuple):
    """Some sentences of one entry, by their indexes, and why they are shown."""

    entry: Entry
    indexes: frozenset[int]
    why: str


class Lines:
    """Lines that are being chosen. An entry has one line, and a sentence never comes without its corrections."""

    def __init__(self, entries: Mapping[WordingAddress, Entry]) -> None:
        self.entries = entries
        self.chosen: dict[WordingAddress, ChosenSentences] = {}
        self.tokens = 0

    def has(self, entry: Entry, index: int) -> bool:
        return entry.place in self.chosen and index in self.chosen[entry.place].indexes

    def add(self, entry: Entry, indexes: Iterable[int], why: str, limit: float) -> bool:
        """Add these sentences and their corrections, unless all the lines would then take over `limit` tokens."""
        wanted = [ChosenSentences(entry, frozenset(indexes), why)]
        for line in wanted:  # It grows, since a correction may have been corrected in turn.
            for index in sorted(line.indexes):
                least = 0 if line is wanted[0] else LIKELY
                for later, its_index in find_corrections(line.entry, index, self.entries, least):
                    correction = ChosenSentences(later, frozenset(later.with_context(its_index)), "correction")
                    if correction not in wanted and (line is wanted[0] or len(wanted) <= _MOST_CORRECTIONS):
                        wanted.append(correction)
        changed: dict[WordingAddress, ChosenSentences] = {}
        tokens = self.tokens
        for line in wanted:
            before = changed.get(line.entry.place) or self.chosen.get(line.entry.place)
            new = line.indexes - before.indexes if before else line.indexes
            tokens += sum(line.entry.sentence(index).tokens + 1 for index in new) + (0 if before else LABEL_TOKENS)
            changed[line.entry.place] = before._replace(indexes=before.indexes | new) if before else line
        if tokens > limit:
            return False
        self.chosen |= changed
        self.tokens = tokens
        return True

    def oldest_first(self) -> list[ChosenSentences]:
        return sorted(self.chosen.values(), key=lambda line: line.entry.order)


def find_corrections(
    entry: Entry, index: int, entries: Mapping[WordingAddress, Entry], least: int = 0
) -> list[tuple[Entry, int]]:
    """Return the later rivals of a sentence that are still usable, oldest first: the two likeliest, and the latest."""
    rivals = [rival for rival in _find_later_rivals(entry, index, entries) if rival.chance >= least]
    likeliest = sorted(rivals, key=lambda rival: -rival.chance)[:2]
    rivals = [rival for rival in rivals if rival == likeliest[0] or _is_second_guess(rival, likeliest[0])]
    chosen = [(entries[entry.scope, rival.doc], rival) for rival in rivals if rival in (*likeliest, rivals[-1])]
    return [(later, later.find_sentence(rival.other_start)) for later, rival in chosen]


def _is_second_guess(rival: Rival, best: Rival) -> bool:
    return rival.chance >= min(LIKELY, _OF_LIKELIEST * best.chance)


def _find_later_rivals(entry: Entry, index: int, entries: Mapping[WordingAddress, Entry]) -> list[Rival]:
    found = {}
    for rival in entry.rivals if entry.encoded_rivals else ():
        other = entries.get((entry.scope, rival.doc))
        if other and other.order > entry.order and entry.find_sentence(rival.start) == index:
            found[other.order, rival.other_start] = rival
    return [found[key] for key in sorted(found)]


def find_rival_docs(entries: Iterable[Entry], most: int = 6) -> set[WordingAddress]:
    """Return the wordings that must be read before these entries can be shown."""
    places: set[WordingAddress] = set()
    for entry in entries:
        rivals = entry.rivals if entry.encoded_rivals else []
        # A statement can be on its way out many times. The likeliest and the latest few are the ones that get shown.
        likeliest = sorted(rivals, key=lambda rival: -rival.chance)
        places.update((entry.scope, rival.doc) for rival in (*likeliest[:most], *rivals[-most:]))
    return places


def choose_profile(
    candidates: Sequence[Entry], entries: Mapping[WordingAddress, Entry], tokens: int, today: int
) -> Lines:
    """Choose from what `Reader.ask_for_profile` returned. `entries` has those, and their rivals."""
    lines = Lines(entries)
    candidates = sorted({entry.place: entry for entry in candidates}.values(), key=lambda entry: entry.order)
    for entry in candidates:
        if entry.pinned:
            lines.add(entry, range(entry.size), "pinned", float("inf"))
    room = tokens - HEADING_TOKENS
    room_if_vital = max(room, lines.tokens + room // 2)  # Many pins must not keep out an allergy.
    plans = Lines(entries)
    for entry, index in find_near_plans(candidates, today):
        if not find_corrections(entry, index, entries):
            plans.add(entry, entry.with_context(index), "soon", room // 2)
    for entry, index, kind in _order_by_worth(candidates, entries):
        limit = room_if_vital if kind <= What.HEALTH else room - plans.tokens
        has_faded = any(dated.sentence == index and dated.fades and dated.is_over(today) for dated in entry.dates)
        if lines.tokens + LABEL_TOKENS < limit and not lines.has(entry, index) and not has_faded:
            lines.add(entry, entry.with_context(index), "lasting", limit)
    for line in plans.chosen.values():
        lines.add(line.entry, line.indexes, line.why, room)
    return lines


def _order_by_worth(
    oldest_first: Sequence[Entry], entries: Mapping[WordingAddress, Entry]
) -> list[tuple[Entry, int, int]]:
    """Return the lasting sentences with their kinds, best first. Of those that say the same, only the latest counts."""
    sentences = Sentences(oldest_first)
    positions = np.flatnonzero(_is_surely_lasting(sentences.stored))
    lasting = sentences.stored[positions]
    latest = dict(zip(lasting["gist"].tolist(), range(len(positions)), strict=True))
    pinned = {entry.sentence(0).gist for entry in oldest_first if entry.pinned and entry.size == 1}
    kinds = lasting["what"].tolist()
    worth = np.array(list(_WORTH.values()))[lasting["what"]] * (lasting["lasting"] / CERTAIN).round(1) ** _FOR_CERTAINTY
    worth *= np.where((lasting["subjects"] > 0) & (lasting["what"] == What.IDENTITY), _FOR_SUBJECT, 1)
    rated = []
    for gist, number in latest.items():
        entry, index = sentences.locate(positions[number])
        share = _discount_for_rivals(entry, index, entries)
        if share and gist not in pinned:
            rated.append((worth[number] * share, number, entry, index))
    seen: Counter[int] = Counter()
    crowded = []
    for value, number, entry, index in sorted(rated, reverse=True):
        crowded.append((value * _CROWDING ** seen[kinds[number]], number, entry, index))
        seen[kinds[number]] += kinds[number] != What.TASTE  # Tastes come last, so they crowd nothing out.
    return [(entry, index, kinds[number]) for _, number, entry, index in sorted(crowded, reverse=True)[:_MOST_TRIED]]


def _discount_for_rivals(entry: Entry, index: int, entries: Mapping[WordingAddress, Entry]) -> float:
    """Return the share of its worth that a sentence keeps, given that it would come with its corrections."""
    rivals = _find_later_rivals(entry, index, entries)
    if not rivals:
        return 1
    best = max(rivals, key=lambda rival: rival.chance)
    if entry.sentence(index).what <= What.HEALTH:  # A new dose does not say what the medicine is for.
        return max(1 - best.chance / CERTAIN, _IF_REPLACED)
    # Beside a doubtful correction, both lines would be of little use. It is left for recall to find when it matters.
    return _IF_REPLACED if best.chance >= LIKELY else 0


def _is_surely_lasting(stored: Array) -> Array:
    needed = np.array(list(_SURE.values()))[stored["what"].clip(max=What.TASTE)]
    needed = np.where(stored["subjects"] > 0, needed.clip(max=_SURE_ON_SUBJECT), needed)
    found: Array = (stored["rank"] > 0) & (stored["lasting"] >= needed)
    return found


def profile(services: Services, address: ScopeKey) -> list[Fact]:
    """Return the facts of the default profile: the pinned ones and then the others, each oldest first."""

    def read(scope: ScopeTx) -> list[Fact] | None:
        if scope.undivided:
            return None
        reader = Reader(scope.tx, address.key, scope.now)
        candidates = reader.ask_for_profile()()
        rivals = reader.ask_numbered([doc for _, doc in find_rival_docs(candidates)])()
        entries = {entry.place: entry for entry in (*candidates, *rivals)}
        lines = choose_profile(candidates, entries, TOKENS, read_local_time(scope.tx.clock).toordinal()).oldest_first()
        records = scope.get_many(line.entry.id for line in lines)
        return [records[line.entry.id].to_fact() for line in sorted(lines, key=lambda line: not line.entry.pinned)]

    while (found := services.read(address, read)) is None:
        label_some(services.indexer, address)
    return found
