"""Recall for a request that asks by time: a day, a range, the last conversation, what lies ahead, or what changed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from langgraph_memory.arrays import np
from langgraph_memory.context.prompt import lines
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import FactRef
from langgraph_memory.dates import TimeRequest, read_request
from langgraph_memory.db import Tx
from langgraph_memory.facts.receipts import Receipts
from langgraph_memory.facts.search.by_time import Timely, ask_timely, is_of_time
from langgraph_memory.facts.storage.entries import Entry, Reader
from langgraph_memory.facts.storage.transaction import WordingAddress
from langgraph_memory.facts.values import to_micros
from langgraph_memory.labelling import What
from langgraph_memory.recall.changes import Changes, mark_outdated
from langgraph_memory.recall.ranking import STRONG, Ranker, ScoredEntry, sort_matches
from langgraph_memory.recall.request import RecallRequest
from langgraph_memory.recall.showing import InView, add_times

_MOST_READ = 80
_MOST_SHOWN = 30
_MOST_IN_PASSING = 5  # for a request that only mentions a day, such as "What should I wear tomorrow?"
_ON_SUBJECT = 4.0  # a score


class Timing:
    """Adds the user's facts of the time that is asked about. Its queries share the round trips of `Gathering`."""

    @classmethod
    def ask(cls, session: Session, request: RecallRequest, message: str, reader: Reader) -> "Timing | None":
        """Submit the queries for a request that asks about the user by time. Any other costs none."""
        if session.settings.recall.k == 0:
            return None
        # A short question can be mistaken for small talk, and then the request has no text.
        asked = read_request(request.text or message, session.now, may_be_search=request.looks_back or not request.text)
        if asked and not request.text and (asked.subject or not _is_over(asked, session.now)):  # "Talk tomorrow"
            return None
        return cls(session, asked, request, reader) if asked and (asked.is_personal or request.looks_back) else None

    def __init__(self, session: Session, asked: TimeRequest, request: RecallRequest, reader: Reader) -> None:
        self._session = session
        self._asked = asked
        self._now = session.now
        # "How are you today?" does not ask for all that was said today.
        may_look_back = request.looks_back if asked.subject else not asked.looks_ahead
        with_said = asked.kind != "happened" or may_look_back or _is_over(asked, self._now)
        self._wants_all = with_said or not asked.subject
        self._matches: list[ScoredEntry] = []
        self._days_ahead: dict[str, int] = {}  # by fact, if the request asks what is coming up
        self._changes = Changes(reader) if asked.kind == "change" else None
        thread = session.branch.thread.name
        self._answer = ask_timely(reader, asked, self._now, thread, _MOST_READ, with_said=with_said)

    def choose(self, ranker: Ranker, ordinary: Sequence[ScoredEntry], in_view: InView) -> list[Entry]:
        """Choose among the entries of that time, and return those whose texts are needed."""
        if self._changes:
            self._changes.ask_heirs()
            return []
        found = [timely for timely in self._answer() if not (_is_chatter(timely) or in_view.is_request(timely.entry))]
        scored = {match.entry.place: match for match in ranker.rank([timely.entry for timely in found])}
        matches = [_point_at_date(scored[timely.entry.place], timely) for timely in found]
        if self._asked.kind == "upcoming":
            self._days_ahead = {timely.entry.id: timely.dated.first for timely in found if timely.dated}
            for timely in found:  # The list would mislead without the soonest, which the profile may have already.
                in_view.allow_repeat(timely.entry)
        elif self._asked.subject:
            # A long range has more entries than were read, and the search may have found one of the others.
            unread = [match for match in ordinary if match.entry.place not in scored]
            of_time = [*matches, *(match for match in unread if is_of_time(match.entry, self._asked.periods))]
            on_subject = [match for match in of_time if match.score >= _ON_SUBJECT]
            # Words that are left over need not be a subject: "Give me a rundown of Monday".
            rest = [match for match in matches if match.score < _ON_SUBJECT]
            if any(match.score >= STRONG for match in on_subject):
                rest = []
            elif any(match.score >= STRONG for match in ordinary):
                rest = rest[:_MOST_IN_PASSING]
            matches = [*sort_matches(on_subject), *rest]
        chosen = matches[: _MOST_SHOWN if self._wants_all else _MOST_IN_PASSING]
        self._matches = [match._replace(score=max(match.score, STRONG)) for match in chosen]
        entries = [match.entry for match in self._matches]
        in_view.undated.update(entry.place for entry in entries if self._wants_all)
        return entries

    def put_first(self, good: Sequence[ScoredEntry]) -> list[ScoredEntry]:
        """With no subject, the other matches share only the request's wording, as an earlier such question does."""
        if not self._asked.subject and self._matches:
            return self._matches
        places = {match.entry.place for match in self._matches}
        others = [match for match in good if match.entry.place not in places]
        return [*self._matches, *others] if self._wants_all else [*others, *self._matches]

    def choose_replaced(self, ranker: Ranker, good: Sequence[ScoredEntry], room: int) -> list[FactRef]:
        """If the request asks how something has changed, return as many replaced facts as fit."""
        refs = []
        for ref, brief in self._changes.choose(ranker, good, self._now.toordinal()) if self._changes else ():
            room -= self._session.counter.text(lines.line(ref, brief) or "")
            if room >= 0:
                refs.append(ref)
        return refs

    def arrange(
        self, refs: list[FactRef], profile: list[FactRef], entries: Mapping[WordingAddress, Entry]
    ) -> list[FactRef]:
        """Put what lies ahead soonest first, before any other lines. Mark what has changed, in the new profile too."""
        if self._changes:
            mark_outdated([*profile, *refs], entries)
            return sorted(refs, key=lambda ref: ref["at"])
        for ref in refs:
            if ref["id"] in self._days_ahead:
                ref["why"] = "upcoming"
        return sorted(refs, key=lambda ref: self._days_ahead.get(ref["id"], float("inf")))


