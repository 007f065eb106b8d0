"""`erase`: the dry run, the question, and the report."""

import getpass
import io
import json
import sys
from collections.abc import Callable
from typing import Any

from rich.console import Console

from langgraph_memory.cli import census, terminal
from langgraph_memory.cli.commands.facts import whole_id
from langgraph_memory.cli.terminal import say
from langgraph_memory.display.words import count
from langgraph_memory.erasure.report import ErasureReport
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.memory import AgentMemory


def only_one(**options: object) -> dict[str, Any]:
    """The one option that says what to erase."""
    if len(given := {name: value for name, value in options.items() if value is not None}) != 1:
        raise InvalidInputError(
            "invalid_option",
            "Say what to erase, with exactly one of --fact, --source, --thread, --text and --everything.",
        )
    return given


def run(memory: AgentMemory, user: str, selector: dict[str, Any], *, dry_run: bool, yes: bool, as_json: bool) -> None:
    if selector.get("text") == "-":
        selector = {"text": _choose_spelling(memory, user, _secret())}
    elif "fact" in selector:
        selector = {"fact": whole_id(selector["fact"], census.fact_ids(memory, user), "this user's facts")}

    def erase(dry: bool) -> ErasureReport:
        with terminal.progress("Looking" if dry else "Erasing"):
            return memory.erase(user, **selector, dry_run=dry)

    confirm_and_run(erase, dry_run=dry_run, yes=yes, as_json=as_json)


def confirm_and_run(erase: Callable[[bool], ErasureReport], *, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Show a dry run, ask, erase and show the report. `erase` is told whether to make a dry run."""
    if not (yes or dry_run):
        preview = erase(True)
        _show(preview, terminal.err if as_json else terminal.out)
        if not any(preview.counts.values()):
            _finish(preview, as_json=as_json)
            return
        answer = terminal.ask("Erase this for good? [y/N]", "Nothing was erased. To go ahead unasked, pass --yes.")
        if answer.lower() not in ("y", "yes"):
            raise InvalidInputError("declined", "Nothing was erased, as the answer was not yes.")
    report = erase(dry_run)
    if (yes or dry_run) and not as_json:
        _show(report, terminal.out)
    _finish(report, as_json=as_json)


def _secret() -> str:
    """Read the text to erase from a prompt or standard input, to keep it out of shell history and process lists."""
    if sys.stdin.isatty():
        return getpass.getpass("The text to erase (it is not shown): ")
    if not isinstance(sys.stdin, io.TextIOWrapper):  # A program that calls `main` may supply text.
        return str(sys.stdin.read()).rstrip("\r\n")
    raw: bytes = sys.stdin.buffer.read()
    try:
        return raw.decode(json.detect_encoding(raw)).rstrip("\r\n")
    except UnicodeDecodeError:
        raise InvalidInputError(
            "invalid_option", "The text to erase is not UTF-8 or UTF-16. Save it as UTF-8. Nothing was erased."
        ) from None


def _choose_spelling(memory: AgentMemory, user: str, text: str) -> str:
    """The text as given, unless that is stored nowhere and an editor may have changed how its lines end."""
    tidied = "\n".join(line.rstrip() for line in text.splitlines()).strip()
    if tidied == text or any(memory.erase(user, text=text, dry_run=True).counts.values()):
        return text
    return tidied


def _show(report: ErasureReport, to: Console) -> None:
    counts = [(place.replace("_", " "), number) for place, number in report.counts.items() if number]
    if not counts:
        say("Nothing matches.", to=to)
    else:
        terminal.table(["Would be erased" if report.dry_run else "Erased", ">Count"], counts, to=to)
    say(to=to)
    if report.later_replies:
        threads = ", ".join(dict.fromkeys(thread for thread, _ in report.later_replies))
        verb = "will not be" if report.dry_run else "was not"
        say(
            f"{count(len(report.later_replies), 'later message')} may repeat it, in {threads}. "
            f"That text {verb} erased. To erase it, run erase with --text and the words, or with --thread.",
            to=to,
        )
    if report.out_of_reach:
        say("Out of reach:", to=to)
    for place in report.out_of_reach:
        say(f"- {place}", indent=2, to=to)


def _finish(report: ErasureReport, *, as_json: bool) -> None:
    """End with the verdict. Beside a JSON report, only one that needs attention is given, on standard error."""
    to = terminal.err if as_json else terminal.out
    if as_json:
        terminal.show_json(report.to_dict())
    if report.complete and not report._leftovers:
        if not (as_json or report.dry_run):
            say(("The erasure is complete.", "green"))
        return
    verb = "would not be complete" if report.dry_run else "is not complete"
    say((f"The erasure {verb}. These still hold some of it:", "yellow"), to=to)
    for place in (*report.pending, *report._leftovers):
        say(f"- {terminal.for_command_line(place)}", indent=2, to=to)
    if report.pending and not report.dry_run:
        say(
            "What was erased is no longer used. To finish cleaning, close the application and run doctor --repair.",
            to=to,
        )
