"""What a prompt takes from outside memory: the system messages, and outer middleware's changes to the others."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, SystemMessage

from langgraph_memory.context.history.branch import Branch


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
    if len(held) == len(wanted) and all(mine is theirs for mine, theirs in zip(held, wanted, strict=True)):
        return {}
    originals = {item.depth: message for item, message in zip(branch.lead + branch.items, held, strict=True)}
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
