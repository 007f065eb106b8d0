"""The ledger as the package uses it: each call is reserved before it is sent, and settled afterwards."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace

from sqlalchemy import bindparam, literal_column, select, true

from langgraph_memory.budgets import totals
from langgraph_memory.budgets.prices import UNKNOWN, Model, Quote, Rates, quote
from langgraph_memory.budgets.refusal import BudgetExceededError, UnknownPriceError
from langgraph_memory.budgets.totals import Entry, Subjects
from langgraph_memory.budgets.values import AGENT, NANO, Allowance, Budget, Cost, Payer, Usage, check_amount, limits_of
from langgraph_memory.db import Database, Tx, upsert
from langgraph_memory.db.driver import Reply
from langgraph_memory.db.schema import ledger as tables
from langgraph_memory.errors import InvalidInputError, StorageError
from langgraph_memory.events import emit_fallback

_BUDGETS = select(tables.budgets).order_by(tables.budgets.c.name)
# A row for each budget, each with the price that was set for one model. With no budgets, there is still one row.
_TERMS = (
    select(*(tables.prices.c[rate] for rate in tables.RATES), tables.budgets)
    .select_from(select(literal_column("1").label("one")).subquery())
    .outerjoin(tables.prices, tables.prices.c.model == bindparam("model"))
    .outerjoin(tables.budgets, true())
    .order_by(tables.budgets.c.name)
)
SET_BUDGET = upsert(tables.budgets, replace=["per", "period", "covers", *tables.MEASURES])


@dataclass(slots=True)
class Charge:
    """One call's reservation. Unless it is settled, it stays charged as it is.

    Attributes:
        reserved: The cost that was asked for, with its output lowered to `max_output`.
        max_output: The output tokens that the budgets leave; None if none limits them.
    """

    reserved: Cost
    max_output: int | None
    _accounts: "Accounts"
    _entry: Entry
    _model: Model
    _rates: Rates | None
    _tightest: Allowance | None  # the limit that set `max_output`
    _per_token: float  # what a token of output counts for under that limit
    _settled: bool = False
    _settling: Tx | None = None  # the transaction that settles it; `_settled` is set once that commits

    def report(self, cost: Cost | None) -> None:
        """Settle in a transaction of its own. A storage failure is an event, since the reply is already paid for."""
        try:
            self._accounts.settle(self, cost)
        except StorageError as error:
            emit_fallback("settle", error, "the call stays charged as reserved")

    def exhausted(self) -> BudgetExceededError:
        """The error for a call that wrote all of `max_output` and still had no answer."""
        assert self._tightest is not None and self.max_output is not None
        spent = replace(self._tightest, used=self._tightest.limit)
        return BudgetExceededError(**asdict(spent), needed=round(self._tightest.left + self._per_token, 9))


@dataclass(frozen=True, slots=True)
class Terms:
    """The stored budgets, and the price that the application gave for one model."""

    budgets: list[Budget]
    rates: Rates | None

    def binding(self, who: Subjects, purpose: str, cost: Cost) -> "_Binding":
        """The budgets that limit something in `cost`, each with the subject that it limits."""
        covered = "all", "agent" if purpose == AGENT else "memory"
        return [
            (budget, subject)
            for budget in self.budgets
            if budget.covers in covered
            and (subject := who.under(budget)) is not None
            and any(cost.model_calls if measure == "usd" else getattr(cost, measure) for measure in limits_of(budget))
        ]


def ask_terms(tx: Tx, model: str = "") -> Callable[[], Terms]:
    """Submit the query for the terms of a call to this model, and return a function that reads them."""
    reply = tx.ask(_TERMS, {"model": model})

    def read() -> Terms:
        size = len(tables.RATES)
        budgets = [_budget(*row[size:]) for row in reply.rows if row[size] is not None]
        rates = tuple(reply.rows[0][:size])
        return Terms(budgets, None if rates[0] is None else rates)

    return read


class Tab:
    """Charges that no budget limits, which wait for a turn's next write instead of making one of their own."""

    def __init__(self, accounts: "Accounts", terms: Terms) -> None:
        self.accounts = accounts
        self.terms = terms
        self._waiting: list[tuple[Subjects, str, Cost]] = []
        self._is_open = True
        self._lock = threading.Lock()  # A background job may inherit the tab, and outlast it.

    def add(self, who: Subjects, purpose: str, cost: Cost, *, local: bool) -> bool:
        """Take a charge, or return False if it has to be admitted now. A local call costs nothing, so is not kept."""
        with self._lock:
            if not self._is_open or self.terms.binding(who, purpose, cost):
                return False
            if not local:
                self._waiting.append((who, purpose, cost))
            return True

    def pay(self, tx: Tx) -> None:
        paid = self._waiting[:]
        for who, purpose, cost in paid:
            _record(tx, who, purpose, cost, [])
        tx.after_commit.append(lambda: self._forget(len(paid)))

    def close(self) -> None:
        with self._lock:
            self._is_open = False
        if self._waiting:
            self.accounts.db.write(self.pay)

    def _forget(self, count: int) -> None:
        del self._waiting[:count]


