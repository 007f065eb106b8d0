"""Scoring stored sentences against a request, on arrays. Nothing here does I/O.

A score is counted in deviations of the embedder's own spread: 0 is what an unrelated sentence gets, and 3 is rare by
chance. Keywords add to it, and so does a small network that weighs the labels. `labeller/pairs.py` fits that,
so a change to what `Ranker.describe` returns, by its constants too, needs a new fit.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from langgraph_memory.arrays import Array, np
from langgraph_memory.facts.search import ranking
from langgraph_memory.facts.storage.entries import Entry, Sentences
from langgraph_memory.facts.storage.labels import CERTAIN, Stored, to_features, unpack_sentences, unpack_subjects
from langgraph_memory.facts.storage.pins import LABEL_TOKENS
from langgraph_memory.facts.storage.transaction import WordingAddress
from langgraph_memory.labelling import Flag, Subject, What, Whose
from langgraph_memory.labelling.model import load_model
from langgraph_memory.recall.request import RecallRequest
from langgraph_memory.search import Matches
from langgraph_memory.search.spread import Spread

STRONG = 5.5
"""The score that is needed if the request does not depend on the user."""
_WEAK = 2.9, 1.8  # needed if it depends on them: in a short history, and in a long one, where an answer ranks lower
_SHORT_AND_LONG = 80, 240  # the messages of those two histories
_WEAK_IF_BLIND = 1.0  # needed if it depends on them, and meaning adds little to any score
_UNSURE = 0.06, 0.45  # Between these probabilities that it does, the score that is needed falls from one to the other.
_FOR_SAVED = 4.0  # the most that is needed of an application's facts, which need not be about the user
_OF_BEST = 0.18
_MOST_CANDIDATES, _MOST_IF_BLIND, _FEWEST_CANDIDATES = 48, 64, 5

_FROM_MESSAGE = 0.5  # the share of a sentence's score that comes from its whole message
_FOR_ALL_WORDS = 4.0
_FOR_WORDS_IF_BLIND = 10.0
_LEAST_OF_FULL = 0.2
_FOR_LASTING = 3.2  # Before labels are read, allow for a taste that bears on advice which shares none of its words.
_MAY_LAST = 0.45  # the share of that for a wording that is not known to be lasting
ODDS_PER_POINT, EVEN_SCORE = 0.7, 8
"""The log odds that a request needs a sentence are `ODDS_PER_POINT * (score - EVEN_SCORE)`."""
_MOST_FOR, _MOST_AGAINST = 8.0, 1.7  # what the network may add to a score, and take from it
_OF_LIKENESS = 0.8  # what it may add to a sentence that is neither lasting nor on the subject
_IS_NARROW = [subject != Subject.HOBBY for subject in Subject]  # Two hobbies may have nothing in common.
_MOST_DEVIATIONS = 10
_MANY_MESSAGES = 200
_RUNNERS_UP = 1, 2, 5  # How well the messages in these places match shows whether the answer is already found.
_TELLS_NOTHING = 10  # percent
_FOR_RARE_WORD, _FOR_NAME, _FOR_FOLLOWING = 0.7, 3.0, 2.0
_AT_ONCE = 600 * 1_000_000  # microseconds

_EXCERPT, _LONGEST_EXCERPT = 200, 700  # characters
_AGAINST_SIZE, _USUAL_EXCERPT = 1 / ODDS_PER_POINT, 80  # tokens
_WHOLE_TURN = 420
_WHOLE_MESSAGE = 120  # Cutting one this short saves little, and may cut off what shows it to be a joke.
_FOR_EACH_STEP = 0.4  # what a sentence loses for each one that stands between it and the best


class ScoredEntry(NamedTuple):
    """An entry with the score of each of its sentences. `score` is that of the best, which has index `best`."""

    score: float
    entry: Entry
    best: int
    scores: Array


class Ranker:
    """Judges the matches of one search for one request."""

    def __init__(self, request: RecallRequest, matches: Matches, unrelated: float) -> None:
        self._request = request
        self._matches = matches
        self._spread = Spread.of(matches.parts.cosine, unrelated, is_english=request.is_english)
        self._for_words = _FOR_WORDS_IF_BLIND + self._spread.trust * (_FOR_ALL_WORDS - _FOR_WORDS_IF_BLIND)
        self._meaning = self._spread.standardise(matches.dense)
        self._full = matches.full
        if request.is_personal:
            # Where keywords must decide, the best of them is worth showing, though it lacks most of the request's.
            best = max(float(matches.keyword.max(initial=0)), _LEAST_OF_FULL * matches.full)
            self._full += (1 - self._spread.trust) * (min(best, matches.full) - matches.full)
        self._share = (matches.keyword / self._full).clip(max=1)
        self._places = matches.corpus << 32 | matches.doc
        self._wholes = self._meaning + self._for_words * self._share
        self._may_answer = np.ones(len(self._wholes), bool)
        intent = request.intent
        self._for_lasting = _FOR_LASTING * intent.personal * (1 - max(intent.past, intent.reply))
        self._dependence = float(np.interp(intent.personal, _UNSURE, (0, 1)))
        weak = _WEAK_IF_BLIND if self.is_blind else float(np.interp(len(matches.doc), _SHORT_AND_LONG, _WEAK))
        self._needed = STRONG + self._dependence * (weak - STRONG)

    @property
    def is_blind(self) -> bool:
        """Whether there are vectors, but the embedder does not seem to know the language."""
        return 0 < self._spread.trust < 0.5

    def find_candidates(self, in_view: int, lasting: Sequence[Entry]) -> list[WordingAddress]:
        """Return the wordings that might score enough. A few more are kept, so that `explain` can show them."""
        is_lasting = np.isin(self._places, [entry.scope << 32 | entry.doc for entry in lasting])
        most = (
            self._meaning
            + self._for_words * np.sqrt(self._share)
            + self._for_lasting * np.where(is_lasting, 1, _MAY_LAST)
        )
        count = max(int((most >= min(self._needed, _FOR_SAVED)).sum()), _FEWEST_CANDIDATES)
        limit = (_MOST_IF_BLIND if self.is_blind else _MOST_CANDIDATES) + min(in_view, _MOST_CANDIDATES)
        best = self._matches.best_first(most)[: min(count, limit)]
        return list(zip(self._matches.corpus[best].tolist(), self._matches.doc[best].tolist(), strict=True))

    def rank(self, entries: Sequence[Entry]) -> list[ScoredEntry]:
        """Score entries, best first."""
        if not entries:
            return []
        # The same question, asked before, matches best of all and is no answer. Later calls must know that too.
        questions = [entry.scope << 32 | entry.doc for entry in entries if _only_asks(entry)]
        self._may_answer &= ~np.isin(self._places, questions)
        sentences = Sentences(entries)
        scores = self._weigh(sentences)
        found = []
        for entry, its_scores in zip(entries, np.split(scores, sentences.firsts[1:]), strict=True):
            best = int(its_scores.argmax())
            found.append(ScoredEntry(float(its_scores[best]), entry, best, its_scores))
        return sort_matches(self._hear_dialogue(found))

    def find_good(self, matches: Sequence[ScoredEntry], is_said: Callable[[Entry], bool]) -> list[ScoredEntry]:
        """Return the matches that score enough, and not far below the best one that is not the thread's own message."""
        best = next((match.score for match in matches if not is_said(match.entry)), 0)
        needed = max(self._needed, min(_OF_BEST * max(self._spread.trust, 0.3) * best, _FOR_SAVED))
        good = [
            match
            for match in matches
            if match.score >= (needed if match.entry.spoken or match.entry.inferred else min(needed, _FOR_SAVED))
            and (self._request.looks_back or not _only_asks(match.entry))
        ]
        return good[:1] + sorted(good[1:], key=_weigh_by_size, reverse=True)

    def is_enough(self, match: ScoredEntry, index: int) -> bool:
        """Say whether one sentence of a match is worth showing without the best one."""
        if match.entry.sentence(index).what < What.REQUEST:
            return bool(match.scores[index] >= self._needed or match.score >= STRONG)
        return bool(match.scores[index] >= self._needed and self._request.looks_back)

    def choose_excerpt(self, match: ScoredEntry) -> list[int]:
        """Return the best sentence of a match, and enough of the others to understand it by."""
        entry = match.entry
        # Between people, even a greeting or a question is part of what was said.
        if entry.size == 1 or entry.sentence(-1).stop <= (_WHOLE_TURN if entry.speaker else _WHOLE_MESSAGE):
            return list(range(entry.size))
        best = entry.sentence(match.best)
        chosen = entry.with_context(match.best)
        length = best.stop - best.start
        nearness = match.scores - _FOR_EACH_STEP * np.abs(np.arange(len(match.scores)) - match.best)
        for index in np.argsort(-nearness, kind="stable")[:8].tolist():
            sentence = entry.sentence(index)
            is_match = match.scores[index] >= max(self._needed, 0.8 * match.score) and length < _LONGEST_EXCERPT
            tells = self._helps(sentence, match.scores[index], match.score)
            corrects = sentence.flags & Flag.CHANGES.value and index > match.best and length < _LONGEST_EXCERPT
            is_same_voice = sentence.whose == best.whose and not sentence.flags & ~best.flags & Flag.DOUBTED.value
            is_background = is_same_voice and ((tells and length < _EXCERPT) or corrects)
            is_code = sentence.whose == Whose.PROGRAM and match.scores[index] > 0 and length < _EXCERPT
            if index not in chosen and (is_match or is_background or is_code):
                chosen += entry.with_context(index)
                length += sentence.stop - sentence.start
        return chosen

    def _helps(self, sentence: Stored, score: float, best: float) -> bool:
        """Say whether a sentence helps to understand the best one. Anything may, if the request is about that one."""
        if sentence.what == What.CHATTER:
            return self._request.looks_back and best >= STRONG and sentence.terms > 1
        if sentence.what == What.REQUEST:
            return self._request.looks_back or sentence.telling >= CERTAIN // 5 or score > -1
        return True

    def describe(self, sentences: Sentences) -> tuple[Array, Array]:
        """Return each sentence's likeness to the request, and the features from which the network corrects that."""
        matches = self._matches
        meaning = self._spread.standardise(sentences.find_cosines(matches.parts))
        words = self._for_words * sentences.weigh_terms(matches.postings.rarity) / self._full
        own = meaning + words
        whole = self._weigh_whole(sentences) if len(matches.doc) else own
        likeness = own + _FROM_MESSAGE * (whole - own)
        ordered = np.sort(np.append(self._wholes * self._may_answer, np.zeros(_RUNNERS_UP[-1])))
        better = len(ordered) - ordered.searchsorted(whole, "right")  # messages that match better
        leaders = ordered[[-place for place in _RUNNERS_UP]].clip(max=_MOST_DEVIATIONS)

        intent = self._request.intent
        subjects = unpack_subjects(sentences.stored)
        shared = subjects * intent.subject_chances
        request = [max(intent.past, intent.reply), self._spread.trust, max(intent.subject_chances), *leaders]
        request.append(math.log(min(len(ordered), _MANY_MESSAGES)))
        columns = [to_features(sentences.stored), subjects, shared.max(axis=1), shared.sum(axis=1)]
        columns += [
            np.column_stack([meaning, words, whole]).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS),
            np.log1p(better),
        ]
        return likeness, np.column_stack([*columns, np.tile([*request, *intent.subject_chances], (len(own), 1))])

    def _weigh_whole(self, sentences: Sentences) -> Array:
        """Return the likeness of each sentence's whole message."""
        places = np.array([entry.scope << 32 | entry.doc for entry in sentences.entries])
        rows = self._places.searchsorted(places).clip(max=len(self._places) - 1)
        return sentences.of_entries(np.where(self._places[rows] == places, self._wholes[rows], 0))

    def _weigh(self, sentences: Sentences) -> Array:
        """Labels are priors, and never vetoes: a strong enough match outweighs any of them."""
        likeness, features = self.describe(sentences)
        prior = load_model().relevance.apply(features)[:, 0] / ODDS_PER_POINT
        # The network knows only requests that depend on the user, and may be wrong on any. So it has bounds.
        stored = sentences.stored
        is_idle = 1 - (stored["whose"] == Whose.OWN) * stored["telling"] / CERTAIN
        on_subject = (unpack_subjects(stored) * self._request.intent.subject_chances * _IS_NARROW).max(axis=1)
        most_for = np.maximum(_MOST_FOR * np.maximum(stored["lasting"] / CERTAIN, on_subject), _OF_LIKENESS * likeness)
        most_for *= self._dependence
        scores: Array = likeness + prior.clip(-_MOST_AGAINST * is_idle.clip(self._dependence), most_for)
        return scores

    def _hear_dialogue(self, found: list[ScoredEntry]) -> list[ScoredEntry]:
        """Between named people, a turn gains from those around it, and from the request naming its speaker."""
        if not any(match.entry.speaker for match in found):
            return found
        turns = {match.entry.doc: _as_turn(match.entry) for match in found if match.entry.spoken}
        if not ranking.is_dialogue(turns):
            return found
        own = {match.entry.doc: max(match.score, 0) for match in found if match.entry.spoken}
        heard = ranking.in_dialogue(self._request.text, turns, own)
        scale = max(own.values()) / (max(heard.values()) or 1)
        return [
            match._replace(score=heard[match.entry.doc] * scale) if match.entry.spoken else match for match in found
        ]


