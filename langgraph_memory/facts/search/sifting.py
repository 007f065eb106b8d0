"""Sifting a search's matches: the journal says which wordings may be shown, and the best of those are kept."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, func, select

from langgraph_memory.arrays import Array, np
from langgraph_memory.dates import Period
from langgraph_memory.db import Database, batches
from langgraph_memory.db.schema.facts import NOT_WORDS, changes, facts, wordings
from langgraph_memory.facts import checks
from langgraph_memory.facts.search import ranking
from langgraph_memory.facts.storage.briefs import IS_USABLE, JOINED, NOT_EXPIRED
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import HERE, RECORDS, ScopeTx, record_of
from langgraph_memory.facts.values import Scalar
from langgraph_memory.search import Matches

_POOL = 100
_ANCHORS = 40  # the best turns of a dialogue, whose neighbours are read too
_SPARE = 3  # hits beyond `k` that are read in case some of the best may not be shown

_ASKED = wordings.c.doc.in_(bindparam("docs", expanding=True))
_WHOLE = RECORDS.where(facts.c.id == wordings.c.fact, _ASKED)
_LIGHT = select(*wordings.c["doc", "spoken", "speaker", "at", "text"]).where(*JOINED, _ASKED)
_USABLE = _LIGHT.where(*IS_USABLE)
_POOLED = wordings.alias("pooled").c
_SPEAKERS = select(func.count(_POOLED.speaker.distinct())).where(
    _POOLED.scope == HERE, _POOLED.doc.in_(bindparam("pool", expanding=True)), _POOLED.spoken
)
_BEST = _WHOLE.where(*IS_USABLE).add_columns(_SPEAKERS.scalar_subquery())
_WRITTEN = select(*changes.c["fact", "version", "at"]).where(
    changes.c.scope == HERE, changes.c.fact.in_(bindparam("ids", expanding=True))
)
_FILTERED = _USABLE.add_columns(facts.c.metadata)
_ACTIVE_FACTS = _USABLE.where(NOT_WORDS, facts.c.state.concat("") == "active")
_HELD = _LIGHT.add_columns(facts.c.metadata, facts.c.gaps, facts.c.id, facts.c.version).where(
    wordings.c.indexed,
    facts.c.valid_from <= bindparam("at"),
    ((facts.c.state == "active") & facts.c.ended_at.is_(None)) | (facts.c.ended_at > bindparam("at")),
    NOT_EXPIRED,
)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    k: int
    filters: Mapping[str, list[Scalar]] = field(default_factory=dict)
    as_of: int | None = None
    periods: tuple[Period, ...] = ()  # If there are any, only what was said or happens in them is found.
    facts_only: bool = False  # Kept words, and facts that wait for a decision, are not found.
    among: Collection[tuple[int, int]] | None = None  # the scope's id and the number of each wording that may match

    @property
    def pool(self) -> int:
        """How many of the best matches are looked at, to tell whether they are turns of a dialogue."""
        return max(_POOL, 2 * self.k)


class Found(NamedTuple):
    """A fact that may be shown, with its score. `cosine` is None if it has no vector, and `keyword` is its BM25."""

    record: FactRow
    score: float
    cosine: float | None
    keyword: float
    is_timely: bool = False  # The query names only a time, and the fact is of that time.


class _Scored:
    """One scope's matches, with their scores."""

    def __init__(self, matches: Matches, scores: Array) -> None:
        self.matches = matches
        self._scores = scores
        self.best_first = matches.doc[matches.best_first(scores)]

    @property
    def usual_score(self) -> float:
        """The median score. Without vectors it is 0, since the turns that lack the query's words are no matches."""
        return float(np.median(self._scores)) if len(self.matches.parts.doc) else 0

    def scores_of(self, docs: Collection[int]) -> dict[int, float]:
        """Give the scores of those of these wordings that matched."""
        places = np.flatnonzero(np.isin(self.matches.doc, list(docs)))
        return dict(zip(self.matches.doc[places].tolist(), self._scores[places].tolist(), strict=True))

    def found(self, record: FactRow, score: float | None = None) -> Found:
        place = int(self.matches.doc.searchsorted(record.wording.doc))
        if place == len(self.matches.doc) or self.matches.doc[place] != record.wording.doc:
            return Found(record, score or 0, None, 0)
        cosine = float(self.matches.dense[place])
        own = float(self._scores[place]) if score is None else score
        return Found(record, own, None if np.isnan(cosine) else cosine, float(self.matches.keyword[place]))


