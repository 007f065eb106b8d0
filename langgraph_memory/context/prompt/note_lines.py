"""The notes in a prompt: which of them should be in view, which a turn must add, and their lines."""

from collections.abc import Mapping
from typing import cast

from langgraph_memory.context.messages import OUR_TOOLS, Item, text_of
from langgraph_memory.context.notes.editor import Stored, is_active, is_kept, note_line
from langgraph_memory.context.prompt.live import live_messages, visible_in
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import Supply
from langgraph_memory.context.text import escape, one_line, tagged
from langgraph_memory.masking import mask_own

_QUOTE_TOKENS, _QUOTE_CHARS = 120, 2_000
_LABELS = ("number", "uid", "kind", "pinned", "status", "parent", "inferred", "flagged", "cites")


def block(session: Session, supply: Supply) -> str:
    notes = filter(None, session.notes.restored(supply["notes"])) if "notes" in supply else ()
    found = session.transcript.find([id_ for id_, _ in supply.get("quotes", ())])
    lines = [
        *map(note_line, notes),
        *(f"#{number} was deleted." for number in supply.get("deleted", ())),
        *(quote(found[id_], chars) for id_, chars in supply.get("quotes", ()) if id_ in found),
        *filter(None, [_hidden(session, supply.get("hidden", 0))]),
    ]
    return tagged("notes", "\n".join(lines)) if lines else ""


def cited(session: Session) -> list[str]:
    """Ids of the messages whose words should stay in view: those that open goals cite, or a summariser pinned."""
    goals = (note for note in session.notes.standing() if note.get("kind") == "goal" and is_active(note))
    return list(dict.fromkeys([*(id_ for goal in goals for id_ in goal.get("sources", ())), *session.view.pins[::-1]]))


def not_yet_shown(session: Session, *, within_turn: bool) -> Supply:
    """What the prompt lacks of the notes as they are now.

    Within a turn, the agent's own edits are left out, since its tool calls show them.
    """
    supplies, notes = session.view.supplies, session.notes.standing()
    shown = {note["number"]: note for supply in supplies for note in supply.get("notes", ())}
    if not (notes or shown or session.view.pins):
        return {}
    visible = visible_in(live_messages(session))
    wanted, quotes, hidden = _within_share(session, notes, visible)
    changed = [
        note
        for note in notes
        if note["number"] in wanted or note["number"] in shown
        if _reference(note) != shown.get(note["number"]) and not (within_turn and _is_known(session, note, visible))
    ]
    if within_turn:
        return {"notes": [*map(_reference, changed)]}
    quoted = {id_ for supply in supplies for id_, _ in supply.get("quotes", ())}
    known = {*(note["number"] for note in notes), *(each for supply in supplies for each in supply.get("deleted", ()))}
    return {
        "notes": [*map(_reference, changed)],
        "deleted": sorted(shown.keys() - known),
        "quotes": [each for each in quotes if each[0] not in quoted],
        "hidden": 0 if shown else hidden,
    }


def _reference(note: Stored) -> Stored:
    return cast(Stored, {name: value for name, value in note.items() if name in _LABELS and value})


def _is_known(session: Session, note: Stored, visible: Mapping[str, Item]) -> bool:
    """A note that must be in every prompt is shown by its tool's result, unless other middleware has cleared that."""
    results = (item.message.text for item in visible.values() if item.role == "memory")
    is_own = note.get("epoch") == session.view.epoch
    return is_own and (not is_kept(note) or any(escape(mask_own(note["text"])) in text for text in results))


def _within_share(
    session: Session, notes: list[Stored], visible: Mapping[str, Item]
) -> tuple[set[int], list[list[str | int]], int]:
    """The numbers of the notes that fit, the quotes that fit, and how many active notes do not.

    Pinned notes and constraints come first, then cited messages, and then the newest of the other notes.
    """
    counter, kept = session.counter, [note for note in notes if is_kept(note)]
    optional = [note for note in notes if not is_kept(note) and is_active(note)]
    found = session.transcript.find([id_ for id_ in cited(session) if id_ not in visible])
    items = [item for item in found.values() if item.role != "memory"]
    chars = session.settings.notes.shown_chars - sum(len(note["text"]) for note in kept)
    fixed = tagged("notes", "\n".join([*map(note_line, kept), _hidden(session, len(optional))]))
    left = session.limits.notes - counter.text(fixed)
    quotes: list[list[str | int]] = []
    for at, item in enumerate(items):
        share = min(_QUOTE_TOKENS, max(left // (len(items) - at + bool(optional)), 50), left)
        if (tokens := share - counter.text(quote(item, 0)) - 1) >= 8:
            quotes.append([item.id, length := counter.chars_within(_quotable(item), tokens)])
            left -= counter.text(quote(item, length)) + 1
    while optional:
        left, chars = left - counter.text(note_line(optional[-1])) - 1, chars - len(optional[-1]["text"])
        if left < 0 or chars < 0:
            break
        kept.append(optional.pop())
    return {note["number"] for note in kept}, quotes, len(optional)


def _quotable(item: Item) -> str:
    return one_line(text_of(item.message, without=OUR_TOOLS)[:_QUOTE_CHARS])


def quote(item: Item, chars: int) -> str:
    text = _quotable(item)
    return f"{item.role} id={item.id}: {text[:chars]}{'…' * (chars < len(text))}"


def _hidden(session: Session, count: int) -> str:
    return f"({count} older hidden{': see note_list' * ('note_list' in session.settings.tools)})" if count else ""
