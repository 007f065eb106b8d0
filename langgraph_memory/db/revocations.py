"""Revoked sources. Facts and history both ask here, so that they always agree on what was revoked."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum
from typing import Any

from sqlalchemy import bindparam, delete, select

from langgraph_memory.db.schema.core import revocations
from langgraph_memory.db.sql import Str, batches, upsert
from langgraph_memory.db.transaction import Tx
from langgraph_memory.ids import digest

_R = revocations.c
_ADD = upsert(revocations).execution_options(preserve_rowcount=True)
APPLYING = select(_R.source, _R.revision).where(
    _R.space == bindparam("space"), _R.agent.in_([bindparam("agent", type_=Str), ""])
)
"""The revocations that apply to a scope, for queries that join them to other tables. It takes `Revocations.params`."""
_OF_SOURCES = APPLYING.add_columns(_R.whole).where(_R.source.in_(bindparam("sources", expanding=True)))


class Mark(Enum):
    """What keeps a turn from other threads, while its own thread and that thread's copies go on using it.

    A mark is stored as a revocation of a source that is named after the mark and the thread.
    """

    HIDDEN = "hidden"  # No other thread is shown the turn.
    PRIVATE = "private"  # Nor is it ever captured.
    SECRET = "secret"  # The message has a secret, so no other thread is shown a message that repeats it.
    TASK = "task"  # An agent wrote it, so it is neither shown nor captured. What follows it gives nothing away.
    RESENT = "resent"  # A client sent the message again. It is never captured, and is hidden if its original is.

    def name_source(self, thread: str) -> str:
        return f"{self.value}:{digest(thread)}"


@dataclass(frozen=True, slots=True)
class Revoked:
    """Pairs of a source and a revision that were revoked. A revision of None stands for the whole source."""

    pairs: frozenset[tuple[str, str | None]] = frozenset()

    def covers(self, source: str, *revisions: str | None) -> bool:
        """Whether the whole source was revoked, or any of these revisions of it."""
        if not self.pairs:
            return False
        spellings = [None, *(each for name in revisions if name is not None for each in (name, _hidden(name)))]
        return any((name, each) in self.pairs for name in (source, _hidden(source)) for each in spellings)

    def has_mark(self, marks: Collection[Mark], thread: str, *turns: str | None) -> bool:
        return any((mark.name_source(thread), turn) in self.pairs for mark in marks for turn in turns if self.pairs)

    def list_marked(self, marks: Collection[Mark], thread: str) -> set[str]:
        sources = {mark.name_source(thread) for mark in marks}
        return {turn for source, turn in self.pairs if turn and source in sources}


@dataclass(frozen=True, slots=True)
class Revocations:
    """The revocations of one scope. An agent's scope is bound by its own and by its project's."""

    user: str | None
    project: str | None
    agent: str | None = None

    @property
    def params(self) -> dict[str, str]:
        return {"space": digest(self.user, self.project), "agent": self.agent or ""}

    def among(self, tx: Tx, sources: Collection[str]) -> Revoked:
        """What was revoked of these sources."""
        return self.ask(tx, sources)()

    def ask(self, tx: Tx, sources: Collection[str]) -> Callable[[], Revoked]:
        """Ask `among`, and for the sources' marks. The answer comes with the next one that is read."""
        replies = [tx.ask(_OF_SOURCES, params) for params in self._about(sources)]
        rows = (row for reply in replies for row in reply.rows)
        return lambda: Revoked(frozenset((source, None if whole else revision) for source, revision, whole in rows))

    def _about(self, sources: Collection[str]) -> list[dict[str, Any]]:
        names = {*sources, *map(_hidden, sources), *(mark.name_source(name) for name in sources for mark in Mark)}
        return [{**self.params, "sources": some} for some in batches(sorted(names))]

    def add_mark(self, tx: Tx, mark: Mark, thread: str, turn: str) -> None:
        tx.run(_ADD, self.describe_mark(mark, thread, turn))

    def describe_mark(self, mark: Mark, thread: str, turn: str) -> dict[str, Any]:
        """The row that stores a mark. It is the project's, since any of its agents may read or join the thread."""
        row = {"agent": "", "source": mark.name_source(thread), "whole": False, "revision": turn, "at": time.time()}
        return self.params | row

    def add(self, tx: Tx, source: str, revision: str | None, at: float) -> bool:
        """Revoke one revision, or with None the whole source. False if that was already done."""
        row = {**self.params, "source": source, "whole": revision is None, "revision": revision or "", "at": at}
        return bool(tx.execute(_ADD, row).rowcount)

    def hide_names(self, tx: Tx, only: Callable[[str, str], bool] | None = None) -> int:
        """Replace this scope's source ids and revisions with their hashes, and count them. The revocations still hold.

        `only` is given each source id and revision, and chooses which to replace.
        """
        own = (_R.space == self.params["space"], _R.agent == self.params["agent"])
        rows = tx.execute(select(revocations).where(*own)).all()
        chosen = [row for row in rows if only is None or only(row.source, row.revision)]
        for row in chosen:
            tx.execute(
                delete(revocations).where(*(column == row._mapping[column] for column in revocations.primary_key))
            )
            hashed = {name: _hidden(getattr(row, name)) for name in ("source", "revision") if getattr(row, name)}
            tx.execute(_ADD, {**row._mapping, **hashed})
        return len(chosen)


def _hidden(name: str) -> str:
    """The hash that replaces a revoked source's id or revision once that, or its user, is erased."""
    return name if name.startswith("erased:") and len(name) == 39 else f"erased:{digest(name)}"
