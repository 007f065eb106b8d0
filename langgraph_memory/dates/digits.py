"""What a token of digits may be: a count, a year or a date."""

import re
from datetime import date
from typing import Any

from langgraph_memory.dates.times import Time, name_date

SEPARATOR = re.compile(r"[-./]")
LARGEST_COUNT = 400
# A year of two digits is in this century unless that puts it further ahead than this.
YEARS_AHEAD = 10


def classify_digits(word: str, is_day_first: bool, today: date) -> dict[str, Any]:
    """The token's classes, with its value in each."""
    parts = SEPARATOR.split(word)
    if len(parts) > 3 or not all(part.isdecimal() and len(part) <= 4 for part in parts):
        return {}
    if len(parts) == 1:
        if len(word) == 4:
            return {"year_digits": int(word)}
        if int(word) <= LARGEST_COUNT:
            return {"digits": int(word)}
        return {}

    if len(parts) == 3:
        time = _read_full_date(parts, "." in word, is_day_first, today)
    elif "." in word:
        # A decimal or a version, unless the language's ordinal mark follows: "am 3.4."
        return {"dotted_date": name_date(int(parts[1]), int(parts[0]))._replace(needs_cue=True)}
    else:
        time = _read_day_and_month(int(parts[0]), int(parts[1]), None, is_day_first=False)
        if time is not None:
            time = time._replace(needs_cue=True, may_count=True)
    if time is None:
        return {}
    return {"numeric_date": time}


def _read_full_date(parts: list[str], is_dotted: bool, is_day_first: bool, today: date) -> Time | None:
    first, second, third = map(int, parts)
    lengths = [len(part) for part in parts]
    if lengths[0] == 4:
        year = first
        time: Time | None = name_date(second, third, year)
    elif lengths[2] == 4:
        year = third
        time = _read_day_and_month(first, second, year, is_day_first)
    elif lengths[2] == 2 and (is_day_first or not is_dotted):
        year = 2000 + third
        if year > today.year + YEARS_AHEAD:
            year -= 100
        time = _read_day_and_month(first, second, year, is_day_first)
    else:
        return None
    if time is None or not 1000 <= year < 2200:
        return None
    may_be_version = is_dotted and (1 in lengths or lengths[0] == 4)
    return time._replace(needs_cue=may_be_version or 4 not in lengths)


def _read_day_and_month(first: int, second: int, year: int | None, is_day_first: bool) -> Time | None:
    if second > 12:
        return name_date(first, second, year)
    if first > 12 or first == second or is_day_first:
        return name_date(second, first, year)
    return None
