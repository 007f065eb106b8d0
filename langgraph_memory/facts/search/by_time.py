"""Finding facts by time: what was said on some days, what happens on them, and the previous conversation."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, timedelta, timezone, tzinfo
from itertools import pairwise, zip_longest
from typing import NamedTuple

from sqlalchemy import BigInteger, Integer, bindparam, func, literal_column, select

from langgraph_memory.dates import Period, TimeRequest
from langgraph_memory.dates.clock import offset_of, to_local
from langgraph_memory.dates.periods import add_days
from langgraph_memory.db import Database
from langgraph_memory.db.schema.facts import facts, scopes, wordings
from langgraph_memory.db.schema.recall import labels
from langgraph_memory.facts.storage.days import EPOCH, MONTH, Dated
from langgraph_memory.facts.storage.entries import Entry, Reader, select_entries
from langgraph_memory.facts.storage.labels import unpack_sentences
from langgraph_memory.facts.storage.transaction import KEYED, ScopeKey, WordingAddress
from langgraph_memory.facts.values import DAY, to_micros
from langgraph_memory.labelling import What

_SECOND = 1_000_000
_PAUSE = 3 * 3600 * _SECOND  # A longer silence ends a conversation, even within one thread.
_MOST_PERIODS = 4
_FAR_AHEAD = 2 * 366  # days
_STRETCHES = 4  # of a long period, which take turns so that its last days do not fill all the room
_RECENT_DOCS = 1_000
_SOON = 7  # days
_MOST_PLANS = 3

_SAYING = wordings.alias("saying").c
_FACT = facts.alias("its").c
_DAYS = labels.alias("days").c
_LAST_DOC = select(scopes.c.docs).where(scopes.c.key == bindparam("key")).scalar_subquery()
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
_LAST_OFFSET = (
    select(_SAYING.utc_offset)
    .where(_SAYING.scope == KEYED, _SAYING.utc_offset.is_not(None), _SAYING.doc > _LAST_DOC - _RECENT_DOCS)
    .order_by(_SAYING.doc.desc())
    .limit(1)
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


def find_last_zone(db: Database, address: ScopeKey) -> tzinfo | None:
    """Return the zone in which a user last spoke, for code that has no run's config to tell it."""
    rows = db.read(lambda tx: tx.rows(_LAST_OFFSET, {"key": address.key}))
    return next((timezone(timedelta(seconds=offset)) for (offset,) in rows), None)


def find_near_plans(entries: Iterable[Entry], today: int) -> list[tuple[Entry, int]]:
    """Return the sentences that tell of the next few plans and deadlines, and then of what holds for these days."""
    by_gist: dict[int, tuple[Entry, Dated]] = {}
    for entry in sorted(entries, key=lambda entry: entry.order):
        for dated in entry.dates:
            if _is_near(dated, today) and (_lay_ahead(entry, dated) or dated.fades):
                sentence = entry.sentence(dated.sentence)
                if sentence.what < What.REQUEST:
                    by_gist[sentence.gist] = entry, dated
    plans = sorted(by_gist.values(), key=lambda plan: (not _lay_ahead(*plan), plan[1].first, -plan[0].said))
    return [(entry, dated.sentence) for entry, dated in plans[:_MOST_PLANS]]


def _is_near(dated: Dated, today: int) -> bool:
    is_precise = not dated.is_rough and dated.last - dated.first <= 2 * _SOON
    return is_precise and dated.ends and today <= dated.last and dated.first <= today + _SOON


def _lay_ahead(entry: Entry, dated: Dated) -> bool:
    return dated.first > to_local(entry.said / _SECOND, entry.utc_offset).toordinal()


def is_of_time(entry: Entry, periods: Iterable[Period]) -> bool:
    """Say whether an entry was last said in one of these periods, or speaks of one."""
    said_on = to_local(entry.said / _SECOND, entry.utc_offset).date()
    return any(period.contains(said_on) or any(_overlaps(dated, period) for dated in entry.dates) for period in periods)


def _ask_said(reader: Reader, period: Period, now: datetime, limit: int) -> Callable[[], list[Timely]]:
    answers = [_ask_stretch(reader, stretch, now, limit) for stretch in _divide_period(period, now.date())]

    def read() -> list[Timely]:
        in_turns = zip_longest(*(_most_telling_first(answer()) for answer in answers))
        return [Timely(entry) for turn in in_turns for entry in turn if entry][:limit]

    return read


def _divide_period(period: Period, today: date) -> list[Period]:
    """Return its stretches, latest first."""
    days = (min(period.last, today) - period.first).days + 1
    if days < _STRETCHES or period.first == date.min:
        return [period]
    starts = [add_days(period.first, days * number // _STRETCHES) for number in range(_STRETCHES + 1)]
    return [Period(start, add_days(following, -1)) for start, following in pairwise(starts)][::-1]


def _ask_stretch(reader: Reader, period: Period, now: datetime, limit: int) -> Callable[[], list[Entry]]:
    start = (period.first.toordinal() - EPOCH) * DAY
    end = (period.last.toordinal() + 1 - EPOCH) * DAY - 1
    # For what was stored with no offset, the user's zone may have had another one then than it has now.
    then = datetime.combine(min(period.last, now.date()), datetime.min.time().replace(hour=12), now.tzinfo)
    bounds = {"start": start, "end": end, "earliest": start - DAY, "latest": end + DAY}
    return reader.ask(_SAID_BETWEEN, **bounds, offset=offset_of(then), limit=limit)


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
