"""`doctor` and `migrate`."""

from langgraph_memory import migration
from langgraph_memory.cli import terminal
from langgraph_memory.cli.opening import embedder
from langgraph_memory.cli.terminal import say
from langgraph_memory.display.words import count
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
    if reindex:
        with terminal.progress("Rebuilding the index", 0) as advance:
            memory.reindex(progress=advance)
    with terminal.progress("Repairing" if repair else "Checking"):
        report = memory.reconcile(repair=repair)
    found = report.to_dict() | {"ok": report.ok, "index_checked": True}
    if as_json:
        terminal.show_json(found)
    else:
        terminal.table(["Found", ">Count"], [(label, found[name]) for name, label in _FINDINGS.items()])
        say()
        if report.ok:
            say((f"The journal and the index {'now ' * repair}agree.", "green"))
        else:
            advice = "Run this again later." if repair else "Run this again with --repair."
            say((f"{count(found['remaining'], 'problem')} to set right. {advice}", "red"))
    return 0 if report.ok else 1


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
