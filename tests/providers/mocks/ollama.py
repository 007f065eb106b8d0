"""Ollama's chat API, serving an open model that reasons inline."""

import json

from tests.providers.mocks.base import THOUGHT, Mock, halves, require, tokens


class Ollama(Mock):
    """Ollama checks little. This refuses what it would cut without an error, or a chat template would misread."""

    def model(self, **options):
        from langchain_ollama import ChatOllama

        return ChatOllama(base_url=self.url, **{"model": "qwen3", "num_ctx": 8_192, **self.options, **options})

    def error(self, status, message):
        return {"error": message}

    def read(self, path, body):
        waiting = 0
        for at, message in enumerate(body["messages"]):
            require(message["role"] != "system" or not at, "the system message must come first")
            require((message["role"] == "tool") == (waiting > 0), "each tool call needs one result, right after it")
            waiting = waiting - 1 if waiting else len(message.get("tool_calls", ()))
        require(not waiting, "each tool call needs one result, right after it")
        context = [body.get("tools"), *body["messages"]]
        require(tokens(context) <= body["options"].get("num_ctx", 4_096), "the prompt would be cut to num_ctx")
        return context

    def write(self, path, body, reply, context):
        calls = [{"function": {"name": name, "arguments": args}} for name, args in reply.calls]
        text = f"<think>\n{THOUGHT}\n</think>\n\n{reply.text}"
        lines = [{"message": {"role": "assistant", "content": half}, "done": False} for half in halves(text)]
        last = {"message": {"role": "assistant", "content": "", "tool_calls": calls}, "done": True}
        usage = {"prompt_eval_count": tokens(context), "eval_count": tokens(text)}
        lines.append({**last, **usage, "done_reason": reply.ending})
        return "application/x-ndjson", "".join(json.dumps({"model": "qwen3", **each}) + "\n" for each in lines).encode()
