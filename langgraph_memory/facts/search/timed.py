"""A search that names a time: the facts of that time come first."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from langgraph_memory.dates import TimeRequest, read_request
from langgraph_memory.dates.clock import read_local_time
from langgraph_memory.db import Tx
from langgraph_memory.facts import checks
from langgraph_memory.facts.search.by_time import ask_timely
from langgraph_memory.facts.search.sifting import Found, Query
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.entries import Entry, Reader
from langgraph_memory.facts.storage.transaction import ScopeTx

Scored = tuple[ScopeTx, Found]
_MOST_ENTRIES = 2_000


def read_time(services: Services, query: Query) -> TimeRequest | None:
    """Return the time that a query is limited to, or else the one that its words name."""
    if query.periods:
        return TimeRequest("happened", query.periods, query.text.strip(), is_personal=True)
    if query.as_of is not None:
        return None
    asked = read_request(query.text, read_local_time(services.db.clock))
    return asked if asked and asked.kind != "change" else None


def search_by_time(
    services: Services,
    scopes: Sequence[ScopeTx],
    query: Query,
    asked: TimeRequest,
    search: Callable[[Query], list[Scored]],
    is_on_subject: Callable[[Scored], bool],
) -> list[Scored]:
    """Return the best `k` facts. `search` is the search that knows nothing of time.

    What is on the subject but of another time still precedes what is only of the time, as people misremember days.
    """
    entries = services.db.read(lambda tx: _read_entries(tx, services, scopes, asked))
    places = {entry.place for entry in entries}
    others = [] if query.periods else search(query)
    if not entries:
        return others

    def place_of(scored: Scored) -> tuple[int, int]:
        return scored[0].id, scored[1].record.wording.doc

    ranked: list[Scored] = []
    if asked.subject:
        in_time = [scored for scored in search(replace(query, among=places)) if place_of(scored) in places]
        # A name alone can put a whole day on the subject, so the best of other days keep some places.
        ranked += [*filter(is_on_subject, in_time)][: (query.k + 1) // 2]
        ranked += [*filter(is_on_subject, others), *in_time]
    if not (asked.subject and query.periods):
        ranked += services.db.read(lambda tx: _read_facts(tx, scopes, entries, query))
    unique: dict[tuple[int, int], Scored] = {}
    for scored in (*ranked, *others):
        unique.setdefault(place_of(scored), scored)
    best = list(unique.values())[: query.k]
    scores = sorted((found.score for _, found in best), reverse=True)
    return [
        (scope, found._replace(score=score, is_timely=not asked.subject and place_of((scope, found)) in places))
        for (scope, found), score in zip(best, scores, strict=True)
    ]


def _read_entries(tx: Tx, services: Services, scopes: Sequence[ScopeTx], asked: TimeRequest) -> list[Entry]:
    now = read_local_time(services.db.clock)
    answers = [
        ask_timely(Reader(tx, scope.address.key, scope.now), asked, now, scope.address.thread, _MOST_ENTRIES)
        for scope in scopes
    ]
    return [timely.entry for answer in answers for timely in answer()]


def _read_facts(tx: Tx, scopes: Sequence[ScopeTx], entries: Sequence[Entry], query: Query) -> list[Scored]:
    wanted = entries if query.filters else entries[: query.k]
    found: list[Scored] = []
    for looked in scopes:
        scope = ScopeTx(tx, looked.address, looked.row)
        ids = [entry.id for entry in wanted if entry.scope == scope.id]
        records = scope.get_many(ids)
        for record in filter(None, map(records.get, ids)):
            if record.may_be_shown(scope.now) and checks.passes(record.metadata, query.filters):
                found.append((looked, Found(record, 0, None, 0)))
    return found
