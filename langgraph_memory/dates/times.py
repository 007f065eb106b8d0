"""What a time phrase means before the day of speaking is known, and how smaller meanings make larger ones.

The grammar calls the functions here. One that returns None says that its parts do not belong together.
"""

from collections.abc import Callable
from datetime import date
from enum import IntEnum
from typing import Literal, NamedTuple

from langgraph_memory.dates import periods
from langgraph_memory.dates.periods import Period, add_days, add_units, find_unit, make_period

Relation = Literal["on", "since", "until", "before", "after"]

# "Two weeks ago" is seldom fourteen days to the day. This is how far off it may be.
MARGIN_DAYS = {"day": 0, "week": 3, "fortnight": 3, "month": 15, "quarter": 45, "half": 45, "year": 182}


class Cycle(IntEnum):
    """How often a time comes round: "Friday", "the 9th", "March 9", "March 9, 2026"."""

    WEEKLY = 1
    MONTHLY = 2
    YEARLY = 3
    ONCE = 4


CYCLE_WITHIN = {"week": Cycle.WEEKLY, "weekend": Cycle.WEEKLY, "month": Cycle.MONTHLY, "year": Cycle.YEARLY}


class Time(NamedTuple):
    find: Callable[[date, date], list[Period]]
    """From today and an anchor day, the occurrences round the anchor, in order. If ONCE, the likeliest comes first."""
    unit: str
    cycle: Cycle = Cycle.ONCE
    needs_cue: bool = False
    """The words are a time only after a preposition: "in 2019", "in April"."""
    may_count: bool = False
    """The last word may be counting the next one: "on the 4th floor"."""
    may_be_duration: bool = False
    """As in "I read it in two days"."""
    may_be_ordinal: bool = False
    """As in "the last week of school"."""
    is_vague: bool = False
    """Its edges are a matter of taste: "late March"."""
    has_weekday: bool = False
    margin: int = 0
    relation: Relation = "on"
    is_aim: bool = False
    """The verb's tense need not be this time's: "I booked a table for Friday"."""
    is_at_hand: bool = False
    """It is the one close to today: "this Friday", "the end of the month"."""
    range_end: "Time | None" = None


def name_weekday(weekday: int) -> Time:
    def find(today: date, anchor: date) -> list[Period]:
        day = add_days(anchor, weekday - anchor.weekday())
        return [find_unit(day, "day", shift) for shift in (-7, 0, 7)]

    return Time(find, "day", Cycle.WEEKLY)


def name_unit(unit: str) -> Time | None:
    """As in "the end of the month"."""
    if unit not in CYCLE_WITHIN:
        return None

    def find(today: date, anchor: date) -> list[Period]:
        return [find_unit(anchor, unit, shift) for shift in (-1, 0, 1)]

    return Time(find, unit, CYCLE_WITHIN[unit], needs_cue=True, is_at_hand=True)


def name_unknown(unit: str) -> Time:
    """As in "the following week", which counts from the story and not from today."""
    return Time(lambda today, anchor: [], unit)


def name_day(day: int) -> Time | None:
    def find(today: date, anchor: date) -> list[Period]:
        months = [add_units(anchor, shift, "month") for shift in (-1, 0, 1)]
        return [period for month in months for period in periods.make_days(month.year, month.month, day)]

    if not 1 <= day <= 31:
        return None
    return Time(find, "day", Cycle.MONTHLY, needs_cue=True, may_count=True)


def name_months(month: int, count: int, unit: str) -> Time | None:
    """The `count` months that begin with `month`, in any year."""

    def find(today: date, anchor: date) -> list[Period]:
        return [make_period(date(anchor.year + shift, month, 1), count, "month") for shift in (-2, -1, 0, 1)]

    if not 1 <= month <= 12:
        return None
    return Time(find, unit, Cycle.YEARLY, needs_cue=True)


