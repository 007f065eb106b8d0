"""Whether what memory is about to supply has been revoked or erased. Asked each time a prompt is built."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from sqlalchemy import and_, bindparam, select, tuple_, union

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import store
from langgraph_memory.context.history.summaries import Summary
from langgraph_memory.context.messages import Item, Refs
from langgraph_memory.db import Database, Tx, batches
from langgraph_memory.db.revocations import APPLYING, Revocations, Revoked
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


class Receipts(Protocol):
    """What prompts ask about a scope's facts. `agent` names the scope, if an agent has facts of its own."""

    @property
    def agent(self) -> str | None: ...
    def current(self, receipts: Any) -> Sequence[Any]: ...
    def withdrawn(self, receipts: Any) -> Sequence[bool]: ...


@dataclass
class Validity:
    """Checks for one branch of one thread."""

    db: Database
    thread: Thread
    chain: Chain
    facts: Receipts | None = None
    may_be_heir: bool = True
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
        if (item.origin or thread) != self.thread.name and item.refs and item.refs.get("facts"):
            refs["facts"] = item.refs["facts"]  # a reply from elsewhere may repeat the facts that it was shown
        return refs

    def withdrawn(self, all_refs: Sequence[Refs], *, or_outdated: bool = False) -> list[bool]:
        """For each, whether anything that it rests on is gone. `or_outdated` adds facts that were merely replaced."""
        sources = [
            [*refs.get("sources", ()), *(quote for quote in refs.get("quotes", ()) if quote[0] != self.thread.name)]
            for refs in all_refs
        ]
        names = {source[0] for some in sources for source in some}
        pairs = {(name, id_) for refs in all_refs for name, id_ in refs.get("ids", ())}
        receipts = [receipt for refs in all_refs for receipt in refs.get("facts", ())]
        revoked, erased = self._revoked_and_erased(names, pairs, receipts) if names or pairs else (Revoked(), set())
        gone = self._gone_facts(receipts, or_outdated)
        return [
            any(revoked.covers(*source) for source in some)
            or any((name, id_) in erased for name, id_ in refs.get("ids", ()))
            or any(_key(receipt) in gone for receipt in refs.get("facts", ()))
            for refs, some in zip(all_refs, sources, strict=True)
        ]

    def _revoked_and_erased(
        self, sources: set[str], pairs: set[tuple[str, str]], receipts: list[dict[str, Any]]
    ) -> tuple[Revoked, set[tuple[str, str]]]:
        """Read what was revoked of these sources, and erased of these ids. The receipts are checked on the way."""

        def find(tx: Tx) -> tuple[Revoked, set[tuple[str, str]], dict[tuple[str, int], Any]]:
            revoked = self._revocations.ask(tx, sources)
            erased = [
                tx.ask(_ERASED, {"names": list({name for name, _ in batch}), "ids": [id_ for _, id_ in batch]})
                for batch in batches(pairs)
            ]
            checked = self._unchecked(receipts)
            return revoked(), {(name, id_) for reply in erased for name, id_ in reply.rows}, checked

        revoked, erased, checked = self.db.read(find)
        self._current |= checked
        return revoked, erased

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
        return [self._current.get(_key(receipt)) for receipt in receipts]

    def _gone_facts(self, receipts: list[dict[str, Any]], or_outdated: bool) -> set[tuple[str, int]]:
        stale = {_key(each): each for each, fact in zip(receipts, self.current(receipts), strict=True) if not fact}
        if or_outdated or not stale:
            return set(stale)
        verdicts = self.facts.withdrawn(list(stale.values())) if self.facts else ()
        return {key for key, is_gone in zip(stale, verdicts, strict=False) if is_gone}


def _key(receipt: Mapping[str, Any]) -> tuple[str, int]:
    return receipt["id"], receipt["version"]
