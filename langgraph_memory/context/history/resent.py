"""Recognising the messages that a client sends again with each turn.

LangGraph gives each message a new id every time, and the client may trim its transcript, so a message is known by its
content. With no thread id, the conversation is too: its messages get ids that are made from their text, and it goes on
in the thread that has those ids.

With no checkpointer, such messages get their stored ids back. A checkpointer keeps the new ids, so there they are
stored as copies, each of which names its original.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, dropwhile, islice
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from sqlalchemy import BindParameter, bindparam, func, select, union

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import hidden, store
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.messages import digest_of, last_request, role_of, text_of
from langgraph_memory.db import Database, Tx, batches, threads
from langgraph_memory.db.revocations import Revocations
from langgraph_memory.db.schema import core, history
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.facts import facts, scopes, wordings
from langgraph_memory.db.threads import Thread
from langgraph_memory.erasure_filter import marker, versioned_id
from langgraph_memory.ids import digest
from langgraph_memory.providers import speech

_PREFIX = "chat-"
_NAME_CHARS = len(_PREFIX) + 32 + 1 + 16
_MOST_CLUES = 8  # messages by which a conversation is sought
_MOST_CANDIDATES = 100
_MOST_TRIED = 200  # stored messages that one message is compared with

_T, _M, _E = core.threads.c, history.messages.c, core.markers.c
_THEIRS = select(_T.id).where(_T.name > bindparam("low"), _T.name < bindparam("high"))
_IDS: BindParameter[str] = bindparam("ids", expanding=True)
_HOLDERS = union(
    # A message that is in no turn is a greeting, with which any conversation may open.
    select(_M.thread, _M.id).where(_M.thread.in_(_THEIRS), _M.id.in_(_IDS), _M.turn.is_not(None)),
    select(_E.thread, _E.id).where(_E.thread.in_(_THEIRS), _E.id.in_(_IDS)),
)
_TURNS = select(func.count()).where(_M.thread == _T.id, _M.role == "user").scalar_subquery()
_CANDIDATES = select(_T.id, _T.name, _TURNS).where(_T.id.in_(bindparam("threads", expanding=True)))
_STORED = select(_M.id, _M.digest, _M.role, _M.turn).where(_M.thread == bindparam("thread")).order_by(_M.seq.desc())
_W = wordings.c
_REQUESTS = select(_M.id, _M.refs, _M.body).where(_M.thread == bindparam("thread"), _M.role == "user").order_by(_M.seq)
_WITH_ERASED = select(_M.turn).where(_M.thread == bindparam("thread"), _M.id.in_(bindparam("ids", expanding=True)))
_SCOPES = select(scopes.c.id).where(scopes.c.user_id == bindparam("user"), scopes.c.project == bindparam("project"))
_CAPTURED = select(_W.text, _W.revision).where(_W.scope.in_(_SCOPES), _W.spoken)
_CAPTURED_HERE = _CAPTURED.where(_W.source == bindparam("name"))
_DELETED = _CAPTURED.where(facts.c.scope == _W.scope, facts.c.id == _W.fact, facts.c.state == "deleted")


class _Stored(NamedTuple):
    id: str
    digest: int
    role: str
    turn: str | None


def is_resent_thread(name: str) -> bool:
    return name.startswith(_PREFIX) and len(name) == _NAME_CHARS


def _derive_id(message: BaseMessage, repeat: int = 0) -> str:
    """The id of a message in a thread that has had its text `repeat` times before."""
    return "r" + digest(role_of(message), text_of(message), repeat)[:16]


def name_thread(db: Database, user: str, project: str | None, given: Sequence[BaseMessage]) -> str:
    """The thread that these messages go on with, or a new name if they begin a conversation."""
    stem = _PREFIX + digest(user, project)
    spoken = [message for message in given if role_of(message) != "system"]
    new_name = f"{stem}-{digest([digest_of(message) for message in spoken[:1]])[:16]}"
    earlier = spoken[: last_request(spoken)]
    telling = [message for message in earlier if role_of(message) == "user"] or earlier
    clues = list(dict.fromkeys(map(_derive_id, [*telling[:1], *telling[-_MOST_CLUES:]])))

    def find(tx: Tx) -> str:
        shared: dict[int, set[str]] = defaultdict(set)
        for thread, id_ in tx.rows(_HOLDERS, {"low": f"{stem}-", "high": f"{stem}.", "ids": clues}):
            shared[thread].add(id_)
        # A lone "thanks" in common does not make two conversations one.
        likely = [thread for thread, ids in shared.items() if clues[0] in ids or len(ids) * 2 >= len(clues)]
        if not likely:
            return new_name
        likely.sort(key=lambda thread: (len(shared[thread]), thread))
        candidates = tx.rows(_CANDIDATES, {"threads": likely[-_MOST_CANDIDATES:]})
        # Of those that have most of these turns, the newest that has gone on the least in some other way.
        best = max(candidates, key=lambda row: (len(shared[row[0]]), -max(row[2] - len(telling), 0), row[0]))
        return str(best[1])

    return db.read(find) if clues else new_name


class Recogniser:
    """Gives a transcript's messages the ids under which a thread has stored or erased them."""

    def __init__(self, tx: Tx, thread: Thread, messages: Sequence[BaseMessage], *, has_thread_id: bool) -> None:
        self._tx = tx
        self._thread = thread
        self._messages = list(messages)
        self._has_thread_id = has_thread_id
        self._request = last_request(messages)
        self._erased = threads.erased_ids(tx, thread)
        self._stored = [_Stored(*row) for row in tx.rows(_STORED, {"thread": thread.id})]  # newest first
        self._known = self._erased.union(row.id for row in self._stored)
        self._ids: dict[int, str] = {}  # by a message's place in the transcript

    def rename(self, heads: Iterable[Chain], base: int) -> list[BaseMessage]:
        """Return the messages under those ids. `heads` are the chains that the thread's agents were last on."""
        if self._has_thread_id:
            self._ids = {at: str(sent.id) for at, sent in enumerate(self._messages) if sent.id in self._known}
        stop = base + len(self._messages)
        chains = [store.identities(self._tx, self._thread.id, head, base, stop) for head in heads]
        identities = max(chains, key=lambda chain: len(self._match_in_place(chain)), default=[])
        self._match_earlier(identities)
        self._complete_cut_message()
        if self._erased:
            self._blank_erased_replies()
            self._match_earlier(identities)
        if not self._has_thread_id:
            self._match_latest_turn(identities)
            self._name_new_messages()
        return [_with_id(message, self._ids.get(at, message.id)) for at, message in enumerate(self._messages)]

    def _is_same(self, message: BaseMessage, id_: str, stored_digest: int | None) -> bool:
        if id_ in self._erased and (versioned_id(id_, message.content) in self._erased or id_ == _derive_id(message)):
            return True
        return stored_digest is not None and digest_of(_with_id(message, id_)) == stored_digest

    def _match_in_place(self, identities: list[tuple[str, int]]) -> dict[int, str]:
        """Find the unmatched messages that stand where they stood on a chain."""
        return {
            at: id_
            for at, (id_, stored_digest) in enumerate(identities)
            if at not in self._ids and self._is_same(self._messages[at], id_, stored_digest)
        }

    def _match_latest_turn(self, identities: list[tuple[str, int]]) -> None:
        """The request is not new if a chain has it after the very same messages, as in a later step or a retry."""
        in_place = self._match_in_place(identities)
        before = enumerate(identities[: self._request])
        if self._request in in_place and all(self._ids.get(at, in_place.get(at)) == id_ for at, (id_, _) in before):
            self._ids |= in_place

    def _match_earlier(self, identities: list[tuple[str, int]]) -> None:
        """Find the messages before the request: where they stood, or else among all the thread's, the newest first."""
        taken = set(self._ids.values())
        self._ids |= {
            at: id_ for at, id_ in self._match_in_place(identities[: self._request]).items() if id_ not in taken
        }
        taken.update(self._ids.values())
        unused: dict[str, dict[str, int | None]] = defaultdict(dict)
        for row in self._stored:
            if row.id not in taken:
                unused[row.role].setdefault(row.id, row.digest)
        # An erased message of the user's is known by the 16 bits that end one of its markers.
        versions = defaultdict(list)
        for id_ in sorted(self._erased):
            versions[id_.rpartition("~")[2]].append(id_.rpartition("~")[0])
        for at in reversed(range(self._request)):
            if at in self._ids:
                continue
            message = self._messages[at]
            role = role_of(message)
            erased_as = [_derive_id(message)]
            if role == "user":
                erased_as += versions[versioned_id("", message.content)[1:]]
            candidates = [*islice(unused[role].items(), _MOST_TRIED), *((id_, None) for id_ in erased_as)]
            for id_, stored_digest in candidates:
                if id_ not in taken and self._is_same(message, id_, stored_digest):
                    self._ids[at] = id_
                    taken.add(id_)
                    unused[role].pop(id_, None)
                    break

    def _complete_cut_message(self) -> None:
        """A client that trims by length may cut its first message. The stored one takes its place, erased or not."""
        first_known = min(self._ids, default=0)
        if not 0 < first_known < self._request:
            return
        following = self._ids[first_known]
        older = dropwhile(lambda row: row.id != following, self._stored)
        role = role_of(self._messages[0])
        row = next((row for row in older if row.role == role and row.id not in self._ids.values()), None)
        if row is None:
            return
        seq = store.known(self._tx, self._thread.id, [row.id])[row.digest]
        (whole,) = store.load(self._tx, self._thread.id, {seq: 0})
        rest = text_of(self._messages[0]).strip()
        if row.id in self._erased or (rest and rest in text_of(whole.message)):
            self._messages[0] = whole.message
            self._ids[0] = row.id

    def _blank_erased_replies(self) -> None:
        """An erased reply may leave no trace of its text. So an unknown one is taken for it, in a turn that had one."""
        turns = self._erased.union(row.turn for row in self._stored if row.id in self._erased and row.turn)
        is_suspect = any(at < self._request for at in self._ids) or self._thread.closed  # in a turn that was cut off
        for at, message in enumerate(self._messages[: self._request]):
            if role_of(message) == "user":
                is_suspect = self._ids.get(at) in turns
            elif is_suspect and at not in self._ids and role_of(message) != "system":
                self._messages[at] = marker(message)

    def _name_new_messages(self) -> None:
        taken = set(self._known)
        for at, message in enumerate(self._messages):
            if at not in self._ids:
                self._ids[at] = next(id_ for repeat in count() if (id_ := _derive_id(message, repeat)) not in taken)
                taken.add(self._ids[at])


