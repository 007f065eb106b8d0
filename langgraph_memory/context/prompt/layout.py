"""Laying out a prompt from a session, and measuring its parts."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from itertools import takewhile

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from langgraph_memory.context.messages import calls_of, role_of
from langgraph_memory.context.prompt import blocks, days, lines, note_lines
from langgraph_memory.context.prompt.live import live_messages
from langgraph_memory.context.prompt.render import Shown
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import Supply
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.tokens import MESSAGE_OVERHEAD


@dataclass(frozen=True, slots=True)
class Layout:
    """A prompt without its opening system messages.

    Attributes:
        sent: Every message of the prompt.
        live: Those that come from the thread's own messages, without the blocks that memory adds.
        parts: Tokens by our own count, with those of the system prompt and the tools.
    """

    sent: list[Shown]
    live: list[Shown]
    parts: dict[str, int]

    @property
    def messages(self) -> list[BaseMessage]:
        return [shown.message for shown in self.sent]

    @property
    def tokens(self) -> int:
        return sum(self.parts.values())


def lay_out(session: Session) -> Layout:
    counter, live = session.counter, live_messages(session)
    parts = {
        "system": session.system_tokens,
        "tools": session.frame.tools,
        "messages": sum(each.tokens for each in live),
    }
    parts |= dict.fromkeys(("summaries", "profile", "notes", "recalled", "progress"), 0)
    sent = list(live)

    def insert(at: int, depth: int, text: str, part: str | None = None) -> None:
        sent.insert(at, Shown(depth, HumanMessage(text), counter.text(text) + MESSAGE_OVERHEAD))
        if part:
            parts[part] += sent[at].tokens

    def index_after(depth: int) -> int:
        return bisect_right(sent, depth, key=lambda shown: shown.depth)

    if progress := session.summaries.progress():
        insert(
            index_after(progress.stop - 1),
            progress.stop - 1,
            blocks.progress_block(progress, session.settings.tools),
            "progress",
        )
    today = 0
    for supply in session.view.supplies:
        texts = _texts(session, supply)
        if supply.get("today", today) != today:
            today = supply["today"]
            part = next(iter(texts), "recalled")
            texts[part] = "\n".join(filter(None, (days.write_today(today), texts.get(part))))
        if not texts:
            continue
        text, depth = "\n".join([lines.PREAMBLE, *texts.values()]), supply["at"]
        for name, block in texts.items():
            parts[name] += counter.text(block)
        parts[next(iter(texts))] += counter.text(lines.PREAMBLE) + MESSAGE_OVERHEAD
        at = None if supply.get("after") else _request_at(session, sent, depth)
        if at is not None:
            sent[at] = replace(sent[at], message=_prefixed(sent[at].message, text), digest=None)
            continue
        at = index_after(depth if supply.get("after") else depth - 1)
        while at and isinstance(sent[at - 1].message, SystemMessage):  # it has to come just before the reply
            at -= 1
        insert(at, depth, text)
    if summaries := blocks.summaries_block(session.summaries.shown()):
        insert(0, -1, summaries, "summaries")
    elif sent and (calls_of(first := sent[0].message) or (session.view.cut and role_of(first) == "assistant")):
        insert(0, -1, "[Start of conversation]", "messages")  # Gemini wants a user's turn before any call
    return Layout(sent, live, parts)


def _texts(session: Session, supply: Supply) -> dict[str, str]:
    texts = {
        "profile": lines.profile_block(session, supply),
        "notes": note_lines.block(session, supply),
        "recalled": lines.recalled_block(session, supply),
    }
    return {name: text for name, text in texts.items() if text}


def _request_at(session: Session, sent: list[Shown], depth: int) -> int | None:
    """Where the user's message of this depth stands. Outer middleware may have put others beside it, or left it out."""
    first = bisect_left(sent, depth, key=lambda shown: shown.depth)
    beside = takewhile(lambda at: sent[at].depth == depth, range(first, len(sent)))
    users = [at for at in beside if role_of(sent[at].message) == "user"]
    ids = [item.id for item in session.branch.span(depth, depth + 1)] if users[1:] else []
    return next((at for at in users if sent[at].message.id in ids), users[0] if users else None)


def _prefixed(message: BaseMessage, text: str) -> BaseMessage:
    content = message.content
    joined = f"{text}\n\n{content}" if isinstance(content, str) else [{"type": "text", "text": text}, *content]
    return message.model_copy(update={"content": joined})


def real_parts(session: Session, layout: Layout) -> dict[str, int]:
    """The parts as the provider would count them. What it counts and we cannot see is most likely tool schemas."""
    calibration = session.branch.calibration
    parts = {name: round(tokens * calibration.scale) for name, tokens in layout.parts.items()}
    return parts | {"tools": parts["tools"] + calibration.extra}


def check_fits(session: Session, layout: Layout) -> None:
    if layout.tokens > session.limits.usable:
        sizes = ", ".join(f"{name} {tokens:,}" for name, tokens in real_parts(session, layout).items() if tokens)
        usable = session.branch.calibration.real(session.limits.usable)
        raise InvalidInputError(
            "context_too_large",
            f"What must stay in the prompt does not fit {usable:,} tokens (a window of {session.frame.window:,} less "
            f"the reserve): {sizes}. Use a larger window or a smaller reserve, or shorten the largest part.",
        )
