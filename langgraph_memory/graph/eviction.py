"""Taking summarised messages out of state."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langgraph_memory import compat
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.messages import identified
from langgraph_memory.errors import InvalidInputError


def check_channel(config: RunnableConfig, key: str) -> None:
    """Refuse a reducer that does not know removals: `operator.add` would append them as blank messages."""
    if (channel := compat.channel(config, key)) is None:
        return
    probe = channel.from_checkpoint([HumanMessage("", id="probe")])
    probe.update([[RemoveMessage("probe")]])
    if probe.get():
        raise InvalidInputError(
            "cannot_evict", f"The reducer of {key!r} does not remove messages. Use add_messages, or leave evict off."
        )


def removals(branch: Branch, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The update that removes from `messages`, the state's, those that summaries stand for."""
    start = len(branch.lead)
    stop = start + branch.view.cut - branch.view.base
    leaving = [message.id for message in messages[start:stop]]
    if all(leaving):
        return [RemoveMessage(str(id_)) for id_ in leaving]
    # Written back with no id, a message would be given a random one, and history would take it for a new message.
    lead = [identified(message, at) for at, message in enumerate(messages[:start])]
    staying = [identified(message, depth) for depth, message in enumerate(messages[stop:], branch.view.cut)]
    return [RemoveMessage(REMOVE_ALL_MESSAGES), *lead, *staying]
