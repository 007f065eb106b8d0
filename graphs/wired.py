"""The same assistant wired by hand, with the compaction subgraph behind a conditional edge."""

from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from graphs.shared import SYSTEM, Context, memory, model, window
from langgraph_memory import MemoryNodes, MemoryState

nodes = MemoryNodes(memory, window=window, system_prompt=SYSTEM)
model_with_tools = model.bind_tools(nodes.tools)


def reply(state: MemoryState) -> dict:
    return {"messages": [model_with_tools.invoke(nodes.prompt(state))]}


builder = StateGraph(MemoryState, context_schema=Context)
builder.add_node("recall", nodes.recall)
builder.add_node("compact", nodes.compact)
builder.add_node("model", reply)
builder.add_node("tools", ToolNode(nodes.tools))
builder.add_node("remember", nodes.remember)
builder.add_edge(START, "recall")
for node in ("recall", "tools"):
    builder.add_conditional_edges(node, nodes.needs_compaction, {True: "compact", False: "model"})
builder.add_edge("compact", "model")
builder.add_conditional_edges("model", tools_condition, {"tools": "tools", END: "remember"})
builder.add_edge("remember", END)
graph = builder.compile().with_config(callbacks=[nodes.meter])