def sort_matches(matches: Sequence[ScoredEntry]) -> list[ScoredEntry]:
    return sorted(matches, key=lambda match: (match.score, match.entry.order), reverse=True)


def step_further(
    seeds: Sequence[ScoredEntry], found: Sequence[ScoredEntry], rare: set[int], names: set[int]
) -> Iterator[ScoredEntry]:
    """Raise the sentences that share a rare word with the best matches, or that carry straight on from one of them.

    This finds "Okafor only takes calls before noon" from "My landlord is Mr Okafor".
    """
    if not found:
        return
    sentences = Sentences([match.entry for match in found])
    gains = sentences.weigh_terms({term: _FOR_NAME if term in names else _FOR_RARE_WORD for term in rare})
    leans = sentences.stored["flags"] & Flag.LEANS.value > 0
    follows = [any(_follows(match.entry, seed.entry) for seed in seeds) for match in found]
    gains = (gains + _FOR_FOLLOWING * leans * sentences.of_entries(follows)).clip(max=_FOR_NAME)
    seeded = {seed.entry.place for seed in seeds}
    for match, gain in zip(found, np.split(gains, sentences.firsts[1:]), strict=True):
        if match.entry.place in seeded or not gain.any():
            yield match
            continue
        scores = match.scores + gain
        raised = match.score + float(scores.max() - match.scores.max())
        yield ScoredEntry(max(match.score, min(raised, seeds[-1].score)), match.entry, int(scores.argmax()), scores)


