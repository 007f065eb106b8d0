"""Reading the facts that might be shown. Every read is bounded, so a turn costs the same in a scope of any size."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import BindParameter, ColumnElement, Select, bindparam, select, union

from langgraph_memory import search
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.db.schema.recall import STATED, spans
from langgraph_memory.facts.search import ranking
from langgraph_memory.facts.sentences import Kind, Span
from langgraph_memory.facts.storage import briefs
from langgraph_memory.facts.storage.analysis import part_of
from langgraph_memory.facts.storage.briefs import Brief
from langgraph_memory.facts.storage.records import Wording
from langgraph_memory.facts.storage.spans import marked, spans_of
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import HERE, ScopeTx
from langgraph_memory.masking import mask_fact
from langgraph_memory.memo import Memo
from langgraph_memory.search import Matches, QueryVector
from langgraph_memory.search.arrays import Array, np
from langgraph_memory.search.vectors import WHOLE, cosines, unpack

Order = tuple[int, int]  # when a wording was said, and its number

MATCHES = 32  # the best by meaning, and as many by keyword
_LASTING, _NEWEST, _CHANGES, _DEEP, _DEEP_MATCHES = 64, 48, 32, 400, 8
_POSTINGS = 250  # for each of the request's terms
_terms = Memo[frozenset[int]](8_192)  # by a sentence's hash, since one user's turns have mostly the same candidates

_KINDS = {kind.value: kind for kind in Kind}  # much quicker than calling `Kind`

_S = spans.c
_DOCS: BindParameter[Any] = bindparam("docs", expanding=True)
_USABLE = (*briefs.JOINED, *briefs.IS_USABLE)
_IS_USABLE = select(facts.c.id).where(*_USABLE, wordings.c.doc == _S.doc).exists()


def _first(count: int, condition: ColumnElement[bool], *order: Any) -> Select[Any]:
    found = select(_S.doc).where(_S.scope == HERE, condition, _IS_USABLE).order_by(*order, _S.doc.desc()).limit(count)
    return select(found.subquery().c.doc)


_STANDING = union(
    _first(_LASTING, STATED, _S.weight.desc()), _first(_NEWEST, STATED), _first(_CHANGES, _S.changes.is_(True))
)
_KNOWN = union(
    select(facts.c.doc).where(facts.c.scope == HERE, facts.c.pinned),
    select(facts.c.doc).where(facts.c.scope == HERE, facts.c.id.in_(bindparam("ids", expanding=True))),
)
_SHOWABLE = select(wordings.c.doc).where(*_USABLE, wordings.c.doc.in_(_DOCS))
_SPANS = (
    select(_S.doc, _S.start, _S.stop, _S.kind, _S.weight, _S.changes, _S.subjects)
    .where(_S.scope == HERE, _S.doc.in_(_DOCS))
    .order_by(_S.doc, _S.start)
)


@dataclass(eq=False, slots=True)
class Part:
    """One span of a candidate. `near` is its closeness to the request, and `row` its place in `Pool.vectors`."""

    of: "Candidate"
    span: Span
    row: int
    near: float = 0.0

    @property
    def text(self) -> str:
        return self.of.text[self.span.start : self.span.stop]

    @property
    def terms(self) -> frozenset[int]:
        if (terms := _terms.get(key := hash(self.text))) is None:
            terms = _terms.keep(key, frozenset(ranking.telling_terms(self.text)))
        return terms


@dataclass(eq=False, slots=True)
class Candidate:
    """A usable fact, and the evidence that it bears on the request.

    Attributes:
        shared: The key of the shared scope that holds it; None for the user's own.
        text: Its text as it may be shown, after redaction.
        near: How close its meaning is to the request, as a whole or in its best part.
        covers: The share of the request's keywords that it has, by their weight.
        statements: Those of its parts that state something.
    """

    fact: Brief
    shared: str | None
    text: str
    near: float = 0.0
    covers: float = 0.0
    parts: list[Part] = field(default_factory=list)
    statements: list[Part] = field(default_factory=list)

    @property
    def order(self) -> Order:
        return self.fact.at, self.fact.doc


class Scores(dict[int, float]):
    """BM25 scores by document."""

    def __init__(self, matches: Matches) -> None:
        has_terms = matches.keyword > 0
        super().__init__(zip(matches.doc[has_terms].tolist(), matches.keyword[has_terms].tolist(), strict=True))
        self._full = matches.full

    def share(self, doc: int) -> float:
        """Say roughly how much of the query a document has. Unlike a score, this can be compared between corpora."""
        return self.get(doc, 0) / self._full


class Probe(NamedTuple):
    """The request, as the indexes are asked for it. `vector` is None if it was not embedded."""

    text: str
    terms: list[int]
    spec: IndexSpec | None
    vector: QueryVector | None


@dataclass
class Pool:
    """The candidates of all scopes. `whole` says that none of the user's statements is missing from them."""

    probe: Probe
    candidates: list[Candidate] = field(default_factory=list)
    whole: bool = True
    _packed: list[bytes | None] = field(default_factory=list)

    @cached_property
    def vectors(self) -> Array:
        return unpack(self._packed, self.probe.spec.size if self.probe.spec else 1)

    def read(self, scope: ScopeTx, in_view: Collection[str], *, shared: bool) -> None:
        """Add a scope's pinned facts, its matches and, if it is the user's own, its lasting and newest statements.

        The facts with ids `in_view` are read besides the matches.
        """
        tx, at, spec = scope.tx, {"here": scope.id, "at": scope.now}, self.probe.spec
        count = MATCHES + min(len(in_view), MATCHES)
        # These are submitted before any is read, so that on Postgres they share a round trip.
        known = tx.ask(_KNOWN, {**at, "ids": list(in_view)})
        standing = None if shared else tx.ask(_STANDING, at)
        corpus = search.facts_of(scope.address.key)
        matches = search.ask(tx, [corpus], self.probe.terms, self.probe.vector, per_term=_POSTINGS)()
        dense = _nearest(matches, matches.parts.part == WHOLE, 4 * MATCHES)
        by_meaning = _ask_showable(scope, dense, count)
        keyword = Scores(matches)
        stated = {doc for (doc,) in standing.rows} if standing else set()
        self.whole &= len(stated) < _LASTING
        docs = {doc for (doc,) in known.rows}.union(by_meaning(), _ask_showable(scope, keyword, count)())
        docs |= (
            stated | _nearest(matches, matches.parts.part > _DEEP, _DEEP_MATCHES).keys()
        )  # long turns, by their ends
        rows = tx.ask(_SPANS, {**at, "docs": list(docs)})
        vectors = search.ask_vectors(tx, corpus, docs if spec else (), spec.model if spec else 0)
        found, by_doc = briefs.by_doc(scope, list(docs)), defaultdict(list)
        for row in rows.rows:
            by_doc[row[0]].append(row)
        packed = vectors()
        for fact in found:
            if (text := mask_fact(fact.text, is_added=fact.is_added)).strip():
                near = spec.closeness(dense[fact.doc]) if spec and fact.doc in dense else 0.0
                key = scope.address.key if shared else None
                self._add(Candidate(fact, key, text, near, keyword.share(fact.doc)), by_doc[fact.doc], packed)

    def compare(self) -> None:
        """Once all scopes are read, set how close each part is to the request."""
        spec, vector = self.probe.spec, self.probe.vector
        if not (spec and vector and self._packed):
            return
        found = cosines(self.vectors, unpack([vector.packed], spec.size)[0])
        for candidate in self.candidates:
            whole = candidate.near
            for part in candidate.parts:
                part.near = spec.closeness(cosine) if (cosine := found[part.row]) else whole
                if part.near > candidate.near and part.span.kind >= Kind.TELLS:
                    candidate.near = part.near

    def _add(self, candidate: Candidate, rows: list[Any], vectors: dict[tuple[int, int], bytes]) -> None:
        fact = candidate.fact
        found = [Span(row[1], row[2], _KINDS[row[3]], row[4] or 0, row[5], row[6]) for row in rows]
        whole = vectors.get((fact.doc, WHOLE))
        packed = [
            vectors.get((fact.doc, part_of(span.start)), whole)
            if span.kind != Kind.SMALL_TALK or not found[1:]
            else None
            for span in found
        ]
        if not rows or candidate.text != fact.text:  # redaction has moved the characters
            found = spans_of(Wording(candidate.text, speaker=fact.speaker, spoken=fact.spoken, inferred=fact.inferred))
            packed = packed if len(packed) == len(found) else [None] * len(found)
        if fact.lasting is not None:
            found = [span._replace(weight=marked(span.weight, fact.lasting)) for span in found]
        candidate.parts = [Part(candidate, span, row) for row, span in enumerate(found, len(self._packed))]
        candidate.statements = [part for part in candidate.parts if part.span.kind == Kind.STATES]
        self._packed += packed
        self.candidates.append(candidate)


def _nearest(matches: Matches, wanted: Array, count: int) -> dict[int, float]:
    """Give the wordings of the `count` nearest vectors among those that a mask selects, with their cosines."""
    docs, found = matches.parts.doc[wanted], matches.parts.cosine[wanted]
    best = np.lexsort((docs, found))[-count:]
    return dict(zip(docs[best].tolist(), found[best].tolist(), strict=True))


def _ask_showable(scope: ScopeTx, scores: dict[int, float], count: int) -> Callable[[], list[int]]:
    """Ask for the best `count` wordings that may be shown. The answer looks further down if many may not."""
    best = ranking.best_first(scores)[: min(count * 16, 2_000)]
    if len(best) <= count:
        return lambda: best
    at = {"here": scope.id, "at": scope.now}
    first = scope.tx.ask(_SHOWABLE, {**at, "docs": best[: count * 2]})

    def answer() -> list[int]:
        is_enough = len(first.rows) >= count or len(best) <= count * 2
        usable = {doc for (doc,) in (first.rows if is_enough else scope.tx.rows(_SHOWABLE, {**at, "docs": best}))}
        return [doc for doc in best if doc in usable][:count]

    return answer
