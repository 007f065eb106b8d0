"""Reading what recall chooses from, in three round trips whose size does not depend on how much is stored.

1. The search, the entries that the profile is chosen from, and the newest on the request's subjects.
2. The entries of the best matches.
3. The texts of the likely winners and of their corrections, and one further step from the best matches.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph_memory import search
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import fact_refs
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.core import FACTS
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.facts.search import reranking
from langgraph_memory.facts.search.profile import Lines, choose_profile, find_rival_docs
from langgraph_memory.facts.storage.briefs import FactSummary
from langgraph_memory.facts.storage.entries import Entry, Reader, select_texts
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import FIND, KEYED, ScopeTx, WordingAddress
from langgraph_memory.facts.values import to_micros
from langgraph_memory.recall import excerpts
from langgraph_memory.recall.ranking import Ranker, ScoredEntry
from langgraph_memory.recall.request import RecallRequest
from langgraph_memory.recall.showing import InView
from langgraph_memory.recall.timing import Timing
from langgraph_memory.recall.values import Need, Sources
from langgraph_memory.search import QueryVector, postings

RARE = 4
"""A word is rare if no more of the user's messages than this have it."""
_PER_TERM = 250  # postings
_SEEDS, _SEED_SCORE, _SEED_TERMS = 2, 4.0, 16
_ON_SUBJECTS = 12  # the newest statements on the request's subjects, which are candidates whatever their words
_SHORT = 120  # words in a message that the further step may find

_FURTHER = select_texts(postings.select_holders_of_rare(FACTS, KEYED, RARE, _SHORT))


@dataclass
class Gathered:
    """All that was read. `read_texts` completes it, once the transaction has ended.

    Attributes:
        keys: The key of each shared scope, by its id.
        contested: Entries in the prompt that have rivals.
        matches: The best matches, best first, whether or not they are good enough.
        seeds: The matches from which a further step was taken, with `seed_terms`.
    """

    ranker: Ranker
    profile: Lines
    entries: dict[WordingAddress, Entry]
    keys: dict[int, str]
    contested: list[Entry]
    matches: list[ScoredEntry]
    today: int
    timing: Timing | None = None
    seeds: list[ScoredEntry] = field(default_factory=list)
    seed_terms: set[int] = field(default_factory=set)
    messages: list[excerpts.Found] = field(default_factory=list)
    texts: dict[WordingAddress, FactSummary] = field(default_factory=dict)
    asked_texts: list[Callable[[], list[tuple[Entry, FactSummary]]]] = field(default_factory=list)
    sought: set[WordingAddress] = field(default_factory=set)

    def read_texts(self) -> None:
        for answer in self.asked_texts:
            for entry, brief in answer():
                self.entries[entry.place] = entry
                self.texts[entry.place] = brief


