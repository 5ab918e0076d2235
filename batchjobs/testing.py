"""Run tasks and jobs in the test's own process and transaction, by the engine that batch servers use."""

import os
from collections.abc import Mapping
from typing import Any

from django.db import connection, transaction

from batchjobs import db, operations
from batchjobs.engine import deliver, schedule
from batchjobs.engine.claim import Claim, Claimer
from batchjobs.engine.execute import NotCompleted, execute
from batchjobs.engine.side import SideConnection
from batchjobs.header import BatchHeader
from batchjobs.models import BatchJob, Run, TaskRun
from batchjobs.registry import RegisteredTask
from batchjobs.states import ACTIVE, Status

__all__ = ["run_job", "run_task"]


class _DeferredSide(SideConnection):
    """A second connection could not see the test's rows. Logs are written after the task, past its rollback."""

    def __init__(self) -> None:
        super().__init__("")
        self.writes: list[tuple[str, db.Params]] = []

    def execute(self, sql: str, params: db.Params) -> list[Any]:
        self.writes.append((sql, params))
        return []


class _InProcess:
    def __init__(self) -> None:
        self.side: SideConnection = _DeferredSide()

    def is_stopping(self) -> bool:
        return False

    def give_way(self, claim: Claim) -> None:
        """There is no other work to give way to."""

    def claim_sibling(self, finished: Claim) -> None:
        return None

    def claim_next(self) -> None:
        return None


def run_job(job: BatchJob | int) -> Run:
    """Run the job now, to its end. Start times, back-off, groups and timeouts play no part."""
    return _run(job if isinstance(job, int) else job.pk)[0]


def run_task(task: RegisteredTask | str, *, params: Mapping[str, Any] | None = None, run_by: Any = None) -> Run:
    """Run one task and the run-time tasks that it adds. If the run fails, raise what the task raised."""
    header = BatchHeader("Test", run_by=run_by)
    header.add_task(task, params=params)
    run, error = _run(header.save().pk)
    if error and run.status == Status.ERROR:
        raise error
    return run


def _start(job: BatchJob, *, run_now: bool) -> None:
    earlier_run = job.last_run_id
    with transaction.atomic():
        if run_now:
            operations.run(job.pk)
        schedule.start(job.pk, max(filter(None, [db.now(), job.due_at])), recurs=hasattr(job, "recurrence"))
    job.refresh_from_db()
    if job.last_run_id == earlier_run and not run_now and not job.problem:  # its occurrence was skipped as missed
        _start(job, run_now=True)


def _run(job_id: int) -> tuple[Run, BaseException | None]:
    job = BatchJob.objects.get(pk=job_id)
    if job.status not in ACTIVE:
        _start(job, run_now=job.due_at is None or bool(job.active_period_id))
    if job.status not in (*ACTIVE, Status.ENDED) or job.last_run is None:
        raise AssertionError(f"“{job}” did not start. {job.problem or 'Is its serial key in use?'}")
    host, claimer, last_error = _InProcess(), Claimer(0, "test", 0, os.getpid()), None
    ready = TaskRun.objects.filter(run=job.last_run, status=Status.READY).order_by("ready_at", "id")
    while task_id := ready.values_list("pk", flat=True).first():
        with transaction.atomic():
            claim = claimer.claim_task(task_id)
        try:
            if claim:
                execute(claim, host)
        except NotCompleted as failure:
            last_error = failure.__cause__
            if isinstance(last_error, KeyboardInterrupt):
                raise last_error from None
        assert isinstance(host.side, _DeferredSide)
        while host.side.writes:
            db.query(*host.side.writes.pop(0))
    deliver.send_signals()
    deliver.send_mail()
    if connection.in_atomic_block:
        db.plan_as_usual()
    return Run.objects.get(pk=job.last_run.pk), last_error
