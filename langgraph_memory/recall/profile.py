"""Choosing the profile: pinned facts, and then as many of the user's lasting statements as fit."""

import math

from langgraph_memory.facts.sentences import LASTING, VITAL
from langgraph_memory.recall.candidates import Order, Part
from langgraph_memory.recall.selection import Selection

_EVER = (-(2**63), 0)
_FOR_NEARNESS = 150  # the points of weight that a statement gains by meaning the same as the request
_FOR_RECENCY = 12  # and by being the newest
_SHORT_LINE = 30  # tokens
_MISSES = 6  # lines that do not fit, after which the profile counts as full


def add_pinned(selection: Selection) -> None:
    for candidate in selection.pool.candidates:
        if candidate.fact.pinned:
            selection.add(candidate.parts, "pinned", in_profile=True, room=math.inf)


def add_all(selection: Selection, room: int) -> bool:
    """Show everything that the user has stated, if it fits in `room`, and say whether it did."""
    unseen = [
        parts
        for candidate in sorted(selection.pool.candidates, key=lambda candidate: candidate.order)
        if not candidate.shared and (parts := list(filter(selection.is_new, candidate.statements)))
    ]
    wrapping = 0 if selection.tokens(profile=True) else selection.wrapping[True]
    if not selection.pool.whole or wrapping + sum(selection.cost(parts[0].of, parts) for parts in unseen) > room:
        return False
    limit = selection.tokens() + room
    for parts in unseen:
        selection.add(parts, "lasting", in_profile=True, room=limit - selection.tokens())
    return True


def add_lasting(selection: Selection, room: int, *, least: int = LASTING, since: Order = _EVER) -> None:
    """Fill `room` with statements of at least that weight, preferring the weighty, the near and the recent."""
    own = (each for each in selection.pool.candidates if not each.shared and each.order > since)
    parts = [part for each in sorted(own, key=lambda each: each.order) for part in each.statements]
    parts = [part for part in parts if part.span.weight >= least and selection.is_new(part)]
    points: dict[Part, float] = {
        part: part.span.weight + _FOR_NEARNESS * max(part.near, 0) + _FOR_RECENCY * place / len(parts)
        for place, part in enumerate(parts, 1)
    }
    limit, misses = selection.tokens() + room, 0
    parts.sort(key=points.__getitem__, reverse=True)
    selection.corrections.prepare(parts[: max(room, 0) // _SHORT_LINE])
    for part in parts:
        if selection.is_new(part):
            misses += not selection.add([part], "lasting", in_profile=True, room=limit - selection.tokens())
        if misses == _MISSES:
            return


def add_vital(selection: Selection, room: int, *, since: Order = _EVER) -> None:
    """Fill `room` with standing instructions, and with statements on health and safety."""
    add_lasting(selection, room, least=VITAL - 10, since=since)
