"""The one door: whether a stored text may be shown to this run. Every prompt and every tool asks here."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from sqlalchemy import and_, bindparam, select, tuple_, union

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import hidden, store
from langgraph_memory.context.history.hidden import Hidden, Unsaid
from langgraph_memory.context.history.summaries import Summary
from langgraph_memory.context.messages import Item, Refs, merge_refs
from langgraph_memory.db import Database, Tx, batches
from langgraph_memory.db.revocations import APPLYING, Mark, Revocations
from langgraph_memory.db.schema.core import markers, revocations, threads
from langgraph_memory.db.schema.history import messages
from langgraph_memory.db.threads import Thread

_R, _M = revocations.c, messages.c
_ERASED = (
    select(threads.c.name, markers.c.id)
    .join(markers, markers.c.thread == threads.c.id)
    .where(threads.c.name.in_(bindparam("names", expanding=True)), markers.c.id.in_(bindparam("ids", expanding=True)))
)
_ANY_REVOKED = APPLYING.limit(1)
_MASKED = union(  # each part starts from the revocations and ends in an index, so a long thread costs no more
    *(
        select(_M.seq).where(_M.thread == bindparam("thread"), matches)
        for matches in (
            _M.origin.in_(APPLYING.with_only_columns(_R.source).where(_R.whole)),
            tuple_(_M.origin, _M.turn).in_(APPLYING),
            and_(_M.id.in_(APPLYING.with_only_columns(_R.revision)), tuple_(_M.origin.concat(""), _M.id).in_(APPLYING)),
        )
    )
)


class ReceiptChecker(Protocol):
    """What prompts ask about a scope's facts. `agent` names the scope, if an agent has facts of its own."""

    @property
    def agent(self) -> str | None: ...
    def current(self, receipts: Any) -> Sequence[Any]: ...
    def replaced(self, receipts: Any) -> Sequence[Any]: ...
    def withdrawn(self, receipts: Any) -> Sequence[bool]: ...


