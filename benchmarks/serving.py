"""What a turn costs a server, beside `PostgresSaver` with a `PostgresStore` search and put in each turn.

The messages are the LoCoMo dialogues under BENCH_DATA. Chat models are scripted and answer at once, and both sides use one
cheap embedder, so the figures are the memory's own. CPU is this process's, background work included, and not the
database server's. Round trips are counted by a loopback proxy, which also adds the network's delay.
"""

import argparse
import asyncio
import gc
import itertools
import json
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import mean, median

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks.fact_setup import SIZE, open_store, said, scratch
from benchmarks.schedule import wait_until_alone
from langgraph_memory import AgentMemory, JournalMiddleware, JournalSaver
from langgraph_memory.testing import HashEmbeddings
from tests.serving.proxy import Proxy

EMBEDDINGS = HashEmbeddings(SIZE)
WINDOW, WARM_TURNS, TURNS, TURNS_A_THREAD = 128_000, 10, 60, 10
Turn = Callable[[int], object]


class Model(BaseChatModel):
    """Unlike `ScriptedModel` it keeps no prompts, and it can take its time."""

    reply: Callable = lambda messages: "That is good to hear. Tell me more about it."
    seconds: float = 0

    @property
    def _llm_type(self) -> str:
        return "benchmark"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        if self.seconds:
            time.sleep(self.seconds)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self.reply(messages)))])


def side_model() -> Model:
    """Takes the start of every message for a fact, and calls it independent of its neighbours."""

    def reply(messages) -> str:
        if '"labels"' in messages[0].text:
            pairs = json.loads(messages[-1].text)["compare"]
            return json.dumps({"labels": {new: dict.fromkeys(others, "independent") for new, others in pairs.items()}})
        return json.dumps({"memory": re.findall(r"^user: (.{1,120})", messages[-1].text, re.MULTILINE)})

    return Model(reply=reply, profile={"max_input_tokens": WINDOW})


def request(number: int, thread: str | None = None, user: str = "ann") -> tuple[dict, dict]:
    text, thread = said()[2 * number % len(said())], thread or f"thread-{number // TURNS_A_THREAD}"
    return {"messages": [HumanMessage(text)]}, {"configurable": {"thread_id": thread, "user_id": user}}


def agent_on(memory: AgentMemory):
    return create_agent(
        Model(), middleware=[JournalMiddleware(memory, window=WINDOW)], checkpointer=memory.checkpointer
    )


@contextmanager
def ours(url: str, side: bool = False) -> Iterator[Turn]:
    with AgentMemory(url, embeddings=EMBEDDINGS, model=side_model() if side else None) as memory:
        agent = agent_on(memory)
        yield lambda number: agent.invoke(*request(number))
        assert len(memory.facts("ann").list()) > TURNS // 4


@contextmanager
def our_saver(url: str) -> Iterator[Turn]:
    with JournalSaver(url) as saver:
        agent = create_agent(Model(), checkpointer=saver)
        yield lambda number: agent.invoke(*request(number))


@contextmanager
def theirs(url: str, with_store: bool = True) -> Iterator[Turn]:
    from langgraph.checkpoint.postgres import PostgresSaver

    @wrap_model_call
    def remember(call, handler):
        text = call.messages[-1].text
        found = "\n".join(item.value["text"] for item in store.search(("ann",), query=text, limit=5))
        store.put(("ann",), uuid.uuid4().hex, {"text": text})
        return handler(call.override(system_message=SystemMessage(found)))

    with PostgresSaver.from_conn_string(url) as saver, open_store(url, EMBEDDINGS) as store:
        saver.setup()
        agent = create_agent(Model(), middleware=[remember] * with_store, checkpointer=saver)
        yield lambda number: agent.invoke(*request(number))


SET_UPS = {
    "default": ours,
    "side": lambda url: ours(url, side=True),
    "saver": our_saver,
    "theirs": theirs,
    "their saver": lambda url: theirs(url, with_store=False),
}


