"""Several users do everything at random, and name themselves in every way. No user's marker reaches another."""

import random
import re
from contextlib import suppress
from types import SimpleNamespace

import pytest
from langchain_core.tools import tool
from langgraph.runtime import get_runtime

from langgraph_memory import AgentMemoryError, MemoryRetriever
from tests.agents import Agent, call, calls, flat

USERS = ("ana", "bo", "notes")  # The last is also a label in the store.
THREADS = ("t0", "t1", "t2", "t3", "t4")
NAMINGS = ("configurable", "context", "authenticated", "option")
STEPS = 40


class World:
    def __init__(self, memory, kind, seed):
        self.memory = memory
        self.random = random.Random(seed)
        self.count = 0
        self.checkpoints = []
        self.accepted = self.refused = 0

        @tool
        def jot(text: str, user: str) -> str:
            """Keep a text, and list what is kept."""
            memory.store.put(("notes", user), text, {"text": text})
            items = memory.store.search(("notes", user))
            return f"{[item.value for item in items]} {MemoryRetriever(memory=memory).invoke('boat')}"

        self.plain = Agent(memory, kind, tools=[jot])
        self.by_option = Agent(memory, kind, tools=[jot], user=lambda: get_runtime().context["account"])

    def name(self, user, address):
        """An agent, a config and a context that name `user`. Any weaker way of naming a user names someone else."""
        naming = self.random.choice(NAMINGS)
        decoy = self.random.choice(USERS)
        configurable = {**address, "user_id": user if naming == "configurable" else decoy}
        context = {"context": {"user_id": user}, "option": {"account": user}}.get(naming)
        if naming == "authenticated":
            configurable["langgraph_auth_user"] = SimpleNamespace(identity=user)
        return self.by_option if naming == "option" else self.plain, {"configurable": configurable}, context

    def check(self, user, seen):
        assert set(re.findall(r"MARK([a-z]+)\d+X", str(seen))) <= {user}

    def turn(self, user, address=None):
        self.count += 1
        marker = f"MARK{user}{self.count}X"
        agent, config, context = self.name(user, address or {"thread_id": self.random.choice(THREADS)})
        tools = [
            call("jot", text=marker, user=user),
            call("history_search", query="boat", scope="threads"),
            call("memory_search"),
            call("memory_save", text=f"My boat is called {marker}", quote=marker),
        ]
        agent.replies = [calls(self.random.choice(tools)), f"Your boat {marker} sounds like a fine boat."]
        agent.prompts.clear()
        streamed = []
        options = {"context": context, "stream_mode": ["values", "updates", "checkpoints"]}
        options["durability"] = self.random.choice(["sync", "async", "exit"])
        try:
            for part in agent.graph.stream({"messages": [f"My boat is called {marker}"]}, config, **options):
                streamed.append(part)
        except AgentMemoryError as error:
            assert error.code == "foreign_thread" and not streamed
            self.refused += 1
            return
        self.accepted += 1
        self.check(user, [streamed, *map(flat, agent.prompts)])
        thread = {"thread_id": config["configurable"]["thread_id"]}
        self.checkpoints.append(self.memory.checkpointer.get_tuple({"configurable": thread}).config["configurable"])

    def fork(self, user):
        if self.checkpoints:
            self.turn(user, self.random.choice(self.checkpoints))

    def turn_of_nobody(self, user):
        config = {"configurable": {"thread_id": self.random.choice(THREADS), "user_id": self.random.choice([None, ""])}}
        with pytest.raises(AgentMemoryError, match="whose it is"):
            next(self.plain.graph.stream({"messages": ["I am MARKnobody0X"]}, config, stream_mode="values"))

    def read_state(self, user):
        config = {"configurable": {"thread_id": self.random.choice(THREADS), "user_id": user}}
        with suppress(AgentMemoryError):
            self.check(user, list(self.plain.graph.get_state_history(config, limit=2)))

    def export(self, user):
        self.check(user, "".join(self.memory.export(user)))

    def erase(self, user):
        others = [other for other in USERS if other != user]
        before = [self.list_markers(other) for other in others]
        selector = self.random.choice([{"everything": True}, {"text": "boat"}, {"thread": self.random.choice(THREADS)}])
        with suppress(AgentMemoryError):
            self.memory.erase(user, **selector)
        assert [self.list_markers(other) for other in others] == before
        self.checkpoints.clear()

    def list_markers(self, user):
        return sorted(re.findall(r"MARK\w+X", "".join(self.memory.export(user))))


@pytest.mark.parametrize("seed", range(2))
def test_no_users_marker_reaches_another(memory, location, kind, seed):
    world = World(memory, kind, f"{kind}{seed}")
    actions = [*[world.turn] * 9, *[world.fork] * 3, world.turn_of_nobody, world.read_state, world.export, world.erase]
    for _ in range(STEPS):
        world.random.choice(actions)(world.random.choice(USERS))
    for user in USERS:
        world.export(user)
    assert world.accepted >= 5 and world.refused >= 5
