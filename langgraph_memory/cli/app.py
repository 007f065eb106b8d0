"""The commands' signatures. Each command imports its code only when it runs, which keeps `--help` fast."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from langgraph_memory.cli.options import (
    FOLDER,
    Agent,
    AnyUser,
    Decision,
    DryRun,
    Embeddings,
    Files,
    Json,
    Location,
    Project,
    SideModel,
    State,
    ThreadAgent,
    User,
    Yes,
    required_user,
)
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
    file: Files,
    window: Annotated[int, Option(min=1, metavar="TOKENS", help="The model's context window.")],
    joined: Annotated[bool, Option("--joined", help="Replay all conversations as one thread.")] = False,
    memory: Annotated[
        str | None, Option("--memory", "-m", metavar="LOCATION", help="Keep the result here, not in a scratch folder.")
    ] = None,
    user: Annotated[
        str | None, Option("--user", "-u", metavar="ID", help="One user for all conversations, not one for each.")
    ] = None,
    prompts: Annotated[bool, Option("--prompts", help="Also print each prompt.")] = False,
    recall_tokens: Annotated[int | None, Option(min=0, metavar="TOKENS", help="The most recalled in a turn.")] = None,
    recall_facts: Annotated[int | None, Option(min=0, metavar="N", help="The most facts recalled in a turn.")] = None,
    passages: Annotated[int | None, Option(min=0, metavar="N", help="The most excerpts recalled in a turn.")] = None,
    profile: Annotated[float | None, Option(metavar="SHARE", help="The profile's share of --recall-tokens.")] = None,
    no_threads: Annotated[bool, Option("--no-threads", help="Recall no replies from other conversations.")] = False,
    target: Annotated[float | None, Option(metavar="SHARE", help="The share of the room to compact to.")] = None,
    reserve: Annotated[int | None, Option(min=0, metavar="TOKENS", help="The tokens kept for the reply.")] = None,
    keep_tool: Annotated[
        list[str] | None, Option(metavar="NAME", help="A tool whose results are not stubbed. May be repeated.")
    ] = None,
    embeddings: Embeddings = None,
    model: SideModel = None,
    as_json: Json = False,
) -> int:
    """Measure the prompts of recorded conversations.

    They go through the real graph, with the recorded replies and tool results standing in. Fails if any prompt is
    over the window or invalid. Tokens are estimates, and count the schemas of memory's tools but not of your own.
    "Cached" is the share of tokens that repeat the start of an earlier prompt.
    """
    from langgraph_memory.cli.commands import replay

    return replay.run(
        file,
        window,
        as_one=joined,
        location=memory,
        user=user,
        embeddings=embeddings,
        model=model,
        as_json=as_json,
        prompts=prompts,
        recall={
            "tokens": recall_tokens,
            "k": recall_facts,
            "passages": passages,
            "profile": profile,
            "threads": not no_threads,
        },
        compaction={"target": target, "reserve": reserve, "keep_tools": keep_tool},
    )


@app.command()
def chat(
    model: Annotated[str, Option(metavar="PROVIDER:NAME", help="The model to talk to, such as openai:gpt-5.4-mini.")],
    user: User = "",
    thread: Annotated[
        str | None, Option(metavar="ID", help="A thread to resume or start. By default, a new one.")
    ] = None,
    window: Annotated[
        int | None, Option(min=1, metavar="TOKENS", help="The context window, if the model's profile lacks it.")
    ] = None,
    system: Annotated[str, Option(metavar="TEXT", help="The system prompt.")] = "You are a helpful assistant.",
    side_model: Annotated[
        str | None,
        Option(metavar="PROVIDER:NAME", help="For facts and summaries. By default --model; 'none' for no side calls."),
    ] = None,
    project: Project = "default",
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
) -> int:
    """Talk to a live model that has memory.

    Type /help in the chat for its commands. With piped input, each line is a turn, and the first failure ends the run.
    """
    from langgraph_memory.cli.commands import chat

    default = None if _target(memory).is_in_file else model
    target = _target(memory, embeddings, None if side_model == "none" else side_model or default)
    return chat.run(target, model, user, thread, window=window, system=system, project=project)


@app.command("import")
def import_(
    file: Files,
    user: Annotated[
        str | None, Option("--user", "-u", metavar="ID", help="Whose memory. Required, except for an export.")
    ] = None,
    source: Annotated[
        str | None, Option(metavar="ID", help="The source to revoke it by. By default, the name of each FILE.")
    ] = None,
    project: Project = "default",
    agent: Agent = None,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    model: SideModel = None,
    as_json: Json = False,
) -> None:
    """Remember conversations, or restore an export.

    Every file is checked first, and importing twice stores once. With no side model, the user's turns are
    stored word for word.
    """
    from langgraph_memory import transcripts
    from langgraph_memory.cli.commands import transfer

    target = _target(memory, embeddings, model)
    loaded = transcripts.load(*file)
    if not any(document.export for document in loaded.documents):
        transfer.import_transcripts(target, loaded, (required_user(user), project, agent), source, as_json)
    elif source or agent or project != "default":
        raise InvalidInputError(
            "invalid_option", "An export keeps its own sources, projects and agents. Leave those options out."
        )
    else:
        transfer.restore(target, loaded, user, as_json)


@app.command()
def search(
    query: Annotated[str, Argument(metavar="QUERY")],
    user: User = "",
    limit: Annotated[int, Option("--limit", "-k", min=1, metavar="N", help="The most facts to show.")] = 8,
    as_of: Annotated[str | None, Option(metavar="TIME", help="What held then, such as 2025-03-01.")] = None,
    project: Project = "default",
    agent: Agent = None,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    as_json: Json = False,
) -> None:
    """Find a user's facts, by meaning and keyword."""
    from langgraph_memory.cli.commands import facts

    with _target(memory, embeddings).facts(user, project, agent) as scope:
        facts.search(scope, query, limit, as_of, as_json)


