"""A receiver of webhooks that can be out of order, and its part of the oracle."""

import json
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from batchjobs.models import Run


class Receiver:
    def __init__(self, address: str) -> None:
        self._down_until, self._hangs = 0.0, False
        self._runs_reported: set[int] = set()
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                self.send_response(answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                self.end_headers()

            def log_message(self, *arguments: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((address, 0), Handler)
        self._server.handle_error = lambda *_: None  # type: ignore[method-assign]  # Its callers are killed on purpose.
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        url = f"http://{address}:{self._server.server_port}/"
        self.settings = {"ops": {"url": url, "secret": "A" * 32, "events": ["run.ended"], "jobs": ["left"]}}

    def go_down(self, seconds: float, *, hangs: bool) -> None:
        self._down_until, self._hangs = time.monotonic() + seconds, hangs

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def findings(self) -> Iterator[tuple[str, int]]:
        ended = Run.objects.filter(job__name="left", status="ended").values_list("pk", flat=True)
        yield "runs whose webhook never came", len(set(ended) - self._runs_reported)

    def _answer(self, message: dict[str, Any]) -> int:
        if (seconds := self._down_until - time.monotonic()) > 0:
            time.sleep(seconds if self._hangs else 0)
            return 500
        self._runs_reported.add(message["data"]["run"])
        return 204
