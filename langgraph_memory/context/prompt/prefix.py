"""Noticing that a prompt no longer extends the one that an earlier reply answered.

Some of a reply is valid only while everything before it stays the same: Claude's thinking, and the response id from
which OpenAI continues a conversation that it stores. History records a digest of the prompt with each reply. Where the
digest of the messages now before a reply is another, or none was recorded, those parts are left out. So a rewrite of
any cause is handled alike, be it ours or the application's.
"""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_memory.context.history import store
from langgraph_memory.context.messages import digest_of
from langgraph_memory.context.prompt.layout import Layout
from langgraph_memory.context.session import Session
from langgraph_memory.providers import can_be_chained, is_bound, unbound

_STAMP = "memory_answered"


def stamp(replies: Sequence[BaseMessage], prompt: int) -> None:
    """Note on a fresh reply the digests of its prompt and of itself.

    History records them too, but only at the next step. By then outer middleware may have edited the reply, or an
    agent that runs in parallel under the same name may have recorded a prompt of its own.
    """
    for reply in filter(_is_bound, replies):
        reply.response_metadata = {**reply.response_metadata, _STAMP: f"{prompt} {digest_of(reply)}"}


def sealed(session: Session, layout: Layout) -> tuple[Layout, int]:
    """The layout without what a rewrite has spoiled, and the digest to record with its reply."""
    branch, counter, sent, parts = session.branch, session.counter, list(layout.sent), dict(layout.parts)
    bound = {at: shown.message for at, shown in enumerate(sent) if _is_bound(shown.message)}
    ids = [reply.id for reply in bound.values() if reply.id and _STAMP not in reply.response_metadata]
    recorded = branch.db.read(lambda tx: store.prefixes(tx, branch.thread.id, ids)) if ids else {}
    lead = [counter.fingerprint(item.message, item.digest) for item in branch.lead]
    running = blake2b(repr([session.frame.digest, lead]).encode(), digest_size=8)

    def so_far() -> int:
        return int.from_bytes(running.digest(), signed=True)

    def is_spoiled(reply: AIMessage, digest: int | None) -> bool:
        written = recorded.get((reply.id or "", so_far()))
        prompt, _, original = str(reply.response_metadata.get(_STAMP)).partition(" ")
        if prompt == str(so_far()):
            written = int(original)
        # OpenAI would read its own copy of the reply, so one that was since edited, clipped or stubbed is spoiled too.
        return written is None or (can_be_chained(reply) and written != digest)

    for at, shown in enumerate(sent):
        reply = shown.message
        if at in bound and isinstance(reply, AIMessage) and is_spoiled(reply, shown.digest):
            reply = unbound(reply)
            sent[at] = replace(shown, message=reply, tokens=counter.message(reply), digest=None)
            parts["messages"] += sent[at].tokens - shown.tokens
        running.update(counter.fingerprint(reply, sent[at].digest).to_bytes(8, signed=True))
    return Layout(sent, layout.live, parts), so_far()


def _is_bound(message: BaseMessage) -> bool:
    is_bare = isinstance(message.content, str) and not (message.response_metadata or message.additional_kwargs)
    return not is_bare and isinstance(message, AIMessage) and is_bound(message)
