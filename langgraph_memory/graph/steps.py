"""What nodes and middleware do to a session: recall, compact, build the prompt, capture."""

from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage

from langgraph_memory.context import background_notes
from langgraph_memory.context.compaction import run as compaction
from langgraph_memory.context.compaction.run import Compaction
from langgraph_memory.context.messages import speech
from langgraph_memory.context.prompt import recall
from langgraph_memory.context.prompt.layout import Layout, lay_out
from langgraph_memory.errors import AgentMemoryError, StorageError, describe
from langgraph_memory.events import MemoryEvent, emit
from langgraph_memory.facts import Fact, Source
from langgraph_memory.graph import subgraph
from langgraph_memory.graph.binding import Binding, Step
from langgraph_memory.ids import digest
from langgraph_memory.memory import parts_of
from langgraph_memory.redaction import ERASED

_PREPARE_FROM = 7 / 8
_LONGEST_CATCH_UP = 10


def supply(binding: Binding, step: Step) -> None:
    """Take up prepared note edits and, once a turn, choose what to recall."""
    if binding.options.notes.background:
        background_notes.apply(step.session)
    if not step.session.view.recalled:
        _recall(binding, step)


def _recall(binding: Binding, step: Step) -> None:
    session, k = step.session, binding.options.recall.k
    hits: Any = []
    if step.facts and k and (query := recall.query(session)) and query != ERASED:
        try:
            # More than will be shown, since the best hits are often still in view.
            hits = step.facts.search(query, k=min(k * 3, 100))
        except AgentMemoryError as error:
            emit(MemoryEvent("fallback", "recall", detail=f"{describe(error)}: no facts were recalled. {error}"))
    recall.choose(session, hits)


def compact(binding: Binding, step: Step, *, upto: int | None = None) -> Layout:
    parts_of(binding.memory).background.finish(binding.job_key(step, "summarise"))
    run = Compaction(step.session, binding.summariser(step), upto=upto, recall=lambda _: _recall(binding, step))
    subgraph.run(run, step.config)
    return run.layout


def fitted(step: Step) -> Layout:
    """The layout, compacted with no model if it has grown too large: a prompt must fit however a graph is wired."""
    session = step.session
    layout = lay_out(session)
    if layout.tokens <= session.limits.usable and not compaction.needs_repair(session):
        return layout
    emit(MemoryEvent("fallback", "prompt", detail="compaction was due but did not run: the summary is extractive"))
    run = Compaction(session, None)
    run.run()
    return run.layout


def prepare_ahead(binding: Binding, step: Step, layout: Layout) -> None:
    session = step.session
    is_near = layout.tokens >= session.limits.trigger * _PREPARE_FROM
    if (
        binding.options.compaction.background
        and is_near
        and not session.view.broken
        and (model := binding.summariser(step))
    ):
        ahead = session.fork()
        binding.in_background(step, "summarise", lambda: compaction.prepare(ahead, model))


def one_system_message(step: Step, system: list[BaseMessage]) -> list[BaseMessage]:
    """The system prompt and the state's opening system messages as one, since some providers take no more."""
    messages = [*system, *(item.message for item in step.session.branch.lead)]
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


def end_turn(binding: Binding, step: Step) -> None:
    if binding.options.notes.background and (model := parts_of(binding.memory).model):
        done = step.session.fork()
        binding.in_background(step, "notes", lambda: background_notes.prepare(done, model, step.payer))


def capture(binding: Binding, step: Step) -> list[Fact]:
    """Remember each user message that has not been, including those of turns that ended without a capture."""
    session, options = step.session, binding.options
    # deepagents hands its middleware down to some sub-agents, whose "user" is the main agent.
    is_sub_agent = step.config["configurable"].get("ls_agent_type") == "subagent"
    if step.facts is None or not options.capture or is_sub_agent:
        return []
    facts: list[Fact] = []
    items = session.span(session.view.captured, session.branch.chain.depth)
    # Two model calls for each turn of an imported thread would hold up this reply for minutes.
    is_backlog = (
        parts_of(binding.memory).model is not None and sum(item.role == "user" for item in items) > _LONGEST_CATCH_UP
    )
    for item in items:
        is_users = item.role == "user" and "lc_source" not in item.message.additional_kwargs  # not another's summary
        is_gone = item.id in session.branch.erased or item.depth in session.standing.masked
        if is_users and not is_gone and speech(item.message).strip() not in ("", ERASED):
            origin = session.origin(item.depth)
            try:
                facts += step.facts.remember(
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
