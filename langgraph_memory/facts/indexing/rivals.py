"""Working out, when a statement is stored, which earlier ones it probably ends or changes.

Such a pair are *rivals*. Whichever was said earlier is never shown without the other, and the model decides which
holds. So a wrong guess costs a line of the prompt, and a missed one leaves the model with something stale.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import bindparam, update

from langgraph_memory import search
from langgraph_memory.arrays import Array, np
from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.recall import labels
from langgraph_memory.db.sql import Str
from langgraph_memory.facts.storage.analysis import Statement
from langgraph_memory.facts.storage.entries import Entry, Reader, Rival, Sentences
from langgraph_memory.facts.storage.labels import CERTAIN
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.labelling import Flag, Subject, What, Whose
from langgraph_memory.search import Matches, Scanner
from langgraph_memory.search.spread import Spread

_MOST_STATEMENTS = 64  # of one write, besides those that say that something has changed
_TOGETHER = 16  # statements whose searches share their round trips
_NEAREST, _ON_SUBJECT, _PER_TERM = 16, 8, 64  # wordings that each search considers
_MOST_RIVALS = 3
_AT_ONCE = 600 * 1_000_000  # microseconds within which "make that 43" can mean the message before

# Evidence is counted in deviations of the embedder's spread, and these add to it.
_FOR_ALL_WORDS = 4.0
_FOR_RAREST_WORD = 1.8
_FOR_SUBJECT = 3.0  # A subject may be wrong, so it needs a little likeness beside it.
_FOR_PROFILE = 0.8  # If the older statement may enter the profile, a missed change spoils every prompt.
_FOR_FOLLOWING = 3.0
_FOR_BARE = 1.2  # "Make that 43" surely corrects something, and has few words to show what.
_NEEDED, _NEEDED_FOR_CHANGE = 7.6, 4.0  # without any sign that something has changed, and with a clear one
_CLEAR_SIGN, _SLIGHT_SIGN = 0.35, 0.15  # probabilities that a sentence changes something
_SIGN_PER_TERM = 0.1
_OF_BEST = 0.7
_ONE_AT_A_TIME = Subject.HOME | Subject.WORK | Subject.NAME | Subject.DIET | Subject.LANGUAGE | Subject.VEHICLE
_ONE_AT_A_TIME |= Subject.STYLE

_ROW = labels.c.scope == bindparam("of_scope"), labels.c.doc == bindparam("of_doc")
_ADD = update(labels).where(*_ROW).values(rivals=labels.c.rivals.concat(bindparam("more", type_=Str)))
_DEMOTE = update(labels).where(*_ROW).values(rank=0)


def link_rivals(scanner: Scanner, tx: Tx, key: str, spec: IndexSpec | None, new: Sequence[Statement]) -> None:
    """Find and record the rivals of statements that this transaction has stored in the scope with this key.

    It is the transaction's last step, so a statement is never committed without its links.
    """
    ordered = sorted(new, key=lambda statement: (statement.sentence.changing, statement.doc), reverse=True)
    changes = sum(Flag.CHANGES in statement.sentence.flags for statement in ordered)
    links = _Links()
    for batch in batches(sorted(ordered[: changes + _MOST_STATEMENTS], key=lambda item: item.doc), _TOGETHER):
        vectors = [scanner.query(spec.model, item.vector) if spec and item.vector else None for item in batch]
        found, read = _search(tx, key, batch, vectors)
        entries = {entry.doc: entry for answer in read for entry in answer()}
        sentences = Sentences(list(entries.values()))
        for statement, matches in zip(batch, found, strict=True):
            if entry := entries.get(statement.doc):
                links.judge(statement, entry, sentences, matches, spec.unrelated if spec else 0)
    links.store(tx)


def link(tx: Tx, scope: int, doc: int, others: Sequence[int]) -> None:
    """Record rivals that a review has found. The caller holds the scope's lock."""
    pairs = [*((doc, other) for other in others), *((other, doc) for other in others)]
    tx.run(_ADD, *({"of_scope": scope, "of_doc": one, "more": Rival(0, two, 0).encode()} for one, two in pairs))


def _search(tx: Tx, key: str, batch: Sequence[Statement], vectors: Sequence[Any]) -> tuple[list[Matches], list[Any]]:
    reader = Reader(tx, key, round(tx.present(exact=False) * 1_000_000))
    asked = [
        search.ask(tx, [search.facts_of(key)], statement.terms, vector, per_term=_PER_TERM)
        for statement, vector in zip(batch, vectors, strict=True)
    ]
    subjects = {subject for statement in batch for subject in statement.sentence.subjects}
    read = [reader.ask_on_subjects(subject, _ON_SUBJECT) for subject in subjects]
    found = [answer() for answer in asked]
    docs: set[int] = set()
    for statement, matches in zip(batch, found, strict=True):
        docs.update((statement.doc, statement.doc - 1))
        docs.update(matches.doc[matches.best_first(matches.scores())[:_NEAREST]].tolist())
    return found, [*read, reader.ask_numbered(docs)]


