"""The error that a budget raises, in a form that LangChain knows not to retry."""

from langchain_core.exceptions import ModelError

from langgraph_memory import errors


class BudgetExceededError(errors.BudgetExceededError, ModelError):
    """`ModelRetryMiddleware` retries any error but a `ModelError`, and then makes it the assistant's reply.

    The public class cannot have this base, since the command line imports it and must start without LangChain.
    """

    is_retryable = False
