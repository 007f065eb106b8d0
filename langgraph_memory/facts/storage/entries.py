"""Reading usable facts as *entries*: their labels and what decides where they stand, but not their text.

Every query here has `briefs.IS_USABLE` in it, the one condition under which a fact may be shown. Each names its scope
by its key, so it need not wait for the scope's row.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, case, exists, func, literal, or_, select, union_all

from langgraph_memory.arrays import Array, np
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.db.schema.recall import HAS_SUBJECT, IS_LASTING, labels
from langgraph_memory.facts.storage import briefs, days
from langgraph_memory.facts.storage.briefs import FactSummary
from langgraph_memory.facts.storage.labels import CERTAIN, Stored, stored_type, unpack_sentences, unpack_terms
from langgraph_memory.facts.storage.transaction import KEYED, WordingAddress
from langgraph_memory.facts.values import DAY
from langgraph_memory.labelling import Flag, Subject, What, Whose

_PER_KIND = {What.INSTRUCTION: 16, What.HEALTH: 24, What.IDENTITY: 24, What.TASTE: 24}  # more than a profile holds
_MOST_AHEAD = 48
LIKELY = 20
"""The `Rival.chance` from which a pair is more than a doubt."""


class Rival(NamedTuple):
    """Says that the sentence at `start` and the one at `other_start` of wording `doc` may not both hold.

    Attributes:
        chance: How likely that is, in percent.
    """

    start: int
    doc: int
    other_start: int
    chance: int = CERTAIN

    def encode(self) -> str:
        return f"{self.start},{self.doc},{self.other_start},{self.chance};"


class Entry(NamedTuple):
    """A usable fact's current wording.

    Attributes:
        said: When it was last said. Saying it again moves this on.
        packed_terms: Empty in an entry that was read for the profile.
    """

    scope: int
    doc: int
    id: str
    version: int
    pinned: bool
    said: int
    source: str | None
    message_ids: list[str]
    speaker: str | None
    spoken: bool
    inferred: bool
    digest: int
    encoded_rivals: str
    packed_sentences: bytes
    packed_dates: bytes | None
    utc_offset: int | None
    packed_terms: bytes = b""

    @property
    def place(self) -> WordingAddress:
        return self.scope, self.doc

    @property
    def order(self) -> tuple[int, int]:
        return self.said, self.doc

    @property
    def size(self) -> int:
        """The number of its sentences."""
        return len(self.packed_sentences) // int(stored_type().itemsize)

    @property
    def rivals(self) -> list[Rival]:
        return [Rival(*map(int, rival.split(","))) for rival in self.encoded_rivals.split(";")[:-1]]

    @property
    def dates(self) -> list[days.Dated]:
        return days.unpack(self.packed_dates) if self.packed_dates else []

    def sentence(self, index: int) -> Stored:
        return Stored(*unpack_sentences(self.packed_sentences)[index].item())

    def find_sentence(self, position: int) -> int:
        """Return the index of the sentence at this character."""
        return max(int(unpack_sentences(self.packed_sentences)["start"].searchsorted(position, "right")) - 1, 0)

    def terms_of(self, index: int) -> list[int]:
        counts = unpack_sentences(self.packed_sentences)["terms"]
        start = int(counts[:index].sum())
        return list(unpack_terms(self.packed_terms)[start : start + counts[index]].tolist())

    def with_context(self, index: int) -> list[int]:
        """Return a sentence's index, with those of any that it would mislead without."""
        sentence = self.sentence(index)
        if sentence.whose != Whose.OWN:
            flags = unpack_sentences(self.packed_sentences)["flags"]
            frames = np.flatnonzero(flags & Flag.FRAME.value).tolist()
            earlier = [frame for frame in frames if frame < index]
            return [*(earlier[:1] or frames[-1:]), index]
        indexes = [index]
        if index and sentence.flags & (Flag.LEANS | Flag.ANSWERS).value:
            previous = self.sentence(index - 1)
            if previous.whose == Whose.OWN and previous.what != What.CHATTER:
                indexes.insert(0, index - 1)
        if index + 1 < self.size:
            following = self.sentence(index + 1)
            takes_back = following.flags & Flag.CHANGES.value  # as "Just kidding" does
            says_what_holds = sentence.flags & Flag.CHANGES.value and following.what < What.STATE
            if following.whose == Whose.OWN and (takes_back or says_what_holds):
                indexes.append(index + 1)
        return indexes


