"""Time in the agent's search tools: the `when` argument, and the dates on their results."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from langgraph_memory.context.prompt.days import write_today
from langgraph_memory.context.supply import FactRef
from langgraph_memory.dates import Period, read_request
from langgraph_memory.db import Tx
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts.storage.entries import Entry, Reader
from langgraph_memory.facts.values import to_micros
from langgraph_memory.graph.tools.call import MemoryToolCall
from langgraph_memory.recall.showing import add_times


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


def date_receipts(call: MemoryToolCall, refs: Sequence[FactRef]) -> list[FactRef]:
    """Give receipts the times that recall's references have."""
    own = call.turn.sources.own
    now = call.session.now
    ids_by_scope = defaultdict(list)
    for ref in refs:
        ids_by_scope[ref.get("scope", own.address.key if own else "")].append(ref["id"])

    def read(tx: Tx) -> dict[str, Entry]:
        answers = [Reader(tx, key, to_micros(now)).ask_named(ids) for key, ids in ids_by_scope.items()]
        return {entry.id: entry for answer in answers for entry in answer()}

    entries = call.session.branch.db.read(read)
    dated = [ref.copy() for ref in refs]
    for ref in dated:
        if (entry := entries.get(ref["id"])) and entry.version <= ref["version"]:
            add_times(ref, entry, range(entry.size), now.toordinal())
    return dated
