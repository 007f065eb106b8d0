"""A scripted stand-in for OpenAI's chat completions, streaming or not."""

import json
import re
from http.server import BaseHTTPRequestHandler

from langchain_core.messages import convert_to_messages

from tests.agents import side_model


def reply_to(request):
    """The agent echoes, or notes what follows "note: ". A call that offers no tools is the side model's."""
    if not request.get("tools"):
        return {"content": side_model().invoke(convert_to_messages(request["messages"])).text}
    last = request["messages"][-1]
    said = last["content"].splitlines()[-1]
    if last["role"] == "user" and said.startswith("note: "):
        function = {"name": "note_add", "arguments": json.dumps({"text": said[6:]})}
        return {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}
    return {"content": "Noted." if last["role"] == "tool" else f"You said: {said}"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = {"role": "assistant", **reply_to(request)}
        head = {"id": f"reply-{len(self.server.requests)}", "model": request["model"], "created": 0}
        if reply.get("content") == "You said: fail":
            self._send(400, "application/json", json.dumps({"error": {"message": "Refused by the mock."}}))
        elif request.get("stream"):
            words = re.split(r"(?<= )", reply.pop("content", ""))
            choices = [{"delta": reply}, *({"delta": {"content": word}} for word in words)]
            chunks = [{**head, "choices": [{"index": 0, **each}]} for each in choices]
            self._send(200, "text/event-stream", "".join(f"data: {json.dumps(each)}\n\n" for each in chunks))
        else:
            choice = {"index": 0, "message": reply, "finish_reason": "stop"}
            self._send(200, "application/json", json.dumps({**head, "choices": [choice]}))

    def _send(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
