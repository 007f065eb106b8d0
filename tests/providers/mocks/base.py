"""What the mocks share: the server, the script of replies, and the record of what each request let the model read."""

import hashlib
import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer

THOUGHT = "A private thought."


@dataclass
class Reply:
    """What the model is to answer. `calls` are (name, arguments). `ending` is "stop", "length" or "filter"."""

    text: str = ""
    calls: list = field(default_factory=list)
    ending: str = "stop"


class Refused(Exception):
    """The request breaks one of the provider's rules."""


def require(holds, rule):
    if not holds:
        raise Refused(rule)


def fingerprint(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def tokens(value):
    return len(json.dumps(value)) // 4


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def server_events(events):
    text = ""
    for event in events:
        text += f"event: {event['type']}\n" if "type" in event else ""
        text += f"data: {json.dumps(event)}\n\n"
    return "text/event-stream", text.encode()


class Mock:
    """One provider's server. A subclass reads requests and writes replies in that provider's format.

    Attributes:
        script: The coming replies. When it is empty, the model says "OK".
        bodies: Each request that was accepted, as it was sent.
        contexts: For each of those, a list of all that the model read: the tools, then each message or block.
        refusals: The rule that each other request broke.
        window: The most tokens in a context, if there is a limit.
        failure: An HTTP status and a message with which to answer every request, if set.
    """

    def __init__(self, **options):
        self.options = options
        self._numbers = itertools.count()
        self.reset()
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.script, self.bodies, self.contexts, self.refusals = [], [], [], []
        self.window = self.failure = None

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def new_id(self, prefix):
        return f"{prefix}_{next(self._numbers):06}"

    def model(self, **options):
        """The provider's LangChain chat model, pointed at this server."""
        raise NotImplementedError

    def read(self, path, body):
        """Check a request, and give its context."""
        raise NotImplementedError

    def write(self, path, body, reply, context):
        """The response: a JSON object, or a content type and bytes."""
        raise NotImplementedError

    def error(self, status, message):
        return {"error": {"code": status, "type": "invalid_request_error", "message": message}}

    def answer(self, path, body):
        if self.failure:
            return self.failure[0], self.error(*self.failure)
        try:
            context = self.read(path, body)
            require(not self.window or tokens(context) <= self.window, "prompt is too long for the context window")
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return 400, self.error(400, str(refusal))
        self.bodies.append(body)
        self.contexts.append(context)
        return 200, self.write(path, body, self.script.pop(0) if self.script else Reply("OK"), context)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, response = self.server.mock.answer(self.path, body)
        kind, raw = ("application/json", json.dumps(response).encode()) if isinstance(response, dict) else response
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(raw)))
        self.end_headers()
        self.wfile.write(raw)

    def log_message(self, *_):
        pass
