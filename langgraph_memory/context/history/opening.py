"""Opening a branch: finding where a state's messages stand in history, and fitting the view to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter, is_

from langchain_core.messages import BaseMessage

from langgraph_memory.context.chain import Chain
from langgraph_memory.context.history import late_messages, positions, resent, store
from langgraph_memory.context.history.additions import Additions, Ends
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.history.positions import AgentPosition, PositionData
from langgraph_memory.context.items import Items
from langgraph_memory.context.messages import Refs, digest_of, identified, merge_refs, role_of
from langgraph_memory.context.policy import Calibration
from langgraph_memory.context.view import View
from langgraph_memory.db import Database, Tx, threads
from langgraph_memory.db.revocations import Mark, Revocations
from langgraph_memory.erasure_filter import ERASED, ErasureFilter, marker
from langgraph_memory.fence import Fence
from langgraph_memory.ids import digest64
from langgraph_memory.run_scope import RunScope

_ID = attrgetter("id")
_MOST_TRIMS = 500  # Each step reads the position, so it must not grow without end.


@dataclass(frozen=True, slots=True)
class StepContext:
    """Which agent runs in which thread, and for whom.

    Attributes:
        shared_users: The owners of the shared facts that the agent reads.
        stateless: The graph has no checkpointer.
        known: What else the position is to record about this step.
    """

    thread: str
    agent: str
    path: str
    scope: RunScope
    fence: Fence
    shared_users: Sequence[str]
    needs_user: bool
    stateless: bool
    known: PositionData


class _NeedsLock(Exception):
    """The opening has to change the thread's own row, which cannot be put off."""


class _Asked:
    """The queries that every opening makes. They share one round trip."""

    def __init__(self, tx: Tx, step: StepContext, messages: Sequence[BaseMessage], view: View | None) -> None:
        self.clearance = step.fence.ask(tx, step.scope.user, step.thread, step.shared_users)
        self.thread = threads.finding(tx, step.thread)
        self.positions = positions.ask(tx, step.thread)
        self.ends = Ends(tx, step.thread, Chain.of(view.head if view else ()).branch, messages)


