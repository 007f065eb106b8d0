"""The operator's pages about threads: each as a conversation, beside what the model was shown."""

from contextlib import suppress

from starlette.responses import Response

from langgraph_memory.context.history.reader import Passage
from langgraph_memory.context.prompt.status import Status
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.ids import check_id
from langgraph_memory.insight import conversations
from langgraph_memory.web import chart
from langgraph_memory.web.visit import PAGE_SIZE, Visit


def list_threads(visit: Visit) -> Response:
    user = visit.user if visit.get("user") else None
    rows, total = conversations.list_threads(visit.db, user, visit.get("q").strip(), visit.page)
    return visit.render("threads.html", rows=rows, total=total)


def show_thread(visit: Visit) -> Response:
    name = check_id(visit.get("id"), "thread id")
    agent = visit.get("agent") or None
    reply = visit.get("reply")
    around = reply or visit.get("message")
    page = conversations.read_page(visit.db, name, agent, PAGE_SIZE, visit.get_number("start"), around)
    explanation = None
    if reply:
        explanation = visit.memory.explain(name, reply, agent=agent)
    elif replies := [item.id for item in page.items if item.prefix is not None]:
        with suppress(InvalidInputError):  # A reply that was restored from an export has no record of its prompt.
            explanation = visit.memory.explain(name, replies[-1], agent=agent)
    status = None
    with suppress(InvalidInputError):  # Nor has an imported thread.
        status = visit.memory.status(name, agent)
    return visit.render(
        "thread.html",
        page=page,
        size=PAGE_SIZE,
        explanation=explanation,
        status=status,
        chart=chart.draw(status.calls) if status and status.calls else None,
        summaries=_read_summaries(visit, status) if status else [],
    )


def _read_summaries(visit: Visit, status: Status) -> list[tuple[dict[str, object], Passage]]:
    history = visit.memory.history(status.thread_id, status.agent)
    summaries = []
    for summary in status.summaries:
        with suppress(InvalidInputError):  # It rests on something that has since been revoked or erased.
            summaries.append((summary, history.read(summary["id"])))
    return summaries
