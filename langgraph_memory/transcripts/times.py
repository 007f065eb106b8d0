"""The usual spellings of a timestamp."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
_DATES = ("%Y-%m-%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d-%b-%Y")
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")


def moment(value: object) -> datetime:
    """Parse a timestamp with its offset, assuming UTC if it has no zone. Raise ValueError if it is ambiguous."""
    text = str(value).strip()
    with suppress(OverflowError):
        if found := _epoch(text) or _written(text):
            return found.astimezone(UTC).astimezone(found.tzinfo) if found.tzinfo else found.replace(tzinfo=UTC)
    raise ValueError(f"cannot tell what time {text[:40]!r} is. Write it as 2024-05-15T15:00:00Z")


def _epoch(text: str) -> datetime | None:
    if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
        # The unit may be seconds, milliseconds or finer. Only one unit gives a date from 2000 to 2100.
        for unit in (1, 10**3, 10**6, 10**9):
            if 946_684_800 <= (seconds := float(text) / unit) < 4_102_444_800:
                return datetime.fromtimestamp(seconds, UTC)
    return None


def _written(text: str) -> datetime | None:
    if date := _YEAR_LAST.match(text):
        first, second, year = map(int, date.groups())
        if first != second and max(first, second) <= 12:
            return None  # either could be the month
        text = f"{year}-{min(first, second)}-{max(first, second)}{text[date.end() :]}"
    if date := _YEAR_FIRST.match(text):
        text = f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}{text[date.end() :]}"
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|Z)$", "Z", text.upper()))
    plain = re.sub(r"\s*(UTC|GMT)$", "", " ".join(text.replace(",", " ").replace(" at ", " ").split()))
    for form in (day + clock + zone for day in _DATES for clock in _CLOCKS for zone in ("", " %z")):
        with suppress(ValueError):
            return datetime.strptime(plain, form)
    if re.fullmatch(r"\w{3}, .* (GMT|UTC|[+-]\d{4})", text):
        with suppress(ValueError):
            return parsedate_to_datetime(text)
    return None
