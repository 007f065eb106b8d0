"""Whose memory a run uses. The nodes, the middleware, the meter and `current_facts` all resolve it here."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast
from weakref import WeakSet

from langchain_core.runnables import RunnableConfig

from langgraph_memory import compat
from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.db import Database, threads
from langgraph_memory.db.threads import Thread
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.ids import check_id

Named = str | Callable[[RunnableConfig], str]
DEFAULT_PROJECT = "default"


@dataclass(frozen=True, slots=True)
class RunScope:
    """The user, project and thread of a run.

    Attributes:
        project: None where no option names one, and the thread has not been looked up yet.
        agent: The agent whose own facts are used; None for the project's.
        shared: An option named another user than the config does, such as a chat room.
        is_anonymous: The run brings new input and names no user, so it must not act as the thread's owner.
    """

    user: str | None
    project: str | None
    agent: str | None
    thread: str | None
    shared: bool = False
    is_anonymous: bool = False

    def on(self, thread: Thread | None) -> Self:
        """This scope with its gaps filled from the stored thread. Raises if that thread is someone else's."""
        if thread is None:
            return replace(self, project=self.project or DEFAULT_PROJECT)
        # Code that has no options cannot tell whom a `user` option names. The agent that has the option checks that.
        if self.is_anonymous and thread.owner and not (self.project is None and thread.shared):
            raise missing_user()
        if self.project is None:
            threads.check_user(thread, self.user)
            return replace(self, user=thread.user_id or self.user, project=thread.project or DEFAULT_PROJECT)
        if user := self.user or thread.user_id:
            threads.check_claim(thread, user, self.project, shared=self.shared)
        return replace(self, user=user)

    def resolved(self, db: Database) -> Self:
        """`on` this run's thread, as it is stored now."""
        name = self.thread
        return self.on(db.read(lambda tx: threads.finding(tx, name))() if name else None)

    @property
    def facts(self) -> tuple[str, str, str | None]:
        """The user, project and agent that name this scope's facts. Raises if there is no user."""
        if self.user is None:
            raise missing_user()
        return self.user, self.project or DEFAULT_PROJECT, self.agent


@dataclass(frozen=True, eq=False)
class ScopeRule:
    """What an agent's options say about its scope. With no arguments, it is the rule for code that has no options."""

    user: Named | None = None
    project: Named | None = None
    agent: str | None = None
    needs_user: bool = False

    def apply(self, config: Mapping[str, Any]) -> RunScope:
        """The scope according to the config and the options alone."""
        named = named_user(config)
        chosen = evaluate(self.user, config)
        if chosen is None:
            user = named
        elif chosen == "":
            raise missing_user()
        else:
            user = check_id(chosen, "user id")
        project = None if self.project is None else check_id(evaluate(self.project, config), "project")
        is_anonymous = user is None and _has_new_input(config)
        return RunScope(user, project, self.agent, thread_id(config), user != named, is_anonymous)


class Scoped:
    """A part of a graph that has a scope rule. The checkpointer looks for these in the graph that calls it."""

    _scope_rule: ScopeRule


_rules_by_database: dict[str, WeakSet[ScopeRule]] = {}


def rules_on(db: Database) -> WeakSet[ScopeRule]:
    """The rules of this process's agents on a database, whichever `AgentMemory` or `JournalSaver` opened it."""
    return _rules_by_database.setdefault(db.backend.label, WeakSet())


def _has_new_input(config: Mapping[str, Any]) -> bool:
    run = compat.Run.of(cast(RunnableConfig, config)) if config.get("configurable") else None
    return run is not None and run.has_new_input


def named_user(config: Mapping[str, Any]) -> str | None:
    """The server's authenticated user, else `user_id` in the runtime context, else in `configurable`."""
    runtime = compat.runtime_of(config)
    authenticated = runtime.server_info.user if runtime and runtime.server_info else None
    for user in (None if authenticated is None else authenticated.identity, read_setting(config, "user_id")):
        if user is not None and user != "":
            return check_id(user, "user id")
    return None


def read_setting(config: Mapping[str, Any], name: str) -> Any:
    """A value of the runtime context, or else of `configurable`."""
    runtime = compat.runtime_of(config)
    context = runtime.context if runtime else None
    value = context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)
    return (config.get("configurable") or {}).get(name) if value is None or value == "" else value


def thread_id(config: Mapping[str, Any]) -> str | None:
    name = (config.get("configurable") or {}).get("thread_id")
    return None if name is None else check_id(name, "thread id")


def nesting(config: RunnableConfig) -> str:
    """The nodes of outer graphs that the running graph is nested in, as `|outer|inner`. Empty at the top."""
    parts = str(config["configurable"].get("checkpoint_ns", "")).split("|")[:-1]
    return "".join(f"|{part.partition(':')[0]}" for part in parts if not part.isdigit())


def missing_user() -> InvalidInputError:
    return InvalidInputError(
        "missing_user",
        'Memory needs to know whose it is. Put "user_id" in the config\'s "configurable" or in the runtime context, '
        "or give the user= option. For notes and compaction alone, pass facts=False.",
    )


def evaluate(option: object, config: Mapping[str, Any]) -> Any:
    """An option's value for a run. It may be a function of the config, or a function of nothing."""
    if not callable(option):
        return option
    return option(config) if inspect.signature(option).parameters else option()


UserFunction = Callable[[Any], Any]
"""An application's function of an HTTP request, plain or async. It returns a user's id, or None for nobody."""


async def identify_user(function: UserFunction, request: Any) -> str | None:
    """Ask whose request it is. A plain function runs in a thread, since it may query a database."""
    user = await off_loop(function, request)
    if inspect.isawaitable(user):
        user = await user
    return None if user in (None, "") else check_id(user, "user id")
