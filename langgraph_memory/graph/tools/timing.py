"""Time in the agent's search tools: the `when` argument, and the dates on their results."""

from datetime import datetime

from langgraph_memory.context.prompt.days import write_today
from langgraph_memory.dates import Period, read_request
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.graph.tools.call import MemoryToolCall


def read_periods(when: str | None, now: datetime) -> tuple[Period, ...]:
    """Return the days that `when` names, in ISO form or in words."""
    if when is None:
        return ()
    asked = read_request(when.replace("..", " to "), now)
    if asked is None or not asked.periods:
        raise InvalidInputError(
            "invalid_argument", f'when must be a day or a range, such as "{now.date()}" or "2024-03-01 to 2024-03-07".'
        )
    return asked.periods


def tell_today(call: MemoryToolCall) -> str:
    """Return the line that follows dated results. The prompt may have no date yet."""
    return "\n" + write_today(call.session.now.toordinal())
