"""Finding facts by time: what was said on some days, what happens on them, and the previous conversation."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import BigInteger, Integer, bindparam, func, literal_column, select

from langgraph_memory.dates import Period, TimeRequest
from langgraph_memory.dates.clock import offset_of, to_local
from langgraph_memory.db.schema.facts import facts, wordings
from langgraph_memory.db.schema.recall import labels
from langgraph_memory.facts.storage.days import MONTH, Dated
from langgraph_memory.facts.storage.entries import Entry, Reader, select_entries
from langgraph_memory.facts.storage.labels import unpack_sentences
from langgraph_memory.facts.storage.transaction import KEYED, WordingAddress
from langgraph_memory.facts.values import DAY, to_micros

_SECOND = 1_000_000
_PAUSE = 3 * 3600 * _SECOND  # A longer silence ends a conversation, even within one thread.
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_MOST_PERIODS = 4
_FAR_AHEAD = 2 * 366  # days

_SAYING = wordings.alias("saying").c
_FACT = facts.alias("its").c
_DAYS = labels.alias("days").c
_LIMIT = bindparam("limit", type_=Integer)
_SAID = (
    select(_FACT.doc)
    .where(_SAYING.scope == KEYED, ~_SAYING.revoked, _FACT.scope == _SAYING.scope, _FACT.id == _SAYING.fact)
    .order_by(_SAYING.at.desc())
    .limit(_LIMIT)
)
_OFFSET = func.coalesce(_SAYING.utc_offset, bindparam("offset", type_=BigInteger))
_LOCAL = _SAYING.at + _OFFSET * literal_column(str(_SECOND), BigInteger)
_SAID_BETWEEN = select_entries(
    _SAID.where(
        _SAYING.at.between(bindparam("earliest"), bindparam("latest")),  # for the index
        _LOCAL.between(bindparam("start"), bindparam("end")),
    )
)
_IS_ELSEWHERE = _SAYING.source.is_(None) | (_SAYING.source != bindparam("thread"))
_SAID_EARLIER = select_entries(
    _SAID.where(_SAYING.spoken | _SAYING.inferred, _IS_ELSEWHERE | (_SAYING.at < bindparam("paused")))
)
_HAPPENS_BETWEEN = select_entries(
    select(_DAYS.doc)
    .where(_DAYS.scope == KEYED, _DAYS.last_day >= bindparam("first"), _DAYS.first_day <= bindparam("last"))
    .order_by(_DAYS.last_day)
    .limit(_LIMIT)
)


class Timely(NamedTuple):
    """An entry of the time that was asked about. `dated` speaks of that time, and is None if it was only said then."""

    entry: Entry
    dated: Dated | None = None


def ask_timely(
    reader: Reader, asked: TimeRequest, now: datetime, thread: str | None, limit: int, *, with_said: bool = True
) -> Callable[[], list[Timely]]:
    """Submit the queries for a request's time. The result is likeliest first, and what lies ahead is soonest first.

    Without `with_said`, a request for what happened finds only the sentences that name its days.
    """
    if asked.kind == "last_chat":
        earlier = reader.ask(_SAID_EARLIER, thread=thread or "", paused=to_micros(now) - _PAUSE, limit=limit)
        return lambda: list(map(Timely, _most_telling_first(_keep_last_conversation(earlier()))))

    periods = () if asked.kind == "change" else asked.periods[:_MOST_PERIODS]
    wants_said = asked.kind == "said" or (asked.kind == "happened" and with_said)
    said = [_ask_said(reader, period, now, limit) for period in periods if wants_said]
    happening = [_ask_happening(reader, period, asked, limit) for period in periods if asked.kind != "said"]

    def read() -> list[Timely]:
        found: dict[WordingAddress, Timely] = {}
        for answer in (*happening, *said):
            for timely in answer():
                found.setdefault(timely.entry.place, timely)
        return list(found.values())

    return read


def is_of_time(entry: Entry, periods: Iterable[Period]) -> bool:
    """Say whether an entry was last said in one of these periods, or speaks of one."""
    said_on = to_local(entry.said / _SECOND, entry.utc_offset).date()
    return any(period.contains(said_on) or any(_overlaps(dated, period) for dated in entry.dates) for period in periods)


def _ask_said(reader: Reader, period: Period, now: datetime, limit: int) -> Callable[[], list[Timely]]:
    start = (period.first.toordinal() - _EPOCH_DAY) * DAY
    end = (period.last.toordinal() + 1 - _EPOCH_DAY) * DAY - 1
    # For what was stored with no offset, the user's zone may have had another one then than it has now.
    then = datetime.combine(min(period.last, now.date()), datetime.min.time().replace(hour=12), now.tzinfo)
    bounds = {"start": start, "end": end, "earliest": start - DAY, "latest": end + DAY}
    answer = reader.ask(_SAID_BETWEEN, **bounds, offset=offset_of(then), limit=limit)
    return lambda: list(map(Timely, _most_telling_first(answer())))


def _ask_happening(reader: Reader, period: Period, asked: TimeRequest, limit: int) -> Callable[[], list[Timely]]:
    first = period.first.toordinal()
    last = period.last.toordinal()
    if asked.kind == "upcoming":
        last = min(last, first + _FAR_AHEAD)
    answer = reader.ask(_HAPPENS_BETWEEN, first=first, last=last, limit=limit)

    def read() -> list[Timely]:
        found = [
            (dated.first, entry.order, Timely(entry, dated))
            for entry in answer()
            for dated in entry.dates
            if _overlaps(dated, period) and (dated.is_plan or asked.kind != "upcoming")
        ]
        return [timely for _, _, timely in sorted(found, key=lambda item: item[:2])]

    return read


def _overlaps(dated: Dated, period: Period) -> bool:
    """What happened "last year" is no answer about one Monday of it."""
    first = period.first.toordinal()
    last = period.last.toordinal()
    width = dated.closes - dated.opens if dated.is_rough else dated.last - dated.first
    is_precise = width <= max(MONTH // 2, 3 * (last - first))
    return is_precise and dated.opens <= last and dated.closes >= first


def _most_telling_first(entries: Sequence[Entry]) -> list[Entry]:
    """Statements come before requests and small talk, in case there is no room for all."""

    def rate(entry: Entry) -> tuple[bool, tuple[int, int]]:
        return bool(unpack_sentences(entry.packed_sentences)["telling"].max() > 50), entry.order

    return sorted(entries, key=rate, reverse=True)


def _keep_last_conversation(entries: Sequence[Entry]) -> list[Entry]:
    kept: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: entry.order, reverse=True):
        if kept and kept[-1].said - entry.said > _PAUSE:
            break
        if not kept or entry.source == kept[0].source:
            kept.append(entry)
    return kept
