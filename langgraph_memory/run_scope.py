"""Whose run this is, according to its config."""

from collections.abc import Mapping
from typing import Any

from langgraph_memory.errors import InvalidInputError
from langgraph_memory.ids import check_id


def named_user(config: Mapping[str, Any]) -> str | None:
    """The server's authenticated user, else `user_id` in the runtime context, else in `configurable`."""
    configurable = config.get("configurable") or {}
    runtime = configurable.get("__pregel_runtime")
    authenticated = getattr(getattr(runtime, "server_info", None), "user", None)
    context = getattr(runtime, "context", None)
    for user in (
        getattr(authenticated, "identity", None),
        context.get("user_id") if isinstance(context, Mapping) else getattr(context, "user_id", None),
        configurable.get("user_id"),
    ):
        if user is not None and user != "":
            return check_id(user, "user id")
    return None


def missing_user() -> InvalidInputError:
    return InvalidInputError(
        "missing_user",
        'Memory needs to know whose it is. Put "user_id" in the config\'s "configurable" or in the runtime context, '
        "or give the user= option. For notes and compaction alone, pass facts=False.",
    )
