"""What memory would add to a request in a new thread. It runs recall itself, and stores no message and no fact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from langchain_core.messages import HumanMessage

from langgraph_memory.context.history.additions import Additions
from langgraph_memory.context.history.branch import Branch
from langgraph_memory.context.history.positions import AgentPosition
from langgraph_memory.context.messages import Item, digest_of
from langgraph_memory.context.policy import CompactionPolicy, NotesPolicy, RecallPolicy
from langgraph_memory.context.prompt import lines
from langgraph_memory.context.prompt.days import write_today
from langgraph_memory.context.session import Frame, Session, Settings
from langgraph_memory.context.supply import FactRef, Supply
from langgraph_memory.context.view import View
from langgraph_memory.dates.clock import in_zone
from langgraph_memory.db import Tx, threads
from langgraph_memory.facts import Fact
from langgraph_memory.facts.receipts import Receipts, ask_paused
from langgraph_memory.facts.search.by_time import find_last_zone
from langgraph_memory.fence import Fence
from langgraph_memory.insight.explanation import Line, Rebuilding
from langgraph_memory.masking import mask
from langgraph_memory.notes import DEFAULT_AGENT
from langgraph_memory.recall import Need, Sources, choose
from langgraph_memory.recall.timing import date_receipts
from langgraph_memory.tokens import count_text

_LINE_TOKENS = 500


@dataclass(frozen=True, slots=True)
class Preview:
    """`text` is the blocks as the prompt would have them. The lines are as in an `Explanation`."""

    text: str = ""
    lines: Sequence[Line] = ()
    left_out: Sequence[Line] = ()

    @property
    def tokens(self) -> int:
        return count_text(self.text)


def preview(own: Receipts, shared: Sequence[Receipts], policy: RecallPolicy, request: str) -> Preview:
    """An empty request gives the profile alone."""
    db = own.services.db
    paused = db.read(lambda tx: ask_paused(tx, [source.address for source in (own, *shared)]))()
    if own.address.key in paused:
        return Preview()
    sources = Sources(own, [source for source in shared if source.address.key not in paused], mask)
    profile_tokens = int(policy.tokens * policy.profile)
    message = HumanMessage(request, id="preview")
    visible = {"preview": Item(0, message, "preview", digest_of(message), "user")}
    need = Need(request, (), (), policy.tokens, profile_tokens, visible, shown=(), read=())
    with own.services.redacting(), in_zone(find_last_zone(db, own.address)):
        session = _start_session(own, policy)
        found = choose(session, sources, need)
        supply = Supply(profile=found.profile, facts=found.facts, excerpts=found.excerpts)
        blocks = [lines.profile_block(session, supply), lines.recalled_block(session, supply)]
        if any(blocks):
            blocks.insert(0, write_today(session.now.toordinal()))

    def describe(tx: Tx) -> Preview:
        rebuild = Rebuilding(tx, session, own)
        text = "\n".join(filter(None, blocks))
        return Preview(text, list(rebuild.supply(supply)), rebuild.left_out(found.left_out))

    return db.read(describe)


def write_facts(own: Receipts, facts: Sequence[Fact]) -> str:
    """Return usable facts as the agent's search tool shows them: with their dates and ids, and then today's date."""
    session = _start_session(own, RecallPolicy())
    refs = date_receipts(session, own, [cast(FactRef, fact.receipt) for fact in facts])
    shown = [
        f"{session.counter.shorten(line, _LINE_TOKENS)} (id={ref['id']})"
        for ref, line in zip(refs, lines.fact_lines(session, refs), strict=True)
        if line
    ]
    return "\n".join([*shown, write_today(session.now.toordinal())]) if shown else ""


def _start_session(own: Receipts, policy: RecallPolicy) -> Session:
    """Make the session of an empty thread that exists nowhere."""
    db = own.services.db
    address = own.address
    thread = threads.Thread(0, "", threads.owner_of(address.user), address.user, address.project)
    clearance = db.read(lambda tx: Fence().ask(tx, address.user, None)())
    position = AgentPosition(thread.id, address.agent or DEFAULT_AGENT, "")
    branch = Branch(db, thread, clearance, position, View(), Additions(thread.id, 0))
    return Session(branch, Settings(CompactionPolicy(), NotesPolicy(), policy), Frame(0), own, {})
