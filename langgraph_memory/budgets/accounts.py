"""The ledger as the package uses it: each call is reserved before it is sent, and settled afterwards."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from langgraph_memory.budgets import totals
from langgraph_memory.budgets.ledger import Ledger, stored_budgets
from langgraph_memory.budgets.meter import Meter
from langgraph_memory.budgets.totals import Subjects
from langgraph_memory.budgets.values import AGENT, Allowance, Budget, Cost, Payer, check_amount
from langgraph_memory.db import Database, Tx
from langgraph_memory.db.schema import ledger as tables
from langgraph_memory.errors import BudgetExceededError, StorageError, describe
from langgraph_memory.events import MemoryEvent, emit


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
    _who: Subjects
    _purpose: str
    _at: float
    _locks: list[str]
    _settled: bool = False
    _settling: Tx | None = None  # it is not settled until that commits

    def report(self, cost: Cost | None) -> None:
        """Settle in a transaction of its own. A storage failure is an event, since the reply is already paid for."""
        try:
            self._accounts.settle(self, cost)
        except StorageError as error:
            emit(MemoryEvent("fallback", "settle", detail=f"{describe(error)}: the call stays charged as reserved"))


class Accounts(Ledger):
    """The ledger with its internal operations. Applications get it typed as `Ledger`, without these."""

    def __init__(self, db: Database, budgets: Iterable[Budget] = ()) -> None:
        super().__init__(db, budgets)
        self.db = db
        self.meter = Meter(self)

    def store_pending(self) -> None:
        """Store the budgets given at construction. Call it before opening a write that `reserve` is to join."""
        self._store_pending()

    def reserve(self, payer: Payer, purpose: str, cost: Cost) -> Charge:
        """Admit a call and charge `cost`, or raise `BudgetExceededError` and write nothing. Joins an outer write."""
        _check_cost(cost)
        who = Subjects.of(payer)
        covered = ("all", "agent" if purpose == AGENT else "memory")

        def work(tx: Tx) -> Charge:
            binding = [
                (budget, subject)
                for budget in stored_budgets(tx)
                if budget.covers in covered and (subject := who.under(budget)) is not None
            ]
            # The shard's lock guards its users' rows too. Always in this order, so that none deadlock.
            pers = {budget.per for budget, _ in binding}
            locks = ["ledger:all"] * ("all" in pers) + [f"ledger:{who.shard}"]
            locks += [f"ledger:thread:{who.thread}"] * ("thread" in pers)
            for name in locks:
                tx.lock(name)
            now = tx.now()
            room = _admit([each for pair in binding for each in totals.allowances(tx, *pair, now)], cost)
            reserved = cost if room is None or room >= cost.output_tokens else replace(cost, output_tokens=room)
            totals.reserve(tx, who, purpose, now, reserved)
            return Charge(reserved, room, self, who, purpose, now, locks)

        self._store_pending()
        return self._db.write(work)

    def settle(self, charge: Charge, cost: Cost | None) -> None:
        """Put what a call cost in place of its reservation, once; None leaves it. Joins an outer write.

        Providers report tokens alone, so calls and characters that `cost` leaves at zero stay as reserved.
        """
        if cost is None or charge._settled:
            return
        _check_cost(cost)
        held = charge.reserved
        counts = {name: getattr(cost, name) or getattr(held, name) for name in tables.AMOUNTS[2:]}
        final = replace(cost, **counts)

        def work(tx: Tx) -> None:
            if charge._settling is tx:
                return
            charge._settling = tx
            for name in charge._locks:
                tx.lock(name)
            totals.settle(tx, charge._who, charge._purpose, charge._at, held, final)
            tx.after_commit.append(lambda: setattr(charge, "_settled", True))

        self._db.write(work)


def _admit(allowances: list[Allowance], cost: Cost) -> int | None:
    """The output tokens that are left for a call; None if nothing limits them. Raises if the call does not fit."""
    # Output can be capped, so a model call needs room for its input and for one token more.
    writes = bool(cost.model_calls or cost.output_tokens)
    least = replace(cost, output_tokens=int(writes)) if allowances else cost
    refusing = [each for each in allowances if getattr(least, each.measure) > each.left]
    if refusing:
        # Name the limit that lasts longest, since waiting for another would not help.
        last = max(refusing, key=lambda each: each.resets_at.timestamp() if each.resets_at else float("inf"))
        raise BudgetExceededError(**asdict(last), needed=getattr(least, last.measure))
    taken = {"tokens": cost.input_tokens, "output_tokens": 0} if writes else {}
    return min((each.left - taken[each.measure] for each in allowances if each.measure in taken), default=None)


def _check_cost(cost: Cost) -> None:
    for amount in tables.AMOUNTS:
        check_amount(getattr(cost, amount), amount, "invalid_cost")
