"""The callback handler that holds a graph's own model calls to the budgets."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook

from langgraph_memory import compat
from langgraph_memory.budgets.accounts import Accounts, Charge
from langgraph_memory.budgets.costs import estimate, reported
from langgraph_memory.budgets.prices import Model
from langgraph_memory.budgets.values import AGENT, Cost, Payer
from langgraph_memory.concurrency.forks import ForkSafeLock
from langgraph_memory.errors import BudgetExceededError
from langgraph_memory.providers import given_cap
from langgraph_memory.run_scope import ScopeRule

_MAX_IN_FLIGHT = 10_000  # The oldest are dropped beyond this, since a cancelled call never reports its end.
_charged: ContextVar[bool] = ContextVar("langgraph_memory_charged", default=False)
# Shared by all meters, so that a graph and its subgraph may each have one.
_in_flight: dict[tuple[Accounts, UUID], Charge | None] = {}
_in_flight_lock = ForkSafeLock()


@contextmanager
def already_charged() -> Iterator[None]:
    """Meters pass over the model calls of this block, which the caller has reserved itself."""
    token = _charged.set(True)
    try:
        yield
    finally:
        _charged.reset(token)


_nested_meter: ContextVar["Meter | None"] = ContextVar("langgraph_memory_nested_meter", default=None)
register_configure_hook(_nested_meter, inheritable=True)


@contextmanager
def metering(meter: "Meter") -> Iterator[None]:
    """Attach a meter to every model call that is made in this block, whatever config the call is given."""
    token = _nested_meter.set(meter)
    try:
        yield
    finally:
        _nested_meter.reset(token)


def _is_not_a_refusal(record: logging.LogRecord) -> bool:
    """A log filter. LangChain logs any error from a callback handler as a bug in it, even one that is meant."""
    args = record.args if isinstance(record.args, tuple) else ()
    refusals = ("BudgetExceededError(", "UnknownPriceError(", "GraphInterrupt(")
    return not (args[:1] == ("Meter",) and str(args[-1]).startswith(refusals))


class Meter(BaseCallbackHandler):
    """Reserves each model call before it is sent, and settles it afterwards.

    Its methods are synchronous and not inline, so in an async run LangChain calls them in a thread.

    Example:
        `graph.compile(checkpointer=saver).with_config(callbacks=[saver.ledger.meter])`
    """

    raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(
        self,
        ledger: Accounts,
        payer: Callable[[], Payer] | None = None,
        ask: Callable[[Accounts, BudgetExceededError, Payer], None] | None = None,
        covers: Callable[[Mapping[str, Any]], bool] | None = None,
    ) -> None:
        self._ledger = ledger
        self._payer = payer
        self._ask = ask
        self._covers = covers  # Picks the calls to charge, by their metadata. By default, all.

    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        if self._covers and not self._covers(kwargs.get("metadata") or {}):
            return
        key = (self._ledger, run_id)
        with _in_flight_lock:
            if _charged.get() or key in _in_flight:
                return
            _in_flight[key] = None
            if len(_in_flight) > _MAX_IN_FLIGHT:
                del _in_flight[next(iter(_in_flight))]
        charge = None
        try:
            params, metadata = kwargs.get("invocation_params") or {}, kwargs.get("metadata") or {}
            cost = estimate(messages[0], params.get("tools") or (), given_cap(params))
            payer = self._payer() if self._payer else self._running_payer(metadata)
            charge = self._admit(payer, cost, Model.named(metadata.get("ls_provider"), metadata.get("ls_model_name")))
        finally:
            with _in_flight_lock:
                if charge:
                    _in_flight[key] = charge
                else:
                    _in_flight.pop(key, None)

    def on_llm_start(self, serialized: dict[str, Any], prompts: list[str], *, run_id: UUID, **kwargs: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], run_id=run_id, **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        # Each of a call's choices carries the usage of the whole call.
        first = next((choice for choices in response.generations for choice in choices), None)
        if (charge := self._land(run_id)) and isinstance(first, ChatGeneration):
            charge.report(reported(first.message))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._land(run_id)

    def _admit(self, payer: Payer, cost: Cost, model: Model) -> Charge:
        logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_not_a_refusal)
        while True:
            try:
                return self._ledger.reserve(payer, AGENT, cost, model=model)
            except BudgetExceededError as error:
                if self._ask is None:
                    raise
                self._ask(self._ledger, error, payer)

    def _land(self, run_id: UUID) -> Charge | None:
        with _in_flight_lock:
            return _in_flight.pop((self._ledger, run_id), None)

    def _running_payer(self, metadata: Mapping[str, Any]) -> Payer:
        # A model called outside any graph has no running config, only its metadata.
        scope = ScopeRule().apply(compat.running_config() or {"configurable": metadata})
        if scope.user is None:  # Refusing a run is the agent's job. Whatever it lets through must be paid for.
            scope = replace(scope, is_anonymous=False).resolved(self._ledger.db)
        return Payer(scope.user, scope.thread)
