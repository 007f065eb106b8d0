"""Four worker processes serve 200 users on Postgres while one is killed and the server crashes and restarts.

It starts a Postgres of its own, from POSTGRES_BIN, and exits non-zero if any check fails. The model is
scripted and the embedder is a hash, so the throughput is that of the memory layer and LangGraph.
"""

import multiprocessing
import re
import sys
import tempfile
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.config import get_config

from langgraph_memory import AgentMemory, Budget, BudgetExceededError, JournalMiddleware, StorageError
from langgraph_memory.testing import HashEmbeddings, ScriptedModel
from tests import own_postgres

WORKERS, USERS = 4, 200
# Each user talks until refused. One in ten is quick enough to meet their own limit; the rest race for the overall one.
EACH, OVERALL = 3, 480
BUDGETS = [
    Budget("each", covers="agent", model_calls=EACH),
    Budget("overall", per="all", covers="agent", model_calls=OVERALL),
]
TAG = re.compile(r"(user\d+)turn(\d+)")


@dataclass(frozen=True)
class Turn:
    user: str
    number: int = 0

    @property
    def id(self):
        return f"{self.user}turn{self.number}"

    @property
    def text(self):
        return f"My favourite ticket of all is {self.id}"

    @property
    def config(self):
        """Two threads a user, so that facts are recalled across them."""
        return {"configurable": {"thread_id": f"{self.user}-{self.number % 2}", "user_id": self.user}}


def build(memory, log):
    def reply(messages):
        # The log is the record of physical calls, kept apart from the ledger that it checks.
        seen = {tag[0] for message in messages for tag in TAG.finditer(message.text)}
        with log.open("a") as file:
            file.write(" ".join([get_config()["configurable"]["user_id"], *seen]) + "\n")
        return "Noted."

    middleware = JournalMiddleware(memory, window=16_000)
    return create_agent(ScriptedModel(reply), middleware=[middleware], checkpointer=memory.checkpointer)


def serve(url, log, pipe):
    with AgentMemory(url, embeddings=HashEmbeddings(), budgets=BUDGETS) as memory:
        agent = build(memory, log)
        while job := pipe.recv():
            turn, is_retry = job
            try:
                # As a job queue would: resume a turn whose input was stored, and otherwise send it again.
                held = agent.get_state(turn.config).values.get("messages", []) if is_retry else []
                is_stored = any(message.id == turn.id for message in held)
                agent.invoke(None if is_stored else {"messages": [HumanMessage(turn.text, id=turn.id)]}, turn.config)
                pipe.send("done")
            except BudgetExceededError as error:
                pipe.send(error.budget)
            except StorageError:
                pipe.send("retry")


def drive(server, log):
    """Hand out turns until every user has been refused. Gives the acknowledged turns, and a count of what happened."""
    # Not plain forks, which would inherit the other workers' pipes and this process's threads.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["langgraph_memory.graph.middleware", "psycopg"])
    workers, busy, done, seen = {}, {}, [], Counter()
    waiting = deque((Turn(f"user{number}"), False) for number in range(USERS))

    def hire():
        ours, theirs = context.Pipe()
        workers[ours] = context.Process(target=serve, args=(server.url, log, theirs), daemon=True)
        workers[ours].start()
        theirs.close()

    def kill(pipe):
        time.sleep(0.02)  # into its turn
        workers[pipe].kill()
        workers.pop(pipe).join()
        waiting.appendleft((busy.pop(pipe), True))
        hire()

    def restart():
        server.stop("immediate")
        server.start()

    for _ in range(WORKERS):
        hire()
    began, restarting = time.perf_counter(), None
    with ThreadPoolExecutor() as pool:
        while waiting or busy:
            for pipe in [pipe for pipe in workers if pipe not in busy][: len(waiting)]:
                pipe.send(job := waiting.popleft())
                busy[pipe] = job[0]
            if len(done) >= OVERALL // 3 and not seen["kills"]:
                kill(next(reversed(busy)))
                seen["kills"] += 1
            if len(done) >= OVERALL // 2 and not restarting:
                restarting = pool.submit(restart)
            if not (ready := wait(list(busy), timeout=60)):
                sys.exit("The workers are stuck.")
            for pipe in ready:
                turn, outcome = busy.pop(pipe), pipe.recv()
                seen[outcome] += 1
                if outcome == "retry":
                    waiting.append((turn, True))
                elif outcome == "done":
                    done.append(turn)
                    queue = waiting.appendleft if turn.user.endswith("0") else waiting.append
                    queue((replace(turn, number=turn.number + 1), False))
            if seen["retry"] > USERS or len(done) > 2 * OVERALL:
                sys.exit(f"This will not end: {dict(seen)}")
    seconds = time.perf_counter() - began
    seen["restarts"] = int(restarting is not None and restarting.result() is None)
    for pipe, worker in workers.items():
        pipe.send(None)
        worker.join()
    return done, seen, seconds


