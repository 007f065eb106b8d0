"""Asking recall for what a turn needs, within the room that the prompt has for it."""

from langgraph_memory.context.notes.editor import is_active
from langgraph_memory.context.prompt import supplies
from langgraph_memory.context.prompt.layout import lay_out
from langgraph_memory.context.prompt.live import visible_in
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import Supply
from langgraph_memory.providers import speech
from langgraph_memory.recall import Need, Sources, choose
from langgraph_memory.redaction import ERASED

_BEFORE = 4  # messages


def for_request(session: Session, sources: Sources) -> None:
    """Choose what comes with the user's latest message, in place of anything that was chosen for it before."""
    supplies.drop_recalled(session)
    request, goals = session.branch.request, _goals(session)
    latest = session.transcript.span(request.depth, request.depth + 1) if request else []
    text = "".join(speech(session.as_shown(item).message) for item in latest).strip()
    session.view.recalled, session.view.goals = True, list(goals)
    supplies.add(session, _chosen(session, sources, text, list(goals.values())), within_turn=False)


def for_new_goals(session: Session, sources: Sources) -> None:
    """Within a turn, add what bears on goals that the agent has set since the last recall."""
    new = {uid: text for uid, text in _goals(session).items() if uid not in session.view.goals}
    if new:
        session.view.goals = [*session.view.goals, *new]
        found = _chosen(session, sources, "\n".join(new.values()), [])
        supplies.add(session, found, within_turn=supplies.is_within_turn(session))


def _goals(session: Session) -> dict[str, str]:
    notes = session.notes.standing()
    return {note["uid"]: note["text"] for note in notes if note.get("kind") == "goal" and is_active(note)}


def _chosen(session: Session, sources: Sources, request: str, goals: list[str]) -> Supply:
    view, policy, limits = session.view, session.settings.recall, session.limits
    if not (sources.own or sources.shared or view.cut or view.stubbed or view.progress):
        return {}
    layout = lay_out(session)
    whole = min(policy.tokens, limits.recalled)
    # Going over the share drops the earlier blocks, which is a rewrite. While half a budget is left, make do with it.
    left = limits.recalled - layout.parts["profile"] - layout.parts["recalled"]
    tokens = min(whole, left) if left >= whole // 2 or view.rounds else whole
    if view.rounds:  # do not undo the compaction that has just run
        tokens = min(tokens, limits.trigger - layout.tokens)
    visible, start = visible_in(layout.live), session.branch.turn_start
    before = [item for item in visible.values() if item.depth < start and item.role in ("user", "assistant")]
    read = [each for item in visible.values() if item.role == "memory" for each in (item.refs or {}).get("facts", ())]
    need = Need(
        request="" if request == ERASED else request,
        before=before[-_BEFORE:],
        goals=goals,
        tokens=max(tokens, 0),
        profile_tokens=int(whole * policy.profile),
        visible=visible,
        shown=view.supplies,
        read=read,
    )
    found = choose(session, sources, need)
    return {"profile": found.profile, "facts": found.facts, "excerpts": found.excerpts}
