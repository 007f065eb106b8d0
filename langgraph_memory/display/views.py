"""The table for each value type. Types are matched by name, since the modules that define them import this one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from langgraph_memory.display import explanation
from langgraph_memory.display.markup import (
    CELL_CHARS,
    WHOLE_CHARS,
    Columns,
    Html,
    bar,
    escape,
    faint,
    join,
    mono,
    pairs,
    panel,
    short_id,
    strong,
    table,
    token_bars,
)
from langgraph_memory.display.words import count, dollars, measured, whose, why_unused


def _words(name: str) -> str:
    return name.replace("_", " ")


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def _named(values: Mapping[str, object]) -> str:
    return _listed(f"{name}: {value}" for name, value in values.items())


def _flags(value: Any, *names: str) -> str:
    return _listed(name for name in names if getattr(value, name))


def _said(fact: Any, limit: int = CELL_CHARS) -> Html:
    return join(fact.speaker and faint(f"{fact.speaker}:"), escape(fact.text, limit))


def _source(value: Any) -> Html:
    source = value.source
    return join(source.id, source.revision and faint(short_id(source.revision))) if source else Html()


def _state(value: Any) -> Html:
    reason = why_unused(value)
    return join(strong(value.state) if value.state == "pending" else value.state, reason and faint(f"({reason})"))


def _moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _of_fact(*names: str) -> Columns:
    return {name: lambda holder, read=_FACT[name]: read(holder.fact) for name in names}


_FACT: Columns = {
    "user": whose,
    "text": _said,
    "state": _state,
    "pin": lambda fact: "pinned" if fact.pinned else None,
    "topic": lambda fact: fact.topic,
    "source": _source,
    "metadata": lambda fact: _named(fact.metadata),
    "valid from": lambda fact: fact.valid_from,
    "expires": lambda fact: fact.expires_at,
    "version": lambda fact: fact.version,
    "id": lambda fact: short_id(fact.id),
}
_HIT: Columns = {
    "score": lambda hit: hit.score,
    **_of_fact("text"),
    "match": lambda hit: None if hit.relevant else faint("weak"),
    **_of_fact("pin", "topic", "source", "metadata", "valid from", "id"),
}
NEIGHBOUR: Columns = {
    "label": lambda each: faint(each.label) if each.label == "independent" else strong(each.label),
    **_of_fact("text", "state", "source", "valid from", "id"),
}
_REVIEW: Columns = {
    **_of_fact("text"),
    "proposal": lambda review: review.proposal or faint("none"),
    "neighbours": lambda review: len(review.neighbours),
    **_of_fact("source", "id"),
}
_CHANGE: Columns = {
    "version": lambda change: change.version,
    "action": lambda change: _words(change.action),
    "text": lambda change: change.text,
    "state": _state,
    "source": _source,
    "metadata": _FACT["metadata"],
    "key": lambda change: change.key and short_id(change.key),
    "at": lambda change: change.at,
}
_LINK: Columns = {
    "from": lambda link: join(short_id(link.from_id), faint(f"v{link.from_version}")),
    "relation": lambda link: link.relation,
    "to": lambda link: join(short_id(link.to_id), faint(f"v{link.to_version}")),
    "note": lambda link: link.note,
    "holds": lambda link: link.holds,
    "at": lambda link: link.at,
}
_NOTE: Columns = {
    "number": lambda note: note.number,
    "text": lambda note: note.text,
    "kind": lambda note: note.kind and _words(note.kind),
    "status": lambda note: note.status,
    "marks": lambda note: _flags(note, "pinned", "inferred", "flagged"),
    "key": lambda note: note.key,
    "goal": lambda note: note.parent,
    "sources": lambda note: join(*map(short_id, note.sources)),
    "revision": lambda note: note.revision,
}
_PASSAGE: Columns = {
    "role": lambda passage: passage.role,
    "text": lambda passage: passage.text,
    "thread": lambda passage: passage.thread_id,
    "at": lambda passage: passage.at,
    "id": lambda passage: short_id(passage.id),
}
_MESSAGE: Columns = {
    "role": lambda message: {"human": "user", "ai": "assistant"}.get(message.type, message.type),
    "text": lambda message: str(message.text),
    "calls": lambda message: _listed(call["name"] for call in getattr(message, "tool_calls", ())),
    "id": lambda message: message.id and short_id(message.id),
}
_ALLOWANCE: Columns = {
    "budget": lambda each: each["budget"],
    "measure": lambda each: _words(each["measure"]),
    "used": lambda each: measured(each, "used"),
    "limit": lambda each: measured(each, "limit"),
    "left": lambda each: measured(each, "left"),
    "": lambda each: bar(each["used"], each["limit"]),
    "resets": lambda each: _moment(each["resets_at"]),
}
_SPENDING: Columns = {
    "model calls": lambda row: row[1].used.model_calls,
    "embedding calls": lambda row: row[1].used.embedding_calls,
    "input tokens": lambda row: row[1].used.input_tokens,
    "of them cached": lambda row: row[1].used.cached_tokens or None,
    "output tokens": lambda row: row[1].used.output_tokens,
    "of them reasoning": lambda row: row[1].used.reasoning_tokens or None,
    "unsettled tokens": lambda row: row[1].unsettled.tokens,
    "cost": lambda row: dollars(row[1].used.usd) if row[1].used.priced_calls else None,
    "unpriced calls": lambda row: row[1].used.unpriced_calls or None,
}
_SUMMARY: Columns = {
    "summary": lambda each: short_id(each["id"]),
    "level": lambda each: each["level"],
    "writer": lambda each: each["writer"],
    "messages": lambda each: each["messages"],
}
_ROWS = {
    "Fact": ("fact", _FACT),
    "Hit": ("hit", _HIT),
    "Neighbour": ("neighbour", NEIGHBOUR),
    "Review": ("review", _REVIEW),
    "Change": ("change", _CHANGE),
    "Link": ("link", _LINK),
    "Note": ("note", _NOTE),
    "Passage": ("passage", _PASSAGE),
    "str": ("id", {"id": mono}),  # a page of users or threads
}


def _name(value: object, known: Mapping[str, object]) -> str | None:
    return next((kind.__name__ for kind in type(value).__mro__ if kind.__name__ in known), None)


def rows(items: Sequence[Any], remark: object = None, empty: str = "Nothing found") -> Html | None:
    """A table of values of one type; None if that type has no row."""
    if not items:
        return panel(join(strong(empty), remark))
    if not (name := _name(items[0], _ROWS)):
        return None
    noun, columns = _ROWS[name]
    return panel(join(strong(count(len(items), noun)), remark), table(items, columns))


def _page(page: Any) -> Html | None:
    return rows(page, page.next and faint(f"· more follow: pass after={page.next!r}"))


def _hits(hits: Any) -> Html | None:
    return rows(hits, "· degraded: some facts could be found by keyword only" if hits.degraded else None)


def _passages(page: Any) -> Html | None:
    return rows(page, page.next and faint(f"· more follow: pass cursor={page.next!r}"))


def _passage(passage: Any) -> Html:
    details = {name: read(passage) for name, read in _PASSAGE.items()}
    return panel(strong("Passage"), pairs(details | {"text": _whole(passage.text), "id": mono(passage.id)}))


def _whole(text: str) -> Html:
    return escape(text, WHOLE_CHARS)


def _fact(fact: Any) -> Html:
    details = {name: read(fact) for name, read in _FACT.items()} | {
        "text": _said(fact, WHOLE_CHARS),
        "id": mono(fact.id),
        "displaced by": join(*map(short_id, fact.superseded_by[:8]), "…" if fact.superseded_by[8:] else None),
    }
    return panel(join(strong("Fact"), faint("· worded by a model") if fact.inferred else None), pairs(details))


def _note(note: Any) -> Html:
    return panel(
        strong("Note"), pairs({name: read(note) for name, read in _NOTE.items()} | {"text": _whole(note.text)})
    )


def pending(fact: Any, **more: object) -> Html:
    """The details that a person needs in order to decide on a pending fact."""
    return pairs({"new fact": _said(fact, WHOLE_CHARS), "source": _source(fact), "valid from": fact.valid_from, **more})


def proposal(review: Any) -> Html:
    return strong(review.proposal) if review.proposal else faint("none: it is yours to decide")


def _review(review: Any) -> Html:
    neighbours = table(review.neighbours, NEIGHBOUR) or faint("It has no neighbours.")
    return panel(strong("Review"), pending(review.fact, proposal=proposal(review)), neighbours)


def _history(history: Any) -> Html:
    messages = history.messages()
    return panel(strong(count(len(messages), "message")), table(messages, _MESSAGE))


def _usage(usage: Any) -> Html:
    spent = [*getattr(usage, "by_purpose", {}).items(), (strong("total"), usage)]
    return panel(
        strong("Usage"),
        table(spent, {"purpose": lambda row: row[0], **_SPENDING}),
        table(
            [*getattr(usage, "by_model", {}).items()],
            {"model": lambda row: row[0], **_SPENDING, "embedding calls": lambda row: None},
        ),
        table(usage.to_dict().get("budgets", ()), _ALLOWANCE),
    )


def _status(status: Any) -> Html:
    last, failure, notes = status.last_compaction, status.last_failure, status.notes
    details = {
        "prompt": f"{status.tokens:,} tokens; compacts at {status.trigger:,}; the window is {status.window:,}",
        "compactions": join(
            status.compactions,
            last and faint(join(f"· last from {last['before']:,} to {last['after']:,} tokens,", _moment(last["at"]))),
        ),
        "notes": f"{notes['count']:,} of {notes['limit']:,}; {notes['kept']:,} always shown",
        "reading allowance": count(status.allowance, "token"),
        "repeated calls": _named(status.repeated_calls),
        "last failure": failure and join(f"{failure['step']}: {failure['detail']}", faint(_moment(failure["at"]))),
    }
    return panel(
        join(strong(f"Thread {status.thread_id}"), faint(f"· agent {status.agent}{' · running' * status.running}")),
        pairs(details),
        token_bars(status.parts, max(status.trigger, status.tokens)),
        table(status.summaries, _SUMMARY),
        table(status.budgets, _ALLOWANCE),
    )


def _erasure(report: Any) -> Html:
    title = "Dry run: nothing was erased" if report.dry_run else "Erased" if report.complete else "Erasure incomplete"
    places: Columns = {
        "place": lambda row: _words(row[0]),
        "would go" if report.dry_run else "erased": lambda row: row[1],
    }
    replies: Columns = {
        "replies that stay, written with an erased fact in view": lambda reply: mono(reply[1]),
        "thread": lambda reply: reply[0],
    }
    return panel(
        strong(title),
        table([row for row in report.counts.items() if row[1]], places) or faint("Nothing matched."),
        table(report.pending, {"still to do": lambda each: each}),
        table(report.later_replies, replies),
        table(report.out_of_reach, {"out of reach": lambda each: each}),
    )


def _operation(operation: Any) -> Html:
    details = {name: getattr(operation, name) for name in ("key", "kind", "state", "error")}
    return panel(strong("Operation"), pairs(details | {"ids": mono(_listed(operation.ids))}), _usage(operation.usage))


def _index_report(report: Any) -> Html:
    title = "Journal and index agree" if report.ok else f"{count(report.remaining, 'problem')} left"
    return panel(strong(title), pairs({each.name: getattr(report, each.name) for each in fields(report)}))


_VIEWS: dict[str, Callable[[Any], Html | None]] = {
    "ErasureReport": _erasure,
    "Explanation": explanation.view,
    "Fact": _fact,
    "History": _history,
    "Hits": _hits,
    "IndexReport": _index_report,
    "Note": _note,
    "Operation": _operation,
    "Page": _page,
    "Passage": _passage,
    "Passages": _passages,
    "Review": _review,
    "Spending": _usage,
    "Status": _status,
}


def html(value: Any) -> str | None:
    """The `_repr_html_` of all our values."""
    name = _name(value, _VIEWS)
    markup = _VIEWS[name](value) if name else rows([value])
    return markup and str(markup)
