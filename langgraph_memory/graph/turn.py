"""The one path through a turn, which both the middleware and the nodes drive."""

import contextvars
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config

from langgraph_memory import compat, events, metrics
from langgraph_memory.budgets import Charge, Cost, Model, Payer, Tab, ask_for_more, ask_terms, reported
from langgraph_memory.context import background_notes
from langgraph_memory.context.compaction.model import Summariser
from langgraph_memory.context.compaction.run import Compaction, is_due, needs_repair, summarise_ahead
from langgraph_memory.context.history.opening import Opening, StepContext
from langgraph_memory.context.messages import Item
from langgraph_memory.context.notes import nested
from langgraph_memory.context.prompt import live, prefix, status, supplies
from langgraph_memory.context.prompt.layout import Layout, lay_out, real_parts
from langgraph_memory.context.session import Frame, Session
from langgraph_memory.context.supply import fact_refs
from langgraph_memory.context.view import CONTEXT_KEY, View, view_for
from langgraph_memory.dates.clock import in_zone
from langgraph_memory.db import Tx
from langgraph_memory.errors import BudgetExceededError, StorageError
from langgraph_memory.events import MemoryEvent, emit_fallback
from langgraph_memory.facts.receipts import Receipts, ask_paused
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.graph import arrivals, eviction, recalling, subgraph
from langgraph_memory.graph.binding import Binding
from langgraph_memory.graph.outer import one_system_message, overlay_of, reworded
from langgraph_memory.graph.state import values_of
from langgraph_memory.ids import digest
from langgraph_memory.masking import knowing, mask, masking
from langgraph_memory.notes import NOTES_KEY
from langgraph_memory.parts import is_called_by_tool
from langgraph_memory.recall import Sources
from langgraph_memory.run_scope import thread_id

_SUMMARISE_AHEAD_FROM = 7 / 8


@dataclass(frozen=True, slots=True)
class Prompt:
    """A prompt that was recorded as sent. `charge` is its reservation in the ledger, if it was priced."""

    system: list[BaseMessage]
    layout: Layout
    charge: Charge | None
    digest: int


Pricing = Callable[[list[BaseMessage], Layout], tuple[Cost, int, Model]]
"""Gives a prompt's expected cost, and the fewest output tokens for which it is worth sending."""


