"""Keeping the prompt growing: what memory added to a turn stays with it, and a later turn adds only what is new."""

from typing import Any, cast

from langgraph_memory.context.prompt import lines, note_lines
from langgraph_memory.context.prompt.layout import Layout
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import Supply, fact_refs


def refresh(session: Session, *, renewing: bool = False) -> None:
    """Bring the view up to date for a prompt: take out what no longer holds, and add the notes that have changed."""
    within_turn = is_within_turn(session) and not renewing
    _keep_clips(session)
    _prune(session, within_turn)
    add(session, note_lines.not_yet_shown(session, within_turn=within_turn), within_turn=within_turn)


def is_within_turn(session: Session) -> bool:
    """Whether the user's latest message has been sent to the model already, so that adding to it would be a rewrite."""
    branch = session.branch
    return any(item.role == "assistant" for item in branch.items[branch.turn_start - session.view.base :])


def add(session: Session, parts: Supply, *, within_turn: bool) -> None:
    """Show `parts` with the user's latest message or, within a turn, after all that has been sent."""
    new: dict[str, Any] = {name: value for name, value in parts.items() if value}
    if not new:
        return
    view, request = session.view, session.branch.request
    place: Supply = {"at": session.branch.chain.depth - 1, "after": True}
    place = {"at": request.depth} if request and request.depth >= view.cut and not within_turn else place
    old: dict[str, Any] = dict(next((each for each in view.supplies if _place(each) == _place(place)), place))
    merged = old | {
        name: old[name] + value if name in old and name != "today" else value for name, value in new.items()
    }
    others = [each for each in view.supplies if _place(each) != _place(place)]
    view.supplies = sorted([*others, cast(Supply, merged)], key=_place)


def add_recalled(session: Session, found: Supply, *, within_turn: bool, has_dated_results: bool = False) -> None:
    """Add what was recalled, with today's date. The date alone is added if it has changed under dated lines."""
    supplies = session.view.supplies
    today = session.now.toordinal()
    latest = next((supply["today"] for supply in reversed(supplies) if "today" in supply), None)
    is_stale = latest != today and (has_dated_results or any(map(_has_dated_lines, supplies)))
    add(session, found | {"today": today} if is_stale or _has_dated_lines(found) else found, within_turn=within_turn)


def _has_dated_lines(supply: Supply) -> bool:
    return any(supply.get(name) for name in ("profile", "facts", "excerpts"))


def drop_recalled(session: Session) -> None:
    """Take out what was recalled for the current turn, so that it can be chosen again."""
    start = session.branch.turn_start
    cleared: Supply = {"profile": [], "facts": [], "excerpts": [], "today": 0}
    _keep(session, [each | cleared if each["at"] >= start else each for each in session.view.supplies])


def drop_earlier(session: Session) -> bool:
    """Drop earlier turns' blocks, and show the profile and the notes with the current turn. False if none had any."""
    view, start = session.view, session.branch.turn_start
    if all(_place(each) == (start, False) for each in view.supplies):
        return False
    profile = next((each["profile"] for each in view.supplies if "profile" in each), [])
    current: Supply = next((each for each in view.supplies if _place(each) == (start, False)), Supply())
    view.supplies = []
    kept: Supply = {"profile": profile, "facts": current.get("facts", []), "excerpts": current.get("excerpts", [])}
    add_recalled(session, kept, within_turn=False)
    refresh(session, renewing=True)
    return True


def renew_notes(session: Session) -> None:
    """After a rewrite, show each note once, as it is now."""
    cleared: Supply = {"notes": [], "deleted": [], "quotes": [], "hidden": 0}
    _keep(session, [each | cleared for each in session.view.supplies])
    refresh(session, renewing=True)


def over_share(session: Session, layout: Layout) -> bool:
    """Whether recalled text or notes have outgrown their share, and dropping earlier turns' blocks would help."""

    def is_spread(*names: str) -> bool:
        return sum(any(name in each for name in names) for each in session.view.supplies) > 1

    parts, limits = layout.parts, session.limits
    return (parts["profile"] + parts["recalled"] > limits.recalled and is_spread("profile", "facts", "excerpts")) or (
        parts["notes"] > limits.notes and is_spread("notes", "quotes")
    )


def _place(supply: Supply) -> tuple[int, bool]:
    return supply["at"], supply.get("after", False)


def _keep(session: Session, supplies: list[Supply]) -> None:
    """Make these the view's supplies, without their empty parts, and without those that have no part left."""
    trimmed = [{name: value for name, value in each.items() if value or name == "at"} for each in supplies]
    session.view.supplies = [cast(Supply, each) for each in trimmed if each.keys() - {"at", "after"}]


def _prune(session: Session, within_turn: bool) -> None:
    """Drop references to what no longer holds. A fact that is enabled again must not change an old turn once more."""
    supplies = [each for each in session.view.supplies if each["at"] + each.get("after", 0) >= session.view.cut]
    if not supplies:
        session.view.supplies = []
        return
    # One query for each kind. The calls below then find their answers in the session.
    lines.fact_lines(session, fact_refs(supplies))
    lines.excerpt_lines(session, [ref for each in supplies for ref in each.get("excerpts", ())])
    session.notes.restored([note for each in supplies for note in each.get("notes", ())])
    cited = note_lines.cited(session)

    def holding(refs: list[Any], shown: Any) -> list[Any]:
        return [ref for ref, line in zip(refs, shown(refs), strict=True) if line] if refs else []

    def pruned(supply: Supply) -> Supply:
        left: Supply = {
            **supply,
            "profile": holding(supply.get("profile", []), lambda refs: lines.fact_lines(session, refs)),
            "facts": holding(supply.get("facts", []), lambda refs: lines.fact_lines(session, refs)),
            "excerpts": holding(supply.get("excerpts", []), lambda refs: lines.excerpt_lines(session, refs)),
            "notes": holding(supply.get("notes", []), session.notes.restored),
            "quotes": [quote for quote in supply.get("quotes", ()) if within_turn or quote[0] in cited],
        }
        return left | {"today": 0} if _has_dated_lines(supply) and not _has_dated_lines(left) else left

    _keep(session, [*map(pruned, supplies)])


def _keep_clips(session: Session) -> None:
    """Apply a new limit on a message's size, after calibration say, only to messages that have not been sent."""
    view, limit = session.view, session.limits.message
    start, old = view.clips[-1] if view.clips else (0, limit)
    items = session.transcript.live() if limit != old else []
    sent = next((item.depth for item in reversed(items) if item.role == "assistant"), 0)
    sizes = (session.counter.message(item.message, item.digest) for item in items if start <= item.depth < sent)
    is_affected = any(size > min(old, limit) for size in sizes)
    view.clips = [*view.clips, [sent, limit]] if is_affected else [*view.clips[:-1], [start, limit]]