def name_date(month: int, day: int, year: int | None = None) -> Time:
    def find(today: date, anchor: date) -> list[Period]:
        if year is not None:
            return periods.make_days(year, month, day)
        return [period for shift in (-1, 0, 1) for period in periods.make_days(anchor.year + shift, month, day)]

    if year is None:
        return Time(find, "day", Cycle.YEARLY)
    return Time(find, "day")


def name_easter_day(offset: int) -> Time:
    """The holiday `offset` days after Easter Sunday."""

    def find(today: date, anchor: date) -> list[Period]:
        return [find_unit(periods.find_easter(anchor.year + shift), "day", offset) for shift in (-1, 0, 1)]

    return Time(find, "day", Cycle.YEARLY)


def name_year(year: int) -> Time | None:
    if not 1000 <= year < 2200:
        return None
    return Time(lambda today, anchor: [find_unit(date(year, 1, 1), "year")], "year")


def shift_unit(shift: int, unit: str) -> Time:
    """As in "tomorrow" and "last month"."""
    return Time(lambda today, anchor: [find_unit(today, unit, shift)], unit)


def shift_occurrence(shift: int, time: Time, is_nearest: bool = False) -> Time | None:
    """As in "last summer", "this Friday" and "next March 9". "This past Monday" is surely the nearest."""
    if time.cycle not in (Cycle.WEEKLY, Cycle.YEARLY) or time.unit == "weekend" or abs(shift) > 1:
        return None
    if time.has_weekday:
        return _keep_near(time)
    if shift == 0:
        return _name_current_occurrence(time)

    def find(today: date, anchor: date) -> list[Period]:
        found = time.find(today, today)
        if shift > 0:
            nearest = [period for period in found if period.first > today][:1]
        else:
            nearest = [period for period in found if period.last < today][-1:]
        if is_nearest or time.is_at_hand or time.cycle is not Cycle.WEEKLY:
            return nearest
        # Speakers differ on whether a day of this week counts. Few say "last Monday" for yesterday.
        in_other_week = _find_weekday_in_week(time, shift, today)
        if nearest == in_other_week:
            return nearest
        if nearest[0].first == add_days(today, shift):
            return in_other_week + nearest
        return nearest + in_other_week

    return Time(find, time.unit, may_be_ordinal=True)


def count_occurrences(count: int, time: Time) -> Time | None:
    """As in "two Fridays ago" and "the summer before last", which are -2, and "the Friday after next"."""
    direction = 1 if count > 0 else -1
    nearest = shift_occurrence(direction, time)
    if nearest is None or count == 0:
        return None
    unit = "week" if time.cycle is Cycle.WEEKLY else "year"

    def move(days: Period) -> Period:
        following = add_units(add_days(days.last, 1), count - direction, unit)
        return Period(add_units(days.first, count - direction, unit), add_days(following, -1))

    def find(today: date, anchor: date) -> list[Period]:
        return [move(days) for days in nearest.find(today, today)]

    return Time(find, time.unit)


def take_adjacent(sign: int, unit: str, origin: Time) -> Time | None:
    """As in "the day before Christmas" and "the weekend after March 9"."""

    def find_beside(days: Period) -> Period:
        edge = add_days(days.last, 1) if sign > 0 else add_days(days.first, -1)
        if unit == "weekend":
            weekend = find_unit(edge, unit)
            return find_unit(edge, unit, -1) if sign < 0 and weekend.first > edge else weekend
        if sign > 0:
            return make_period(edge, 1, unit)
        return Period(add_units(days.first, -1, unit), edge)

    def find(today: date, anchor: date) -> list[Period]:
        return [find_beside(days) for days in origin.find(today, anchor)]

    if unit not in ("day", "week", "weekend") or origin.unit != "day" or origin.margin:
        return None
    if origin.needs_cue and origin.cycle is not Cycle.YEARLY:
        return None
    return Time(find, "day" if unit == "day" else "span", origin.cycle)


