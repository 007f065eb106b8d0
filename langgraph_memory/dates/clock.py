"""What time it is, and in which zone, for the user whom the running code works for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from langgraph_memory.errors import InvalidInputError

Clock = Callable[[], datetime]
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")  # in any locale

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_zone: ContextVar[tzinfo | None] = ContextVar("zone", default=None)
_recorded: ContextVar[datetime | None] = ContextVar("recorded", default=None)


def find_zone(name: object) -> tzinfo:
    """Return the zone with this IANA name."""
    if isinstance(name, tzinfo):
        return name
    try:
        if isinstance(name, str):
            return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    raise InvalidInputError(
        "invalid_timezone", f'{name!r:.60} is not a known time zone. Give an IANA name, such as "Europe/Berlin".'
    )


@contextmanager
def in_zone(zone: tzinfo | None) -> Iterator[None]:
    """In this block the user is in `zone`. None leaves the zone as it is."""
    token = _zone.set(zone or _zone.get())
    try:
        yield
    finally:
        _zone.reset(token)


@contextmanager
def at_recorded_time(moment: datetime | None) -> Iterator[None]:
    """In this block it is `moment`, whatever a memory's clock says. None leaves the time as it is."""
    token = _recorded.set(moment or _recorded.get())
    try:
        yield
    finally:
        _recorded.reset(token)


def read_set_time(clock: Clock | None) -> datetime | None:
    """Return the recorded time, or else that of `clock`. None if neither is set, and so the real time applies."""
    if (recorded := _recorded.get()) or clock is None:
        return recorded
    moment = clock()
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InvalidInputError(
            "invalid_time", f"The clock must return a datetime with a zone, as datetime.now(UTC) does; got {moment!r}."
        )
    return moment


def read_local_time(clock: Clock | None) -> datetime:
    """Return the time in the user's zone. If none is named, that is the zone of a time that is set, or else UTC."""
    moment = read_set_time(clock) or datetime.now(UTC)
    return moment.astimezone(_zone.get() or moment.tzinfo)


def read_offset(clock: Clock | None) -> int | None:
    """Return the user's offset from UTC, or None if nothing has said where they are."""
    offset = offset_of(read_local_time(clock))
    return offset if offset or _zone.get() else None


def offset_of(moment: datetime) -> int:
    """Return the seconds by which a time is ahead of UTC."""
    return int((moment.utcoffset() or timedelta()).total_seconds())


def to_local(seconds: float, offset: int | None = None) -> datetime:
    """Return a stored time as its speaker's clock showed it. One with no offset is put in the current user's zone."""
    moment = _EPOCH + timedelta(seconds=seconds)
    try:
        here = moment.astimezone(_zone.get() or UTC)
        # A named zone is kept where it agrees, since it also tells the hemisphere, and so the seasons.
        if offset is None or offset == offset_of(here):
            return here
        return moment.astimezone(timezone(timedelta(seconds=offset)))
    except OverflowError:  # the first or the last day of the calendar
        return moment
