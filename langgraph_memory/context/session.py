"""One step of one agent: its branch, and what memory may supply to it now."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.history.summary_set import SummarySet
from langgraph_memory.context.history.transcript import Transcript
from langgraph_memory.context.history.validity import ReceiptChecker, Validity
from langgraph_memory.context.messages import OUR_TOOLS, Item, mask_conversation
from langgraph_memory.context.notes.editor import Editor, Stored, note_line
from langgraph_memory.context.notes.note_set import NoteSet
from langgraph_memory.context.policy import CompactionPolicy, Limits, NotesPolicy, RecallPolicy
from langgraph_memory.context.text import Counter, tagged
from langgraph_memory.context.view import View
from langgraph_memory.dates.clock import read_local_time
from langgraph_memory.masking import list_secrets
from langgraph_memory.providers import speech


@dataclass(frozen=True)
class Settings:
    """`tools` are the names of our tools that the agent has. Prompts mention no others."""

    compaction: CompactionPolicy
    notes: NotesPolicy
    recall: RecallPolicy
    tools: Collection[str] = OUR_TOOLS

    @cached_property
    def counter(self) -> Counter:
        return Counter(self.compaction.token_counter)


@dataclass(frozen=True, slots=True)
class Frame:
    """What surrounds the conversation in a model call: the window, and the tokens of the system prompt and tools.

    `digest` stands for the text of that system prompt and those tools.
    """

    window: int
    system: int = 0
    tools: int = 0
    digest: int = 0


class Session:
    """What one step of one agent works on. Prompts, tools and compaction change its view and its notes in place.

    Attributes:
        overlay: For this call alone, the messages that outer middleware put in place of the one at each depth.
        loaded: What building a prompt has read or worked out, kept since one step may build several.
    """

    def __init__(
        self, branch: Branch, settings: Settings, frame: Frame, facts: ReceiptChecker | None, book: Mapping[str, Any]
    ) -> None:
        self.branch, self.settings, self.frame, self.facts = branch, settings, frame, facts
        self.overlay: dict[int, list[BaseMessage]] = {}
        self.loaded: dict[Hashable, Any] = {}
        self.validity = Validity(branch.db, branch.thread, branch.chain, facts, branch.is_heir)
        self.transcript = Transcript(branch, self.validity)
        self.summaries = SummarySet(branch, self.validity)
        self.notes = NoteSet(self.transcript, self.summaries, book)

    @property
    def view(self) -> View:
        return self.branch.view

    @cached_property
    def now(self) -> datetime:
        """The time of this step, in the user's zone."""
        return read_local_time(self.branch.db.clock)

    @property
    def counter(self) -> Counter:
        return self.settings.counter

    @property
    def system_tokens(self) -> int:
        return self.frame.system + sum(self.counter.message(item.message, item.digest) for item in self.branch.lead)

    @property
    def fixed_tokens(self) -> int:
        return self.system_tokens + self.frame.tools

    @property
    def limits(self) -> Limits:
        policy, calibration = self.settings.compaction, self.branch.calibration
        return Limits.of(self.frame.window, self.fixed_tokens, policy, calibration, self.view.cap)

    def as_shown(self, item: Item) -> Item:
        """`item` in the form that outer middleware gave it for this call, if it changed it."""
        changed = next((each for each in self.overlay.get(item.depth, ()) if each.id == item.id), None)
        is_gone = item.id in self.branch.erased or item.depth in self.validity.masked or item.role == "memory"
        return item if changed is None or is_gone else replace(item, message=changed)

    def quotable(self, start: int, stop: int) -> list[Item]:
        """The messages in [start, stop) as a side model may read them: as the agent was shown them, and redacted."""
        return mask_conversation([self.as_shown(item) for item in self.transcript.as_sent(start, stop)])

    def quotable_from_state(self, start: int) -> list[Item]:
        """Like `quotable`, for the messages from `start` on, which history may not have yet."""
        return mask_conversation([self.as_shown(item) for item in self.branch.span(start, self.branch.chain.depth)])

    def note_secrets(self, start: int) -> list[Item]:
        """Find the messages from `start` on that have a secret, and record where they stand."""
        found = [(item, secrets) for item, secrets in self._find_secrets(start, self.branch.chain.depth) if secrets]
        data = self.branch.position.data
        depths = [depth for depth in data.get("secrets_at", ()) if depth < start]
        known = set(self._list_secrets_at(depths)) if found else set()
        for item, secrets in found:
            if not known.issuperset(secrets):  # Each step reads these messages, so one for each secret must do.
                known.update(secrets)
                depths.append(item.depth)
                data["secrets_at"] = depths
                self.branch.is_position_unsaved = True
        return [item for item, _ in found]

    def list_known_secrets(self) -> list[str]:
        """The secrets of the messages that `note_secrets` recorded. The rest of the thread is not read."""
        return self._list_secrets_at(self.branch.position.data.get("secrets_at", ()))

    def _list_secrets_at(self, depths: Iterable[int]) -> list[str]:
        known: list[str] = []
        for depth in depths:
            key = ("secrets", depth)
            if key not in self.loaded:
                self.loaded[key] = [value for _, secrets in self._find_secrets(depth, depth + 1) for value in secrets]
            known += self.loaded[key]
        return known

    def _find_secrets(self, start: int, stop: int) -> Iterator[tuple[Item, list[str]]]:
        first = start if start == self.view.base else max(start - 1, 0)
        question = ""
        for item in self.branch.span(first, stop):
            text = speech(item.message)
            if item.depth >= start and item.role in ("user", "assistant", "tool"):
                yield item, list_secrets(text, question if item.role == "user" else "")
            question = text if item.role == "assistant" else ""

    def fork(self) -> "Session":
        """A copy to try things on."""
        branch = replace(self.branch, view=View.of(self.view.plain()))
        copy = Session(branch, self.settings, self.frame, self.facts, self.notes.book)
        copy.overlay = self.overlay
        copy.validity.readable = self.validity.readable
        copy.validity.is_incognito = self.validity.is_incognito
        return copy

    def editor(self, seed: object, *, by_agent: bool = False) -> Editor:
        """An editor of the notes, which refuses more pinned notes than every prompt has room for."""
        return self.notes.editor(seed, self.settings.notes, self._fits, by_agent=by_agent)

    def _fits(self, notes: list[Stored]) -> bool:
        block = tagged("notes", "\n".join(map(note_line, notes)))
        chars = sum(len(note["text"]) for note in notes)
        return chars <= self.settings.notes.shown_chars and self.counter.text(block) <= self.limits.notes
