import os
import signal
from collections import Counter
from itertools import groupby

from django.db import transaction

from batchjobs import db, operations
from batchjobs.engine.schedule import start_due_jobs
from batchjobs.engine.servers import register
from batchjobs.models import TaskRun
from batchjobs.verify import broken_guarantees
from staging.kinds import kinds
from staging.models import ChunkInFlight, ErrorEntry
from staging.operations.rows import start_posting
from staging.posting.backlog import take_turns
from tests.builders import codes, job_of, marks, staged
from tests.faults.helpers import attempts, outcomes, reach
from tests.faults.models import StagedScript
from tests.processes import finished, until
from tests.shop.models import StagedPayment, StagedReading


def scripts(*steps):
    return staged(*(StagedScript(steps=text) for text in steps))


def wait_at(gate):
    return f"touch {gate}.in\nawait {gate}"


def post(kind="scripts", **params):
    return start_posting(kinds[kind], **params)


def assert_posted_once(rows):
    assert Counter(marks()) == Counter(str(row.pk) for row in rows)
    assert broken_guarantees() == []


def test_a_worker_killed_in_the_middle_of_posting_loses_and_doubles_nothing(servers, tmp_path):
    rows = scripts(*[""] * 100, wait_at(gate := tmp_path / "gate"), *[""] * 100)
    servers.start()
    job = post(threads=1)
    reach(gate)
    os.kill(attempts(job).last().pid, signal.SIGKILL)
    reach(gate)
    gate.touch()
    assert finished(job).last_run.counts["posted"] == 201
    assert "crashed" in outcomes(job)
    assert_posted_once(rows)


def test_two_racing_coordinators_post_every_row_once(servers):
    rows = scripts(*[""] * 500)
    jobs = [post(threads=2), post(threads=2)]
    with transaction.atomic():
        take_turns(kinds["scripts"])
        for _ in jobs:
            servers.spawn("batch_server", "--threads", 1)
        until(lambda: db.fetch("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted") == [(2,)])
    assert sorted(finished(job).last_run.counts.get("posted", 0) for job in jobs) == [0, 500]
    assert_posted_once(rows)


def test_a_row_that_kills_its_worker_is_in_error_and_the_rest_are_posted(servers):
    rows = scripts(*[""] * 20, "die", *[""] * 20)
    servers.start()
    assert finished(post(threads=2)).status == "ended"
    assert codes(rows.pop(20)) == ["WORKER_CRASHED"]
    assert_posted_once(rows)


def test_canceled_and_aborted_runs_strand_no_row_and_count_right_when_resumed(servers, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    rows = scripts(wait_at(first), *[""] * 99, wait_at(second), "")
    servers.start()
    job = post(threads=1)
    reach(first)
    operations.cancel(job.pk)
    operations.abort(attempts(job).last().task_id)
    assert finished(job).status == "canceled"
    assert Counter(StagedScript.objects.values_list("status", flat=True)) == {"to_be_processed": 102}
    first.touch()
    operations.resume(job.pk)
    reach(second)
    operations.abort(attempts(job).last().task_id)
    finished(job)
    statuses = list(StagedScript.objects.order_by("pk").values_list("status", flat=True))
    assert [status for status, _ in groupby(statuses)] == ["processed", "to_be_processed"]
    second.touch()
    operations.resume(job.pk)
    run = finished(job).last_run
    assert (run.status, run.counts["rows"], run.counts["posted"]) == ("ended", 102, 102)
    assert not ChunkInFlight.objects.exists()
    assert_posted_once(rows)


def test_a_run_that_fails_strands_no_row(servers):
    staged(*(StagedPayment(payee="unknown", amount=1) for _ in range(300)))
    servers.start()
    assert finished(post("payments", threads=2, error_limit=0)).status == "error"
    assert set(StagedPayment.objects.values_list("status", flat=True)) == {"error", "to_be_processed"}


def test_deadlocks_and_lock_timeouts_are_retried_and_never_logged(servers, database, tmp_path):
    servers.start()
    a, b = tmp_path / "a", tmp_path / "b"
    rows = scripts(f"lock 1\ntouch {a}\nawait {b}\nlock 2", f"lock 2\ntouch {b}\nawait {a}\nlock 1")
    job = finished(post(strategy="individual"))
    assert attempts(job).filter(outcome="contended", message__contains="deadlock").exists()
    rows += scripts("impatient\nlock 3")
    with database.connect("batchjobs") as rival:
        rival.execute("SELECT pg_advisory_lock(3)")
        job = post(threads=1)
        until(attempts(job).filter(outcome="contended", message__contains="lock timeout").exists)
    assert finished(job).status == "ended"
    assert not ErrorEntry.objects.exists()
    assert_posted_once(rows)


def test_a_run_that_waits_in_a_lane_gives_its_thread_to_the_run_ahead(servers):
    server, jobs = register("setup", 1, []), []
    for value in (1, 2):
        (row,) = staged(StagedReading(meter="m", value=value))
        share = {"first_id": row.pk, "last_id": row.pk, "rows": 1, "threads": 1}
        jobs.append(job_of("staging.post_rows", {"kind": "readings", "error_limit": None, **share}))
        start_due_jobs(server.pk)
        StagedReading.objects.filter(pk=row.pk).update(status="in_processing", run_id=jobs[-1].runs.get().pk)
    TaskRun.objects.filter(run__job=jobs[0]).update(ready_at=db.now())  # as after a crash: now last in the queue
    servers.start(threads=1)
    assert [finished(job, 15).status for job in jobs] == ["ended", "ended"]
    assert marks() == ["m=1", "m=2"]
