"""`demo`: a tour on a sample conversation. All that it shows comes from the calls made here."""

import tempfile
from pathlib import Path

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from langgraph_memory.cli import terminal, transcripts
from langgraph_memory.cli.opening import Target
from langgraph_memory.cli.replay import Call, replay
from langgraph_memory.cli.terminal import brief, count, say
from langgraph_memory.context.messages import text_of
from langgraph_memory.facts import Facts
from langgraph_memory.memory import AgentMemory

SAMPLE = Path(__file__).with_name("sample.jsonl")
_WINDOW = 3_000
_USER, _THREAD = "noor", "monday"
_QUESTION = "Which pedals should I get, given my knee?"
_ADDRESSES = (
    ("Deliver to 14 Alder Row, Bristol", "account-form", "2025-03-02"),
    ("Deliver to 8 Quay Street, Cardiff", "email-4471", "2025-09-18"),
)
_DETAIL = "frame_serial"
_BAR = 44


def run(embeddings: str | None) -> None:
    (sample,) = transcripts.read(SAMPLE)
    with tempfile.TemporaryDirectory(prefix="langgraph-memory-") as folder:
        target = Target(folder, embeddings)
        with target.open(create=True) as memory:
            say(("A bicycle shop's support agent, and a fictional customer.", "bold"))
            say("The model's replies and the tools' results are recorded. All else runs now,")
            say("in a scratch folder, with no key.")
            last_prompt = _compact(memory, sample.messages)
        with target.open() as memory:
            _recall(memory)
            _replace(memory.facts(_USER))
            _revoke(memory.facts(_USER))
            _read_back(memory, last_prompt)
    _heading("With a live model")
    for line in (
        "pip install langchain-openai && export OPENAI_API_KEY=...",
        "langgraph-memory chat --model openai:gpt-5.4-mini --user me",
    ):
        say((line, "cyan"), indent=3)
    say(
        "The model then also extracts the facts and writes the summaries. Here, with none, facts are the user's own "
        "words and summaries are excerpts.",
        indent=3,
    )


def _heading(title: str) -> None:
    say()
    say((title, "bold"))


def _compact(memory: AgentMemory, messages: list[BaseMessage]) -> str:
    prompts: list[list[BaseMessage]] = []
    with terminal.progress("Replaying", len(messages)) as advance:
        result = replay(
            memory, messages, window=_WINDOW, thread_id=_THREAD, user=_USER, on_prompt=prompts.append, progress=advance
        )
    _heading(f"1. A long conversation stays within a window of {_WINDOW:,} tokens")
    calls = result.calls
    whole = max(call.uncompacted for call in calls)
    say(f"Call  {'█ sent  ░ left out by compaction':<{_BAR}}   Sent   Whole", indent=3)
    for number, call in enumerate(calls, 1):
        if call.compacted or number in (1, len(calls)) or calls[number].compacted:
            _bar(number, call, whole)
    figures = count(len(messages), "message"), count(result.compactions, "compaction"), count(result.facts, "fact")
    say(f"{', '.join(figures)}. The largest prompt: {max(call.tokens for call in calls):,} tokens.", indent=3)
    return "\n".join(map(text_of, prompts[-1]))


def _bar(number: int, call: Call, whole: int) -> None:
    sent = round(_BAR * call.tokens / whole)
    rest = "░" * (round(_BAR * call.uncompacted / whole) - sent)
    bar = ("█" * sent, "cyan"), (rest.ljust(_BAR - sent), "dim")
    say(f"{number:>4}  ", *bar, f"  {call.tokens:>5,}  {call.uncompacted:>6,}", indent=3)


def _recall(memory: AgentMemory) -> None:
    _heading("2. The folder is closed and reopened, and a new thread recalls a fact")
    prompts: list[list[BaseMessage]] = []
    turn = [HumanMessage(_QUESTION), AIMessage("Let me look.")]
    replay(memory, turn, window=_WINDOW, thread_id="friday", user=_USER, on_prompt=prompts.append)
    say("The customer asks: ", (_QUESTION, "cyan"), indent=3)
    say("With it, the model is sent:", indent=3)
    for line in prompts[0][-1].text.splitlines():
        if line.startswith("- "):
            say((line[2:], "green"), indent=5)


def _replace(facts: Facts) -> None:
    _heading("3. A newer fact replaces an older one on the same topic")
    for text, source, day in _ADDRESSES:
        facts.add(text, topic="address", source=source, valid_from=day)
    _addresses(facts)


def _revoke(facts: Facts) -> None:
    source = _ADDRESSES[-1][1]
    _heading(f"4. That email was forged: revoking {source} brings the older fact back")
    facts.revoke(source)
    _addresses(facts)


def _addresses(facts: Facts) -> None:
    for fact in facts.list(state=None, topic="address"):
        style = "green" if fact.state == "active" else "dim"
        origin = f"  {fact.valid_from:%Y-%m-%d}  {fact.source and fact.source.id}"
        say((f"{fact.reason or fact.state:<11} {fact.text:<34}", style), (origin, "dim"), indent=3)
    say("A search for the delivery address finds: ", (facts.search("deliver to")[0].fact.text, "green"), indent=3)


def _read_back(memory: AgentMemory, last_prompt: str) -> None:
    _heading("5. A detail that compaction took out of the prompt is read back")
    history = memory.history(_THREAD)
    found = history.search(_DETAIL, literal=True)[-1]
    original = history.read(found.id)
    detail = original.text[found.offset :].partition(",")[0].replace('"', "")
    seen = "still in" if detail.split()[-1] in last_prompt else "no longer in"
    say(
        f"The frame's serial number is {seen} the prompt. History has the whole {original.role} result "
        f"({original.length:,} characters), "
        "which the agent reads with history_search and history_read:",
        indent=3,
    )
    say((brief(detail), "green"), indent=5)