@dataclass
class Gathering:
    """One attempt to read. `scopes` is set by the first round trip."""

    session: Session
    sources: Sources
    need: Need
    request: RecallRequest
    spec: IndexSpec | None
    vector: QueryVector | None
    in_view: InView
    scopes: list[tuple[Receipts, ScopeTx]] = field(default_factory=list)
    _readers: dict[int, Reader] = field(default_factory=dict)

    def read(self, tx: Tx, is_ready: Callable[[Receipts, ScopeTx], bool]) -> Gathered | None:
        """Return None, after the first round trip, if some scope is not ready."""
        sources = self.sources.distinct
        now = to_micros(self.session.now)
        readers = [Reader(tx, source.address.key, now) for source in sources]
        rows = [tx.execute(FIND, {"key": reader.key}) for reader in readers]
        for_profile = [self._ask_for_profile(source, reader) for source, reader in zip(sources, readers, strict=True)]
        contested = [self._ask_contested(source, reader) for source, reader in zip(sources, readers, strict=True)]
        terms = self.request.terms if self.session.settings.recall.k != 0 else []
        found = search.ask(tx, [search.facts_of(r.key) for r in readers], terms, self.vector, per_term=_PER_TERM)
        timing = Timing.ask(self.session, self.request, self.need.request, readers[0]) if self.sources.own else None
        on_subjects = readers[0].ask_on_subjects(self.request.subjects, _ON_SUBJECTS) if self.sources.own else list
        replies = excerpts.ask_replies(tx, self.session, self.sources, self.request)

        scopes = [ScopeTx(tx, source.address, row.first()) for source, row in zip(sources, rows, strict=True)]
        self.scopes = [(source, scope) for source, scope in zip(sources, scopes, strict=True) if scope.row]
        if not all(is_ready(source, scope) for source, scope in self.scopes):
            return None
        self._readers = {scope.id: reader for scope, reader in zip(scopes, readers, strict=True) if scope.row}
        lasting = _read_all(for_profile)
        self.request = self.request.among({entry.speaker for entry in lasting if entry.speaker})
        ranker = Ranker(self.request, found(), self.spec.unrelated if self.spec else 0)
        gathered = self._read_candidates(ranker, lasting, _read_all(contested), on_subjects())

        gathered.messages += excerpts.of_this_thread(tx, self.session, self.need, self.request)
        own = next((scope for source, scope in self.scopes if source is self.sources.own), None)
        if own and replies:
            best = next((match for match in gathered.matches if match.entry.scope == own.id), None)
            gathered.messages += excerpts.of_other_threads(own, self.session, self.need, self.request, best, replies())
        if own and self.request.is_personal:
            self._ask_further(gathered, own.id)
        self._ask_texts(gathered, self._find_likely_lines(gathered))
        if own and timing:
            gathered.timing = timing
            timely = timing.choose(ranker, gathered.matches, self.in_view)
            self._ask_texts(gathered, {entry.place for entry in timely} | find_rival_docs(timely))
        return gathered

    def _ask_for_profile(self, source: Receipts, reader: Reader) -> Callable[[], list[Entry]]:
        if source is self.sources.own and self.need.profile_tokens:
            return reader.ask_for_profile()
        return reader.ask_pinned()

    def _ask_contested(self, source: Receipts, reader: Reader) -> Callable[[], list[Entry]]:
        key = None if source is self.sources.own else reader.key
        return reader.ask_contested({ref["id"] for ref in fact_refs(list(self.need.shown)) if ref.get("scope") == key})

    def _read_candidates(
        self, ranker: Ranker, for_profile: list[Entry], contested: list[Entry], on_subjects: list[Entry]
    ) -> Gathered:
        entries = {entry.place: entry for entry in (*for_profile, *contested)}
        places = ranker.find_candidates(
            len(self.need.visible) // 2 + len(fact_refs(list(self.need.shown))), for_profile
        )
        rivals = find_rival_docs([*for_profile, *contested])
        asked = [reader.ask_numbered(docs) for reader, docs in self._by_scope({*places, *(rivals - entries.keys())})]
        read = {entry.place: entry for entry in (*_read_all(asked), *on_subjects)}
        places = list(dict.fromkeys([*places, *(entry.place for entry in on_subjects)]))
        entries |= read
        matches = ranker.rank([read[place] for place in places if place in read])
        today = self.session.now.toordinal()
        # Only these may shape the profile, or it would depend on what the search has found.
        its_own = {entry.place for entry in for_profile} | find_rival_docs(for_profile)
        known = {place: entries[place] for place in its_own & entries.keys()}
        profile = choose_profile(for_profile, known, self.need.profile_tokens, today)
        keys = {scope.id: scope.address.key for source, scope in self.scopes if source is not self.sources.own}
        return Gathered(ranker, profile, entries, keys, contested, matches, today, sought={*places, *rivals})

    def _ask_further(self, gathered: Gathered, scope: int) -> None:
        best = [match for match in gathered.matches if not self.in_view.is_request(match.entry)][:_SEEDS]
        gathered.seeds = [match for match in best if match.score >= _SEED_SCORE and match.entry.scope == scope]
        for seed in gathered.seeds:
            gathered.seed_terms.update(seed.entry.terms_of(seed.best)[:_SEED_TERMS])
        gathered.seed_terms -= self.request.telling
        if gathered.seed_terms:
            asked = self._readers[scope].ask_with_texts(_FURTHER, **postings.name_terms(gathered.seed_terms))
            gathered.asked_texts.append(asked)

    def _find_likely_lines(self, gathered: Gathered) -> set[WordingAddress]:
        matches = gathered.matches
        winners = gathered.ranker.find_good(matches, self.in_view.has_message)
        if winners and any(source.services.reranker is not None for source, _ in self.scopes):
            winners = matches[: reranking.CANDIDATES]
        new = [match.entry for match in winners if not self.in_view.has_all(match.entry, range(match.entry.size))]
        lines = [line for line in gathered.profile.chosen.values() if not self.in_view.has_all(*line[:2])]
        places = {entry.place for entry in (*new, *(line.entry for line in lines))}
        places |= find_rival_docs([*new, *(line.entry for line in lines), *gathered.contested])
        places |= {(seed.entry.scope, seed.entry.doc + step) for seed in gathered.seeds for step in (0, 1)}
        return places

    def _ask_texts(self, gathered: Gathered, places: set[WordingAddress]) -> None:
        gathered.sought |= places
        gathered.asked_texts += [reader.ask_texts(docs) for reader, docs in self._by_scope(places)]

    def _by_scope(self, places: Iterable[WordingAddress]) -> list[tuple[Reader, list[int]]]:
        docs = defaultdict(list)
        for scope, doc in sorted(places):
            docs[scope].append(doc)
        return [(self._readers[scope], numbers) for scope, numbers in docs.items() if scope in self._readers]


def _read_all(asked: Sequence[Callable[[], list[Any]]]) -> list[Any]:
    return [row for answer in asked for row in answer()]
