"""Which of a review's proposals `review="auto"` leaves to a person, and showing both statements meanwhile."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from langgraph_memory.events import emit_fallback
from langgraph_memory.facts.capture.comparing import Word, is_negated, read_words, roots_of, says_all
from langgraph_memory.facts.indexing import rivals
from langgraph_memory.facts.storage import lifecycle
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import ScopeTx
from langgraph_memory.facts.values import Label, Review
from langgraph_memory.labelling import Subject, What, divide_fact, label_fact
from langgraph_memory.labelling.languages import guess_language

_MOST_LINKED = 3
_ANY_AILMENT = roots_of(
    read_words(
        "allergic takes uses suffers diagnosed severe mild mg dose daily day every morning night twice", "english"
    )
)
_WAITS = "The new fact waits in the review queue, and is shown beside the stored ones."
_CONSEQUENCES = {
    "review_conflict": _WAITS,
    "review_undecided": _WAITS,
    "doubtful_replacement": f"It would replace a pinned fact, several facts, or one that seems unrelated. {_WAITS}",
    "unsupported_fact": "The user's message does not say it. The fact waits in the review queue, and is not shown.",
}
_MANY_AT_A_TIME = Subject.MEDICINE | Subject.CONDITION | Subject.PET | Subject.FAMILY | Subject.TRIP
_MANY_AT_A_TIME |= Subject.HOBBY | Subject.TOOLS | Subject.MONEY


class Statement(NamedTuple):
    """What our own signals make of a fact."""

    text: str
    words: list[Word]
    language: str
    what: What
    subjects: Subject

    @classmethod
    def of(cls, record: FactRow) -> "Statement":
        text = record.wording.text
        sentence = label_fact(text, divide_fact(text), inferred=record.wording.inferred)[0]
        return cls(text, read_words(text), guess_language(text), sentence.what, sentence.subjects)

    @property
    def is_ailment(self) -> bool:
        """People have many of these at once, and losing one does harm."""
        return self.what == What.HEALTH and not is_negated(self.words)

    def has_object_of(self, other: "Statement") -> bool:
        """Say whether this has the other's last word or, of an ailment, all that tells it from a second one."""
        if other.is_ailment:
            named = {root for root in roots_of(other.words) - _ANY_AILMENT if not root[0].isdigit()}
            return named <= roots_of(self.words)
        return any(word.root in roots_of(self.words) for word in other.words[-1:])


def is_plausible(label: Label, new: Statement, old: Statement, are_alike: Callable[[str, str], bool]) -> bool:
    """Say whether our own signals allow what a review says of two facts."""
    if label == "duplicate":
        is_restated = says_all(old.words, new.words, may_reword=not new.is_ailment)
        is_close = old.has_object_of(new) and are_alike(new.text, old.text)
        is_same = new.language != old.language or is_restated or is_close
        # "The user's son lives in Leeds" has every word of "Lives in Leeds".
        is_anothers = any(
            word.is_fixed and word.root not in {kept.root for kept in new.words} for word in old.words[:1]
        )
        return is_same and not is_anothers and is_negated(new.words) == is_negated(old.words)
    if new.has_object_of(old) or new.what == old.what == What.INSTRUCTION:
        return True
    if new.subjects & old.subjects & ~_MANY_AT_A_TIME:
        return True
    if old.is_ailment:
        return False
    is_translated = new.language != old.language and new.what in (old.what, What.INSTRUCTION)
    return is_translated or not roots_of(new.words).isdisjoint(roots_of(old.words)) or are_alike(new.text, old.text)


def find_doubt(review: Review, implausible: Sequence[str]) -> str | None:
    """Return the code of the reason for which a person should decide, or None if the proposal can be applied."""
    if review.proposal is None:
        return "review_undecided"
    if review.proposal == "conflict":
        return "review_conflict"
    targets = [neighbour.fact for neighbour in review.neighbours if neighbour.label == review.proposal]
    is_drastic = review.proposal == "supersede" and (len(targets) > 1 or targets[0].pinned)
    return "doubtful_replacement" if is_drastic or any(fact.id in implausible for fact in targets) else None


def replaces_pin(scope: ScopeTx, review: Review) -> bool:
    """Say whether a fact would end a pin that its review does not show: on its topic, or on a neighbour's words."""
    replaced = scope.get_many(neighbour.fact.id for neighbour in review.neighbours if neighbour.label == "supersede")
    words = scope.get_many(record.words for record in replaced.values() if record.words)
    if any(record.pinned and record.state == "active" for record in words.values()):
        return True
    return bool(review.fact.topic) and lifecycle.is_topic_pinned(scope, scope.need(review.fact.id))


def show_together(scope: ScopeTx, review: Review, implausible: Sequence[str]) -> None:
    """Make a waiting fact the rival of those that it may end, so that no prompt has one of them without it."""
    contested = [
        neighbour.fact.id
        for neighbour in review.neighbours
        if neighbour.label == "conflict" or (neighbour.label != "independent" and neighbour.fact.id not in implausible)
    ]
    ids = [review.fact.id, *contested[:_MOST_LINKED]]
    records = scope.get_many(ids)
    words = scope.get_many(record.words for record in records.values() if record.words)
    new, *others = (_find_shown(records[id_], words).wording.doc for id_ in ids)
    rivals.link(scope.tx, scope.id, new, others)


def report_doubt(code: str) -> None:
    emit_fallback("review", code, _CONSEQUENCES[code])


def _find_shown(record: FactRow, words: dict[str, FactRow]) -> FactRow:
    own_words = words.get(record.words or "")
    return own_words if own_words and own_words.state == "active" and record.yields_to_words else record