def find_originals(tx: Tx, branch: Branch, rows: Sequence[Mapping[str, Any]]) -> dict[str, str | None]:
    """For each of these new messages that was said before, its original's id. That is None if it must not return."""
    thread = branch.thread
    stored = tx.execute(_REQUESTS, {"thread": thread.id}).all()
    known: dict[str, str | None] = {}
    may_have_lost_hidden = False
    if not stored:  # The thread is new or was deleted, so only its facts and marks are left.
        scope = {"user": thread.user_id, "project": thread.project}
        known |= {row.text: None for row in tx.execute(_DELETED, scope)}
        known |= {row.text: row.revision for row in tx.execute(_CAPTURED_HERE, {**scope, "name": thread.name})}
        revocations = Revocations(thread.user_id, thread.project)
        read_hidden = hidden.ask(branch.db, tx, thread, revocations, {thread.name}, {thread.name})
        may_have_lost_hidden = bool(read_hidden().list_turns(thread.name))
    elif not _is_transcript(branch, rows, speech(decode(stored[-1].body))):
        return {}
    for id_, refs, body in stored:
        known.setdefault(speech(decode(body)), (refs or {}).get("repeats", [id_])[0])
    erased_turns = {
        turn for ids in batches(branch.erased) for (turn,) in tx.rows(_WITH_ERASED, {"thread": thread.id, "ids": ids})
    }
    erased_texts = {"~" + id_.rpartition("~")[2] for id_ in branch.erased}

    originals: dict[str, str | None] = {}
    for row in rows:
        message = decode(row["body"])
        if (text := speech(message)) in known:
            originals[row["id"]] = None if known[text] in erased_turns else known[text]
        elif may_have_lost_hidden or versioned_id("", message.content) in erased_texts:
            originals[row["id"]] = None
    return originals


def _is_transcript(branch: Branch, rows: Sequence[Mapping[str, Any]], previous_request: str) -> bool:
    """Whether new messages are a resent conversation, and not just several that the user wrote in a row.

    A conversation has replies among them. From a client that keeps no replies, it has the previous request.
    """
    since_first = dropwhile(lambda item: item.id not in branch.arrived, branch.items)
    has_reply = any(item.role == "assistant" for item in since_first)
    return has_reply or any(speech(decode(row["body"])) == previous_request for row in rows)


def _with_id(message: BaseMessage, id_: str | None) -> BaseMessage:
    return message if message.id == id_ else message.model_copy(update={"id": id_})
