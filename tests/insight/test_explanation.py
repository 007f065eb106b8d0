"""Seeing what the model was shown: explanations, events, spans and retriever runs."""

import json

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from langgraph_memory import AgentMemoryError, RecallPolicy
from tests.agents import Agent, call, calls, config, flat


def test_an_explanation_has_each_line_that_the_reply_was_shown(location, memory, kind):
    memory.facts("u").add("Is allergic to peanuts", pinned=True, source="form")
    agent = Agent(memory, kind, capture=False)
    agent.say("The locker code is 4711", calls(call("note_add", text="Be brief")))
    agent.chat(10)
    memory.facts("u").add("Rents locker nine", source="crm", valid_from="2024-03-01")
    agent.say("What is the locker code?", AIMessage("4711", id="answer"))
    prompt = flat(agent.prompts[-1])
    agent.say("Thanks")
    found = memory.explain("t", "answer")
    assert {line.part for line in found.lines} >= {"summary", "profile", "note", "excerpt"} and found.reply == "4711"
    assert all(line.holds and line.text in prompt and line.tokens and line.at and line.why for line in found.lines)
    assert {line.source for line in found.lines} == {"t", "form", "crm"}
    assert sum(line.startswith(("- ", "#")) for line in prompt.splitlines()) == sum(
        line.part != "summary" for line in found.lines
    )
    assert memory.explain("t").reply == "OK" and json.dumps(found.to_dict())


def test_it_says_what_no_longer_holds_and_shows_nothing_that_was_withdrawn(memory):
    facts = memory.facts("u")
    made = [facts.add(f"Zebra {word}", pinned=True, source=word) for word in ("kept", "outdated", "revoked", "erased")]
    agent = Agent(memory, capture=False)
    agent.controls.notebook(agent.graph, config()).add("A hidden agenda")
    agent.say("Hi")
    facts.update(made[1].id, "Zebra corrected", version=1)
    facts.revoke("revoked")
    memory.erase("u", fact=made[3])
    memory.erase("u", text="hidden agenda")
    found = memory.explain("t")
    assert [(line.text and line.text.split()[-1], line.holds) for line in found.lines] == [
        ("kept", True),
        ("outdated", False),
        *[(None, False)] * 3,
    ]
    assert not {"revoked", "erased"} & {line.source for line in found.lines}


def test_the_best_candidates_that_were_left_out_have_a_reason(memory):
    memory.facts("u").add_many([f"Zebra number {n} lives in pen {n}" for n in range(5)])
    Agent(memory, capture=False, recall=RecallPolicy(k=2, profile=0)).say("Which pen does my zebra live in?")
    found = memory.explain("t")
    assert len(found.lines) == 2 and len(found.left_out) == 3
    assert all("Zebra" in line.text and line.why not in {each.why for each in found.lines} for line in found.left_out)


def test_each_fork_has_its_own_explanation(memory):
    agent = Agent(memory, capture=False)
    agent.say("Hi", AIMessage("One", id="one"))
    start = next(each.config for each in agent.graph.get_state_history(config()) if each.next == ("model",))
    memory.facts("u").add("Keeps bees", pinned=True)
    agent.graph.invoke(None, start)
    assert not memory.explain("t", "one").lines and "Keeps bees" in memory.explain("t").lines[0].text


def test_a_line_has_the_words_alone_and_says_whose_they_are(memory):
    memory.facts("u").add("Motto: never hurry", pinned=True)
    memory.facts("shop").add("Lockers close at nine")
    agent = Agent(memory, capture=False, shared=[memory.facts("shop")])
    agent.say(HumanMessage("The locker code is 4711", id="odd: id"), calls(call("note_add", text="Be brief")))
    agent.chat(10)
    agent.say("What is the locker code, and when do lockers close?")
    assert {(line.part, line.by, line.text) for line in memory.explain("t").lines} >= {
        ("profile", "saved", "Motto: never hurry"),
        ("note", None, "Be brief"),
        ("fact", "shared", "Lockers close at nine"),
        ("excerpt", "user", "The locker code is 4711"),
    }


def test_an_excerpt_from_another_thread_names_that_thread(memory):
    agent, answer = Agent(memory), "My pick: the Alfama Palace hotel in Lisbon has a rooftop pool, at 120 euros."
    agent.say("Where should I stay?", answer, to=config("monday"))
    agent.say("Which hotel in Lisbon did you say has a rooftop pool?")
    (line,) = (each for each in memory.explain("t").lines if each.part == "excerpt")
    assert (line.by, line.text, line.source) == ("assistant", answer, "monday")


