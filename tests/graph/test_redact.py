"""A marker that `redact=` masks reaches no model, embedder or reranker, whatever a thread does."""

import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor

from hypothesis import example, given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain_core.messages import HumanMessage

from langgraph_memory import AgentMemory, CompactionPolicy, JournalMiddleware, NotesPolicy
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, call, calls, config, fetch, flat, prose
from tests.conftest import THOROUGH
from tests.facts.kit import Embedder

MARK = "kim@example.org"
STEPS = {
    "say": [],
    "search": [calls(call("memory_search", query="landlord"), call("memory_search"), call("note_list"))],
    "history": [calls(call("history_search", query="landlord", scope="threads"), call("history_read", id="old"))],
    "goal": [calls(call("note_add", text="Write to the landlord", kind="goal"))],
    "save": [calls(call("memory_save", text="Has a landlord", quote="My landlord"))],
    "work": [calls(call("fetch", words=900)) for _ in range(6)],
    "compress": [calls(call("compress_context", summary="We spoke of the landlord"))],
}


def side_reply(messages):
    """Repeats every address that it is shown, as a fact or in a summary."""
    found = re.findall(r"\S*@\S*|\[REDACTED_EMAIL]", flat(messages[1:]))
    if '"labels"' in messages[0].text:
        pairs = json.loads(messages[-1].text)["compare"]
        return json.dumps({"labels": {new: dict.fromkeys(others, "independent") for new, others in pairs.items()}})
    if "memory_leaving" in messages[0].text:
        return f"They talked {found}"
    return (
        "[]" if "working notes" in messages[0].text else json.dumps({"memory": [{"text": f"The landlord is {found}"}]})
    )


class Reranker:
    def __init__(self):
        self.pairs = []

    def score(self, pairs):
        self.pairs += pairs
        return [0.0] * len(pairs)


@settings(max_examples=8 if THOROUGH else 1)
@example(["goal", "save", "work", "compress", "handoff", "search", "history"], True)
@example(["search", "history", "compact", "reindex"], False)
@given(st.lists(st.sampled_from([*STEPS, "compact", "handoff", "reindex"]), min_size=4, max_size=7), st.booleans())
def test_no_route_carries_it(steps, extracts):
    side, embedder, reranker = ScriptedModel(side_reply), Embedder(), Reranker()
    parts = {"model": side if extracts else None, "embeddings": embedder, "reranker": reranker}
    with tempfile.TemporaryDirectory() as folder, AgentMemory(folder, **parts) as memory:
        memory.facts("u").add(f"My landlord is {MARK}", pinned=True)
        memory.facts("acme").add(f"The landlord's office is {MARK}")
        before = Agent(memory, compaction=CompactionPolicy(evict=True))
        before.say(
            HumanMessage(f"My landlord is {MARK}", id="old"),
            f"Noted: your landlord writes from {MARK}",
            to=config("t0"),
        )
        before.say(f"The landlord again: {MARK}", calls(call("note_add", text=f"Landlord: {MARK}")))
        before.say("Thanks")
        before.controls.compact_now(before.graph, config())
        before.say("Thanks again")
        memory.drain()
        for seen in (side.prompts, embedder.calls, reranker.pairs):
            seen.clear()

        replies, guard = [], PIIMiddleware("email")
        model = ScriptedModel(lambda prompt: replies.pop(0) if replies else "OK")
        options = {"shared": [memory.facts("acme")], "notes": NotesPolicy(background=True)}
        ours = JournalMiddleware(memory, window=8_000, redact=guard, **options)
        agent, to = create_agent(model, [fetch], middleware=[guard, ours], checkpointer=memory.checkpointer), config()
        for step in ["say", *steps, "say"]:
            if step == "compact":
                ours.compact_now(agent, to)
            elif step == "handoff":
                to = ours.handoff(agent, to)
            elif step == "reindex":
                memory.reindex()
            else:
                replies[:] = STEPS[step]
                agent.invoke({"messages": [f"My landlord is {MARK}. Where is the office? {prose(300)}"]}, to)
        memory.drain()
        sent = "".join(map(flat, model.prompts + side.prompts)) + str(embedder.calls) + str(reranker.pairs)
        assert (
            "REDACTED_EMAIL" in flat(model.prompts[-1]) and embedder.calls and not re.search("kim@|example.org", sent)
        )


def test_a_fact_that_is_revoked_while_a_slow_redactor_reads_it_is_not_shown(memory):
    facts = memory.facts("u")
    facts.add("My locker code is 7734", source="form")

    def redact(text):
        if "7734" in text and not revoked:
            revoked.extend(elsewhere.submit(facts.revoke, "form").result(30))
        return text

    revoked, agent = [], Agent(memory, redact=redact)
    with ThreadPoolExecutor(1) as elsewhere:
        agent.say("What is my locker code?")
    assert len(revoked) == 1 and "7734" not in agent.seen
