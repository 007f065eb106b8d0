"""The operator's pages about running a memory: the review queue, spending, and work that waits or has failed."""

from starlette.responses import Response

from langgraph_memory.errors import AgentMemoryError, ConflictError, InvalidInputError, StorageError
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.insight import backlog
from langgraph_memory.web.visit import PAGE_SIZE, Visit, redirect

_QUEUE_SIZE = 20
_STALE = "The memories changed while you were deciding, so nothing was applied. This is how they stand now."


def show_review(visit: Visit, problem: str = "") -> Response:
    """Only the open fact is reviewed, since one that has no stored review costs a call to the side model."""
    queue = visit.memory.pending(limit=_QUEUE_SIZE, after=visit.get("after") or None)
    if not queue and visit.get("after"):
        return redirect(visit.link("/review", done=visit.get("done")))
    status = 409 if problem else 200
    entries = [(fact, ScopeKey(fact.user, fact.project, fact.agent)) for fact in queue]
    named = [entry for entry in entries if entry[0].id == visit.get("id")]
    fact, scope = next(iter(named or entries), (None, None))
    review = None
    if fact and scope:
        try:
            review = visit.open_facts(scope).review(fact.id)
        except StorageError:
            raise
        except AgentMemoryError as error:
            problem = f"It could not be compared with the user's other memories. {error}"
    total = backlog.count_pending_reviews(visit.db)
    values = {"queue": queue, "total": total, "fact": fact, "scope": scope, "review": review, "problem": problem}
    return visit.render("review.html", status, **values)


def decide(visit: Visit) -> Response:
    id_ = visit.get("id")
    review = {"id": visit.get("review"), "fact": {"id": id_}} if visit.get("review") else id_
    decision = visit.get("decision")
    facts = visit.open_facts(visit.scope)
    try:
        if decision == "proposal":  # A proposal takes the facts' dates into account, which a decision does not.
            facts.resolve(review)
        elif decision in ("activate", "reject"):
            facts.resolve(review, decision)
        elif targets := visit.fields.getlist("target"):
            facts.resolve(review, decision, targets=targets)
        else:
            return show_review(visit, "Select the existing memories that your decision is about.")
    except (ConflictError, InvalidInputError) as error:
        return show_review(visit, _STALE if error.code in ("stale_review", "not_pending", "not_found") else str(error))
    return redirect(visit.link("/review", after=visit.get("after"), done="review"))


def show_spending(visit: Visit) -> Response:
    user = visit.user if visit.get("user") else None
    usage = visit.memory.usage(user)
    shown = {allowance.budget for allowance in usage.budgets}
    others = [budget for budget in visit.memory.checkpointer.ledger.budgets() if budget.name not in shown]
    return visit.render("spending.html", usage=usage, others=others)


def show_work(visit: Visit) -> Response:
    counts = backlog.count_waiting_work(visit.db)
    return visit.render("work.html", counts=counts, work=backlog.list_work(visit.db, PAGE_SIZE))


def retry_work(visit: Visit) -> Response:
    visit.memory.reconcile()
    return redirect(visit.link("/work", done="retry"))
