"""One model call through the middleware: what happens before it and after it, for sync and async alike."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, BaseMessage
from langgraph.types import Command

from langgraph_memory.budgets import Charge, Cost, ask_for_more, cap_output, chosen_cap, reported
from langgraph_memory.budgets.costs import ASSUMED_OUTPUT
from langgraph_memory.context.compaction import run as compaction
from langgraph_memory.context.messages import calls_of, text_of
from langgraph_memory.context.prompt import status
from langgraph_memory.context.prompt.layout import Layout, lay_out
from langgraph_memory.db import Tx
from langgraph_memory.errors import BudgetExceededError, StorageError, describe
from langgraph_memory.events import MemoryEvent, emit
from langgraph_memory.graph import steps
from langgraph_memory.graph.binding import Binding, Step
from langgraph_memory.graph.tools.hooks import STOPPED
from langgraph_memory.memory import parts_of

_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|prompt is too long|input is too long|too many (input )?tokens(?! per)"
    r"|exceeds the maximum number of tokens|maximum prompt length|reduce the length of the messages",
    re.IGNORECASE,
)


def is_overflow(error: Exception) -> bool:
    """Some providers say so only in words. A rate limit can use the same ones."""
    if isinstance(error, ContextOverflowError):
        return True
    return getattr(error, "status_code", None) != 429 and bool(_OVERFLOW.search(str(error)))


class _Overtaken(Exception):
    """An erasure or a stop came while the prompt was being built."""


@dataclass
class ModelCall:
    binding: Binding
    request: ModelRequest[Any]
    step: Step | None = None
    charge: Charge | None = None
    sent: int = 0
    cap: int | None = None

    def prepare(self) -> ModelRequest[Any] | None:
        """The request to send, reserved in the ledger. None if the turn was asked to stop."""
        while True:
            step = self.step = self.step or self._open()
            if step.session.branch.stopped:
                return None
            with self.binding.reporting(step):
                try:
                    return self._prepare(step)
                except _Overtaken:
                    self.step = None

    def halve(self) -> bool:
        """After an overflow, aim at half of what was sent. False if that was already tried."""
        if self.cap is not None or self.step is None:
            return False
        # The system prompt and tools cannot shrink. Where they are most of it, half would leave nothing else.
        fixed = self.step.session.fixed_tokens
        self.cap = max(self.sent // 2, fixed + (self.sent - fixed) * 2 // 5)
        return True

    def _open(self) -> Step:
        request = self.request
        frame = self.binding.frame(request.model, self._system, self._schemas)
        step = self.binding.open(request.state, None, running=True, frame=frame)
        step.session.overlay = _overlay(step, request.messages)
        return step

    @property
    def _system(self) -> list[BaseMessage]:
        return [self.request.system_message] if self.request.system_message else self.binding.system

    @property
    def _schemas(self) -> list[Any]:
        return [*self.request.tools, *filter(None, [self.request.response_format])]

    def _prepare(self, step: Step) -> ModelRequest[Any]:
        binding, session, request = self.binding, step.session, self.request
        if self.cap is not None:
            emit(MemoryEvent("fallback", "overflow", detail="the provider refused the prompt: compacting to half"))
            session.view.cap = self.cap
        steps.supply(binding, step)
        layout = lay_out(session)
        if compaction.is_due(session, layout):
            layout = steps.compact(binding, step)
            if session.branch.asked_to_stop():
                raise _Overtaken
        system = steps.one_system_message(step, self._system)
        self.sent, self.charge = layout.tokens, self._reserve(step, layout, system)
        steps.prepare_ahead(binding, step, layout)
        settings = request.model_settings | cap_output(request.model, self.charge.max_output, request.model_settings)
        return request.override(
            system_message=cast(Any, system[0]) if system else None,
            messages=cast(Any, layout.messages),
            model_settings=settings,
        )

    def _reserve(self, step: Step, layout: Layout, system: list[BaseMessage]) -> Charge:
        session, ledger = step.session, parts_of(self.binding.memory).ledger
        cost = Cost(
            input_tokens=session.branch.calibration.real(layout.tokens),
            output_tokens=chosen_cap(self.request.model, self.request.model_settings) or ASSUMED_OUTPUT,
            model_calls=1,
            input_chars=sum(len(text_of(message)) for message in (*system, *layout.messages))
            + sum(self.binding.sizes.of(schema).chars for schema in self._schemas),
        )
        record = status.recorder(session, layout)

        def work(tx: Tx) -> Charge:
            if not record() and not session.branch.thread.closed:
                raise _Overtaken
            return ledger.reserve(step.payer, "agent", cost)

        ledger.store_pending()
        while True:
            try:
                return session.branch.db.write(work)
            except BudgetExceededError as error:
                if self.binding.options.on_budget != "ask":
                    raise
                ask_for_more(ledger, error, step.payer)

    def finish(self, response: ModelResponse[Any] | None) -> ExtendedModelResponse[Any]:
        """Store the reply and settle its cost. With no response, the turn was stopped."""
        step = self.step
        assert step is not None
        branch = step.session.branch
        with self.binding.reporting(step):
            if response is None:
                emit(MemoryEvent("stopped", "model"))
                response, self.charge = ModelResponse([AIMessage(STOPPED)]), None
            for message in response.result:
                message.id = message.id or str(uuid.uuid4())
            final = response.structured_response is not None or not any(map(calls_of, response.result))
            update = self.binding.update(step, evict=True, added=response.result)

            def work(tx: Tx) -> None:
                branch.add_reply(response.result, final=final)
                if self.charge and response.result:
                    parts_of(self.binding.memory).ledger.settle(self.charge, reported(response.result[0]))

            try:
                # After a power cut the next step stores the reply again, and the call stays charged as reserved.
                branch.db.write(work, synced=False)
            except StorageError as error:
                emit(MemoryEvent("fallback", "history", detail=f"{describe(error)}: the next step stores the reply"))
            if final and not (self.binding.options.facts and self.binding.options.capture):
                steps.end_turn(self.binding, step)
        return ExtendedModelResponse(response, Command(update=update) if update else None)


def _overlay(step: Step, wanted: Sequence[BaseMessage]) -> dict[int, list[BaseMessage]]:
    """Outer middleware's edits, omissions and additions to the state's messages, by depth."""
    held, branch = step.messages, step.session.branch
    if len(held) == len(wanted) and all(mine is theirs for mine, theirs in zip(held, wanted, strict=True)):
        return {}
    originals = {item.depth: message for item, message in zip(branch.lead + branch.items, held, strict=True)}
    depths = {message.id or id(message): depth for depth, message in originals.items()}
    first = max(branch.view.base, branch.view.cut)
    overlay: dict[int, list[BaseMessage]] = {item.depth: [] for item in branch.items}
    at = first
    for message in wanted:
        depth = depths.get(message.id or id(message))
        if depth is None or depth >= 0:
            at = max(at, first) if depth is None else depth
            overlay.setdefault(at, []).append(message)
    return {depth: messages for depth, messages in overlay.items() if messages != [originals.get(depth)]}