@app.command("list")
def list_(
    user: User = "",
    state: Annotated[State, Option(case_sensitive=False)] = State.active,
    source: Annotated[str | None, Option(metavar="ID", help="Only facts from this source.")] = None,
    topic: Annotated[str | None, Option(metavar="NAME", help="Only facts on this topic.")] = None,
    contains: Annotated[str | None, Option(metavar="TEXT", help="Only facts with this text, in any case.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="The size of a page.")] = 100,
    after: Annotated[str | None, Option(metavar="CURSOR", help="The page after this cursor.")] = None,
    project: Project = "default",
    agent: Agent = None,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    as_json: Json = False,
) -> None:
    """List a user's facts, oldest first."""
    from langgraph_memory.cli.commands import facts

    with _target(memory, embeddings).facts(user, project, agent) as scope:
        page = scope.list(state=state.value, source=source, topic=topic, contains=contains, limit=limit, after=after)
        facts.show_page(page, as_json)


@app.command()
def review(
    fact: Annotated[str | None, Argument(metavar="FACT", help="A fact's id, or its start. By default, all.")] = None,
    user: AnyUser = None,
    decision: Annotated[
        Decision | None, Option(case_sensitive=False, metavar="WORD", help=f"For FACT: {', '.join(Decision)}.")
    ] = None,
    target: Annotated[
        list[str] | None, Option(metavar="FACT", help="A neighbour that the decision is about. May be repeated.")
    ] = None,
    accept: Annotated[bool, Option("--accept", help="Apply every proposal, and leave the rest pending.")] = False,
    project: Project = "default",
    agent: Agent = None,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    model: SideModel = None,
    as_json: Json = False,
) -> None:
    """Decide on pending facts.

    Shows each beside its neighbours and asks, unless given --decision, --accept or --json.
    """
    from langgraph_memory.cli.commands import review

    review.check_options(fact, decision, target, accept)
    if user is None and (agent or project != "default"):
        raise InvalidInputError("invalid_option", "--project and --agent choose among one user's facts. Add --user.")
    where = _target(memory, embeddings, model)
    with where.open() if user is None else where.facts(required_user(user), project, agent) as source:
        review.run(source, fact, decision and decision.value, target or [], accept=accept, as_json=as_json)


@app.command()
def revoke(
    source: Annotated[str, Argument(metavar="SOURCE", help="A source's id: an imported file's name, or a thread.")],
    user: User = "",
    revision: Annotated[str | None, Option(metavar="ID", help="Only this revision of it.")] = None,
    project: Project = "default",
    agent: Agent = None,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    as_json: Json = False,
) -> None:
    """Withdraw a source and its facts, for good.

    The audit trail stays. To remove the text, use erase.
    """
    from langgraph_memory.cli.commands import facts

    with _target(memory, embeddings).facts(user, project, agent) as scope:
        facts.revoke(scope, source, revision, as_json)


@app.command()
def erase(
    user: User = "",
    fact: Annotated[str | None, Option(metavar="ID", help="A fact, and the turns that it came from.")] = None,
    source: Annotated[str | None, Option(metavar="ID", help="A source's facts and turns. It is revoked too.")] = None,
    thread: Annotated[str | None, Option(metavar="ID", help="A thread, and the facts that rest on it alone.")] = None,
    text: Annotated[
        str | None,
        Option(metavar="LITERAL", help="This text, wherever it is. '-' asks for it, or reads standard input."),
    ] = None,
    everything: Annotated[bool, Option("--everything", help="All of this user, in every project.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    as_json: Json = False,
) -> None:
    """Remove data from the journal, index and checkpoints.

    Shows what would go, and asks. It cannot be undone.
    """
    from langgraph_memory.cli.commands import erase

    selector = erase.only_one(fact=fact, source=source, thread=thread, text=text, everything=everything or None)
    with _target(memory, embeddings).open_for(user) as opened:
        erase.run(opened, user, selector, dry_run=dry_run, yes=yes, as_json=as_json)


@app.command()
def purge(
    older_than: Annotated[str, Option(metavar="AGE", help="How long a thread must have been idle: 90d, 12h or 2w.")],
    user: AnyUser = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    as_json: Json = False,
) -> None:
    """Erase idle threads and whatever has expired.

    Facts that rest on those threads alone go too, unless they are pinned. Shows what would go, and asks. It cannot be
    undone.
    """
    from langgraph_memory.cli.commands import purge

    age, target = purge.age(older_than), _target(memory, embeddings)
    with target.open() if user is None else target.open_for(required_user(user)) as opened:
        purge.run(opened, age, user, dry_run=dry_run, yes=yes, as_json=as_json)


@app.command()
def export(
    user: User = "",
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help="By default, standard output.")] = None,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    as_json: Annotated[bool, Option("--json", help="With --output, print the counts as JSON.")] = False,
) -> None:
    """Write all that is held on a user, as JSON Lines."""
    from langgraph_memory.cli.commands import transfer

    with _target(memory, embeddings).open_for(user) as opened:
        transfer.export(opened, user, output, as_json)


@app.command()
def status(
    thread: Annotated[str | None, Argument(metavar="THREAD", help="Show this thread's latest prompt.")] = None,
    user: AnyUser = None,
    agent: ThreadAgent = None,
    memory: Location = FOLDER,
    as_json: Json = False,
) -> None:
    """Show users, facts and spending, or one thread."""
    from langgraph_memory.cli.commands import status

    with _target(memory).open_for(user) if user else _target(memory).open() as opened:
        if thread:
            status.thread(opened, thread, agent, as_json)
        else:
            status.overview(opened, user, as_json)


@app.command()
def explain(
    thread: Annotated[str, Argument(metavar="THREAD")],
    message_id: Annotated[str | None, Argument(metavar="MESSAGE_ID", help="A reply. By default, the latest.")] = None,
    agent: ThreadAgent = None,
    memory: Location = FOLDER,
    as_json: Json = False,
) -> None:
    """Show what memory supplied for a reply, and why."""
    from langgraph_memory.cli.commands import explain

    with _target(memory).open() as opened:
        explain.run(opened, thread, message_id, agent, as_json)


@app.command()
def inspect(
    port: Annotated[int, Option(min=0, max=65_535, metavar="N", help="The port on loopback. 0 picks a free one.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    model: SideModel = None,
    as_json: Json = False,
) -> None:
    """See and correct what is remembered, in a browser."""
    from langgraph_memory.cli.commands import serving

    serving.inspect(_target(memory, embeddings, model), port, opens_browser=not no_browser, as_json=as_json)


@app.command()
def mcp(
    user: User = "",
    read_only: Annotated[bool, Option("--read-only", help="Offer no tool that writes.")] = False,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
) -> None:
    """Serve a user's facts to an MCP client.

    It speaks on standard input and output.
    """
    from langgraph_memory.cli.commands import serving

    serving.serve_mcp(_target(memory, embeddings), user, read_only=read_only)


@app.command()
def doctor(
    repair: Annotated[bool, Option("--repair", help="Set the index right, and finish interrupted work.")] = False,
    reindex: Annotated[bool, Option("--reindex", help="Rebuild the index first, as for another embedder.")] = False,
    memory: Location = FOLDER,
    embeddings: Embeddings = None,
    model: SideModel = None,
    as_json: Json = False,
) -> int:
    """Check the vector index against the journal.

    Fails if a problem remains.
    """
    from langgraph_memory.cli.commands import upkeep

    with _target(memory, embeddings, model).open() as opened:
        return upkeep.doctor(opened, repair=repair, reindex=reindex, as_json=as_json)


@app.command()
def migrate(
    source: Annotated[str, Argument(metavar="FROM", help="A memory folder.")],
    target: Annotated[str, Argument(metavar="TO", envvar="LANGGRAPH_MEMORY_LOCATION", help="A postgresql:// URL.")],
    embeddings: Embeddings = None,
    as_json: Json = False,
) -> None:
    """Copy a folder into Postgres, and check the counts.

    If it is interrupted, run it again.
    """
    from langgraph_memory.cli.commands import upkeep

    upkeep.migrate(source, target, embeddings, as_json)