def each_turn(server: str, delay: float | None) -> dict[str, tuple[float, float, float]]:
    """The mean round trips and CPU ms, and the median ms, of a turn. The set-ups take turns, so they share any noise."""
    with ExitStack() as stack:
        urls = {name: stack.enter_context(scratch(server)) for name in SET_UPS}
        proxies = {} if delay is None else {name: stack.enter_context(Proxy(url, delay)) for name, url in urls.items()}
        urls |= {name: proxy.url for name, proxy in proxies.items()}
        turns = {name: stack.enter_context(SET_UPS[name](url)) for name, url in urls.items()}
        cpu, wall = ({name: [] for name in turns} for _ in range(2))
        stack.callback(gc.unfreeze)
        for number in range(WARM_TURNS + TURNS):
            if number == WARM_TURNS:
                # A full collection of all the modules costs as much as many turns, and would hit one side by chance.
                gc.freeze()
            for name, turn in turns.items():
                if number == WARM_TURNS and proxies:
                    proxies[name].round_trips = 0
                began, used = time.perf_counter(), time.process_time()
                turn(number)
                cpu[name].append((time.process_time() - used) * 1000)
                wall[name].append((time.perf_counter() - began) * 1000)
        trips = {name: proxies[name].round_trips / TURNS if proxies else 0 for name in turns}
    return {name: (trips[name], sum(cpu[name][WARM_TURNS:]) / TURNS, median(wall[name][WARM_TURNS:])) for name in turns}


def row(label: str, own: float, peer: float) -> None:
    print(f"| {label} | {own:.1f} | {peer:.1f} | {own / peer:.2f} |", flush=True)


def turn_costs(server: str) -> None:
    direct, distant = each_turn(server, None), each_turn(server, 0.002)
    pairs = [("default options", "default", "theirs"), ("a side model", "side", "theirs")]
    for what, results, column in (("Round trips", distant, 0), ("CPU ms", direct, 1), ("Ms, 2 ms away", distant, 2)):
        for label, name, peer in (*pairs, ("the saver alone", "saver", "their saver")):
            row(f"{what}, a turn with {label}", results[name][column], results[peer][column])


def timings(rounds: int, *works: Turn) -> list[list[float]]:
    times = [[] for _ in works]
    for number in range(rounds):
        for work, taken in zip(works, times, strict=True):
            began = time.perf_counter()
            work(number)
            taken.append((time.perf_counter() - began) * 1000)
    return times


def long_thread(_: str) -> None:
    texts = itertools.cycle(said())
    earlier = [(AIMessage if n % 2 else HumanMessage)(next(texts), id=f"m{n}") for n in range(4_000)]
    with scratch() as folder, AgentMemory(folder, embeddings=EMBEDDINGS) as memory:
        agents = {"with": agent_on(memory), "without": create_agent(Model(), checkpointer=memory.checkpointer)}
        for name, agent in agents.items():
            agent.invoke({"messages": [*earlier, HumanMessage("Hello")]}, request(0, name)[1])
        memory.drain()
        turns = [lambda number, name=name: agents[name].invoke(*request(number, name)) for name in agents]
        times = timings(31, *turns)
        row("Ms, a turn after 4,000 messages in a folder; the same with no middleware", *map(median, times))
        row("The same as a mean, which counts the turns with a full garbage collection", *map(mean, times))


def long_messages(server: str) -> None:
    texts = itertools.cycle(said())
    cpu = {"long": [], "short": []}
    with scratch(server) as url, AgentMemory(url, embeddings=EMBEDDINGS) as memory:
        agent = agent_on(memory)
        for number in range(30):
            pasted = " ".join(itertools.islice(texts, 400))[:20_000]
            agent.invoke({"messages": [HumanMessage(pasted)]}, request(number, "long", "long")[1])
            agent.invoke(*request(number, "short", "short"))
        for number in range(30, 55):
            for name, taken in cpu.items():
                used = time.process_time()
                agent.invoke(*request(number, name, name))
                taken.append((time.process_time() - used) * 1000)
    row("CPU ms, a turn after 30 messages of 20 kB; after 30 short ones", *map(median, cpu.values()))


def concurrent(server: str) -> None:
    async def together(tag: str) -> float:
        began = time.perf_counter()
        await asyncio.gather(*(agent.ainvoke(*request(n, f"{tag}{n}", f"{tag}{n}")) for n in range(50)))
        return time.perf_counter() - began

    side = side_model()
    with scratch(server) as url, AgentMemory(url, embeddings=EMBEDDINGS, model=side) as memory:
        agent = agent_on(memory)
        asyncio.run(together("warm"))
        instant = asyncio.run(together("instant"))
        side.seconds = 2
        row(
            "Seconds, 50 async turns at once with a 2 s side model; an instant one",
            asyncio.run(together("slow")),
            instant,
        )


PARTS = {"turn": turn_costs, "long": long_thread, "pasted": long_messages, "concurrent": concurrent}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", required=True, help="a server with pgvector, reached by TCP")
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; it can be repeated")
    options = parser.parse_args()
    wait_until_alone()
    print("| | Ours | Peer | Ratio |\n|---|---|---|---|")
    for name in options.only or PARTS:
        PARTS[name](options.postgres)


if __name__ == "__main__":
    main()
