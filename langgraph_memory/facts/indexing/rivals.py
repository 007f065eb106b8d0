"""Working out, when a statement is stored, which earlier ones it probably ends or changes.

Such a pair are *rivals*. Whichever was said earlier is never shown without the other, and the model decides which
holds. A missed pair leaves the model with something stale. A wrong one costs a line of the prompt, or keeps the
older statement out of the profile.

A small network judges each pair, from their labels and their likeness. `labeller/pairs.py` fits it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, update

from langgraph_memory import search
from langgraph_memory.arrays import Array, np
from langgraph_memory.db import Tx, batches
from langgraph_memory.db.schema.recall import labels
from langgraph_memory.db.sql import Str
from langgraph_memory.facts.storage.analysis import Statement
from langgraph_memory.facts.storage.entries import LIKELY, Entry, Reader, Rival, Sentences
from langgraph_memory.facts.storage.labels import CERTAIN, to_features, unpack_sentences, unpack_subjects
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.labelling import Flag, What, Whose
from langgraph_memory.labelling.model import load_model, to_probability
from langgraph_memory.search import Matches, Scanner
from langgraph_memory.search.spread import Spread

_MOST_STATEMENTS = 64  # of one write, besides those that say that something has changed
_TOGETHER = 16  # statements whose searches share their round trips
_NEAREST, _ON_SUBJECT, _PER_TERM = 16, 8, 64  # wordings that each search considers
_MOST_RIVALS = 4
_AT_ONCE = 600 * 1_000_000  # microseconds within which "make that 43" can mean the message before

# Probabilities that two statements are rivals.
_NEEDED = 0.1  # to link them
_NEEDED_IN_PROFILE = 0.07  # If the older one may enter the profile, a missed change spoils every prompt.
_IF_PLAIN = 0.3  # the least for a pair that `_is_plain_rival` finds
_OF_BEST = 0.15  # the share of the likeliest rival's probability that another needs
# Probabilities that a sentence changes something. Of a stored sentence, only the flag is known.
_IF_FLAGGED, _IF_NOT_FLAGGED, _SLIGHT_SIGN = 0.8, 0.05, 0.2

_NEAR, _MOST_DEVIATIONS = 4.5, 10  # likeness by meaning, in deviations of the embedder's spread
_SHARED_TERMS = 0.5  # the share of a stored sentence's terms that a rewording of it has
_BARE_TERMS = 3  # the most that "Make that 43" or the like has
_MAY_BE_OWN = 10  # percent. A sentence that is this likely to be the user's own and lasting can go stale.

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
        inherited = []
        for position, chance in _find_rivals(new, entry, others, _describe_likeness(new, others, matches, unrelated)):
            other, index = others.locate(position)
            sentence = other.sentence(index)
            self._link(entry, Rival(new.sentence.start, other.doc, sentence.start, chance))
            # Wherever that statement is shown as a correction, this one must be shown too.
            earlier = [
                rival._replace(start=new.sentence.start, chance=min(chance, rival.chance))
                for rival in (*other.rivals, *self.added[other.doc])
                if sentence.start <= rival.start < sentence.stop and rival.doc < other.doc
            ]
            inherited += earlier[-_MOST_RIVALS:] if chance >= LIKELY else []
        for rival in inherited:
            self._link(entry, rival)

    def _link(self, entry: Entry, rival: Rival) -> None:
        known = [link._replace(chance=rival.chance) for link in (*entry.rivals, *self.added[entry.doc])]
        if rival.doc != entry.doc and rival not in known:
            self.added[entry.doc].append(rival)
            self.added[rival.doc].append(Rival(rival.other_start, entry.doc, rival.start, rival.chance))

    def store(self, tx: Tx) -> None:
        encoded = {doc: "".join(rival.encode() for rival in rivals) for doc, rivals in self.added.items() if rivals}
        tx.run(_ADD, *({"of_scope": self._scope, "of_doc": doc, "more": more} for doc, more in encoded.items()))
        tx.run(_DEMOTE, *({"of_scope": self._scope, "of_doc": doc} for doc in self.repeated))


def _find_rivals(new: Statement, entry: Entry, others: Sentences, likeness: Array) -> list[tuple[int, int]]:
    """Return the sentences that a new statement seems to replace, or to be replaced by, with their chances."""
    positions, features = describe_pairs(new, entry, others, likeness)
    chances = to_probability(load_model().replacing.apply(features)[:, 0])
    is_plain = _is_plain_rival(new, others, likeness)
    chances = chances.clip(_IF_PLAIN * is_plain[positions])
    needed = np.where(others.stored["rank"][positions] > 0, _NEEDED_IN_PROFILE, _NEEDED)
    found = np.flatnonzero(chances >= needed.clip(_OF_BEST * chances.max(initial=0)))
    best_first = found[np.argsort(-chances[found], kind="stable")][:_MOST_RIVALS]
    return [(int(positions[row]), round(CERTAIN * float(chances[row]))) for row in best_first]


def describe_pairs(new: Statement, entry: Entry, others: Sentences, likeness: Array) -> tuple[Array, Array]:
    """Return the positions of the sentences that could be rivals of a statement, and a row of features for each."""
    stored = others.stored
    is_possible = ((stored["whose"] == Whose.OWN) | (stored["lasting"] > _MAY_BE_OWN)) & (stored["gist"] != new.gist)
    is_possible &= others.of_entries([_is_same_voice(other, entry) for other in others.entries])

    # An import may store the older of the two last, and the network takes the older one first.
    is_later = others.of_entries([other.order > entry.order for other in others.entries])
    theirs = to_features(stored)
    ours = to_features(unpack_sentences(entry.packed_sentences))[entry.find_sentence(new.sentence.start)]
    older = np.where(is_later[:, None], ours, theirs)
    newer = np.where(is_later[:, None], theirs, ours)
    they_change = np.where(stored["flags"] & Flag.CHANGES.value, _IF_FLAGGED, _IF_NOT_FLAGGED)
    changing = np.where(is_later, they_change, new.sentence.changing)

    shared = unpack_subjects(stored) * new.sentence.subject_chances
    is_previous = others.of_entries([_is_just_before(other, entry) for other in others.entries])
    behind_best = likeness - likeness[is_possible].max(axis=0, initial=0)
    signs = np.column_stack([shared.max(axis=1), is_previous, likeness])
    columns = [older, newer, changing, np.log(changing + 0.01), shared, signs, signs * changing[:, None], behind_best]
    return np.flatnonzero(is_possible), np.column_stack(columns)[is_possible]


def _is_plain_rival(new: Statement, others: Sentences, likeness: Array) -> Array:
    """Find what the network must not pass over: nearly the same statement, or the number that "Make that 43" means."""
    stored = others.stored
    meaning, of_new, of_rarest, _, of_theirs, trust = likeness.T
    is_near = (meaning >= _NEAR * trust) & (of_theirs >= _SHARED_TERMS) & (of_new > 0)
    found: Array = is_near & (stored["what"] < What.STATE) & (new.sentence.what < What.STATE)
    if Flag.NUMBER in new.sentence.flags and new.sentence.changing > _SLIGHT_SIGN and len(new.terms) <= _BARE_TERMS:
        has_number = (stored["flags"] & Flag.NUMBER.value > 0) & (stored["gist"] != new.gist)
        nearness = meaning + of_rarest
        found |= has_number & (nearness >= nearness[has_number].max(initial=_NEAR / 2))
    return found


def _describe_likeness(new: Statement, others: Sentences, matches: Matches, unrelated: float) -> Array:
    spread = Spread.of(matches.parts.cosine[matches.parts.doc != new.doc], unrelated, is_english=new.is_english)
    meaning = spread.standardise(others.find_cosines(matches.parts)).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    rarity = matches.postings.rarity
    rarest = max(rarity.values(), default=0) or 1
    shared = others.weigh_terms(rarity)
    names = others.weigh_terms({term: rarity[term] for term in new.names & rarity.keys()})
    by_words = [shared / (sum(rarity.values()) or 1), (shared / rarest).clip(max=3), (names / rarest).clip(max=1)]
    by_words.append(others.weigh_terms(dict.fromkeys(rarity, 1)) / others.stored["terms"].clip(1))
    return np.column_stack([meaning, *by_words, np.full(len(meaning), spread.trust)])


def _is_just_before(other: Entry, entry: Entry) -> bool:
    return other.doc == entry.doc - 1 and other.source == entry.source and 0 <= entry.said - other.said < _AT_ONCE


def _is_same_voice(other: Entry, entry: Entry) -> bool:
    """Facts that were saved or extracted together are meant to hold together."""
    is_same_batch = other.said == entry.said and not (entry.spoken and other.spoken)
    return other.doc != entry.doc and other.speaker == entry.speaker and not is_same_batch
