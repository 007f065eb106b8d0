"""What an application can do to a thread between steps: edit its notes, compact it, hand it off."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
)
from langgraph.pregel import Pregel

from langgraph_memory import compat
from langgraph_memory.concurrency.twins import twin
from langgraph_memory.context import handoff
from langgraph_memory.context.notes.editor import Editor
from langgraph_memory.context.policy import HandoffPolicy
from langgraph_memory.context.view import CONTEXT_KEY
from langgraph_memory.errors import ConflictError, InvalidInputError
from langgraph_memory.events import MemoryEvent, emit
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.state import values_of
from langgraph_memory.graph.turn import Turn
from langgraph_memory.notes import NOTES_KEY, Note, NoteKind, NoteStatus, to_note
from langgraph_memory.run_scope import Scoped

Graph = Pregel[Any, Any, Any, Any]


class Notebook:
    """An agent's notes, for the application. The rules are those of the agent's tools.

    On a graph, each edit is saved to the thread at once. On a node's state, return `changes` from the node.
    """

    def __init__(self, binding: Binding, source: Any, config: RunnableConfig | None) -> None:
        self._binding, self._source, self._config = binding, source, config
        self.changes: dict[str, Any] = {}

    def list(self) -> Sequence[Note]:
        """The notes that stand, without those whose sources were all revoked."""
        return [to_note(note) for note in self._open().session.notes.standing()]

    def add(
        self,
        text: str,
        *,
        pinned: bool | None = None,
        key: str | None = None,
        kind: NoteKind | None = None,
        status: NoteStatus | None = None,
        parent: int | None = None,
        sources: Sequence[str] | None = None,
    ) -> Note:
        """Add a note, or update the one that has `key`."""
        fields: dict[str, Any] = {
            "pinned": pinned,
            "kind": kind,
            "status": status,
            "parent": parent,
            "sources": sources,
        }
        return to_note(self._edit(lambda editor: editor.add(text, key=key, **fields)))

    def update(
        self,
        number: int,
        text: str | None = None,
        *,
        pinned: bool | None = None,
        kind: NoteKind | None = None,
        status: NoteStatus | None = None,
        parent: int | None = None,
        sources: Sequence[str] | None = None,
    ) -> Note:
        """Change what is given, and keep the rest."""
        fields = {"text": text, "pinned": pinned, "kind": kind, "status": status, "parent": parent, "sources": sources}
        return to_note(self._edit(lambda editor: editor.update(number, **fields)))

    def delete(self, number: int) -> None:
        self._edit(lambda editor: editor.delete(number))

    alist = twin(list)
    aadd = twin(add)
    aupdate = twin(update)
    adelete = twin(delete)

    def _open(self) -> Turn:
        if isinstance(self._source, Pregel):
            return _open(self._binding, self._source, self._config or {})[0]
        values = values_of(self._source)
        notes = {**(values.get(NOTES_KEY) or {}), **self.changes.get(NOTES_KEY, {})}
        return Turn(self._binding, {**values, NOTES_KEY: notes} if self.changes else values, self._config)

    def _edit(self, edit: Callable[[Editor], Any]) -> Any:
        turn = self._open()
        editor = turn.session.editor("application")
        result = edit(editor)
        if not turn.session.notes.keep(editor):
            raise ConflictError("erased_meanwhile", "Something was erased from the thread during the edit. Try again.")
        update = {NOTES_KEY: {self._binding.options.agent: editor.book}}
        if isinstance(self._source, Pregel):
            self._config = _latest(self._config or {})
            _save(self._source, turn.config, update)
        else:
            self.changes = update
        return result


class Controls(Scoped):
    """Methods of both `MemoryNodes` and `JournalMiddleware`. `graph` is the compiled graph or agent."""

    _binding: Binding

    def notebook(self, source: Any, config: RunnableConfig | None = None) -> Notebook:
        """The notes of a thread (give the graph and a config), or of the state inside a node."""
        return Notebook(self._binding, source, config)

    def compact_now(self, graph: Graph, config: RunnableConfig) -> None:
        """Summarise every turn before the latest, however small the prompt is."""
        turn, _ = _open(self._binding, graph, config)
        if turn.messages:
            with turn.reporting():
                turn.compact(upto=turn.session.branch.turn_start)
            _save(graph, config, turn.update())

    def handoff(self, graph: Graph, config: RunnableConfig) -> RunnableConfig:
        """Start a thread that has this one's notes, a summary, and its history to search; return that thread's config.

        Repeating it, on a thread that has not moved on, gives the same one.
        """
        binding = self._binding
        turn, is_mid_turn = _open(binding, graph, config)
        session, branch = turn.session, turn.session.branch
        if is_mid_turn:
            raise ConflictError("mid_turn", "A thread is handed off between turns. Let this one finish, or resume it.")
        if not branch.chain.depth:
            raise InvalidInputError("unknown_thread", f"Thread {branch.thread.name!r} has no messages to hand off.")
        successor = _latest(config)
        successor["configurable"]["thread_id"] = name = handoff.successor(session)
        if _saver(graph).get_tuple(successor) is None:
            with turn.reporting():
                session.view.begin_turn(session.view.turn, branch.chain.depth)
                turn.compact(upto=branch.chain.depth)
                view = handoff.bequeath(session, name)
                notes = {**(turn.values.get(NOTES_KEY) or {}), binding.options.agent: session.notes.book}
                values = {CONTEXT_KEY: {binding.options.agent: view.plain()}, NOTES_KEY: notes}
                lead = {view.key: [item.message for item in branch.lead]} if branch.lead else {}
                _save(graph, successor, values | lead)
                emit(MemoryEvent("handoff", "handoff", detail=f"continued in thread {name}"))
        return successor

    def handoff_due(self, graph: Graph, config: RunnableConfig) -> bool:
        """Whether the `handoff` policy says that one is due. Never in the middle of a turn."""
        return self._due(graph, config, attempt=False) is not None

    def handoff_if_due(self, graph: Graph, config: RunnableConfig) -> RunnableConfig:
        """Call between turns: the new thread's config if a handoff was due, else `config`.

        An attempt that fails or crashes pauses the policy for this thread, until `set_auto_handoff` turns it on.
        """
        turn = self._due(graph, config, attempt=True)
        if turn is None:
            return config
        successor = self.handoff(graph, config)
        handoff.set_policy(turn.session, open=False)
        return successor

    def set_auto_handoff(self, graph: Graph, config: RunnableConfig, enabled: bool) -> None:
        """Switch the policy off or on for this thread, and those that it hands off to."""
        handoff.set_policy(_open(self._binding, graph, config)[0].session, enabled=enabled, open=False)

    acompact_now = twin(compact_now)
    ahandoff = twin(handoff)
    ahandoff_due = twin(handoff_due)
    ahandoff_if_due = twin(handoff_if_due)
    aset_auto_handoff = twin(set_auto_handoff)

    def _due(self, graph: Graph, config: RunnableConfig, *, attempt: bool) -> Turn | None:
        policy: HandoffPolicy | None = self._binding.options.handoff
        if policy is None:
            raise InvalidInputError("invalid_option", "There is no handoff policy. Pass handoff=HandoffPolicy().")
        turn, is_mid_turn = _open(self._binding, graph, config)
        return turn if not is_mid_turn and handoff.is_due(turn.session, policy, attempt=attempt) else None


def _saver(graph: Graph) -> BaseCheckpointSaver[Any]:
    if not isinstance(saver := getattr(graph, "checkpointer", None), BaseCheckpointSaver):
        raise InvalidInputError("no_checkpointer", "Pass the compiled graph, which must have a checkpointer.")
    return saver


def _open(binding: Binding, graph: Graph, config: RunnableConfig) -> tuple[Turn, bool]:
    """The thread's latest state, and whether a turn is unfinished."""
    _saver(graph)
    if config.get("configurable", {}).get("thread_id") is None:
        raise InvalidInputError("invalid_id", 'The config needs a "thread_id" in its "configurable".')
    snapshot = graph.get_state(config)
    return Turn(binding, {binding.options.messages_key: [], **snapshot.values}, config), bool(snapshot.next)


def _latest(config: RunnableConfig) -> RunnableConfig:
    configurable = config.get("configurable", {})
    return {
        **config,
        "configurable": {key: value for key, value in configurable.items() if not key.startswith("checkpoint_")},
    }


def _save(graph: Graph, config: RunnableConfig, update: dict[str, Any]) -> None:
    """Write entries of our state keys to the thread, and a new thread's opening messages."""
    head = graph.get_state(_latest(config))
    paused_at = head.config["configurable"].get("checkpoint_id") if head.tasks else None
    compat.write_values(_saver(graph), config, update, paused_at=paused_at)
