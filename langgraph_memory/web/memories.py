"""The operator's pages about users and their memories. Nothing here changes anything."""

from datetime import date

from starlette.responses import Response

from langgraph_memory import events
from langgraph_memory.budgets.values import Allowance
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import checks
from langgraph_memory.facts.values import DAY
from langgraph_memory.insight import browsing, conversations, directory
from langgraph_memory.memory import parts_of
from langgraph_memory.web.visit import Visit

_USERS = 25
_STATES = {
    "": ("active", "pinned"),
    "pinned": ("pinned",),
    "pending": ("pending",),
    "disabled": ("disabled",),
    "expired": ("expired",),
    "all": browsing.STATES,
}
WITHOUT_CHATTER = tuple(kind for kind in browsing.KINDS if kind != "chatter")


def list_users(visit: Visit) -> Response:
    users = directory.users(visit.db, _USERS, visit.get("after") or None, visit.get("q").strip())
    usages = {user: visit.memory.usage(user) for user in users}
    per_user = {budget.name for budget in visit.memory.checkpointer.ledger.budgets() if budget.per == "user"}
    fullest = {}
    for user, usage in usages.items():
        own = [allowance for allowance in usage.budgets if allowance.budget in per_user]
        fullest[user] = max(own, key=_find_share_used, default=None)
    holdings = directory.count_holdings(visit.db, users)
    return visit.render("users.html", users=users, holdings=holdings, usages=usages, fullest=fullest)


def _find_share_used(allowance: Allowance) -> float:
    return allowance.used / allowance.limit if allowance.limit else 1


def show_user(visit: Visit) -> Response:
    filters = _read_filters(visit)
    profile = parts_of(visit.memory).preview(visit.scope, "")  # first, since it labels what lacks labels
    listing = browsing.browse(visit.db, [visit.scope], filters, visit.page)
    is_paused = visit.open_facts(visit.scope).paused
    return visit.render("user.html", listing=listing, profile=profile, is_paused=is_paused)


def _read_filters(visit: Visit) -> browsing.Filters:
    kind = visit.get("kind")
    if visit.get("state") not in _STATES or kind not in ("", "all", *browsing.KINDS):
        raise InvalidInputError("invalid_filter", "This address names a state or a kind that does not exist.")
    text = visit.get("q").strip()
    kinds: tuple[str, ...] = WITHOUT_CHATTER
    if kind in browsing.KINDS:
        kinds = (kind,)
    elif kind or text:
        kinds = browsing.KINDS
    last_day = _read_day(visit, "until")
    return browsing.Filters(
        states=_STATES[visit.get("state")],
        kinds=kinds,
        source=visit.get("source"),
        text=text,
        since=_read_day(visit, "since"),
        until=None if last_day is None else last_day + DAY,
    )


def _read_day(visit: Visit, name: str) -> int | None:
    if not (given := visit.get(name)):
        return None
    try:
        day = date.fromisoformat(given)
    except ValueError:
        raise InvalidInputError("invalid_filter", "Give a date as year-month-day, such as 2026-03-01.") from None
    return checks.moment(day, name)


def show_memory(visit: Visit) -> Response:
    """A deleted memory has a page too, since its versions stay until it is erased."""
    scope = visit.scope
    id_ = checks.fact_id(visit.get("id"))
    facts = visit.open_facts(scope)
    if not (versions := facts.history(id_)):
        raise InvalidInputError("not_found", "This user has no memory with that id. It may have been erased.")
    found = browsing.find(visit.db, scope, [id_])
    if not found:
        return visit.render("memory.html", item=None, versions=versions)
    fact = found[0].fact
    links = facts.links(id_)
    ends = browsing.find(visit.db, scope, {end for link in links for end in (link.from_id, link.to_id)})
    return visit.render(
        "memory.html",
        item=found[0],
        versions=versions,
        turn=conversations.find_source_turn(visit.db, visit.user, fact),
        replaced=browsing.find_replaced(visit.db, scope, id_),
        successors=browsing.find(visit.db, scope, fact.superseded_by),
        rivals=browsing.find_rivals(visit.db, scope, id_),
        links=links,
        ends={end.fact.id: end for end in ends},
    )


def try_request(visit: Visit) -> Response:
    if not (request := visit.get("text").strip()):
        return visit.render("try.html", found=None)
    heard: list[events.MemoryEvent] = []
    with events.listening(heard.append):
        found = parts_of(visit.memory).preview(visit.scope, checks.text(request, "request"))
    fallbacks = [event.detail for event in heard if event.kind == "fallback"]
    return visit.render("try.html", found=found, fallbacks=fallbacks, is_paused=visit.open_facts(visit.scope).paused)
