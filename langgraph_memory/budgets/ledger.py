"""The ledger as applications see it: stored budgets, grants and usage."""

from dataclasses import asdict, replace

from sqlalchemy import delete, insert

from langgraph_memory.budgets.accounts import SET_BUDGET, Accounts, checked_budgets, stored_budgets
from langgraph_memory.budgets.meter import Meter
from langgraph_memory.budgets.totals import Subjects
from langgraph_memory.budgets.values import Budget, Payer, Usage, check_dollars, check_measure, limits_of
from langgraph_memory.concurrency.twins import twin
from langgraph_memory.db import Tx, upsert
from langgraph_memory.db.schema import ledger as tables
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.ids import check_id


class Ledger:
    """Budgets, and what was spent against them. It lies outside the checkpoints, so nothing refunds a call.

    It stores numbers, hashes and the names of models, and no user or thread id. The default embedder's calls are
    recorded only while a budget limits them. If none limits another embedder's, Postgres records them without waiting
    for the disk, so a crash of the server can lose the last second of those counts.

    Attributes:
        meter: A callback handler that holds a graph's model calls to the budgets.
    """

    meter: Meter

    def __init__(self, accounts: Accounts) -> None:
        self._accounts, self._db = accounts, accounts.db
        self.meter = Meter(accounts)

    def __repr__(self) -> str:
        return f"Ledger({self._db.backend.label!r})"

    def set(self, budget: Budget) -> None:
        """Store a budget, in place of any of the same name. It applies to what is already spent."""
        (budget,) = checked_budgets([budget])
        self._accounts.store_pending()
        self._db.write(lambda tx: tx.execute(SET_BUDGET, asdict(budget)))

    def remove(self, name: str) -> None:
        """Remove a budget and its grants. Spending stays on record."""

        def work(tx: Tx) -> None:
            _named(tx, name)
            tx.execute(delete(tables.budgets).where(tables.budgets.c.name == name))
            tx.execute(delete(tables.grants).where(tables.grants.c.budget == name))

        self._accounts.store_pending()
        self._db.write(work)

    def budgets(self) -> list[Budget]:
        """The stored budgets, by name."""
        self._accounts.store_pending()
        return self._db.read(stored_budgets)

    def grant(
        self,
        name: str,
        *,
        user: str | None = None,
        thread: str | None = None,
        tokens: int = 0,
        model_calls: int = 0,
        embedding_calls: int = 0,
        input_chars: int = 0,
        output_tokens: int = 0,
        usd: float = 0,
    ) -> None:
        """Allow more under a budget, for its current period. Name the user or the thread, as the budget's `per` is."""
        payer = _payer(user, thread)
        amounts = {
            "tokens": tokens,
            "model_calls": model_calls,
            "embedding_calls": embedding_calls,
            "input_chars": input_chars,
            "output_tokens": output_tokens,
            "usd": usd,
        }

        def work(tx: Tx) -> None:
            budget = _named(tx, name)
            # Ignoring a name would widen the grant: what was meant for one user would go to all.
            if (budget.per == "all" and (payer.user or payer.thread)) or (
                budget.per != "all" and getattr(payer, budget.per) is None
            ):
                advice = "Name no user or thread" if budget.per == "all" else f"Pass {budget.per}="
                raise InvalidInputError("invalid_grant", f"Budget {name!r} has per={budget.per!r}. {advice}.")
            add_grant(tx, name, payer, amounts)

        self._accounts.store_pending()
        self._db.write(work)

    def set_price(
        self, model: str, *, input: float, output: float, cached: float | None = None, cache_write: float | None = None
    ) -> None:
        """Store a model's price, in dollars for a million tokens. Later calls use it in place of any listed price.

        `model` is the name that `Usage.by_model` has for it. Tokens read from the cache, and those written to it, cost
        as much as other input unless `cached` and `cache_write` are given.
        """
        given = (input, output, *(input if rate is None else rate for rate in (cached, cache_write)))
        rates = dict(zip(tables.RATES, given, strict=True))
        for name, rate in rates.items():
            check_dollars(rate, f"A price's {name}", "invalid_price")
        row = {"model": check_id(model, "model's name"), **rates}
        self._db.write(lambda tx: tx.execute(upsert(tables.prices, replace=list(rates)), row))

    def usage(self, user: str | None = None, thread: str | None = None, *, operation: str | None = None) -> Usage:
        """What the operation spent, else the thread, else the user, else everyone.

        Its `budgets` are the overall ones, and those of the user and the thread that are named.
        """
        return self._accounts.usage(replace(_payer(user, thread), operation=operation))

    aset = twin(set)
    aremove = twin(remove)
    abudgets = twin(budgets)
    agrant = twin(grant)
    aset_price = twin(set_price)
    ausage = twin(usage)


def add_grant(tx: Tx, name: str, payer: Payer, amounts: dict[str, float]) -> None:
    budget = _named(tx, name)
    for measure, amount in amounts.items():
        check_measure(measure, amount, "A grant's", "invalid_grant")
    granted = {measure for measure, amount in amounts.items() if amount}
    subject = Subjects.of(payer).under(budget)
    if not granted or not granted <= limits_of(budget).keys() or subject is None:
        raise InvalidInputError(
            "invalid_grant", f"Budget {name!r} limits {', '.join(limits_of(budget))}. Grant an amount of that."
        )
    row = dict.fromkeys(tables.MEASURES, 0) | amounts
    tx.execute(insert(tables.grants), {"budget": name, "subject": subject, "at": tx.now(), **row})


def _named(tx: Tx, name: str) -> Budget:
    stored = {budget.name: budget for budget in stored_budgets(tx)}
    if not isinstance(name, str) or name not in stored:
        raise InvalidInputError("unknown_budget", f"No budget is named {name!r}. The stored ones are {list(stored)}.")
    return stored[name]


def _payer(user: object, thread: object) -> Payer:
    return Payer(
        None if user is None else check_id(user, "user id"), None if thread is None else check_id(thread, "thread id")
    )
