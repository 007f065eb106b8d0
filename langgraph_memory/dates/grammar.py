"""The one grammar of time phrases. A language takes part in a rule by having words for its symbols.

`languages/__init__.py` says what each class of words is, and `chart.Grammar` how a rule is written.
"""

from functools import cache, partial
from typing import Any

from langgraph_memory.dates import times
from langgraph_memory.dates.chart import Builder, Grammar
from langgraph_memory.dates.periods import DAYS_IN, MONTHS_IN
from langgraph_memory.dates.times import Cycle, Relation, Time


def _keep(value: Any) -> Any:
    return value


def _mark(time: Time | None, **changes: Any) -> Time | None:
    if time is None:
        return None
    return time._replace(**changes)


def _confirm(time: Time | None) -> Time | None:
    return _mark(time, needs_cue=False)


def _place_after(outer: Time, inner: Time) -> Time | None:
    return times.place_within(inner, outer)


def _name_bare_year(year: int) -> Time | None:
    if not 1700 <= year < 2100:
        return None
    return _mark(times.name_year(year), needs_cue=True, may_count=year % 100 == 0 or year in (1920, 2048))


def _doubt_holiday(holiday: Time) -> Time:
    # "Christmas lights" names no day.
    return holiday._replace(needs_cue=True, may_count=True)


def _spell_year(*digits: int) -> Time | None:
    return times.name_year(int("".join(map(str, digits))))


def _shift_unit(shift: int, unit: str) -> Time | None:
    # "The next day" and "the last day" count from the story, not from today.
    if unit in ("day", "fortnight", "half"):
        return None
    return times.shift_unit(shift, unit)


def _name_weekend(unit: str) -> Time | None:
    if unit != "weekend":
        return None
    return _mark(times.name_unit(unit), is_at_hand=False)


def _shift_named(time: Time, shift: int) -> Time | None:
    if abs(shift) == 2:
        return times.count_occurrences(shift, time)
    return times.shift_occurrence(shift, time)


def _take_part_of_unit(unit: str, part: str) -> Time | None:
    # 周末 is the weekend, not the later part of the week.
    if (unit, part) == ("week", "late"):
        return _confirm(_name_weekend("weekend"))
    return times.take_part(part, times.shift_unit(0, unit))


def _place_weekday(rough: Time, weekday: Time) -> Time | None:
    """As in "two weeks ago on Friday"."""
    if rough.margin != times.MARGIN_DAYS["week"] or rough.cycle is not Cycle.ONCE:
        return None
    return times.confirm_weekday(weekday, rough)


def _reach_back(least: float, most: float, unit: str) -> tuple[int, int] | None:
    """The first and last day, counted from today, of "two or three weeks ago"."""
    if least >= most or unit not in times.MARGIN_DAYS:
        return None
    days = DAYS_IN.get(unit) or MONTHS_IN[unit] * 365 / 12
    margin = times.MARGIN_DAYS[unit]
    return -round(most * days) - margin, margin - round(least * days)


