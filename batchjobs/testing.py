"""Run tasks and jobs in the test's own process and transaction, by the engine that batch servers use."""

import os
from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from batchjobs.alerts import outbox
from batchjobs.engine.attempts.execute import NotCompleted, execute
from batchjobs.engine.claiming.batch_sizes import BatchSizes
from batchjobs.engine.claiming.claimer import Claim, Claimer
from batchjobs.engine.connections.side import SideConnection
from batchjobs.engine.starting.due_jobs import start_job
from batchjobs.jobs import calls, names, sign_offs
from batchjobs.jobs.controlling.requests import Day, run_job_now
from batchjobs.jobs.defining import sync
from batchjobs.jobs.defining.header import BatchHeader
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import ACTIVE, CALL, BatchJob, Channel, Run, RunRequest, Status, TaskRun
from batchjobs.scheduling import requests, timetable
from batchjobs.tasks.registry import RegisteredTask

__all__ = ["run_job", "run_task", "sign_off", "sync_jobs"]


class _DeferredSide(SideConnection):
    """Stands in for the second connection, which could not see the test's uncommitted rows.

    It collects the writes of logs and progress. They are made after the task, so that they survive its rollback.
    """

    def __init__(self) -> None:
        super().__init__("")
        self.writes: list[tuple[str, dict[str, Any]]] = []

    def execute(self, sql: str, /, **params: Any) -> list[Any]:
        self.writes.append((sql, params))
        return []


class _InProcess:
    is_terminated = False

    def __init__(self, side: SideConnection) -> None:
        self.side, self.sizes = side, BatchSizes()

    def is_stopping(self) -> bool:
        return False

    def give_way(self, claim: Claim) -> None:
        """There is no other work to give way to."""

    def claimer_if_free(self) -> None:
        """The kit claims each task itself."""

    def is_known_elsewhere(self, claim: Claim) -> bool:
        return False


def sync_jobs() -> None:
    """Do what the command `batch_sync` does."""
    sync.sync(by=PROGRAM)


def run_job(job: names.JobRef, *, params: Mapping[str, Any] | None = None, date: Day = None) -> Run:
    """Run the job now, to its end or to a sign-off. Start times, back-off, groups and timeouts play no part.

    If the job has a pending request, the run is for that request. With `params` or `date` a new request is added,
    and any that are pending run first.
    """
    job_id = names.find(job).pk
    request_id = 0 if params is None and date is None else run_job_now(job_id, params, date=date)
    run = _run(job_id)[0]
    while run.status not in ACTIVE and requests.pending(job_id).filter(pk=request_id).exists():
        run = _run(job_id)[0]
    return run


def sign_off(job: names.JobRef, user: Any, *, task: str | None = None, approve: bool = True, comment: str = "") -> Run:
    """Decide the sign-off that the job waits for, and go on with its run."""
    waiting = sign_offs.find(names.find(job), task)
    sign_offs.decide(waiting.pk, user, approve=approve, comment=comment or ("" if approve else "In a test."))
    return _run_ready_tasks(waiting.run_id)[0]


def run_task(
    task: RegisteredTask | str, *, params: Mapping[str, Any] | None = None, run_by: Any = None, date: Day = None
) -> Run:
    """Run one task and the run-time tasks that it adds. If the run fails, raise what the task raised."""
    header = BatchHeader("Test", run_by=run_by)
    header.add_task(task, params=params)
    job = header.save()
    if date:
        run_job_now(job, date=date)
    run, error = _run(job.pk)
    if error and run.status == Status.ERROR:
        raise error
    return run


def _start(job: BatchJob, *, run_now: bool) -> None:
    earlier_run = job.last_run_id
    with transaction.atomic():
        if run_now:
            run_job_now(job)
            timetable.notice_requests()
        start_job(job.pk, max(filter(None, [db.now(), job.due_at])))
    job.refresh_from_db()
    # If no run was opened, the occurrence was skipped as missed, so ask for a run.
    if job.last_run_id == earlier_run and not run_now and not job.problem:
        _start(job, run_now=True)


def _run(job_id: int) -> tuple[Run, BaseException | None]:
    """Returns the run, and the last error that a task raised."""
    # A request is usually noticed when it commits, but a test's transaction never commits.
    timetable.notice_requests()
    job = BatchJob.objects.get(pk=job_id)
    if job.status not in ACTIVE and job.is_held_by_failure and job.due_at is None:
        raise AssertionError(f"“{job}” did not start, because its failed run for {job.failed_date} holds it back.")
    if job.status not in ACTIVE:
        is_held_up = job.active_period_id and not requests.first(job, only_urgent=True)
        _start(job, run_now=job.due_at is None or bool(is_held_up))
    if job.status not in (*ACTIVE, Status.ENDED) or job.last_run is None:
        raise AssertionError(f"“{job}” did not start. {job.problem or 'Is its serial key in use?'}")
    return _run_ready_tasks(job.last_run.pk)


def _run_ready_tasks(run_id: int) -> tuple[Run, BaseException | None]:
    last_error = None
    ready = TaskRun.objects.filter(run=run_id, status=Status.READY).order_by("ready_at", "id")
    while task := ready.first() or _after_called_runs(run_id, ready):
        # The engine changes planner settings for the rest of the transaction, which here is the test's.
        with db.planner_restored():
            last_error = _attempt(task) or last_error
    timetable.notice_requests()
    outbox.send_due([Channel.SIGNAL, Channel.MAIL])
    return Run.objects.get(pk=run_id), last_error


def _after_called_runs(run_id: int, ready: QuerySet[TaskRun]) -> TaskRun | None:
    """Run the jobs that this run has called, and return a task that can then go on."""
    parked = TaskRun.objects.filter(run=run_id, is_parked=True, name=CALL).values("pk")
    for request in (
        RunRequest.objects.filter(is_awaited=True, caller_id__in=parked).select_related("job").order_by("pk")
    ):
        if request.is_pending or request.job.status in ACTIVE:
            _run(request.job_id)
    calls.settle_calls()
    return ready.first()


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
        for sql, params in side.writes:
            db.query(sql, **params)
    return None
