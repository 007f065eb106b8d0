"""The end of a run under the middleware: storing the last reply as the application finally accepted it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config

from langgraph_memory import compat
from langgraph_memory.errors import AgentMemoryError
from langgraph_memory.events import emit_fallback
from langgraph_memory.graph import curation
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.outer import refused
from langgraph_memory.graph.state import FACTS_KEY
from langgraph_memory.graph.turn import Turn
from langgraph_memory.recall import index_replies


def find_run(config: RunnableConfig) -> compat.Run | None:
    """The run that this node is part of. If LangGraph hides it, we cannot wait for its end, and an event says so."""
    run = compat.Run.of(config)
    if run is None and compat.in_node(config):
        emit_fallback("history", "langgraph_changed", "a reply is stored before other middleware has had its say")
    return run


def after_reply(turn: Turn, replies: Sequence[BaseMessage], *, is_last: bool, has_after_agent: bool) -> None:
    """See that a model's reply gets stored. As a rule the next step does that, or our `after_agent` hook."""
    if is_last and has_after_agent:
        return
    # Without that hook, or if a tool jumps to the parent graph and so skips it, only the run's end is left.
    binding = turn.binding
    if run := find_run(turn.config):
        run.at_end(binding, lambda values: store(binding, values, turn.config))
    else:
        messages = {turn.options.messages_key: [*turn.messages, *replies]}
        store(binding, {**turn.values, **messages}, turn.config, running=not is_last)


def store(
    binding: Binding,
    values: Mapping[str, Any],
    config: RunnableConfig,
    *,
    running: bool = False,
    captured: Sequence[str] = (),
) -> None:
    """Store a state's messages and, unless the turn is still running, end it. A failure is an event.

    `captured` are the ids of messages that were captured before their replies were stored.
    """
    with binding.reporting(config):
        try:
            turn = Turn(binding, values, config, running=running)
            if not running:
                with turn.reporting(stream=False):
                    turn.end()
                    if captured:
                        index_replies(turn.session, turn.sources, captured)
        except AgentMemoryError as error:
            emit_fallback("history", error, "the next step stores the reply")


def after_agent(binding: Binding, state: Mapping[str, Any]) -> dict[str, Any]:
    """Capture the turn. Any other middleware's `after_agent` runs after ours, so then the reply is stored later."""
    config, key = ensure_config(), binding.options.messages_key
    with binding.reporting(config):
        run = find_run(config)
    waits = run is not None and sum(name.endswith(".after_agent") for name in run.nodes) > 1
    messages = list(state[key])
    while waits and messages and isinstance(messages[-1], AIMessage):
        messages.pop()
    turn = Turn(binding, {**state, key: messages}, config, running=False, load_for="")
    if refused(turn.session.branch):
        turn.save()
        turn.session.branch.keep_shown(refused(turn.session.branch))
        update = turn.update()
    else:
        update = curation.remember_turn(turn, ends=not waits)
    if run and waits:
        run.at_end(binding, lambda values: store(binding, values, config, captured=turn.captured[-1:]))
    elif run:
        run.cancel_at_end(binding)
    return {name: value for name, value in update.items() if name != FACTS_KEY}
