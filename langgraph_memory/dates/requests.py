"""The time that a request asks about, and what is left of the request without it."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cache
from typing import Literal

from langgraph_memory.dates.lexicon import choose_lexicons, count_known_words, load_lexicons
from langgraph_memory.dates.matches import DateMatch, find_matches
from langgraph_memory.dates.periods import Period, add_days, find_unit
from langgraph_memory.dates.phrases import cover_days, may_name_days, require_aware
from langgraph_memory.dates.respelling import respell_token
from langgraph_memory.dates.sentences import Sentence
from langgraph_memory.dates.tense import Surroundings, Tense
from langgraph_memory.dates.times import MARGIN_DAYS
from langgraph_memory.dates.tokens import blank_code, collect_words, split_sentences, split_tokens

Kind = Literal["said", "happened", "last_chat", "upcoming", "change"]

# A longer request is mostly material to work on. What it asks is within this many characters of one end.
END_LENGTH = 300
# A search need not be a question: "dentist last week". It is short, and has no full stop.
SEARCH_LENGTH = 80
# Words of these classes frame a question and name no subject.
FRAME_CLASSES = {
    *("common", "personal", "possessive", "article", "said", "frame", "asking", "opening", "when", "how"),
    *("last_time", "last_chat", "upcoming", "change", "change_verb", "over_time", "vague"),
    *("on", "in", "of", "the", "aim", "and", "or", "from", "to", "clause", "daytime"),
}


@dataclass(frozen=True, slots=True)
class TimeRequest:
    kind: Kind
    """What was said on those days, what happened or is planned on them, the previous conversation, what lies ahead,
    or how the subject has changed."""
    periods: tuple[Period, ...]
    """The days asked about, likeliest first. An open end is `date.min` or `date.max`. Empty if none is named."""
    subject: str
    """The request's other words, without those that only frame a question. It may be empty."""
    is_personal: bool
    """It speaks of the user or the conversation, or has no subject. "Who won in 2018?" is not personal."""
    looks_ahead: bool = False
    """Its verb is in the present or the future, as in "How are you today?"."""


def read_request(text: str, now: datetime, *, may_be_search: bool = True) -> TimeRequest | None:
    """How a request or a search that was made at `now` asks by time, or None if it does not.

    Without `may_be_search`, only a question or a command counts, and "ran 5k yesterday" does not.
    """
    require_aware(now)
    sentences = _list_outer_sentences(blank_code(text).strip())
    sentence_words = [collect_words(sentence) for sentence in sentences]
    text_words: set[str] = set().union(*sentence_words)
    if not may_name_days(" ".join(sentences), text_words) and not _has_request_phrase(text_words):
        return None
    text_languages = count_known_words(text_words)
    is_short = may_be_search and len(text) <= SEARCH_LENGTH and len(sentences) == 1
    is_search = is_short and not sentences[0].endswith((".", "!", "。", "！"))

    # The last sentence that asks by time is the request: "I was away last week. What did we decide yesterday?"
    points_back = False
    for text_of_sentence, words in zip(reversed(sentences), reversed(sentence_words), strict=True):
        tokens = split_tokens(text_of_sentence, 0, len(text_of_sentence))
        for lexicon in choose_lexicons(words, text_languages):
            sentence = Sentence(tokens, lexicon, now)
            request = _read_sentence(text_of_sentence, sentence, is_search or points_back)
            request = request or _read_respelled(text_of_sentence, sentence, now)
            if request is not None and (not points_back or request.kind == "said" or _is_question(sentence)):
                return request
            # A question with no subject asks about the sentence before it: "I wrote to you on Monday. What was it?"
            points_back |= _is_question(sentence) and not _collect_subject(text_of_sentence, sentence, set())
    return None


def _has_request_phrase(words: set[str]) -> bool:
    phrases = _index_request_phrases()
    return any(words.issuperset(phrase) for word in words for phrase in phrases.get(word, ()))


@cache
def _index_request_phrases() -> dict[str, list[tuple[str, ...]]]:
    """The phrases by their longest word."""
    index: dict[str, list[tuple[str, ...]]] = {}
    for lexicon in load_lexicons():
        for phrase in lexicon.request_phrases:
            index.setdefault(max(phrase, key=len), []).append(phrase)
    return index


def _list_outer_sentences(text: str) -> list[str]:
    if len(text) <= 2 * END_LENGTH:
        return [text[start:stop] for start, stop in split_sentences(text)]
    # The sentence at each cut is not whole.
    return _list_outer_sentences(text[:END_LENGTH])[:-1] + _list_outer_sentences(text[-END_LENGTH:])[1:]


def _is_question(sentence: Sentence) -> bool:
    return any(token.word == "?" for token in sentence.tokens) or "asking" in _collect_classes(sentence)


def _read_respelled(text: str, sentence: Sentence, now: datetime) -> TimeRequest | None:
    """If all that a question about the conversation names is one word, that may be a loosely written time."""
    if "said" not in _collect_classes(sentence):
        return None
    indexes = [
        index
        for index in _find_subject_tokens(sentence, set())
        if sentence.tokens[index].word not in sentence.lexicon.vocabulary or sentence.begins(index, "short_month")
    ]
    if len(indexes) != 1 or sentence.ends_before(indexes[0], "aim"):
        return None
    tokens = respell_token(sentence, indexes[0])
    if tokens is None:
        return None
    request = _read_sentence(text, Sentence(tokens, sentence.lexicon, now), is_search=False)
    written = sentence.tokens[indexes[0]]
    if request and written.is_capitalised:  # It may be a name after all: "Did I mention Augusta?"
        return replace(request, subject=text[written.start : written.stop])
    return request


