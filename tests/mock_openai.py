"""OpenAI's chat completions endpoint on loopback, with scripted replies, plain and streamed."""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_core.messages import AIMessage, convert_to_messages


class MockOpenAI:
    """`with MockOpenAI(lambda messages: "Hi") as mock: mock.model().invoke("Hello")`

    `reply` gets LangChain messages and gives text or an `AIMessage`; if it raises, the answer is a 400 with that
    message. `requests` holds the bodies received.
    """

    def __init__(self, reply=lambda messages: "OK"):
        self.reply, self.requests = reply, []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self):
        """Variables that send another process's `ChatOpenAI` here."""
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_BASE": self.url, "OPENAI_API_KEY": "mock"}

    def model(self, **options):
        from langchain_openai import ChatOpenAI

        defaults = {"model": "gpt-4o-mini", "max_retries": 0, "stream_usage": True}
        return ChatOpenAI(base_url=self.url, api_key="mock", **(defaults | options))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.mock.requests.append(request)
        try:
            reply = self.server.mock.reply(convert_to_messages(request["messages"]))
        except Exception as error:
            self._send(400, "application/json", json.dumps({"error": {"message": str(error) or repr(error)}}))
            return
        message = _message(AIMessage(reply) if isinstance(reply, str) else reply)
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 0, "model": request["model"]}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        if request.get("stream"):
            choices = [{"delta": delta} for delta in _deltas(message)] + [{"delta": {}, "finish_reason": finish}]
            chunks = [{"choices": [{"index": 0, **choice}]} for choice in choices]
            if request.get("stream_options", {}).get("include_usage"):
                chunks.append({"choices": [], "usage": _usage(request, message)})
            events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
            self._send(200, "text/event-stream", "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]))
        else:
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            body = {**head, "object": "chat.completion", "choices": choices, "usage": _usage(request, message)}
            self._send(200, "application/json", json.dumps(body))

    def _send(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _message(reply):
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["args"])},
        }
        for call in reply.tool_calls
    ]
    return {"role": "assistant", "content": str(reply.text), **({"tool_calls": calls} if calls else {})}


def _deltas(message):
    yield {"role": "assistant", "content": ""}
    yield from ({"content": word} for word in re.findall(r"\s*\S+\s*", message["content"]))
    yield from ({"tool_calls": [{"index": index, **call}]} for index, call in enumerate(message.get("tool_calls", ())))


def _usage(request, message):
    sent = len(json.dumps([request["messages"], request.get("tools", [])], ensure_ascii=False)) // 4
    written = len(json.dumps(message, ensure_ascii=False)) // 4
    return {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
