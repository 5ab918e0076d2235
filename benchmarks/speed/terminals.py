import json
import re
import statistics
import subprocess
import sys
import time
from http.client import HTTPConnection
from uuid import uuid4

from batchjobs.kit.processes import child_environment
from batchjobs.models import Client, Worker
from benchmarks.speed.harness import Report, expect, until
from staging.ledger.models import Item, Location, ProductionOrder, StagedOutput

REQUESTS, BACKLOG = 100, 5000


def run(report: Report) -> None:
    item, location = Item.objects.create(number="1", description="Axle"), Location.objects.create(code="MAIN")
    ProductionOrder.objects.create(number="P1", item=item, location=location)
    client = Client(name="Benchmark", grants={"kinds": ["production-output"]})
    headers = {"Authorization": f"Bearer {client.new_token()}"}
    client.save()
    command = [sys.executable, "-m", "django", "serve", "--port=0", "--threads=2"]
    with subprocess.Popen(command, env=child_environment(), stdout=subprocess.PIPE, text=True) as web:
        try:
            link = HTTPConnection(re.search(r"http://([^/]+)", web.stdout.readline())[1])
            until(lambda: Worker.objects.count() == 2)
            timings = [[_report_output(link, headers) for _ in range(REQUESTS)] for _ in range(report.repeats)]
            for index, name in enumerate(("a request, median", "from the answer to posted, median")):
                medians = [statistics.median(one[index] for one in timed) for timed in timings]
                report.medians("ms", {name: iter(medians).__next__})
            report.medians("rows/s", {"one lane drains a backlog of 5,000": _drain})
        finally:
            web.terminate()
    expect(
        "the order's quantity", ProductionOrder.objects.get().finished_quantity, report.repeats * (REQUESTS + BACKLOG)
    )


def _report_output(link: HTTPConnection, headers: dict[str, str]) -> tuple[float, float]:
    """Posted means seen as Processed by another connection."""
    body, sent = json.dumps({"order": "P1", "quantity": 1, "idempotency_key": uuid4().hex}), time.monotonic()
    link.request("POST", "/api/v1/staging/production-output", body, headers)
    [row] = json.loads(link.getresponse().read())["rows"]
    answered = time.monotonic()
    until(StagedOutput.objects.filter(pk=row["id"], status="processed").exists, 10, pause=0.002)
    posted = time.monotonic()
    time.sleep(0.02)
    return 1000 * (answered - sent), 1000 * (posted - answered)


def _drain() -> float:
    last = StagedOutput.objects.bulk_create(StagedOutput(order="P1", quantity=1) for _ in range(BACKLOG))[-1]
    committed = time.monotonic()
    until(StagedOutput.objects.filter(pk=last.pk, status="processed").exists, pause=0.02)
    return BACKLOG / (time.monotonic() - committed)