class Opening:
    """Makes the `Branch` for a state's messages.

    `running` says whether a turn is under way (True) or over (False). None leaves the position as it is.
    """

    def __init__(
        self, db: Database, step: StepContext, messages: Sequence[BaseMessage], view: View | None, running: bool | None
    ) -> None:
        self._db = db
        self._step = step
        self._messages = messages
        self._view = view
        self._running = running
        lead_count = next((at for at, message in enumerate(messages) if role_of(message) != "system"), len(messages))
        self._items = Items(messages[lead_count:])  # Digesting a long thread is slow, so it precedes any lock.

    def load(self, ask_more: Callable[[Tx], object]) -> Branch:
        """Only read the thread, and leave the new messages to the branch's first write.

        `ask_more` submits further queries for the same round trip. An opening that has to do more than add messages,
        such as a thread's first, is done by `store`.
        """

        def ask(tx: Tx) -> _Asked:
            ask_more(tx)
            return _Asked(tx, self._step, self._messages, self._view)

        if self._view is None:
            return self.store(ask_more)
        asked = self._db.read(ask)
        try:
            # This reads more only after an edit, a fork or an erasure. The write checks that both reads still hold.
            return self._db.read(lambda tx: self._open(tx, asked))
        except _NeedsLock:
            return self.store(ask_more)

    def store(self, ask_more: Callable[[Tx], object] | None = None) -> Branch:
        """Lock the thread, and store the new messages at once."""

        def work(tx: Tx) -> Branch:
            asked = _Asked(tx, self._step, self._messages, self._view)
            if ask_more:
                ask_more(tx)
            branch = self._open(tx, asked)
            branch.write_unsaved(tx)
            return branch

        # The write that lets anything leave the prompt is synced, and this one with it.
        return self._db.write(work, synced=False)

    def _open(self, tx: Tx, asked: _Asked) -> Branch:
        step = self._step
        step.fence.note_requests([list(self._messages)])
        clearance = asked.clearance()
        thread = asked.thread()
        if thread is None:
            _need_lock(tx)
            thread = threads.create(tx, step.thread, closed=clearance.is_closed)
        others = asked.positions()
        position = positions.pick(others, step.agent, step.path) or AgentPosition(thread.id, step.agent, step.path)
        # State may lose our keys, as a nested agent's does. The position's copy is checked like any other.
        left = {**position.data.get("view", {}), "base": 0, "inherited": 0, "recalled": False}
        view = View.of(self._view.plain() if self._view else left)
        branch = Branch(self._db, thread, clearance, position, view, Additions(thread.id, asked.ends.last_seq))
        view_head = Chain.of(view.head)
        branch.previous_head = position.head
        branch.state_head = view_head if self._view else None

        self._build_items(tx, branch, view_head, others)
        _add_refs(branch, _outer_request(tx, others, step.path))
        position.data = position.data | step.known
        if branch.is_closed:
            branch.chain = Chain(((0, branch.view.base + len(branch.items)),))
        else:
            self._claim(tx, branch)
            branch.chain = _find_chain(tx, branch, view_head, asked.ends)
            branch.arrived = frozenset(branch.additions.list_requests())
            if len(branch.arrived) > 1 and branch.thread.user_id:
                _mark_copies(tx, branch)
        _fit_view(branch, view_head)
        branch.stopped = positions.is_stopped(others, step.path, branch.view.turn)
        branch.is_heir = asked.ends.has_foreign
        if self._running is not None and not branch.is_closed:
            if step.stateless:
                _note_trim(tx, branch)
            _advance_position(tx, branch, self._running)
        return branch

    def _build_items(self, tx: Tx, branch: Branch, view_head: Chain, others: Sequence[AgentPosition]) -> None:
        """Give each message its id and its depth, and turn the erased ones into markers."""
        given = self._messages
        count = len(given) - len(self._items)
        _find_base(tx, branch, view_head, given[count : count + 1])
        base = branch.view.base
        messages = list(given)
        unnamed = [] if all(map(_ID, given)) else [at for at, message in enumerate(given) if not message.id]
        for at in unnamed:
            messages[at] = identified(given[at], base + at - count if at >= count else at)
        if branch.position.data.get("unnamed"):
            messages[count:] = _under_stored_ids(tx, branch, messages[count:])
        if self._step.stateless:
            has_thread_id = bool(self._step.scope.thread) or not resent.is_resent_thread(self._step.thread)
            recogniser = resent.Recogniser(tx, branch.thread, messages[count:], has_thread_id=has_thread_id)
            messages[count:] = recogniser.rename([position.head for position in others], base)
        if unnamed:
            branch.position.data = branch.position.data | {"unnamed": True}

        self._find_erased(tx, branch, messages)
        if branch.erased:
            messages = [marker(message) if message.id in branch.erased else message for message in messages]
        is_as_given = all(map(is_, messages, given))
        branch.items = self._items.starting_at(base) if is_as_given else Items(messages[count:], base)
        branch.lead = list(Items(messages[:count], -count))

    def _find_erased(self, tx: Tx, branch: Branch, messages: list[BaseMessage]) -> None:
        """Read the ids of the erased messages, add those that came late, and reopen an erased thread."""
        fence = self._step.fence
        if branch.thread.closed and fence.has_filtered_state and not branch.clearance.is_closed:
            _need_lock(tx)
            branch.thread = threads.reopen(tx, branch.thread)
        branch.erased = threads.erased_ids(tx, branch.thread)
        if branch.erased:
            _rename_reused_ids(messages, ErasureFilter(branch.erased))
        late = late_messages.find(tx, branch, messages, is_state_filtered=fence.has_filtered_state)
        if late.ids:
            _need_lock(tx)
            branch.thread = threads.mark(tx, branch.thread, late.ids)
            branch.erased |= late.ids
        if late.reopens_thread:
            _need_lock(tx)
            branch.thread = threads.change(tx, branch.thread, closed=False)
        branch.is_closed = branch.clearance.is_closed or branch.thread.closed

    def _claim(self, tx: Tx, branch: Branch) -> None:
        scope = self._step.scope.on(branch.thread)
        if scope.user or self._step.needs_user:
            user, project, _ = scope.facts
            if not threads.is_claimed(branch.thread, user, project, shared=scope.shared):
                _need_lock(tx)
                branch.thread = threads.claim(tx, branch.thread, user, project, shared=scope.shared)


