"""What is true of dates at any moment and in any zone, and of any text."""

import re
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_memory.dates import find_dates, languages, read_request
from langgraph_memory.dates.grammar import COMPOUND_TIMES, NAMES, PHRASES, RANGES, RELATIVE_TIMES
from langgraph_memory.dates.languages import LANGUAGES
from langgraph_memory.dates.lexicon import load_lexicons

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)

ZONES = [
    "Pacific/Pago_Pago",
    "America/Los_Angeles",
    "UTC",
    "Europe/Berlin",
    "Australia/Lord_Howe",
    "Pacific/Kiritimati",
]
# Clocks change in America, Europe and Australia; a year ends; a leap day passes.
EDGES = [
    (2026, 3, 8),
    (2026, 11, 1),
    (2026, 3, 29),
    (2026, 10, 25),
    (2026, 4, 5),
    (2026, 10, 4),
    (2027, 1, 1),
    (2028, 2, 29),
]
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


@st.composite
def moments(draw):
    """A moment within two days of an edge, in a zone on either side of UTC."""
    edge = datetime(*draw(st.sampled_from(EDGES)), tzinfo=UTC)
    moment = edge + timedelta(minutes=30 * draw(st.integers(-96, 96)))
    return moment.astimezone(ZoneInfo(draw(st.sampled_from(ZONES))))


def find_days(text, now):
    (phrase,) = find_dates(text, now)
    return phrase.first, phrase.last


def test_one_instant_has_a_different_tomorrow_on_each_side_of_utc():
    instant = datetime(2026, 12, 31, 23, 30, tzinfo=UTC)
    assert find_days("tomorrow", instant.astimezone(ZoneInfo("America/Los_Angeles")))[0] == date(2027, 1, 1)
    assert find_days("tomorrow", instant.astimezone(ZoneInfo("Europe/Berlin")))[0] == date(2027, 1, 2)


@seeded
@given(moments(), st.integers(2, 400))
def test_days_are_counted_on_the_speakers_calendar_in_every_language(now, count):
    ago = ["{} days ago", "hace {} días", "vor {} Tagen", "il y a {} jours", "há {} dias", "{}天前"]
    ahead = ["in {} days", "dentro de {} días", "in {} Tagen", "dans {} jours", "daqui a {} dias", "{}天后"]
    for sign, phrases in ((-1, ago), (1, ahead)):
        day = date.fromordinal(now.toordinal() + sign * count)
        assert {find_days(phrase.format(count), now) for phrase in phrases} == {(day, day)}


@seeded
@given(moments(), st.sampled_from(WEEKDAYS))
def test_a_weekday_is_the_nearest_in_the_direction_of_the_tense(now, weekday):
    past, _ = find_days(f"I left on {weekday}.", now)
    future, _ = find_days(f"I will leave on {weekday}.", now)
    assert WEEKDAYS[past.weekday()] == WEEKDAYS[future.weekday()] == weekday
    assert 1 <= (now.date() - past).days <= 7
    assert 1 <= (future - now.date()).days <= 7
    assert read_request(f"What did I tell you on {weekday}?", now).periods == ((past, past),)


@seeded
@given(moments(), st.sampled_from(["week", "month", "quarter", "year"]))
def test_last_this_and_next_follow_each_other_with_no_gap(now, unit):
    periods = [find_days(f"{word} {unit}", now) for word in ("last", "this", "next")]
    assert periods[1][0] <= now.date() <= periods[1][1]
    assert [(later[0] - earlier[1]).days for earlier, later in pairwise(periods)] == [1, 1]


@seeded
@given(moments(), st.integers(1, 300), st.integers(1, 30))
def test_a_range_with_no_year_runs_over_the_years_end(now, distance, length):
    first = now.date() + timedelta(days=distance)
    last = first + timedelta(days=length)
    assert find_days(f"I will be away from {first:%B} {first.day} to {last:%B} {last.day}.", now) == (first, last)


def list_phrases(entry, words=()):
    if entry.classes.keys() & GRAMMAR_SYMBOLS:
        yield " ".join(words)
    for word, following in entry.following.items():
        yield from list_phrases(following, (*words, word))


RULES = [*NAMES, *RELATIVE_TIMES, *COMPOUND_TIMES, *RANGES, *PHRASES]
GRAMMAR_SYMBOLS = {
    name for _, pattern, _ in RULES for name in pattern.lower().replace("?", "").replace("|", " ").split()
}
NUMBERS = ["0", "1", "13", "31", "400", "1000", "2199", "9999", "0/0", "31.12", "2026-02-30", "²", "٣", "(", "?"]
jumbles = st.one_of(
    st.lists(st.sampled_from(list(list_phrases(lexicon.root))) | st.sampled_from(NUMBERS), max_size=12).map(" ".join)
    for lexicon in load_lexicons()
)


@settings(seeded, max_examples=600)
@given(jumbles | st.text(), moments())
def test_any_text_gives_ordered_phrases_that_do_not_overlap(text, now):
    phrases = find_dates(text, now)
    assert all(0 <= phrase.start < phrase.stop <= len(text) and phrase.first <= phrase.last for phrase in phrases)
    assert all(earlier.stop <= later.start for earlier, later in pairwise(phrases))
    request = read_request(text, now)
    assert request is None or all(period.first <= period.last for period in request.periods)


def test_every_class_in_a_table_is_described_for_contributors():
    described = set(re.findall(r"\w+", languages.__doc__))
    described |= {f"{name}_after" for name in ("since", "until", "before", "after")}
    for language in LANGUAGES:
        assert {*language.rows, *language.meanings, *language.words} <= described
