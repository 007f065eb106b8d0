"""Whether the words round a phrase point back, ahead or nowhere, and so which Friday "Friday" is."""

from datetime import date
from enum import Enum
from itertools import takewhile

from langgraph_memory.dates.periods import Period
from langgraph_memory.dates.sentences import Sentence
from langgraph_memory.dates.times import Cycle, Time

# How many tokens to each side can bear on a phrase.
REACH = 24
# A verb form this soon after "will" or "is" has no tense of its own: "will be finished".
HELPER_REACH = 3
AT_HAND_DAYS = 240
# A date that is this close is the one meant, if the tense does not say otherwise.
NEAR_DAYS = 120
# With no verb, this many words before a weekday make a note such as "Dentist on Friday".
NOTE_WORDS = 4
CLAUSE_MARKS = {",", ";", ":", ".", "(", ")"}


class Tense(Enum):
    PAST = "past"
    FUTURE = "future"
    UNKNOWN = "unknown"
    """Nothing tells."""
    UNCLEAR = "unclear"
    """The tense of the verb may not be that of the time."""
    ARRANGED = "arranged"
    """A past verb may tell only of the arranging: "I signed up for a race on April 12"."""
    HABIT = "habit"


class Surroundings:
    """The tokens round a phrase, nearest first, with those before it ahead of those after it."""

    def __init__(self, sentence: Sentence, start: int, stop: int) -> None:
        self._sentence = sentence
        before = range(start - 1, max(start - REACH, 0) - 1, -1)
        after = range(stop, min(stop + REACH, len(sentence.tokens)))
        self._phrase = range(start, stop)
        self.near = [*before, *after]
        self.clause = self._cut_at_clause(before) + self._cut_at_clause(after)

    def _cut_at_clause(self, indexes: range) -> list[int]:
        kept = []
        for index in indexes:
            if self._sentence.tokens[index].word in CLAUSE_MARKS or self._sentence.begins(index, "clause"):
                break
            kept.append(index)
        return kept

    def has_in_clause(self, word_class: str) -> bool:
        return any(word_class in self._sentence.chart[index] for index in (*self._phrase, *self.clause))

    def list_years(self) -> list[int]:
        cells = [self._sentence.chart[index] for index in self.near]
        return [year for cell in cells for year in cell.get("year_digits", {}).values() if 1000 <= year < 2100]

    def read_tense(self, time: Time, default: Tense) -> Tense:
        if self.has_in_clause("habit"):
            return Tense.HABIT
        tense = self._read_verbs(self.clause)
        if tense is Tense.UNKNOWN:
            tense = self._read_verbs(self.near)
            if tense is Tense.PAST and time.cycle is Cycle.YEARLY and default is Tense.UNKNOWN:
                return Tense.ARRANGED  # The verb is another clause's: "The vet found nothing, next check in June".

        points_ahead = time.is_aim or time.relation in ("until", "before")
        if points_ahead and self.has_in_clause("arranged"):
            return Tense.FUTURE
        if time.is_aim and tense is Tense.PAST:
            return Tense.UNCLEAR
        if tense is Tense.FUTURE and self.has_in_clause("asking") and self.has_in_clause("past"):
            return Tense.UNCLEAR  # "What did I need on Monday?"
        if tense is Tense.PAST and default is Tense.UNKNOWN and self._may_be_arranged(time):
            return Tense.ARRANGED
        if tense is Tense.UNKNOWN and default is Tense.UNKNOWN and (points_ahead or time.is_at_hand):
            return Tense.FUTURE
        if tense is Tense.UNKNOWN:
            return default
        return tense

    def is_note(self) -> bool:
        """Whether the phrase follows a few words that only name something, as in a calendar's entry."""
        tokens = self._sentence.tokens
        is_question = any(token.word == "?" for token in tokens) or self.has_in_clause("asking")
        is_named = 0 < self._phrase.start <= NOTE_WORDS and tokens[0].word not in self._sentence.lexicon.vocabulary
        is_named &= self._sentence.begins(self._phrase.start, "on")
        return is_named and not is_question and not self.has_in_clause("personal")

    def is_limited_by(self, time: Time) -> bool:
        """Whether the time limits all that the sentence says. With a past verb or a second clause, it may not."""
        sentence = self._sentence
        edges = (self._phrase.stop, len(sentence.tokens) - 1)
        for index, token in enumerate(sentence.tokens):
            is_break = sentence.begins(index, "clause", "relative") or token.word in CLAUSE_MARKS
            if is_break and index not in self._phrase and not (index in edges and not token.word.isalpha()):
                return False
        return self.read_tense(time, Tense.UNKNOWN) not in (Tense.PAST, Tense.ARRANGED, Tense.HABIT)

    def _may_be_arranged(self, time: Time) -> bool:
        sentence = self._sentence
        if any(sentence.begins(index, "arranged") and not sentence.begins(index, "moved") for index in self.clause):
            return True
        # After "for", a date may be the noun's. A weekday is too often the verb's: "I went for a run on Sunday".
        before = [index for index in self.clause if index < self._phrase.start]
        since_verb = takewhile(lambda index: self._read_verb(index) is Tense.UNKNOWN, before)
        return time.cycle is Cycle.YEARLY and any(sentence.begins(index, "aim", "relative") for index in since_verb)

    def _read_verbs(self, indexes: list[int]) -> Tense:
        for index in indexes:
            tense = self._read_verb(index)
            if tense is not Tense.UNKNOWN:
                return tense
        if any(self._sentence.begins(index, "present") for index in indexes):
            return Tense.FUTURE
        return Tense.UNKNOWN

    def _read_verb(self, index: int) -> Tense:
        sentence = self._sentence
        if sentence.begins(index, "past"):
            return Tense.PAST
        if sentence.begins(index, "future"):
            return Tense.FUTURE
        if sentence.begins(index, "present") and sentence.ends_before(index, "relative"):
            # "A job that starts on June 1". But "que tiene" or "that has" may only be helping a past verb.
            return Tense.UNKNOWN if sentence.begins(index, "common") else Tense.FUTURE

        token = sentence.tokens[index]
        is_name = token.is_capitalised and sentence.get_token(index - 1).word.isalpha()
        is_noun = is_name or sentence.ends_before(index, "article")
        if is_noun or sentence.begins(index, "time", "tenseless", "common", "unit", "shift", "shift_after"):
            return Tense.UNKNOWN
        if sentence.lexicon.future_form.fullmatch(token.word):
            return Tense.FUTURE
        if sentence.lexicon.past_form.fullmatch(token.word):
            is_helped = any(sentence.ends_before(index - distance, "future") for distance in range(HELPER_REACH))
            return Tense.FUTURE if is_helped else Tense.PAST
        return Tense.UNKNOWN