_tab: ContextVar[Tab | None] = ContextVar("langgraph_memory_tab", default=None)


class Accounts:
    """Admits calls against the stored budgets, and records what they cost. `Ledger` is its public face."""

    def __init__(self, db: Database, budgets: Iterable[Budget] = ()) -> None:
        self.db = db
        self._pending = checked_budgets(budgets)
        self._has_seen_budgets = False

    def store_pending(self) -> None:
        """Store the budgets given at construction. Call it before opening a write that `reserve` is to join."""

        def work(tx: Tx) -> None:
            tx.lock("ledger:budgets")
            tx.execute_each(SET_BUDGET, [asdict(budget) for budget in self._pending[:]])
            tx.after_commit.append(self._pending.clear)

        if self._pending:
            self.db.write(work)

    def usage(self, payer: Payer) -> Usage:
        """What the payer's operation spent, else its thread, else its user, else everyone."""
        operation = payer.operation
        who = Subjects.of(payer, self.db)
        subject = who.operation or who.thread or (who.user if payer.user else totals.EVERYONE)

        def work(tx: Tx) -> Usage:
            (spent, by_model), now = totals.all_time(tx, subject), tx.now()
            limited = [
                (budget, under)
                for budget in ([] if operation else stored_budgets(tx))
                if (under := who.under(budget)) is not None and (payer.user or budget.per != "user")
            ]
            standing = totals.allowances(tx, limited, now)
            stages = {stage: sum((getattr(each, stage) for each in spent.values()), Cost()) for stage in tables.STAGES}
            return Usage(**stages, by_purpose=spent, budgets=tuple(standing), by_model=by_model)

        if not operation:
            self.store_pending()
        return self.db.read(work)

    @contextmanager
    def running_tab(self, terms: Terms) -> Iterator[Tab]:
        """In this block, `charge` puts what it can on the tab. Whatever is unpaid at its end is written then."""
        tab = Tab(self, terms)
        token = _tab.set(tab)
        try:
            yield tab
        finally:
            _tab.reset(token)
            tab.close()

    def reserve(
        self,
        payer: Payer,
        purpose: str,
        cost: Cost,
        *,
        least_output: int = 1,
        model: Model = UNKNOWN,
        terms: Terms | None = None,
    ) -> Charge:
        """Admit a call and charge `cost`, or raise `BudgetExceededError` and write nothing. Joins an outer write.

        Output can be capped, so a model call needs room only for its input and for `least_output` tokens more.
        Under a limit on dollars, a model with no price raises `UnknownPriceError`. `terms`, if given, are those that
        were just read for this model.
        """
        _check_cost(cost)
        who, writes = Subjects.of(payer, self.db), bool(cost.model_calls or cost.output_tokens)
        least = replace(cost, output_tokens=least_output) if writes else cost
        name = model.name if cost.model_calls else ""

        def work(tx: Tx) -> Charge:
            known = terms or ask_terms(tx, name)()
            binding = known.binding(who, purpose, least)
            rates = known.rates
            price = quote(model, rates, cost) if name else None
            if name and not price:
                _refuse_if_dollars_are_limited(binding, name)
            now, allowances = _admit(tx, who, binding, price.on(least) if price else least, price)
            rooms = [(room, each) for each in allowances if writes and (room := _room(each, cost, price)) is not None]
            room, tightest = min(rooms, key=lambda pair: pair[0]) if rooms else (None, None)
            reserved = cost if room is None or room >= cost.output_tokens else replace(cost, output_tokens=room)
            reserved, entry = price.on(reserved) if price else reserved, Entry(who, purpose, name, now)
            totals.add(tx, entry, reserved, settled=False)
            return Charge(reserved, room, self, entry, model, rates, tightest, _per_token(tightest, price))

        self.store_pending()
        return self.db.write(work)

    def charge(self, payer: Payer, purpose: str, cost: Cost, *, local: bool = False) -> None:
        """Reserve and settle in one step, for a call whose cost is known beforehand. Raises as `reserve` does.

        A `local` call costs no money, so it is recorded only if a budget limits it. That saves a write.
        """
        _check_cost(cost)
        who = Subjects.of(payer, self.db)
        is_alone = not self.db.in_transaction
        tab = _tab.get()
        if tab and tab.accounts is self and tab.add(who, purpose, cost, local=local):
            return

        def add(tx: Tx, binding: _Binding, if_no_budget: bool = False) -> Reply:
            if is_alone and not binding:
                tx.commit_asynchronously()
            return _record(tx, who, purpose, cost, binding, if_no_budget)

        self.store_pending()
        # With no budgets, one statement can find that out and record the call, which saves one of two round trips.
        if is_alone and not (local or self._has_seen_budgets):
            if self.db.write(lambda tx: add(tx, [], if_no_budget=True)).count:
                return
            self._has_seen_budgets = True
        if not local or self.db.read(ask_terms)().binding(who, purpose, cost):
            self.db.write(lambda tx: add(tx, ask_terms(tx)().binding(who, purpose, cost)))

    def settle(self, charge: Charge, cost: Cost | None) -> None:
        """Put what a call cost in place of its reservation, once; None leaves it. Joins an outer write.

        Providers report tokens alone, so calls and characters that `cost` leaves at zero stay as reserved.
        """
        if cost is None or charge._settled:
            return
        _check_cost(cost)
        held = charge.reserved
        counts = {name: getattr(cost, name) or getattr(held, name) for name in tables.COUNTS[2:]}
        final = replace(cost, **counts)
        if held.priced_calls and (price := quote(charge._model, charge._rates, final)):
            final = price.on(final)

        def work(tx: Tx) -> None:
            if charge._settling is tx:
                return
            charge._settling = tx
            tx.lock(f"ledger:{charge._entry.who.shard}")  # settling admits nothing, so it needs no budget's lock
            totals.settle(tx, charge._entry, held, final)
            tx.after_commit.append(lambda: setattr(charge, "_settled", True))

        self.db.write(work)


