"""The end of a run under the middleware: storing the last reply as the application finally accepted it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage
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


def store_at_end(binding: Binding, config: RunnableConfig, captured: Sequence[str] = ()) -> bool:
    """Have the run's final state stored once its last node has run. False if there is no run to wait for."""
    if run := compat.Run.of(config):
        run.at_end(binding, lambda values: store(binding, values, config, captured=captured))
    return run is not None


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
    run = compat.Run.of(config)
    waits = run is not None and sum(name.endswith(".after_agent") for name in run.nodes) > 1
    messages = list(state[key])
    while waits and messages and isinstance(messages[-1], AIMessage):
        messages.pop()
    turn = Turn(binding, {**state, key: messages}, config, running=False)
    turn.session.branch.keep_shown(unsent := refused(turn.session.branch))
    update = turn.update() if unsent else curation.remember_turn(turn, ends=not waits)
    if waits:
        store_at_end(binding, config, turn.captured[-1:])
    elif run:
        run.at_end(binding, None)
    return {name: value for name, value in update.items() if name != FACTS_KEY}
