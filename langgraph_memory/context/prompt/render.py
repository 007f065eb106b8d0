"""The live messages of a prompt: shrunk as the view says, and valid for every provider. Pure functions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langgraph_memory.context.exchanges import Exchange, exchanges
from langgraph_memory.context.messages import Item, dumps
from langgraph_memory.context.policy import CompactionPolicy
from langgraph_memory.context.prompt import shrink
from langgraph_memory.context.text import Counter, tagged
from langgraph_memory.context.view import View
from langgraph_memory.providers import speech, stays_system, with_calls

NO_RESULT = "[No result: this call did not finish.]"


@dataclass(slots=True)
class Shown:
    """A message as it is sent.

    Attributes:
        depth: Its depth, or for a tool result that of its call.
        whole: The original, if all of its text is there.
        digest: The original's digest, if it is sent unchanged.
    """

    depth: int
    message: BaseMessage
    tokens: int
    whole: Item | None = None
    digest: int | None = None


@dataclass(frozen=True, slots=True)
class Renderer:
    view: View
    policy: CompactionPolicy
    counter: Counter
    limit: int  # for a message that the view has no limit for
    can_read: bool  # the agent has history_read, so stubs and cuts may point to it

    def render(self, items: Sequence[Item]) -> list[Shown]:
        shown: list[Shown] = []
        said: list[tuple[Item, str]] = []
        used_ids: set[str] = set()
        for exchange in exchanges(items):
            item = exchange.item
            hidden = item.depth < self.view.hidden and item.role == "assistant"
            if not (hidden or said or exchange.calls):
                shown.append(self._plain(item))
                continue
            is_kept = any(call["name"] in self.policy.keep_tools for call in exchange.calls)
            if hidden and not is_kept and (exchange.calls or said):
                said += [(item, text)] if (text := self._said(exchange)) else []
                continue
            if not exchange.calls:
                shown += self._joined(said)
            elif shown and isinstance(
                shown[-1].message, AIMessage
            ):  # Gemini takes a call only after a user or a result
                go_on = HumanMessage("[Continue]")
                shown.append(Shown(item.depth, go_on, self.counter.message(go_on)))
            shown += self._exchange(exchange, used_ids) if exchange.calls else [self._plain(item)]
        return shown + self._joined(said)

    def _pointer(self, item: Item) -> str:
        return f": history_read id={item.id}" if self.can_read else ""

    def _said(self, exchange: Exchange) -> str:
        thoughts = [dumps(call["args"]) for call in exchange.calls if call["name"] in self.policy.thinking_tools]
        return "\n".join(filter(str.strip, (speech(exchange.item.message), *thoughts)))

    def _joined(self, said: list[tuple[Item, str]]) -> list[Shown]:
        """What the assistant said around its hidden calls, as one message: providers want turns to alternate."""
        if not said:
            return []
        parts = [self._fit(item, AIMessage(text)) for item, text in said]
        last = said[-1][0]
        message = AIMessage("\n\n".join(part.message.text for part in parts), id=last.id, name=last.message.name)
        said.clear()
        return [Shown(last.depth, message, self.counter.message(message), replace(last, message=message))]

    def _plain(self, item: Item) -> Shown:
        if item.role == "system" and stays_system(item.message):
            return Shown(item.depth, item.message, self.counter.message(item.message, item.digest), item, item.digest)
        if item.role == "system":  # most providers allow one only at the start
            return self._fit(item, HumanMessage(tagged("system_message", speech(item.message)), id=item.id))
        if not (content := item.message.content) or (isinstance(content, str) and content.isspace()):
            return self._fit(item, item.message.model_copy(update={"content": "[empty]"}))
        return self._fit(item, item.message)

    def _exchange(self, exchange: Exchange, used_ids: set[str]) -> Iterator[Shown]:
        item, message = exchange.item, exchange.item.message
        assert isinstance(message, AIMessage)
        ids = [_unused(call["id"] or "call", used_ids) for call in exchange.calls]
        if any(new != call["id"] for new, call in zip(ids, exchange.calls, strict=True)):
            message = with_calls(message, [{**call, "id": new} for new, call in zip(ids, exchange.calls, strict=True)])
        stubbed = item.depth < self.view.stubbed
        if stubbed:
            spared = (*self.policy.keep_tools, *self.policy.thinking_tools)
            message = shrink.stub_arguments(message, self._pointer(item), lambda call: call["name"] in spared)
        yield self._fit(item, message)
        for id_, call, result in zip(ids, exchange.calls, exchange.results, strict=True):
            if result is None:
                missing = ToolMessage(NO_RESULT, tool_call_id=id_, name=call["name"], status="error")
                yield Shown(item.depth, missing, self.counter.message(missing))
                continue
            answer = result.message if id_ == call["id"] else result.message.model_copy(update={"tool_call_id": id_})
            if stubbed and call["name"] not in self.policy.keep_tools:
                answer = shrink.stub_result(
                    answer, self._pointer(result), self.counter.message(result.message, result.digest)
                )
            yield self._fit(result, answer, item.depth)

    def _fit(self, item: Item, message: BaseMessage, depth: int | None = None) -> Shown:
        digest = item.digest if message is item.message else None
        tokens, limit = self.counter.message(message, digest), self.limit
        whole = digest is not None or item.role in ("assistant", "system") or message.content is item.message.content
        for start, kept in self.view.clips:
            limit = kept if start <= item.depth else limit
        if tokens > limit:
            message, whole = shrink.clip(message, self._pointer(item), limit, self.counter), False
            tokens, digest = self.counter.message(message), None
        return Shown(item.depth if depth is None else depth, message, tokens, item if whole else None, digest)


def _unused(id_: str, used: set[str]) -> str:
    """Anthropic refuses a prompt in which a call's id repeats."""
    unique, number = id_, 1
    while unique in used:
        number = max(number + 1, len(used))
        unique = f"{id_[:32]}_{number}"
    used.add(unique)
    return unique
