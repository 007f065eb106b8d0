"""Keeping an imported conversation as a thread's history, so that its replies can be recalled and searched.

A message's *origin* is the source that it was imported as, and its *turn* is the revision for its conversation.
Revoking or erasing either then reaches these messages just as it reaches the facts that came from them.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from langchain_core.messages import AIMessage, HumanMessage

from langgraph_memory.context.history import additions, positions, store
from langgraph_memory.context.messages import Item, Refs, digest_of, mask_conversation, role_of
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.erasure.origins import IMPORTED
from langgraph_memory.facts import Fact, Source
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.turns import user_turns
from langgraph_memory.ids import digest
from langgraph_memory.providers import speech
from langgraph_memory.recall.replies import prepare
from langgraph_memory.search import replies
from langgraph_memory.search.values import find_values, repeats_value
from langgraph_memory.transcripts import Conversation

Scope = tuple[str, str, str | None]


def keep(
    db: Database,
    scope: Scope,
    conversation: Conversation,
    source: Source,
    turns: Mapping[str, Sequence[Fact]],
    private: Collection[str | None],
    is_new: bool,
) -> int:
    """Append a conversation's new messages to its thread, and count the replies among them.

    Args:
        turns: The facts of each user message, by its id. The turn of a message that is not among them is left out.
        private: The ids of those that were off the record. Any later reply may paraphrase them, and is left out too.
        is_new: This import stored new facts. Only then does a conversation whose thread was erased get a new thread.
    """
    user, project, agent = scope
    masked = mask_conversation(list(_items(conversation, source, turns, private)))
    items = [replace(item, digest=digest_of(item.message)) for item in masked]
    if not any(item.role == "assistant" for item in items):
        return 0
    opening = conversation.id or next(each.id for each in conversation.messages if role_of(each) == "user")
    terms = {item.digest: prepare(item.message.text) for item in items if item.role == "assistant"}

    def work(tx: Tx) -> int:
        opened = (threads.acquire(tx, IMPORTED + digest(*scope, opening, number)) for number in count())
        if (thread := next(each for each in opened if not (each.closed and is_new))).closed:
            return 0
        thread = threads.claim(tx, thread, user, project)
        erased = threads.erased_ids(tx, thread)
        new = [item for item in _find_new(tx, thread.id, items) if item.id not in erased]
        position = positions.main(tx, thread.id) or positions.AgentPosition(thread.id, agent or "default", "")
        head = additions.append(tx, thread.id, position.head, new)
        position.data |= {"head": head.plain(), "own_facts": agent is not None, "captures": True}
        position.save(tx)
        answers = [item for item in new if item.role == "assistant"]
        seqs = store.known(tx, thread.id, [item.id for item in answers])
        telling = {(thread.id, seqs[item.digest]): found for item in answers if (found := terms[item.digest])}
        acquired = ScopeTx.acquire(tx, ScopeKey(*scope))
        replies.ask_to_add(tx, acquired.address.key)(acquired.id, telling)
        return len(answers)

    return db.write(work)


def _find_new(tx: Tx, thread: int, items: Sequence[Item]) -> list[Item]:
    """The messages that are not stored yet, and any reply that was still being written at the last import.

    A stored message whose words are now read differently is not stored a second time.
    """
    ids = [item.id for item in items]
    seqs = store.latest_seqs(tx, thread, ids)
    known = store.known(tx, thread, ids)
    changed = [item for item in items if item.id in seqs and item.digest not in known]
    stored = store.load(tx, thread, {seqs[item.id]: 0 for item in changed})
    texts = {item.id: item.message.text for item in stored}
    grown = {item.id for item in changed if item.message.text.startswith(texts[item.id] + "\n")}
    return [item for item in items if item.id not in seqs or item.id in grown]


def _items(
    conversation: Conversation, source: Source, turns: Mapping[str, Sequence[Fact]], private: Collection[str | None]
) -> Iterator[Item]:
    """What the user and the assistant said, with attached text. Tool calls, results and reasoning are left out."""
    typed = {each.id: None for each in conversation.messages if role_of(each) == "user" and user_turns([each])}
    facts: Sequence[Fact] | None = None
    withheld: set[int] = set()  # the values of the turns that are left out
    request = ""
    follows_private = False
    # A message that is only an attachment has no facts of its own. It is kept or left out with the typed message
    # before it, or with the first typed message if none comes before it.
    is_kept = next(iter(typed), None) in turns
    for recorded, time in zip(conversation.messages, conversation.times, strict=True):
        role, text, id_ = role_of(recorded), speech(recorded), str(recorded.id)
        if role not in ("user", "assistant") or not text.strip():
            continue
        if role == "user":
            is_kept = id_ in turns if id_ in typed else is_kept
            facts = turns.get(id_, ()) if is_kept else None
            request = text
            follows_private |= id_ in private
            withheld |= set() if is_kept else find_values(text)
        if facts is None or (follows_private and role == "assistant") or repeats_value(withheld, text, request):
            continue
        message = (HumanMessage if role == "user" else AIMessage)(text, id=id_, name=recorded.name)
        # A reply may repeat what the user said, so it is withdrawn with those facts.
        refs = Refs(facts=[dict(fact.receipt) for fact in facts]) if facts and role == "assistant" else None
        at = time.timestamp() if time else None
        yield Item(0, message, id_, digest_of(message), role, source.revision, source.id, refs, at)
