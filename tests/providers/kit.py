"""Short conversations with a mock, with no memory in between."""

from langchain_core.messages import HumanMessage, ToolMessage, message_chunk_to_message

from tests.agents import fetch
from tests.providers.mocks.base import Reply

FETCH = Reply("Let me look.", [("fetch", {"label": "one"}), ("fetch", {"label": "two"})])


def send(mock, messages, reply=None, *, streamed=False, model=None):
    mock.script = [reply] if reply else []
    model = (model or mock.chat).bind_tools([fetch])
    if not streamed:
        return model.invoke(messages)
    first, *rest = model.stream(messages)
    return message_chunk_to_message(sum(rest, first))


def results(reply):
    return [ToolMessage("A page.", tool_call_id=call["id"], name="fetch") for call in reply.tool_calls]


def tool_loop(mock, **how):
    """A finished turn, and then one that waits for the model: user, reply, user, calls, result, result."""
    messages = [HumanMessage("Hello")]
    messages += [send(mock, messages, Reply("Hi there"), **how), HumanMessage("Fetch two pages")]
    messages.append(send(mock, messages, FETCH, **how))
    return messages + results(messages[-1])
