"""What the agent's tools for notes, history and its context do."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from langgraph_memory.context.compaction.writer import Writer
from langgraph_memory.context.history.reader import Passage
from langgraph_memory.context.history.summaries import Basis
from langgraph_memory.context.messages import NOTE_TOOLS, Refs, dumps, merge_refs
from langgraph_memory.context.notes.editor import Editor, Stored, is_kept, note_line
from langgraph_memory.context.prompt import status
from langgraph_memory.context.prompt.days import write_day
from langgraph_memory.context.prompt.layout import lay_out
from langgraph_memory.context.session import Session
from langgraph_memory.context.text import tagged
from langgraph_memory.context.view import CONTEXT_KEY
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.graph.tools import arguments, timing
from langgraph_memory.graph.tools.call import PAST, MemoryToolCall, Outcome, used_up
from langgraph_memory.masking import mask_own
from langgraph_memory.notes import NOTES_KEY

_PAGE = 8


def edit_note(call: MemoryToolCall) -> Outcome:
    """Parallel calls all see the state before the reply, so each first repeats the edits that come before it."""
    session = call.session
    editor = session.editor("agent", by_agent=True)
    for earlier in call.earlier:
        if earlier["name"] in NOTE_TOOLS:
            with suppress(InvalidInputError):  # that call reports its own refusal
                _edit(editor, earlier["name"], arguments.parse(earlier["name"], earlier["args"]))
    editor.evicted = []
    note = _edit(editor, call.name, call.args)
    if not session.notes.keep(editor):
        raise InvalidInputError("erased_meanwhile", "Something was just erased from the thread. Nothing was saved.")
    if note is None:
        return Outcome(f"Deleted note #{call.args['number']}.", changes=NOTES_KEY)
    text = f"Saved note #{note['number']}" + (f", revision {note['revision']}." if note["revision"] > 1 else ".")
    text += "".join(f" Dropped note #{number} to make room." for number in editor.evicted)
    if not is_kept(note):
        return Outcome(text, changes=NOTES_KEY)
    # The prompt gets the agent's edits with the next turn, but this note must be in every prompt from now on.
    return Outcome(f"{text}\n{tagged('notes', note_line(note))}", _note_refs(session, [note]), NOTES_KEY)


def _edit(editor: Editor, tool: str, args: dict[str, Any]) -> Stored | None:
    if tool == "note_delete":
        editor.delete(**args)
        return None
    args = args | {name: mask_own(args[name]) for name in ("text", "key") if name in args}
    return editor.add(**args) if tool == "note_add" else editor.update(**args)


def _note_refs(session: Session, notes: Sequence[Stored]) -> Refs:
    # A flagged note is still shown, so the sources that it has already lost must not withdraw the result.
    cites = [refs for note in notes for refs in note.get("cites", ())]
    standing = [
        refs
        for refs, is_gone in zip(cites, session.validity.withdrawn(cites, or_outdated=True), strict=True)
        if not is_gone
    ]
    return merge_refs({"ids": [[session.branch.thread.name, note["uid"]] for note in notes]}, *standing)


def note_list(call: MemoryToolCall) -> Outcome:
    notes = [note for note in call.session.notes.standing() if note["number"] > call.args["after"]]
    if not notes:
        return Outcome("No notes.")
    lines = [note_line(note) + "".join(f" [source {id_}]" for id_ in note.get("sources", ())) for note in notes]
    count = call.fitting("notes", lines)
    more = f"\nMore: after={notes[count - 1]['number']}" if notes[count:] else ""
    return Outcome(tagged("notes", "\n".join(lines[:count]), PAST) + more, _note_refs(call.session, notes[:count]))


def _label(call: MemoryToolCall, passage: Passage) -> str:
    kind = "summary (derived)" if passage.role == "summary" else f"{passage.role} (original)"
    day = _find_day(call, passage)
    return f"{kind} id={passage.id}" + (f" on {write_day(day)}" if day else "")


def _find_day(call: MemoryToolCall, passage: Passage) -> date | None:
    """Return the user's date of a message, unless it was said in this thread today."""
    now = call.session.now
    day = passage.at.astimezone(now.tzinfo).date() if passage.at else None
    return None if day == now.date() and passage.thread_id == call.session.branch.thread.name else day


