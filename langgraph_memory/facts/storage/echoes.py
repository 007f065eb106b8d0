"""Replies that repeat what the user said in an earlier turn. They are revoked with that turn."""

import time
from collections.abc import Iterable

from langchain_core.messages import BaseMessage
from sqlalchemy import bindparam, select

from langgraph_memory.db import Tx, threads
from langgraph_memory.db.revocations import Mark, Revocations
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.history import messages
from langgraph_memory.labelling import label_message
from langgraph_memory.providers import speech
from langgraph_memory.search import keywords
from langgraph_memory.search.values import find_values, repeats_value

_M = messages.c
_SAID = select(_M.seq, _M.body).where(_M.thread == bindparam("thread"), _M.id == bindparam("turn"), _M.role == "user")
_LATER = select(_M.id, _M.role, _M.turn, _M.body).where(
    _M.thread == bindparam("thread"),
    _M.seq > bindparam("after"),
    _M.role.in_(["user", "assistant"]),
    _M.origin.is_(None),
    _M.turn != bindparam("turn"),
)


def revoke(tx: Tx, revocations: Revocations, name: str, turn: str) -> list[str]:
    """Revoke each later reply in a thread that has half the words of a statement made in this turn.

    One that has only a value from it is hidden from other threads. Returns the ids of both kinds.
    """
    thread = threads.find(tx, name)
    if thread is None or (thread.user_id, thread.project) != (revocations.user, revocations.project):
        return []
    said = tx.execute(_SAID, {"thread": thread.id, "turn": turn}).all()
    statements = [statement for row in said for statement in _list_statements(speech(decode(row.body)))]
    stated = list(filter(None, map(keywords.telling_terms, statements)))
    if not stated:
        return []
    values = find_values("\n".join(statements))
    later = tx.execute(_LATER, {"thread": thread.id, "turn": turn, "after": min(row.seq for row in said)}).all()
    requests = {row.id: speech(decode(row.body)) for row in later if row.role == "user"}
    ids = []
    for row in (row for row in later if row.role == "assistant"):
        reply = _with_arguments(decode(row.body))
        terms = keywords.telling_terms(reply)
        if any(len(words & terms) * 2 >= len(words) for words in stated):
            revocations.add(tx, name, row.id, time.time())
            ids.append(row.id)
        elif repeats_value(values, reply, requests.get(row.turn, "")):
            revocations.add_mark(tx, Mark.HIDDEN, name, row.id)
            ids.append(row.id)
    return ids


def _with_arguments(reply: BaseMessage) -> str:
    return " ".join([speech(reply), *(str(call["args"]) for call in getattr(reply, "tool_calls", ()))])


def _list_statements(text: str) -> Iterable[str]:
    sentences = label_message(text).sentences
    return (text[sentence.start : sentence.stop] for sentence in sentences if sentence.may_tell)
