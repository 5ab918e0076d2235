"""Posting on a real server, through kills, races, aborts and lock trouble."""

import os
import signal
from itertools import groupby

import pytest

from batchjobs.api import control_job
from batchjobs.jobs.controlling import controls
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from staging.models import ChunkInFlight
from tests.builders import codes, job_of, marks
from tests.faults.models import StagedScript
from tests.faults.scripts import assert_posted_once, post, scripts
from tests.gates import attempts, outcomes
from tests.processes import finished, until, until_blocked

pytestmark = pytest.mark.usefixtures("shared_server")


@pytest.mark.kill
def test_a_worker_killed_in_the_middle_of_posting_loses_and_doubles_nothing(gate):
    rows = scripts(*[""] * 100, (held := gate()).steps, *[""] * 100)
    job = post(threads=1)
    held.wait()
    os.kill(attempts(job).last().pid, signal.SIGKILL)
    held.wait()
    held.open()
    assert finished(job).last_run.counts["posted"] == 201
    assert "crashed" in outcomes(job)
    assert_posted_once(rows)


def test_two_racing_coordinators_post_every_row_once(rival):
    rows = scripts(*[""] * 500)
    with rival.transaction():
        rival.execute("SELECT pg_advisory_xact_lock(%s)", [db.lock_key("staging rows", "scripts")])
        jobs = [post(threads=2), post(threads=2)]
        until_blocked(2)
    assert sorted(finished(job).last_run.counts.get("posted", 0) for job in jobs) == [0, 500]
    assert_posted_once(rows)


def test_a_row_that_one_worker_is_posting_is_passed_by_the_others(gate):
    rows = scripts((held := gate()).steps, *[""] * 99)
    job = post(threads=3)
    held.wait()
    until(lambda: str(rows[-1].pk) in marks())
    assert not held.reached()
    held.open()
    finished(job)
    assert_posted_once(rows)


@pytest.mark.kill
def test_a_row_that_kills_its_worker_is_in_error_and_the_rest_are_posted():
    rows = scripts(*[""] * 20, "die", *[""] * 20)
    assert finished(post(threads=2)).status == "ended"
    assert codes(rows.pop(20)) == ["WORKER_CRASHED"]
    assert_posted_once(rows)


def test_a_canceled_and_aborted_run_gives_back_its_rows(gate):
    scripts((held := gate()).steps, "")
    job = post(threads=1)
    held.wait()
    controls.cancel(job.pk, by=PROGRAM)
    controls.abort(attempts(job).last().task_id, by=PROGRAM)
    assert finished(job).status == "canceled"
    assert list(StagedScript.objects.values_list("status", flat=True)) == ["to_be_processed"] * 2


def test_an_aborted_run_keeps_its_chunks_and_counts_right_when_resumed(gate):
    rows = scripts(*[""] * 100, (held := gate()).steps, "")
    job = post(threads=1)
    held.wait()
    controls.abort(attempts(job).last().task_id, by=PROGRAM)
    finished(job)
    statuses = list(StagedScript.objects.order_by("pk").values_list("status", flat=True))
    assert [status for status, _ in groupby(statuses)] == ["processed", "to_be_processed"]
    held.open()
    control_job("resume", job.pk)
    run = finished(job).last_run
    assert (run.status, run.counts["rows"], run.counts["posted"]) == ("ended", 102, 102)
    assert not ChunkInFlight.objects.exists()
    assert_posted_once(rows)


def test_a_posting_tasks_timeout_stops_its_workers_and_strands_no_row(gate):
    scripts(gate().steps)
    job = finished(job_of("staging.post", {"kind": "scripts", "threads": 1}, options={"timeout": 1}))
    assert (job.status, outcomes(job)) == ("error", ["ended", "timed_out"])
    assert StagedScript.objects.get().status == "to_be_processed"


def test_a_deadlock_is_retried_and_never_logged(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    rows = scripts(f"lock 1\ntouch {a}\nawait {b}\nlock 2", f"lock 2\ntouch {b}\nawait {a}\nlock 1")
    job = finished(post(strategy="individual"))
    assert attempts(job).filter(outcome="contended", message__contains="deadlock").exists()
    assert_posted_once(rows)


def test_a_lock_timeout_is_retried_and_never_logged(rival):
    rows = scripts("impatient\nlock 3")
    with rival.transaction():
        rival.execute("SELECT pg_advisory_xact_lock(3)")
        job = post(threads=1)
        until(attempts(job).filter(outcome="contended", message__contains="lock timeout").exists)
    assert finished(job).status == "ended"
    assert_posted_once(rows)


def test_a_lost_connection_is_retried_and_never_logged(gate):
    rows = scripts(f"{(held := gate()).steps}\nlock 4")
    job = post(threads=1)
    held.wait()
    db.fetch(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = :token",
        token=ChunkInFlight.objects.get().worker,
    )
    held.open()
    assert outcomes(finished(job)) == ["ended", "contended", "ended"]
    assert_posted_once(rows)
