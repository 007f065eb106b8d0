"""OpenAI's Responses API: requests, responses and their items, also as the lines of a batch or a log."""

from langgraph_memory.transcripts.nodes import Node, Recording, word

_UNSPOKEN = ("reasoning", "compaction", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response")


def recording(node: Node) -> Recording | None:
    if node.fields.keys() & {"role", "type", "instruction", "messages", "conversations", "history"}:
        return None
    request = next((node[name] for name in ("body", "request") if "input" in node[name].fields), node)
    replies = (node["response"]["body"], node["response"], node)
    output = next((each["output"] for each in replies if isinstance(each.get("output"), list)), None)
    given = request["input"]
    items = [*given.each(), *(output.each() if output else ())]
    is_named = "model" in request.fields and given.value is not None
    if not (is_named or any(each.fields.keys() & {"role", "type"} for each in items)):
        return None
    system = [request.as_message("system", text)] if isinstance(text := request.get("instructions"), str) else []
    said = [each.as_message("user", each.value) if isinstance(each.value, str) else each for each in items]
    if isinstance(text := node.get("output", "outputtext"), str) and not output:
        said.append(node.as_message("assistant", text))
    conversation = request["conversation"].get("id") or request.get("conversation")
    return Recording(node, [*system, *said], conversation)


def messages(node: Node) -> list[Node] | None:
    kind, call_id = word(node.get("type")), node.get("callid")
    if "role" in node.fields:
        return [Node({**node.value, "continues": True}, node.trail)] if kind == "message" else None
    if kind == "item_reference" and str(node.get("id")).startswith("msg"):
        raise node.fault("this Responses item only points to a message that OpenAI holds. Put the message in its place")
    if kind in (*_UNSPOKEN, "item_reference"):
        return []
    if kind.endswith("_output") and kind != "function_call_output":
        return [
            node.as_message("tool", node.get("output") or "", tool_call_id=call_id or node.get("id"), in_order=True)
        ]
    if not kind.endswith("_call"):
        return None
    if kind == "function_call":
        return [Node({**node.value, "continues": True}, node.trail)]
    if call_id:  # a tool that the application runs, whose result is an item of its own
        given = node.get("arguments", "input", "action", "operation")
        call = {"id": call_id, "name": node.get("name") or kind.removesuffix("_call"), "args": {"input": given}}
        return [node.as_message("assistant", "", tool_calls=[call], continues=True)]
    hosted = {key: value for key, value in node.value.items() if key != "result"}  # which is a whole picture
    return [node.as_message("assistant", [hosted], continues=True)]
