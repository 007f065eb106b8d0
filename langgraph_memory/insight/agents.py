"""The options of an application's agents, stored so that the inspector and the MCP server can follow them.

Those two often run in a process of their own, where no agent has been made.
"""

from dataclasses import asdict, dataclass, replace
from typing import Self

from sqlalchemy import select

from langgraph_memory.context.policy import RecallPolicy
from langgraph_memory.db import Database
from langgraph_memory.db.schema.core import settings
from langgraph_memory.facts.storage.spec import set_setting

_PREFIX = "agent:"
_STORED = select(settings.c.name, settings.c.value).where(settings.c.name.startswith(_PREFIX))


@dataclass(frozen=True, slots=True)
class StoredOptions:
    """Attributes:
    needs_review: It has a `review` or a `redact` option. A function cannot be stored, so a person must stand in.
    """

    needs_review: bool
    masks_secrets: bool
    erases: bool
    recall: RecallPolicy

    def tighten(self, other: "StoredOptions") -> Self:
        """Return the stricter of each option, for two agents of one name."""
        return replace(
            self,
            needs_review=self.needs_review or other.needs_review,
            masks_secrets=self.masks_secrets or other.masks_secrets,
            erases=self.erases or other.erases,
        )


def store_options(db: Database, agent: str, options: StoredOptions) -> None:
    if read_options(db).get(agent) != options:
        db.write(lambda tx: set_setting(tx, _PREFIX + agent, asdict(options)))


def read_options(db: Database) -> dict[str, StoredOptions]:
    """Return the options with which each agent last ran, by its name."""
    return {
        name.removeprefix(_PREFIX): StoredOptions(**value | {"recall": RecallPolicy(**value["recall"])})
        for name, value in db.read(lambda tx: tx.rows(_STORED, {}))
    }
