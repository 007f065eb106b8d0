"""Makes the folder of the current format, and a record of what reads back from it. Never remake a released one."""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from langchain_core.messages import HumanMessage, SystemMessage

from langgraph_memory import AgentMemory, Budget, CompactionPolicy, Source
from langgraph_memory.db.format import FORMAT
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, call, calls, config, fork_point, side_model

THREADS = ("long", "copy", "paused")


def open_memory(folder, **options):
    return AgentMemory(folder, model=side_model("independent"), embeddings=HashEmbeddings(), **options)


def agent_on(memory, **options):
    return Agent(memory, compaction=CompactionPolicy(evict=True), **options)


def fill(memory):
    facts = memory.facts("u")
    facts.add("Works in Leeds", topic="work", source="form", valid_from="2023-01-01", key="first")
    job = facts.add("Works in York", topic="work", source="crm", valid_from="2024-01-01", metadata={"level": 2})
    pet = facts.add("Has a cat, 猫\0", source=Source("form", "2"), expires_at="2999-01-01")
    pet = facts.update(pet.id, "Has two cats", version=pet.version, source="call")
    facts.link(job, pet, "related", note="Takes them to work")
    facts.add("Allergic to walnuts", pinned=True)
    memory.store.put(("u", "drafts"), "first", {"text": "A letter about otters", "words": 4})
    facts.add("Owns a yacht", source="rumour")
    facts.revoke("rumour")
    memory.facts("u", "other", "scout").add("Prefers tea", state="pending")
    beside = memory.facts("u", "words")
    beside.remember("I keep bees. I live in Hull near the docks.", source="chat", said_at="2024-03-04T19:30:00-08:00")
    beside.set_paused(True)
    memory.checkpointer.ledger.grant("calls", user="u", model_calls=7)

    agent, long = agent_on(memory), config("long")
    agent.say(SystemMessage("Be brief."), to=long)
    rule = call("note_add", text="Never book on Fridays", kind="constraint")
    agent.say(HumanMessage("I live in Lisbon", id="home"), calls(rule, call("fetch", label="quokka")), to=long)
    fork = fork_point(agent.graph, long)
    agent.say("An abandoned branch", to=long)
    agent.say("My key is hunter2", to=fork)
    agent.chat(10, to=long)
    memory.erase("u", text="hunter2")
    agent.say("Where do I work?", calls(call("memory_search", query="works")), to=long)
    memory.checkpointer.copy_thread("long", "copy")
    agent_on(memory, review="ask").say("I live in Porto", to=config("paused"))
    return agent.controls.handoff(agent.graph, long)["configurable"]["thread_id"]


def read_back(memory, threads):
    """Everything, through the public API, as plain data."""
    graph, found = agent_on(memory).graph, {}

    def plain(messages):
        return [[each.type, each.id, each.content, getattr(each, "tool_calls", None)] for each in messages]

    for scope in (("u",), ("u", "other", "scout")):
        facts = memory.facts(*scope)
        found["/".join(scope)] = {
            "facts": [
                [fact.to_dict(), [line.to_dict() for line in facts.history(fact.id)]] for fact in facts.list(state=None)
            ],
            "links": [link.to_dict() for link in facts.links()],
            "epoch": facts.epoch,
        }
    beside = memory.facts("u", "words")
    found["words"] = [beside.paused, sorted(hit.fact.text for hit in beside.search("bees docks"))]
    found["store"] = [[item.namespace, item.key, item.value] for item in memory.store.search(("u",), query="otters")]
    for name in threads:
        states = list(graph.get_state_history(config(name)))
        found[name] = {
            "history": plain(memory.history(name)),
            "summaries": [memory.history(name).read(each["id"]).text for each in memory.status(name).summaries],
            "notes": [
                [note.number, note.text, note.kind, note.sources] for note in memory.checkpointer.notes(config(name))
            ],
            "checkpoints": [[state.next, [each.id for each in state.values.get("messages", ())]] for state in states],
            "messages": plain(states[0].values["messages"]),
        }
    return json.loads(json.dumps(found | {"usage": memory.usage("u").to_dict()}))


if __name__ == "__main__":
    home = Path(__file__).parent / str(FORMAT)
    if home.exists():
        sys.exit(f"{home} exists already.")
    with tempfile.TemporaryDirectory() as folder:
        with open_memory(folder, budgets=[Budget("calls", model_calls=500)]) as opened:
            names = [*THREADS, fill(opened)]
        home.mkdir()
        with tarfile.open(home / "memory.tar.xz", "w:xz") as archive:
            archive.add(folder, "memory")
        with open_memory(folder) as opened:  # Searching adds to the usage, so this comes after the archive is made.
            record = {"threads": names, "found": read_back(opened, names)}
    (home / "expected.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")