def _rename_reused_ids(messages: list[BaseMessage], erased: ErasureFilter) -> None:
    """Give a new message that comes under an erased message's id an id of its own. The state keeps the old."""
    for at, message in enumerate(messages):
        if message.id in erased.versioned and message.content != ERASED:
            messages[at] = message.model_copy(update={"id": erased.choose_id(message)})


def _need_lock(tx: Tx) -> None:
    if not tx.writes:
        raise _NeedsLock


def _find_base(tx: Tx, branch: Branch, view_head: Chain, first: Sequence[BaseMessage]) -> None:
    """Check that what the view calls evicted is in history, and has indeed left the state."""
    view = branch.view
    if not view.base:
        return
    stored = store.digests(tx, branch.thread.id, view_head, view.base - 1, view.base + 1)
    if not stored:
        branch.view = View(rev=view.rev, thread=view.thread, key=view.key)
    elif first and first[0].id and stored[1:] != [digest_of(first[0])]:
        found = store.by_id(tx, branch.thread.id, view_head.prefix(view.base), [first[0].id])
        view.base = min((item.depth for item in found.values()), default=view.base)


def _under_stored_ids(tx: Tx, branch: Branch, messages: list[BaseMessage]) -> list[BaseMessage]:
    """LangGraph gives an id to a message that had none. It keeps ours, or it would be captured and summarised again."""
    base = branch.view.base
    stored = store.identities(tx, branch.thread.id, branch.position.head, base, base + len(messages))
    for at, (id_, _) in enumerate(stored):
        message = messages[at]
        if message.id != id_ and identified(message.model_copy(update={"id": None}), base + at).id == id_:
            messages[at] = message.model_copy(update={"id": id_})
    return messages


def _outer_request(tx: Tx, others: Sequence[AgentPosition], path: str) -> Refs | None:
    """For a sub-agent, the user's message that its caller is answering: erasing that turn takes the sub-agent's too."""
    outer = (
        position for position in others if position.request_depth is not None and path.startswith(f"{position.path}|")
    )
    position = max(outer, key=lambda position: len(position.path), default=None)
    if position is None or (depth := position.request_depth) is None:
        return None
    return {"within": [item.id for item in store.read(tx, position.thread, position.head, depth, depth + 1)]}


def _add_refs(branch: Branch, within: Refs | None) -> None:
    """Say what a sub-agent's requests rest on, and the reply to the latest prompt."""
    items = branch.items
    if within:
        for at, item in enumerate(items):
            if item.role == "user":
                items[at] = replace(item, refs=within)
    if sent := branch.position.data.get("sent"):
        at = sent["depth"] - branch.view.base
        if 0 <= at < len(items) and items[at].role == "assistant":
            refs = Refs(facts=sent["facts"])
            if "recalled" in sent:
                refs = merge_refs(refs, sent["recalled"])
            items[at] = replace(items[at], refs=refs, prefix=sent.get("prefix"))


def _mark_copies(tx: Tx, branch: Branch) -> None:
    """Mark the messages that a client has sent again under new ids. Its latest is always taken as said anew."""
    rows = branch.additions.list_requests()
    originals = resent.find_originals(tx, branch, [row for row in rows.values() if not row["refs"]][:-1])
    revocations = Revocations(branch.thread.user_id, branch.thread.project)
    for id_, original in originals.items():
        _need_lock(tx)
        revocations.add_mark(tx, Mark.RESENT if original else Mark.PRIVATE, branch.thread.name, id_)
        if original:
            rows[id_]["refs"] = Refs(repeats=[original])
    branch.resent = frozenset(originals)


def _find_chain(tx: Tx, branch: Branch, view_head: Chain, ends: Ends) -> Chain:
    base = branch.view.base
    latest = branch.position.head
    # Nearly always the state goes on from the latest step's, and then history need not be read to know that.
    if latest.common(view_head) >= base and branch.position.data.get("checksum") == _checksum(branch, latest):
        return branch.additions.append(tx, latest, branch.items[latest.depth - base :], ends)
    return branch.additions.follow(tx, view_head.prefix(base), branch.items[:], latest)