class Sentences:
    """The sentences of some entries as arrays, so that many can be judged at once.

    Attributes:
        stored: A `Stored` for each.
        owner: The position of its entry.
        firsts: For each entry, the position of its first sentence.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.stored = unpack_sentences(b"".join([entry.packed_sentences for entry in entries]))
        sizes = np.array([len(entry.packed_sentences) for entry in entries], np.int64) // stored_type().itemsize
        self.owner = np.repeat(np.arange(len(entries)), sizes)
        self.firsts = sizes.cumsum() - sizes

    def locate(self, position: int) -> tuple[Entry, int]:
        """Return a sentence's entry, and its index there."""
        owner = self.owner[position]
        return self.entries[owner], int(position - self.firsts[owner])

    def of_entries(self, values: "Sequence[Any] | Array") -> Array:
        """Give each sentence the value of its entry."""
        spread: Array = np.array(values)[self.owner]
        return spread

    def weigh_terms(self, weights: dict[int, float]) -> Array:
        """Return, for each sentence, the sum of the weights of those of these terms that it has."""
        if not weights:
            return np.zeros(len(self.stored))
        held = unpack_terms(b"".join([entry.packed_terms for entry in self.entries]))
        terms = np.array(sorted(weights), np.int64)
        nearest = terms.searchsorted(held).clip(max=len(terms) - 1)
        found = np.flatnonzero(terms[nearest] == held)
        holders = self.stored["terms"].cumsum().searchsorted(found, "right")
        gains = np.array([weights[term] for term in terms.tolist()])[nearest[found]]
        return np.bincount(holders, gains, len(self.stored))

    def find_cosines(self, parts: Any) -> Array:
        """Return each sentence's cosine among a search's `parts`: that of the last vector that starts before it."""
        scope = self.of_entries([entry.scope for entry in self.entries])
        doc = self.of_entries([entry.doc for entry in self.entries])
        found = np.full(len(self.stored), np.nan)
        for number in set(scope.tolist()):
            theirs = np.flatnonzero(parts.corpus == number)
            ours = np.flatnonzero(scope == number)
            if len(theirs):
                keys = parts.doc[theirs] << 20 | parts.part[theirs]
                order = keys.argsort()
                before = keys[order].searchsorted(doc[ours] << 20 | self.stored["start"][ours] + 1, "right") - 1
                chosen = theirs[order[before]]
                found[ours] = np.where((before >= 0) & (parts.doc[chosen] == doc[ours]), parts.cosine[chosen], np.nan)
        return found


_L, _W, _F = labels.c, wordings.c, facts.c
_JOINED = _L.scope == KEYED, _W.scope == _L.scope, _W.doc == _L.doc, _F.scope == _L.scope, _F.id == _W.fact
_AGAIN = wordings.alias("again").c
_LAST_SAID = select(func.max(_AGAIN.at + 0)).where(
    _AGAIN.scope == _W.scope, _AGAIN.fact == _W.fact, _AGAIN.edition == _W.edition, ~_AGAIN.revoked
)
_SAID = case((_F.version == _W.version, _W.at), else_=func.coalesce(_LAST_SAID.scalar_subquery(), _W.at))
_LAST_OFFSET = _LAST_SAID.with_only_columns(_AGAIN.utc_offset).order_by((_AGAIN.at + 0).desc()).limit(1)
_OFFSET = case((_F.version == _W.version, _W.utc_offset), else_=_LAST_OFFSET.scalar_subquery())
_COLUMNS = (
    *_L["scope", "doc"],
    _F.id,
    _W.version,
    _F.pinned,
    _SAID.label("said"),
    *_W["source", "message_ids", "speaker", "spoken", "inferred", "digest"],
    *_L["rivals", "sentences", "dates"],
    _OFFSET.label("utc_offset"),
)
_WORDS = facts.alias("words").c
_HAS_WORDS = exists().where(_WORDS.scope == _F.scope, _WORDS.id == _F.words, _WORDS.state.concat("") == "active")
# Where the user's words say more than the fact that was drawn from them, a prompt has the words in its place.
_STANDS_FOR_ITSELF = or_(_F.words.is_(None), _F.batch.is_(None), _F.pinned, _F.topic.is_not(None), ~_HAS_WORDS)
_USABLE = select(*_COLUMNS).where(*_JOINED, *briefs.IS_USABLE, _STANDS_FOR_ITSELF)
_WITH_TERMS = _USABLE.add_columns(_L.terms)
_BRIEF = [column.label(f"brief_{column.name}") for column in briefs.COLUMNS]
_WITH_TEXT = _WITH_TERMS.add_columns(*_BRIEF)
_NUMBERED = _L.doc.in_(bindparam("docs", expanding=True))


def _best_of_kind(kind: What) -> Select[Any]:
    best = _USABLE.where(IS_LASTING, _L.kind == literal(int(kind))).order_by(_L.rank.desc(), _L.doc.desc())
    return select(best.limit(_PER_KIND[kind]).subquery())


