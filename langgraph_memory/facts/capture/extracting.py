"""Finding the facts in a user's turns, with Mem0's prompt, the compact prompt or the application's function."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from langgraph_memory.budgets import Payer
from langgraph_memory.concurrency import waiting
from langgraph_memory.errors import ProviderError, describe
from langgraph_memory.facts import fields
from langgraph_memory.facts.capture import judging, prompts
from langgraph_memory.facts.capture.prompts import Transcript
from langgraph_memory.facts.checks import MAX_TEXT
from langgraph_memory.facts.fields import FieldChange
from langgraph_memory.facts.policy import ExtractorFunction
from langgraph_memory.facts.search.query import MAX_QUERY, nearest
from langgraph_memory.facts.search.sifting import Query
from langgraph_memory.facts.services import Services
from langgraph_memory.facts.storage.records import FactRow
from langgraph_memory.facts.storage.transaction import ScopeKey
from langgraph_memory.facts.turns import CONTEXT_MESSAGES, CapturedMessage, as_context, clipped, split
from langgraph_memory.masking import mask_value
from langgraph_memory.search.keywords import telling_terms
from langgraph_memory.tokens import count_text

MEM0_TOKENS = 10_700
"""Mem0's prompt and the headings of its request, by our estimate, which errs on the high side."""
TURNS_PER_CALL = 25
_LEAST_BESIDE_MEM0 = 1_500  # With less room than this for the conversation, the compact prompt serves better.
_MOST_KNOWN = 4
_KNOWN_TOKENS = 60  # A longer fact is a document, and explains no name.
_LINE_TOKENS = 20  # a line's role and number

Part = tuple[str | None, list[CapturedMessage]]
"""The source's id and the turns of one capture in a call."""


@dataclass(frozen=True, slots=True)
class Found:
    """A fact, with the turns that it cites and the index of their capture.

    Attributes:
        turns: The likeliest comes first, if it is in doubt which one the fact came from.
        from_context: What the extractor was shown only as context has more of its words than those turns have.
        heard: All that the extractor was shown.
        until: Its last day, if the extractor gave one.
        topic: That of the schema's field which it fills. With `is_choice`, its value is one of a fixed set.
        chosen_by: The words that gave such a field the value which this one replaces.
    """

    text: str
    turns: list[CapturedMessage]
    capture: int = 0
    lasting: bool | None = None
    from_context: bool = False
    heard: str = ""
    until: date | None = None
    topic: str | None = None
    is_choice: bool = False
    chosen_by: str = ""


