"""Whether a change that the agent wants to make to the facts is the user's own wish, and not one that was planted."""

import re
from collections.abc import Iterator, Sequence

from langchain_core.messages import BaseMessage

from langgraph_memory.context.history.reader import MAX_QUERY_CHARS
from langgraph_memory.context.messages import Item
from langgraph_memory.graph.tools import wishes
from langgraph_memory.graph.tools.call import MemoryToolCall
from langgraph_memory.labelling import label_message
from langgraph_memory.masking import mask
from langgraph_memory.providers import speech
from langgraph_memory.search import keywords

# A model puts these around what the user said.
_FRAMING = frozenset(map(keywords.term, keywords.words("user users prefer like want says 用户 ユーザー")))
_CLAUSE_END = re.compile(r"[,;.!?\n，；。！？、]")
_MOST_MATCHES = 20


def quoted_message(call: MemoryToolCall, quote: str) -> Item | None:
    """The latest message of the user's on this branch that holds `quote`, whatever its case and punctuation."""
    session, wanted = call.session, _spelled(mask(quote))
    if not wanted:
        return None
    is_telling = bool(set(wanted.split()) - keywords.STOP_WORDS)

    def holds(item: Item) -> bool:
        said = _spelled(speech(item.message))
        return _is_users(call, item) and (wanted in said if is_telling else wanted == said)

    found = next(filter(holds, reversed(session.quotable(session.view.base, session.branch.chain.depth))), None)
    if found or not session.view.base:
        return found
    hits = (
        hit
        for scope in ("branch", "handoff")
        for hit in call.reader.search(
            wanted[:MAX_QUERY_CHARS], literal=False, scope=scope, limit=_MOST_MATCHES, cursor=None
        )
    )
    return next(filter(holds, session.transcript.find([hit.id for hit in hits]).values()), None)


def is_supported(call: MemoryToolCall, text: str, quote: str, said: Item) -> bool:
    """Whether `text` may pass for what the user said in this message.

    A model that has read only the user may put it in its own words. Once it has read a tool result or a file, that
    could have told it to quote any harmless phrase. Then the quote must be from a statement, or be a yes to a
    question. The text must agree with it on "not", half of its words must be the user's, and none of the others may
    come from what the model has read.
    """
    session, words = call.session, speech(said.message)
    outside = _outside(call, session.view.cut)
    if not (outside or session.view.cut):
        return True
    if wishes.AGREES.match(wishes.plain_words(words)) and len(keywords.words(words)) < 8:
        before = session.quotable(max(said.depth - 1, 0), said.depth)
        source = " ".join([*(speech(item.message) for item in before if item.role == "assistant"), words])
    else:
        source, quote = words, mask(quote)
        spans = label_message(words).sentences
        quoted = _overlapping([words[span.start : span.stop] for span in spans], quote)
        if not any(spans[at].may_tell for at in quoted) and not wishes.KEEPS.search(wishes.plain_words(words)):
            return False
        clauses = _CLAUSE_END.split(words)
        if _denies(text) != any(_denies(clauses[at]) for at in _overlapping(clauses, quote)):
            return False
    terms = keywords.content_terms(text) - _FRAMING
    unsaid = terms - keywords.content_terms(source)
    return len(unsaid) * 2 <= len(terms) and all(
        unsaid.isdisjoint(keywords.content_terms(_all_of(each))) for each in outside
    )


def may_forget(call: MemoryToolCall) -> bool:
    """Whether the user can have asked to forget. If the model has just read outside text, their words must say so."""
    branch = call.session.branch
    if not _outside(call, branch.turn_start):
        return True
    return bool(branch.request and wishes.FORGETS.search(wishes.plain_words(speech(branch.request.message))))


def _is_users(call: MemoryToolCall, item: Item) -> bool:
    """The "user" of an agent that another agent has called is that agent."""
    within = (item.refs or {}).get("within")
    return item.role == "user" and (not within or item.id in within) and call.turn.is_capturable(item)


def _outside(call: MemoryToolCall, start: int) -> list[BaseMessage]:
    """The messages in view, from this depth on, that hold text of neither the user nor the model."""
    return [
        item.message
        for item in call.session.transcript.live()
        if item.depth >= start
        and (
            item.role in ("tool", "application")
            or (item.role == "memory" and item.message.name in ("history_search", "history_read"))
            or _has_attachments(item.message)
            or item.depth in call.session.branch.position.data.get("added_at", ())
        )
    ]


def _has_attachments(message: BaseMessage) -> bool:
    """Whether a message holds a file, an image, or the results of a tool that the provider ran."""
    kinds = ("text", "reasoning", "tool_call", "invalid_tool_call")
    return not isinstance(message.content, str) and any(block["type"] not in kinds for block in message.content_blocks)


def _all_of(message: BaseMessage) -> str:
    """The text in blocks of any kind. An escaped line break, as in JSON, would join its letter to the next word."""
    return re.sub(r"\\+[nrt]", " ", str(message.content))


def _spelled(text: str) -> str:
    """The words of `text`, each between spaces. In a script without spaces, each character is a word."""
    words = [word for word in keywords.words(text) if len(word) != 2 or len(keywords.words(word)) == 1]
    return f" {' '.join(words)} " if words else ""


def _overlapping(parts: Sequence[str], quote: str) -> Iterator[int]:
    """The indexes of those consecutive parts of a text over which `quote` stretches."""
    spelled, wanted = [_spelled(part).rstrip() for part in parts], _spelled(quote)
    start, offset = ("".join(spelled) + " ").find(wanted), 0
    for at, part in enumerate(spelled):
        if part and offset < start + len(wanted) - 1 and start < offset + len(part):
            yield at
        offset += len(part)


def _denies(text: str) -> bool:
    return bool(wishes.DENIES.search(wishes.plain_words(text)))
