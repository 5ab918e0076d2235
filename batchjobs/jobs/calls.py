"""Jobs that call jobs: a task that requests a run, waits for it without a thread, and takes its outcome.

Batch servers look every second for calls to settle. So the end of one run never needs the lock of another job.
"""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from batchjobs.engine.attempts import outputs
from batchjobs.engine.attempts.running import HandBack, Park, RunningTask
from batchjobs.engine.lifecycle.cancel import cancel_run
from batchjobs.jobs import names
from batchjobs.jobs.access.acting import actor_for
from batchjobs.jobs.controlling import repairs
from batchjobs.jobs.controlling.requests import run_job_now
from batchjobs.kit import db
from batchjobs.kit.results import as_json
from batchjobs.models import ACTIVE, BatchJob, Run, RunRequest, Status, TaskRun, title_among
from batchjobs.scheduling import requests, timetable
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks.context import Canceled

# Lists the awaited requests that need something done, and says of each whether its caller has given up. The others
# listed are over, and their callers wait to be woken.
_TO_SETTLE = """
SELECT q.id, t.id IS NULL OR t.family_status <> '' OR t.replaced
FROM batchjobs_runrequest q
    LEFT JOIN LATERAL (SELECT * FROM batchjobs_taskrun WHERE id = q.caller_id OFFSET 0 /* do not flatten */) t ON true
WHERE q.is_awaited AND (t.id IS NULL OR t.family_status <> '' OR t.replaced OR (
    t.status = 'waiting' AND t.is_parked AND NOT q.is_pending
    AND (SELECT status IN ('ready', 'executing', 'canceling') FROM batchjobs_run WHERE id = q.run_id) IS NOT TRUE))
"""


def call(ctx: RunningTask, job: str, params: dict[str, Any]) -> Any:
    """Requests a run of another job, and waits for it."""
    called, state = names.find(job), ctx.state or {}
    request = RunRequest.objects.filter(pk=state.get("request", 0), job=called).first()
    run = Run.objects.filter(pk=request.run_id or 0).first() if request else None
    if run and run.status == Status.ENDED:
        results = list(run.tasks.filter(replaced=False).order_by("pk").values_list("caption", "result"))
        # Results that are too large fail here, where they would otherwise be dropped with only a line in the log.
        as_json(results, outputs.MOST_BYTES)
        return results
    is_over = not (request and (request.is_pending or (run and run.status in ACTIVE)))
    # This changes when someone resumes the caller's run, or the task is retried. The called run is then resumed too.
    occasion = list(TaskRun.objects.values_list("run__resumes", "failures").get(pk=ctx.claim.id))
    if request and is_over and occasion == state["occasion"]:
        raise _outcome_of(run, title_among(called, ctx.job.companies))
    if request and is_over and not run and request.final_status == Status.ENDED:
        return None
    if is_over and run and run.job.status in ACTIVE:
        raise HandBack(f"It waits to resume run {run.pk}, until that job's present run is over.", delay=5)
    _refuse_deadlock(ctx, called)
    state = {"occasion": occasion}
    with ctx.checkpoint(state):
        if is_over and run:
            repairs.resume(run.pk, by=actor_for())
        state["request"] = request.pk if request and (run or not is_over) else run_job_now(called, params)
        RunRequest.objects.filter(pk=state["request"]).update(caller_id=ctx.claim.id, is_awaited=True)
    raise Park(f"It waits for its run of {title_among(called, ctx.job.companies)}.")


def caller_of(run_id: int) -> Run | None:
    callers = RunRequest.objects.filter(run_id=run_id).values("caller_id")
    return Run.objects.filter(pk__in=TaskRun.objects.filter(pk__in=callers).values("run")).select_related("job").first()


def settle_calls() -> None:
    """Wake the tasks whose called runs are over, and cancel the runs whose callers have been canceled or skipped."""
    if not db.any_row(RunRequest, "is_awaited"):
        return
    for request_id, _ in db.query(_TO_SETTLE):
        with transaction.atomic():
            request = (
                RunRequest.objects.filter(pk=request_id, is_awaited=True).select_for_update(skip_locked=True).first()
            )
            job = request and BatchJob.locked_if_free(request.job_id)
            # It is looked at again under the locks, since either run may have been resumed meanwhile.
            if request and job and (is_abandoned := dict(db.query(_TO_SETTLE)).get(request_id)) is not None:
                _settle(request, job, is_abandoned=is_abandoned)


def _settle(request: RunRequest, job: BatchJob, *, is_abandoned: bool) -> None:
    if not is_abandoned:
        parked = TaskRun.objects.filter(pk=request.caller_id or 0, status=Status.WAITING, is_parked=True)
        parked.update(status=Status.READY, is_parked=False, ready_at=db.now(), start_by=None)
        wake(Topic.TASKS)
    elif requests.withdraw(job.requests.filter(pk=request.pk)):
        timetable.reschedule(job)
    elif request.run_id and job.last_run_id == request.run_id and job.status in (Status.READY, Status.EXECUTING):
        job.record("cancel", by=actor_for(), run_id=request.run_id, detail="The task that called it has stopped.")
        cancel_run(job, request.run_id)
    job.requests.filter(pk=request.pk).update(is_awaited=False)


def _outcome_of(run: Run | None, title: str) -> Exception:
    if run is None or run.status == Status.CANCELED:
        return Canceled(f"Its run of {title} was canceled.")
    reasons = " ".join(f"{task}: {task.reason}" for task in run.reasons_for_error())
    return ValidationError(f"Run {run.pk} of {title} has failed. {reasons}")


def _refuse_deadlock(ctx: RunningTask, called: BatchJob) -> None:
    """A run-time call can form a circle that no definition shows."""
    path, run = [called.name], Run.objects.filter(pk=ctx.run_id).select_related("job").first()
    while run:
        path.insert(0, run.job.name or f"job {run.job_id}")
        if run.job_id == called.pk:
            raise ValidationError(f"The jobs would call one another in a circle: {' → '.join(path)}")
        if run.serial_key and run.serial_key == called.serial_key:
            raise ValidationError(f"{called.name} could never start, because {path[0]} holds its serial key.")
        run = caller_of(run.pk)