def audit(url, log, done):
    """The faults found, by kind, and the number of prompts that recalled the user's other thread."""
    calls = [line.split() for line in log.read_text().splitlines()]
    spent = Counter(user for user, *_ in calls)
    faults = Counter(lost=0, doubled=0, overspent=max(len(calls) - OVERALL, 0), foreign=0, unindexed=0)
    faults["foreign"] += sum(TAG.match(tag)[1] != user for user, *tags in calls for tag in tags)
    with AgentMemory(url, embeddings=HashEmbeddings()) as memory:
        memory.drain()
        faults["unindexed"] = memory.reconcile(repair=False).remaining
        agent = build(memory, log)
        for user in (f"user{number}" for number in range(USERS)):
            charged = memory.usage(user=user).by_purpose.get("agent")
            faults["overspent"] += spent[user] > min(EACH, charged.reserved.model_calls if charged else 0)
            facts = [fact.text for fact in memory.facts(user).list()]
            configs = [Turn(user, number).config for number in (0, 1)]
            states = [agent.get_state(config).values.get("messages", []) for config in configs]
            histories = [memory.history(config["configurable"]["thread_id"]) for config in configs]
            for place in (facts, *([each.text for thread in both for each in thread] for both in (states, histories))):
                mine = [turn for turn in done if turn.user == user]
                expected = Counter(turn.text for turn in mine) + Counter({"Noted.": len(mine) * (place is not facts)})
                found = Counter(place)
                found.subtract([Turn(user, len(mine)).text] * (Turn(user, len(mine)).text in found))  # the refused one
                faults["lost"] += (expected - found).total()
                faults["doubled"] += (found - expected).total()
                faults["foreign"] += sum(tag[1] != user for tag in TAG.finditer(" ".join(place)))
    return faults, sum(len({int(TAG.match(tag)[2]) % 2 for tag in tags}) == 2 for _, *tags in calls)


def main():
    if not own_postgres.programs():
        sys.exit(own_postgres.MISSING)
    with own_postgres.OwnPostgres() as server, tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "calls")
        done, seen, seconds = drive(server, log)
        faults, recalls = audit(server.url, log, done)
    exercised = {
        "Users served": len({turn.user for turn in done}),
        "Turns acknowledged": len(done),
        "Workers killed": seen["kills"],
        "Postgres crashes": seen["restarts"],
        "Refused by the user's budget": seen["each"],
        "Refused by the overall budget": seen["overall"],
        "Prompts that recalled another thread": recalls,
    }
    rows = {
        **exercised,
        "Turns that raised and were retried": seen["retry"],
        "Turns a second, outages included": f"{len(done) / seconds:.1f}",
        **{f"Faults: {kind}": count for kind, count in faults.items()},
    }
    print(f"| {WORKERS} workers | |\n|---|---|", *(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    if any(faults.values()) or not all(exercised.values()) or exercised["Users served"] < USERS:
        sys.exit("A check failed, or was never put to the test.")


if __name__ == "__main__":
    main()
