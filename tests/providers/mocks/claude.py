"""Claude, through Anthropic's Messages API and through Bedrock's Converse API."""

import json
import struct
import zlib

from tests.providers.mocks.base import THOUGHT, Mock, fingerprint, halves, require, server_events, tokens

CLAUDE, OLDER_CLAUDE = "claude-sonnet-5-5", "claude-haiku-4-5"


class Claude(Mock):
    """Claude's rules, over messages in Anthropic's form."""

    def __init__(self, **options):
        super().__init__(**options)
        self._signed = {}  # for each signature: the prefix that it is bound to, and the signature before it

    def check(self, fixed, messages, *, older):
        require(messages and messages[0][0] == "user", "the first message must be the user's")
        require(messages[-1][0] != "assistant", "the conversation must end with a user message")
        context, waiting, used = [fixed], [], set()
        for role, blocks in messages:
            require(blocks, "messages must have non-empty content")
            require(all(each["text"].strip() for each in blocks if each["type"] == "text"), "text must not be blank")
            results = [each["tool_use_id"] for each in blocks if each["type"] == "tool_result"]
            require(sorted(results) == sorted(waiting), "each tool_use needs its tool_result in the next message")
            require(all(each["type"] == "tool_result" for each in blocks[: len(results)]), "results must come first")
            waiting = [each["id"] for each in blocks if each["type"] == "tool_use"]
            require(len(set(waiting) - used) == len(waiting), "tool_use ids must be unique")
            used.update(waiting)
            for block in blocks:
                if block["type"] == "thinking":
                    self._check_thinking(block, context, older)
                context.append([role, block])
        if older:
            asked = max(at for at, (role, blocks) in enumerate(messages) if role == "user" and _is_request(blocks))
            for _, blocks in messages[asked + 1 : asked + 2]:
                require(blocks[0]["type"] == "thinking", "the final assistant turn must start with a thinking block")
        return context

    def _check_thinking(self, block, context, older):
        signed = self._signed.get(block.get("signature"))
        require(signed and block["thinking"] == THOUGHT, "invalid signature in thinking block")
        prefix, previous = _binding(context)
        require(older or prefix == signed[0], "the thinking block is bound to a different conversation")
        require(older or previous in (None, signed[1]), "a thinking block between two others was left out")

    def blocks(self, reply, context):
        signature = self.new_id("signature")
        self._signed[signature] = _binding(context)
        return [
            {"type": "thinking", "thinking": THOUGHT, "signature": signature},
            *[{"type": "text", "text": reply.text}] * bool(reply.text),
            *({"type": "tool_use", "id": self.new_id("toolu"), "name": n, "input": args} for n, args in reply.calls),
        ]


def _binding(context):
    signatures = [block["signature"] for _, block in context[1:] if block["type"] == "thinking"]
    plain = [entry for entry in context[1:] if entry[1]["type"] != "thinking"]
    return fingerprint([context[0], plain]), signatures[-1] if signatures else None


def _is_request(blocks):
    return not any(each["type"] == "tool_result" for each in blocks)


def _stop_reason(reply, filtered):
    return {"stop": "tool_use" if reply.calls else "end_turn", "length": "max_tokens", "filter": filtered}[reply.ending]


class Anthropic(Claude):
    def model(self, **options):
        from langchain_anthropic import ChatAnthropic

        given = {"model": CLAUDE, "max_tokens": 4_096, **self.options, **options}
        return ChatAnthropic(base_url=self.url, api_key="none", max_retries=0, **given)

    def read(self, path, body):
        budget = body.get("thinking", {}).get("budget_tokens", 0)
        require(body["max_tokens"] > budget, "max_tokens must be greater than thinking.budget_tokens")
        messages = []
        for message in body["messages"]:
            if messages and messages[-1][0] == message["role"]:  # the API joins these into one turn
                messages[-1][1].extend(_as_blocks(message["content"]))
            else:
                messages.append((message["role"], _as_blocks(message["content"])))
        fixed = [_as_blocks(body.get("tools", [])), _as_blocks(body.get("system", []))]
        return self.check(fixed, messages, older=body["model"] == OLDER_CLAUDE)

    def write(self, path, body, reply, context):
        blocks, stop = self.blocks(reply, context), {"stop_reason": _stop_reason(reply, "refusal")}
        usage = {"input_tokens": tokens(context), "output_tokens": tokens(blocks)}
        message = {"id": self.new_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
        if not body.get("stream"):
            return {**message, "content": blocks, "usage": usage, **stop}
        events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage}}]
        for index, block in enumerate(blocks):
            start, deltas = _in_pieces(block)
            events.append({"type": "content_block_start", "index": index, "content_block": block | start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
        return server_events(events)


def _as_blocks(content):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]


def _in_pieces(block):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": half} for half in halves(block["text"])]
    if block["type"] == "tool_use":
        pieces = halves(json.dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in pieces]
    deltas = [{"type": "thinking_delta", "thinking": half} for half in halves(THOUGHT)]
    return {"thinking": "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": block["signature"]}]