def choose_occurrences(time: Time, tense: Tense, today: date) -> list[Period]:
    """The occurrence of a recurring time that the tense points to. If it leaves a doubt, the last and the next."""
    found = time.find(today, today)
    if len(found) == 1:
        return found
    current = [period for period in found if period.contains(today)]
    # On a Monday, "on Monday" is another Monday. In May, "in May" is this one.
    is_other_weekday = time.cycle is Cycle.WEEKLY and time.unit == "day"
    # Days that end today are not what a plan means.
    if time.cycle is Cycle.WEEKLY and time.unit == "span" and tense is Tense.FUTURE:
        current = [period for period in current if period.last > today]
    if current and not is_other_weekday:
        return current[:1]

    previous = [period for period in found if period.last < today][-1:]
    coming = [period for period in found if period.first > today][:1]
    if time.cycle is Cycle.YEARLY and previous and coming:
        days_until = (coming[0].first - today).days
        days_since = (today - previous[0].last).days
        if tense is Tense.ARRANGED and min(days_until, days_since) <= NEAR_DAYS:
            return coming if days_until < days_since else previous
        # Of a day most of a year ago, people give the year. So the verb may be that of some other event.
        if tense is Tense.PAST and time.unit == "day" and time.relation == "on" and days_until <= NEAR_DAYS:
            return previous + coming
    if tense in (Tense.PAST, Tense.FUTURE):
        chosen = previous if tense is Tense.PAST else coming
        return [period for period in chosen if not time.is_at_hand or _is_at_hand(period, today)]
    # A date with no verb, as in "Dentist on March 9", lies ahead unless it has only lately gone by.
    is_note = tense is Tense.UNKNOWN and time.cycle is Cycle.YEARLY and time.unit != "season"
    if is_note and previous and coming and coming[0].first - today < today - previous[0].last:
        return coming
    return previous + coming


def _is_at_hand(period: Period, today: date) -> bool:
    """In November, "this January" can be next year's, and "this September" cannot."""
    distance = min(abs(period.first - today), abs(period.last - today))
    return period.first.year == today.year or distance.days < AT_HAND_DAYS
