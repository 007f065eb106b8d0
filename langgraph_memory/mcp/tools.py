"""What the MCP tools do. They follow the options of the agents on this `AgentMemory`, or else the stored ones."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langgraph_memory.concurrency.background import report
from langgraph_memory.context.text import one_line, tagged
from langgraph_memory.dates.clock import in_zone
from langgraph_memory.erasure.selector import Selector
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.facts import Fact, Source, checks
from langgraph_memory.facts.search.by_time import find_last_zone
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.graph.options import Options
from langgraph_memory.graph.tools.call import PAST
from langgraph_memory.insight.agents import read_options
from langgraph_memory.insight.preview import write_facts
from langgraph_memory.masking import Masks, mask, masking
from langgraph_memory.parts import Parts

MOST_IDS = 20
_SOURCE = Source("mcp")
_PAUSED = "The user has paused their memory, so it can be neither read nor added to."


class Tools:
    """One call, for one user."""

    def __init__(self, parts: Parts, user: str) -> None:
        self._parts = parts
        self._address = ScopeKey(user, "default")
        self._facts = parts.journal.facts(user)
        self._options: list[Options] = list(parts.options.values())
        self._stored = [] if self._options else list(read_options(parts.db).values())

    @contextmanager
    def following_application(self) -> Iterator[None]:
        """In this block, texts are masked as the agents mask them, and days are the user's."""
        masks = self._parts.journal.embedder.redactors.applying()
        if self._stored:
            masks = masking(Masks(secrets=any(options.masks_secrets for options in self._stored)))
        with masks, in_zone(find_last_zone(self._parts.db, self._address)):
            yield

    def search(self, query: str) -> str:
        if self._facts.paused:
            return _PAUSED
        hits = self._facts.search(checks.text(query, "query"))
        return self._list_facts([hit.fact for hit in hits]) or "No facts found."

    def _list_facts(self, facts: Sequence[Fact]) -> str:
        text = write_facts(self._parts.journal.receipts_of(self._facts), facts)
        return tagged("facts", text, PAST) if text else ""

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
        if any(options.needs_review for options in self._stored):
            policies.append("manual")
        fact = self._parts.journal.save(self._address, text, key=_make_key(), source=_SOURCE, active=not policies).fact
        if fact.state == "pending" and policies and all(map(callable, policies)):
            fact = self._put_to_review(fact, next(filter(callable, policies)))
        if fact.state == "pending":
            return f"Held for review. Tell the user that this is remembered once it is approved: {one_line(text)}"
        if fact.state != "active":
            return "Not saved, as the application's review turned it down. Do not try again."
        return f"Saved{' with a part masked' if text != given else ''}:\n{self._list_facts([fact])}"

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
        erases = any(options.forget == "erase" for options in self._options)
        if erases or any(options.erases for options in self._stored):
            for fact in gone.facts:
                self._parts.eraser.erase(self._address.user, Selector(fact=fact.id), dry_run=False)
        answer = f"Forgot {len(gone.facts) + len(gone.others)} fact(s), with the turns that they came from."
        if gone.rests and not self._facts.paused:
            answer += f" What else those messages said is still remembered:\n{self._list_facts(gone.rests)}"
        return answer


def _make_key() -> str:
    return f"mcp:{uuid.uuid4().hex}"
