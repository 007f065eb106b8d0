"""What a prompt takes from outside memory: the system messages, and outer middleware's changes to the others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from operator import is_

from langchain_core.messages import BaseMessage, SystemMessage

from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.messages import NOT_SENT, Item, role_of, text_of
from langgraph_memory.context.session import Session
from langgraph_memory.erasure_filter import marker


def one_system_message(system: Sequence[BaseMessage], branch: Branch) -> list[BaseMessage]:
    """The system prompt and the state's opening system messages as one, since some providers take no more."""
    messages = [*system, *(item.message for item in branch.lead)]
    if len(messages) <= 1 and all(isinstance(message, SystemMessage) for message in messages):
        return messages
    contents = [message.content for message in messages]
    if all(isinstance(content, str) for content in contents):
        return [SystemMessage("\n\n".join(map(str, contents)))]
    return [
        SystemMessage(
            [
                block
                for each in contents
                for block in ([{"type": "text", "text": each}] if isinstance(each, str) else each)
            ]
        )
    ]


def overlay_of(
    branch: Branch, held: Sequence[BaseMessage], wanted: Sequence[BaseMessage]
) -> dict[int, list[BaseMessage]]:
    """How outer middleware turned the state's messages, `held`, into `wanted`: what now stands at each depth."""
    if len(held) == len(wanted) and all(map(is_, held, wanted)):
        return {}
    originals = {item.depth: message for item, message in zip([*branch.lead, *branch.items], held, strict=True)}
    depths = {message.id or id(message): depth for depth, message in originals.items()}
    first = max(branch.view.base, branch.view.cut)
    overlay: dict[int, list[BaseMessage]] = {item.depth: [] for item in branch.items}
    at = first
    for message in wanted:
        depth = depths.get(message.id or id(message))
        if depth is None or depth >= 0:
            at = max(at, first) if depth is None else depth
            overlay.setdefault(at, []).append(message)
    return {depth: messages for depth, messages in overlay.items() if messages != [originals.get(depth)]}


def reworded(session: Session) -> list[Item]:
    """The messages about to be sent for the first time whose text outer middleware has changed, in their new form.

    A message of the user's that it left out altogether counts as refused.
    """
    branch, sent = session.branch, session.branch.position.data.get("sent")
    start = sent["depth"] if sent and branch.chain.holds(sent["branch"], sent["depth"] - 1) else 0
    found = []
    for item in (item for item in branch.items if item.depth >= start and item.depth in session.overlay):
        shown = session.as_shown(item)
        if shown is item and item.role == "user":  # left out, or replaced by a message with another id
            others = (each for each in session.overlay[item.depth] if role_of(each) == "user")
            shown = replace(item, message=next(others, None) or marker(item.message, NOT_SENT))
        if item.id not in branch.erased and text_of(shown.message) != text_of(item.message):
            found.append(replace(shown, message=shown.message.model_copy(update={"id": item.id})))
    return found


def refused(branch: Branch) -> list[Item]:
    """At the end of a run, stand-ins for the user's new messages if a guard kept them from every model call."""
    request = branch.request
    if request is None or not branch.is_new_turn or request.id == branch.view.asked:
        return []
    earlier = (branch.items[at] for at in range(request.depth - branch.view.base, -1, -1))
    new = takewhile(lambda item: item.role != "assistant" and item.id != branch.view.asked, earlier)
    return [replace(item, message=marker(item.message, NOT_SENT)) for item in new if item.role == "user"]