class _Links:
    """What is to be written.

    Attributes:
        added: The new rivals of each wording, by its number.
        repeated: Wordings whose one lasting statement was made again. They give up their place in line for the profile.
    """

    def __init__(self) -> None:
        self.added: dict[int, list[Rival]] = defaultdict(list)
        self.repeated: set[int] = set()
        self._scope = 0

    def judge(self, new: Statement, entry: Entry, others: Sentences, matches: Matches, unrelated: float) -> None:
        self._scope = entry.scope
        is_repeat = (others.stored["gist"] == new.gist) & others.of_entries([e.doc != new.doc for e in others.entries])
        for position in np.flatnonzero(is_repeat).tolist():
            other, index = others.locate(position)
            ranks = others.stored["rank"][others.owner == others.owner[position]]
            if other.order < entry.order and np.flatnonzero(ranks).tolist() == [index]:
                self.repeated.add(other.doc)
        for place, position in enumerate(_find_rivals(new, entry, others, matches, unrelated)):
            other, index = others.locate(position)
            sentence = other.sentence(index)
            self._link(entry, new.sentence.start, other.doc, sentence.start)
            if place or not sentence.flags & Flag.CHANGES.value:
                continue
            # What most likely replaces a change also replaces what that one replaced.
            known = [*other.rivals, *self.added[other.doc]]
            earlier = [
                rival for rival in known if sentence.start <= rival.start < sentence.stop and rival.doc < other.doc
            ]
            for rival in earlier[-_MOST_RIVALS:]:
                self._link(entry, new.sentence.start, rival.doc, rival.other_start)

    def _link(self, entry: Entry, start: int, doc: int, other_start: int) -> None:
        rival = Rival(start, doc, other_start)
        if doc != entry.doc and rival not in [*entry.rivals, *self.added[entry.doc]]:
            self.added[entry.doc].append(rival)
            self.added[doc].append(Rival(other_start, entry.doc, start))

    def store(self, tx: Tx) -> None:
        encoded = {doc: "".join(rival.encode() for rival in rivals) for doc, rivals in self.added.items() if rivals}
        tx.run(_ADD, *({"of_scope": self._scope, "of_doc": doc, "more": more} for doc, more in encoded.items()))
        tx.run(_DEMOTE, *({"of_scope": self._scope, "of_doc": doc} for doc in self.repeated))


def _find_rivals(new: Statement, entry: Entry, others: Sentences, matches: Matches, unrelated: float) -> Iterator[int]:
    """Yield the sentences that a new statement seems to replace, or to be replaced by, best first."""
    stored = others.stored
    evidence = _weigh_likeness(new, others, matches, unrelated)
    is_later = others.of_entries([other.order > entry.order for other in others.entries])
    says_change = stored["flags"] & Flag.CHANGES.value > 0
    shared = stored["subjects"] & new.sentence.subjects.value
    holds_on = (stored["what"] <= What.TASTE) | says_change | (shared & Subject.TRIP.value > 0)
    same_subject = (shared > 0) & holds_on
    # The fewer words a sentence has, the less else it could be doing.
    is_bare_correction = len(new.terms) <= 4 and new.sentence.changing > _SIGN_PER_TERM * max(len(new.terms), 2)
    clear_sign = np.where(same_subject | is_bare_correction, _SLIGHT_SIGN, _CLEAR_SIGN)
    sign = np.where(is_later, says_change, (new.sentence.changing / clear_sign).clip(max=1))

    excludes = (shared & _ONE_AT_A_TIME.value > 0) & (new.sentence.what <= What.TASTE)
    evidence += _FOR_SUBJECT * same_subject * np.maximum(sign, excludes)
    evidence += _FOR_PROFILE * (stored["rank"] > 0) * sign
    is_previous = others.of_entries([_is_just_before(other, entry) for other in others.entries])
    evidence += (_FOR_FOLLOWING * is_previous + _FOR_BARE) * is_bare_correction

    # A request can be corrected too, by the next message or by one that does nothing else.
    tells = (
        (stored["telling"] >= CERTAIN // 4)
        | says_change
        | ((is_previous | is_bare_correction) & (stored["what"] == What.REQUEST))
    )
    is_possible = tells & (stored["whose"] == Whose.OWN) & (stored["gist"] != new.gist)
    is_possible &= others.of_entries([_is_same_voice(other, entry) for other in others.entries])
    is_possible &= evidence >= _NEEDED + sign * (_NEEDED_FOR_CHANGE - _NEEDED)
    found = np.flatnonzero(is_possible)
    for position in found[np.argsort(-evidence[found], kind="stable")][:_MOST_RIVALS].tolist():
        if same_subject[position] or evidence[position] >= _OF_BEST * evidence[found].max():
            yield position


def _weigh_likeness(new: Statement, others: Sentences, matches: Matches, unrelated: float) -> Array:
    spread = Spread.of(matches.parts.cosine[matches.parts.doc != new.doc], unrelated, is_english=new.is_english)
    rarity = matches.postings.rarity
    shared = others.weigh_terms(rarity)
    by_words = _FOR_ALL_WORDS * shared / (sum(rarity.values()) or 1)
    by_words += _FOR_RAREST_WORD * (shared / (max(rarity.values(), default=0) or 1)).clip(max=1)
    # Where the embedder is blind or down, words have to decide.
    likeness: Array = spread.standardise(others.find_cosines(matches.parts)).clip(0) + by_words * (2 - spread.trust)
    return likeness


def _is_just_before(other: Entry, entry: Entry) -> bool:
    return other.doc == entry.doc - 1 and other.source == entry.source and 0 <= entry.said - other.said < _AT_ONCE


def _is_same_voice(other: Entry, entry: Entry) -> bool:
    """Facts that were saved or extracted together are meant to hold together."""
    is_same_batch = other.said == entry.said and not (entry.spoken and other.spoken)
    return other.doc != entry.doc and other.speaker == entry.speaker and not is_same_batch
