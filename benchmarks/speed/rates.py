"""Two servers against a service on loopback that allows 20 calls a second."""

import threading
import time
from bisect import bisect_left
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryDirectory

from benchmarks.speed.batch_tasks import CallForEach, call, stamped
from benchmarks.speed.dispatch import Stamps, save
from benchmarks.speed.harness import Report, expect, finish, server
from benchmarks.speed.records import seed_orders

CALLS, ALLOWED, ANSWER_SECONDS = 400, 20, 0.02


def run(report: Report) -> None:
    arrivals: list[float] = []

    class Service(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            arrivals.append(time.monotonic())
            time.sleep(ANSWER_SECONDS)
            self.send_response_only(204)
            self.end_headers()

    service = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    threading.Thread(target=service.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{service.server_port}/"
    seed_orders(CALLS)
    with service, server(2, "--name=one"), server(2, "--name=two"), TemporaryDirectory() as folder:
        stamps = Stamps(folder)
        for name, task, tasks in (("records", CallForEach, 1), ("tasks", call, CALLS)):
            arrivals.clear()
            job, delays = save(task, tasks, url=url), []
            while len(arrivals) < CALLS * 0.9 and len(delays) < CALLS:
                time.sleep(0.37)
                saved, [started] = stamps.after(lambda: save(stamped, path=stamps.path), 1)
                delays.append(started - saved)
            finish(job)
            expect("the calls", len(arrivals), CALLS)
            arrivals.sort()
            most = max(bisect_left(arrivals, at + 1) - index for index, at in enumerate(arrivals))
            report.line(f"{name}: most calls in any second", most, "calls")
            used = (CALLS - ALLOWED) / (arrivals[-1] - arrivals[ALLOWED - 1]) / ALLOWED  # after the first burst
            report.line(f"{name}: share of the rate used", 100 * used, "%")
            report.line(f"{name}: longest wait of an unrelated job", 1000 * max(delays), "ms")
        service.shutdown()
