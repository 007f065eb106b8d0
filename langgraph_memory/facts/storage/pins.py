"""The room that pinned facts may take. They are never left out of the profile, so no more is pinned than fits there.

Each check runs under the scope's write lock, so two writers cannot both take the last of the room.
"""

from sqlalchemy import bindparam

from langgraph_memory.db.schema.facts import facts
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import CURRENT, ScopeTx
from langgraph_memory.tokens import count_text

ROOM = 800
"""The tokens that a scope's pinned facts may take. The profile grows beyond its own size to hold them."""
LABEL_TOKENS = 18
"""What a line of the profile takes besides the fact's text, to say who said it and when."""

_OTHERS = CURRENT.where(facts.c.pinned, facts.c.id != bindparam("id"))


def require_room(scope: ScopeTx, record: FactRow) -> None:
    """Refuse a change that would leave `record` pinned and usable, if the pinned facts would then not fit."""
    if (needed := _needed(scope, record)) > ROOM:
        raise InvalidInputError(
            "pins_full",
            f"The pinned facts would take {needed:,} tokens, and may take {ROOM}. Unpin or shorten one of them first.",
        )


def unpin_unless_room(scope: ScopeTx, record: FactRow) -> None:
    """Take the pin from `record` if it does not fit. This is for changes that must not be refused."""
    if _needed(scope, record) > ROOM:
        record.pinned = False


def _needed(scope: ScopeTx, record: FactRow) -> int:
    if not (record.pinned and record.usable(scope.now)):
        return 0
    pinned = [record, *(other for other in scope.records(_OTHERS, id=record.id) if other.usable(scope.now))]
    return sum(count_text(each.wording.embedded) + LABEL_TOKENS for each in pinned)