def date_receipts(session: Session, own: Receipts | None, refs: Sequence[FactRef]) -> list[FactRef]:
    """Give a search's receipts the times that recall's references have."""
    now = session.now
    ids_by_scope = defaultdict(list)
    for ref in refs:
        ids_by_scope[ref.get("scope", own.address.key if own else "")].append(ref["id"])

    def read(tx: Tx) -> dict[str, Entry]:
        answers = [Reader(tx, key, to_micros(now)).ask_named(ids) for key, ids in ids_by_scope.items()]
        return {entry.id: entry for answer in answers for entry in answer()}

    entries = session.branch.db.read(read)
    dated = [ref.copy() for ref in refs]
    for ref in dated:
        if (entry := entries.get(ref["id"])) and entry.version <= ref["version"]:
            add_times(ref, entry, range(entry.size), now.toordinal())
    return dated


def _is_over(asked: TimeRequest, now: datetime) -> bool:
    return all(period.last < now.date() for period in asked.periods)


def _is_chatter(timely: Timely) -> bool:
    """The label alone is no veto: it takes a message with hardly a word of substance, such as "Thanks a lot"."""
    sentences = map(timely.entry.sentence, range(timely.entry.size))
    return not timely.dated and all(sentence.what == What.CHATTER and sentence.terms <= 1 for sentence in sentences)


def _point_at_date(match: ScoredEntry, timely: Timely) -> ScoredEntry:
    """Make the sentence that names the day the best one. With neither that nor a subject, all are wanted."""
    if timely.dated:
        return match._replace(best=timely.dated.sentence)
    if match.score >= _ON_SUBJECT:
        return match
    entry = match.entry
    best = max(range(entry.size), key=lambda index: entry.sentence(index).telling)
    return match._replace(best=best, scores=np.full(entry.size, STRONG))
