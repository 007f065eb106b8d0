"""A retriever in a tool follows the options of the agent that calls it."""

import pytest
from langchain_core.tools import tool

from langgraph_memory import MemoryRetriever
from tests.agents import Agent


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({"facts": lambda: True}, "My locker is in the Quillon wing."),
        ({"facts": lambda: False}, "Nothing"),
        ({"redact": lambda text: text.replace("Quillon", "[name]")}, "My locker is in the [name] wing."),
    ],
)
def test_the_callers_options_apply(memory, kind, options, found):
    @tool
    def look_up() -> str:
        """Find the locker."""
        documents = MemoryRetriever(memory=memory).invoke("locker")
        return documents[0].page_content if documents else "Nothing"

    memory.facts("u").add("My locker is in the Quillon wing.")
    assert Agent(memory, kind, tools=[look_up], **options).use("look_up").text == found