_Binding = list[tuple[Budget, int]]


def _record(tx: Tx, who: Subjects, purpose: str, cost: Cost, binding: _Binding, if_no_budget: bool = False) -> Reply:
    """Admit a call whose cost is known, and add it to the totals as settled."""
    now, _ = _admit(tx, who, binding, cost)
    return totals.add(tx, Entry(who, purpose, "", now), cost, settled=True, if_no_budget=if_no_budget)


def _refuse_if_dollars_are_limited(binding: _Binding, model: str) -> None:
    for budget, _ in binding:
        if budget.usd is not None:
            raise UnknownPriceError(
                "unknown_price",
                f"Budget {budget.name!r} limits dollars, and no price is known for the model {model!r}. Give one with "
                f"ledger.set_price({model!r}, input=..., output=...), in dollars for a million tokens.",
            )


def _room(allowance: Allowance, cost: Cost, price: Quote | None) -> int | None:
    """The output tokens that a limit leaves once the input is paid for. None if it does not limit output."""
    if allowance.measure == "usd":
        return price.output_for(allowance.left) if price and price.per_output_token else None
    taken = {"tokens": cost.input_tokens, "output_tokens": 0}.get(allowance.measure)
    return None if taken is None else int(allowance.left) - taken


def _per_token(allowance: Allowance | None, price: Quote | None) -> float:
    return float(price.per_output_token / NANO) if price and allowance and allowance.measure == "usd" else 1


def _admit(
    tx: Tx, who: Subjects, binding: _Binding, least: Cost, price: Quote | None = None
) -> tuple[float, list[Allowance]]:
    """Lock the totals, and give the time and where each limit stands. Raises if `least` does not fit."""
    pers = {budget.per for budget, _ in binding}
    # A shard's lock also guards the rows of its users. Locks are always taken in this order, to avoid deadlocks.
    if "all" in pers:
        tx.lock("ledger:all")
    tx.lock(f"ledger:{who.shard}")
    if "thread" in pers:
        tx.lock(f"ledger:thread:{who.thread}")
    now = tx.now(exact=bool(binding))  # An exact time costs a round trip, and matters only under a limit.
    allowances = totals.allowances(tx, binding, now)
    if refusing := [each for each in allowances if getattr(least, each.measure) > each.left]:
        # Name the limit that lasts longest, since waiting for another would not help.
        last = max(refusing, key=lambda each: each.resets_at.timestamp() if each.resets_at else float("inf"))
        error = BudgetExceededError(**asdict(last), needed=getattr(least, last.measure))
        error.per_output_token = _per_token(last, price)
        raise error
    return now, allowances


def _check_cost(cost: Cost) -> None:
    for amount in tables.COUNTS:
        check_amount(getattr(cost, amount), amount, "invalid_cost")


def stored_budgets(tx: Tx) -> list[Budget]:
    return [_budget(*row) for row in tx.rows(_BUDGETS, {})]


@functools.lru_cache(maxsize=256)
def _budget(*row: object) -> Budget:
    return Budget(**dict(zip(tables.budgets.c.keys(), row, strict=True)))  # type: ignore[arg-type]


def checked_budgets(budgets: Iterable[Budget]) -> list[Budget]:
    given = list(budgets) if isinstance(budgets, Iterable) else [budgets]
    if not all(isinstance(budget, Budget) for budget in given):
        raise InvalidInputError("invalid_budget", 'Budgets must be given as, say, Budget("daily", tokens=100_000).')
    if len({budget.name for budget in given}) < len(given):
        raise InvalidInputError("invalid_budget", "Two budgets have the same name. Give each its own.")
    return given
