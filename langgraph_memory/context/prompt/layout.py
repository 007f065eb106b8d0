"""Laying out a prompt from a session, and measuring its parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_memory.context.messages import Item, calls_of, digest_of, role_of
from langgraph_memory.context.prompt import blocks
from langgraph_memory.context.prompt.render import Renderer, Shown
from langgraph_memory.context.session import Session
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.tokens import MESSAGE_OVERHEAD


@dataclass(frozen=True, slots=True)
class Layout:
    """A prompt without its system messages. `parts` are tokens by our own count, with the system prompt and tools."""

    messages: list[BaseMessage]
    parts: dict[str, int]
    live: list[Shown]
    receipts: list[dict[str, Any]]

    @property
    def tokens(self) -> int:
        return sum(self.parts.values())

    @property
    def visible(self) -> dict[str, Item]:
        """The messages whose text is all there, by id."""
        return _visible(self.live)


def _visible(live: list[Shown]) -> dict[str, Item]:
    return {shown.whole.id: shown.whole for shown in live if shown.whole}


def lay_out(session: Session) -> Layout:
    view, counter = session.view, session.counter
    live = Renderer(view, session.settings.compaction, counter, session.limits.message).render(list(_unfolded(session)))
    facts = session.facts.current(view.receipts) if session.facts and view.receipts else []
    found = session.transcript.find([id_ for id_, _ in view.passages])
    progress = session.summaries.progress()
    texts = {
        "summaries": blocks.summaries_block(session.summaries.shown()),
        "notes": blocks.notes_block(session, _visible(live)),
        "recalled": blocks.recalled_block(
            [blocks.fact_line(fact) for fact in facts if fact],
            [blocks.passage_line(found[id_], offset) for id_, offset in view.passages if id_ in found],
        ),
        "progress": blocks.progress_block(progress) if progress else "",
    }
    parts = {
        "system": session.system_tokens,
        "tools": session.frame.tools,
        "messages": sum(shown.tokens for shown in live),
    }
    parts |= {name: counter.text(text) + MESSAGE_OVERHEAD if text else 0 for name, text in texts.items()}

    messages = [shown.message for shown in live]
    depths = [shown.depth for shown in live]
    if progress:
        at = next((at for at, depth in enumerate(depths) if depth >= progress.stop), len(depths))
        messages.insert(at, HumanMessage(texts["progress"]))
        depths.insert(at, -1)
    if supplied := "\n".join(filter(None, (texts["notes"], texts["recalled"]))):
        supplied = f"{blocks.PREAMBLE}\n{supplied}"
        parts["notes" if texts["notes"] else "recalled"] += counter.text(blocks.PREAMBLE)
        turn = session.branch.turn_start
        at = next((at for at, depth in enumerate(depths) if depth == turn and role_of(messages[at]) == "user"), -1)
        if at < 0:
            messages.insert(0, HumanMessage(supplied))
        else:
            messages[at] = _prefixed(messages[at], supplied)
    if texts["summaries"]:
        messages.insert(0, HumanMessage(texts["summaries"]))
    elif messages and (calls_of(messages[0]) or (view.cut and role_of(messages[0]) != "user")):
        messages.insert(0, HumanMessage("[Start of conversation]"))  # Gemini wants a user's turn before any call
        parts["messages"] += counter.message(messages[0])
    return Layout(messages, parts, live, [receipt for receipt, fact in zip(view.receipts, facts, strict=False) if fact])


def _unfolded(session: Session) -> Iterator[Item]:
    """The live items that no progress note stands for, as outer middleware left them."""
    progress = session.summaries.progress()
    for item in session.transcript.live():
        if progress and progress.start <= item.depth < progress.stop and item.role != "user":
            continue
        if item.depth not in session.overlay or _is_masked(session, item):
            yield item
            continue
        for message in session.overlay[item.depth]:
            yield replace(item, message=message, digest=digest_of(message), role=role_of(message))


def _is_masked(session: Session, item: Item) -> bool:
    return item.id in session.branch.erased or item is not session.branch.items[item.depth - session.view.base]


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
