"""`status`: a memory or a user in numbers, or a thread's latest prompt."""

from typing import Any

from langgraph_memory.cli import census, terminal
from langgraph_memory.cli.opening import bytes_on_disk, label_of
from langgraph_memory.cli.terminal import say
from langgraph_memory.display.words import count, dollars, measured
from langgraph_memory.insight.paging import every
from langgraph_memory.memory import AgentMemory

_MOST_ROWS = 50


def overview(memory: AgentMemory, user: str | None, as_json: bool) -> None:
    scopes, usage = census.scope_counts(memory, user), memory.usage(user).to_dict()
    threads = list(every(memory.threads, user)) if user else census.thread_names(memory)
    size = bytes_on_disk(memory)
    if as_json:
        place = {"location": label_of(memory), "bytes_on_disk": size}
        terminal.show_json(place | {"scopes": scopes, "threads": threads, "usage": usage})
        return
    figures = [count(1 if user else len(list(every(memory.users))), "user"), count(len(threads), "thread")]
    say((label_of(memory), "bold"))
    say(", ".join(figures + ([f"{terminal.size(size)} on disk"] if size and not user else [])))
    rows = [
        (
            each["user"],
            "/".join(filter(None, (each["project"], each["agent"]))),
            *(each[name] for name in (*census.STATES, "threads")),
        )
        for each in scopes[:_MOST_ROWS]
    ]
    _section(["User", "Project", ">Active facts", ">Pending", ">Disabled", ">Threads"], rows)
    if scopes[_MOST_ROWS:]:
        say(f"And {len(scopes) - _MOST_ROWS:,} more, which --json lists.")
    if user:
        _section(["Latest threads"], [(name,) for name in reversed(threads[-10:])])
    spent = [
        (purpose, each["used"]["model_calls"], each["used"]["tokens"], each["used"]["embedding_calls"])
        for purpose, each in usage["by_purpose"].items()
    ]
    _section(["Spent on", ">Model calls", ">Tokens", ">Embedding calls"], spent)
    amounts = ("model_calls", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
    by_model = [
        (model, *(each["used"][amount] for amount in amounts), _cost(each["used"]))
        for model, each in usage["by_model"].items()
    ]
    _section(["Model", ">Calls", ">Input", ">Cached", ">Output", ">Reasoning", ">Cost"], by_model)
    if (used := usage["used"])["priced_calls"]:
        unpriced = f", not counting {count(used['unpriced_calls'], 'call')} with no known price"
        say()
        say(f"Model calls cost {dollars(used['usd'])}{unpriced if used['unpriced_calls'] else ''}.")
    if (estimated := usage["unsettled"])["tokens"]:
        say()
        say(
            f"Estimated, not measured: {estimated['tokens']:,} of these {used['tokens']:,} tokens. "
            "A call that is running, failed or reported no usage counts as the most that it was expected to use."
        )
    _budgets(usage["budgets"])


def _cost(used: dict[str, Any]) -> str:
    return dollars(used["usd"]) if used["priced_calls"] else "unpriced"


def thread(memory: AgentMemory, name: str, agent: str | None, as_json: bool) -> None:
    status = memory.status(name, agent)
    if as_json:
        terminal.show_json(status.to_dict())
        return
    say((f"Thread {status.thread_id}", "bold"), ", in a turn" if status.running else "")
    say(f"The window is {status.window:,} tokens, and compaction starts at {status.trigger:,}.")
    say()
    terminal.token_table("Latest prompt", status.parts)
    say()
    say(
        f"Notes: {status.notes['count']} of {status.notes['limit']}. "
        f"Summaries: {len(status.summaries)}. Compactions: {status.compactions}."
    )
    if last := status.last_compaction:
        say(f"Last compaction: {_time(last)}, from {last['before']:,} to {last['after']:,} tokens.")
    if failure := status.last_failure:
        say((f"Last failure: {_time(failure)}, in {failure['step']}: {failure['detail']}", "yellow"))
    for tool, times in status.repeated_calls.items():
        say((f"The same call to {tool} was made {times} times in this turn.", "yellow"))
    _budgets(status.budgets)


def _time(entry: dict[str, Any]) -> str:
    return f"{entry['at'][:16].replace('T', ' ')} UTC"


def _budgets(budgets: list[dict[str, Any]]) -> None:
    rows = [
        (
            each["budget"],
            each["measure"],
            measured(each, "used"),
            measured(each, "limit"),
            (each["resets_at"] or "never")[:16],
        )
        for each in budgets
    ]
    _section(["Budget", "Of", ">Used", ">Limit", "=Resets (UTC)"], rows)


def _section(headers: list[str], rows: list[Any]) -> None:
    if rows:
        say()
        terminal.table(headers, rows)
