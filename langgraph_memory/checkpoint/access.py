"""Who may open a thread. The checkpointer applies the calling agent's scope rule before it reads or writes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from langgraph_memory import compat
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.db.threads import Thread
from langgraph_memory.run_scope import RunScope, Scoped, ScopeRule, missing_user, named_user, rules_on

_rules_of_nodes: WeakKeyDictionary[object, set[ScopeRule]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Visitor:
    """Whom a call to the checkpointer is made for.

    Attributes:
        named: The user that the config names, whatever the agent's options say.
        scopes: The scopes that the agents' rules give for the config, if they have a user.
        is_exact: The rules are those of the calling graph. Otherwise they are those of every agent on the database.
        has_new_input: The call starts a run that brings input, as opposed to resuming or reading a thread.
        adds_user_message: The call is for an `update_state` that writes a message in the user's role.
        needs_user: Each of the calling graph's agents uses facts.
        error: What a `user` or `project` function raised, if one did.
    """

    named: str | None
    scopes: frozenset[RunScope]
    is_exact: bool
    has_new_input: bool
    adds_user_message: bool
    needs_user: bool
    error: Exception | None

    @property
    def user(self) -> str | None:
        """The user of the calling graph's agents if they agree on one, and otherwise the config's."""
        users = {scope.user for scope in self.scopes}
        return users.pop() if self.is_exact and len(users) == 1 else self.named

    def check(self, thread: Thread | None) -> None:
        """Refuse another user's thread, and new input that has no user."""
        if thread is None or thread.owner is None:
            if self.has_new_input and self.needs_user and not self.scopes:
                raise self.error or missing_user()
            return
        owning = [scope for scope in self.scopes if scope.user and threads.owner_of(scope.user) == thread.owner]
        if owning:
            if self.is_exact and all(thread.project not in (None, scope.project) for scope in owning):
                raise threads.foreign(thread, "project")
            return
        if self._is_named_owner(thread):
            return
        if self.named or (self.scopes and (self.is_exact or thread.shared)):
            raise threads.foreign(thread, "user")
        if self.has_new_input or self.adds_user_message:
            raise (self.is_exact and self.error) or missing_user()

    def _is_named_owner(self, thread: Thread) -> bool:
        """Whether the config's own user is the owner, where that counts: no agent's rule has overruled it yet."""
        if self.named is None or threads.owner_of(self.named) != thread.owner:
            return False
        return not self.is_exact or not self.scopes or (thread.project is None and not thread.shared)

    def must_claim(self, thread: Thread | None) -> bool:
        """Whether this run is the first to name the thread's owner by a `user` option.

        The run's writes are made on other threads, where its graph is unknown, so the owner is recorded at its start.
        """
        if not (self.is_exact and self.has_new_input) or (thread is not None and (thread.shared or thread.closed)):
            return False
        return self.user != self.named

    def claim(self, tx: Tx, name: str) -> None:
        thread = threads.acquire(tx, name)
        self.check(thread)
        user = self.user
        if user is not None and self.must_claim(thread):
            threads.change(tx, thread, owner=threads.owner_of(user), user_id=user, shared=True)


def identify_visitor(db: Database, config: RunnableConfig, *, has_new_input: bool = False) -> Visitor:
    """Apply the rules of the graph that is calling. If it is unknown or has none, apply every rule on the database."""
    caller = compat.find_caller()
    own_rules = _find_rules(caller.nodes) if caller else set()
    known_rules = rules_on(db)
    known_rules.update(own_rules)  # The agent's memory may be in another database than its checkpoints.
    scopes = set()
    error = None
    for rule in own_rules or list(known_rules):
        try:
            scope = compat.context_with(config).run(rule.apply, config)
        except Exception as raised:  # A config for `get_state` often lacks what the application's function reads.
            error = raised
            continue
        if scope.user is not None:
            scopes.add(scope)
    return Visitor(
        named=named_user(config),
        scopes=frozenset(scopes),
        is_exact=bool(own_rules),
        has_new_input=has_new_input or (caller is not None and caller.has_new_input),
        adds_user_message=caller is not None and any(map(_has_user_message, caller.updates)),
        needs_user=bool(own_rules) and all(rule.needs_user for rule in own_rules),
        error=error,
    )


def _has_user_message(update: object) -> bool:
    """Whether a state update has a user's message in any form. Bare text is one only under a key for messages."""
    if isinstance(update, Command):
        update = update.update
    fields = update if isinstance(update, Mapping) else getattr(update, "__dict__", {})
    for key, value in fields.items():
        given = getattr(value, "value", value)  # An `Overwrite` wraps its value.
        for part in given if isinstance(given, list) else [given]:
            if (not isinstance(part, str) or str(key).endswith("messages")) and _is_user_message(part):
                return True
    return False


def _is_user_message(value: Any) -> bool:
    try:
        return isinstance(convert_to_messages([value])[0], HumanMessage)
    except Exception:  # The state's other values may be of any shape.
        return False


def _find_rules(nodes: Iterable[object]) -> set[ScopeRule]:
    rules = set()
    for node in nodes:
        if node not in _rules_of_nodes:
            _rules_of_nodes[node] = {part._scope_rule for part in compat.list_parts(node) if isinstance(part, Scoped)}
        rules |= _rules_of_nodes[node]
    return rules
