"""Curation: review a user's pending facts, ask a person, resolve, then link and revoke as the input says.

The input is `{"messages": []}`, or with requests:

    {"memory_facts": {"default": {"link": [{"from_fact": ID, "to_fact": ID}], "revoke": [{"source_id": THREAD}]}}}

`resolve` interrupts with the reviews. Resume with True to accept every proposal, or with a list of decisions.
"""

from langgraph.graph import START, StateGraph

from graphs.shared import Context, memory
from langgraph_memory import MemoryNodes, MemoryState

nodes = MemoryNodes(memory, review="ask")

builder = StateGraph(MemoryState, context_schema=Context)
builder.add_sequence(
    [("review", nodes.review), ("resolve", nodes.resolve), ("link", nodes.link), ("revoke", nodes.revoke)]
)
builder.add_edge(START, "review")
graph = builder.compile()
