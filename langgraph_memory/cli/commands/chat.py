"""`chat`: a live model with memory, in the terminal."""

import importlib
import shlex
import sys
import uuid
from contextlib import suppress
from typing import Any

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from langgraph_memory.cli import terminal
from langgraph_memory.cli.commands import explain, status
from langgraph_memory.cli.opening import Target
from langgraph_memory.cli.terminal import brief, say
from langgraph_memory.display.words import count
from langgraph_memory.errors import AgentMemoryError, InvalidInputError, not_set_up
from langgraph_memory.events import MemoryEvent
from langgraph_memory.graph.middleware import JournalMiddleware
from langgraph_memory.memory import AgentMemory

_COMMANDS = {
    "/status": "The latest prompt's tokens, by part",
    "/why": "What memory supplied for the latest reply",
    "/notes": "The agent's notes",
    "/compact": "Summarise every turn before the latest",
    "/handoff": "Go on in a new thread, with the notes and a summary",
    "/help": "This list. To send a line that starts with /, put a space before it",
    "/quit": "Leave, as Ctrl-D does. Ctrl-C stops a reply",
}


def run(
    target: Target, model_name: str, user: str, thread: str | None, *, window: int | None, system: str, project: str
) -> int:
    try:
        model = init_chat_model(model_name)
    except Exception as error:
        raise not_set_up("model", model_name, error) from None
    if not (window or (model.profile or {}).get("max_input_tokens")):
        raise InvalidInputError(
            "unknown_window", f"The context window of {model_name} is not known. Give it with --window, in tokens."
        )
    with target.open(create=True) as memory:
        chat = _Chat(
            memory, model, user, thread or f"chat-{uuid.uuid4().hex[:8]}", system, window=window, project=project
        )
        earlier = len(memory.history(chat.thread))
        resumed = f", resumed after {count(earlier, 'message')}" if earlier else ""
        say((f"Thread {chat.thread}{resumed}. /help lists the commands.", "dim"), to=terminal.err)
        failed = chat.converse()
        say((f"To resume: --thread {shlex.quote(chat.thread)}", "dim"), to=terminal.err)
        with terminal.progress("Storing facts"):
            memory.drain()
    return int(failed)


class _Chat:
    def __init__(
        self, memory: AgentMemory, model: BaseChatModel, user: str, thread: str, system: str, **options: Any
    ) -> None:
        self._memory = memory
        self._controls = JournalMiddleware(memory, capture="background", on_event=self._on_event, **options)
        self._agent: Any = create_agent(
            model, system_prompt=system, middleware=[self._controls], checkpointer=memory.checkpointer
        )
        self._config: RunnableConfig = {"configurable": {"thread_id": thread, "user_id": user}}
        self._agent.get_state(self._config)  # refuses another user's thread, before /status could show it
        self._mid_line = False

    @property
    def thread(self) -> str:
        return str(self._config["configurable"]["thread_id"])

    def converse(self) -> bool:
        """Chat until the input ends. After a failure a terminal goes on, while a script stops and True is returned."""
        is_person = sys.stdin.isatty()
        if is_person:
            with suppress(ImportError):
                importlib.import_module("readline")  # gives `input` editing and history
        while (line := _read(is_person)) is not None:
            try:
                if line.startswith("/"):
                    self._command(line.strip().lower())
                elif line.strip():
                    self._reply(line.strip())
            except KeyboardInterrupt:
                self._aside("Stopped.")
            except Exception as error:  # each provider has errors of its own
                self._end_line()
                cause = f"The model's call failed ({type(error).__name__}): {brief(str(error))}"
                terminal.complain("Error", str(error) if isinstance(error, AgentMemoryError) else cause)
                if not is_person:
                    return True
        return False

    def _reply(self, text: str) -> None:
        for message, _ in self._agent.stream({"messages": [HumanMessage(text)]}, self._config, stream_mode="messages"):
            if isinstance(message, ToolMessage):
                self._aside(f"Used {message.name}.")
            elif isinstance(message, AIMessage) and message.text:
                print(terminal.safe(message.text), end="", flush=True)
                self._mid_line = True
        self._end_line()

    def _command(self, name: str) -> None:
        if name == "/help":
            terminal.table(["=Command", "What it does"], _COMMANDS.items())
        elif name not in _COMMANDS:
            raise InvalidInputError("unknown_command", f"There is no command {brief(name, 30)}. /help lists them.")
        elif name == "/notes":
            self._notes()
        elif not self._agent.get_state(self._config).values.get("messages"):
            say("Nothing has been said in this thread yet.")
        elif name == "/status":
            status.thread(self._memory, self.thread, None, as_json=False)
        elif name == "/why":
            explain.run(self._memory, self.thread, None, None, as_json=False)
        elif name == "/compact":
            with terminal.progress("Compacting"):
                self._controls.compact_now(self._agent, self._config)
            say("Any turns before the latest are now summarised. History keeps the originals.")
        else:
            with terminal.progress("Handing off"):
                self._config = self._controls.handoff(self._agent, self._config)
            say(f"Handed off to thread {self.thread}.")

    def _notes(self) -> None:
        if notes := self._controls.notebook(self._agent, self._config).list():
            rows = [
                (note.number, note.text, ", ".join(filter(None, (note.kind, "pinned" * note.pinned, note.status))))
                for note in notes
            ]
            terminal.table([">#", "Note", "Kind"], rows)
        else:
            say("There are no notes.")

    def _on_event(self, event: MemoryEvent) -> None:
        if event.kind == "committed":
            self._aside(f"Compacted from {event.before:,} to {event.after:,} tokens.")

    def _aside(self, text: str) -> None:
        self._end_line()
        say((text, "dim"), to=terminal.err)

    def _end_line(self) -> None:
        if self._mid_line:
            print(flush=True)
        self._mid_line = False


def _read(is_person: bool) -> str | None:
    try:
        line = input("\n> " if is_person else "")
    except (EOFError, KeyboardInterrupt):
        say(to=terminal.err)
        return None
    return None if line.rstrip().lower() in ("/quit", "/exit") else line
