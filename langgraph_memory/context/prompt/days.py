"""How a prompt writes days. A day is its `date.toordinal()`."""

from collections.abc import Sequence
from datetime import date, timedelta

from langgraph_memory.context.text import one_line
from langgraph_memory.dates.clock import WEEKDAYS, to_local


def write_today(day: int) -> str:
    today = date.fromordinal(day)
    return f"Today is {WEEKDAYS[today.weekday()]}, {today}."


def write_day(day: date) -> str:
    return f"{day} {WEEKDAYS[day.weekday()][:3]}"


def write_stamp(seconds: float | None, offset: int | None) -> str:
    """Return what begins a line: the speaker's own date."""
    return "" if seconds is None else f"[{write_day(to_local(seconds, offset).date())}] "


def explain_phrases(text: str, shown: str, dates: Sequence[Sequence[int]]) -> str:
    """Return what follows a line: the days that its phrases mean. `shown` is what masking has left of `text`."""
    remarks = []
    for start, stop, first, last, is_rough, is_over in dates:
        phrase = one_line(text[start:stop])
        if phrase not in shown:
            continue
        parts = []
        if str(date.fromordinal(first).year) not in phrase:
            parts.append("about " * is_rough + _write_days(date.fromordinal(first), date.fromordinal(last)))
        if is_over:
            parts.append("now past")
        if parts:
            remarks.append(f"{phrase}: {', '.join(parts)}")
    return f" [{'; '.join(remarks)}]" if remarks else ""


def _write_days(first: date, last: date) -> str:
    if first == last:
        return write_day(first)
    if first.day != 1 or last == date.max or (last + timedelta(days=1)).day != 1:
        return f"{first} to {last}"
    if (first.month, last.month, first.year) == (1, 12, last.year):
        return str(first.year)
    return " to ".join(dict.fromkeys(day.isoformat()[:7] for day in (first, last)))