def ask_to_sift(scope: ScopeTx, query: Query, matches: Matches, scores: Array) -> Callable[[Database], list[Found]]:
    """Ask for the best `k` of one scope's facts. `matches` and their `scores` may be of several scopes.

    Call the result after the transaction. Usually it only reads a reply that came with the commit, but if too few of
    the best may be shown, or if there may be a dialogue, it looks further in a transaction of its own.
    """
    is_here = matches.corpus == scope.id
    if query.among is not None:
        is_here &= np.isin(matches.doc, [doc for id_, doc in query.among if id_ == scope.id])
    scored = _Scored(matches.only(is_here), scores[is_here])
    if query.filters or query.facts_only or query.as_of is not None or query.pool > _POOL:
        found = _check_all(scope, query, scored)
        return lambda db: found
    pool = scored.best_first[: query.pool].tolist()
    best = pool[: query.k + _SPARE]
    reply = scope.tx.ask(_BEST, {"here": scope.id, "docs": best, "pool": pool, "at": scope.now})

    def read(db: Database) -> list[Found]:
        records = {record.wording.doc: record for record in (record_of(row[:-1]) for row in reply.rows)}
        speakers = reply.rows[0][-1] if reply.rows else 0
        if speakers > 1 or (len(records) < query.k and len(best) < len(pool)):
            return db.read(lambda tx: _check_all(ScopeTx(tx, scope.address, scope.row), query, scored))
        return [scored.found(records[doc]) for doc in best if doc in records][: query.k]

    return read


def _check_all(scope: ScopeTx, query: Query, scored: _Scored) -> list[Found]:
    """Go down the matches until enough may be shown, and rank those, with the turns around them in a dialogue."""
    candidates: dict[int, ranking.Candidate] = {}
    best: list[int] = []
    start = 0
    while len(best) < query.pool and start < len(scored.best_first):
        page = scored.best_first[start : max(start * 4, query.pool)].tolist()
        candidates |= _showable(scope, query, page)
        best += [doc for doc in page if doc in candidates]
        start += len(page)
    best = best[: query.pool]
    candidates = {doc: candidates[doc] for doc in best}
    scores: dict[int, float] = {}
    if ranking.is_dialogue(candidates):
        anchors = [doc for doc in best[:_ANCHORS] if candidates[doc].spoken]
        around = {doc + step for doc in anchors for step in range(-ranking.REACH, ranking.REACH + 1)}
        candidates |= _showable(scope, query, around - candidates.keys())
        own = scored.scores_of(candidates)
        if not len(scored.matches.parts.doc):  # Without vectors, a turn that has none of the words is too wild a guess.
            candidates = {doc: candidates[doc] for doc in own}
        # Any turn is somewhat like the query. Only what it scores beyond that says something of its neighbours.
        usual = scored.usual_score
        heard = ranking.in_dialogue(query.text, candidates, {doc: score - usual for doc, score in own.items()})
        scores = {doc: score + usual for doc, score in heard.items()}
        best = ranking.best_first(scores)
    best = best[: query.k]
    records = {record.wording.doc: record for batch in batches(best) for record in scope.records(_WHOLE, docs=batch)}
    return [scored.found(records[doc], scores.get(doc)) for doc in best]


def _showable(scope: ScopeTx, query: Query, docs: Collection[int]) -> dict[int, ranking.Candidate]:
    """Give those of these wordings that may be shown."""
    statement = _HELD if query.as_of is not None else _FILTERED if query.filters else _USABLE
    if query.facts_only:
        statement = _ACTIVE_FACTS
    at = scope.now if query.as_of is None else query.as_of
    asked = [scope.tx.execute(statement, {"here": scope.id, "docs": batch, "at": at}) for batch in batches(docs)]
    rows = [row for result in asked for row in result.all()]
    if query.filters:
        rows = [row for row in rows if checks.passes(row.metadata, query.filters)]
    if query.as_of is not None:
        rows = list(filter(_held_at(scope, rows, at), rows))
    return {row.doc: ranking.Candidate.of(row) for row in rows}


def _held_at(scope: ScopeTx, rows: list[Row[Any]], at: int) -> Callable[[Row[Any]], bool]:
    """A test of whether a row's fact was switched on at that time, and had that wording."""
    then: dict[str, int] = {}
    for batch in batches({row.id for row in rows if row.version > 1}):
        written = {(row.fact, row.version): row.at for row in scope.run(_WRITTEN, ids=batch)}
        for wording in scope.wordings(wordings.c.fact.in_(batch), wordings.c.indexed):
            # Each correction has one wording in the indexes. The first wording holds from the fact's own start.
            if wording.fact not in then or written.get((wording.fact, wording.version), wording.at) <= at:
                then[wording.fact] = wording.doc
    return lambda row: then.get(row.id, row.doc) == row.doc and not any(a <= at < b for a, b in row.gaps or ())
