"""The turns of a user's other threads that may not be shown, although they were neither revoked nor erased."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import Row, bindparam, or_, select

from langgraph_memory.context.messages import Item, text_of
from langgraph_memory.db import Database, Tx, batches
from langgraph_memory.db.revocations import Mark, Revocations, Revoked
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.core import threads
from langgraph_memory.db.schema.facts import facts, scopes, wordings
from langgraph_memory.db.schema.history import messages
from langgraph_memory.db.threads import NAMED, Thread
from langgraph_memory.erasure_filter import ERASED
from langgraph_memory.ids import digest
from langgraph_memory.masking import list_secrets, mask
from langgraph_memory.providers import speech
from langgraph_memory.search.values import find_values

_F, _W, _M = facts.c, wordings.c, messages.c
# These reasons say that a fact is out of date or not worth keeping, or that its revocation is recorded elsewhere.
_NOT_A_REMOVAL = ("superseded", "duplicate", "conflict", "discarded", "revoked", "forgotten")
_NOT_HELD = ("extracted", "unconfirmed", "unsupported")  # A pending fact with no reason is held for a person.
_REMOVED = select(_W.source, _W.revision, _W.message_ids).where(
    _F.scope.in_(select(scopes.c.id).where(scopes.c.key.in_(bindparam("keys", expanding=True)))),
    _F.state.in_(["deleted", "disabled", "pending"]),
    or_(_F.reason.is_(None), _F.reason.not_in([*_NOT_A_REMOVAL, *_NOT_HELD])),
    _W.scope == _F.scope,
    _W.fact == _F.id,
    _W.source.concat("").in_(bindparam("names", expanding=True)),  # `concat` makes SQLite start from the few facts
    ~_W.revoked,
)
_ORIGINS = (
    select(threads.c.name, _M.origin)
    .where(threads.c.name.in_(bindparam("names", expanding=True)), _M.thread == threads.c.id, _M.origin > "")
    .distinct()
)
_EARLIER = messages.alias()
_QUESTION = select(_EARLIER.c.body).where(_EARLIER.c.thread == _M.thread, _EARLIER.c.seq == _M.seq - 1)
_SAID = select(*_M["id", "seq", "role", "refs", "body"], _QUESTION.scalar_subquery().label("before")).where(
    _M.thread == NAMED, _M.id.in_(bindparam("ids", expanding=True))
)


def ask(
    db: Database, tx: Tx, reader: Thread, revocations: Revocations, sources: set[str], quoted: set[str]
) -> Callable[[], "Hidden"]:
    """Ask what was revoked of `sources`, and what is hidden of those among them that are `quoted` in another thread.

    The answer may be read after `tx` has ended, so what it then has to look up is a read of its own.
    """
    read_revoked = revocations.ask(tx, sources)
    read_removed = _ask_removed(tx, reader, revocations.agent, quoted)
    inherited = [tx.ask(_ORIGINS, {"names": batch}) for batch in batches(quoted)]

    def read() -> Hidden:
        origins = defaultdict(set)
        for name, origin in (row for reply in inherited for row in reply.rows):
            origins[name].add(origin)
        revoked, removed = read_revoked(), read_removed()
        if more := set().union(*origins.values()) - quoted:
            revoked = Revoked(revoked.pairs | db.read(lambda tx: revocations.among(tx, more)).pairs)
            removed |= db.read(lambda tx: _ask_removed(tx, reader, revocations.agent, more)())
        hidden = Hidden(revoked, removed, origins)
        for source in quoted | more:
            if (copies := revoked.list_marked([Mark.RESENT], source)) and (turns := hidden.list_turns(source)):
                rows = db.read(partial(_read_messages, thread=source, ids=copies))
                repeating = {row.id for row in rows if turns.intersection((row.refs or {}).get("repeats", ()))}
                removed[source] = removed.get(source, set()) | repeating
        return hidden

    return read


def _ask_removed(
    tx: Tx, reader: Thread, agent: str | None, names: Collection[str]
) -> Callable[[], dict[str, set[str]]]:
    keys = list({digest(reader.user_id, reader.project, name) for name in (None, agent)})
    replies = [tx.execute(_REMOVED, {"keys": keys, "names": batch}) for batch in batches(names)]

    def read() -> dict[str, set[str]]:
        removed: dict[str, set[str]] = defaultdict(set)
        for row in (row for reply in replies for row in reply.all()):
            removed[row.source].update(row.message_ids or filter(None, [row.revision]))
        return dict(removed)

    return read


@dataclass(frozen=True, slots=True)
class Hidden:
    """What is hidden of some threads.

    Attributes:
        removed: By source, the ids of the messages of facts that are deleted, switched off, or held for a person.
        origins: For a copy or a handoff, the threads whose messages it has inherited.
    """

    revoked: Revoked = field(default_factory=Revoked)
    removed: Mapping[str, set[str]] = field(default_factory=dict)
    origins: Mapping[str, set[str]] = field(default_factory=dict)

    def covers(self, source: str, *ids: str | None) -> bool:
        """Whether any of these messages or turns of a thread is hidden."""
        if self.revoked.has_mark((Mark.HIDDEN, Mark.PRIVATE, Mark.TASK), source, *ids):
            return True
        return not self.removed.get(source, set()).isdisjoint(ids)

    def list_turns(self, source: str) -> set[str]:
        """The turns of a thread that no other thread is shown, with those that were revoked."""
        turns = set()
        for name in {source, *self.origins.get(source, ())}:
            turns |= self.revoked.list_marked((Mark.HIDDEN, Mark.PRIVATE), name)
            turns |= {turn for revoked, turn in self.revoked.pairs if turn and revoked == name}
            turns |= self.removed.get(name, set())
        return turns

    def list_turns_with_secrets(self, source: str) -> set[str]:
        names = {source, *self.origins.get(source, ())}
        return {turn for name in names for turn in self.revoked.list_marked((Mark.SECRET,), name)}


@dataclass(slots=True)
class Unsaid:
    """What a thread's other messages must not give away: what the user said in its hidden turns, and its secrets.

    Attributes:
        first_seq: Where history has the first hidden turn.
        values: The names, numbers and rare words of the hidden turns.
    """

    thread: str
    first_seq: int | None = None
    values: set[int] = field(default_factory=set)
    secrets: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, tx: Tx, thread: str, turns: set[str], turns_with_secrets: set[str]) -> "Unsaid":
        unsaid = cls(thread)
        for row in _read_messages(tx, thread, turns | turns_with_secrets):
            text = speech(decode(row.body))
            is_users = row.role == "user"
            is_task = "within" in (row.refs or {})  # An older release marked a sub-agent's task as hidden.
            if row.id in turns and is_users and text != ERASED and not is_task:
                unsaid.first_seq = min(row.seq, unsaid.first_seq or row.seq)
                unsaid.values |= find_values(text)
            unsaid.secrets += list_secrets(text, speech(decode(row.before)) if row.before and is_users else "")
        return unsaid

    def may_be_in(self, db: Database, item: Item) -> bool:
        """Whether a message has a secret unmasked, or was written by a model that had read a hidden turn.

        No comparison of words finds a paraphrase, so any reply or tool result after such a turn may give it away.
        """
        text = text_of(item.message)
        if any(secret in text and secret in mask(text) for secret in self.secrets):
            return True
        if item.role == "user" or self.first_seq is None:
            return False
        return any(row.seq > self.first_seq for row in db.read(lambda tx: _read_messages(tx, self.thread, [item.id])))


def _read_messages(tx: Tx, thread: str, ids: Collection[str]) -> list[Row[Any]]:
    return [row for batch in batches(ids) for row in tx.execute(_SAID, {"name": thread, "ids": batch}).all()]
