"""An end user's own page. It covers all of that user's projects and agents, and shows nothing else."""

from collections.abc import Iterator
from dataclasses import replace

from starlette.responses import Response

from langgraph_memory.context.messages import dumps
from langgraph_memory.facts import checks
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.insight import browsing, directory
from langgraph_memory.insight.paging import every
from langgraph_memory.memory import parts_of
from langgraph_memory.providers import speech
from langgraph_memory.web import changes
from langgraph_memory.web.memories import WITHOUT_CHATTER
from langgraph_memory.web.rendering import KIND_NAMES, format_day
from langgraph_memory.web.visit import Visit, attach, redirect

_IN_USE = ("active", "pinned")
_VIEWS = {
    "remembered": browsing.Filters(states=_IN_USE, kinds=WITHOUT_CHATTER),
    "chatter": browsing.Filters(states=_IN_USE, kinds=("chatter",)),
    "unused": browsing.Filters(states=("pending", "disabled", "expired")),
}
_SPEAKERS = {"human": "You", "ai": "Assistant"}


def show_memories(visit: Visit) -> Response:
    view = checks.choice(visit.get("show") or "remembered", _VIEWS, "view")
    text = visit.get("q").strip()
    filters = _VIEWS[view]
    if text:
        filters = browsing.Filters(text=text)
    elif visit.get("kind"):
        filters = replace(filters, kinds=[checks.choice(visit.get("kind"), browsing.KINDS, "kind")])
    for scope in visit.scopes.values():
        parts_of(visit.memory).preview(scope, "")  # Recall labels what an earlier release stored, which gives its kind.
    listing = browsing.browse(visit.db, visit.scopes.values(), filters, visit.page)
    is_paused = all(visit.open_facts(scope).paused for scope in visit.scopes.values())
    return visit.render("personal.html", listing=listing, view=view, is_paused=is_paused)


def set_paused(visit: Visit) -> Response:
    is_paused = visit.get("paused") == "yes"
    for scope in {*visit.scopes.values(), *_list_expected_scopes(visit)}:
        visit.open_facts(scope).set_paused(is_paused)
    return redirect(visit.link_home(done=None if is_paused else "resume"))


def _list_expected_scopes(visit: Visit) -> Iterator[ScopeKey]:
    """The scopes that the application's agents will use, so that a pause holds before their first turn too."""
    yield ScopeKey(visit.user, "default")
    for options in list(parts_of(visit.memory).options.values()):
        projects = {scope.project for scope in visit.scopes.values()}
        for project in projects if callable(options.project) else [str(options.project)]:
            yield ScopeKey(visit.user, project, options.agent if options.agent_facts else None)


def forget(visit: Visit) -> Response:
    """Erase, rather than delete: a person who is told that something is forgotten expects no copy to be kept."""
    item = changes.load_picked(visit)[0]
    report = visit.memory.erase(visit.user, fact=item.fact.id, dry_run=not visit.get("confirmed"))
    return visit.render("forget.html", item=item, report=report)


def forget_everything(visit: Visit) -> Response:
    report = visit.memory.erase(visit.user, everything=True, dry_run=not visit.get("confirmed"))
    return visit.render("forget.html", item=None, report=report)


def download(visit: Visit) -> Response:
    lines = ["What is remembered about you", *_write_memories(visit), *_write_threads(visit), *_write_items(visit)]
    return attach("\n".join(lines) + "\n", "what-is-remembered.txt", "text/plain")


def _write_memories(visit: Visit) -> Iterator[str]:
    groups: dict[str, list[browsing.Remembered]] = {name: [] for name in (*KIND_NAMES.values(), "Not in use")}
    for item in browsing.browse(visit.db, visit.scopes.values(), browsing.Filters(), slice(None)).items:
        groups[KIND_NAMES[item.kind] if item.state in _IN_USE else "Not in use"].append(item)
    for title, items in groups.items():
        if items:
            yield _make_heading(title)
        for item in items:
            question = f'Asked "{item.asked}", you said: ' if item.asked else ""
            yield _indent(f"- {question}{item.fact.text} ({format_day(item.said_at)})")


def _write_threads(visit: Visit) -> Iterator[str]:
    for number, name in enumerate(every(visit.memory.threads, visit.user), 1):
        yield _make_heading(f"Conversation {number}")
        for message in visit.memory.history(name):
            if message.type in _SPEAKERS and (text := speech(message)):
                yield _indent(f"{_SPEAKERS[message.type]}: {text}")


def _write_items(visit: Visit) -> Iterator[str]:
    if items := directory.store_items_of(visit.db, visit.user):
        yield _make_heading("Other saved items")
    for item in items:
        yield f"- {item['key']}: {dumps(item['value'])}"


def _make_heading(title: str) -> str:
    return f"\n{title}\n{'-' * len(title)}"


def _indent(text: str) -> str:
    return text.replace("\n", "\n  ")
