"""`doctor` and `migrate`."""

from langgraph_memory import migration
from langgraph_memory.cli import census, terminal
from langgraph_memory.cli.opening import embedder
from langgraph_memory.cli.terminal import say
from langgraph_memory.display.words import count
from langgraph_memory.errors import StorageError
from langgraph_memory.memory import AgentMemory

_FINDINGS = {
    "checked": "Rows that the index should hold",
    "missing": "Missing from it",
    "altered": "Altered in it",
    "stray": "In it, and not in the journal",
    "queued": "Index writes waiting",
    "captures": "Unfinished captures",
}


def doctor(memory: AgentMemory, *, repair: bool, reindex: bool, as_json: bool) -> int:
    try:
        if reindex:
            with terminal.progress("Rebuilding the index", 0) as advance:
                memory.reindex(progress=advance)
        with terminal.progress("Repairing" if repair else "Checking"):
            report = memory.reconcile(repair=repair)
        found = report.to_dict() | {"ok": report.ok, "index_checked": True}
    except StorageError as error:
        if error.code != "index_busy":
            raise
        if repair or reindex:
            raise StorageError(
                error.code, "Another process holds this folder's index. Close it first, or call reconcile() in it."
            ) from None
        found = census.backlog(memory) | {"ok": None, "index_checked": False}
    if as_json:
        terminal.show_json(found)
    else:
        terminal.table(
            ["Found", ">Count"], [(label, found[name]) for name, label in _FINDINGS.items() if name in found]
        )
        say()
        if found["ok"] is None:
            say(("The index was not checked, as another process holds it.", "yellow"))
            say("Close that process and run this again, or call reconcile() in it.")
        elif found["ok"]:
            say((f"The journal and the index {'now ' * repair}agree.", "green"))
        else:
            advice = "Run this again later." if repair else "Run this again with --repair."
            say((f"{count(found['remaining'], 'problem')} to set right. {advice}", "red"))
    return 1 if found["ok"] is False else 0


def migrate(source: str, target: str, embeddings: str | None, as_json: bool) -> None:
    with terminal.progress("Migrating", 0) as advance:
        rows = migration.migrate(
            source,
            target,
            embeddings=embedder(embeddings),
            progress=lambda step, done, total: advance(done, total, step),
        )
    if as_json:
        terminal.show_json({"rows": rows})
        return
    terminal.table(["Table", ">Rows"], [(table, number) for table, number in rows.items() if number])
    say()
    say((f"Copied {count(sum(rows.values()), 'row')}, and the counts agree.", "green"))
