"""Sifting what the indexes suggest: the journal says which wordings may be shown, and the best of those are kept."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, func, select

from langgraph_memory.db import batches, keywords
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.facts import checks
from langgraph_memory.facts.search import ranking
from langgraph_memory.facts.storage.briefs import IS_USABLE, JOINED, NOT_EXPIRED
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import HERE, RECORDS, ScopeTx
from langgraph_memory.facts.values import Scalar

_POOL = 100
_ANCHORS = 40  # the best of each kind, whose neighbouring turns are read too
_SPARE = 3  # hits beyond `k` that are read in case some of the best may not be shown

_ASKED = wordings.c.doc.in_(bindparam("docs", expanding=True))
_WHOLE = RECORDS.where(facts.c.id == wordings.c.fact, _ASKED)
_ASKS = wordings.c.text.contains("?") | wordings.c.text.contains("？")
_CANDIDATE = wordings.c.spoken, wordings.c.speaker, wordings.c.at, func.length(wordings.c.text), _ASKS
_LIGHT = select(wordings.c.doc, *_CANDIDATE).where(*JOINED, _ASKED)
_USABLE = _LIGHT.where(*IS_USABLE)
_WHOLE_USABLE = _WHOLE.where(*IS_USABLE)
_SPEAKERS = (
    select(wordings.c.speaker)
    .where(wordings.c.scope == HERE, _ASKED, wordings.c.spoken, wordings.c.speaker.is_not(None))
    .distinct()
)
_FILTERED = _USABLE.add_columns(facts.c.metadata)
_HELD = _LIGHT.add_columns(facts.c.metadata, facts.c.gaps, facts.c.id, facts.c.version).where(
    wordings.c.indexed,
    facts.c.valid_from <= bindparam("at"),
    (facts.c.state == "active") | (facts.c.ended_at > bindparam("at")),
    NOT_EXPIRED,
)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    k: int
    filters: Mapping[str, list[Scalar]] = field(default_factory=dict)
    as_of: int | None = None

    @property
    def pool(self) -> int:
        """How many of each index's suggestions are ranked."""
        return max(_POOL, 2 * self.k)


@dataclass(slots=True)
class Found:
    """The best facts for a query, with scores by wording number.

    Attributes:
        dense: The cosines from the vector index.
        keyword: The BM25 scores.
        docs: How many wordings the scope has had.
        complete: False if the vector index could not be asked, or lags behind the journal.
    """

    records: list[FactRow]
    scores: dict[int, float]
    dense: dict[int, float]
    keyword: keywords.Scores
    docs: int
    complete: bool = True


def sift(scope: ScopeTx, query: Query, dense: dict[int, float], keyword: keywords.Scores) -> tuple[Found, bool]:
    """Give the best facts, and whether the vector index's rows were enough to find them."""
    is_plain = not query.filters and query.as_of is None and query.pool == _POOL
    if is_plain and (found := _check_the_best(scope, query, dense, keyword)):
        return found, len(found.records) == query.k
    return _check_all(scope, query, dense, keyword)


class _Guess(NamedTuple):
    """A ranking that takes for granted that the suggestions may be shown. Each list has the best first."""

    by_dense: list[int]
    by_keyword: list[int]
    scores: dict[int, float]
    best: list[int]

    @classmethod
    def of(cls, dense: dict[int, float], keyword: keywords.Scores, without: Collection[int] = ()) -> "_Guess":
        by_dense, by_keyword = (
            [doc for doc in ranking.best_first(each) if doc not in without][:_POOL] for each in (dense, keyword)
        )
        matching = keyword.keys() & {*by_dense, *by_keyword}
        scores = ranking.blend({doc: dense[doc] for doc in by_dense}, {doc: keyword[doc] for doc in matching})
        return cls(by_dense, by_keyword, scores, ranking.best_first(scores))

    def rests_on(self, hits: int, ends: int) -> set[int]:
        """Give the first hits, and what sets the scale of the scores: each list's best, and the worst by meaning."""
        return {*self.best[:hits], *self.by_dense[:ends], *self.by_dense[-ends:], *self.by_keyword[:ends]}