def _name_current_occurrence(time: Time) -> Time:
    """The tense decides what "this Friday" is, as it does for "Friday". With no tense it is the one at hand."""

    def find(today: date, anchor: date) -> list[Period]:
        found = time.find(today, today)
        current = [period for period in found if period.contains(today)]
        return current or found

    return Time(find, time.unit, time.cycle, is_at_hand=True)


def _find_weekday_in_week(weekday: Time, shift: int, today: date) -> list[Period]:
    week = find_unit(today, "week", shift)
    return [period for period in weekday.find(today, week.first) if week.contains(period.first)]


def shift_weekday(shift: int, weekday: int) -> Time:
    """That day of another calendar week."""
    return Time(lambda today, anchor: _find_weekday_in_week(name_weekday(weekday), shift, today), "day")


def place_within(inner: Time, outer: Time) -> Time | None:
    """As in "9 March", "March 2026" and "Friday next week"."""

    def find(today: date, anchor: date) -> list[Period]:
        return [
            period
            for container in outer.find(today, anchor)
            for period in inner.find(today, container.first)
            if container.contains(period.first)
        ]

    if CYCLE_WITHIN.get(outer.unit) is not inner.cycle:
        return None
    return Time(find, inner.unit, outer.cycle, is_at_hand=outer.is_at_hand)


def confirm_weekday(weekday: Time, day: Time) -> Time | None:
    """As in "Friday, March 9", where the weekday can tell the year, and "Friday in two weeks"."""

    def find(today: date, anchor: date) -> list[Period]:
        found = day.find(today, anchor)
        if day.margin:
            weeks = [find_unit(period.first, "week") for period in found]
            return [
                period for week in weeks for period in weekday.find(today, week.first) if week.contains(period.first)
            ]
        near = [period for period in found if abs((period.first - anchor).days) < 365]
        agreeing = [period for period in near if period in weekday.find(today, period.first)]
        if agreeing or day.cycle is Cycle.MONTHLY:
            return agreeing
        return found

    if day.unit != "day" or day.cycle is Cycle.WEEKLY:
        return None
    return day._replace(find=find, needs_cue=False, margin=0, has_weekday=True)


def _keep_near(day: Time) -> Time:
    """As in "next Friday, March 9", which is within two weeks whatever the tense."""

    def find(today: date, anchor: date) -> list[Period]:
        return [period for period in day.find(today, today) if abs((period.first - today).days) <= 14]

    return Time(find, "day")


def count_from(sign: int, count: int, unit: str, origin: Time | None = None) -> Time | None:
    """As in "three days ago" and "two weeks from Friday"."""
    start = origin or shift_unit(0, "day")

    def find(today: date, anchor: date) -> list[Period]:
        days = [add_units(period.first, sign * count, unit) for period in start.find(today, anchor)]
        return [find_unit(day, found_unit) for day in days]

    if start.unit != "day" or start.margin or (start.needs_cue and start.cycle is not Cycle.YEARLY):
        return None
    found_unit = "weekend" if unit == "weekend" else "day"
    return Time(find, found_unit, start.cycle, margin=MARGIN_DAYS.get(unit, 0))


def count_span(shift: int, count: int, unit: str) -> Time | None:
    """As in "the last three days", which reach today, and "the next two weeks", which begin tomorrow."""

    def find(today: date, anchor: date) -> list[Period]:
        if unit in ("quarter", "weekend"):
            ends = [find_unit(today, unit, shift), find_unit(today, unit, shift * count)]
            return [Period(min(ends).first, max(ends).last)]
        far_end = add_units(today, shift * count, unit)
        if shift < 0:
            return [Period(far_end, today)]
        return [Period(add_days(today, 1), far_end)]

    if abs(shift) != 1 or count == 0:
        return None
    return Time(find, "span", may_be_ordinal=True)


def count_length(count: int, unit: str, start: Time) -> Time | None:
    """As in "for three days from Monday"."""

    def find(today: date, anchor: date) -> list[Period]:
        return [make_period(period.first, count, unit) for period in start.find(today, anchor)]

    if start.unit != "day" or count == 0:
        return None
    return Time(find, "span", start.cycle)