class Extraction:
    """The extractor that a journal's policy and side model call for, and how much one call to it can take."""

    def __init__(self, services: Services, address: ScopeKey) -> None:
        self._services = services
        self._address = address
        self._redacting = services.redacting
        self._policy = services.extraction
        self._schema = fields.Schema(self._policy.schema) if self._policy.schema else None
        self._model = None if callable(self._policy.extractor) else services.backends.extraction_model

    @cached_property
    def _field_facts(self) -> list[FactRow]:
        return self._services.read(self._address, fields.load)

    @cached_property
    def _field_values(self) -> dict[str, Any]:
        return self._schema.read_values(self._field_facts) if self._schema else {}

    @cached_property
    def _own_rules(self) -> list[str]:
        """What the application's instructions and schema add to either prompt."""
        rules = [self._policy.instructions] if self._policy.instructions else []
        if self._schema:
            with self._redacting():
                rules.append(prompts.write_fields_rule(self._schema.describe(), mask_value(self._field_values)))
        return rules

    @cached_property
    def _is_compact(self) -> bool:
        return self._policy.extractor == "compact" or self._room_beside(MEM0_TOKENS) < _LEAST_BESIDE_MEM0

    @cached_property
    def _room(self) -> float:
        """The tokens that the turns of one call may take."""
        fixed = count_text(prompts.compact_prompt()) if self._is_compact else MEM0_TOKENS
        return judging.enough(self._room_beside(fixed), "extraction")

    def _room_beside(self, fixed: int) -> float:
        window = self._model.window if self._model else None
        return judging.room(window, fixed + count_text(" ".join([prompts.CITE, *self._own_rules])))

    def take(self, turns: Sequence[CapturedMessage]) -> tuple[list[CapturedMessage], list[CapturedMessage]]:
        """Give as many of a capture's turns as one call reads, and the rest with their context."""
        pieces = [piece for turn in turns for piece in self._pieces(turn)]
        first = next(index for index, turn in enumerate(pieces) if "role" not in turn)
        now, stop = pieces[:first], first + 1
        while now and (_tokens(now) > self._room / 3):
            del now[0]
        now.append(pieces[first])
        for index in range(stop, len(pieces)):
            if "role" not in pieces[index]:
                if not self._fits([*now, *pieces[stop : index + 1]]):
                    break
                now, stop = [*now, *pieces[stop : index + 1]], index + 1
        rest = pieces[stop:]
        return now, [*map(as_context, now[-2:]), *rest] if rest else []

    def joining(self, parts: Sequence[Part], turns: Sequence[CapturedMessage]) -> list[CapturedMessage] | None:
        """Give what another capture adds to a call that already has `parts`, or None if it does not fit whole."""
        first = next(index for index, turn in enumerate(turns) if "role" not in turn)
        asked = [turn for turn in turns[:first][-1:] if turn.get("role") == "assistant"]
        added = [*(piece for turn in asked for piece in self._pieces(turn)), *turns[first:]]
        fits = self._model is not None and self._fits([*(turn for _, some in parts for turn in some), *added])
        return added if fits else None

    def _fits(self, turns: Sequence[CapturedMessage]) -> bool:
        own = [len(turn["text"]) for turn in turns if "role" not in turn]
        return len(own) <= TURNS_PER_CALL and sum(own) <= MAX_TEXT and _tokens(turns) <= self._room

    def _pieces(self, turn: CapturedMessage) -> Iterator[CapturedMessage]:
        """Cut a turn that is too long for the window. Context is shortened, and the user's words are split."""
        share = self._room / 3 if "role" in turn else self._room * 2 / 3
        if (tokens := _tokens([turn])) <= share or len(turn["text"]) < _LINE_TOKENS:
            yield turn
            return
        size = max(int(len(turn["text"]) * share / tokens * 0.9), _LINE_TOKENS // 2)
        for text in [clipped(turn["text"], size)] if "role" in turn else split(turn["text"], size):
            yield from self._pieces({**turn, "text": text})

    def run(self, parts: Sequence[Part], said_on: date, payer: Payer) -> list[Found]:
        """Extract the facts of these captures. Raises `ProviderError` if a fact could be from more than one of them."""
        with self._redacting():  # A capture may have been journaled before `redact=` was set.
            parts = [(source, [each | {"text": mask_value(each["text"])} for each in some]) for source, some in parts]
        if callable(self._policy.extractor):
            return self._call_function(self._policy.extractor, parts[0][1])
        transcript = Transcript.of(parts)
        known = self._find_known(transcript) if self._is_compact else []
        reply = self._ask(transcript, known, said_on, payer)
        context = "\n".join([*known, *(text for _, text in transcript.earlier)])
        heard = "\n".join([context, *(text for _, text in transcript.new)])

        def cite(text: str, number: int | None = None) -> Found:
            said = transcript.source_of(text, number)
            if said is None and len(parts) > 1:
                raise judging.unusable("extraction")
            cited = [said] if said else transcript.order_by_shared_words(text)
            terms = telling_terms(text)
            own = telling_terms("\n".join(each.turn["text"] for each in cited))
            from_context = terms & own < terms & telling_terms(context)
            return Found(text, [each.turn for each in cited], cited[0].capture, from_context=from_context, heard=heard)

        found = [replace(cite(fact.text, fact.number), lasting=fact.lasting, until=fact.until) for fact in reply.facts]
        for change in self._find_field_changes(reply.fields, transcript):
            cited = replace(cite(change.text), topic=change.topic, is_choice=change.is_choice)
            found.append(replace(cited, lasting=not change.is_loss, chosen_by=self._find_choosing_words(change)))
        return found

    def _find_choosing_words(self, change: FieldChange) -> str:
        ids = [record.words for record in self._field_facts if record.topic == change.topic and record.words]
        if not (ids and self._schema and self._schema.is_choice(change.name)):
            return ""
        kept = self._services.read(self._address, lambda scope: scope.get_many(ids))
        return " ".join(words.wording.text for words in kept.values() if words.state == "active")

    def _find_known(self, transcript: Transcript) -> list[str]:
        """Return the few stored facts that share the rarest words with the conversation, such as a name."""
        text = "\n".join(text for _, text in (*transcript.new[::-1], *transcript.earlier[::-1]))
        query = Query(text[:MAX_QUERY], _MOST_KNOWN, facts_only=True)
        found = nearest(self._services, [self._services.look(self._address)], query, None, None).found
        terms = telling_terms(text)
        with self._redacting():
            texts = [mask_value(best.record.wording.embedded) for _, best in found]
        related = [text for text in texts if count_text(text) <= _KNOWN_TOKENS and terms & telling_terms(text)]
        spare = self._room - count_text(transcript.compact_request(date.min))
        return related[: int(min(max(spare, 0) / (_KNOWN_TOKENS + _LINE_TOKENS), _MOST_KNOWN))]

    def _find_field_changes(self, given: Mapping[str, Any], transcript: Transcript) -> list[FieldChange]:
        """A model often gives only a list's new items. So an item is lost only if it is named, or none is gained."""
        changes = list(self._schema.find_changes(self._field_values, given)) if self._schema else []
        growing = {change.name for change in changes if not change.is_loss}
        said = telling_terms("\n".join(said.turn["text"] for said in transcript.said))
        return [
            change
            for change in changes
            if not change.is_loss or change.name not in growing or said & telling_terms(str(change.value))
        ]

    def _ask(self, transcript: Transcript, known: Sequence[str], said_on: date, payer: Payer) -> judging.Reply:
        replies: list[judging.Reply] = []

        def ask(system: str, request: str) -> list[str]:
            assert self._model
            text = self._model.ask("extraction", system, request, payer, self._policy.timeout)
            replies.append(judging.read_facts(text))
            return [fact.text for fact in replies[-1].facts if fact.text != prompts.PLACEHOLDER]

        rules = [*self._own_rules, *([prompts.CITE] if len(transcript.said) > 1 else [])]
        if self._is_compact:
            kept = ask(prompts.compact_prompt(rules), transcript.compact_request(said_on, known))
        else:
            rules.insert(0, prompts.write_mem0_rule(transcript.language))
            if transcript.earlier or any(role == "assistant" for role, _ in transcript.new):
                rules.insert(0, prompts.ONLY_THE_USER)
            kept = self._services.backends.extractor(transcript.new, said_on, ask, transcript.earlier, rules)
        return judging.Reply([fact for fact in replies[-1].facts if fact.text in kept], replies[-1].fields)

    def _call_function(self, function: ExtractorFunction, turns: Sequence[CapturedMessage]) -> list[Found]:
        def facts_of(index: int) -> list[Found]:
            turn, before = turns[index], turns[max(index - CONTEXT_MESSAGES, 0) : index]
            message = HumanMessage(turn["text"], name=turn["name"], id=turn["id"])
            given = function(message, [_message(each) for each in before])
            if isinstance(given, str | Mapping):
                raise TypeError
            return [Found(each.text, [turn], 0, each.lasting) for each in judging.as_extracted(given)]

        found = []
        for index in (index for index, turn in enumerate(turns) if "role" not in turn):
            try:
                found += waiting.within(self._policy.timeout, lambda: facts_of(index))  # noqa: B023
            except Exception as error:
                raise ProviderError(
                    "extractor_failed",
                    f"The extractor function failed ({describe(error)}). It must return, within the policy's timeout, "
                    'a list of texts or of dicts with a "text".',
                ) from error
        return found


def _tokens(turns: Sequence[CapturedMessage]) -> int:
    # A line of a turn may gain a mark, so that it cannot pass for one of the request's own.
    return sum(count_text(f"{turn['name']}{turn['text']}") + turn["text"].count("\n") + _LINE_TOKENS for turn in turns)


def _message(turn: CapturedMessage) -> BaseMessage:
    kind = AIMessage if turn.get("role") == "assistant" else HumanMessage
    return kind(turn["text"], name=turn["name"], id=turn["id"])
