"""Picking a sentence's time phrases from all that the grammar built, and the days that each may mean."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from langgraph_memory.dates.periods import Period, find_unit
from langgraph_memory.dates.sentences import Sentence
from langgraph_memory.dates.tense import Surroundings, Tense, choose_occurrences
from langgraph_memory.dates.times import Cycle, Time
from langgraph_memory.dates.tokens import Token, is_han

CODE_MARKS = set("=<>{}_\\^*+#@$€£¥%")
# These join a phrase to the token beyond them: "v2.2020", "report-2020-03-09", "date.today".
JOINING_MARKS = set("-./:")
LONGEST_NUMBER = 4
TUESDAY = 1
QUOTES = set("\"'“”«»《》")


@dataclass(frozen=True, slots=True)
class DateMatch:
    start: int
    stop: int
    """Indexes of tokens."""
    time: Time
    periods: list[Period]
    """What it may mean, likeliest first."""
    is_certain: bool


def find_matches(sentence: Sentence, default_tense: Tense = Tense.UNKNOWN, *, is_cued: bool = False) -> list[DateMatch]:
    """The sentence's time phrases, in order. `default_tense` applies where no word tells the tense.

    With `is_cued` a time is expected, so a month, a holiday or "2/23" needs no preposition.
    """
    matches: list[DateMatch] = []
    for match in _find_longest(sentence, default_tense, is_cued):
        if matches and _are_side_by_side(sentence, matches[-1], match):
            match = _reconcile_matches(matches.pop(), match)
        matches.append(match)
    return [match for match in matches if match.periods]


def _are_side_by_side(sentence: Sentence, left: DateMatch, right: DateMatch) -> bool:
    gap = right.start - left.stop
    if left.time.may_be_duration and right.time.relation == "since":
        return gap == 0
    if right.time.is_aim or left.time.relation != "on" or right.time.relation != "on":
        return False
    return gap == 0 or (gap == 1 and sentence.tokens[left.stop].word == "(")


def _reconcile_matches(left: DateMatch, right: DateMatch) -> DateMatch:
    """Two phrases side by side name one time, as in "tomorrow (Friday)". If they disagree, it is not known."""
    for inner, outer in ((right, left), (left, right)):
        agreed = [days for days in inner.periods if any(_lies_within(days, other) for other in outer.periods)]
        if agreed:
            is_certain = len(agreed) == 1 and (inner.is_certain or outer.is_certain)
            return DateMatch(left.start, right.stop, inner.time, agreed, is_certain)
    return DateMatch(left.start, right.stop, right.time, [], is_certain=False)


def _lies_within(inner: Period, outer: Period) -> bool:
    return outer.first <= inner.first and inner.last <= outer.last


def _find_longest(sentence: Sentence, default_tense: Tense, is_cued: bool) -> Iterator[DateMatch]:
    """The longest phrase at each place, from the left. An idiom takes its words out of play."""
    start = 0
    while start < len(sentence.tokens):
        cell = sentence.chart[start]
        idiom_stop = max(cell.get("idiom", ()), default=start)
        next_start = max(idiom_stop, start + 1)
        for stop, time in sorted(cell.get("phrase", {}).items(), reverse=True):
            lacks_cue = time.needs_cue and not (is_cued and time.cycle is not Cycle.ONCE and time.unit != "season")
            if stop <= idiom_stop or lacks_cue or not _stands_alone(sentence, start, stop, time):
                continue
            if not _is_fragment(sentence, start, stop, time):
                yield _mark_beginning(sentence, _resolve_phrase(sentence, start, stop, time, default_tense))
            next_start = stop
            break
        start = next_start


def _mark_beginning(sentence: Sentence, match: DateMatch) -> DateMatch:
    """Something begins "from" a day to come. A letter "from" a day gone by only has that date."""
    is_ahead = match.is_certain and any(period.first > sentence.today for period in match.periods[:1])
    is_single = match.time.relation == "on" and match.time.range_end is None
    if is_ahead and is_single and sentence.ends_before(match.start, "starting"):
        return replace(match, time=match.time._replace(relation="since"))
    return match


def _stands_alone(sentence: Sentence, start: int, stop: int, time: Time) -> bool:
    """Whether the run is no part of a number, a name in code, a title or an amount."""
    first = sentence.tokens[start]
    last = sentence.tokens[stop - 1]
    before = sentence.get_token(start - 1)
    after = sentence.get_token(stop)
    if _is_joined(first, before, sentence.get_token(start - 2), first.is_glued, before.is_glued):
        return False
    if _is_joined(last, after, sentence.get_token(stop + 1), after.is_glued, sentence.get_token(stop + 1).is_glued):
        return False
    if (after.word == "(" and after.is_glued and last.word.isascii()) or (
        before.word in QUOTES and after.word in QUOTES
    ):
        return False
    if first.is_glued and sentence.ends_before(start, "number") and sentence.begins(start, "number"):
        return False

    ends_in_number = last.word[0].isdecimal() or time.may_count
    if ends_in_number and sentence.begins(stop, "measure", "unit", "hour_mark"):
        return False
    if time.may_count and after.word.isalpha():
        return after.word in sentence.lexicon.vocabulary and not sentence.begins(stop, "partitive", "ordinal")
    return True


def _is_joined(edge: Token, neighbour: Token, beyond: Token, is_glued: bool, is_beyond_glued: bool) -> bool:
    if neighbour.word == "=":
        return True
    if not is_glued or is_han(edge.word) or is_han(neighbour.word):
        return False
    if neighbour.word.isalnum():
        return True
    # Stars and underscores also mark emphasis, so they count only with something beyond them.
    if neighbour.word in CODE_MARKS - {"*", "_"}:
        return True
    if not is_beyond_glued or not beyond.word[0].isalnum() or is_han(beyond.word):
        return False
    if neighbour.word == ",":
        return edge.word.isdecimal() and beyond.word.isdecimal()
    return neighbour.word in JOINING_MARKS or neighbour.word in CODE_MARKS


def _is_fragment(sentence: Sentence, start: int, stop: int, time: Time) -> bool:
    """Whether the run is part of a longer phrase that the grammar does not know, and so would mislead."""
    if time.may_be_ordinal and (sentence.begins(stop, "partitive") or sentence.ends_before(start, "possessive")):
        return True
    if sentence.ends_before(start, "other_calendar") or sentence.begins(stop, "other_calendar", "and_a_half"):
        return True
    # "The first days of next year", "some weeks before Friday", "a year and two months ago".
    if sentence.ends_before(start, "partitive") and sentence.ends_before(start - 1, "unit"):
        return True
    # "The next weeks" is not next week.
    if time.may_be_ordinal and time.unit != "span" and sentence.ends_before(stop, "plural"):
        return True
    may_go_on = time.cycle is not Cycle.ONCE or sentence.ends_before(stop, "weekday", "month_mark")
    if may_go_on and _precedes_unread_date(sentence, stop):
        return True
    if sentence.ends_before(stop, "unit") and sentence.begins(stop, "and") and sentence.begins(stop + 2, "unit"):
        return time.unit == "span"
    if sentence.begins(start, "count"):
        is_short_year = sentence.tokens[start].word.startswith("0") and sentence.begins(start + 1, "year_mark")
        if is_short_year or sentence.ends_before(start, "inexact"):
            return True
        if sentence.ends_before(start, "or", "dash") and sentence.begins(start - 2, "count"):
            return True
        return sentence.ends_before(start, "unit") or (
            sentence.ends_before(start, "and") and sentence.ends_before(start - 1, "unit")
        )
    return False


def _precedes_unread_date(sentence: Sentence, index: int) -> bool:
    """Whether numbers follow that may say more of the date: "Friday 5/12", "May 3, nineteen ninety"."""
    if sentence.get_token(index).word in (",", "("):
        index += 1
    if sentence.begins(index, "of", "the"):
        index += 1
    stop = index
    while stop < index + LONGEST_NUMBER and _is_number(sentence, stop):
        stop += 1
    if stop == index or sentence.begins(stop, "hour_mark", "measure", "unit"):
        return False
    first = sentence.tokens[index].word
    is_small_number = first.isalnum() and not sentence.begins(index, "large_number")
    return stop - index > 1 or not is_small_number or not sentence.get_token(stop).word.isalpha()


def _is_number(sentence: Sentence, index: int) -> bool:
    word = sentence.get_token(index).word
    is_clock_time = ":" in word
    return (word[0].isdecimal() and not is_clock_time) or sentence.begins(index, "number", "ordinal", "large_number")


def _is_coming_weekend(sentence: Sentence, start: int, stop: int, time: Time) -> bool:
    """Whether the run is "this weekend", said on a working day."""
    is_this = any(0 in sentence.chart[index].get("shift", {}).values() for index in range(start, stop))
    weekend = find_unit(sentence.today, "weekend")
    return is_this and weekend.first > sentence.today and time.find(sentence.today, sentence.today) == [weekend]


def _resolve_this_weekend(sentence: Sentence, start: int, stop: int, time: Time, default_tense: Tense) -> DateMatch:
    """With a past verb it is the one that has just been. Later in the week, the verb may be that of the planning."""
    periods = [find_unit(sentence.today, "weekend", shift) for shift in (-1, 0)]
    if Surroundings(sentence, start, stop).read_tense(time, default_tense) is not Tense.PAST:
        return DateMatch(start, stop, time, periods[1:], is_certain=True)
    if sentence.today.weekday() <= TUESDAY:
        return DateMatch(start, stop, time, periods[:1], is_certain=True)
    return DateMatch(start, stop, time, periods, is_certain=False)


def _resolve_phrase(sentence: Sentence, start: int, stop: int, time: Time, default_tense: Tense) -> DateMatch:
    today = sentence.today
    if time.unit == "weekend" and _is_coming_weekend(sentence, start, stop, time):
        return _resolve_this_weekend(sentence, start, stop, time, default_tense)
    if time.cycle is Cycle.ONCE and not time.may_be_duration and time.range_end is None:
        return DateMatch(start, stop, time, time.find(today, today), is_certain=True)

    surroundings = Surroundings(sentence, start, stop)
    if time.range_end is not None and surroundings.has_in_clause("moved"):
        # "Postponed from Monday to Friday" names the new day, not five days.
        time = time.range_end._replace(is_aim=True)
    tense = surroundings.read_tense(time, default_tense)
    if sentence.begins(start, "since_past") and time.range_end is None:
        tense = Tense.PAST

    if time.cycle is Cycle.ONCE:
        is_duration = tense in (Tense.PAST, Tense.ARRANGED, Tense.HABIT) or surroundings.has_in_clause("duration")
        if time.may_be_duration and is_duration:
            return DateMatch(start, stop, time, [], is_certain=False)
        return DateMatch(start, stop, time, time.find(today, today), is_certain=True)

    periods = choose_occurrences(time, tense, today)
    is_certain = len(periods) == 1 and tense is not Tense.HABIT
    if time.cycle is Cycle.WEEKLY and tense is Tense.UNKNOWN and surroundings.is_note():
        periods = periods[::-1]
        is_certain = bool(periods)
    if time.unit == "season" and not time.is_at_hand and not surroundings.has_in_clause("personal"):
        is_certain = False
    # "In 2019 we married in May" is not about last May.
    years = surroundings.list_years()
    if is_certain and years and periods[0].first.year not in years:
        periods = []
    return DateMatch(start, stop, time, periods, is_certain)
