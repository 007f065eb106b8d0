"""Handing the user's messages to the facts journal at the end of a turn."""

from langgraph_memory.errors import AgentMemoryError, StorageError, describe
from langgraph_memory.events import MemoryEvent, emit
from langgraph_memory.facts import Fact, Source
from langgraph_memory.graph.turn import Turn
from langgraph_memory.ids import digest
from langgraph_memory.providers import speech
from langgraph_memory.redaction import ERASED

_LONGEST_CATCH_UP = 10


def capture(turn: Turn) -> list[Fact]:
    """Remember each user message that has not been, including those of turns that ended without a capture."""
    session, options = turn.session, turn.options
    # deepagents hands its middleware down to some sub-agents, whose "user" is the main agent.
    is_sub_agent = turn.config["configurable"].get("ls_agent_type") == "subagent"
    if turn.facts is None or not options.capture or is_sub_agent:
        return []
    facts: list[Fact] = []
    items = session.transcript.span(session.view.captured, session.branch.chain.depth)
    # Two model calls for each turn of an imported thread would hold up this reply for minutes.
    is_backlog = turn.parts.model is not None and sum(item.role == "user" for item in items) > _LONGEST_CATCH_UP
    for item in items:
        is_users = item.role == "user" and "lc_source" not in item.message.additional_kwargs  # not another's summary
        is_gone = item.id in session.branch.erased or item.depth in session.validity.masked
        if is_users and not is_gone and speech(item.message).strip() not in ("", ERASED):
            origin = session.transcript.origin(item.depth)
            try:
                facts += turn.facts.remember(
                    [item.message],
                    key="capture:" + digest(origin, item.id, item.digest),
                    source=Source(origin, item.id),
                    review=options.review,
                    background=is_backlog or options.capture == "background",
                )
            except AgentMemoryError as error:
                if error.code != "source_revoked":
                    emit(MemoryEvent("fallback", "capture", detail=f"{describe(error)}: it will be tried again"))
                if isinstance(error, StorageError):  # the journal may not have it, so the next turn must bring it again
                    return facts
        session.view.captured = item.depth + 1
    return facts
