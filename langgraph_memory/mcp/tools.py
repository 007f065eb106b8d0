"""What the MCP tools do. They follow the options of the agents that were made on the same `AgentMemory`."""

import uuid
from collections.abc import Callable, Iterable
from typing import Any

from langgraph_memory.concurrency.background import report
from langgraph_memory.context.text import one_line, tagged
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Fact, Source, checks
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.graph.options import Options
from langgraph_memory.graph.tools.call import PAST
from langgraph_memory.masking import mask, mask_fact
from langgraph_memory.parts import Parts

MOST_IDS = 20
_SOURCE = Source("mcp")
_PAUSED = "The user has paused their memory, so it can be neither read nor added to."
_LONGEST_LINE = 2_000  # characters


class Tools:
    """One call, for one user."""

    def __init__(self, parts: Parts, user: str) -> None:
        self._parts = parts
        self._address = ScopeKey(user, "default")
        self._facts = parts.journal.facts(user)
        self._options: list[Options] = list(parts.options.values())

    def search(self, query: str) -> str:
        if self._facts.paused:
            return _PAUSED
        hits = self._facts.search(checks.text(query, "query"))
        return _list_facts(hit.fact for hit in hits) or "No facts found."

    def show_profile(self) -> str:
        if self._facts.paused:
            return _PAUSED
        return self._parts.preview(self._address, "").text or "The profile is empty."

    def save(self, given: str) -> str:
        if self._facts.paused:
            raise InvalidInputError("invalid_argument", f"{_PAUSED} Nothing was saved.")
        if not (text := mask(checks.text(given))):
            raise InvalidInputError("invalid_text", "The application does not allow this text to be stored.")
        policies = [options.review for options in self._options if options.review != "auto"]
        fact = self._parts.journal.save(self._address, text, key=_make_key(), source=_SOURCE, active=not policies).fact
        if fact.state == "pending" and policies and all(map(callable, policies)):
            fact = self._put_to_review(fact, next(filter(callable, policies)))
        if fact.state == "pending":
            return f"Held for review. Tell the user that this is remembered once it is approved:\n{_list_facts([fact])}"
        if fact.state != "active":
            return "Not saved, as the application's review turned it down. Do not try again."
        return f"Saved{' with a part masked' if text != given else ''}:\n{_list_facts([fact])}"

    def _put_to_review(self, fact: Fact, decide: Callable[..., Any]) -> Fact:
        try:
            review = self._facts.review(fact.id)
            if (decision := decide(review)) is not None:
                return self._facts.resolve(review, decision)
        except Exception as error:
            report("review", error, "The saved fact stays pending.")
        return fact

    def forget(self, ids: list[str]) -> str:
        gone = self._parts.journal.forget(self._address, ids, key=_make_key(), hints=[])
        if any(options.forget == "erase" for options in self._options):
            for fact in gone.facts:
                self._parts.eraser.erase(self._address.user, Selector(fact=fact.id), dry_run=False)
        answer = f"Forgot {len(gone.facts) + len(gone.others)} fact(s), with the turns that they came from."
        if gone.rests and not self._facts.paused:
            answer += f" What else those messages said is still remembered:\n{_list_facts(gone.rests)}"
        return answer


def _list_facts(facts: Iterable[Fact]) -> str:
    lines = []
    for fact in facts:
        text = one_line(mask_fact(fact.text, is_added=not (fact.inferred or fact.message_ids)))
        if len(text) > _LONGEST_LINE:
            text = text[:_LONGEST_LINE] + "…"
        if text:
            lines.append(f"- [{fact.valid_from:%Y-%m-%d}] {text} (id={fact.id})")
    return tagged("facts", "\n".join(lines), PAST) if lines else ""


def _make_key() -> str:
    return f"mcp:{uuid.uuid4().hex}"