class Bedrock(Claude):
    def model(self, **options):
        import boto3
        from botocore.config import Config
        from langchain_aws import ChatBedrockConverse

        # With credentials and an endpoint given, boto3 looks nothing up.
        session = boto3.Session(aws_access_key_id="none", aws_secret_access_key="none", region_name="us-east-1")
        config = Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
        runtime, control = (
            session.client(name, endpoint_url=self.url, config=config) for name in ("bedrock-runtime", "bedrock")
        )
        given = {"model": f"us.anthropic.{CLAUDE}", "disable_streaming": False, **self.options, **options}
        return ChatBedrockConverse(client=runtime, bedrock_client=control, region_name="us-east-1", **given)

    def error(self, status, message):
        return {"__type": "ThrottlingException" if status == 429 else "ValidationException", "message": message}

    def read(self, path, body):
        messages = [(each["role"], list(map(_from_converse, each["content"]))) for each in body["messages"]]
        roles = [role for role, _ in messages]
        require(all(map(str.__ne__, roles, roles[1:])), "a conversation must alternate between user and assistant")
        uses_tools = any(block["type"] == "tool_use" for _, blocks in messages for block in blocks)
        require("toolConfig" in body or not uses_tools, "toolConfig must be defined when using toolUse blocks")
        return self.check([body.get("toolConfig"), body.get("system")], messages, older=OLDER_CLAUDE in path)

    def write(self, path, body, reply, context):
        blocks, stop = self.blocks(reply, context), {"stopReason": _stop_reason(reply, "guardrail_intervened")}
        read, written = tokens(context), tokens(blocks)
        usage = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}
        totals = {"usage": usage, "metrics": {"latencyMs": 1}}
        if not path.endswith("converse-stream"):
            content = list(map(_to_converse, blocks))
            return {"output": {"message": {"role": "assistant", "content": content}}, **stop, **totals}
        frames = [_frame("messageStart", role="assistant")]
        for index, block in enumerate(blocks):
            if block["type"] == "tool_use":
                start = {"toolUse": {"toolUseId": block["id"], "name": block["name"]}}
                frames.append(_frame("contentBlockStart", contentBlockIndex=index, start=start))
                deltas = [{"toolUse": {"input": half}} for half in halves(json.dumps(block["input"]))]
            elif block["type"] == "text":
                deltas = [{"text": half} for half in halves(block["text"])]
            else:
                deltas = [{"reasoningContent": part} for part in ({"text": THOUGHT}, {"signature": block["signature"]})]
            frames += [_frame("contentBlockDelta", contentBlockIndex=index, delta=delta) for delta in deltas]
            frames.append(_frame("contentBlockStop", contentBlockIndex=index))
        frames += [_frame("messageStop", **stop), _frame("metadata", **totals)]
        return "application/vnd.amazon.eventstream", b"".join(frames)


def _from_converse(block):
    ((kind, value),) = block.items()
    if kind == "toolUse":
        return {"type": "tool_use", "id": value["toolUseId"], "name": value["name"], "input": value["input"]}
    if kind == "toolResult":
        return {"type": "tool_result", "tool_use_id": value["toolUseId"], "content": value["content"]}
    if kind == "reasoningContent":
        thought = value["reasoningText"]
        return {"type": "thinking", "thinking": thought["text"], "signature": thought.get("signature")}
    return {"type": kind, kind: value}


def _to_converse(block):
    if block["type"] == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    if block["type"] == "thinking":
        return {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": block["signature"]}}}
    return {"text": block["text"]}


def _frame(kind, **event):
    """One message of AWS's binary event stream."""
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(event).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))
