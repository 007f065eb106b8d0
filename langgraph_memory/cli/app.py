"""The commands and their options. Each imports its work only when it runs, which keeps `--help` instant."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from langgraph_memory.errors import InvalidInputError

if TYPE_CHECKING:
    from langgraph_memory.cli.opening import Target

app = typer.Typer(
    help="Memory for LangGraph agents. Start with: langgraph-memory demo",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


def _user(user: str | None) -> str:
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
    str, Option("--user", "-u", metavar="ID", callback=_user, show_default=False, help="Whose memory. Required.")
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
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
File = Annotated[str, Argument(metavar="FILE", help="OpenAI, Anthropic or LangChain messages, as JSON or JSON Lines.")]


def _target(location: str, embeddings: str | None = None, model: str | None = None) -> "Target":
    from langgraph_memory.cli.opening import Target

    return Target(location, embeddings, model)


@app.command()
def demo(embeddings: Embeddings = None) -> None:
    """Take a short tour, with no key."""
    from langgraph_memory.cli.commands import demo

    demo.run(embeddings)


@app.command()
def replay(
    file: File,
    window: Annotated[int, Option(min=1, metavar="TOKENS", help="The model's context window.")],
    joined: Annotated[bool, Option("--joined", help="Replay all conversations as one thread.")] = False,
    memory: Annotated[
        str | None, Option("--memory", "-m", metavar="LOCATION", help="Keep the result here, not in a scratch folder.")
    ] = None,
    user: Annotated[
        str | None, Option("--user", "-u", metavar="ID", help="One user for all conversations, not one for each.")
    ] = None,
    embeddings: Embeddings = None,
    model: SideModel = None,
    as_json: Json = False,
) -> int:
    """Measure compaction on recorded conversations.

    They go through the real graph, with the recorded replies and tool results standing in. Fails if any prompt is
    over the window or invalid.
    """
    from langgraph_memory.cli.commands import replay

    return replay.run(
        file, window, as_one=joined, location=memory, user=user, embeddings=embeddings, model=model, as_json=as_json
    )
