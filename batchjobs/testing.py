"""Run tasks and jobs in the test's own process and transaction, by the engine that batch servers use."""

import os
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from batchjobs.alerts import delivery
from batchjobs.engine.claim import Claim, Claimer
from batchjobs.engine.execute import NotCompleted, execute
from batchjobs.engine.side import SideConnection
from batchjobs.engine.start import start_job
from batchjobs.jobs import controls
from batchjobs.jobs.header import BatchHeader
from batchjobs.kit import db
from batchjobs.models import ACTIVE, BatchJob, Run, Status, TaskRun
from batchjobs.tasks.registry import RegisteredTask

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
    def __init__(self, side: SideConnection) -> None:
        self.side = side

    def is_stopping(self) -> bool:
        return False

    def give_way(self, claim: Claim) -> None:
        """There is no other work to give way to."""

    def claim_sibling(self, finished: Claim) -> None:
        return None

    def claim_next(self) -> None:
        return None

    def is_known_elsewhere(self, claim: Claim) -> bool:
        return False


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
            controls.run(job.pk)
        start_job(job.pk, max(filter(None, [db.now(), job.due_at])), recurs=hasattr(job, "recurrence"))
    job.refresh_from_db()
    if job.last_run_id == earlier_run and not run_now and not job.problem:  # its occurrence was skipped as missed
        _start(job, run_now=True)


def _run(job_id: int) -> tuple[Run, BaseException | None]:
    """Returns the run, and the last error that a task raised."""
    job = BatchJob.objects.get(pk=job_id)
    if job.status not in ACTIVE:
        _start(job, run_now=job.due_at is None or bool(job.active_period_id))
    if job.status not in (*ACTIVE, Status.ENDED) or job.last_run is None:
        raise AssertionError(f"“{job}” did not start. {job.problem or 'Is its serial key in use?'}")
    last_error = None
    ready = TaskRun.objects.filter(run=job.last_run, status=Status.READY).order_by("ready_at", "id")
    while task := ready.first():
        with db.planner_restored():  # the engine takes the test's transaction for its own
            last_error = _attempt(task) or last_error
    delivery.send_signals()
    delivery.send_mail()
    return Run.objects.get(pk=job.last_run.pk), last_error


def _attempt(task: TaskRun) -> BaseException | None:
    side = _DeferredSide()
    with transaction.atomic():
        claim = Claimer(0, "test", 0, os.getpid()).claim_task(task)
    try:
        if claim:
            execute(claim, _InProcess(side))
    except NotCompleted as failure:
        if isinstance(failure.__cause__, KeyboardInterrupt):
            raise failure.__cause__ from None
        return failure.__cause__
    finally:
        for write in side.writes:
            db.query(*write)
    return None
