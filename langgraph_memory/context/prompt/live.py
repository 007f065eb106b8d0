"""The thread's own messages in a prompt: those that no summary stands for, as outer middleware left them."""

from collections.abc import Iterator
from dataclasses import replace

from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.messages import Item, digest_of, role_of
from langgraph_memory.context.prompt.render import Renderer, Shown
from langgraph_memory.context.session import Session
from langgraph_memory.providers import stays_system


def visible_in(live: list[Shown]) -> dict[str, Item]:
    """The messages whose text is all there, by id."""
    return {shown.whole.id: shown.whole for shown in live if shown.whole}


def live_messages(session: Session) -> list[Shown]:
    """The messages that no summary stands for, shrunk as the view says."""
    view, limit = session.view, session.limits.message
    key = ("live", view.cut, view.stubbed, view.hidden, view.progress, repr(view.clips or limit))
    if key not in session.loaded:
        renderer = Renderer(
            view, session.settings.compaction, session.counter, limit, "history_read" in session.settings.tools
        )
        session.loaded[key] = renderer.render(_with_added_tools(session, _unfolded(session)))
    live: list[Shown] = session.loaded[key]
    return live


def _unfolded(session: Session) -> list[Item]:
    """The live items that no progress note stands for, as outer middleware left them."""
    progress = session.summaries.progress()
    items = session.transcript.live()
    if progress:
        items = [item for item in items if item.role == "user" or not progress.start <= item.depth < progress.stop]
    return [each for item in items for each in _overlaid(session, item)] if session.overlay else items


def _overlaid(session: Session, item: Item) -> Iterator[Item]:
    if item.depth not in session.overlay or _is_masked(session, item):
        yield item
        return
    for message in session.overlay[item.depth]:
        yield replace(item, message=message, digest=digest_of(message), role=role_of(message))


def adding_tools(branch: Branch, stop: int) -> list[int]:
    """The depths of the system messages in state, before `stop`, that add tools."""
    return [item.depth for item in branch.items.system() if item.depth < stop and stays_system(item.message)]


def _with_added_tools(session: Session, items: list[Item]) -> list[Item]:
    """A system message that adds tools outlasts its turn's compaction, since the model would lose those tools."""
    if not (session.view.cut or session.view.progress):
        return items
    branch, evicted = session.branch, [at for at in session.view.added_tools if at < session.view.base]
    gone = [item for at in evicted for item in branch.span(at, at + 1)]
    if session.overlay:
        gone += [item for item in branch.items if item.role == "system" or item.depth in session.overlay]
    else:
        gone += branch.items.system()
    if not gone:
        return items
    depths = {item.depth for item in items}
    carried = [
        each
        for item in gone
        if item.depth not in depths
        for each in _overlaid(session, item)
        if each.role == "system" and stays_system(each.message)
    ]
    at = next((at for at, item in enumerate(items) if item.role == "assistant"), len(items))
    depth = items[max(at - 1, 0)].depth if items else session.view.cut
    return [*items[:at], *(replace(item, depth=depth) for item in carried), *items[at:]]


def _is_masked(session: Session, item: Item) -> bool:
    return item.id in session.branch.erased or item is not session.branch.items[item.depth - session.view.base]
