"""What a guard refused or masked stays out of memory."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    PIIDetectionError,
    PIIMiddleware,
    after_agent,
    after_model,
    before_agent,
    wrap_model_call,
)
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langgraph_memory import AgentMemoryError, JournalMiddleware
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, call, calls, config, flat, prose

MAIL = "kim@example.org"
OPTIONS = [{}, {"capture": False}, {"facts": False}]


def guarded(memory, guard, model, saver=None, **options):
    middleware = [guard, JournalMiddleware(memory, window=8_000, **options)]
    return create_agent(model, middleware=middleware, checkpointer=saver or memory.checkpointer)


def elsewhere(memory, query):
    """All that a new thread is shown when it asks for `query` and searches for it."""
    agent = Agent(memory, capture=False)
    searches = call("history_search", query=query, scope="threads"), call("memory_search")
    agent.say(query, calls(*searches), to=config("elsewhere"))
    return agent.seen


def test_refused_input_is_neither_captured_nor_found_even_if_its_thread_goes_on(memory, location):
    @before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"} if "FORBIDDEN" in state["messages"][-1].text else None

    agent = guarded(memory, guard, ScriptedModel())
    for text in ("I own a zebra", "My zebra is FORBIDDEN", "My zebra is small"):
        agent.invoke({"messages": [text]}, config())
    assert [fact.text for fact in memory.facts("u").list()] == ["I own a zebra", "My zebra is small"]
    assert "small" in (seen := elsewhere(memory, "zebra")) and "FORBIDDEN" not in seen
    assert "My zebra is FORBIDDEN" in [each.text for each in memory.history("t")]


def test_what_outer_middleware_masks_is_captured_searched_and_summarised_masked(open_memory):
    @wrap_model_call
    def hide(request, handler):
        masked = [each.model_copy(update={"content": each.text.replace("4711", "****")}) for each in request.messages]
        return handler(request.override(messages=masked))

    memory = open_memory()
    agent = guarded(memory, hide, model := ScriptedModel())
    agent.invoke({"messages": ["My locker code is 4711"]}, config())
    assert "****" in (seen := elsewhere(memory, "locker code")) and "4711" not in seen
    for text in [*[prose(900)] * 8, "What is my locker code?"]:
        agent.invoke({"messages": [text]}, config())
    assert memory.status("t").summaries and "****" in flat(model.prompts[-1])
    assert not any("4711" in flat(prompt) for prompt in model.prompts)


def replacing(hook):
    @hook
    def guard(state, runtime):
        return {"messages": [AIMessage("Ask the office", id=state["messages"][-1].id)]}

    return guard


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(
    ("guard", "accepted"),
    [
        (PIIMiddleware("email", apply_to_output=True), "Write to [REDACTED_EMAIL]"),
        (replacing(after_model), "Ask the office"),
        (replacing(after_agent), "Ask the office"),
    ],
    ids=["pii", "after_model", "after_agent"],
)
async def test_history_holds_a_reply_as_it_was_finally_accepted(memory, options, guard, accepted):
    agent = guarded(memory, guard, ScriptedModel([f"Write to {MAIL}"]), InMemorySaver(), **options)
    agent.invoke({"messages": ["Who?"]}, config())
    await agent.ainvoke({"messages": ["Who?"]}, config())
    assert [each.text for each in memory.history("t")] == ["Who?", accepted] * 2
    assert MAIL not in "".join(memory.export("u")) and not memory.status("t").running


@pytest.mark.parametrize("options", OPTIONS)
def test_a_blocked_reply_is_stored_nowhere(memory, options):
    guard = PIIMiddleware("email", apply_to_output=True, strategy="block")
    with pytest.raises(PIIDetectionError):
        guarded(memory, guard, ScriptedModel([f"Write to {MAIL}"]), **options).invoke({"messages": ["Who?"]}, config())
    assert [each.text for each in memory.history("t")] == ["Who?"] and MAIL not in "".join(memory.export("u"))


def test_a_run_that_leaves_for_its_parent_is_over(memory):
    @tool
    def leave() -> Command:
        """Leave."""
        return Command(graph=Command.PARENT, goto="next")

    inner = create_agent(
        ScriptedModel([calls(call("leave"))]), [leave], middleware=[JournalMiddleware(memory, window=8_000)]
    )
    graph = (
        StateGraph(MessagesState).add_node("inner", inner).add_node("next", lambda state: None).add_edge(START, "inner")
    )
    graph.compile(checkpointer=memory.checkpointer).invoke({"messages": ["Hi"]}, config())
    assert not memory.status("t").running and not memory.request_stop("t")


def test_a_capture_function_picks_the_messages(memory, kind):
    agent = Agent(memory, kind, capture=lambda message: "private" not in message.text)
    agent.say("I own a zebra")
    agent.say("My zebra has a private name", "What a private zebra name")
    assert [fact.text for fact in memory.facts("u").list()] == ["I own a zebra"]


@pytest.mark.parametrize("redact", [lambda text: text.replace(MAIL, "[mail]"), [PIIMiddleware("email")]])
def test_redact_covers_what_was_stored_before_it_was_set(memory, kind, redact):
    earlier = Agent(memory, kind)
    earlier.say(f"My landlord is {MAIL}", f"So your landlord is {MAIL}", to=config("old"))
    earlier.controls.notebook(earlier.graph, config()).add(f"The landlord: {MAIL}")
    agent = Agent(memory, kind, redact=redact)
    reads = [call("note_list"), call("memory_search"), call("history_search", query="landlord", scope="threads")]
    agent.say("Who is my landlord?", calls(*reads))
    assert agent.seen.count("landlord is [") >= 4 and MAIL not in agent.seen
    assert "No matches" in agent.use("history_search", query="kim@", scope="threads", literal=True).text


def test_a_text_on_which_redact_raises_is_left_out_with_an_event(memory, kind):
    memory.facts("u").add_many([f"My landlord is {MAIL}", "My landlord is kind"])
    agent = Agent(memory, kind, redact=PIIMiddleware("email", strategy="block"))
    agent.say("Who is my landlord?")
    assert "is kind" in agent.seen and MAIL not in agent.seen and agent.count("fallback", "redact")
    assert MAIL not in json.dumps([event.detail for event in agent.events])


def test_a_wrong_redact_is_refused(memory):
    with pytest.raises(AgentMemoryError, match="redact takes"):
        JournalMiddleware(memory, redact="email")
