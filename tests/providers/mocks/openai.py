"""OpenAI's Chat Completions and Responses APIs."""

import json

from tests.providers.mocks.base import THOUGHT, Mock, halves, require, server_events, tokens


class OpenAI(Mock):
    def model(self, **options):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(
            base_url=f"{self.url}/v1", api_key="none", max_retries=0, **self.usual | self.options | options
        )


class ChatCompletions(OpenAI):
    @property
    def usual(self):
        return {"model": "gpt-4o", "stream_usage": True}

    def read(self, path, body):
        require(body["messages"], "messages must not be empty")
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a preceding tool call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "tool_calls must be followed by a tool message for each id")
            require(message.get("tool_calls") != [], "tool_calls must not be empty")
            require(message.get("content") is not None or message.get("tool_calls"), "content must not be null")
            waiting = [call["id"] for call in message.get("tool_calls", [])]
            require(len(set(waiting)) == len(waiting), "tool call ids must be unique")
            require(all(len(id_) <= 40 for id_ in waiting), "a tool call's id has at most 40 characters")
        require(not waiting, "tool_calls must be followed by a tool message for each id")
        return [body.get("tools"), *body["messages"]]

    def write(self, path, body, reply, context):
        # Servers that imitate this API number each reply's calls afresh, so these ids repeat from turn to turn.
        calls = [
            {"id": f"call_{at}", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for at, (name, args) in enumerate(reply.calls)
        ]
        endings = {"stop": "tool_calls" if calls else "stop", "length": "length", "filter": "content_filter"}
        ending = {"index": 0, "finish_reason": endings[reply.ending]}
        read, written = tokens(context), tokens([reply.text, calls])
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        head = {"id": self.new_id("chatcmpl"), "created": 0, "model": body["model"]}
        if not body.get("stream"):
            message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
            return {**head, "object": "chat.completion", "choices": [{**ending, "message": message}], "usage": usage}
        deltas = [{"role": "assistant", "content": half} for half in halves(reply.text)]
        deltas += [{"tool_calls": [{"index": at, **call}]} for at, call in enumerate(calls)]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks += [{"choices": [{**ending, "delta": {}}]}, {"choices": [], "usage": usage}]
        return server_events({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks)


class Responses(OpenAI):
    """With `previous_response_id`, the context begins with all that the server holds of that response."""

    def __init__(self, **options):
        super().__init__(**options)
        self._held = {}  # for each response, its input and output items
        self._follower = {}  # for each reasoning item, the item that came after it

    @property
    def usual(self):
        return {"model": "gpt-5.1", "use_responses_api": True}

    def _items(self, body):
        previous = body.get("previous_response_id")
        require(previous is None or previous in self._held, "previous response not found")
        return self._held.get(previous, []) + body["input"]

    def read(self, path, body):
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16")
        items = self._items(body)
        ids = [item.get("id") for item in items]
        require(len(set(filter(None, ids))) == len(list(filter(None, ids))), "duplicate item found")
        reasoning_of = {follower: reasoning for reasoning, follower in self._follower.items()}
        waiting = []
        for item, before, after in zip(items, [None, *ids], [*ids[1:], None], strict=False):
            if item["type"] == "reasoning":
                require(item.get("encrypted_content") == f"sealed {item['id']}", "encrypted content is not valid")
                require(after and after == self._follower[item["id"]], "reasoning lacks its required following item")
            elif item.get("id") in reasoning_of:
                require(before == reasoning_of[item["id"]], "an item was provided without its required reasoning item")
            if item["type"] == "function_call":
                waiting.append(item["call_id"])
            elif item["type"] == "function_call_output":
                require(item["call_id"] in waiting, "no tool call found for function call output")
                waiting.remove(item["call_id"])
        require(not waiting, "no tool output found for function call")
        return [body.get("tools"), *map(_as_read, items)]

    def write(self, path, body, reply, context):
        done, id_ = {"status": "completed"}, self.new_id("rs")
        summary = [{"type": "summary_text", "text": THOUGHT}]
        output = [{"type": "reasoning", "id": id_, "summary": summary, "encrypted_content": f"sealed {id_}"}]
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            output.append({"type": "message", "id": self.new_id("msg"), "role": "assistant", "content": content} | done)
        for name, args in reply.calls:
            call = {"id": self.new_id("fc"), "call_id": self.new_id("call"), "name": name}
            output.append({"type": "function_call", **call, "arguments": json.dumps(args), **done})
        self._follower[id_] = output[1]["id"] if output[1:] else id_
        read = tokens(context)
        written = body.get("max_output_tokens", 100) if reply.ending == "length" else tokens(output)
        response = {"id": self.new_id("resp"), "object": "response", "created_at": 0, "model": body["model"], **done}
        response |= {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        response["usage"] = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        if reply.ending != "stop":
            reason = "max_output_tokens" if reply.ending == "length" else "content_filter"
            response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        self._held[response["id"]] = self._items(body) + output
        return server_events(_events(response)) if body.get("stream") else response


def _as_read(item):
    """An item without the fields that differ between the server's copy of it and the client's."""
    content = item.get("content")
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    return [item["type"], content, *(item.get(key) for key in ("role", "call_id", "name", "arguments", "output"))]


def _events(response):
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        blank = {key: type(item[key])() for key in ("content", "arguments", "summary") if key in item}
        start = {key: value for key, value in (item | blank).items() if key != "encrypted_content"}
        yield {"type": "response.output_item.added", "output_index": index, "item": start}
        if item["type"] == "message":
            text = item["content"][0]["text"]
            for half in halves(text):
                yield {"type": "response.output_text.delta", **place, "content_index": 0, "delta": half}
            yield {"type": "response.output_text.done", **place, "content_index": 0, "text": text}
        for half in halves(item["arguments"]) if "arguments" in item else ():
            yield {"type": "response.function_call_arguments.delta", **place, "delta": half}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}
