"""The manual's examples of an inbox, a webhook and tracing."""

import os
import time
from datetime import timedelta

import pytest
import sentry_sdk
from django.utils import timezone
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sentry_sdk.transport import Transport

from batchjobs.api import attempt_finished, attempt_started
from batchjobs.models import JobDeadline
from batchjobs.testing import run_job
from tests.builders import job_of
from tests.faults.batch_tasks import brief
from tests.manual import blocks
from tests.outside.receivers import SECRET
from tests.outside.test_inboxes import invoices
from tests.processes import manage, until

pytestmark = pytest.mark.slow
INBOX, JOBS = blocks("other-systems.md#take-in-a-banks-file")
SETTINGS = INBOX + blocks("http-api.md#webhooks")[0]
TRACING = blocks("reference-jobs.md#tracing-and-error-reports")


def test_from_a_banks_file_to_the_receiver_and_from_no_file_to_the_deadline(servers, receiver, vendor, tmp_path):
    (app := tmp_path / "bank").mkdir()
    (app / "__init__.py").touch()
    (app / "batch_tasks.py").write_text(JOBS)
    (app / "settings.py").write_text(f"from tests.settings import *\nINSTALLED_APPS += ['bank']\n{SETTINGS}")
    (folder := tmp_path / "in").mkdir()
    (folder / "today.csv").write_text(invoices("1", "2") + "V9,3,2026-03-02,1.00\n")
    os.utime(folder / "today.csv", (time.time() - 60,) * 2)
    env = {"PYTHONPATH": str(tmp_path), "DJANGO_SETTINGS_MODULE": "bank.settings"}
    env |= {"BANK_FOLDER": str(folder), "OPS_URL": receiver.url, "OPS_SECRET": SECRET}
    receiver.answers = [500, 503]

    def heard(event):
        about = [message for message in receiver.messages() if message["data"]["job"]["name"] == "reconcile-bank"]
        return [message["data"] for message in about if message["type"] == event]

    assert manage("batch_sync", **env).returncode == 0
    servers.start(**env)
    assert manage("batch_run", "watch-bank", **env).returncode == 0
    [outcome] = until(lambda: heard("run.ended"))
    assert (outcome["tasks"][0]["result"], (folder / "done/today.csv").exists()) == ({"received": 3, "posted": 2}, True)
    assert len(receiver.requests) >= len(receiver.accepted) + 2

    for _ in ("the morning with a file", "the next, with none"):
        assert heard("alert") == []
        JobDeadline.objects.update(due_at=timezone.now() - timedelta(milliseconds=1))
        until(lambda: JobDeadline.objects.get().due_at > timezone.now())
    assert [alert["kind"] for alert in until(lambda: heard("alert"))] == ["deadline"]


@pytest.fixture
def traces():
    """The errors that Sentry would have been sent, and the spans."""
    errors, spans, provider, manual = [], InMemorySpanExporter(), TracerProvider(), {}

    class Kept(Transport):
        def capture_envelope(self, envelope):
            errors.append(envelope.get_event())

    exec("".join(TRACING), manual)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    manual["tracer"] = provider.get_tracer("test")
    with sentry_sdk.new_scope() as scope:
        scope.set_client(
            sentry_sdk.Client(transport=Kept(), default_integrations=False, auto_enabling_integrations=False)
        )
        yield errors, spans.get_finished_spans
    for name in ("report_error", "open_span", "close_span"):
        attempt_started.disconnect(manual[name])
        attempt_finished.disconnect(manual[name])


def test_each_attempt_has_a_span_and_each_error_a_report(traces, worker, monkeypatch):
    errors, spans = traces
    job = job_of("shop.fail_until", {"attempt": 2}, options={"retries": 1})
    run_job(job)
    monkeypatch.setattr(worker.sizes, "of", lambda name: 10)
    brief.enqueue_many([{"text": "a"}, {"text": "b", "how": "fail"}])
    worker.drain()
    seen = [(span.name, span.attributes["attempt"], span.status.is_ok, span.parent) for span in spans()]
    assert seen == [
        ("shop.fail_until", 1, False, None),
        ("shop.fail_until", 2, True, None),
        ("faults.brief", 1, True, None),
        ("faults.brief", 1, False, None),
    ]
    assert [error["exception"]["values"][0]["value"] for error in errors] == ["not yet", "b failed"]


def test_a_receiver_that_raises_harms_no_task(db):
    def broken(**kwargs):
        raise RuntimeError

    attempt_started.connect(broken)
    attempt_finished.connect(broken)
    try:
        assert run_job(job_of("shop.noop")).status == "ended"
    finally:
        attempt_started.disconnect(broken)
        attempt_finished.disconnect(broken)
