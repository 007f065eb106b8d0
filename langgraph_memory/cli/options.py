"""The options and choices that commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from langgraph_memory.errors import InvalidInputError


class State(StrEnum):
    active = "active"
    pending = "pending"
    disabled = "disabled"
    all = "all"


class Decision(StrEnum):
    activate = "activate"
    duplicate = "duplicate"
    supersede = "supersede"
    conflict = "conflict"
    reject = "reject"


def required_user(user: str | None) -> str:
    if not user:
        raise InvalidInputError("missing_user", "Say whose memory this is, with --user ID. There is no default user.")
    return user


FOLDER = ".memory"
Location = Annotated[
    str,
    Option(
        "--memory",
        "-m",
        metavar="LOCATION",
        envvar="LANGGRAPH_MEMORY_LOCATION",
        help="A folder, a postgresql:// URL, or file.py:name of your own AgentMemory.",
    ),
]
User = Annotated[
    str,
    Option("--user", "-u", metavar="ID", callback=required_user, show_default=False, help="Whose memory. Required."),
]
AnyUser = Annotated[
    str | None, Option("--user", "-u", metavar="ID", help="Only this user's data. By default, everyone's.")
]
Project = Annotated[str, Option(metavar="NAME", help="The user's project.")]
Agent = Annotated[str | None, Option(metavar="NAME", help="One agent's own facts, in place of the project's.")]
Embeddings = Annotated[
    str | None,
    Option(
        metavar="PROVIDER:NAME",
        envvar="LANGGRAPH_MEMORY_EMBEDDINGS",
        help="The embedder, if not the local model. 'hash' needs no download, and matches words only.",
    ),
]
SideModel = Annotated[
    str | None, Option("--model", metavar="PROVIDER:NAME", help="The side model, for facts and summaries.")
]
ThreadAgent = Annotated[str | None, Option(metavar="NAME", help="One of THREAD's agents.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only show what would go.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Files = Annotated[
    list[str],
    Argument(metavar="FILE...", help="Chats as JSON or JSON Lines, or a folder or ZIP of them, such as an export."),
]
