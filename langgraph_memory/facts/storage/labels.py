"""Storing the labels of a wording's sentences. They are packed into one row, so a long message costs one row too."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete

from langgraph_memory.arrays import Array, np
from langgraph_memory.db import Tx, batches, upsert
from langgraph_memory.db.schema.recall import labels, progress
from langgraph_memory.facts.storage import days
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.labelling import Flag, Sentence, Subject, What, Whose, labeller_version
from langgraph_memory.search import keywords
from langgraph_memory.tokens import count_text

CERTAIN = 100
"""Probabilities are stored as percentages."""
_MAY_LAST = 0.4  # how likely a sentence must be the user's own and lasting to get a rank
_MOST_LASTING = 12  # sentences of one message. More than that is a diary, and the profile has no room for them.
_DATE_TOKENS = 14  # what a resolved date adds to a line
_MANY_TERMS = 20
_RANKS = 5  # Within one of these steps of certainty, the newer statement comes first.

_WRITTEN = ["version", "kind", "rank", "subjects", "sentences", "terms", "dates", "first_day", "last_day"]
_PUT = upsert(labels, replace=_WRITTEN, omit=["rivals"])
_REMOVE = delete(labels).where(
    labels.c.scope == bindparam("scope"), labels.c.doc.in_(bindparam("docs", expanding=True))
)
_DIVIDED = upsert(progress, replace=["undivided", "labeller"], omit=["answered"])
_ANSWERED = upsert(progress, replace=["answered"], omit=["undivided", "labeller"])


class Stored(NamedTuple):
    """One sentence as it is stored. The fields up to `telling` are those of `labelling.Sentence`.

    Attributes:
        rank: From 1 up if it may be lasting, and otherwise 0.
        tokens: Its size, with that of the question that it answers.
        terms: How many of the row's terms are its own.
        gist: Equal for sentences that say the same in nearly the same words.
    """

    start: int
    stop: int
    whose: int
    what: int
    flags: int
    subjects: int
    lasting: int
    telling: int
    rank: int
    tokens: int
    terms: int
    gist: int


@cache
def stored_type() -> Any:
    """The NumPy type of a `Stored`."""
    wide = {"start": "<i4", "stop": "<i4", "subjects": "<i4", "tokens": "<i4", "terms": "<i4", "gist": "<i8"}
    return np.dtype([(name, wide.get(name, "i1")) for name in Stored._fields])


def unpack_sentences(packed: bytes) -> Array:
    return np.frombuffer(packed, stored_type())


def unpack_terms(packed: bytes) -> Array:
    return np.frombuffer(packed, "<i8")


def unpack_subjects(stored: Array) -> Array:
    """Return a row for each stored sentence, with a 1 for each `Subject` that it has."""
    found: Array = stored["subjects"][:, None] >> np.arange(len(Subject)) & 1
    return found


def to_features(stored: Array) -> Array:
    """Return a row of numbers for each stored sentence, as the fitted networks take its labels."""
    return np.column_stack(
        [
            stored["what"][:, None] == np.arange(len(What)),
            stored["flags"][:, None] >> np.arange(len(Flag)) & 1,
            stored["whose"] == Whose.OWN,
            stored["lasting"] / CERTAIN,
            stored["telling"] / CERTAIN,
            stored["subjects"] > 0,
            np.log1p(stored["terms"].clip(max=_MANY_TERMS)),
        ]
    )


class Described(NamedTuple):
    """A sentence with all that is derived from its words."""

    sentence: Sentence
    terms: list[int]
    tokens: int
    gist: int


def describe(wording: Wording, sentence: Sentence) -> Described:
    text = wording.text[sentence.start : sentence.stop]
    if Flag.ANSWERS in sentence.flags:
        text = f'asked "{wording.asked}", {text}'
    gist = keywords.find_gist(f"{wording.speaker or ''} {text}")
    return Described(sentence, sorted(keywords.telling_terms(text)), count_text(text), gist)


def make_row(
    scope: int, wording: Wording, described: Sequence[Described], marked_lasting: bool | None
) -> dict[str, Any]:
    """`marked_lasting` is the extractor's word on the fact, which overrides the labeller's."""
    sentences = [_as_marked(item.sentence, marked_lasting) for item in described]
    lasting = [index for index, sentence in enumerate(sentences) if _is_lasting(sentence)]
    lasting.sort(key=lambda index: (sentences[index].what, -sentences[index].lasting))
    ranks = {index: 1 + round(sentences[index].lasting * _RANKS) for index in lasting[:_MOST_LASTING]}
    dates = days.find_days(wording, sentences)
    stored = []
    for index, (sentence, item) in enumerate(zip(sentences, described, strict=True)):
        chances = round(sentence.lasting * CERTAIN), round(sentence.telling * CERTAIN)
        tokens = item.tokens + _DATE_TOKENS * sum(dated.sentence == index for dated in dates)
        stored.append((*sentence[:6], *chances, ranks.get(index, 0), tokens, len(item.terms), item.gist))
    subjects = Subject.NONE
    for sentence in filter(is_statement, sentences):
        subjects |= sentence.subjects
    return {
        "scope": scope,
        "doc": wording.doc,
        "version": labeller_version(),
        "kind": int(sentences[lasting[0]].what) if lasting else None,
        "rank": ranks[lasting[0]] if lasting else 0,
        "subjects": int(subjects),
        "sentences": np.array(stored, stored_type()).tobytes(),
        "terms": np.array([term for item in described for term in item.terms], "<i8").tobytes(),
        "dates": days.pack(dates) or None,
        "first_day": min((dated.opens for dated in dates), default=None),
        "last_day": max((dated.closes for dated in dates), default=None),
    }


def is_statement(sentence: Sentence | Stored) -> bool:
    """Say whether the user tells something in it, or changes something by it."""
    tells = sentence.what < What.REQUEST or sentence.flags & Flag.CHANGES.value
    return sentence.whose == Whose.OWN and bool(tells)


def _is_lasting(sentence: Sentence) -> bool:
    return sentence.whose == Whose.OWN and sentence.what <= What.TASTE and sentence.lasting >= _MAY_LAST


def _as_marked(sentence: Sentence, marked_lasting: bool | None) -> Sentence:
    if marked_lasting is None:
        return sentence
    if marked_lasting and sentence.what > What.TASTE:
        sentence = sentence._replace(what=What.IDENTITY)
    return sentence._replace(lasting=float(marked_lasting))


def put(tx: Tx, rows: Sequence[dict[str, Any]]) -> None:
    """Write rows. One that is there already keeps its rivals."""
    tx.run(_PUT, *rows)


def remove(tx: Tx, scope: int, docs: Collection[int]) -> None:
    for batch in batches(docs):
        tx.execute(_REMOVE, {"scope": scope, "docs": batch})


def note_undivided(tx: Tx, scope: int, doc: int) -> None:
    """Record that only wordings up to `doc` may still lack keywords, or this labeller's labels."""
    tx.run(_DIVIDED, {"scope": scope, "undivided": doc, "labeller": labeller_version()})


def note_answered(tx: Tx, scope: int, doc: int) -> None:
    """Record that the replies to the turns of wordings up to `doc` are indexed."""
    tx.run(_ANSWERED, {"scope": scope, "answered": doc})
