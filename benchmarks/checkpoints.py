"""JournalSaver against LangGraph's own savers: size, time a turn, and a cold read.

    python -m benchmarks.checkpoints [--postgres URL]

The chat has messages of 1 KB, and every fifth turn calls two tools in parallel through `Send`. Its text is LoCoMo's
dialogues and then their summaries, under BENCH_DATA. When that runs out, the chat goes on with the same sentences
shuffled: no message repeats, and JournalSaver compresses each on its own, so it gains nothing by this.
"""

import argparse
import gc
import json
import os
import random
import re
import statistics
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.types import Send

from benchmarks.schedule import wait_until_alone
from langgraph_memory.checkpoint import JournalSaver

MESSAGE_CHARS = 1000


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


def prose() -> Iterator[str]:
    dialogues = json.loads(Path(os.environ["BENCH_DATA"], "locomo", "first-five.json").read_text())
    sessions = [turns for d in dialogues for turns in d["conversation"].values() if isinstance(turns, list)]
    parts = [turn["text"] for turns in sessions for turn in turns]
    parts += [summary for d in dialogues for summary in d.get("session_summary", {}).values()]
    sentences, shuffle = re.split(r"(?<=[.!?]) ", " ".join(parts)), random.Random(0).shuffle
    while True:
        text = " ".join(sentences)
        yield from (text[at : at + MESSAGE_CHARS] for at in range(0, len(text) - MESSAGE_CHARS, MESSAGE_CHARS))
        shuffle(sentences)


class Chat:
    def __init__(self, saver, state=MessagesState):
        self.texts, self.turns, self.lock = prose(), 0, threading.Lock()
        self.config = {"configurable": {"thread_id": "chat"}}
        graph = StateGraph(state)
        graph.add_node("model", self.model)
        graph.add_node("tool", self.tool)
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", self.route, ["tool", END])
        graph.add_edge("tool", "model")
        self.graph = graph
        self.app = graph.compile(checkpointer=saver)

    def model(self, state):
        if self.turns % 5 == 0 and isinstance(state["messages"][-1], HumanMessage):
            calls = [{"id": f"call_{uuid.uuid4().hex[:24]}", "name": "search", "args": {"page": n}} for n in (1, 2)]
            return {"messages": [AIMessage("", tool_calls=calls)]}
        return {"messages": [AIMessage(next(self.texts))]}

    def tool(self, call):
        with self.lock:
            return {"messages": [ToolMessage(next(self.texts), tool_call_id=call["id"])]}

    def route(self, state):
        return [Send("tool", call) for call in state["messages"][-1].tool_calls] or END

    def run(self, turns=1):
        for _ in range(turns):
            self.turns += 1
            self.app.invoke({"messages": [("user", next(self.texts))]}, self.config)
        return self

    def skip(self, turns):
        """Begin with the messages of so many turns, since the peers would need gigabytes and minutes to get there."""
        messages = []
        for turn in range(1, turns + 1):
            messages.append(HumanMessage(next(self.texts)))
            if turn % 5 == 0:
                calls = [{"id": f"call_{turn}_{n}", "name": "search", "args": {"page": n}} for n in (1, 2)]
                messages.append(AIMessage("", tool_calls=calls))
                messages += [ToolMessage(next(self.texts), tool_call_id=call["id"]) for call in calls]
            messages.append(AIMessage(next(self.texts)))
        self.app.update_state(self.config, {"messages": messages}, as_node="model")
        self.turns = turns
        return self


class Folder:
    peer_name = "SqliteSaver"

    def __init__(self, stack, _url):
        self.location = Path(stack.enter_context(tempfile.TemporaryDirectory()))

    def peer(self):
        return SqliteSaver.from_conn_string(str(self.location / "peer.db"))

    def size(self):
        return sum(path.stat().st_size for path in self.location.iterdir())


class Schema:
    peer_name = "PostgresSaver"

    def __init__(self, stack, url):
        import psycopg

        self.name = f"bench_{uuid.uuid4().hex}"
        self.admin = stack.enter_context(psycopg.connect(url, autocommit=True))
        self.admin.execute(f"CREATE SCHEMA {self.name}")
        stack.callback(self.admin.execute, f"DROP SCHEMA {self.name} CASCADE")
        self.location = f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{self.name}"

    @contextmanager
    def peer(self):
        from langgraph.checkpoint.postgres import PostgresSaver

        with PostgresSaver.from_conn_string(self.location) as saver:
            saver.setup()
            yield saver

    def size(self):
        query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = %s"
        return int(self.admin.execute(query, [self.name]).fetchone()[0])


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(contestants, rounds):
    """The median of each contestant's measurements, taken in turn."""
    taken = [[measure() for measure in contestants] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*taken, strict=True)]


def compare(kind, url):
    def ours(place):
        return JournalSaver(place.location)

    def size(open_, turns, state=MessagesState):
        with ExitStack() as stack:
            place = kind(stack, url)
            with open_(place) as saver:
                Chat(saver, state).run(turns)
            return place.size() / 1e6

    def row(what, mine, theirs, unit):
        print(f"| {what} | {mine:,.2f} {unit} | {theirs:,.2f} {unit} | {theirs / mine:,.2f} |", flush=True)

    print(f"| | JournalSaver | {kind.peer_name} | Peer over ours |\n|---|---|---|---|")
    mine = size(ours, 300)
    row("Size at 300 turns", mine, size(kind.peer, 300), "MB")
    row("The same, the peer with `DeltaChannel`", mine, size(kind.peer, 300, DeltaState), "MB")
    wait_until_alone()
    with ExitStack() as stack:
        places = [(kind(stack, url), open_) for open_ in (ours, kind.peer)]
        savers = [stack.enter_context(open_(place)) for place, open_ in places]

        def early(saver):
            chat = Chat(saver)
            chat.texts = iter(list(islice(chat.texts, 30)))
            chat.config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            return seconds(lambda: chat.run(10)) * 100

        row("A turn, of the first 10", *race([lambda s=s: early(s) for s in savers], 11), "ms")

        chats = [Chat(saver).skip(990).run(5) for saver in savers]
        late = race([lambda c=c: seconds(lambda: c.run(5)) * 200 for c in chats], 3)
        row("A turn, at about 1,000", *late, "ms")

        def cold(place, open_):
            with open_(place) as saver:
                saver.get_tuple({"configurable": {"thread_id": "none"}})  # connect
                app = chats[0].graph.compile(checkpointer=saver)
                gc.collect()
                return seconds(lambda: app.get_state(chats[0].config)) * 1000

        row("Cold `get_state` there", *race([lambda p=p: cold(*p) for p in places], 7), "ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--postgres", metavar="URL", help="compare on this server, in schemas that are dropped after")
    arguments = parser.parse_args()
    compare(Schema if arguments.postgres else Folder, arguments.postgres)


if __name__ == "__main__":
    main()
