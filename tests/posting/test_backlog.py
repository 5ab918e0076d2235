import json
from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError
from django.db.models.functions import Now

from batchjobs.api import BatchHeader, control_job
from batchjobs.engine.connections.side import SideConnection
from batchjobs.engine.starting.due_jobs import start_due_jobs
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchJob, LogLine, TaskRun
from batchjobs.testing import run_job
from staging.api import Kind, register
from staging.kinds import kinds
from staging.ledger.models import VendorTransaction
from staging.posting import chunk, pickers
from staging.posting.start import start_posting
from staging.testing import post_rows
from tests.builders import codes, command, invoice, job_of, marks, staged, statuses
from tests.gates import outcomes
from tests.processes import in_thread, manage
from tests.shop.models import Payment, StagedPayment
from tests.shop.staging_kinds import committed_payees

pytestmark = pytest.mark.django_db


def payments(*payees):
    return staged(*(StagedPayment(payee=payee, amount=Decimal("1.50")) for payee in payees))


@pytest.mark.parametrize(
    ("payee", "expected"),
    [
        ("unknown", ["PAYEE_UNKNOWN"]),
        ("twice wrong", ["FIRST", "SECOND"]),
        *((payee, ["UNEXPECTED_ERROR"]) for payee in ("bug", "exit", "dangling", "swallow", "meddle")),
        ("returned", ["RETURNED"]),
        ("terse", ["TERSE"]),
        ("elsewhere", ["UNREACHABLE"]),
    ],
)
def test_a_bad_row_alone_is_in_error_and_its_writes_are_rolled_back(payee, expected):
    rows = payments(*["good"] * 5, payee, *["good"] * 5)
    report = post_rows("payments")
    assert (codes(rows[5]), report["status"]["processed"], report["posted"]) == (expected, 10, {"EUR": "15.00"})
    assert set(Payment.objects.values_list("row", flat=True)) == {row.pk for row in rows} - {rows[5].pk}


def test_commit_hooks_run_for_posted_rows_only(django_capture_on_commit_callbacks):
    payments("first", "unknown", "dangling", "last")
    committed_payees.clear()
    with django_capture_on_commit_callbacks(execute=True):
        post_rows("payments")
    assert committed_payees == ["first", "last"]


def test_a_commit_hook_that_raises_stops_neither_other_hooks_nor_the_job(transactional_db):
    payments("first", "hook", "last")
    committed_payees.clear()
    assert (post_rows("payments")["status"]["processed"], committed_payees) == (3, ["first", "hook", "last"])


def test_a_chunk_of_slow_rows_is_cut_short(monkeypatch):
    monkeypatch.setattr(chunk, "TARGET_SECONDS", 0)
    rows = payments("a", "b", "c")
    done = chunk.post_chunk(kinds["payments"], [row.pk for row in rows], SideConnection(""), None)
    assert (done.posted, done.last_id, Payment.objects.count()) == (1, rows[0].pk, 1)


def test_a_kind_that_would_post_nothing_is_refused():
    class Idle(Kind):
        name, model = "idle", StagedPayment

        async def post(self, row):
            pass

    with pytest.raises(ImproperlyConfigured, match="would post nothing"):
        register(Idle)


def test_a_set_that_raises_is_halved_until_the_bad_row_stands_alone(vendor):
    rows = staged(*(invoice(str(n), currency="" if n == 30 else "EUR") for n in range(50)))
    assert post_rows("vendor-invoices")["errors"] == {"UNEXPECTED_ERROR": 1}
    assert (codes(rows[30]), VendorTransaction.objects.count()) == (["UNEXPECTED_ERROR"], 49)


@pytest.mark.parametrize(
    ("options", "captions"),
    [
        (["--threads", 3], ["thread 1 of 3", "thread 2 of 3", "thread 3 of 3"]),
        (["--threads", 2, "--strategy", "bundling"], ["bundle 1 of 2", "bundle 2 of 2"]),
        (["--strategy", "bundling", "--bundle-size", 2], [f"bundle {n} of 3" for n in (1, 2, 3)]),
        (["--strategy", "individual"], [f"row {n} of 5" for n in range(1, 6)]),
    ],
)
def test_each_strategy_posts_every_row_and_the_job_shows_its_counts(options, captions):
    payments("a", "b", "unknown", "c", "d")
    job = BatchJob.objects.get(pk=command("staging_post", "payments", *options, "--json")["job"])
    run = run_job(job)
    assert list(statuses(job)) == ["Coordinator", *captions]
    assert (run.status, run.counts["rows"], run.counts["posted"], run.counts["in error"]) == ("ended", 5, 4, 1)


