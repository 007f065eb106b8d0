"""Turning any error into a page that says what happened. An end user is told nothing about the system behind it."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from langgraph_memory.errors import AgentMemoryError, BudgetExceededError, ConflictError, InvalidInputError
from langgraph_memory.events import logger
from langgraph_memory.web.visit import Visit

_TITLES = {
    400: "That did not work",
    401: "Please sign in",
    403: "That is not allowed",
    404: "Not found",
    409: "That could not be changed",
    429: "A limit has been reached",
    500: "Something went wrong",
    503: "Memory cannot be reached",
}
_MISSING = ("not_found", "unknown_id", "unknown_thread", "unknown_user")
_IN_PLAIN_WORDS = {
    404: "That is no longer remembered.",
    409: "This memory cannot be changed like that. Go back to see how it stands now.",
    429: "Please try again later.",
    503: "Please try again in a moment.",
}
STALE = "This memory was changed by someone else after you opened it, so your change was not applied."


def explain(visit: Visit, error: Exception) -> Response:
    status = find_status(error)
    if status >= 500:
        logger.error("A memory page failed.", exc_info=None if isinstance(error, AgentMemoryError) else error)
    title = _TITLES.get(status, _TITLES[400])
    typed = [text for text in visit.fields.getlist("text") if text]
    response = visit.render("failure.html", status, title=title, message=describe(visit, error), typed=typed)
    if isinstance(error, HTTPException):  # The application's own, such as a redirect to its sign-in.
        response.headers.update(error.headers or {})
    return response


def find_status(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    if not isinstance(error, AgentMemoryError):
        return 500
    if error.code in _MISSING:
        return 404
    statuses = {InvalidInputError: 400, ConflictError: 409, BudgetExceededError: 429}
    return statuses.get(type(error), 503)


def describe(visit: Visit, error: Exception) -> str:
    if isinstance(error, HTTPException):
        return str(error.detail)
    if not isinstance(error, AgentMemoryError):
        return "The error is in the server's log. Please try again."
    if error.code == "stale_version":
        return STALE
    if visit.is_operator:
        return str(error)
    return _IN_PLAIN_WORDS.get(find_status(error), str(error))
