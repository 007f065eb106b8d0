"""The words of each language, by class. To add a language, write a `Language` and list it here.

A language fills only the classes that it has words for. A class that ends in `_after` follows what it bears on.

Names of times
    number, ordinal, numeral (a digit of a year), one ("a"), month, short_month, weekday
    weekdays (in the plural), nights, hours: what is counted in "two Fridays ago"
    named (shift, unit): "tomorrow"; unit: "week"; season and half_year (first month); holiday (month, day)
    easter (days after Easter Sunday); plural: units that are surely plural; lasting: "for" three days
    ongoing: "I'm", which begins a state that has a length; further: for "another" week
    ordinal_mark ("th"), ordinal_prefix, day_mark, month_mark, year_mark, day_word ("día 9"), year_word, quarter_letter
Relative times
    shift, shift_after: "last" is -1, "this" 0, "next" 1; plural_shift ("3 derniers jours"); final ("last" of several)
    nearest: "this past"; story, story_after, indefinite: "the following" week, "a" Monday, which get no date
    leading: the "first" three days, after the whole; now: ends a range; inexact: "more than" a count
    week_shift: before a weekday, counts calendar weeks; rolling: "the past" week ends today
    ago, ago_before, hence, hence_before; within and later, which may also give a duration; about (before a count)
    offset: two days "after" is 1 and "before" -1; part, part_after: early, middle, late, earlier, later or rest
Links
    on (before a day), in (before a longer time), aim ("for"), of, partitive ("of" after a count or "last"), the
    of_after ("'s"), of_this ("deste"), genitive (unit): "Jahres"
    from, to, between, between_after, and, or; since, until, before, after, and each with `_after`
    since_past: those of `since` that always look back; starting: "from" a day to come; from_after: from Monday "on"
Against false dates
    idiom: phrases that are no time; doubtful: names that are also ordinary words; unbroken: words not to cut
    measure, hour_mark: after a number, make it no date; hour: "at" before a clock time
    large_number: a word of a year that is spelled out
    other_calendar ("fiscal"), and_a_half, possessive, duration: makes "in two days" a length of time
Tense
    past, future; present: points ahead if nothing else points; habit; tenseless: only looks like a verb form
    article: makes a noun of the next word; clause: begins one; arranged ("booked"); moved ("postponed")
    relative: begins a clause with a tense of its own, as in a job "that" starts
Requests
    asking, opening ("tell me"), said, personal, when, how, last_time, last_chat, upcoming, change, change_verb,
    over_time
    vague (first and last day, from today); daytime, frame and common: no subject. `common` also tells the language
"""

from langgraph_memory.dates.languages.chinese import CHINESE
from langgraph_memory.dates.languages.english import ENGLISH
from langgraph_memory.dates.languages.french import FRENCH
from langgraph_memory.dates.languages.german import GERMAN
from langgraph_memory.dates.languages.portuguese import PORTUGUESE
from langgraph_memory.dates.languages.spanish import SPANISH

LANGUAGES = (ENGLISH, SPANISH, GERMAN, FRENCH, PORTUGUESE, CHINESE)