@pytest.mark.parametrize("arguments", [["payments", "--threads", 0], ["payments", "--threads", 17], ["parrots"]])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(CommandError):
        command("staging_post", *arguments)
    assert not BatchJob.objects.exists()


def test_with_no_rows_the_coordinator_says_so_and_ends():
    assert run_job(start_posting(kinds["payments"], by=PROGRAM)).tasks.count() == 1
    assert "no staged payments to post" in LogLine.objects.get().text


def test_past_its_error_limit_a_job_fails_and_resuming_it_snapshots_again():
    payments(*["unknown"] * 3, *["good"] * 100)
    job = start_posting(kinds["payments"], threads=2, error_limit=2, by=PROGRAM)
    assert run_job(job).status == "error"
    left = StagedPayment.objects.filter(status="to_be_processed").count()
    assert left > 0
    assert not StagedPayment.objects.filter(status="in_processing").exists()
    payments("late")
    control_job("resume", job.pk)
    run = run_job(job)
    assert (run.status, run.counts["rows"], run.counts["posted"], Payment.objects.count()) == ("ended", 104, 101, 101)


@pytest.mark.slow
def test_wait_runs_a_server_if_none_is_up_and_exits_0_with_rows_in_error(transactional_db, vendor):
    staged(*(invoice(str(n), "V9" if n % 100 == 0 else "V1") for n in range(3000)))
    done = manage("staging_post", "vendor-invoices", "--threads", 2, "--wait", "--json")
    assert (done.returncode, json.loads(done.stdout)["counts"]["posted"]) == (0, 2970)
    assert command("staging_report", "vendor-invoices", "--json")["posted"] == {"EUR": "29700.00"}
    assert "All guarantees hold" in command("batch_verify")


def test_between_chunks_a_worker_gives_way_to_a_higher_priority(worker, monkeypatch):
    payments(*["good"] * 200)
    posting, post = start_posting(kinds["payments"], threads=1, by=PROGRAM), kinds["payments"].code.post

    def post_and_meet_urgent_work(row):
        if not Payment.objects.exists():
            in_thread(job_of, "shop.mark", priority="critical").result()
            in_thread(start_due_jobs, worker.server.pk).result()
            in_thread(TaskRun.objects.filter(status="ready").update, ready_at=Now() - timedelta(seconds=1)).result()
        post(row)

    monkeypatch.setattr(kinds["payments"].code, "post", post_and_meet_urgent_work)
    worker.drain()
    assert ("handed_back" in outcomes(posting), marks()) == (True, ["done"])
    assert (TaskRun.objects.get(caption="thread 1 of 1").failures, Payment.objects.count()) == (0, 200)


def test_rows_that_arrive_after_the_snapshot_wait_for_the_next_run(monkeypatch):
    payments("first")
    monkeypatch.setattr(kinds["payments"].code, "post", lambda row: payments("late"))
    assert post_rows("payments")["status"]["to_be_processed"] == 1


def test_a_run_that_fails_strands_no_row():
    payments(*["unknown"] * 100)
    assert run_job(start_posting(kinds["payments"], threads=2, error_limit=0, by=PROGRAM)).status == "error"
    assert set(StagedPayment.objects.values_list("status", flat=True)) == {"error", "to_be_processed"}


def test_each_posting_task_of_a_job_has_an_error_count_of_its_own(vendor):
    payments("unknown")
    staged(invoice())
    header = BatchHeader("Two kinds")
    for kind in ("payments", "vendor-invoices"):
        header.add_task("staging.post", params={"kind": kind, "threads": 1, "error_limit": 0}, caption=kind)
    run = run_job(header.save())
    assert ([task.parent.caption for task in run.failures()], VendorTransaction.objects.count()) == (["payments"], 1)


def test_a_posting_tasks_retries_reach_its_workers(monkeypatch):
    payments("a")
    troubles = [RuntimeError("Only once")]

    def post_chunk(*arguments):
        if troubles:
            raise troubles.pop()
        return chunk.post_chunk(*arguments)

    monkeypatch.setattr(pickers, "post_chunk", post_chunk)
    job = job_of("staging.post", {"kind": "payments", "threads": 1}, options={"retries": 1})
    assert (run_job(job).status, outcomes(job), Payment.objects.count()) == ("ended", ["ended", "error", "ended"], 1)
