"""Adding and changing memories, one or many at a time. Each change names the version that the person saw."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.responses import Response

from langgraph_memory.errors import AgentMemoryError, ConflictError, InvalidInputError
from langgraph_memory.facts import Facts, checks
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.insight import browsing
from langgraph_memory.web import failures
from langgraph_memory.web.visit import PAGE_SIZE, Visit, redirect

_ACTIONS: dict[str, Callable[[Facts, str, int], object]] = {
    "pin": lambda facts, id_, version: facts.pin(id_, version=version),
    "unpin": lambda facts, id_, version: facts.pin(id_, False, version=version),
    "disable": lambda facts, id_, version: facts.set_state(id_, "disabled", version=version),
    "enable": lambda facts, id_, version: facts.set_state(id_, "active", version=version),
    "delete": lambda facts, id_, version: facts.delete(id_, version=version),
}
_FILTERS = ("scope", "q", "kind", "state", "source", "since", "until", "start", "show")


@dataclass(frozen=True, slots=True)
class Pick:
    """A memory that a form names, as `scope.version.id`."""

    scope: ScopeKey
    version: int
    id: str


@dataclass(frozen=True, slots=True)
class Draft:
    """A memory as it is now, or None if it is gone, with what was typed for it and why that was not saved."""

    item: browsing.Remembered | None
    text: str
    problem: str = ""


def read_picks(visit: Visit) -> list[Pick]:
    given = visit.fields.getlist("pick")
    if not 0 < len(given) <= PAGE_SIZE:
        raise InvalidInputError("invalid_argument", f"Select from 1 to {PAGE_SIZE} memories first.")
    picks = []
    for value in given:
        key, _, rest = value.partition(".")
        version, _, id_ = rest.partition(".")
        if not (version.isascii() and version.isdigit() and len(version) < 10):
            raise InvalidInputError("not_found", "That does not name a memory.")
        picks.append(Pick(visit.find_scope(key), int(version), checks.fact_id(id_)))
    return picks


def load_picked(visit: Visit) -> list[browsing.Remembered]:
    items = [item for pick in read_picks(visit) if (item := _load(visit, pick))]
    if not items:
        raise InvalidInputError("not_found", "That memory has been deleted or erased.")
    return items


def _load(visit: Visit, pick: Pick) -> browsing.Remembered | None:
    return next(iter(browsing.find(visit.db, pick.scope, [pick.id])), None)


def ask_for_text(visit: Visit) -> Response:
    return visit.render("add.html", problem="")


def add(visit: Visit) -> Response:
    texts = [visit.get("text").strip()]
    if visit.get("lines") and texts[0]:
        texts = [line.strip() for line in texts[0].splitlines() if line.strip()]
    details = {"pinned": bool(visit.get("pinned")), "topic": visit.get("topic").strip() or None}
    facts = visit.open_facts(visit.scope)
    try:
        facts.add_many([{"text": text, **details} for text in texts], key=visit.get("key") or None)
    except AgentMemoryError as error:
        return visit.render("add.html", failures.find_status(error), problem=failures.describe(visit, error))
    return redirect(visit.link_home(done="add"))


def ask_for_edits(visit: Visit) -> Response:
    return visit.render("edit.html", drafts=[Draft(item, item.fact.text) for item in load_picked(visit)])


def edit(visit: Visit) -> Response:
    """Save each text that differs. Any that is refused comes back as typed, beside the memory as it is now."""
    picks = read_picks(visit)
    texts = visit.fields.getlist("text")
    if len(texts) != len(picks):
        raise InvalidInputError("invalid_argument", "Each memory needs one text.")
    refused = []
    status = 200
    for pick, text in zip(picks, texts, strict=True):
        facts = visit.open_facts(pick.scope)
        try:
            if not _is_unchanged(facts, pick, text):
                facts.update(pick.id, text.strip(), version=pick.version)
        except (ConflictError, InvalidInputError) as error:
            refused.append(Draft(_load(visit, pick), text, failures.describe(visit, error)))
            status = failures.find_status(error)
    if refused:
        return visit.render("edit.html", status, drafts=refused)
    return _go_back(visit, "edit")


def _is_unchanged(facts: Facts, pick: Pick, text: str) -> bool:
    fact = facts.get(pick.id)
    return fact is not None and fact.text.replace("\r\n", "\n").strip() == text.strip()


def change(visit: Visit) -> Response:
    action = checks.choice(visit.get("action"), ("edit", *_ACTIONS), "action")
    if action == "edit":
        return ask_for_edits(visit)
    if action == "delete" and not visit.get("confirmed"):
        return visit.render("delete.html", items=load_picked(visit))
    picks = read_picks(visit)
    refused = []
    for pick in picks:
        try:
            _ACTIONS[action](visit.open_facts(pick.scope), pick.id, pick.version)
        except (ConflictError, InvalidInputError) as error:
            refused.append(Draft(_load(visit, pick), "", failures.describe(visit, error)))
    if refused:
        return visit.render("refused.html", 409, refused=refused, changed=len(picks) - len(refused))
    return _go_back(visit, action)


def _go_back(visit: Visit, done: str) -> Response:
    """Return to the memory's own page, or to the list with the filters that it had. `back` is that page's query."""
    before = dict(parse_qsl(visit.get("back")))
    if visit.is_operator and "id" in before:
        return redirect(visit.link_within("/memory", id=before["id"], done=done))
    return redirect(visit.link_home(**{name: before[name] for name in _FILTERS if name in before}, done=done))