def take_part(part: str, whole: Time) -> Time | None:
    """As in "early March" and "the rest of this week"."""

    def find(today: date, anchor: date) -> list[Period]:
        return [cut for period in whole.find(today, anchor) for cut in periods.cut_part(period, part, today)]

    if whole.unit in ("day", "span", "fortnight"):
        return None
    if part in ("earlier", "later", "rest") and whole.cycle is not Cycle.ONCE:
        # These count from today, so "later in the week" is in this week.
        return take_part(part, _keep_current(whole))
    return Time(find, "span", whole.cycle, is_at_hand=whole.is_at_hand, is_vague=part != "rest")


def _keep_current(time: Time) -> Time:
    return Time(lambda today, anchor: [days for days in time.find(today, today) if days.contains(today)], time.unit)


def take_nth(position: int, unit: str | int, whole: Time, count: int = 1) -> Time | None:
    """As in "the first week of July" and "the last Friday of May". An int is a weekday, and position -1 the last."""

    def find(today: date, anchor: date) -> list[Period]:
        found = []
        for container in whole.find(today, anchor):
            if isinstance(unit, int):
                units = [day for day in periods.list_units(container, "day") if day.first.weekday() == unit]
            else:
                units = periods.list_units(container, unit)
            chosen = units[-count:] if position < 0 else units[position - 1 : position - 1 + count]
            if chosen:
                found.append(Period(chosen[0].first, chosen[-1].last))
        return found

    if (unit, whole.unit) == ("half", "month"):
        return take_part("early" if position == 1 else "late", whole)
    if whole.unit not in ("month", "quarter", "year") or unit in (whole.unit, "year") or position == 0:
        return None
    if count != 1:
        return Time(find, "span", whole.cycle)
    return Time(find, "day" if isinstance(unit, int) else unit, whole.cycle)


def take_week(unit: str, day: Time) -> Time | None:
    """As in "the week of April 10"."""

    def find(today: date, anchor: date) -> list[Period]:
        # The weekend of a Monday is the one that has just ended.
        days_back = 2 if unit == "weekend" else 0
        return [find_unit(add_days(period.first, -days_back), unit) for period in day.find(today, anchor)]

    if unit not in ("week", "weekend") or day.unit != "day":
        return None
    return day._replace(find=find, unit=unit, needs_cue=False)


def join_range(start: Time, end: Time) -> Time | None:
    """As in "from 3 to 12 September". The end that says more places the other."""

    def find(today: date, anchor: date) -> list[Period]:
        found: list[Period] = []
        if start.cycle >= end.cycle:
            for opening in start.find(today, anchor):
                closings = [period for period in end.find(today, opening.first) if period.last > opening.last]
                found += [Period(opening.first, closing.last) for closing in closings[:1]]
        else:
            for closing in end.find(today, anchor):
                openings = [period for period in start.find(today, closing.first) if period.first < closing.first]
                found += [Period(opening.first, closing.last) for opening in openings[-1:]]
        if Cycle.ONCE in (start.cycle, end.cycle):
            return [period for period in found if period.first <= period.last]
        # February 28 to 29 must not stretch to the next leap year.
        return [period for period in found if 0 <= (period.last - period.first).days < 366]

    # "Aug-2016" is one time, not two.
    if CYCLE_WITHIN.get(end.unit) is start.cycle or CYCLE_WITHIN.get(start.unit) is end.cycle:
        return None
    is_start_doubtful = start.is_at_hand and start.cycle is Cycle.YEARLY and end.cycle is Cycle.ONCE
    if is_start_doubtful or (start.is_vague and end.is_vague):
        return name_unknown("span")
    are_numbers = start.needs_cue and end.needs_cue and "month" not in (start.unit, end.unit)
    cycle = max(start.cycle, end.cycle)
    return Time(find, "span", cycle, needs_cue=are_numbers, may_count=end.may_count, range_end=end)