def _of_facts(condition: ColumnElement[bool]) -> Select[Any]:
    return _USABLE.where(_L.doc.in_(select(_F.doc).where(_F.scope == KEYED, condition).correlate(None)))


_PINNED = _of_facts(_F.pinned == True)  # noqa: E712 - as the index has it
_AHEAD = _USABLE.where(_L.last_day >= bindparam("yesterday")).order_by(_L.last_day).limit(_MOST_AHEAD)
_FOR_PROFILE = union_all(_PINNED, *map(_best_of_kind, _PER_KIND), select(_AHEAD.subquery()))
_CONTESTED = _of_facts(_F.id.in_(bindparam("ids", expanding=True))).where(_L.rivals != "")
_NAMED = _of_facts(_F.id.in_(bindparam("ids", expanding=True)))
_REPLACED = (
    select(_F.successors, *_COLUMNS, _L.terms, *_BRIEF)
    .where(*_JOINED, *briefs.IS_REPLACED)
    .order_by(_F.ended_at.desc())
    .limit(bindparam("limit"))
)
_BY_DOC = _WITH_TERMS.where(_NUMBERED)
_TEXTS = _WITH_TEXT.where(_NUMBERED)
_ON_SUBJECT = (
    _WITH_TERMS.where(HAS_SUBJECT, _L.subjects.bitwise_and(bindparam("subjects")) > 0)
    .order_by(_L.doc.desc())
    .limit(bindparam("limit"))
)


class Replaced(NamedTuple):
    """A fact that no longer holds, with the ids of those that displaced it."""

    successors: list[str]
    entry: Entry
    brief: FactSummary


Asked = Callable[[], list[Entry]]


class Reader(NamedTuple):
    """Submits queries for the entries of the scope with this key that are usable at this time."""

    tx: Tx
    key: str
    now: int

    def ask_for_profile(self) -> Asked:
        """The pinned entries, the likeliest of each lasting kind, and those that name the coming days."""
        return self.ask(_FOR_PROFILE, yesterday=days.EPOCH + self.now // DAY - 1)

    def ask_pinned(self) -> Asked:
        return self.ask(_PINNED)

    def ask_contested(self, ids: Collection[str]) -> Asked:
        """Those of the facts with these ids that have rivals."""
        return self.ask(_CONTESTED, ids=list(ids)) if ids else list

    def ask_named(self, ids: Collection[str]) -> Asked:
        return self.ask(_NAMED, ids=list(ids)) if ids else list

    def ask_replaced(self, limit: int) -> Callable[[], list[Replaced]]:
        """The facts that were replaced last. These alone are not usable."""
        reply = self.tx.ask(_REPLACED, {"key": self.key, "at": self.now, "limit": limit})
        split = -len(_BRIEF)
        return lambda: [Replaced(row[0] or [], Entry(*row[1:split]), FactSummary(*row[split:])) for row in reply.rows]

    def ask_numbered(self, docs: Collection[int]) -> Asked:
        return self.ask(_BY_DOC, docs=list(docs)) if docs else list

    def ask_on_subjects(self, subjects: Subject, limit: int) -> Asked:
        """The newest entries that state something on one of these subjects."""
        return self.ask(_ON_SUBJECT, subjects=int(subjects), limit=limit) if subjects else list

    def ask_texts(self, docs: Collection[int]) -> Callable[[], list[tuple[Entry, FactSummary]]]:
        return self.ask_with_texts(_TEXTS, docs=list(docs)) if docs else list

    def ask_with_texts(self, query: Select[Any], **params: Any) -> Callable[[], list[tuple[Entry, FactSummary]]]:
        """Submit a query that `select_texts` made."""
        reply = self.tx.ask(query, {"key": self.key, "at": self.now, **params})
        return lambda: [(Entry(*row[: -len(_BRIEF)]), FactSummary(*row[-len(_BRIEF) :])) for row in reply.rows]

    def ask(self, query: Any, **params: Any) -> Asked:
        reply = self.tx.ask(query, {"key": self.key, "at": self.now, **params})
        return lambda: [Entry(*row) for row in reply.rows]


def select_entries(docs: Select[Any]) -> Select[Any]:
    """Build a query for the entries of the wordings whose numbers `docs` selects."""
    return _WITH_TERMS.where(_L.doc.in_(docs))


def select_texts(docs: Select[Any]) -> Select[Any]:
    """Build a query for the entries and texts of the wordings whose numbers `docs` selects."""
    return _WITH_TEXT.where(_L.doc.in_(docs))
