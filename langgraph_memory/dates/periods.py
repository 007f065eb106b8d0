"""Calendar arithmetic on whole days. Weeks begin on Monday."""

from calendar import monthrange
from datetime import date, datetime, timedelta
from typing import NamedTuple

DAYS_IN = {"day": 1, "week": 7, "weekend": 7, "fortnight": 14}
MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12}
SATURDAY = 5

# Where summer begins in December. A name that ends in a slash stands for every zone under it.
SOUTHERN_ZONES = (
    *("Africa/Gaborone", "Africa/Harare", "Africa/Johannesburg", "Africa/Luanda", "Africa/Lusaka", "Africa/Maputo"),
    *("Africa/Windhoek", "America/Argentina/", "America/Asuncion", "America/Bahia", "America/Buenos_Aires"),
    *("America/Campo_Grande", "America/Cuiaba", "America/La_Paz", "America/Lima", "America/Montevideo"),
    *("America/Punta_Arenas", "America/Recife", "America/Santiago", "America/Sao_Paulo", "Antarctica/", "Australia/"),
    *("Brazil/", "Chile/", "Indian/Antananarivo", "Indian/Mauritius", "Indian/Reunion", "Pacific/Auckland"),
    *("Pacific/Chatham", "Pacific/Fiji", "Pacific/Noumea", "Pacific/Tahiti"),
)


class Period(NamedTuple):
    """A run of days. It includes both `first` and `last`."""

    first: date
    last: date

    def contains(self, day: date) -> bool:
        return self.first <= day <= self.last


def is_southern(moment: datetime) -> bool:
    """Whether the moment's zone is known to lie south of the equator. A bare offset does not tell."""
    zone = getattr(moment.tzinfo, "key", None) or ""
    return zone.startswith(SOUTHERN_ZONES) and zone != "America/Bahia_Banderas"


def add_days(day: date, count: int) -> date:
    return day + timedelta(days=count)


def add_units(day: date, count: int, unit: str) -> date:
    """The day `count` units later. A month after January 31 is the last day of February."""
    if unit in DAYS_IN:
        return add_days(day, count * DAYS_IN[unit])
    year, month = divmod(day.year * 12 + day.month - 1 + count * MONTHS_IN[unit], 12)
    month += 1
    return date(year, month, min(day.day, monthrange(year, month)[1]))


def make_period(first: date, count: int, unit: str) -> Period:
    return Period(first, add_days(add_units(first, count, unit), -1))


def make_days(year: int, month: int, day: int) -> list[Period]:
    """That day, or nothing if the calendar has no such day."""
    try:
        found = date(year, month, day)
    except ValueError:
        return []
    return [Period(found, found)]


def find_easter(year: int) -> date:
    """Easter Sunday in the Western churches, by the anonymous Gregorian algorithm."""
    golden = year % 19
    century, year_in_century = divmod(year, 100)
    moon_shift = (century - (century + 8) // 25 + 1) // 3
    to_full_moon = (19 * golden + century - century // 4 - moon_shift + 15) % 30
    to_sunday = (32 + 2 * (century % 4) + 2 * (year_in_century // 4) - to_full_moon - year_in_century % 4) % 7
    correction = (golden + 11 * to_full_moon + 22 * to_sunday) // 451
    return add_days(date(year, 3, 22), to_full_moon + to_sunday - 7 * correction)


def find_unit(day: date, unit: str, shift: int = 0) -> Period:
    """The calendar week, month or other unit that contains `day`, or the one `shift` units from it."""
    if unit in MONTHS_IN:
        month = day.month - (day.month - 1) % MONTHS_IN[unit]
        first = date(day.year, month, 1)
    elif unit == "day":
        first = day
    else:
        first = add_days(day, -day.weekday())
    period = make_period(add_units(first, shift, unit), 1, unit)
    if unit == "weekend":
        return Period(add_days(period.first, SATURDAY), period.last)
    return period


def list_units(outer: Period, unit: str) -> list[Period]:
    """The units of `outer`, in order. As in ISO 8601, a week belongs where its Thursday is."""
    units = []
    period = find_unit(outer.first, unit)
    while period.first <= outer.last:
        deciding_day = period.first
        if unit == "week":
            deciding_day = add_days(period.first, 3)
        if outer.contains(deciding_day):
            units.append(period)
        period = find_unit(period.first, unit, 1)
    return units


def cut_part(period: Period, part: str, today: date) -> list[Period]:
    """What a part of a period may mean, likeliest first: early, middle, late, earlier, later or the rest."""
    so_far = Period(period.first, min(today, period.last))
    rest = Period(max(today, period.first), period.last)
    middle = add_days(period.first, ((period.last - period.first).days + 1) // 2)
    if (period.last - period.first).days > 31:
        middle = add_days(middle, 15).replace(day=1)
    if part == "earlier":
        readings = [Period(so_far.first, min(so_far.last, add_days(middle, -1))), so_far]
    elif part == "later":
        readings = [Period(max(rest.first, middle), rest.last), rest]
    elif part == "rest":
        readings = [rest]
    else:
        readings = [_cut_third(period, part)]
    return [reading for reading in readings if reading.first <= reading.last]


def _cut_third(period: Period, part: str) -> Period:
    # People are loose about these, so the parts of a week or a month overlap.
    length = (period.last - period.first).days + 1
    if length < 7:
        return period
    if length == 7:
        unit = "day"
        start, stop = {"early": (0, 3), "middle": (1, 4), "late": (3, 7)}[part]
    elif length <= 31:
        unit = "day"
        start, stop = {"early": (0, 15), "middle": (9, 20), "late": (15, length)}[part]
    else:
        unit = "month"
        third = round(length / 30) // 3
        start = ("early", "middle", "late").index(part) * third
        stop = start + third
    return make_period(add_units(period.first, start, unit), stop - start, unit)
