"""Interrupting a run to ask for more budget."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables.config import ensure_config
from sqlalchemy import update

from langgraph_memory import compat
from langgraph_memory.budgets.accounts import Accounts, stored_budgets
from langgraph_memory.budgets.costs import ASSUMED_OUTPUT
from langgraph_memory.budgets.ledger import add_grant
from langgraph_memory.budgets.values import Payer, limits_of
from langgraph_memory.db import Tx, upsert
from langgraph_memory.db.schema.ledger import MEASURES, questions
from langgraph_memory.errors import BudgetExceededError, InvalidInputError
from langgraph_memory.ids import digest

_ASK = upsert(questions)


def ask_for_more(ledger: Accounts, error: BudgetExceededError, payer: Payer) -> None:
    """Interrupt the running node, and on resume grant what was answered, or raise `error` if that was no.

    Call it outside any transaction, in a loop that tries the reservation again. LangGraph runs the node from its start
    at each resume and replays the earlier answers. An answer that was already acted on grants nothing a second time.

    The answer is True (the question's `offer`), False, or amounts such as `{"tokens": 50_000}`.
    """
    config = ensure_config()
    if (upcoming := compat.next_interrupt(config)) is None:  # outside a graph there is nobody to ask
        raise error
    number, ask = upcoming
    key = digest(payer.thread, config["configurable"]["checkpoint_ns"], number)

    # The question is stored so that the answer goes to this budget, even if another is refusing by the time it comes.
    question = _question(ledger, error)
    ledger.db.write(lambda tx: tx.execute(_ASK, {"id": key, "question": question, "answered": False}))
    answer = ask(question)

    def act(tx: Tx) -> Exception | None:
        unanswered = update(questions).where(questions.c.id == key, ~questions.c.answered)
        asked = tx.execute(unanswered.values(answered=True).returning(questions.c.question)).scalar()
        if asked is None:
            return None
        if answer is False:
            return error
        try:
            add_grant(tx, asked["budget"], payer, _amounts(answer, asked))
        except InvalidInputError as refusal:
            return refusal  # not raised here: a bad answer must be used up too, or each resume would meet it again
        return None

    if refusal := ledger.db.write(act):
        raise refusal


def _question(ledger: Accounts, error: BudgetExceededError) -> dict[str, Any]:
    budgets = ledger.db.read(stored_budgets)
    size = next((limits_of(each).get(error.measure, 0) for each in budgets if each.name == error.budget), 0)
    return {
        "type": "budget_exceeded",
        **{name: getattr(error, name) for name in ("budget", "measure", "used", "limit", "needed")},
        "resets_at": error.resets_at and error.resets_at.isoformat(),
        "offer": {error.measure: _offer(size, error)},
        "message": str(error),
    }


def _offer(size: float, error: BudgetExceededError) -> float:
    """The budget's limit once more, or what this call needs if that is greater."""
    reply = ASSUMED_OUTPUT * getattr(error, "per_output_token", 1)
    if error.measure == "usd":  # `needed` buys only the shortest of replies, and output is most of the price.
        return max(size, round(error.used + error.needed + reply - error.limit, 9))
    room = reply if error.measure in ("tokens", "output_tokens") and size < error.needed else 0
    return max(size, error.used + error.needed + room - error.limit)


def _amounts(answer: object, question: Mapping[str, Any]) -> dict[str, float]:
    if answer is True:
        return dict(question["offer"])
    if isinstance(answer, Mapping) and all(measure in MEASURES for measure in answer):
        return dict(answer)
    raise InvalidInputError(
        "invalid_grant", f"Resume with True, False, or amounts such as {question['offer']}. Nothing was granted."
    )