def _reach_back_hours(count: int) -> tuple[int, int]:
    """The days that the last hours may touch. A few hours are taken to be today's."""
    return -((count + 18) // 24), 0


def _roll_unit(shift: int, unit: str) -> Time | None:
    if unit in ("day", "weekend", "quarter", "half"):
        return None
    return times.count_span(shift, 1, unit)


def _place_date(year: Time, month: Time, day: Time) -> Time | None:
    whole = times.place_within(month, year)
    if whole is None:
        return None
    return times.place_within(day, whole)


def _place_days(first: Time, last: Time, whole: Time) -> Time | None:
    days = times.join_range(first, last)
    if days is None:
        return None
    return times.place_within(days, whole)


def _end_range_today(start: Time) -> Time | None:
    return times.join_range(start, times.shift_unit(0, "day"))


def _begin_range_today(end: Time) -> Time | None:
    return times.join_range(times.shift_unit(0, "day"), end)


def _begin_range_with_year(year: Time, end: Time) -> Time | None:
    if end.needs_cue:
        return None
    return times.join_range(year, end)


def _aim_at(time: Time) -> Time:
    # "For April" may be for a person, and "for 2000" a price.
    return time._replace(is_aim=True, needs_cue=time.needs_cue and time.unit not in ("day", "weekend"))


def _count_ahead(count: int, unit: str) -> Time | None:
    return _mark(times.count_from(1, count, unit), may_be_duration=True)


def _count_from(count: int, unit: str, sign: int, origin: Time) -> Time | None:
    return times.count_from(sign, count, unit, origin)


def _count_from_named(sign: int, count: int, unit: str, named: tuple[int, str]) -> Time | None:
    """As in "a week ago today", which is exact."""
    return _mark(times.count_from(sign, count, unit, times.shift_unit(*named)), margin=0)


def _end_range_with_day(start: Time, day: Time) -> Time | None:
    if start.unit != "day" or start.cycle < Cycle.YEARLY:
        return None
    return times.join_range(start, day)


def _begin_range_with_day(day: Time, end: Time) -> Time | None:
    if end.unit != "day" or end.cycle is Cycle.WEEKLY:
        return None
    return times.join_range(day, end)


def _lead_day(time: Time) -> Time | None:
    if time.unit in ("month", "year") and time.needs_cue:
        return None
    return _confirm(time)


def _lead_longer_time(time: Time) -> Time | None:
    if time.unit == "day" and time.needs_cue:
        return None
    return _confirm(time)


def _relate(relation: Relation, time: Time) -> Time | None:
    if time.range_end is not None:
        return _confirm(time)
    return _mark(time, relation=relation, needs_cue=False)


NAMES: list[tuple[str, str, Builder]] = [
    ("count", "about? NUMBER|DIGITS|ONE", _keep),
    ("nth", "ORDINAL", _keep),
    ("nth", "DIGITS ordinal_mark", _keep),
    ("nth", "ordinal_prefix NUMBER|DIGITS", _keep),
    ("marked_day", "DIGITS ordinal_mark", times.name_day),
    ("marked_day", "DIGITS|NUMBER day_mark", lambda day: _confirm(times.name_day(day))),
    ("marked_day", "day_word DIGITS|NUMBER", times.name_day),
    ("day", "MARKED_DAY", _keep),
    ("day", "DIGITS|NUMBER|ORDINAL", times.name_day),
    ("day_after_month", "DIGITS|ORDINAL", times.name_day),
    ("day_after_month", "MARKED_DAY", _keep),
    ("full_month", "MONTH", lambda month: times.name_months(month, 1, "month")),
    ("full_month", "DIGITS|NUMBER month_mark", lambda month: _confirm(times.name_months(month, 1, "month"))),
    ("any_month", "FULL_MONTH", _keep),
    ("any_month", "SHORT_MONTH dot?", lambda month: times.name_months(month, 1, "month")),
    ("year", "YEAR_DIGITS", times.name_year),
    ("full_weekday", "WEEKDAY", times.name_weekday),
    ("time", "FULL_MONTH|FULL_WEEKDAY|MARKED_DAY|NUMERIC_DATE", _keep),
    ("time", "DOTTED_DATE ordinal_mark", _keep),
    ("time", "YEAR_DIGITS year_mark", times.name_year),
    ("time", "year_word YEAR_DIGITS", times.name_year),
    ("time", "NUMERAL NUMERAL NUMERAL NUMERAL year_mark", _spell_year),
    ("time", "YEAR_DIGITS", _name_bare_year),
    ("time", "SEASON", lambda month: times.name_months(month, 3, "season")),
    ("time", "HOLIDAY", lambda holiday: _doubt_holiday(times.name_date(*holiday))),
    ("time", "EASTER", lambda offset: _doubt_holiday(times.name_easter_day(offset))),
    ("time", "quarter_letter DIGITS", lambda quarter: times.name_months(quarter * 3 - 2, 3, "quarter")),
    ("time", "HALF_YEAR", lambda month: _confirm(times.name_months(month, 6, "half"))),
    ("time", "UNIT", _name_weekend),
]

RELATIVE_TIMES: list[tuple[str, str, Builder]] = [
    ("time", "WEEK_SHIFT WEEKDAY", times.shift_weekday),
    ("time", "NEAREST TIME", partial(times.shift_occurrence, is_nearest=True)),
    ("time", "story UNIT", times.name_unknown),
    ("time", "UNIT story_after", times.name_unknown),
    ("time", "story|indefinite weekday", lambda: times.name_unknown("day")),
    ("time", "weekday story_after", lambda: times.name_unknown("day")),
    ("time", "NAMED", lambda named: times.shift_unit(*named)),
    ("time", "SHIFT UNIT", lambda shift, unit: _mark(_shift_unit(shift, unit), may_be_ordinal=shift != 0)),
    ("time", "UNIT SHIFT_AFTER", lambda unit, shift: _shift_unit(shift, unit)),
    ("time", "SHIFT TIME", lambda shift, time: _shift_named(time, shift)),
    ("time", "TIME SHIFT_AFTER", lambda time, shift: _mark(_shift_named(time, shift), may_be_ordinal=False)),
    ("time", "COUNT WEEKDAYS ago", lambda count, day: times.count_occurrences(-count, times.name_weekday(day))),
    ("time", "COUNT nights ago", lambda count: times.count_from(-1, count, "day")),
    ("time", "ago_before COUNT nights", lambda count: times.count_from(-1, count, "day")),
    ("time", "the UNIT before the? TIME", partial(times.take_adjacent, -1)),
    ("time", "the UNIT after the? TIME", partial(times.take_adjacent, 1)),
    ("time", "COUNT UNIT ago", partial(times.count_from, -1)),
    ("time", "ago_before COUNT UNIT", partial(times.count_from, -1)),
    ("time", "COUNT UNIT ago NAMED", partial(_count_from_named, -1)),
    ("time", "ago_before COUNT UNIT NAMED", partial(_count_from_named, -1)),
    ("time", "NAMED ago_before COUNT UNIT", lambda named, count, unit: _count_from_named(-1, count, unit, named)),
    ("time", "COUNT UNIT hence", partial(times.count_from, 1)),
    ("time", "hence_before COUNT UNIT", partial(times.count_from, 1)),
    ("time", "within COUNT UNIT", _count_ahead),
    ("time", "COUNT UNIT later", _count_ahead),
    ("time", "within|hence_before? COUNT UNIT OFFSET the? TIME", _count_from),
    ("phrase", "lasting COUNT UNIT comma? since|starting the? TIME", times.count_length),
    ("time", "SHIFT|ROLLING NUMBER|DIGITS UNIT", times.count_span),
    ("time", "NUMBER|DIGITS PLURAL_SHIFT UNIT", lambda count, shift, unit: times.count_span(shift, count, unit)),
    ("time", "ROLLING UNIT", _roll_unit),
]

COMPOUND_TIMES: list[tuple[str, str, Builder]] = [
    ("time", "DAY of|dash|slash? ANY_MONTH", times.place_within),
    ("time", "ANY_MONTH dash|slash|the? DAY_AFTER_MONTH", _place_after),
    ("time", "ANY_MONTH|TIME of|comma|dash|slash? YEAR", times.place_within),
    ("time", "YEAR dash|slash ANY_MONTH dash|slash DAY", _place_date),
    ("time", "TIME of|in|comma? the? TIME", times.place_within),
    ("time", "DAY|TIME OF_WHOLE", times.place_within),
    ("time", "DAY to|dash the? DAY in? WHOLE|OF_WHOLE", _place_days),
    ("time", "TIME from the? RANGE", _place_after),
    ("time", "TIME of|on|comma|dash? TIME", _place_after),
    ("time", "TIME on the MARKED_DAY", _place_after),
    ("time", "TIME on|comma? FULL_WEEKDAY", _place_weekday),
    ("time", "FULL_WEEKDAY comma|dash? the? TIME", times.confirm_weekday),
    ("time", "FULL_WEEKDAY the? DAY_AFTER_MONTH", times.confirm_weekday),
    ("whole", "the? TIME", _keep),
    ("whole", "the? UNIT", times.name_unit),
    ("of_whole", "of WHOLE", _keep),
    ("of_whole", "of_this UNIT", partial(_shift_unit, 0)),
    ("of_whole", "the GENITIVE", times.name_unit),
    ("of_whole", "SHIFT GENITIVE", _shift_unit),
    ("time", "PART dash? WHOLE|OF_WHOLE", times.take_part),
    ("time", "TIME of? PART_AFTER", lambda whole, part: times.take_part(part, whole)),
    ("time", "UNIT PART_AFTER", _take_part_of_unit),
    ("time", "NTH|FINAL UNIT|WEEKDAY OF_WHOLE", times.take_nth),
    ("time", "NTH|FINAL UNIT|WEEKDAY in the? FULL_MONTH|YEAR", times.take_nth),
    ("time", "NTH|FINAL NUMBER|DIGITS UNIT OF_WHOLE", lambda nth, n, unit, whole: times.take_nth(nth, unit, whole, n)),
    ("time", "TIME of? LEADING NUMBER|DIGITS UNIT", lambda whole, nth, n, unit: times.take_nth(nth, unit, whole, n)),
    ("time", "TIME of|of_after? NTH UNIT", lambda whole, nth, unit: times.take_nth(nth, unit, whole)),
    ("time", "UNIT DIGITS OF_WHOLE", lambda unit, nth, whole: times.take_nth(nth, unit, whole)),
    ("time", "UNIT of|since the? TIME", times.take_week),
]

RANGES: list[tuple[str, str, Builder]] = [
    ("range", "TIME to|dash the? TIME", times.join_range),
    ("range", "TIME to|dash the? DAY", _end_range_with_day),
    ("range", "DAY to|dash the? TIME", _begin_range_with_day),
    ("range", "ANY_MONTH to|dash ANY_MONTH|TIME", times.join_range),
    ("range", "YEAR to|dash TIME", _begin_range_with_year),
    ("range", "TIME to now", _end_range_today),
    ("range", "now to the? TIME", _begin_range_today),
    ("pair", "now and the? TIME", _begin_range_today),
    ("pair", "TIME and now", _end_range_today),
    ("pair", "TIME and the? TIME", times.join_range),
    ("pair", "TIME and the? DAY", _end_range_with_day),
    ("pair", "DAY and the? TIME", _begin_range_with_day),
]

PHRASES: list[tuple[str, str, Builder]] = [
    ("phrase", "the? RANGE|TIME", _keep),
    ("phrase", "from the? RANGE", _confirm),
    ("phrase", "between the? PAIR|RANGE", _confirm),
    ("phrase", "from|in? PAIR|RANGE between_after", _confirm),
    ("phrase", "since the? RANGE|TIME", partial(_relate, "since")),
    ("phrase", "until the? TIME", partial(_relate, "until")),
    ("phrase", "before the? TIME", partial(_relate, "before")),
    ("phrase", "after the? TIME", partial(_relate, "after")),
    ("phrase", "from|on|in? the? TIME since_after", partial(_relate, "since")),
    ("phrase", "from the? TIME from_after", partial(_relate, "since")),
    ("phrase", "to|in? TIME until_after", partial(_relate, "until")),
    ("phrase", "in? TIME before_after", partial(_relate, "before")),
    ("phrase", "in? TIME after_after", partial(_relate, "after")),
    ("phrase", "on the? RANGE|TIME", _lead_day),
    ("phrase", "in the? RANGE|TIME", _lead_longer_time),
    ("phrase", "aim the? RANGE|TIME", _aim_at),
    ("length", "lasting further? COUNT further? UNIT", lambda count, unit: count * DAYS_IN.get(unit, 0) or None),
]

# Good enough to search by, but not to show as a date. The value is the first and the last day, counted from today.
VAGUE_TIMES: list[tuple[str, str, Builder]] = [
    ("vague", "COUNT or|to|dash COUNT UNIT ago", _reach_back),
    ("vague", "ago_before COUNT or|to|dash COUNT UNIT", _reach_back),
    ("vague", "COUNT UNIT or COUNT ago", lambda least, unit, most: _reach_back(least, most, unit)),
    ("vague", "COUNT UNIT and_a_half ago", lambda count, unit: _reach_back(count + 0.4, count + 0.6, unit)),
    ("vague", "ago_before COUNT UNIT and_a_half", lambda count, unit: _reach_back(count + 0.4, count + 0.6, unit)),
    ("vague", "COUNT hours ago", _reach_back_hours),
    ("vague", "ago_before COUNT hours", _reach_back_hours),
    ("vague", "SHIFT|ROLLING COUNT hours", lambda shift, count: _reach_back_hours(count) if shift < 0 else None),
]


@cache
def load_grammar() -> Grammar:
    return Grammar([*NAMES, *RELATIVE_TIMES, *COMPOUND_TIMES, *RANGES, *PHRASES, *VAGUE_TIMES])