def _read_sentence(text: str, sentence: Sentence, is_search: bool) -> TimeRequest | None:
    classes = _collect_classes(sentence)
    if is_search or _is_question(sentence):
        return _read_question(text, sentence, classes)
    # People leave out the question mark, and the accent that makes a question word: "que te dije ayer".
    request = _read_question(text, sentence, classes) if {"said", "personal"} <= classes else None
    return request if request and request.kind == "said" and not request.subject else None


def _read_question(text: str, sentence: Sentence, classes: set[str]) -> TimeRequest | None:
    default_tense = Tense.UNKNOWN
    if "said" in classes:
        default_tense = Tense.PAST
    elif "upcoming" in classes:
        default_tense = Tense.FUTURE
    matches = find_matches(sentence, default_tense)
    if "said" in classes and (not matches or "or" in classes):
        matches = find_matches(sentence, default_tense, is_cued=True)
    periods = _find_vague_periods(sentence, matches)
    is_vague = bool(periods)
    if not is_vague:
        periods = [days for match in matches for days in _list_searched_periods(match)]

    phrase_tokens = {index for match in matches for index in range(match.start, match.stop)}
    subject = _collect_subject(text, sentence, phrase_tokens)
    if is_vague and subject and periods == [Period(sentence.today, sentence.today)]:
        periods = []  # "As I said earlier, which one is cheaper?" does not ask for the day.
    is_personal = not subject or not classes.isdisjoint(("personal", "last_chat"))
    # "What did we talk about yesterday?" asks for that day. "What did I say about Friday?" may not.
    is_topic = any(match.time.is_aim and not match.is_certain for match in matches)
    kind = _choose_kind(classes, periods, is_personal, is_topic, sentence.today)
    if kind is None:
        return None
    if kind == "upcoming":
        ahead = [Period(max(days.first, sentence.today), days.last) for days in periods if days.last >= sentence.today]
        periods = ahead or [Period(sentence.today, date.max)]
    tenses = {Surroundings(sentence, match.start, match.stop).read_tense(match.time, Tense.PAST) for match in matches}
    return TimeRequest(kind, tuple(dict.fromkeys(periods)), subject, is_personal, tenses == {Tense.FUTURE})


def _collect_classes(sentence: Sentence) -> set[str]:
    """The classes of the sentence's words, without those inside an idiom or an opening such as "tell me"."""
    classes: set[str] = set()
    idiom_stop = 0
    opening_stop = 0
    for index, cell in enumerate(sentence.chart):
        idiom_stop = max(idiom_stop, *cell.get("idiom", (0,)))
        opening_stop = max(opening_stop, *cell.get("opening", (0,)))
        if index < opening_stop:
            classes.add("asking")
        else:
            classes.update(word_class for word_class, runs in cell.items() if max(runs) > idiom_stop)
    return classes


def _choose_kind(
    classes: set[str], periods: list[Period], is_personal: bool, is_topic: bool, today: date
) -> Kind | None:
    asks_how_changed = "how" in classes and not classes.isdisjoint(("change_verb", "over_time"))
    searches_change = "over_time" in classes and "asking" not in classes
    if is_personal and ("change" in classes or asks_how_changed or searches_change):
        return "change"
    is_over = bool(periods) and all(period.last < today for period in periods)
    if is_personal and "upcoming" in classes and not is_over and (periods or "past" not in classes):
        return "upcoming"
    if periods:
        has_begun = any(period.first <= today for period in periods)
        if "said" in classes and is_personal and has_begun and not is_topic:
            return "said"
        return "happened"
    # "When was the last time I saw her?" asks for an occasion, not for the previous conversation.
    if "last_chat" in classes or (
        "last_time" in classes and is_personal and ("when" not in classes or "said" in classes)
    ):
        return "last_chat"
    return None


def _list_searched_periods(match: DateMatch) -> list[Period]:
    time = match.time
    periods = [cover_days(days, time.relation, time.margin) for days in match.periods]
    if time.relation == "on" and time.margin == MARGIN_DAYS["week"]:
        # "Two weeks ago" may also be any day of that calendar week.
        periods += [find_unit(days.first, "week") for days in match.periods]
    return periods


def _find_vague_periods(sentence: Sentence, matches: list[DateMatch]) -> list[Period]:
    """The days of "recently" or "two or three days ago", unless other words of the sentence name a time."""
    for start, cell in enumerate(sentence.chart):
        for stop, (first, last) in sorted(cell.get("vague", {}).items(), reverse=True):
            if all(start < match.stop <= stop for match in matches):
                return [Period(add_days(sentence.today, first), add_days(sentence.today, last))]
    return []


def _find_subject_tokens(sentence: Sentence, phrase_tokens: set[int]) -> list[int]:
    indexes = []
    frame_stop = 0
    for index, token in enumerate(sentence.tokens):
        for word_class, runs in sentence.chart[index].items():
            if word_class in FRAME_CLASSES:
                frame_stop = max(frame_stop, *runs)
        if index >= frame_stop and index not in phrase_tokens and token.word[0].isalnum():
            indexes.append(index)
    return indexes


def _collect_subject(text: str, sentence: Sentence, phrase_tokens: set[int]) -> str:
    pieces: list[str] = []
    previous_kept = -2
    for index in _find_subject_tokens(sentence, phrase_tokens):
        token = sentence.tokens[index]
        written = text[token.start : token.stop]
        if token.is_glued and previous_kept == index - 1:
            pieces[-1] += written
        else:
            pieces.append(written)
        previous_kept = index
    return " ".join(pieces)
