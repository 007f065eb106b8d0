"""A LangGraph state, checkpoint or thread, as `get_state`, a checkpointer or the SDK gives it."""

from langgraph_memory.transcripts.nodes import Node, Recording

_MARKS = {"next", "tasks", "checkpoint", "config", "threadid", "checkpointid"}


def recording(node: Node) -> Recording | None:
    parts = node.each()
    if isinstance(node.value, list) and len(parts) >= 5 and "configurable" in parts[2].fields:
        # json.dump writes a StateSnapshot as a list: its values, next nodes, config, metadata and time.
        head, values, config = Node({"created_at": parts[4].value}, node.trail), parts[0], parts[2]
    elif "channelvalues" in node.fields or "channelvalues" in node["checkpoint"].fields:
        head = node if "channelvalues" in node.fields else node["checkpoint"]
        values, config = head["channelvalues"], node["config"]
    elif "messages" in node["values"].fields or ("values" in node.fields and node.fields.keys() & _MARKS):
        head, values, config = node, node["values"], node["config"]
    elif {"threadid", "status", "metadata"} <= node.fields.keys() and node.value.get("values", ()) is None:
        return Recording(node, [])  # a thread that has had no run
    else:
        return None
    listed = values if isinstance(values.value, list) else values["messages"]
    if listed.value is None and any(not name.startswith(("start", "branch:")) for name in values.fields):
        raise values.fault('this LangGraph state has no "messages". Give its list of messages that name')
    id_ = node.get("threadid") or node["checkpoint"].get("threadid") or config["configurable"].get("threadid")
    return Recording(head, listed.each(), id_, is_snapshot=True)
