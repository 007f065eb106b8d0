"""Handing the user's messages to the facts journal at the end of a turn."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from langgraph_memory.concurrency.background import report
from langgraph_memory.context.history import store
from langgraph_memory.context.messages import NOT_SENT, Item
from langgraph_memory.context.session import Session
from langgraph_memory.dates.clock import offset_of
from langgraph_memory.db import Tx, batches
from langgraph_memory.erasure_filter import ERASED
from langgraph_memory.errors import InvalidInputError, StorageError
from langgraph_memory.facts import Fact, Facts, Source, turns
from langgraph_memory.facts.remembering import Capture
from langgraph_memory.graph.arrivals import capture_key
from langgraph_memory.graph.turn import Turn
from langgraph_memory.labelling import Frame, find_next_frame
from langgraph_memory.masking import LEFT_OUT
from langgraph_memory.providers import speech
from langgraph_memory.recall.replies import prepare as prepare_reply
from langgraph_memory.search.values import cut_values
from langgraph_memory.secret_finder import SECRET

_LONGEST_CATCH_UP = 10
_PER_WRITE = 200
_LOOK_BACK = 12  # messages, among which a turn's context is sought


def capture(turn: Turn) -> list[Fact]:
    """Store the state's new messages and, in the same write, remember each user message that has not been.

    That includes the messages of turns that ended without a capture.
    """
    facts: list[Fact] = []
    try:
        while not _try_to_capture(turn, facts):
            turn.reopen()
    except StorageError as error:
        report("capture", error, "It will be tried again after the thread's next turn.")
    turn.save()
    return list({fact.id: fact for fact in facts}.values())


def _try_to_capture(turn: Turn, facts: list[Fact]) -> bool:
    """Add what is captured to `facts`. Returns False if the thread has changed since it was loaded."""
    session, options, journal = turn.session, turn.options, turn.parts.journal
    if session.validity.is_incognito:
        session.view.captured = session.branch.chain.depth
    if turn.facts is None or not options.capture:
        return True
    first, stop = session.view.captured, session.branch.chain.depth
    start = max(first - (_LOOK_BACK if journal.extracts else 1), 0)  # A question can show its answer to be a secret.
    spoken = _wanted(turn, [item for item in session.quotable(start, stop) if item.role in ("user", "assistant")])
    new = [index for index, item in enumerate(spoken) if item.role == "user" and item.depth >= first]
    stored: dict[int, Item] = {}
    withheld: set[int] = set()
    if new and (journal.extracts or session.branch.is_heir or any(_is_answer(spoken, index) for index in new)):
        stored, withheld = _read_context(session, start, stop)
    # The model calls for an imported thread would hold up this reply for minutes.
    is_background = options.capture == "background" or (journal.extracts and len(new) > _LONGEST_CATCH_UP)
    for batch in batches(new, _PER_WRITE):
        captures = []
        frame = Frame(session.view.frame)
        for index in batch:
            before = _without_withheld(spoken[max(index - turns.CONTEXT_MESSAGES, 0) : index], withheld)
            try:
                captures.append(_capture_of(spoken[index], before, stored, session.branch.thread.name, frame))
                frame = find_next_frame(speech(spoken[index].message), frame)
            except InvalidInputError as error:
                report("capture", error, "This message is not remembered.")
        captures = [_date_from_turn_start(session, made) for made in captures]
        ids = [spoken[index].id for index in batch]
        said_here = [item for item in spoken if stored.get(item.depth, item).origin is None]
        replies = [item for item in said_here if item.role == "assistant" and item.turn in ids]
        made = _store(turn, turn.facts, captures, replies, is_background) if captures else []
        if made is None:
            return False
        facts += made
        session.view.captured = spoken[batch[-1]].depth + 1
        session.view.frame = int(frame)
        turn.captured += ids
    session.view.captured = max(stop, first)
    return True


def _store(
    turn: Turn, facts: Facts, captures: list[Capture], replies: list[Item], is_background: bool
) -> list[Fact] | None:
    """Write the new messages, the captures and the index of their replies together. None if that was overtaken.

    Texts are divided and embedded before the transaction, and any extraction follows it.
    """
    branch = turn.session.branch
    terms_by_id = {reply.id: terms for reply in replies if (terms := prepare_reply(speech(reply.message)))}
    with (
        turn.running_tab() as tab,
        turn.parts.journal.capturing(facts, captures, review=turn.options.review, background=is_background) as batch,
    ):

        def work(tx: Tx) -> None:
            write_captures = batch.ask(tx, branch.thread.name)
            seqs = store.latest_seqs(tx, branch.thread.id, terms_by_id)
            write_captures({(branch.thread.id, seq): terms_by_id[id_] for id_, seq in seqs.items()})
            tab.pay(tx)

        return batch.finish() if branch.write(work) else None


def _wanted(turn: Turn, items: list[Item]) -> list[Item]:
    """The messages that may be captured, or serve as context. A turn whose message is passed over is left out whole."""
    kept, is_wanted = [], True
    for item in items:
        if item.role == "user":
            is_wanted = speech(item.message) != NOT_SENT and turn.is_capturable(item)
        if is_wanted and _is_speech(turn, item):
            kept.append(item)
    return kept


def _is_speech(turn: Turn, item: Item) -> bool:
    """Say whether a message has words, and they have been neither erased nor revoked."""
    session = turn.session
    is_gone = item.id in session.branch.erased or item.depth in session.validity.masked
    return not is_gone and speech(item.message).strip() not in ("", ERASED, NOT_SENT, LEFT_OUT, SECRET)


def _is_answer(spoken: Sequence[Item], index: int) -> bool:
    """Whether a message is stored together with a question from the reply before it."""
    return index > 0 and bool(turns.find_asked(speech(spoken[index].message), speech(spoken[index - 1].message)))


def _read_context(session: Session, start: int, stop: int) -> tuple[dict[int, Item], set[int]]:
    """Read the values of the thread's hidden turns, and its messages with the thread and turn where each was said."""
    branch = session.branch

    def read(tx: Tx) -> tuple[dict[int, Item], set[int]]:
        read_withheld = session.validity.ask_withheld_values(tx)
        items = store.read(tx, branch.thread.id, branch.chain, start, stop)
        return {item.depth: item for item in items}, read_withheld()

    return branch.db.read(read)


