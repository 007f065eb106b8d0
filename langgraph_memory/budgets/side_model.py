"""The model that memory calls for its own jobs."""

import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, MessageLikeRepresentation, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from langgraph_memory.budgets.accounts import Accounts
from langgraph_memory.budgets.costs import estimate, reported
from langgraph_memory.budgets.meter import already_charged
from langgraph_memory.budgets.values import Payer
from langgraph_memory.errors import InvalidInputError, ProviderError, describe, not_set_up
from langgraph_memory.providers import assumed_window, cap_output, chosen_cap, read_reply, valid_unicode


class SideModel:
    """A chat model, or a `"provider:name"` made into one on first use, whose every call is metered."""

    def __init__(self, ledger: Accounts, model: BaseChatModel | str) -> None:
        if not (isinstance(model, str) or callable(getattr(model, "invoke", None))):
            raise InvalidInputError(
                "invalid_model", f'The model must be a chat model or "provider:name"; got {type(model).__name__}.'
            )
        self._ledger = ledger
        self._model = model

    @property
    def window(self) -> int | None:
        """The model's context window in tokens, if that is known."""
        return assumed_window(self.resolved())

    def ask(
        self,
        messages: Sequence[MessageLikeRepresentation],
        *,
        payer: Payer,
        purpose: str,
        max_output: int | None = None,
        timeout: float | None = None,
    ) -> str:
        """Like `call`, but gives the reply's text without reasoning. A cut-off or filtered reply is a failure."""
        return read_reply(self.call(messages, payer=payer, purpose=purpose, max_output=max_output, timeout=timeout))

    def call(
        self,
        messages: Sequence[MessageLikeRepresentation],
        *,
        payer: Payer,
        purpose: str,
        max_output: int | None = None,
        timeout: float | None = None,
    ) -> AIMessage:
        """Make one call, out of the agent's message stream. Raises `BudgetExceededError` or `ProviderError`."""
        model, prompt = self.resolved(), [_encodable(message) for message in convert_to_messages(messages)]
        cost = estimate(prompt, max_output=_lowest(max_output, chosen_cap(model)))
        charge = self._ledger.reserve(payer, purpose, cost)
        settings = cap_output(model, _lowest(max_output, charge.max_output))
        config: RunnableConfig = {"tags": [TAG_NOSTREAM], "run_name": f"memory_{purpose}"}

        def send() -> AIMessage:
            try:
                with already_charged():
                    reply: Any = model.invoke(prompt, config, **settings)
            except Exception as error:
                raise ProviderError(
                    "model_timeout" if "Timeout" in type(error).__name__ else "model_failed",
                    f"The model's {purpose} call failed ({describe(error)}). Check its key and service, and try again.",
                ) from error
            if not isinstance(reply, AIMessage):
                raise ProviderError(
                    "model_failed", f"The model gave a {type(reply).__name__}, not a message. Pass a plain chat model."
                )
            charge.report(reported(reply))
            return reply

        return send() if timeout is None else _within(timeout, send, purpose)

    def resolved(self) -> BaseChatModel:
        if isinstance(name := self._model, str):
            from langchain.chat_models import init_chat_model

            try:
                model = init_chat_model(name)
            except Exception as error:
                raise not_set_up("model", name, error) from error
            self._model = model
            return model
        return name


def _encodable(message: BaseMessage) -> BaseMessage:
    def mended(value: Any) -> Any:
        if isinstance(value, list):
            return [mended(each) for each in value]
        if isinstance(value, dict):
            return {key: mended(each) for key, each in value.items()}
        return valid_unicode(value) if isinstance(value, str) else value

    return message.model_copy(update={"content": mended(message.content)})


def _lowest(*caps: int | None) -> int | None:
    return min((cap for cap in caps if cap is not None), default=None)


def _within(seconds: float, send: Callable[[], AIMessage], purpose: str) -> AIMessage:
    """A blocking call cannot be cancelled. It is left to a daemon thread, which settles it if it ever returns."""
    future: Future[AIMessage] = Future()

    def run() -> None:
        try:
            future.set_result(send())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="memory-side-call", daemon=True).start()
    if not wait([future], seconds).done:
        raise ProviderError("model_timeout", f"The model's {purpose} call took over {seconds:g} seconds. Try again.")
    return future.result()
