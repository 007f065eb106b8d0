"""All that is derived from a wording's text: its terms, its sentences and its vectors.

Deriving them is slow, so it is done before the transaction that stores the text, which then only writes rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from langgraph_memory.db import Tx, unindexing
from langgraph_memory.db.schema.core import FACTS
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.facts.sentences import Kind, Span
from langgraph_memory.facts.storage import spans
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.masking import mask
from langgraph_memory.search import keywords, postings, vectors
from langgraph_memory.search.postings import Terms
from langgraph_memory.search.vectors import WHOLE


@dataclass(slots=True)
class Analysis:
    """What a text is found by.

    Attributes:
        parts: The texts to embed, by part: the whole, and each sentence under `part_of` its span.
        points: What its meaning adds to the weight of each statement, by where that starts.
    """

    terms: Terms
    spans: list[Span]
    parts: dict[int, str]
    is_spoken: bool
    points: dict[int, int] = field(default_factory=dict)


def part_of(start: int) -> int:
    """Give the number of the vector of the sentence that starts at this character."""
    return start + 1


def analyse(wording: Wording) -> Analysis:
    found = spans.spans_of(wording)
    parts = {WHOLE: wording.embedded}
    # What `redact=` masks may stretch over several sentences, so a text that it changes is embedded only whole.
    if len(found) > 1 and mask(wording.text) == wording.text:
        for span in found:
            if span.kind != Kind.SMALL_TALK:
                parts[part_of(span.start)] = wording.text[span.start : span.stop]
    return Analysis(keywords.count_terms(wording.embedded), found, parts, wording.spoken)


@dataclass(slots=True)
class Prepared:
    """The analyses of the wordings that a transaction may store.

    Attributes:
        vectors: Packed vectors by text, which fit `spec`.
        error: Why some vectors are missing.
    """

    analyses: dict[tuple[object, ...], Analysis] = field(default_factory=dict)
    vectors: dict[str, bytes] = field(default_factory=dict)
    spec: IndexSpec | None = None
    error: AgentMemoryError | None = None

    @classmethod
    def of(cls, wordings: Iterable[Wording]) -> "Prepared":
        prepared = cls()
        for wording in wordings:
            prepared.analysis_of(wording)
        return prepared

    def analysis_of(self, wording: Wording) -> Analysis:
        """Give a wording's analysis. It is made now only if nobody could foresee the need, as on a revocation."""
        key = wording.text, wording.speaker, wording.spoken, wording.inferred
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


def add_to_index(
    tx: Tx,
    scope: int,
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
        spans.remove(tx, scope, analyses)
    terms = {wording.doc: analyses[wording.doc].terms + keywords.count_terms(wording.date_said) for wording in wordings}
    postings.add(tx, FACTS, scope, terms)
    rows = [
        spans.row_of(scope, doc, span, lasting.get(doc), analysis.points.get(span.start, 0))
        for doc, analysis in analyses.items()
        for span in analysis.spans
    ]
    spans.add(tx, rows)
    if spec:
        vectors.add(tx, FACTS, scope, spec.model, embedded)
    return set(embedded)