def _without_withheld(context: Sequence[Item], withheld: set[int]) -> list[Item]:
    """Cut from the replies each word that repeats a hidden turn. The rest may be the question that the user answers."""
    said = " ".join(speech(item.message) for item in context if item.role == "user")
    kept = list(context)
    for at, item in enumerate(context):
        if withheld and item.role == "assistant":
            text = cut_values(withheld, speech(item.message), said)
            kept[at] = replace(item, message=item.message.model_copy(update={"content": text}))
    return kept


def _date_from_turn_start(session: Session, made: Capture) -> Capture:
    """A turn can end on a later day than it began, after midnight or an interrupt. Its "tomorrow" does not move."""
    request = session.branch.request
    began = datetime.fromtimestamp(session.view.began, session.now.tzinfo)
    is_request = request and made.source and made.source.revision == request.id
    if is_request and session.view.began and began.date() < session.now.date():
        return replace(made, heard_at=session.view.began * 1_000_000, utc_offset=offset_of(began))
    return made


def _capture_of(item: Item, before: Sequence[Item], stored: dict[int, Item], thread: str, frame: Frame) -> Capture:
    context = []
    for each in before:
        known = stored.get(each.depth, each)
        said = turns.CapturedMessage(text=speech(each.message), name=each.message.name, id=each.id, role=each.role)
        context.append(turns.as_context(said | {"source": known.origin or thread, "turn": known.turn}))
    origin = stored.get(item.depth, item).origin or thread
    key = capture_key(origin, item)
    return Capture(key, [*context, *turns.user_turns([item.message])], Source(origin, item.id), frame=frame)
