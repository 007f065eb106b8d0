"""All that is derived from a wording's text: its terms, its sentences with their labels, and its vectors.

Deriving them is slow, so it is done before the transaction that stores the text, which then only writes rows.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from langgraph_memory import labelling
from langgraph_memory.arrays import Array
from langgraph_memory.db import Tx, unindexing
from langgraph_memory.db.schema.core import FACTS
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.facts.storage import labels
from langgraph_memory.facts.storage.labels import Described
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.labelling import Frame, Piece, Sentence, What, Whose
from langgraph_memory.labelling.languages import ENGLISH, guess_language
from langgraph_memory.masking import mask
from langgraph_memory.search import keywords, postings, vectors
from langgraph_memory.search.postings import Terms
from langgraph_memory.search.vectors import WHOLE

_MOST_PARTS = 32  # vectors besides the whole text's. In a longer message, neighbouring sentences share one.
_MOST_STATEMENTS = 3  # of one message, whose rivals are looked for
_MAY_CHANGE = 0.05


@dataclass(slots=True)
class Analysis:
    """What a text is found by.

    Attributes:
        offset: Where the text begins after a speaker's name. `pieces` count from there.
        parts: The texts to embed, by part: the whole, and each sentence under `part_of` its start.
        described: Its sentences with their labels. They come last, since vectors make them better.
    """

    wording: Wording
    terms: Terms
    offset: int
    pieces: list[Piece]
    parts: dict[int, str]
    described: list[Described] | None = None


class Statement(NamedTuple):
    """A sentence that was just stored, and that may end or change an earlier one. `names` are some of its `terms`."""

    doc: int
    sentence: Sentence
    terms: list[int]
    names: set[int]
    gist: int
    vector: bytes | None
    is_english: bool


def part_of(start: int) -> int:
    """Give the number of the vector of the sentence that starts at this character."""
    return start + 1


def analyse(wording: Wording) -> Analysis:
    text = wording.own_text
    offset = len(wording.text) - len(text)
    pieces = labelling.divide_message(text) if wording.spoken else labelling.divide_fact(text)
    parts = {WHOLE: wording.embedded}
    # What `redact=` masks may stretch over several sentences, so a text that it changes is embedded only whole.
    if len(pieces) > 1 and mask(wording.text) == wording.text:
        size = -(-len(pieces) // _MOST_PARTS)
        for first in range(0, len(pieces), size):
            group = pieces[first : first + size]
            parts[part_of(offset + group[0].start)] = text[group[0].start : group[-1].stop]
        if wording.asked and size == 1 and (answer := labelling.find_answer(text, pieces)) is not None:
            part = part_of(offset + pieces[answer].start)
            parts[part] = f"{wording.asked} {parts[part]}"
    return Analysis(wording, keywords.count_terms(wording.embedded), offset, pieces, parts)


@dataclass(slots=True)
class Prepared:
    """The analyses of the wordings that a transaction may store.

    Attributes:
        vectors: Packed vectors by text, which fit `spec`.
        is_default_model: They are the default embedder's, which the labeller can read.
        error: Why some vectors are missing.
        link: Finds the rivals of statements, in the transaction that stores them in the scope with that key.
    """

    analyses: dict[tuple[object, ...], Analysis] = field(default_factory=dict)
    vectors: dict[str, bytes] = field(default_factory=dict)
    spec: IndexSpec | None = None
    is_default_model: bool = False
    error: AgentMemoryError | None = None
    link: Callable[[Tx, str, IndexSpec | None, list[Statement]], None] | None = None

    @classmethod
    def of(cls, wordings: Iterable[Wording]) -> "Prepared":
        prepared = cls()
        for wording in wordings:
            prepared.analysis_of(wording)
        return prepared

    def analysis_of(self, wording: Wording) -> Analysis:
        """Give a wording's analysis. It is made now only if nobody could foresee the need, as on a revocation."""
        key = wording.text, wording.speaker, wording.spoken, wording.inferred, wording.asked, wording.frame or 0
        if key not in self.analyses:
            self.analyses[key] = analyse(wording)
        return self.analyses[key]

    def vectors_of(self, analysis: Analysis) -> dict[int, bytes] | None:
        """Give a text's vectors by part, or None unless all of them were made."""
        if all(text in self.vectors for text in analysis.parts.values()):
            return {part: self.vectors[text] for part, text in analysis.parts.items()}
        return None

    @property
    def is_whole(self) -> bool:
        return all(map(self.vectors_of, self.analyses.values()))

    def label_all(self) -> "Prepared":
        """Label every text, with whichever vectors there are by now."""
        for analysis in self.analyses.values():
            self.describe(analysis)
        return self

    def describe(self, analysis: Analysis) -> list[Described]:
        if analysis.described is None:
            found = self._label(analysis) or [Sentence(0, 0, Whose.OWN, What.CHATTER)]
            moved = (s._replace(start=s.start + analysis.offset, stop=s.stop + analysis.offset) for s in found)
            analysis.described = [labels.describe(analysis.wording, sentence) for sentence in moved]
        return analysis.described

    def find_statements(self, doc: int, analysis: Analysis) -> Iterator[Statement]:
        """Yield the sentences that are the likeliest to make an earlier one stale."""
        described = self.describe(analysis)
        told = [item for item in described if _may_replace(item.sentence)]
        told.sort(key=lambda item: 2 * item.sentence.changing + item.sentence.lasting, reverse=True)
        for sentence, terms, _, gist in told[:_MOST_STATEMENTS]:
            part = max(part for part in analysis.parts if part <= part_of(sentence.start))
            text = analysis.parts[part]
            names = keywords.name_terms(analysis.wording.text[sentence.start : sentence.stop])
            is_english = guess_language(text) == ENGLISH
            yield Statement(doc, sentence, terms, names, gist, self.vectors.get(text), is_english)

    def _label(self, analysis: Analysis) -> list[Sentence]:
        wording = analysis.wording
        encode = self._encode if self.is_default_model else None
        if not wording.spoken:
            return labelling.label_fact(wording.text, analysis.pieces, inferred=wording.inferred, encode=encode)
        frame = Frame(wording.frame or 0)
        return labelling.label_message(
            wording.own_text, analysis.pieces, question=wording.asked, frame=frame, encode=encode
        ).sentences

    def _encode(self, text: str) -> "Array | None":
        packed = self.vectors.get(text) or self.vectors.get(text.strip())
        return vectors.unpack([packed], len(packed))[0] if packed else None