@pytest.mark.parametrize("change", ["rewind", "edit"])
def test_a_reply_keeps_its_excerpts_when_the_thread_leaves_its_branch(location, memory, change):
    agent = Agent(memory, capture=False)
    agent.say("Hi")
    start = agent.graph.get_state(config()).config["configurable"]
    agent.say(HumanMessage("The locker code is 4711", id="code"))
    agent.chat(10)
    agent.say("What is the locker code?", AIMessage("4711", id="answer"))
    before = memory.explain("t", "answer").lines
    if change == "edit":
        agent.graph.update_state(config(), {"messages": [HumanMessage("The locker code is 1234", id="code")]})
    agent.say("Again", to={"configurable": config()["configurable"] | (start if change == "rewind" else {})})
    assert "The locker code is 4711" in [line.text for line in before]
    assert memory.explain("t", "answer").lines == before


def test_a_copy_of_a_thread_explains_its_replies_alike(memory):
    agent = Agent(memory, capture=False)
    agent.say("The locker code is 4711")
    agent.chat(10)
    agent.say("What is the locker code?")
    memory.checkpointer.copy_thread("t", "copy")
    original, copy = ([(line.part, line.text) for line in memory.explain(name).lines] for name in ("t", "copy"))
    assert copy == original and ("excerpt", "The locker code is 4711") in copy


def test_an_unknown_agent_is_told_from_an_unknown_thread(memory):
    Agent(memory).say("Hi")
    with pytest.raises(AgentMemoryError, match=r"for agent 'clerk'. Its agents are \['default'\]"):
        memory.explain("t", agent="clerk")


@pytest.mark.parametrize(
    ("asked", "code"),
    [(("nowhere",), "unknown_thread"), (("t", "nothing"), "unknown_id"), (("t", AIMessage("OK")), "invalid_id")],
)
def test_an_unknown_thread_or_reply_is_a_clear_error(memory, asked, code):
    Agent(memory).say("Hi")
    with pytest.raises(AgentMemoryError) as raised:
        memory.explain(*asked)
    assert raised.value.code == code


def test_an_erased_thread_or_a_wrong_id_says_what_to_do(memory):
    Agent(memory).say("Hi")
    with pytest.raises(AgentMemoryError, match=r"Thread 't' has no reply 'nope'\. Leave the id out for the latest\.$"):
        memory.explain("t", "nope")
    memory.erase("u", thread="t")
    with pytest.raises(AgentMemoryError, match=r"may have been erased.*memory\.threads\(user\)"):
        memory.explain("t")


def test_a_reply_that_came_as_input_has_no_record(memory):
    agent = Agent(memory)
    agent.graph.invoke({"messages": [("user", "Hi"), AIMessage("Hello", id="old"), ("user", "Well?")]}, config())
    with pytest.raises(AgentMemoryError, match="no record of that reply's prompt"):
        memory.explain("t", "old")


def test_it_says_when_the_best_match_was_already_in_the_prompt(memory):
    memory.facts("u").add("Keeps bees", pinned=True)
    Agent(memory).say("How are my bees?")
    assert memory.explain("t").recall.endswith("for this message. The best match was already in the prompt.")


def test_recall_is_an_event_and_a_retriever_run(memory, kind):
    class Tracer(BaseCallbackHandler):
        def on_retriever_start(self, serialized, query, **more):
            runs.append((more["name"], query, more["parent_run_id"] is not None))

        def on_retriever_end(self, documents, **more):
            runs.extend(each.id for each in documents)

    runs, fact, agent = [], memory.facts("u").add("Keeps a zebra"), Agent(memory, kind)
    agent.say("My zebra?", calls(call("fetch")), to=config() | {"callbacks": [Tracer()]})
    assert runs == [("memory_recall", "My zebra?", True), fact.id]
    assert agent.count("recalled") == 1 and "zebra" not in repr(agent.events)


def test_spans_cover_recall_capture_compaction_and_erasure_and_hold_no_text(memory, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    Agent(memory).chat(10)
    memory.erase("u", text="MARK2X")
    spans = exporter.get_finished_spans()
    assert {each.name for each in spans} >= {f"memory.{name}" for name in ("recall", "capture", "compaction", "erase")}
    assert "MARK" not in "".join(each.to_json() for each in spans)
