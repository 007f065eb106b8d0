"""Opening a branch: one transaction that stores a state's messages in history, and fits the view to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter, is_

from langchain_core.messages import BaseMessage

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import positions, store
from langgraph_memory.context.history.positions import AgentPosition, PositionData
from langgraph_memory.context.items import Items
from langgraph_memory.context.messages import Item, Refs, digest_of, identified, role_of
from langgraph_memory.context.policy import Calibration
from langgraph_memory.context.view import View
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.db.threads import Thread
from langgraph_memory.ids import digest64
from langgraph_memory.redaction import ERASED, Redaction, marker
from langgraph_memory.run_scope import RunScope

_ID = attrgetter("id")


@dataclass(frozen=True, slots=True)
class Place:
    """Which agent runs in which thread, and for whom. `stateless` says that the graph has no checkpointer."""

    thread: str
    agent: str
    path: str
    scope: RunScope
    needs_user: bool
    stateless: bool
    known: PositionData  # what else the position is to record about this step


@dataclass
class Branch:
    """A state's messages, stored and placed in their chain, with erased ones already turned into markers.

    Attributes:
        lead: The system messages that open the state. They are in no chain, so editing one undoes no summary.
        items: The other messages in state, from `view.base` on.
        erased: Ids of this thread's erased messages and notes.
        is_heir: Some of its history was said in another thread.
        is_new_turn: No earlier step has worked on the current turn.
    """

    db: Database
    thread: Thread
    position: AgentPosition
    view: View
    chain: Chain = field(default_factory=Chain)
    lead: list[Item] = field(default_factory=list)
    items: Items = field(default_factory=Items)
    erased: frozenset[str] = frozenset()
    stopped: bool = False
    is_heir: bool = False
    is_new_turn: bool = False
    _within: Refs | None = None

    @classmethod
    def open(
        cls, db: Database, place: Place, messages: Sequence[BaseMessage], view: View | None, running: bool | None
    ) -> "Branch":
        """`running` says whether a turn is under way (True) or over (False). None leaves the position as it is."""
        # Digesting a long thread is slow, so it is done before the lock is taken. Few openings have to repeat it.
        count = next((at for at, message in enumerate(messages) if role_of(message) != "system"), len(messages))
        items = Items(messages[count:])

        def work(tx: Tx) -> "Branch":
            acquired, asked = threads.acquiring(tx, place.thread), positions.ask(tx, place.thread)
            ends = store.Ends(tx, place.thread, Chain.of(view.head if view else ()).branch, messages)
            thread, others = acquired(), asked()
            position = positions.pick(others, place.agent, place.path) or AgentPosition(
                thread.id, place.agent, place.path
            )
            # State may lose our keys, as a nested agent's does. The position's copy is checked like any other.
            left = {**position.data.get("view", {}), "base": 0, "inherited": 0, "recalled": False}
            start = View.of(view.plain() if view else left)
            branch = cls(db, thread, position, start, items=items)
            branch._within = _outer_request(tx, others, place.path)
            if running and thread.guard and _is_resumed(messages, thread.guard.get("turns", ())):
                branch.thread = threads.resume_turn(tx, thread)
            position.data |= place.known
            branch._store(tx, place, messages, ends)
            branch.stopped = positions.is_stopped(others, place.path, branch.view.turn)
            branch.is_heir = ends.has_foreign
            if running is not None and not branch.thread.closed:
                branch._advance(tx, running)
            return branch

        return db.write(work, synced=False)  # the write that lets anything leave the prompt is synced, and this with it

    @property
    def request(self) -> Item | None:
        """The user's message that began the current turn."""
        return self.items.request()

    @property
    def turn_start(self) -> int:
        return request.depth if (request := self.request) else max(self.view.base, self.view.cut)

    @property
    def calibration(self) -> Calibration:
        return Calibration(*self.position.data.get("calibration", ()))

    def span(self, start: int, stop: int) -> list[Item]:
        """The items in [start, stop), from state where it has them and from history where not."""
        base = self.view.base
        held = self.items[max(start - base, 0) : max(stop - base, 0)]
        if start >= base:
            return held
        return self.db.read(lambda tx: store.read(tx, self.thread.id, self.chain, start, min(stop, base))) + held

    def write(self, work: Callable[[Tx], object]) -> bool:
        """Run `work` unless an erasure or a deletion has overtaken this branch, whose text may then be stale."""

        def guarded(tx: Tx) -> bool:
            threads.lock(tx, self.thread.name)
            now = threads.find(tx, self.thread.name)
            fresh = (
                now is not None
                and not now.closed
                and (now.id, now.generation) == (self.thread.id, self.thread.generation)
            )
            if fresh:
                work(tx)
            return fresh

        return self.db.write(guarded)

    def asked_to_stop(self) -> bool:
        """Whether a stop has been requested by now."""
        others = self.db.read(lambda tx: positions.of_thread(tx, self.thread.id))
        return positions.is_stopped(others, self.position.path, self.view.turn)

    def save_view(self, tx: Tx) -> None:
        self.position.data["view"] = self.view.plain()
        self.position.save(tx)

    def keep_shown(self, shown: Sequence[Item]) -> None:
        """Record what the model gets in place of these messages. Capture, search and summaries then read that form."""

        def work(tx: Tx) -> None:
            store.keep_shown(tx, self.thread.id, shown)
            self.position.data["reworded"] = True
            self.position.save(tx)

        if shown:
            self.write(work)

    def _store(self, tx: Tx, place: Place, messages: Sequence[BaseMessage], ends: store.Ends) -> None:
        count, head = len(messages) - len(self.items), Chain.of(self.view.head)
        self._find_base(tx, head, messages[count : count + 1])
        base = self.view.base
        named = list(messages)
        unnamed = [] if all(map(_ID, messages)) else [at for at, message in enumerate(messages) if not message.id]
        for at in unnamed:
            named[at] = identified(messages[at], base + at - count if at >= count else at)
        if place.stateless or self.position.data.get("unnamed"):
            named[count:] = self._under_stored_ids(tx, named[count:], place.stateless)
        if unnamed:
            self.position.data["unnamed"] = True
        named = self._redact(tx, named)
        is_as_given = all(map(is_, named, messages))
        self.items = self.items.starting_at(base) if is_as_given else Items(named[count:], base)
        self.lead = list(Items(named[:count], -count))
        self._add_refs()
        if self.thread.closed:
            self.chain = Chain(((0, base + len(self.items)),))
        else:
            scope = place.scope.on(self.thread)
            if scope.user or place.needs_user:
                self.thread = threads.claim(tx, self.thread, *scope.facts[:2], shared=scope.shared)
            hint = self.position.head
            # Nearly always the state goes on from the latest step's, and then history need not be read to know that.
            is_same = hint.common(head) >= base and self.position.data.get("checksum") == self._checksum(hint)
            self.chain = (
                store.append(tx, self.thread.id, hint, self.items[hint.depth - base :], ends)
                if is_same
                else store.follow(tx, self.thread.id, head.prefix(base), self.items[:], hint)
            )
        head = self._take_up_latest_view(head)
        self.view.keep_only(self.chain.common(head))
        self.view.head = self.chain.plain()
        request = self.request
        turn = f"{self.chain.prefix(request.depth + 1).branch:x}.{request.depth}" if request else "-"
        if turn != self.view.turn:
            self.is_new_turn = True
            self.view.begin_turn(turn, request.depth if request else base)

    def _take_up_latest_view(self, head: Chain) -> Chain:
        """Go on from the view of the latest prompt, if that was built from this state's view and has been answered.

        `MemoryNodes.prompt` cannot write state, so only the position knows what it added. Gives the view's head.
        """
        left = self.position.data.get("view", {})
        if (left.get("rev", 0), left.get("base", 0)) == (self.view.rev, self.view.base):
            sent = Chain.of(left.get("head", ()))
            if head.depth <= sent.depth == self.chain.common(sent) < self.chain.depth:
                self.view = View.of(left)
                return sent
        return head

    def _under_stored_ids(self, tx: Tx, messages: list[BaseMessage], stateless: bool) -> list[BaseMessage]:
        """A message that has only been given a new id keeps the old, or it would be captured and summarised again.

        LangGraph gives a new id to a message that had none. With no checkpointer, that is each message sent again.
        """
        base = self.view.base
        stored = store.identities(tx, self.thread.id, self.position.head, base, base + len(messages))
        resent = _last_request(messages) if stateless else 0
        for at, (id_, digest) in enumerate(stored):
            if (message := messages[at]).id == id_:
                continue
            renamed = message.model_copy(update={"id": id_})
            had_none = identified(message.model_copy(update={"id": None}), base + at).id == id_
            if had_none or (at < resent and digest_of(renamed) == digest):
                messages[at] = renamed
        return messages

    def _find_base(self, tx: Tx, head: Chain, first: Sequence[BaseMessage]) -> None:
        """Check that what the view calls evicted is in history, and has indeed left the state."""
        base = self.view.base
        if not base:
            return
        stored = store.digests(tx, self.thread.id, head, base - 1, base + 1)
        if not stored:
            self.view = View(rev=self.view.rev, thread=self.view.thread, key=self.view.key)
        elif first and first[0].id and stored[1:] != [digest_of(first[0])]:
            found = store.by_id(tx, self.thread.id, head.prefix(base), [first[0].id])
            self.view.base = min((item.depth for item in found.values()), default=base)

    def _redact(self, tx: Tx, messages: list[BaseMessage]) -> list[BaseMessage]:
        """Turn erased messages into markers, with any that a run overtaken by the erasure has added."""
        redaction = threads.redaction(tx, self.thread)
        if redaction is None:
            return messages
        late: set[str] = set()
        if self.thread.guard:
            at = _last_request(messages)
            request = [str(message.id) for message in messages[at : at + 1] if message.id not in redaction.ids]
            is_new_turn = bool(request) and not store.known(tx, self.thread.id, request)
            earlier = messages[:at] if is_new_turn else messages
            for message, clean in zip(earlier, redaction.on_write(earlier), strict=True):
                if message.id not in redaction.ids and (self.thread.closed or clean is not message):
                    late.add(str(message.id))
            if late:
                self.thread = threads.mark(tx, self.thread, Redaction(frozenset(late)))
            if is_new_turn:
                self.thread = threads.begin_turn(tx, self.thread)
        self.erased = redaction.ids | late
        return [marker(message) if message.id in self.erased else message for message in messages]

    def _add_refs(self) -> None:
        """Say what a sub-agent's requests rest on, and the reply to the latest prompt."""
        if self._within:
            for at, item in enumerate(self.items):
                if item.role == "user":
                    self.items[at] = replace(item, refs=self._within)
        if sent := self.position.data.get("sent"):
            at = sent["depth"] - self.view.base
            if 0 <= at < len(self.items) and self.items[at].role == "assistant":
                self.items[at] = replace(self.items[at], refs=Refs(facts=sent["facts"]), prefix=sent.get("prefix"))

    def _checksum(self, head: Chain) -> int:
        """Stands for the state's messages up to the end of `head`, and for where they are stored."""
        place = repr((self.thread.generation, self.view.base, head.runs)).encode()
        return digest64(place + self.items.digests[: head.depth - self.view.base].tobytes())

    def _advance(self, tx: Tx, running: bool) -> None:
        """Move the position here: its head, its calibration, and whether its turn was asked to stop."""
        position, turn = self.position, self.view.turn
        is_rewound = self.chain.common(position.head) < position.head.depth
        # A nested agent may be entered again by the very run that was stopped.
        is_taken_up = (
            running and (position.stopped, position.turn) == (turn, None) and (not position.path or not self.request)
        )
        if self.stopped and (is_rewound or is_taken_up):  # another run, with no new message from the user
            positions.clear_stop(tx, self.thread.id, turn)
            self.stopped = self.asked_to_stop()
        data: PositionData = {**position.data, "head": self.chain.plain(), "calibration": self._calibrated().plain()}
        data["checksum"] = self._checksum(self.chain)
        if (lead := [item.digest for item in self.lead]) != data.get("lead_digests", []):
            data |= {"lead_digests": lead, "lead": store.keep(tx, self.thread.id, self.lead)}
        if (data, turn if running else None) != (position.data, position.turn):
            position.data, position.turn = data, turn if running else None
            position.save(tx)

    def _calibrated(self) -> Calibration:
        if not (sent := self.position.data.get("sent")):
            return self.calibration
        at = sent["depth"] - self.view.base
        if not 0 <= at < len(self.items) or self.chain.prefix(sent["depth"]).branch != sent["branch"]:
            return self.calibration
        reply = self.items[at].message
        reported = (getattr(reply, "usage_metadata", None) or {}).get("input_tokens")
        # With a tool that the provider runs, such as a web search, the count is a sum over its hidden calls.
        if not reported or any(block["type"] == "server_tool_call" for block in reply.content_blocks):
            return self.calibration
        return self.calibration.learn(sent["tokens"], reported, self.position.data["frame"]["window"])


def _last_request(messages: Sequence[BaseMessage]) -> int:
    return next((at for at in reversed(range(len(messages))) if role_of(messages[at]) == "user"), 0)


def _outer_request(tx: Tx, others: Sequence[AgentPosition], path: str) -> Refs | None:
    """For a sub-agent, the user's message that its caller is answering: erasing that turn takes the sub-agent's too."""
    outer = (
        position for position in others if position.request_depth is not None and path.startswith(f"{position.path}|")
    )
    position = max(outer, key=lambda position: len(position.path), default=None)
    if position is None or (depth := position.request_depth) is None:
        return None
    return {"within": [item.id for item in store.read(tx, position.thread, position.head, depth, depth + 1)]}


def _is_resumed(messages: Sequence[BaseMessage], erased_turns: Sequence[str]) -> bool:
    return any(message.id in erased_turns and message.content == ERASED for message in messages)
