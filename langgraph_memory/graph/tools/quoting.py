"""Whether a fact that the agent wants to save is the user's own say, and not something that a tool result planted."""

from collections.abc import Sequence

from langgraph_memory import compat
from langgraph_memory.context.history.reader import MAX_QUERY_CHARS
from langgraph_memory.context.messages import Item
from langgraph_memory.db import keywords
from langgraph_memory.graph.tools.call import Call
from langgraph_memory.providers import speech

_NOT_SAID = frozenset(map(keywords.term, ["user", "users"]))  # a model's own word for the person
_MOST_MATCHES = 20


def quoted_message(call: Call, quote: str) -> Item | None:
    """The latest message of the user's on this branch that holds `quote`, whatever its case and punctuation."""
    session, words = call.session, keywords.words(quote)
    if not words or compat.is_sub_agent(call.turn.config):
        return None
    wanted, is_telling = f" {' '.join(words)} ", bool(set(words) - keywords.STOP_WORDS)

    def holds(item: Item) -> bool:
        said = f" {' '.join(keywords.words(speech(item.message)))} "
        return _is_users(call, item) and (wanted in said if is_telling else wanted == said)

    found = next(filter(holds, reversed(session.quotable(session.view.base, session.branch.chain.depth))), None)
    if found or not session.view.base:
        return found
    query = " ".join(words)[:MAX_QUERY_CHARS]
    scopes = ("branch", "handoff")
    hits = (
        hit
        for scope in scopes
        for hit in call.reader.search(query, literal=False, scope=scope, limit=_MOST_MATCHES, cursor=None)
    )
    return next(filter(holds, session.transcript.find([hit.id for hit in hits]).values()), None)


def _is_users(call: Call, item: Item) -> bool:
    """The "user" of an agent that another agent has called is that agent."""
    within = (item.refs or {}).get("within")
    return item.role == "user" and (not within or item.id in within) and call.turn.options.captures(item.message)


def is_supported(call: Call, text: str, said: Item) -> bool:
    """Whether `text` may pass for what the user said in this message.

    A model that has read only the user may put it in its own words. Once it has read a tool result or a file, that
    could have told it to quote any harmless phrase. Then half of the words must be the user's, or those of the
    question that they answered, and none of the others may come from such a result.
    """
    session = call.session
    live = session.transcript.live()
    outside = [item for item in live if item.role in ("tool", "application") or _is_read(item)]
    if not (outside or session.view.cut or any(map(_has_attachments, live))):
        return True
    question = session.quotable(max(said.depth - 1, 0), said.depth)
    asked = [item for item in question if item.role == "assistant" and "?" in speech(item.message)]
    terms = set(keywords.query_terms(text)) - _NOT_SAID
    unsaid = terms - _terms([said, *(asked if len(keywords.words(speech(said.message))) < 8 else ())])
    return len(unsaid) * 2 <= len(terms) and unsaid.isdisjoint(_terms(outside))


def _is_read(item: Item) -> bool:
    return item.role == "memory" and item.message.name in ("history_search", "history_read")


def _has_attachments(item: Item) -> bool:
    """Whether a message holds a file, an image, or the results of a tool that the provider ran."""
    kinds = ("text", "reasoning", "tool_call", "invalid_tool_call")
    return not isinstance(item.message.content, str) and any(
        block["type"] not in kinds for block in item.message.content_blocks
    )


def _terms(items: Sequence[Item]) -> set[int]:
    return {keywords.term(word) for item in items for word in set(keywords.words(speech(item.message)))}
