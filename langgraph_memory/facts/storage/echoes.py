"""Replies that repeat what the user said in an earlier turn. They are revoked with that turn."""

import time
from collections.abc import Iterable

from langchain_core.messages import BaseMessage
from sqlalchemy import bindparam, select

from langgraph_memory.db import Tx, threads
from langgraph_memory.db.revocations import Revocations
from langgraph_memory.db.schema.bodies import decode
from langgraph_memory.db.schema.history import messages
from langgraph_memory.labelling import label_message
from langgraph_memory.providers import speech
from langgraph_memory.search import keywords

_M = messages.c
_SAID = select(_M.seq, _M.body).where(_M.thread == bindparam("thread"), _M.id == bindparam("turn"), _M.role == "user")
_LATER = select(_M.id, _M.body).where(
    _M.thread == bindparam("thread"),
    _M.seq > bindparam("after"),
    _M.role == "assistant",
    _M.origin.is_(None),
    _M.turn != bindparam("turn"),
)


def revoke(tx: Tx, revocations: Revocations, name: str, turn: str) -> list[str]:
    """Revoke each later reply in a thread that has half the words of a statement made in this turn. Give their ids."""
    thread = threads.find(tx, name)
    if thread is None or (thread.user_id, thread.project) != (revocations.user, revocations.project):
        return []
    said = tx.execute(_SAID, {"thread": thread.id, "turn": turn}).all()
    stated = [terms for row in said for terms in _statements(speech(decode(row.body))) if terms]
    if not stated:
        return []
    later = tx.execute(_LATER, {"thread": thread.id, "turn": turn, "after": min(row.seq for row in said)}).all()
    replies = ((row.id, _terms(_with_arguments(decode(row.body)))) for row in later)
    ids = [id_ for id_, terms in replies if any(len(each & terms) * 2 >= len(each) for each in stated)]
    for id_ in ids:
        revocations.add(tx, name, id_, time.time())
    return ids


def _with_arguments(reply: BaseMessage) -> str:
    return " ".join([speech(reply), *(str(call["args"]) for call in getattr(reply, "tool_calls", ()))])


def _statements(text: str) -> Iterable[set[int]]:
    sentences = label_message(text).sentences
    return (_terms(text[sentence.start : sentence.stop]) for sentence in sentences if sentence.may_tell)


def _terms(text: str) -> set[int]:
    return keywords.telling_terms(text)
