"""The model that memory calls for its own jobs."""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, MessageLikeRepresentation, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from langgraph_memory import compat, providers
from langgraph_memory.budgets.accounts import Accounts
from langgraph_memory.budgets.costs import estimate, reported
from langgraph_memory.budgets.meter import already_charged
from langgraph_memory.budgets.prices import Model
from langgraph_memory.budgets.values import Payer
from langgraph_memory.concurrency.waiting import within
from langgraph_memory.errors import InvalidInputError, ProviderError, describe, not_set_up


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
        return providers.assumed_window(self.resolved())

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
        reply = self.call(messages, payer=payer, purpose=purpose, max_output=max_output, timeout=timeout)
        return providers.read_reply(reply)

    def call(
        self,
        messages: Sequence[MessageLikeRepresentation],
        *,
        payer: Payer,
        purpose: str,
        max_output: int | None = None,
        timeout: float | None = None,
    ) -> AIMessage:
        """Make one call, out of the agent's streams. Raises `BudgetExceededError` or `ProviderError`.

        `max_output` is meant for the answer, so it is not applied to a model whose reasoning would use it up.
        """
        model, prompt = self.resolved(), [_encodable(message) for message in convert_to_messages(messages)]
        max_output = None if providers.reasons(model) else max_output
        least = providers.least_output(model)
        cost = estimate(prompt, max_output=_lowest(max_output, providers.chosen_cap(model)))
        charge = self._ledger.reserve(
            payer, purpose, cost, least_output=min(least, max_output or least), model=Model.of(model)
        )
        cap = _lowest(max_output, charge.max_output)
        capped = providers.cap_output(model, cap)
        config: RunnableConfig = {"tags": [TAG_NOSTREAM], "run_name": f"memory_{purpose}"}

        def send() -> AIMessage:
            try:
                with already_charged():
                    context = compat.context_with(_unstreamed())
                    reply: Any = context.run(capped.model.invoke, prompt, config, **capped.settings)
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
            if capped.is_capped and cap == charge.max_output and providers.is_cut_off(reply):
                raise charge.exhausted()
            return reply

        try:
            return within(timeout, send)  # a late call runs on, and is settled if it ever returns
        except TimeoutError:
            raise ProviderError(
                "model_timeout", f"The model's {purpose} call took over {timeout:g} seconds. Try again."
            ) from None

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
        return providers.valid_unicode(value) if isinstance(value, str) else value

    return message.model_copy(update={"content": mended(message.content)})


def _lowest(*caps: int | None) -> int | None:
    return min((cap for cap in caps if cap is not None), default=None)


def _unstreamed() -> RunnableConfig | None:
    """The running config, without the callback handlers that feed the caller's streams. Tracers stay.

    `astream_events` pays no heed to the tag that keeps a call out of LangGraph's message stream.
    """
    config = compat.running_config()
    if not config or not (callbacks := config.get("callbacks")):
        return config
    if not isinstance(callbacks, BaseCallbackManager):
        return config | {"callbacks": [handler for handler in callbacks if not _feeds_a_stream(handler)]}
    manager = callbacks.copy()
    for handler in filter(_feeds_a_stream, (*callbacks.handlers, *callbacks.inheritable_handlers)):
        manager.remove_handler(handler)
    return config | {"callbacks": manager}


def _feeds_a_stream(handler: object) -> bool:
    return hasattr(handler, "tap_output_aiter")  # the method by which LangChain itself knows such a handler
