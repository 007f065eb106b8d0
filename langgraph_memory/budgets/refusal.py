"""The errors that a budget raises, in a form that LangChain knows not to retry."""

from langchain_core.exceptions import ModelError

from langgraph_memory import errors


class BudgetExceededError(errors.BudgetExceededError, ModelError):
    """The public error, as a `ModelError`. `ModelRetryMiddleware` would retry any other, and then make it the reply.

    The public class cannot have this base, since the command line imports it and must start without LangChain.
    """

    is_retryable = False
    per_output_token: float = 1
    """What each further token of output would add to `needed`, if the measure counts output."""


class UnknownPriceError(errors.ProviderError, ModelError):
    """A budget limits dollars, and the model has no price. As a `ProviderError`, it makes a side job fall back."""

    is_retryable = False