def history_search(call: MemoryToolCall) -> Outcome:
    limit = _PAGE
    given = dict(call.args)
    periods = timing.read_periods(given.pop("when"), call.session.now)
    while True:
        page = call.reader.search(**given, limit=limit, periods=periods)
        lines = [f"{_label(call, hit)} at {hit.offset} of {hit.length}: {hit.text}" for hit in page]
        if (limit := call.fitting("history", lines)) == len(page):
            break
    if not page:
        inherited = call.session.view.inherited and call.args["scope"] == "branch"
        return Outcome("No matches." + " The earlier thread is under scope=handoff." * bool(inherited))
    more = f"\nMore: cursor={page.next}" if page.next else ""
    if any(_find_day(call, hit) for hit in page):
        more = timing.tell_today(call) + more
    return Outcome(tagged("history", "\n".join(lines), PAST) + more, merge_refs(*(hit._refs for hit in page)))


def history_read(call: MemoryToolCall) -> Outcome:
    counter, id_ = call.session.counter, call.args["id"]
    passages = call.reader.read(id_, offset=call.args["offset"], neighbours=call.args["neighbours"])
    main = next(passage for passage in passages if passage.id == id_)

    def render(shown: Sequence[Passage], chars: int) -> str:
        texts = [
            tagged("history", each.text[:chars] if each is main else each.text, f"{_label(call, each)}; {PAST}")
            for each in shown
        ]
        end = main.offset + chars
        return "\n".join(texts) + (f"\nMore: offset={end} (of {main.length})" if end < main.length else "")

    if counter.text(render(passages, 0)) > call.allowance // 2:
        passages = [main]
    chars = counter.chars_within(main.text, call.allowance - counter.text(render(passages, 0)) - 4)
    if main.text and not chars:
        raise used_up()
    return Outcome(render(passages, chars), merge_refs(*(passage._refs for passage in passages)))


def compress_context(call: MemoryToolCall) -> Outcome:
    session, text = call.session, call.args["summary"].strip()
    view, span = session.view, (session.view.cut, session.branch.turn_start)
    limit = Writer(session, None).limit
    if span[0] >= span[1] or any(each["name"] == call.name for each in call.earlier):
        raise InvalidInputError("nothing_to_compress", "No finished turn is left to compress. Carry on.")
    if not text:
        raise InvalidInputError("empty_text", "Write the summary that is to replace the finished turns.")
    if session.counter.text(text) > limit:
        raise InvalidInputError("text_too_long", f"The summary must be under {limit * 2 // 3} words. Shorten it.")
    seen = (0, session.branch.chain.depth)
    basis: Basis = {"refs": session.transcript.in_view(), "written": session.transcript.latest_reply}
    view.summaries.append(session.summaries.keep("turns", "agent", span, seen, text, **basis).ref)
    view.fixed_at = session.branch.chain.depth
    call.turn.renew()
    return Outcome(f"{span[1] - span[0]} messages were replaced by your summary.", changes=CONTEXT_KEY)


def context_status(call: MemoryToolCall) -> Outcome:
    session, payer = call.session, call.turn.payer
    figures, position = status.figures(session, lay_out(session)), session.branch.position
    budgets = call.turn.parts.ledger.usage(payer).budgets
    report = figures | {
        "parts": {name: tokens for name, tokens in figures["parts"].items() if tokens},
        "summaries": len(figures["summaries"]),
        "budgets": [f"{each.budget}: {each.used} of {each.limit} {each.measure}" for each in budgets],
        "last_compaction": {name: value for name, value in position.data.get("compaction", {}).items() if name != "at"},
        "last_failure": (position.failure or {}).get("detail"),
    }
    return Outcome(dumps({name: value for name, value in report.items() if value or value == 0}, compact=True))
