"""`explain`: what memory supplied for one reply."""

from collections.abc import Sequence

from langgraph_memory.cli import terminal
from langgraph_memory.cli.terminal import brief, say
from langgraph_memory.display.explanation import GONE, LEFT_OUT, NOTHING, sections, standing
from langgraph_memory.display.words import count
from langgraph_memory.insight.explanation import Line
from langgraph_memory.memory import AgentMemory


def run(memory: AgentMemory, thread: str, message_id: str | None, agent: str | None, as_json: bool) -> None:
    found = memory.explain(thread, message_id, agent=agent)
    if as_json:
        terminal.show_json(found.to_dict())
        return
    say((f"Reply {found.message_id} in thread {found.thread_id}", "bold"))
    say((brief(found.reply), "cyan"), indent=2)
    say()
    terminal.token_table("Its prompt", found.parts)
    say()
    say(found.recall)
    if not found.lines:
        say()
        say(NOTHING)
    for title, lines in sections(found.lines):
        _section(title, lines)
    if found.left_out:
        _section(LEFT_OUT, found.left_out)


def _section(title: str, lines: Sequence[Line]) -> None:
    say()
    say((title, "bold"))
    for line in lines:
        by = f"{brief(line.by, 40)}: " if line.by else ""
        say((by, "dim"), GONE if line.text is None else brief(line.text, 2_000), indent=2)
        details = [line.why, line.source and f"from {line.source}", f"{line.at:%Y-%m-%d}" if line.at else None]
        details += [count(line.tokens, "token")] if line.tokens else []
        warning = f" ({state})" if (state := standing(line)) else ""
        say((brief(", ".join(filter(None, details))), "dim"), (warning, "yellow"), indent=4)
        if line.labels:
            say((f"labels: {', '.join(line.labels)}", "dim"), indent=4)
