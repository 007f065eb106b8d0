"""Compaction on recorded transcripts and in stress runs, beside LangChain's summariser and deepagents'.

The summariser is scripted to repeat every marker that it is shown. That measures what a design lets it see and keep,
and says nothing of how well a real model summarises.
"""

import argparse
import gc
import itertools
import logging
import os
import re
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from deepagents.backends import StateBackend
from deepagents.middleware.filesystem import FilesystemMiddleware
from deepagents.middleware.summarization import create_summarization_middleware
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool

from benchmarks.schedule import wait_until_alone
from langgraph_memory import AgentMemory, CompactionPolicy, JournalMiddleware, transcripts
from langgraph_memory.context.messages import text_of
from langgraph_memory.evaluation.player import fault_in, joined
from langgraph_memory.testing import ScriptedModel
from langgraph_memory.tokens import count_messages

MARKER = re.compile(r"MARK\d+X")
CONTESTANTS = ("ours", "LangChain, default", "LangChain, untrimmed", "deepagents")
ON_TRANSCRIPTS = ("ours", "LangChain, default", "deepagents")
CONFIG = {"configurable": {"thread_id": "t"}, "recursion_limit": 5_000}


def flat(messages):
    return "\n".join(map(text_of, messages))


def prose(tokens):
    return " ".join(itertools.islice(itertools.cycle(["the", "cat", "sat", "and", "dog", "ran"]), tokens))


@tool
def fetch(tokens: int) -> str:
    """Fetch a page."""
    return prose(tokens)


def summariser(window):
    def repeat(messages):
        return " ".join(dict.fromkeys(MARKER.findall(flat(messages)))) or "They talked."

    return ScriptedModel(repeat, profile={"max_input_tokens": window})


