"""What the prompt shows already, and the references that add lines to it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from langgraph_memory.context.messages import Item
from langgraph_memory.context.supply import FactRef, fact_refs
from langgraph_memory.dates.clock import offset_of, to_local
from langgraph_memory.facts.search.profile import ChosenSentences
from langgraph_memory.facts.storage.entries import Entry
from langgraph_memory.facts.storage.records import text_digest
from langgraph_memory.facts.storage.transaction import WordingAddress
from langgraph_memory.labelling import Flag, What, Whose
from langgraph_memory.memo import Memo
from langgraph_memory.providers import speech
from langgraph_memory.recall.values import Need

_digests = Memo[int](50_000)  # by a message's own digest, since each turn looks at all the messages in view


class InView:
    """The sentences that the prompt has: in the thread's own messages, in tool results, or in what recall added."""

    def __init__(self, need: Need, thread: str) -> None:
        self._need = need
        self._thread = thread
        self._request = text_digest(need.request)
        self._said = {_digest_speech(item) for item in need.visible.values() if item.role == "user"}
        self._read = {(receipt["id"], receipt["version"]) for receipt in need.read}
        self._excerpted = {ref["id"] for supply in need.shown for ref in supply.get("excerpts", ())}
        self.undated: set[WordingAddress] = set()  # wanted for their dates, which the thread's own messages do not show
        self._refs: dict[tuple[str, int], list[FactRef]] = defaultdict(list)
        self.note(fact_refs(list(need.shown)))

    def note(self, refs: Iterable[FactRef]) -> None:
        for ref in refs:
            self._refs[ref["id"], ref["version"]].append(ref)

    def allow_repeat(self, entry: Entry) -> None:
        self._refs.pop((entry.id, entry.version), None)

    def note_excerpts(self, message_ids: Iterable[str]) -> None:
        self._excerpted.update(message_ids)

    def is_request(self, entry: Entry) -> bool:
        return entry.digest == self._request

    def has_all(self, entry: Entry, indexes: Iterable[int]) -> bool:
        return all(self.has(entry, index) for index in indexes)

    def has(self, entry: Entry, index: int) -> bool:
        key = entry.id, entry.version
        if key in self._read or self.has_message(entry):
            return True
        if key not in self._refs:
            return False
        start = entry.sentence(index).start
        spans = (span for ref in self._refs[key] for span in ref.get("spans") or [[start, start + 1]])
        return any(first <= start < last for first, last in spans)

    def has_message(self, entry: Entry) -> bool:
        if entry.pinned or entry.place in self.undated:
            return False
        if entry.digest in self._said:
            return True
        if entry.source != self._thread or not entry.message_ids:
            return False
        is_excerpted = entry.spoken and entry.message_ids[0] in self._excerpted
        return is_excerpted or all(id_ in self._need.visible for id_ in entry.message_ids)


def make_ref(line: ChosenSentences, shared: Mapping[int, str], today: int) -> FactRef:
    """`shared` has the key of each shared scope, by its id."""
    entry = line.entry
    by = "user" if entry.spoken else "noted" if entry.inferred else "saved"
    ref = FactRef(id=entry.id, version=entry.version, by=by, why=line.why)
    add_times(ref, entry, line.indexes, today)
    if entry.scope in shared:
        ref["scope"] = shared[entry.scope]
    spans: list[list[int]] = []
    labels = []
    for index in sorted(line.indexes):
        sentence = entry.sentence(index)
        if index - 1 in line.indexes:
            spans[-1][1] = sentence.stop
        else:
            spans.append([sentence.start, sentence.stop])
        labels += [Whose(sentence.whose), What(sentence.what), *Flag(sentence.flags) & (Flag.ANSWERS | Flag.CHANGES)]
    ref["labels"] = " ".join(dict.fromkeys(str(label.name).lower() for label in labels))
    if len(line.indexes) < entry.size:
        ref["spans"] = spans
    return ref


def add_times(ref: FactRef, entry: Entry, indexes: Collection[int], today: int) -> None:
    """Record when an entry was said, and the days that these sentences name, so that its line never changes."""
    ref["at"] = entry.said // 1_000_000
    ref["offset"] = offset_of(to_local(ref["at"], entry.utc_offset))
    for dated in entry.dates:
        if dated.sentence in indexes and dated.start < dated.stop:
            numbers = [dated.start, dated.stop, dated.first, dated.last, int(dated.is_rough), int(dated.is_over(today))]
            ref.setdefault("dates", []).append(numbers)


def _digest_speech(item: Item) -> int:
    return _digests.get(item.digest) or _digests.keep(item.digest, text_digest(speech(item.message)))
