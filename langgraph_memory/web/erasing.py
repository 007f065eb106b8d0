"""The operator's pages for revoking, erasing and exporting. What cannot be undone is shown first, and then asked."""

from typing import Any

from starlette.responses import Response

from langgraph_memory.facts import checks
from langgraph_memory.ids import check_id
from langgraph_memory.web.visit import PAGE_SIZE, Visit, attach

_SELECTORS = ("fact", "source", "thread", "text", "everything")


def show_choices(visit: Visit) -> Response:
    return visit.render("data.html")


def revoke(visit: Visit) -> Response:
    source = check_id(visit.get("source"), "source id")
    facts = visit.open_facts(visit.scope)
    if visit.get("confirmed"):
        return visit.render("revoke.html", facts=facts.revoke(source), is_done=True, has_more=False)
    citing = facts.list(state=None, source=source, limit=PAGE_SIZE)
    return visit.render("revoke.html", facts=citing, is_done=False, has_more=citing.next is not None)


def erase(visit: Visit) -> Response:
    name = checks.choice(visit.get("selector"), _SELECTORS, "selector")
    selector: dict[str, Any] = {name: True if name == "everything" else visit.get("value")}
    report = visit.memory.erase(visit.user, **selector, dry_run=not visit.get("confirmed"))
    return visit.render("erase.html", report=report, leftovers=report._leftovers)


def export(visit: Visit) -> Response:
    """It is read whole before it is sent, so that a failure gives an error page and not half a file."""
    return attach("".join(visit.memory.export(visit.user)), "memory-export.jsonl", "application/x-ndjson")