@dataclass
class Validity:
    """Checks for one branch of one thread.

    Attributes:
        readable: The keys of the shared scopes whose facts the run may be shown, with None for the user's own.
            If it is None itself, all may be.
        is_incognito: The run may be shown nothing of the user's other threads.
    """

    db: Database
    thread: Thread
    chain: Chain
    facts: ReceiptChecker | None = None
    may_be_heir: bool = True
    readable: Collection[str | None] | None = None
    is_incognito: bool = False
    _unsaid: dict[str, Unsaid] = field(default_factory=dict)
    _replaced: dict[tuple[str, int], Any] = field(default_factory=dict)
    _current: dict[tuple[str, int], Any] = field(default_factory=dict)

    @cached_property
    def _revocations(self) -> Revocations:
        return Revocations(self.thread.user_id, self.thread.project, self.facts.agent if self.facts else None)

    @cached_property
    def masked(self) -> frozenset[int]:
        """The depths of messages that were said in another thread, by a source that is now revoked."""

        def find(tx: Tx) -> Iterable[int]:
            params = {**self._revocations.params, "thread": self.thread.id}
            seqs = tx.execute(_MASKED, params).scalars().all() if tx.rows(_ANY_REVOKED, params) else []
            return store.depths(tx, self.thread.id, self.chain, seqs).values()

        return frozenset(self.db.read(find) if self.thread.user_id and self.may_be_heir else ())

    def masked_in(self, start: int, stop: int) -> int:
        return sum(start <= depth < stop for depth in self.masked)

    def holds(self, summary: Summary) -> bool:
        """Whether all that a summary's writer saw still stands on this branch."""
        return self.chain.holds(summary.seen_branch, summary.seen_stop - 1) and self.rests_on_what_stands(summary)

    def rests_on_what_stands(self, summary: Summary) -> bool:
        """Whether nothing that a summary's writer saw has been revoked since, whichever branch it is of."""
        is_unchanged = summary.basis.get("masked", 0) == self.masked_in(summary.seen_start, summary.seen_stop)
        return is_unchanged and not self.withdrawn([summary.basis.get("refs", {})])[0]

    def quote(self, thread: str, item: Item) -> Refs:
        """What a quotation of `item`, as thread `thread` holds it, rests on."""
        refs: Refs = {"ids": [[thread, item.id]], "quotes": [[item.origin or thread, item.turn, item.id]]}
        if thread != self.thread.name:
            refs["recalled"] = refs["quotes"]
        if (item.origin or thread) != self.thread.name and item.refs:
            # A reply from elsewhere may repeat the facts and the excerpts that it was shown.
            shown = Refs(facts=item.refs.get("facts", []), recalled=item.refs.get("recalled", []))
            return merge_refs(refs, shown)
        return refs

    def admit(self, found: Sequence[tuple[str, Item]]) -> list[bool]:
        """For each message, with the name of the thread that holds it, whether this run may be shown it."""
        verdicts, known = self._check([self.quote(thread, item) for thread, item in found], or_outdated=False)
        return [
            not is_gone and (thread == self.thread.name or not self._repeats_unsaid(thread, item, known))
            for (thread, item), is_gone in zip(found, verdicts, strict=True)
        ]

    def is_private(self, source: str, item: Item) -> bool:
        """Whether a message of the user's was said during a pause, or off the record."""
        revoked = self.db.read(lambda tx: self._revocations.among(tx, [source]))
        return revoked.has_mark([Mark.PRIVATE], source, item.id)

    def _repeats_unsaid(self, thread: str, item: Item, known: Hidden) -> bool:
        source = item.origin or thread
        turns = known.list_turns(source)
        with_secrets = known.list_turns_with_secrets(source)
        if not (turns or with_secrets):
            return False
        if (key := f"{thread}\0{source}") not in self._unsaid:
            self._unsaid[key] = self.db.read(lambda tx: Unsaid.read(tx, thread, turns, with_secrets))
        return self._unsaid[key].may_be_in(self.db, item)

    def ask_withheld_values(self, tx: Tx) -> Callable[[], set[int]]:
        """Ask for the values in this thread's hidden turns. Its model still sees them, but no fact may have them."""
        name = self.thread.name
        read_hidden = hidden.ask(self.db, tx, self.thread, self._revocations, {name}, {name})
        return lambda: Unsaid.read(tx, name, read_hidden().list_turns(name), set()).values

    def withdrawn(self, all_refs: Sequence[Refs], *, or_outdated: bool = False) -> list[bool]:
        """For each, whether anything that it rests on is gone. `or_outdated` adds facts that were merely replaced."""
        return self._check(all_refs, or_outdated=or_outdated)[0]

    def _check(self, all_refs: Sequence[Refs], *, or_outdated: bool) -> tuple[list[bool], Hidden]:
        receipts = [receipt for refs in all_refs for receipt in refs.get("facts", ())]
        known, erased = self._read_withdrawals(all_refs, receipts)
        gone = self._gone_facts(receipts, or_outdated)

        def is_withdrawn(refs: Refs) -> bool:
            recalled = self._from_elsewhere(refs.get("recalled", ()))
            return (
                any(known.revoked.covers(*source) for source in self._list_sources(refs))
                or any(self.is_incognito or known.covers(*source) for source in recalled)
                or not erased.isdisjoint(_list_ids(refs))
                or any(_key(receipt) in gone for receipt in refs.get("facts", ()))
            )

        return [is_withdrawn(refs) for refs in all_refs], known

    def _from_elsewhere(self, quotes: Iterable[list[Any]]) -> list[list[Any]]:
        return [quote for quote in quotes if quote[0] != self.thread.name]

    def _list_sources(self, refs: Refs) -> list[list[Any]]:
        return [*refs.get("sources", ()), *self._from_elsewhere([*refs.get("quotes", ()), *refs.get("recalled", ())])]

    def _read_withdrawals(
        self, all_refs: Sequence[Refs], receipts: list[dict[str, Any]]
    ) -> tuple[Hidden, set[tuple[str, str]]]:
        """Read what is revoked, hidden or erased of all that these name. The receipts are checked on the way."""
        sources = {source[0] for refs in all_refs for source in self._list_sources(refs)}
        recalled = {source[0] for refs in all_refs for source in self._from_elsewhere(refs.get("recalled", ()))}
        pairs = {pair for refs in all_refs for pair in _list_ids(refs)}
        if not (sources or pairs):
            return Hidden(), set()

        def ask(tx: Tx) -> Callable[[], tuple[Hidden, set[tuple[str, str]]]]:
            read_hidden = hidden.ask(self.db, tx, self.thread, self._revocations, sources, recalled)
            erased = [
                tx.ask(_ERASED, {"names": list({name for name, _ in batch}), "ids": [id_ for _, id_ in batch]})
                for batch in batches(pairs)
            ]
            self._current |= self._unchecked(receipts)
            return lambda: (read_hidden(), {(name, id_) for reply in erased for name, id_ in reply.rows})

        return self.db.read(ask)()

    def _unchecked(self, receipts: Sequence[Mapping[str, Any]]) -> dict[tuple[str, int], Any]:
        """Check those of the receipts that this step has not checked yet."""
        new = {_key(receipt): receipt for receipt in receipts if _key(receipt) not in self._current}
        return dict(zip(new, self.facts.current(list(new.values())), strict=True)) if new and self.facts else {}

    def note_usable(self, facts: Iterable[Any]) -> None:
        """Take facts that this step has just read as usable, so that their receipts need no further query."""
        self._current.update(((fact.id, fact.version), fact) for fact in facts)

    def current(self, receipts: Sequence[Mapping[str, Any]]) -> list[Any]:
        """For each receipt, its fact if that is still usable and still has the same text, and otherwise None."""
        self._current |= self._unchecked(receipts)
        return [self._current.get(_key(receipt)) if self._may_read(receipt) else None for receipt in receipts]

    def showable(self, refs: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Like `current`. But a reference with an `heir` is to a replaced fact, and holds while that heir is usable."""
        replaced = [ref for ref in refs if "heir" in ref]
        if not replaced:
            return self.current(refs)
        if self.facts and (new := [ref for ref in replaced if _key(ref) not in self._replaced]):
            self._replaced.update(zip(map(_key, new), self.facts.replaced(new), strict=True))
        usable = self.current([ref.get("heir", ref) for ref in refs])
        return [
            self._replaced.get(_key(ref)) if fact and "heir" in ref else fact
            for ref, fact in zip(refs, usable, strict=True)
        ]

    def _may_read(self, receipt: Mapping[str, Any]) -> bool:
        return self.readable is None or receipt.get("scope") in self.readable

    def _gone_facts(self, receipts: list[dict[str, Any]], or_outdated: bool) -> set[tuple[str, int]]:
        stale = {_key(each): each for each, fact in zip(receipts, self.current(receipts), strict=True) if not fact}
        if or_outdated or not stale:
            return set(stale)
        verdicts = self.facts.withdrawn(list(stale.values())) if self.facts else ()
        return {key for key, is_gone in zip(stale, verdicts, strict=False) if is_gone}


def _list_ids(refs: Refs) -> list[tuple[str, str]]:
    """The thread and the id of each message, note and summary that `refs` names."""
    recalled = [(source, id_) for source, _, id_ in refs.get("recalled", ())]
    return [*((thread, id_) for thread, id_ in refs.get("ids", ())), *recalled]


def _key(receipt: Mapping[str, Any]) -> tuple[str, int]:
    return receipt["id"], receipt["version"]
