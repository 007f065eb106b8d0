"""Scoring stored sentences against a request, on arrays. Nothing here does I/O.

A score is counted in deviations of the embedder's own spread: 0 is what an unrelated sentence gets, and 3 is rare by
chance. Keywords and labels add to it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from langgraph_memory.arrays import Array, np
from langgraph_memory.facts.search import ranking
from langgraph_memory.facts.storage.entries import Entry, Sentences
from langgraph_memory.facts.storage.labels import CERTAIN, Stored, unpack_sentences
from langgraph_memory.facts.storage.transaction import WordingAddress
from langgraph_memory.labelling import Flag, What, Whose
from langgraph_memory.recall.request import RecallRequest
from langgraph_memory.search import Matches
from langgraph_memory.search.spread import Spread

STRONG = 5.5
"""The score that is needed if the request does not depend on the user."""
_WEAK = 2.4  # and if it does
_WEAK_IF_BLIND = 1.0  # and if, besides, meaning adds little to any score
_UNSURE = 0.06, 0.3  # Between these probabilities that it does, the score that is needed falls from one to the other.
_FOR_SAVED = 4.0  # the most that is needed of an application's facts, which need not be about the user
_OF_BEST = 0.315
_MOST_CANDIDATES, _MOST_IF_BLIND, _FEWEST_CANDIDATES = 40, 64, 5

_FROM_MESSAGE = 0.5  # the share of a sentence's score that comes from its whole message
_FOR_ALL_WORDS = 4.0
_FOR_WORDS_IF_BLIND = 10.0
_LEAST_OF_FULL = 0.2
_MAY_LAST = 0.8  # the share of that gain that is allowed for before the labels of a wording are read
_DOUBTFUL, _SURELY_LASTING = 0.15, 0.65
_IF_IDENTITY = 0.5  # of that gain. Who they are bears on a request by its words or its subject, and goes stale soonest.
_FOR_LASTING = 3.2  # A taste bears on requests for advice that share none of its words.
_TAKEN_BACK = 0.2  # the share of that which is added to the score needed, so that being lasting is not enough alone
_ON_SUBJECT = 3.2  # the least score of a statement on the request's subject. It must not crowd out real matches.
_AGAINST_REQUEST, _AGAINST_REQUEST_IF_PAST = 1.8, 1.0
_TELLS_NOTHING = 10  # percent
_AGAINST_CHATTER = 1.0
_AGAINST_STATE = 1.5  # A cold or a mood has probably passed.
_AGAINST_OTHERS_WORDS = 2.5
_FOR_RARE_WORD, _FOR_NAME, _FOR_FOLLOWING = 0.7, 3.0, 2.0
_AT_ONCE = 600 * 1_000_000  # microseconds

_EXCERPT, _LONGEST_EXCERPT = 200, 700  # characters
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
        intent = request.intent
        self._for_lasting = _FOR_LASTING * intent.personal * (1 - max(intent.past, intent.reply))
        weak = _WEAK_IF_BLIND if self.is_blind else _WEAK + _TAKEN_BACK * self._for_lasting
        self._needed = float(np.interp(intent.personal, _UNSURE, (STRONG, weak)))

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
        sentences = Sentences(entries)
        scores = self._weigh_likeness(sentences) + self._weigh_labels(sentences)
        scores = np.where(self._is_on_subject(sentences.stored), scores.clip(_ON_SUBJECT), scores)
        found = []
        for entry, its_scores in zip(entries, np.split(scores, sentences.firsts[1:]), strict=True):
            best = int(its_scores.argmax())
            found.append(ScoredEntry(float(its_scores[best]), entry, best, its_scores))
        return sort_matches(self._hear_dialogue(found))

    def find_good(self, matches: Sequence[ScoredEntry], is_said: Callable[[Entry], bool]) -> list[ScoredEntry]:
        """Return the matches that score enough, and not far below the best one that is not the thread's own message."""
        best = next((match.score for match in matches if not is_said(match.entry)), 0)
        needed = max(self._needed, min(_OF_BEST * max(self._spread.trust, 0.3) * best, _FOR_SAVED))
        return [
            match
            for match in matches
            if match.score >= (needed if match.entry.spoken or match.entry.inferred else min(needed, _FOR_SAVED))
            and (self._request.looks_back or not _only_asks(match.entry))
        ]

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
            tells = sentence.what < What.REQUEST or (
                sentence.what == What.REQUEST and self._wants(sentence, match.scores[index])
            )
            corrects = sentence.flags & Flag.CHANGES.value and index > match.best and length < _LONGEST_EXCERPT
            is_background = sentence.whose == best.whose and ((tells and length < _EXCERPT) or corrects)
            is_code = sentence.whose == Whose.PROGRAM and match.scores[index] > 0 and length < _EXCERPT
            if index not in chosen and (is_match or is_background or is_code):
                chosen += entry.with_context(index)
                length += sentence.stop - sentence.start
        return chosen

    def _wants(self, request: Stored, score: float) -> bool:
        """Say whether an old request helps to understand the sentence beside it."""
        return self._request.looks_back or request.telling >= CERTAIN // 5 or score > -1

    def _is_on_subject(self, stored: Array) -> Array:
        """Find statements such as "We got the keys in Leeds", which bears on "What's on near me?"."""
        is_statement = (stored["whose"] == Whose.OWN) & (stored["what"] < What.STATE)
        found: Array = is_statement & (stored["subjects"] & self._request.subjects.value > 0)
        return found

    def _weigh_likeness(self, sentences: Sentences) -> Array:
        matches = self._matches
        meaning = self._spread.standardise(sentences.find_cosines(matches.parts))
        share = sentences.weigh_terms(matches.postings.rarity) / self._full
        own = meaning + self._for_words * share
        if not len(matches.doc):
            return own
        places = np.array([entry.scope << 32 | entry.doc for entry in sentences.entries])
        known = self._places
        rows = known.searchsorted(places).clip(max=len(known) - 1)
        whole = np.where(known[rows] == places, self._meaning[rows] + self._for_words * self._share[rows], 0)
        likeness: Array = own + _FROM_MESSAGE * (whole[sentences.owner] - own)
        return likeness

    def _weigh_labels(self, sentences: Sentences) -> Array:
        """Labels are priors, and never vetoes: a strong enough match outweighs any of them."""
        stored = sentences.stored
        intent = self._request.intent
        past = max(intent.past, intent.reply)
        against_request = _AGAINST_REQUEST + past * (_AGAINST_REQUEST_IF_PAST - _AGAINST_REQUEST)
        is_own = stored["whose"] == Whose.OWN
        prior: Array = self._for_lasting * np.interp(stored["lasting"] / CERTAIN, (_DOUBTFUL, _SURELY_LASTING), (0, 1))
        prior *= np.where(stored["what"] == What.IDENTITY, _IF_IDENTITY, 1)
        prior -= np.where(is_own, against_request * (1 - stored["telling"] / CERTAIN), _AGAINST_OTHERS_WORDS)
        prior -= _AGAINST_CHATTER * (is_own & (stored["what"] == What.CHATTER))
        prior -= _AGAINST_STATE * (1 - past) * (stored["what"] == What.STATE)
        return prior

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
