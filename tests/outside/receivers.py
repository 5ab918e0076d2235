"""A receiver of webhooks on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_c2VjcmV0IGZvciB0aGUgdGVzdHMgb2Ygd2ViaG9va3M="


class Receiver:
    """`answers` are its next ones: a status, one with its Retry-After, "hang" or "drip". After them it answers 204."""

    def __init__(self, tls=None):
        self.answers, self.requests, self.accepted, self.arrivals = [], [], [], []
        self._closing = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                receiver._answer(self, self.rfile.read(int(self.headers["Content-Length"])))

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}/hidden-path?token=hidden"
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def settings(self, *events, **more):
        return {"url": self.url, "secret": SECRET, "events": list(events), **more}

    def messages(self):
        """Those that it accepted, once the standard's library has verified them."""
        return [Webhook(SECRET).verify(body, headers) for headers, body in self.accepted]

    def texts(self):
        return [json.loads(body) for _, body in self.accepted]

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, handler, body):
        self.requests.append(({name.lower(): value for name, value in handler.headers.items()}, body))
        self.arrivals.append((time.monotonic(), handler.path))
        answer = self.answers.pop(0) if self.answers else 204
        if answer == "hang":
            self._closing.wait(60)
        elif answer == "drip":
            for byte in b"HTTP/1.1 200 OK\r\nPadding: " + b"x" * 40:
                if not _sent(handler, byte):
                    return
        else:
            answer, retry_after = answer if isinstance(answer, tuple) else (answer, None)
            if answer < 300:
                self.accepted.append(self.requests[-1])
            handler.send_response(answer)
            handler.send_header("Location", "/elsewhere")
            if retry_after:
                handler.send_header("Retry-After", retry_after)
            handler.end_headers()


def _sent(handler, byte):
    time.sleep(0.05)
    try:
        return handler.wfile.write(bytes([byte]))
    except OSError:
        return 0