def _weigh_by_size(match: ScoredEntry) -> float:
    """Of two matches that are as likely to be needed, the shorter leaves more room for others."""
    tokens = int(unpack_sentences(match.entry.packed_sentences)["tokens"].sum())
    return match.score - _AGAINST_SIZE * math.log(LABEL_TOKENS + min(tokens, _USUAL_EXCERPT))


def _only_asks(entry: Entry) -> bool:
    """Say whether a message of the user's is surely no more than a request, such as "Can I return a saddle?"."""
    if not entry.spoken or entry.speaker:
        return False
    sentences = unpack_sentences(entry.packed_sentences)
    is_bare = (sentences["whose"] == Whose.OWN) & (sentences["telling"] < _TELLS_NOTHING)
    return bool(is_bare.all() and (sentences["what"] == What.REQUEST).any())


def _follows(entry: Entry, seed: Entry) -> bool:
    is_next = entry.place == (seed.scope, seed.doc + 1) and entry.source == seed.source
    return is_next and entry.spoken and 0 <= entry.said - seed.said < _AT_ONCE


def _as_turn(entry: Entry) -> ranking.Candidate:
    last = entry.sentence(-1)
    return ranking.Candidate(entry.spoken, entry.speaker, entry.said, last.stop, last.what == What.REQUEST)
