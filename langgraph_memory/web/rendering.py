"""The templates, with the words and formats that they share. Every value that they print is escaped."""

import secrets
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from langgraph_memory.context.messages import calls_of, dumps
from langgraph_memory.display import explanation, words
from langgraph_memory.facts.values import from_micros
from langgraph_memory.providers import speech

KIND_NAMES = {
    "instruction": "Instructions",
    "health": "Health and safety",
    "identity": "Personal details",
    "taste": "Preferences",
    "event": "Plans and events",
    "state": "Passing states",
    "other": "Other",
    "quoted": "Pasted or invented",
    "chatter": "Chatter",
}
# A link carries only the key of a notice, so nobody can put words of their own on a page.
_NOTICES = {
    "add": "Added.",
    "edit": "Saved.",
    "pin": "Pinned.",
    "unpin": "Unpinned.",
    "disable": "Disabled.",
    "enable": "Enabled.",
    "delete": "Deleted.",
    "review": "Your decision was applied.",
    "retry": "The waiting work was tried again.",
    "resume": "Memory is on again.",
}


def render(template: str, **values: object) -> bytes:
    return _environment.get_template(template).render(values).encode(errors="replace")


def format_day(moment: datetime | float) -> str:
    """Format a datetime, or seconds since 1970."""
    day = _to_datetime(moment)
    return f"{day.day} {day:%b %Y}"


def format_time(moment: datetime | float) -> str:
    return f"{format_day(moment)}, {_to_datetime(moment):%H:%M} UTC"


def _to_datetime(moment: datetime | float | str) -> datetime:
    if isinstance(moment, str):
        return datetime.fromisoformat(moment)
    if isinstance(moment, datetime):
        return moment
    return datetime.fromtimestamp(moment, UTC)


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most].rstrip() + "…"


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters.update(
    calls=calls_of,
    counted=words.count,
    day=format_day,
    dollars=words.dollars,
    json=dumps,
    micros=from_micros,
    number="{:,}".format,
    shorten=_shorten,
    speech=speech,
    time=format_time,
)
_environment.globals.update(
    KIND_NAMES=KIND_NAMES,
    NOTICES=_NOTICES,
    GONE=explanation.GONE,
    sections=explanation.sections,
    new_key=secrets.token_hex,
)
