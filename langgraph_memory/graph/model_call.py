"""One model call through the middleware: turning LangChain's request into a `Turn`'s prompt, and its response back."""

from typing import Any, cast

from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage
from langgraph.types import Command

from langgraph_memory.budgets import Cost, Model, reported
from langgraph_memory.budgets.costs import ASSUMED_OUTPUT
from langgraph_memory.context.messages import calls_of, text_of
from langgraph_memory.context.prompt import prefix
from langgraph_memory.context.prompt.layout import Layout
from langgraph_memory.events import MemoryEvent, emit, emit_fallback
from langgraph_memory.graph import ending
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.tools.hooks import STOPPED
from langgraph_memory.graph.turn import Prompt, Turn
from langgraph_memory.providers import cap_output, chosen_cap, is_cut_off, is_overflow, least_output


class ModelCall:
    """The parts of a call that are the same in sync and async code. Each may block on the database."""

    def __init__(self, binding: Binding, request: ModelRequest[Any], *, has_after_agent: bool) -> None:
        self._has_after_agent = has_after_agent
        self._binding, self._request = binding, request
        self._system: list[BaseMessage] = [request.system_message] if request.system_message else binding.system
        self._schemas = [*request.tools, *filter(None, [request.response_format])]
        self._model = Model.of(request.model, request.model_settings)
        self._turn: Turn | None = None
        self._prompt: Prompt | None = None
        self._overflowed = self._capped = False

    @property
    def turn(self) -> Turn:
        if self._turn is None:
            request = self._request
            frame = self._binding.frame(request.model, self._system, self._schemas)
            self._turn = Turn(
                self._binding,
                request.state,
                None,
                running=True,
                frame=frame,
                requested=request.messages,
                load_for=self._model.name,
            )
        return self._turn

    def prepare(self) -> ModelRequest[Any] | None:
        """The request to send, reserved in the ledger. None if the turn was asked to stop."""
        if self._prompt:
            self.turn.shrink_after_overflow(self._prompt)
        prompt = self._prompt = self.turn.prepare(self._system, whole=True, price=self._price)
        if prompt is None:
            return None
        request = self._request
        cap = cap_output(request.model, prompt.charge.max_output if prompt.charge else None, request.model_settings)
        self._capped = cap.is_capped
        return request.override(
            system_message=cast(Any, prompt.system[0]) if prompt.system else None,
            messages=cast(Any, prompt.layout.messages),
            model=cap.model,
            model_settings=request.model_settings | cap.settings,
        )

    def may_retry(self, error: Exception) -> bool:
        """Whether to `prepare` a smaller request after this error. That is tried once, after an overflow."""
        first, self._overflowed = not self._overflowed, True
        return first and is_overflow(error)

    def finish(self, response: ModelResponse[Any] | None) -> ExtendedModelResponse[Any]:
        """Settle the call's cost, and see that its reply gets stored. With no response, the turn was stopped."""
        turn = self.turn
        with turn.reporting():
            if response is None:
                emit(MemoryEvent("stopped", "model"))
                response = ModelResponse([AIMessage(STOPPED)])
            self._check_cap(response.result)
            update = turn.finish(response.result, self._prompt.charge if self._prompt else None)
            if self._prompt:
                prefix.stamp(response.result, self._prompt.digest)
            is_last = response.structured_response is not None or not any(map(calls_of, response.result))
            ending.after_reply(turn, response.result, is_last=is_last, has_after_agent=self._has_after_agent)
        return ExtendedModelResponse(response, Command(update=update) if update else None)

    def _check_cap(self, replies: list[BaseMessage]) -> None:
        """Report a reply that a budget cut short. One that is all reasoning is charged, but kept out of the thread."""
        reply, charge = next(iter(replies), None), self._prompt and self._prompt.charge
        if not (self._capped and charge and isinstance(reply, AIMessage) and is_cut_off(reply)):
            return
        if not text_of(reply).strip():
            charge.report(reported(reply))
            raise charge.exhausted()
        emit_fallback("model", "budget_exceeded", "the reply was cut off where the budget ended")

    def _price(self, system: list[BaseMessage], layout: Layout) -> tuple[Cost, int, Model]:
        cost = Cost(
            input_tokens=self.turn.session.branch.calibration.real(layout.tokens),
            output_tokens=chosen_cap(self._request.model, self._request.model_settings) or ASSUMED_OUTPUT,
            model_calls=1,
            input_chars=sum(_chars(message) for message in (*system, *layout.messages))
            + sum(self._binding.sizes.of(schema).chars for schema in self._schemas),
        )
        return cost, least_output(self._request.model, self._request.model_settings), self._model


def _chars(message: BaseMessage) -> int:
    content = message.content
    return len(content if isinstance(content, str) and not calls_of(message) else text_of(message))
