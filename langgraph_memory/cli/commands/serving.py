"""`inspect` and `mcp`: the commands that serve a memory until they are stopped."""

import gc
import json
import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import ExitStack, redirect_stdout, suppress

from langgraph_memory.cli.opening import Target, label_of
from langgraph_memory.cli.terminal import say
from langgraph_memory.errors import InvalidInputError, requiring_extra

_LOOPBACK = "127.0.0.1"


def inspect(target: Target, port: int, *, opens_browser: bool, as_json: bool) -> None:
    with requiring_extra("web", "starlette jinja2 uvicorn"):
        import uvicorn
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from langgraph_memory.web import create_app

    with target.open() as memory, _listen(port) as listener:
        token = secrets.token_urlsafe(24)
        url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}"
        # Checking the host stops a site that points its own name at this machine.
        app = TrustedHostMiddleware(create_app(memory, token=token), [_LOOPBACK, "localhost"], www_redirect=False)
        if as_json:
            print(json.dumps({"url": url}), flush=True)
        else:
            say(f"Inspecting {label_of(memory)}. Press Ctrl+C to stop.")
            print(url, flush=True)
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, ws="none")
        gc.freeze()  # Otherwise a large page now and then waits while the collector walks all that was imported.
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InvalidInputError(
            "invalid_option", f"Port {port} cannot be used: {error.strerror}. Give another, or 0 for any free one."
        ) from None


def serve_mcp(target: Target, user: str, *, read_only: bool) -> None:
    from langgraph_memory.mcp import create_server

    with ExitStack() as stack:
        with redirect_stdout(sys.stderr):  # Standard output is the protocol's, and an application's file may print.
            memory = stack.enter_context(target.open(create=not read_only, needs_embedder=False))
        create_server(memory, user=user, read_only=read_only).run()