@contextmanager
def agent_of(name, model, window, **options):
    """The peers compact at our trigger, and otherwise run as they come."""
    side, trigger = summariser(window), window - min(window // 5, 32_000) - window // 20
    with tempfile.TemporaryDirectory() as folder, AgentMemory(folder, model=side) as memory:
        if name == "ours":
            middleware = [JournalMiddleware(memory, window=window, facts=False)]
        elif name == "deepagents":
            backend = StateBackend()
            model.profile = side.profile
            middleware = [FilesystemMiddleware(backend=backend), create_summarization_middleware(side, backend)]
        else:
            trim = {"trim_tokens_to_summarize": None} if "untrimmed" in name else {}
            middleware = [SummarizationMiddleware(side, trigger=("tokens", trigger), **trim)]
        saver = memory.checkpointer
        yield create_agent(model, [fetch], middleware=middleware, checkpointer=saver, **options), memory


def play(name, messages, window):
    """Each recorded reply is one model call; the run stops before tools, and the recorded results go in instead."""
    system = messages[0].text if isinstance(messages[0], SystemMessage) else None
    messages = messages[bool(system) :]
    counts = dict.fromkeys(("prompts", "over", "invalid", "request lost", "failed", "unreadable"), 0)
    model, unsent, request = ScriptedModel(), [], ""
    with agent_of(name, model, window, system_prompt=system, interrupt_before=["tools"]) as (agent, memory):
        for message in messages:
            request = message.text if isinstance(message, HumanMessage) else request
            if isinstance(message, AIMessage):
                model.script, model.prompts = [message], []
                try:
                    agent.invoke({"messages": unsent}, CONFIG, durability="exit")
                except Exception:
                    counts["failed"] += 1
                for prompt in model.prompts[-1:]:
                    tools = memory.status("t").parts["tools"] if name == "ours" else 0
                    counts["prompts"] += 1
                    counts["over"] += count_messages(prompt) + tools > window
                    counts["invalid"] += fault_in(prompt) is not None
                    counts["request lost"] += not any(
                        request[:200] in each.text for each in prompt if each.type == "human"
                    )
                unsent = []
            else:
                unsent.append(message.model_copy())
        if name == "ours":
            model.script = ["The end."]
            agent.invoke({"messages": unsent}, CONFIG)
            history = memory.history("t")
            counts["unreadable"] = sum(history.read(each.id).text != text_of(each) for each in messages)
    return counts


def recorded():
    data = Path(os.environ["BENCH_DATA"])
    files = (data / "tau-bench/airline.jsonl", data / "swe-agent/marshmallow-1867.json")
    return [[each.messages for each in transcripts.read(file)] for file in files]


def on_transcripts(names):
    alone = [conversation for file in recorded() for conversation in file]
    print(
        "| Transcripts | Window | Compactor | Prompts | Over the window | Invalid | Request lost | Failed calls | Unreadable |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    cases = [("each alone", alone, window) for window in (6_000, 16_000)]
    cases += [("joined", [joined(alone)], window) for window in (6_000, 16_000, 64_000)]
    for (label, threads, window), name in itertools.product(cases, names):
        runs = [play(name, messages, window) for messages in threads]
        totals = [sum(run[key] for run in runs) for key in runs[0]]
        print(
            f"| {label} | {window:,} | {name} |",
            *(f"{n} |" for n in totals[:-1]),
            totals[-1] if name == "ours" else "–",
            "|",
            flush=True,
        )


def long_turn(name, sizes):
    replies = [
        AIMessage("", tool_calls=[{"id": f"c{n}", "name": "fetch", "args": {"tokens": size}}])
        for n, size in enumerate(sizes)
    ]
    model = ScriptedModel([*replies, "Done"])
    with agent_of(name, model, 20_000) as (agent, _):
        agent.invoke({"messages": ["THE REQUEST"]}, CONFIG, durability="exit")
    return model.prompts


def in_stress_runs(names):
    print(
        "| Compactor | Markers kept | 200 calls: largest prompt | request in | 100,000-token result: largest prompt | Prefix changes in 40 calls |"
    )
    print("|---|---|---|---|---|---|")
    for name in names:
        model = ScriptedModel([f"MARK{2 * n + 1}X {prose(500)}" for n in range(80)])
        with agent_of(name, model, 20_000) as (agent, memory):
            for n in range(80):
                agent.invoke({"messages": [f"MARK{2 * n}X {prose(500)}"]}, CONFIG, durability="exit")
            rounds = f" after {memory.status('t').compactions} compactions" if name == "ours" else ""
        kept = len(set(MARKER.findall(flat(model.prompts[-1]))))
        many, huge, forty = (long_turn(name, sizes) for sizes in ([300] * 200, [100_000], [1_000] * 40))
        with_request = sum("THE REQUEST" in flat(prompt) for prompt in many)
        changes = sum(not flat(new).startswith(flat(old)) for old, new in itertools.pairwise(forty))
        largest = [f"{max(map(count_messages, prompts)):,}" for prompts in (many, huge)]
        print(
            f"| {name} | {kept} of 159{rounds} | {largest[0]} | {with_request} of {len(many)} | {largest[1]} | {changes} |",
            flush=True,
        )


def timed_turn(agent, thread, text):
    began = time.perf_counter()
    agent.invoke({"messages": [text]}, {"configurable": {"thread_id": thread, "user_id": "u"}})
    return (time.perf_counter() - began) * 1000


def cost_of_a_turn():
    said = [each.text for run in recorded()[0] for each in run if each.type in ("human", "ai") and each.text]
    texts = itertools.cycle(said)
    with tempfile.TemporaryDirectory() as folder, AgentMemory(folder, model=summariser(100_000)) as memory:

        def build(*middleware):
            model = ScriptedModel(lambda _: model.prompts.clear() or next(texts))
            return create_agent(model, [fetch], middleware=middleware, checkpointer=memory.checkpointer)

        agent = build(JournalMiddleware(memory, window=8_000, facts=False, compaction=CompactionPolicy(evict=True)))
        for thread, turns in (("young", 250), ("old", 2_950)):
            for _ in range(turns):
                timed_turn(agent, thread, next(texts))
        wait_until_alone()
        print("| Measure | ms | Against | ms | Ratio |\n|---|---|---|---|---|")
        agents = [build(JournalMiddleware(memory, window=200_000, facts=False)), build()]
        turns = [
            [timed_turn(each, f"{n // 20}-{at}", next(texts)) for at, each in enumerate(agents)] for n in range(100)
        ]
        ours, bare = map(statistics.median, zip(*turns, strict=True))
        print(f"| Nothing to compact, turns 1 to 20 | {ours:.1f} | no middleware | {bare:.1f} | {ours / bare:.2f} |")
        gc.collect()
        turns = [
            [timed_turn(agent, thread, text) for thread in ("old", "young")] for text in itertools.islice(texts, 100)
        ]
        old, young = map(statistics.mean, zip(*turns, strict=True))
        print(
            f"| `evict=True`, mean of turns 2,950 to 3,050 | {old:.1f} | turns 250 to 350 | {young:.1f} | {old / young:.2f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["transcripts", "stress", "cost"])
    parser.add_argument("--only", choices=CONTESTANTS, help="run one compactor")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    names = [args.only] if args.only else CONTESTANTS
    parts = {
        "transcripts": lambda: on_transcripts([args.only] if args.only else ON_TRANSCRIPTS),
        "stress": lambda: in_stress_runs(names),
        "cost": cost_of_a_turn,
    }
    for part in args.parts:
        parts[part]()
        print()


if __name__ == "__main__":
    main()