class Turn:
    """The current turn, as one step of a graph sees it. It opens all of that step's transactions on the thread.

    A model call *loads* the thread, which only reads. `prepare` then builds the prompt, and `send` stores the new
    messages, records the prompt and reserves its cost in one write. `graph/ending.py` loads the thread again after the
    last reply, and stores that reply and what is captured in one write. If the thread changes between a load and its
    write, the step starts again. Whatever the step changed goes back to the graph through `update`.

    Args:
        running: Whether the turn is under way (True) or over (False). None leaves that as it is recorded.
        frame: The window, system prompt and tools of the coming model call.
        requested: The messages that outer middleware wants sent, if they may differ from the state's.
        load_for: The name of the model that the step will call, or "" for none. If this is given, the thread is only
            loaded, and the step must end in a write. Otherwise the state's messages are stored at once.
    """

    def __init__(
        self,
        binding: Binding,
        state: Any,
        config: RunnableConfig | None,
        *,
        running: bool | None = None,
        frame: Frame | None = None,
        requested: Sequence[BaseMessage] | None = None,
        load_for: str | None = None,
    ) -> None:
        self.binding, self.parts = binding, binding.parts
        self.values, self.config = values_of(state), ensure_config(config)
        self.options = self._given_options = binding.options_for(self.config)
        self._zone = self.options.find_zone(self.config)
        binding.check_state(self.values, self.config)
        self.messages: list[BaseMessage] = self.values[self.options.messages_key]
        if not all(issubclass(kind, BaseMessage) for kind in set(map(type, self.messages))):
            self.messages = convert_to_messages(self.messages)
        self.captured: list[str] = []  # ids of the user's messages that this step has captured
        self._running, self._frame, self._requested = running, frame, requested
        self._model_name = load_for or ""
        self._open(only_load=load_for is not None)

    def reopen(self) -> None:
        """Start again after a write found the branch out of date. This locks the thread, so it cannot be overtaken."""
        self._open(only_load=False)

    def save(self) -> bool:
        """Store the messages that were only loaded. Returns True if the step had to start again for that."""
        branch = self.session.branch
        if branch.is_closed or branch.save():
            return False
        self.reopen()
        return True

    def _open(self, *, only_load: bool) -> None:
        options, journal = self._given_options, self.parts.journal
        view = view_for(self.values.get(CONTEXT_KEY) or {}, options.agent, options.messages_key)
        step = self.binding.describe_step(self.config, self.values, self.messages, view, options)
        in_view = fact_refs(view.supplies) if view and self._frame and step.scope.user else []
        read_usable: Callable[[], Sequence[object]] = list
        read_paused: Callable[[], set[str]] = set
        shared = self.binding.open_shared(options)

        def ask_more(tx: Tx) -> None:
            nonlocal read_usable, read_paused
            own = [ScopeKey(*step.scope.facts)] if step.scope.user else []
            read_paused = ask_paused(tx, [*own, *(receipts.address for receipts in shared)])
            self._read_terms = ask_terms(tx, self._model_name)
            if in_view:
                read_usable = journal.receipts(*step.scope.facts).ask_usable(tx, in_view)

        self.parts.ledger.store_pending()
        opening = Opening(self.parts.db, step, self.messages, view, self._running)
        branch = opening.load(ask_more) if only_load else opening.store(ask_more)
        branch.view.key = options.messages_key
        branch.view.thread = "" if step.scope.thread else step.thread
        thread = branch.thread
        scope = step.scope.on(thread).facts if thread.user_id and not branch.is_closed else None
        book = (self.values.get(NOTES_KEY) or {}).get(options.agent) or nested.take_up(branch)
        frame = self._frame or self.binding.latest_frame(branch)
        receipts = replace(journal.receipts(*scope), address=ScopeKey(*scope, thread.name)) if scope else None
        # A run without a user still has to check shared facts. Their receipts name their scope, so any checker will do.
        checks = receipts or next(iter(shared), None)
        self.session = Session(branch, self.binding.settings, frame, checks, book)
        paused = read_paused()
        if receipts and not step.scope.user:  # A resumed run learns its user only from the thread.
            paused |= self.parts.db.read(lambda tx: ask_paused(tx, [receipts.address]))()
        self._choose_sources(receipts, shared, paused)
        self.facts = journal.facts(*scope, thread=thread.name) if scope and self.options.facts else None
        self.payer = Payer(thread.user_id, thread.name)
        if self._requested is not None:
            self.session.overlay = overlay_of(branch, self.messages, self._requested)
            added_at = [depth for depth, messages in self.session.overlay.items() if len(messages) > 1]
            if added_at or "added_at" in branch.position.data:
                branch.position.data["added_at"] = added_at
            branch.view.asked = request.id if (request := branch.request) else ""
            branch.keep_shown(reworded(self.session) if self.session.overlay else ())
        has_edits = receipts is not None and self._running is not None and self._note_arrivals(step, receipts.address)
        if not only_load and "secrets_at" in branch.position.data:
            branch.save()  # This step may write nothing more, and the next will not see these messages as new.
        self.session.validity.note_usable(read_usable() if scope and not has_edits else ())

    def _choose_sources(self, own: Receipts | None, shared: Sequence[Receipts], paused: set[str]) -> None:
        """Work out whose facts this run may read. It is incognito if its own are paused, or off for this run alone."""
        given = self._given_options
        is_paused = own is not None and own.address.key in paused
        self.options = replace(given, facts=False) if is_paused else given
        skipped = paused | ({own.address.key} if own else set())
        shared = [receipts for receipts in shared if receipts.address.key not in skipped]
        self.sources = Sources(own if self.options.facts else None, shared, mask)
        validity = self.session.validity
        validity.is_incognito = is_paused or (callable(self.binding.options.facts) and not given.facts)
        validity.readable = {receipts.address.key for receipts in shared} | ({None} if self.sources.own else set())

    def _note_arrivals(self, step: StepContext, address: ScopeKey) -> bool:
        """Deal with the messages that are new to this agent. Returns True if that withdrew any facts."""
        session = self.session
        if session.branch.previous_head == session.branch.chain:
            return False
        with self.reporting():
            journal = self.parts.journal
            has_withdrawn = arrivals.mark_new_turns(
                session, journal, address, is_task=self._is_task, captures=self.options.captures
            )
            if not is_called_by_tool(self.config):
                has_withdrawn |= arrivals.withdraw_edited(session, journal, address, step, self.config)
            return has_withdrawn

    @property
    def stopped(self) -> bool:
        """Whether `request_stop` was called on this turn."""
        return self.session.branch.stopped

    def is_capturable(self, item: Item) -> bool:
        """Whether a message in the user's role may be remembered."""
        return not self._is_task(item) and self.options.captures(item.message)

    def _is_task(self, item: Item) -> bool:
        """Whether a message in the user's role was written by another agent, or by its tool."""
        if is_called_by_tool(self.config) and item.id not in (item.refs or {}).get("within", ()):
            return True
        user = self.payer.user
        calls = [call for call in self.parts.running_calls.copy() if user and call.user == user]
        return any(call.has_written(item.message, thread_id(self.config)) for call in calls)

    def supply(self) -> None:
        """Add what the prompt lacks: changed notes and, once a turn, the profile and recalled text."""
        if self.options.notes.background:
            background_notes.apply(self.session)
        supplies.refresh(self.session)
        if self.session.view.recalled:
            recalling.for_new_goals(self.session, self.sources, self.config)
        else:
            self._recall()

    def renew(self) -> None:
        """Drop the blocks of earlier turns, and show the profile, the notes and recalled text once."""
        supplies.drop_earlier(self.session)
        supplies.renew_notes(self.session)
        if self.session.view.recalled:
            self._recall()

    def _recall(self) -> None:
        recalling.for_request(self.session, self.sources, self.config)

    def needs_compaction(self) -> bool:
        with self.reporting():
            supplies.refresh(self.session)
            return not self.stopped and is_due(self.session, lay_out(self.session))

    def compact(self, *, upto: int | None = None) -> Layout:
        """Run the compaction subgraph. `upto` forces every message before that depth into summaries."""
        self.parts.background.finish(self._job("summarise"))
        if self.save():  # Summaries refer to stored messages.
            self.supply()
        supplies.refresh(self.session)
        run = Compaction(self.session, self._summariser(), upto=upto, recall=self._recall)
        with events.span("compaction", tokens_before=run.before) as add:
            subgraph.run(run, self.config)
            add(tokens_after=run.layout.tokens)
        return run.layout

    def prepare(self, system: Sequence[BaseMessage], *, whole: bool, price: Pricing | None = None) -> Prompt | None:
        """Build the next prompt and record it as sent. None if the turn was asked to stop.

        With `whole`, this also recalls and compacts. In a graph of the user's own, nodes before it have done that.
        If an erasure or a stop request comes meanwhile, the thread is read again and the prompt is built anew.
        """
        while not self.stopped:
            try:
                with self.reporting(), self.running_tab() as tab:
                    layout = self._recall_and_compact() if whole else self._fitted()
                    merged = one_system_message(system, self.session.branch)
                    if layout and (prompt := self.send(merged, layout, price, tab)):
                        metrics.record_prompt(real_parts(self.session, layout))
                        self._summarise_ahead(layout)
                        return prompt
            except StorageError:
                raise
            except Exception:
                self.reopen()  # No prompt was sent, but the user's message belongs in history.
                raise
            self.reopen()
        self.save()
        return None

    def _recall_and_compact(self) -> Layout | None:
        self.supply()
        layout = lay_out(self.session)
        if not is_due(self.session, layout):
            return layout
        layout = self.compact()
        return None if self.session.branch.asked_to_stop() else layout

    def _fitted(self) -> Layout:
        """A prompt must fit however the graph is wired, so one that has grown too large is compacted with no model."""
        session = self.session
        supplies.refresh(session)
        if session.view.recalled:
            recalling.for_new_goals(session, self.sources, self.config)
        layout = lay_out(session)
        if supplies.over_share(session, layout):
            self.renew()
            layout = lay_out(session)
        if layout.tokens <= session.limits.usable and not needs_repair(session):
            return layout
        emit_fallback("prompt", "not_compacted", "compaction was due but did not run, so the summary is extractive")
        run = Compaction(session, None, recall=self._recall)
        with events.span("compaction", tokens_before=run.before) as add:
            run.run()
            add(tokens_after=run.layout.tokens)
        return run.layout

    def send(self, system: list[BaseMessage], layout: Layout, price: Pricing | None, tab: Tab) -> Prompt | None:
        """Store the new messages, record the prompt and reserve its cost, in one write.

        If something was erased since the thread was loaded, the prompt may contain that text. Nothing is written then,
        and the result is None.
        """
        branch = self.session.branch
        ledger = self.parts.ledger
        layout, answered = prefix.sealed(self.session, layout)
        record = status.recorder(self.session, layout, answered)
        cost, least, model = price(system, layout) if price else (None, 1, None)
        charge: Charge | None = None

        def reserve(tx: Tx) -> None:
            nonlocal charge
            if cost and model:
                charge = ledger.reserve(self.payer, "agent", cost, least_output=least, model=model, terms=tab.terms)
            tab.pay(tx)

        def work(tx: Tx) -> None:
            record(tx)
            reserve(tx)

        while True:
            try:
                if branch.is_closed:
                    branch.db.write(reserve)
                elif not branch.write(work):
                    return None
                return Prompt(system, layout, charge, answered)
            except BudgetExceededError as error:
                if self.options.on_budget != "ask":
                    raise
                ask_for_more(ledger, error, self.payer)

    def running_tab(self) -> AbstractContextManager[Tab]:
        """In this block, the cost of embeddings waits for the step's write, unless a budget limits it."""
        return self.parts.ledger.running_tab(self._read_terms())

    def shrink_after_overflow(self, refused: Prompt) -> None:
        """The provider refused a prompt as too long, so the next one aims at half of its size."""
        # The system prompt and tool schemas cannot shrink. If they fill most of it, the rest is cut to 40% instead.
        sent, fixed = refused.layout.tokens, self.session.fixed_tokens
        self.session.view.cap = max(sent // 2, fixed + (sent - fixed) * 2 // 5)
        with self.reporting():
            emit_fallback("overflow", "context_overflow", "the provider refused the prompt, so it is compacted to half")

    def finish(self, reply: Sequence[BaseMessage], charge: Charge | None) -> dict[str, Any]:
        """Settle the call's cost, and give the state update.

        The reply is not stored yet, since outer middleware may still change or refuse it. The next step stores it.
        """
        for message in reply:
            message.id = message.id or str(uuid.uuid4())
        if charge and reply:
            charge.report(reported(reply[0]))
        return self.update(evict=True, added=reply)

    def end(self) -> None:
        """Start the background work that follows a turn."""
        if self.options.notes.background and (model := self.parts.model):
            done = self.session.fork()
            self._in_background("notes", lambda: background_notes.prepare(done, model, self.payer))

    def update(self, *, evict: bool = False, added: Sequence[BaseMessage] = ()) -> dict[str, Any]:
        """What the step changed, as a state update. `added` are messages that the same node has already returned."""
        session, agent = self.session, self.options.agent
        view, update = View.of(session.view.plain()), dict[str, Any]()
        # A subgraph's removals never reach its parent, which would hand the messages in again, out of order.
        evict = evict and not session.branch.position.path
        if evict and self.options.compaction.evict and view.cut > view.base and not session.branch.is_closed:
            update[view.key] = eviction.removals(session.branch, [*self.messages, *added])
            view.added_tools = [*view.added_tools, *live.adding_tools(session.branch, view.cut)]
            view.base = view.cut
        old = (self.values.get(CONTEXT_KEY) or {}).get(agent, {})
        view.rev = old.get("rev", 0)
        # The view's depths are counted along its head. If only the head has grown, the state need not be written.
        if {**view.plain(), "head": None} != {**old, "head": None} or not view.continues(old):
            view.rev += 1
            update[CONTEXT_KEY] = {agent: view.plain()}
        if session.notes.book != (self.values.get(NOTES_KEY) or {}).get(agent, {}):
            update[NOTES_KEY] = {agent: session.notes.book}
        return update

    @contextmanager
    def reporting(self, *, stream: bool = True) -> Iterator[None]:
        """In this block `redact=` and the zone apply, and events go to `on_event`, the stream and the status."""
        branch = self.session.branch

        def keep_failure(event: MemoryEvent) -> None:
            if event.kind in ("fallback", "breaker"):
                failure = {"at": time.time(), "step": event.step, "detail": event.detail}
                branch.db.write(lambda tx: branch.position.change(tx, failure=failure))

        listeners: list[events.Listener] = [keep_failure, *filter(None, [self.options.on_event])]
        if stream and (runtime := compat.runtime_of(self.config)):
            # The writer takes its namespace from the context, and must be this node's wherever the event arises.
            context = contextvars.copy_context()
            listeners.append(lambda event: context.copy().run(runtime.stream_writer, event))
        subject = events.working_for(self.payer.user, self.payer.thread)
        with (
            subject,
            events.listening(*listeners),
            masking(self.binding.redact),
            knowing(self.session.list_known_secrets()),
            in_zone(self._zone),
        ):
            yield

    def _summariser(self) -> Summariser | None:
        model, session = self.parts.model, self.session
        if model is None:
            return None
        return Summariser(model, self.payer, self.options.compaction, session.counter, session.frame.window)

    def _summarise_ahead(self, layout: Layout) -> None:
        session = self.session
        is_near = layout.tokens >= session.limits.trigger * _SUMMARISE_AHEAD_FROM
        if self.options.compaction.background and is_near and not session.view.broken and (model := self._summariser()):
            ahead = session.fork()
            self._in_background("summarise", lambda: summarise_ahead(ahead, model))

    def _in_background(self, name: str, job: Callable[[], object]) -> None:
        def run() -> None:
            with self.reporting(stream=False):
                try:
                    job()
                except Exception as error:
                    emit_fallback(name, error, "nothing was prepared")

        self.parts.background.submit_alone(self._job(name), name, run)

    def _job(self, name: str) -> str:
        """The background queue for this agent's summary, or for the note edits of this turn."""
        position = self.session.branch.position
        return digest(name, position.thread, position.agent, position.path, name == "notes" and self.session.view.turn)