def _checksum(branch: Branch, head: Chain) -> int:
    """Stands for the state's messages up to the end of `head`, and for where they are stored."""
    place = repr((branch.thread.generation, branch.view.base, head.runs)).encode()
    return digest64(place + branch.items.digests[: head.depth - branch.view.base].tobytes())


def _fit_view(branch: Branch, view_head: Chain) -> None:
    """Keep what the view says of the messages that are still the same, and begin a turn if the request is new."""
    # `MemoryNodes.prompt` cannot write state, so only the position knows what it added. Go on from that view if it
    # was built from this state's, and its prompt has been answered.
    left = branch.position.data.get("view", {})
    if (left.get("rev", 0), left.get("base", 0)) == (branch.view.rev, branch.view.base):
        sent = Chain.of(left.get("head", ()))
        if view_head.depth <= sent.depth == branch.chain.common(sent) < branch.chain.depth:
            branch.view = View.of(left)
            view_head = sent
    view = branch.view
    view.keep_only(branch.chain.common(view_head))
    view.head = branch.chain.plain()
    request = branch.request
    turn = f"{branch.chain.prefix(request.depth + 1).branch:x}.{request.depth}" if request else "-"
    if turn != view.turn:
        branch.is_new_turn = True
        view.begin_turn(turn, request.depth if request else view.base)


def _note_trim(tx: Tx, branch: Branch) -> None:
    """If the transcript now goes on from a later message of the last one, record the chain that led up to that."""
    position = branch.position
    depth = branch.chain.common(position.head)
    if branch.view.base <= depth < min(position.head.depth, branch.chain.depth):
        left = store.digests(tx, branch.thread.id, position.head, depth, position.head.depth)
        if (first := branch.items[depth - branch.view.base].digest) in left:
            chains = [*position.data.get("trimmed", ()), position.head.prefix(depth + left.index(first)).plain()]
            position.data = position.data | {"trimmed": chains[-_MOST_TRIMS:]}


def _advance_position(tx: Tx, branch: Branch, running: bool) -> None:
    """Move the position here: its head, its calibration, and whether its turn was asked to stop."""
    position = branch.position
    turn = branch.view.turn
    is_rewound = branch.chain.common(position.head) < position.head.depth
    # A nested agent may be entered again by the very run that was stopped.
    may_be_new_run = not position.path or not branch.request
    is_taken_up = running and position.stopped == turn and position.turn is None and may_be_new_run
    if branch.stopped and (is_rewound or is_taken_up):  # another run, with no new message from the user
        _need_lock(tx)
        positions.clear_stop(tx, branch.thread.id, turn)
        branch.stopped = branch.asked_to_stop()
    data: PositionData = {**position.data, "head": branch.chain.plain(), "calibration": _calibrated(branch).plain()}
    data["checksum"] = _checksum(branch, branch.chain)
    if any(branch.clearance.began.values()):
        data["erasures"] = {**data.get("erasures", {}), **branch.clearance.began}
    lead_digests = [item.digest for item in branch.lead]
    if lead_digests != data.get("lead_digests", []):
        data["lead_digests"] = lead_digests
        data["lead"] = branch.additions.keep(tx, branch.lead)
    running_turn = turn if running else None
    if data != position.data or running_turn != position.turn:
        position.data = data
        position.turn = running_turn
        branch.is_position_unsaved = True


def _calibrated(branch: Branch) -> Calibration:
    if not (sent := branch.position.data.get("sent")):
        return branch.calibration
    at = sent["depth"] - branch.view.base
    if not 0 <= at < len(branch.items) or branch.chain.prefix(sent["depth"]).branch != sent["branch"]:
        return branch.calibration
    reply = branch.items[at].message
    reported = (getattr(reply, "usage_metadata", None) or {}).get("input_tokens")
    # With a tool that the provider runs, such as a web search, the count is a sum over its hidden calls.
    if not reported or any(block["type"] == "server_tool_call" for block in reply.content_blocks):
        return branch.calibration
    return branch.calibration.learn(sent["tokens"], reported, branch.position.data["frame"]["window"])
