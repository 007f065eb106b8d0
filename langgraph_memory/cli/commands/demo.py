"""`demo`: a tour on a sample conversation. All that it shows comes from the calls made here."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langgraph_memory import transcripts
from langgraph_memory.cli import terminal
from langgraph_memory.cli.opening import Target, load_default_embedder
from langgraph_memory.cli.terminal import brief, say
from langgraph_memory.context.messages import text_of
from langgraph_memory.display.words import count
from langgraph_memory.errors import ProviderError
from langgraph_memory.evaluation.player import play
from langgraph_memory.evaluation.results import Call
from langgraph_memory.facts import Facts
from langgraph_memory.graph.middleware import JournalMiddleware
from langgraph_memory.memory import AgentMemory
from langgraph_memory.testing import ScriptedModel

_SAMPLE = Path(__file__).with_name("sample.jsonl")
_WINDOW, _USUAL_WINDOW = 3_000, 128_000
_USER, _THREAD = "noor", "monday"
_QUESTION = "Which shoes would you recommend?"
_CORRECTION = "I work at the hospital from Tuesday to Friday now, so only Mondays suit me."
_BOOKING = "When could you service the bike?"
_FORGET = "You know about my knee. Please forget that."
_ADDRESSES = (
    ("Deliver to 14 Alder Row, Bristol", "account-form", "2025-03-02"),
    ("Deliver to 8 Quay Street, Cardiff", "email-4471", "2025-09-18"),
)
_DETAIL = "frame_serial"
_BAR = 44


def run(embeddings: str | None) -> None:
    (sample,) = transcripts.read(_SAMPLE)
    embeddings = embeddings or _choose_embeddings()
    folder = tempfile.mkdtemp(prefix="memory-demo-")
    try:
        _show_steps(Target(folder, embeddings), sample.messages)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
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
    _heading('To see all of this in a browser (it needs the "web" extra)')
    print("  ", shlex.join(_make_inspect_command(folder, embeddings)))  # unwrapped, so that it can be copied


def _make_inspect_command(folder: str, embeddings: str | None) -> list[str]:
    program = "langgraph-memory"
    if Path(sys.argv[0]).name == program and not shutil.which(program):  # as under `make demo`
        program = sys.argv[0]
    command = [program, "inspect", "-m", folder]
    if embeddings and embeddings != os.environ.get("LANGGRAPH_MEMORY_EMBEDDINGS"):
        command += ["--embeddings", embeddings]
    return command


def _show_steps(target: Target, messages: list[BaseMessage]) -> None:
    with target.open(create=True) as memory:
        say(("A bicycle shop's support agent, and a fictional customer.", "bold"))
        say("The model's replies and the shop's tool results are recorded. All else runs")
        say("now, in a scratch folder, with no key.")
        last_prompt = _compact(memory, messages)
    with target.open() as memory:
        _recall(memory)
        _correct(memory)
        _forget(memory)
        _replace(memory.facts(_USER))
        _revoke(memory.facts(_USER))
        _read_back(memory, last_prompt)


def _choose_embeddings() -> str | None:
    """None, for the local model, if that can be had."""
    try:
        load_default_embedder()
    except ProviderError:
        terminal.complain("Warning", "The embedding model could not be downloaded, so this tour searches by keyword.")
        return "hash"
    return None


def _heading(title: str) -> None:
    say()
    say((title, "bold"))


def _compact(memory: AgentMemory, messages: list[BaseMessage]) -> str:
    with terminal.progress("Replaying", len(messages)) as advance:
        result = play(memory, messages, window=_WINDOW, thread_id=_THREAD, user=_USER, progress=advance)
    _heading(f"1. A long conversation stays within a window of {_WINDOW:,} tokens")
    calls = result.calls
    whole = max(call.uncompacted for call in calls)
    say(f"Call  {'█ sent  ░ left out by compaction':<{_BAR}}   Sent   Whole", indent=3)
    for number, call in enumerate(calls, 1):
        if call.compacted or number in (1, len(calls)) or calls[number].compacted:
            _bar(number, call, whole)
    figures = count(len(messages), "message"), count(result.compactions, "compaction"), count(result.facts, "fact")
    say(f"{', '.join(figures)}. The largest prompt: {max(call.tokens for call in calls):,} tokens.", indent=3)
    return "\n".join(map(text_of, calls[-1].prompt))


def _bar(number: int, call: Call, whole: int) -> None:
    sent = round(_BAR * call.tokens / whole)
    rest = "░" * (round(_BAR * call.uncompacted / whole) - sent)
    bar = ("█" * sent, "cyan"), (rest.ljust(_BAR - sent), "dim")
    say(f"{number:>4}  ", *bar, f"  {call.tokens:>5,}  {call.uncompacted:>6,}", indent=3)


def _recall(memory: AgentMemory) -> None:
    _heading("2. After a restart, a lasting fact is recalled in a new thread")
    _show(_ask(memory, "tuesday", _QUESTION), "knee")


def _correct(memory: AgentMemory) -> None:
    _heading("3. A correction is shown after the statement that it corrects")
    _ask(memory, "wednesday", _CORRECTION)
    _show(_ask(memory, "thursday", _BOOKING), "hospital")


def _forget(memory: AgentMemory) -> None:
    _heading('4. "Forget that" takes the fact out of later prompts')
    prompt = _ask(memory, "friday", _FORGET, ScriptedModel(_forget_knee))
    say("The agent calls memory_forget: ", (prompt[-1].text, "green"), indent=3)
    _show(_ask(memory, "saturday", _QUESTION), "knee")


def _forget_knee(prompt: list[BaseMessage]) -> AIMessage:
    """Stands in for a model that is asked to forget: it looks the fact up, and passes on the id that it finds."""
    last = prompt[-1]
    if not isinstance(last, ToolMessage):
        return AIMessage("", tool_calls=[{"id": "find", "name": "memory_search", "args": {"query": "knee"}}])
    if last.name == "memory_search":
        ids = re.findall(r"knee.*\(id=([^)]+)\)", last.text)
        return AIMessage("", tool_calls=[{"id": "forget", "name": "memory_forget", "args": {"ids": ids}}])
    return AIMessage("I have forgotten that.")


def _ask(memory: AgentMemory, thread: str, text: str, model: ScriptedModel | None = None) -> list[BaseMessage]:
    """Say `text` in a new thread, and give the last prompt that the model was sent."""
    say(f"On {thread.title()}: ", (text, "cyan"), indent=3)
    model = model or ScriptedModel()
    middleware = JournalMiddleware(memory, window=_USUAL_WINDOW)
    agent = create_agent(model, middleware=[middleware], checkpointer=memory.checkpointer)
    agent.invoke({"messages": [HumanMessage(text)]}, {"configurable": {"thread_id": thread, "user_id": _USER}})
    return model.prompts[-1]


def _show(prompt: list[BaseMessage], word: str) -> None:
    lines = [line[2:] for line in prompt[-1].text.splitlines() if line.startswith("- ")]
    about = [line for line in lines if word in line]
    found = f"About the {word}:" if about else f"None mentions the {word}."
    say(f"Memory adds {count(len(lines), 'line')} to the prompt. {found}", indent=3)
    for line in about:
        say((line, "green"), indent=5)


def _replace(facts: Facts) -> None:
    _heading("5. A newer fact replaces an older one on the same topic")
    for text, source, day in _ADDRESSES:
        facts.add(text, topic="address", source=source, valid_from=day)
    _addresses(facts)


def _revoke(facts: Facts) -> None:
    source = _ADDRESSES[-1][1]
    _heading(f"6. That email was forged: revoking {source} brings the older fact back")
    facts.revoke(source)
    _addresses(facts)


def _addresses(facts: Facts) -> None:
    for fact in facts.list(state=None, topic="address"):
        style = "green" if fact.state == "active" else "dim"
        origin = f"  {fact.valid_from:%Y-%m-%d}  {fact.source and fact.source.id}"
        say((f"{fact.reason or fact.state:<11} {fact.text:<34}", style), (origin, "dim"), indent=3)
    say("A search for the delivery address finds: ", (facts.search("deliver to")[0].fact.text, "green"), indent=3)


def _read_back(memory: AgentMemory, last_prompt: str) -> None:
    _heading("7. A detail that compaction took out of the prompt is read back")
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
