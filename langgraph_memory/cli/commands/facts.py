"""`search`, `list` and `revoke`."""

from collections.abc import Iterable, Sequence

from langgraph_memory.cli import terminal
from langgraph_memory.cli.terminal import Piece, brief, say
from langgraph_memory.display.words import count, why_unused
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Fact, Facts, Page

SHORT_ID = 8


def search(facts: Facts, query: str, limit: int, as_of: str | None, as_json: bool) -> None:
    hits = facts.search(query, k=limit, as_of=as_of)
    if as_json:
        terminal.show_json({"hits": [hit.to_dict() for hit in hits], "degraded": hits.degraded})
    elif hits:
        if not any(hit.relevant for hit in hits):
            say("No fact matches well. These are the nearest, and may be unrelated.")
        _table([hit.fact for hit in hits], weak={hit.fact.id for hit in hits if not hit.relevant})
    else:
        say("No facts were found.")


def show_page(page: Page[Fact], as_json: bool) -> None:
    if as_json:
        terminal.show_json({"facts": [fact.to_dict() for fact in page], "next": page.next})
    elif not page:
        say("No facts were found.")
    else:
        _table(page)
        if page.next:
            say(f"There are more. Add: --after {page.next}")


def revoke(facts: Facts, source: str, revision: str | None, as_json: bool) -> None:
    changed = facts.revoke(source, revision)
    if as_json:
        terminal.show_json({"source": source, "revision": revision, "changed": [fact.to_dict() for fact in changed]})
        return
    what = f"revision {revision!r} of {source!r}" if revision else repr(source)
    say(f"Revoked {what}, which changed {count(len(changed), 'fact')}. Nothing more is stored from it.")
    if changed:
        _table(changed[:20])
    if changed[20:]:
        say(f"And {len(changed) - 20:,} more.")


def whole_id(start: str, ids: Iterable[str], among: str) -> str:
    """The one id that begins with `start`, since tables show only the start of each."""
    found = [id_ for id_ in ids if start and id_.startswith(start)]
    if len(found) != 1:
        cause, way_out = ("Several", "Give more of it") if found else ("None", "The list command shows the ids")
        raise InvalidInputError("not_found", f"{cause} of {among} have an id that starts with {start!r}. {way_out}.")
    return found[0]


def _table(facts: Sequence[Fact], weak: Iterable[str] = ()) -> None:
    states, dimmed = [why_unused(fact) or fact.state for fact in facts], set(weak)
    mixed = set(states) != {"active"}

    def row(fact: Fact, state: str) -> list[Piece]:
        text: Piece = brief(fact.text)
        if fact.id in dimmed:
            text = (f"(weak match) {text}", "dim")
        cells: list[Piece] = [(fact.id[:SHORT_ID], "cyan"), f"{fact.valid_from:%Y-%m-%d}", text]
        return [*cells, fact.source.id if fact.source else "", *[brief(state, 12)] * mixed]

    terminal.table(["=Id", "=Since", "Fact", "Source", *["=State"] * mixed], map(row, facts, states))
