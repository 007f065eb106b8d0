"""Claude Code's session logs: a record a line, of which only some are messages.

Each record names its parent. Rewinding leaves the abandoned records in the file, and starts a new branch.
"""

from collections.abc import Iterator

from langgraph_memory.transcripts.nodes import Node, is_set, word

ABANDONED = "lgmabandoned"
"""The field that marks a rewound message. It is not read, but the ids of later messages depend on it."""

_NOT_TYPED = ("ismeta", "iscompactsummary", "isvisibleintranscriptonly", "issynthetic")
_OF_SUB_AGENT = ("issidechain", "parenttooluseid")
_MARKS = {"sessionid", "uuid", "parentuuid", "isapierrormessage", *_NOT_TYPED, *_OF_SUB_AGENT}


def is_log(records: list[Node]) -> bool:
    def fits(node: Node) -> bool:
        is_message = word(node.get("type")) in ("user", "assistant") and isinstance(node.get("message"), dict)
        return bool(node.fields.keys() & _MARKS) and is_message

    return any(fits(node) or {"type", "leafuuid"} <= node.fields.keys() for node in records)


def messages(records: list[Node]) -> Iterator[Node]:
    main_records = _list_main_records(records)
    abandoned = _find_abandoned(main_records)
    session = None
    for id_, node in main_records.items():
        session = node.get("sessionid") or session
        if is_set(node.get("isapierrormessage")):
            continue
        kind, queued = word(node.get("type")), node["attachment"]
        state = {ABANDONED: id_ in abandoned}
        if word(queued.get("type")) == "queued_command":  # typed while the assistant was at work
            marks = {"session_id": session, **_marks(node, queued), **state}
            yield node.as_message("user", queued.get("prompt"), **marks)
        elif kind in ("user", "assistant") or node.get("role") or node["message"].get("role"):
            yield Node({**node.value, "continues": True, **_marks(node, node), **state}, node.trail)
        elif not kind:
            yield node


def _list_main_records(records: list[Node]) -> dict[str, Node]:
    """The main conversation's records by id, in the file's order. A session that is resumed repeats earlier records."""
    found: dict[str, Node] = {}
    for node in records:
        if not any(is_set(node.get(flag)) for flag in _OF_SUB_AGENT):
            found.setdefault(str(node.get("uuid") or node.trail).strip(), node)
    return found


def _find_abandoned(records: dict[str, Node]) -> set[str]:
    tree = {id_: node for id_, node in records.items() if node.get("uuid")}
    if not any(node.get("parentuuid") for node in tree.values()):
        return set()
    parents = _link_parents(tree)
    kept = _follow_last_leaves(tree, parents)
    # Parallel tool calls branch too: each result is a child of its own call, and only one of them leads on.
    replies = {str(id_) for node in map(tree.__getitem__, kept) if (id_ := node["message"].get("id"))}
    children: dict[str | None, list[str]] = {}
    for id_, parent in parents.items():
        children.setdefault(parent, []).append(id_)
    waiting = list(kept)
    while waiting:
        parent = waiting.pop()
        for child in children.get(parent, ()):
            if child not in kept and _is_same_step(tree[child], tree[parent], replies):
                kept.add(child)
                waiting.append(child)
    return tree.keys() - kept


def _link_parents(tree: dict[str, Node]) -> dict[str, str | None]:
    """Each record's parent. Where a compaction or a lost record breaks the chain, that is the record before it."""
    parents: dict[str, str | None] = {}
    stand_ins: dict[str, str | None] = {}
    previous = None
    for id_, node in tree.items():
        parent = str(node.get("parentuuid") or "").strip()
        before_compaction = str(node.get("logicalparentuuid")).strip()
        if parent in tree:
            parents[id_] = parent
        elif before_compaction in parents:
            parents[id_] = before_compaction
        elif parent:
            parents[id_] = stand_ins.setdefault(parent, previous)
        elif _is_prompt(node) and not is_set(node.get("iscompactsummary")):
            parents[id_] = None  # the first prompt, which may have been typed anew
        else:
            parents[id_] = previous
        previous = id_
    return parents


def _follow_last_leaves(tree: dict[str, Node], parents: dict[str, str | None]) -> set[str]:
    """The records that lead to the last message, and likewise for each session in the file that this does not reach."""
    kept: set[str] = set()
    sessions: set[str] = set()
    for leaf, node in reversed(tree.items()):
        if str(node.get("sessionid")) in sessions or word(node.get("type")) not in ("user", "assistant"):
            continue
        at: str | None = leaf
        while at is not None and at not in kept:
            kept.add(at)
            sessions.add(str(tree[at].get("sessionid")))
            at = parents[at]
    return kept


def _is_same_step(node: Node, parent: Node, replies: set[str]) -> bool:
    """Whether a record beside the branch is part of a reply on it, or of its results, and no abandoned attempt."""
    if word(node.get("type")) != "assistant":
        return not _is_prompt(node)
    if reply := node["message"].get("id"):
        return str(reply) in replies
    return word(parent.get("type")) == "assistant"


def _is_prompt(node: Node) -> bool:
    blocks = node["message"]["content"].each()
    return word(node.get("type")) == "user" and not any(word(block.get("type")) == "tool_result" for block in blocks)


def _marks(node: Node, prompt: Node) -> dict[str, str]:
    is_typed = (
        not any(is_set(each.get(flag)) for each in (node, prompt) for flag in _NOT_TYPED)
        and word(prompt["origin"].get("kind")) in ("", "human")
        and word(prompt.get("commandmode")) in ("", "prompt")
        and word(prompt.get("promptsource")) != "system"
    )
    return {} if is_typed else {"lc_source": "claude_code"}
