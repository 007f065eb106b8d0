"""Asking recall for what a turn needs, within the room that the prompt has for it."""

from itertools import takewhile

from langchain_core.documents import Document
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config

from langgraph_memory.context.messages import NOT_SENT
from langgraph_memory.context.notes.editor import is_active
from langgraph_memory.context.prompt import lines, supplies
from langgraph_memory.context.prompt.layout import lay_out
from langgraph_memory.context.prompt.live import visible_in
from langgraph_memory.context.session import Session
from langgraph_memory.context.supply import Supply
from langgraph_memory.erasure_filter import ERASED
from langgraph_memory.events import MemoryEvent, emit, span
from langgraph_memory.masking import mask
from langgraph_memory.providers import speech
from langgraph_memory.recall import Need, Sources, choose

_BEFORE = 4  # messages
_MOST_LEFT_OUT = 5
_DATED = {"facts", "quotes"}  # what the results of the search tools refer to
_PROFILE_IF_TIGHT = 0.5  # the share that the profile may take where a small window lowers recall's tokens
_TURNS_IN_SHARE, _LEAST_TOKENS = 4, 300


def for_request(session: Session, sources: Sources, config: RunnableConfig) -> None:
    """Choose what comes with the user's latest message, in place of anything that was chosen for it before."""
    supplies.drop_recalled(session)
    request, goals = session.branch.request, _goals(session)
    start = max(request.depth - _BEFORE, session.view.base) if request else 0
    latest = session.transcript.span(start, request.depth + 1) if request else []
    unanswered = [*takewhile(lambda item: item.role == "user", reversed(latest))][::-1]
    texts = (speech(session.as_shown(item).message).strip() for item in unanswered)
    text = "\n".join(each for each in texts if each not in (ERASED, NOT_SENT))
    session.view.recalled, session.view.goals = True, list(goals)
    session.view.began = session.view.began or int(session.now.timestamp())
    found = _chosen(session, sources, config, text, list(goals.values()))
    has_results = any(item.role == "memory" and (item.refs or {}).keys() & _DATED for item in session.transcript.live())
    supplies.add_recalled(session, found, within_turn=False, has_dated_results=has_results)


def for_new_goals(session: Session, sources: Sources, config: RunnableConfig) -> None:
    """Within a turn, add what bears on goals that the agent has set since the last recall."""
    new = {uid: text for uid, text in _goals(session).items() if uid not in session.view.goals}
    if new:
        session.view.goals = [*session.view.goals, *new]
        found = _chosen(session, sources, config, "\n".join(new.values()), [])
        supplies.add_recalled(session, found, within_turn=supplies.is_within_turn(session))


def _goals(session: Session) -> dict[str, str]:
    notes = session.notes.standing()
    return {note["uid"]: note["text"] for note in notes if note.get("kind") == "goal" and is_active(note)}


def _chosen(session: Session, sources: Sources, config: RunnableConfig, request: str, goals: list[str]) -> Supply:
    view, policy, limits = session.view, session.settings.recall, session.limits
    if not (sources.own or sources.shared or view.cut or view.stubbed or view.progress):
        return {}
    layout = lay_out(session)
    tokens = whole = min(policy.tokens, limits.recalled)
    profile_tokens = int(min(policy.tokens * policy.profile, whole * max(policy.profile, _PROFILE_IF_TIGHT)))
    if layout.parts["messages"] > limits.recalled:
        # Dropping old blocks now costs the cache of a long conversation. In a small window, let the share last a while.
        first_profile = 0 if layout.parts["profile"] else profile_tokens
        share = limits.recalled - layout.parts["profile"] - first_profile
        tokens = min(tokens, max(share // _TURNS_IN_SHARE, _LEAST_TOKENS) + first_profile)
    if view.rounds:  # do not undo the compaction that has just run
        tokens = min(tokens, limits.trigger - layout.tokens)
    visible, start = visible_in(layout.live), session.branch.turn_start
    before = [item for item in visible.values() if item.depth < start and item.role in ("user", "assistant")]
    read = [each for item in visible.values() if item.role == "memory" for each in (item.refs or {}).get("facts", ())]
    need = Need(
        request=request,
        before=before[-_BEFORE:],
        goals=goals,
        tokens=max(tokens, 0),
        profile_tokens=profile_tokens,
        visible=visible,
        shown=view.supplies,
        read=read,
    )
    return _traced(session, sources, need, config)


def _traced(session: Session, sources: Sources, need: Need, config: RunnableConfig) -> Supply:
    """Recall, as an event, a span, and a retriever run for LangChain's callbacks. Only the last holds any text."""
    run = get_callback_manager_for_config(config).on_retriever_start({}, mask(need.request), name="memory_recall")
    with span("recall", budget=need.tokens) as add:
        try:
            found = choose(session, sources, need)
        except Exception as error:
            run.on_retriever_error(error)
            raise
        session.view.left_out = found.left_out[:_MOST_LEFT_OUT]
        refs = [*found.profile, *found.facts, *found.excerpts]
        texts = lines.fact_lines(session, found.profile + found.facts) + lines.excerpt_lines(session, found.excerpts)
        counts = {"profile": len(found.profile), "facts": len(found.facts), "excerpts": len(found.excerpts)}
        counts["tokens"] = sum(session.counter.text(text) for text in texts if text)
        add(**counts)
        detail = "{profile} profile line(s), {facts} fact(s) and {excerpts} excerpt(s) were added".format(**counts)
        emit(MemoryEvent("recalled", "recall", detail=detail, counts=counts))
    run.on_retriever_end(
        [Document(text, id=ref["id"], metadata=dict(ref)) for ref, text in zip(refs, texts, strict=True) if text]
    )
    return {"profile": found.profile, "facts": found.facts, "excerpts": found.excerpts}
