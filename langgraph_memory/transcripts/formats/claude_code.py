"""Claude Code's session logs: a record a line, of which only some are messages."""

from collections.abc import Iterator

from langgraph_memory.transcripts.nodes import Node, is_set, word

_NOT_TYPED = ("ismeta", "iscompactsummary", "isvisibleintranscriptonly", "issynthetic")
_LEFT_OUT = ("issidechain", "parenttooluseid", "isapierrormessage")  # a sub-agent's talk, and the program's errors


def is_log(records: list[Node]) -> bool:
    def fits(node: Node) -> bool:
        is_message = word(node.get("type")) in ("user", "assistant") and isinstance(node.get("message"), dict)
        return bool(node.fields.keys() & {"sessionid", "uuid", *_NOT_TYPED, *_LEFT_OUT}) and is_message

    return any(fits(node) or {"type", "leafuuid"} <= node.fields.keys() for node in records)


def messages(records: list[Node]) -> Iterator[Node]:
    seen = set()  # a session that is resumed repeats earlier records
    for node in records:
        id_ = str(node.get("uuid") or node.trail)
        if id_ in seen or any(is_set(node.get(flag)) for flag in _LEFT_OUT):
            continue
        seen.add(id_)
        kind, queued = word(node.get("type")), node["attachment"]
        if word(queued.get("type")) == "queued_command":  # typed while the assistant was at work
            marks = {"session_id": node.get("sessionid"), **_marks(node, queued)}
            yield node.as_message("user", queued.get("prompt"), **marks)
        elif kind in ("user", "assistant") or node.get("role") or node["message"].get("role"):
            yield Node({**node.value, "continues": True, **_marks(node, node)}, node.trail)
        elif not kind:
            yield node


def _marks(node: Node, prompt: Node) -> dict[str, str]:
    is_typed = (
        not any(is_set(each.get(flag)) for each in (node, prompt) for flag in _NOT_TYPED)
        and word(prompt["origin"].get("kind")) in ("", "human")
        and word(prompt.get("commandmode")) in ("", "prompt")
        and word(prompt.get("promptsource")) != "system"
    )
    return {} if is_typed else {"lc_source": "claude_code"}
