"""A loopback proxy in front of the tests' Postgres. It counts round trips, and can delay or cut them."""

import socket
import threading
import time
from contextlib import suppress

from sqlalchemy import make_url


class Proxy:
    """`url` leads through the proxy. A round trip is a client's request after an answer, on any connection.

    Attributes:
        delay: The seconds added to each round trip.
        cut_after: A request that holds these bytes reaches the server, and its client is cut off before the answer.
    """

    def __init__(self, url, delay=0.0):
        parsed = make_url(url)
        self.round_trips, self.delay, self.cut_after = 0, delay, None
        self._server = (parsed.host, parsed.port or 5432)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self._counting = threading.Lock()
        self.url = parsed.set(host="127.0.0.1", port=self._listener.getsockname()[1]).render_as_string(False)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(self._server)
                state = {"answered": True, "cut": False}
                for each, forward in zip(pair, (self._requests, self._answers), strict=True):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(each)
                    threading.Thread(target=forward, args=(*pair, state), daemon=True).start()

    def _requests(self, client, server, state):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                if state["answered"]:
                    state["answered"] = False
                    with self._counting:
                        self.round_trips += 1
                    time.sleep(self.delay)
                if self.cut_after and self.cut_after in data:
                    state["cut"], self.cut_after = True, None
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _answers(self, client, server, state):
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and not state["cut"]:
                state["answered"] = True
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)