def _check_the_best(scope: ScopeTx, query: Query, dense: dict[int, float], keyword: keywords.Scores) -> Found | None:
    """Rank first, and read only the best. None if too few of those may be shown, or if there may be a dialogue."""
    guess = _Guess.of(dense, keyword)
    speakers = scope.tx.ask(_SPEAKERS, {"here": scope.id, "docs": list({*dense, *guess.by_keyword})})
    asked = guess.rests_on(query.k + _SPARE, ends=2)
    records = {each.wording.doc: each for each in scope.records(_WHOLE_USABLE, docs=list(asked), at=scope.now)}
    if unusable := asked - records.keys():
        guess = _Guess.of(dense, keyword, without=unusable)
    if len(speakers.rows) > 1 or not records.keys() >= guess.rests_on(query.k, ends=1):
        return None
    best, cosines = [records[doc] for doc in guess.best[: query.k]], {doc: dense[doc] for doc in guess.by_dense}
    return Found(best, guess.scores, cosines, keyword, scope.docs)


def _check_all(scope: ScopeTx, query: Query, dense: dict[int, float], keyword: keywords.Scores) -> tuple[Found, bool]:
    """Find out which of all the suggestions may be shown, and rank those, with the turns around them in a dialogue."""
    pool = query.pool
    by_keyword = sorted(keyword, key=keyword.__getitem__, reverse=True)
    checked = {*dense, *by_keyword[:pool]}
    candidates = _showable(scope, query, checked)

    def admit(docs: Iterable[int]) -> None:
        fresh = set(docs) - checked
        checked.update(fresh)
        candidates.update(_showable(scope, query, fresh))

    reached = pool
    while reached < len(by_keyword) and sum(doc in candidates for doc in by_keyword[:reached]) < pool:
        reached *= 4
        admit(by_keyword[:reached])
    by_keyword = [doc for doc in by_keyword[:reached] if doc in candidates][:pool]
    by_dense = [doc for doc in ranking.best_first(dense) if doc in candidates][:pool]
    anchors = [doc for doc in by_dense[:_ANCHORS] + by_keyword[:_ANCHORS] if candidates[doc].spoken]
    anchors = anchors if ranking.is_dialogue(candidates) else []
    around = {doc + step for doc in anchors for step in range(-ranking.REACH, ranking.REACH + 1)}
    admit(around)
    candidates = {doc: candidates[doc] for doc in {*by_dense, *by_keyword, *around} if doc in candidates}
    dense = {doc: dense[doc] for doc in by_dense}
    scores = ranking.fuse(query.text, candidates, dense, {doc: keyword[doc] for doc in candidates if doc in keyword})
    best = ranking.best_first(scores)[: query.k]
    records = {record.wording.doc: record for batch in batches(best) for record in scope.records(_WHOLE, docs=batch)}
    found = Found([records[doc] for doc in best], scores, dense, keyword, scope.docs)
    return found, len(by_dense) == pool


def _showable(scope: ScopeTx, query: Query, docs: set[int]) -> dict[int, ranking.Candidate]:
    """Give those of these wordings that may be shown."""
    statement = _HELD if query.as_of is not None else _FILTERED if query.filters else _USABLE
    at = scope.now if query.as_of is None else query.as_of
    asked = [scope.tx.execute(statement, {"here": scope.id, "docs": batch, "at": at}) for batch in batches(docs)]
    rows = [row for result in asked for row in result.all()]
    if query.filters:
        rows = [row for row in rows if checks.passes(row.metadata, query.filters)]
    if query.as_of is not None:
        rows = list(filter(_held_at(scope, rows, at), rows))
    return {row[0]: ranking.Candidate._make(row[1:6]) for row in rows}


def _held_at(scope: ScopeTx, rows: list[Row[Any]], at: int) -> Callable[[Row[Any]], bool]:
    """A test of whether a row's fact was switched on at that time, and had that wording."""
    then: dict[str, int] = {}
    for batch in batches({row.id for row in rows if row.version > 1}):
        for wording in scope.wordings(wordings.c.fact.in_(batch), wordings.c.indexed):
            # Each correction has one wording in the indexes. The first wording holds from the fact's own start.
            if wording.fact not in then or wording.at <= at:
                then[wording.fact] = wording.doc
    return lambda row: then.get(row.id, row.doc) == row.doc and not any(a <= at < b for a, b in row.gaps or ())
