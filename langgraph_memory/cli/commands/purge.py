"""`purge`: erasing idle threads and what has expired."""

import re
from datetime import timedelta

from langgraph_memory.cli import terminal
from langgraph_memory.cli.commands.erase import confirm_and_run
from langgraph_memory.erasure.report import ErasureReport
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.memory import AgentMemory

# There is no "m", because reading months as minutes would erase nearly everything.
_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks"}


def age(text: str) -> timedelta:
    if not (match := re.fullmatch(r"([0-9]{1,8})([shdw])", text)):
        raise InvalidInputError(
            "invalid_option", "--older-than takes a whole number and a unit (s, h, d or w), such as 90d."
        )
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def run(
    memory: AgentMemory, older_than: timedelta, user: str | None, *, dry_run: bool, yes: bool, as_json: bool
) -> None:
    def purge(dry: bool) -> ErasureReport:
        with terminal.progress("Looking" if dry else "Purging", 0) as advance:
            return memory.purge(older_than=older_than, user=user, dry_run=dry, progress=advance)

    confirm_and_run(purge, dry_run=dry_run, yes=yes, as_json=as_json)