def _may_replace(sentence: Sentence) -> bool:
    return sentence.may_be_own and (sentence.what < What.STATE or sentence.changing > _MAY_CHANGE)


def add_to_index(
    tx: Tx,
    scope: int,
    key: str,
    spec: IndexSpec | None,
    wordings: Sequence[Wording],
    lasting: Mapping[int, bool | None],
    prepared: Prepared,
    *,
    replace: bool = False,
) -> set[int]:
    """Write wordings' keywords and labels, and the vectors that are ready. Give the numbers of those that got vectors.

    With `replace`, the wordings may have some of these rows already. `spec` is the one that this transaction read.
    """
    analyses = {wording.doc: prepared.analysis_of(wording) for wording in wordings}
    embedded = {}
    if spec and prepared.spec and prepared.spec.model == spec.model:
        embedded = {doc: parts for doc, analysis in analyses.items() if (parts := prepared.vectors_of(analysis))}
    if replace:
        unindexing.remove_keywords(tx, FACTS, scope, analyses)
        unindexing.remove_vectors(tx, FACTS, scope, embedded)
    terms = {wording.doc: analyses[wording.doc].terms + keywords.count_terms(wording.date_said) for wording in wordings}
    postings.add(tx, FACTS, scope, terms)
    rows = [
        labels.make_row(scope, wording, prepared.describe(analyses[wording.doc]), lasting.get(wording.doc))
        for wording in wordings
    ]
    labels.put(tx, rows)
    if spec:
        vectors.add(tx, FACTS, scope, spec.model, embedded)
    statements = [statement for doc, found in analyses.items() for statement in prepared.find_statements(doc, found)]
    if prepared.link and statements and max(analyses) > 1:
        tx.before_commit.append(partial(prepared.link, tx, key, prepared.spec, statements))
    return set(embedded)
