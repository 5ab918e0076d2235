"""Jobs that call jobs: a task that requests a run, waits for it without a thread, and takes its outcome.

Batch servers look every second for calls to settle. So the end of one run never needs the lock of another job.
"""

from datetime import datetime
from itertools import permutations
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.engine.attempts import outputs
from batchjobs.engine.attempts.running import HandBack, Park, RunningTask
from batchjobs.engine.lifecycle.cancel import cancel_run
from batchjobs.jobs import names
from batchjobs.jobs.access.acting import actor_for
from batchjobs.jobs.controlling import repairs
from batchjobs.jobs.controlling.requests import run_job_now
from batchjobs.kit import db
from batchjobs.kit.results import as_json
from batchjobs.kit.text import duration
from batchjobs.models import ACTIVE, BatchJob, Run, RunRequest, Status, TaskRun, title_among
from batchjobs.scheduling import requests, timetable
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import graph
from batchjobs.tasks.context import Canceled

# Lists the awaited requests that need something done. The second column says whether the caller has given up, and the
# third whether the called run is over. If neither is so, the caller's timeout has passed.
_TO_SETTLE = """
SELECT * FROM (
    SELECT q.id, t.id IS NULL OR t.family_status <> '' OR t.replaced AS is_abandoned,
        NOT q.is_pending AND (SELECT ended_at IS NULL FROM batchjobs_run WHERE id = q.run_id) IS NOT TRUE AS is_over,
        t.status = 'waiting' AND t.is_parked AS is_parked, t.ready_at + t.timeout < statement_timestamp() AS is_late
    FROM batchjobs_runrequest q LEFT JOIN LATERAL (
        SELECT * FROM batchjobs_taskrun WHERE id = q.caller_id OFFSET 0 /* do not flatten */) t ON true
    WHERE q.is_awaited) call
WHERE is_abandoned OR (is_parked AND (is_over OR is_late))
"""


def call(ctx: RunningTask, job: str, params: dict[str, Any]) -> Any:
    """Requests a run of another job, and waits for it."""
    called, state = names.find(job), ctx.state or {}
    title = title_among(called, ctx.job.companies)
    # After a correction of its parameters, the task asks for a new run.
    request = (
        RunRequest.objects.filter(pk=state["request"], job=called).first() if state.get("params") == params else None
    )
    run = _run_for(request) if request else None
    if run and run.status == Status.ENDED:
        return _results_of(run)
    if request and request.final_status == Status.ENDED:
        return None
    is_under_way = bool(request and (request.is_pending or (run and run.status in ACTIVE)))
    # This changes when someone resumes the caller's run, or the task is retried. The called run is then resumed too.
    occasion = list(TaskRun.objects.values_list("run__resumes", "failures").get(pk=ctx.claim.id))
    if request and occasion == state["occasion"]:
        if not is_under_way:
            raise _outcome_of(run, title)
        if ctx.claim.timeout and db.now() > datetime.fromisoformat(state["since"]) + ctx.claim.timeout:
            message = _("Timed out after {duration}, waiting for {job}.")
            raise ValidationError(message.format(duration=duration(ctx.claim.timeout), job=title))
    state = {"occasion": occasion, "params": params, "since": db.now().isoformat()}
    with ctx.checkpoint(state):
        _refuse_deadlock(ctx, called)
        if run and not is_under_way:
            _resume(run)
        state["request"] = request.pk if request and (run or is_under_way) else run_job_now(called, params)
        RunRequest.objects.filter(caller_id=ctx.claim.id).update(caller_id=None, is_awaited=False)
        RunRequest.objects.filter(pk=state["request"]).update(caller_id=ctx.claim.id, is_awaited=True)
    raise Park(_("It waits for its run of {job}.").format(job=title))


def _run_for(request: RunRequest) -> Run | None:
    """Return the request's run or, if that failed and someone has done it again, the run that made it good."""
    run = Run.objects.filter(pk=request.run_id or 0).first()
    if run and run.status == Status.ERROR and not run.needs_someone:
        alike = run.job.runs.filter(pk__gt=run.pk, date=run.date, params=run.params, status=Status.ENDED)
        others = RunRequest.objects.filter(job=run.job_id, caller_id__isnull=False, run_id__gt=run.pk)
        return alike.exclude(pk__in=others.values("run_id")).order_by("pk").first() or run
    return run


def _results_of(run: Run) -> list[tuple[str, Any]]:
    results = list(run.tasks.filter(replaced=False).order_by("pk").values_list("caption", "result"))
    # Results that are too large fail here, where they would otherwise be dropped with only a line in the log.
    as_json(results, outputs.MOST_BYTES)
    return results


def _resume(run: Run) -> None:
    if BatchJob.locked(run.job_id).status in ACTIVE or run.job.runs.get(pk=run.pk).status != run.status:
        reason = _("It waits to resume run {run}, until that job's present run is over.")
        raise HandBack(reason.format(run=run.pk), delay=2)
    repairs.resume(run.pk, by=actor_for())


def caller_of(run_id: int) -> Run | None:
    callers = RunRequest.objects.filter(run_id=run_id).values("caller_id")
    return Run.objects.filter(pk__in=TaskRun.objects.filter(pk__in=callers).values("run")).select_related("job").first()


def settle_calls() -> None:
    """Wake the tasks whose called runs are over, and cancel the runs whose callers have been canceled or skipped."""
    if not db.any_row(RunRequest, "is_awaited"):
        return
    for request_id, *_flags in db.query(_TO_SETTLE):
        with transaction.atomic():
            request = (
                RunRequest.objects.filter(pk=request_id, is_awaited=True).select_for_update(skip_locked=True).first()
            )
            job = request and BatchJob.locked_if_free(request.job_id)
            # It is looked at again under the locks, since either run may have been resumed meanwhile.
            for _id, is_abandoned, is_over, *_rest in (row for row in db.query(_TO_SETTLE) if row[0] == request_id):
                if request and job:
                    _settle(request, job, is_abandoned=is_abandoned, is_over=is_over)


def _settle(request: RunRequest, job: BatchJob, *, is_abandoned: bool, is_over: bool) -> None:
    if not is_abandoned:
        parked = TaskRun.objects.filter(pk=request.caller_id or 0, status=Status.WAITING, is_parked=True)
        parked.update(status=Status.READY, is_parked=False, ready_at=db.now(), start_by=None)
        wake(Topic.TASKS)
    elif requests.withdraw(job.requests.filter(pk=request.pk)):
        timetable.reschedule(job)
    elif request.run_id and job.last_run_id == request.run_id and job.status in (Status.READY, Status.EXECUTING):
        job.record("cancel", by=actor_for(), run_id=request.run_id, detail=_("The task that called it has stopped."))
        cancel_run(job, request.run_id)
    # A caller that has timed out still awaits the request, so that its failure will cancel the run.
    if is_abandoned or is_over:
        job.requests.filter(pk=request.pk).update(is_awaited=False)


def _outcome_of(run: Run | None, title: str) -> Exception:
    if run is None or run.status == Status.CANCELED:
        return Canceled(_("Its run of {job} was canceled.").format(job=title))
    reasons = " ".join(f"{task}: {task.reason}" for task in run.reasons_for_error())
    return ValidationError(_("Run {run} of {job} has failed. {reasons}").format(run=run.pk, job=title, reasons=reasons))


def _refuse_deadlock(ctx: RunningTask, called: BatchJob) -> None:
    """Run-time calls can form a circle that no definition shows, also from both ends at once."""
    db.lock("batchjobs calls")
    awaited = RunRequest.objects.filter(is_awaited=True).exclude(caller_id=ctx.claim.id)
    calls = [(ctx.claim.id, called.pk), *awaited.values_list("caller_id", "job")]
    callers = dict(
        TaskRun.objects.filter(pk__in=[task or 0 for task, _job in calls], family_status="").values_list(
            "pk", "run__job"
        )
    )
    waits = {(callers[task], job_id) for task, job_id in calls if task in callers}
    jobs = BatchJob.objects.in_bulk({job_id for pair in waits for job_id in pair})
    # A job that has not started also waits for any running job that has its serial key.
    unstarted = [job for job in jobs.values() if job.serial_key and job.status not in ACTIVE]
    holders = {job.serial_key: job.pk for job in jobs.values() if job.status in ACTIVE}
    for_keys = {(job.pk, holders[job.serial_key]) for job in unstarted if job.serial_key in holders}
    if circle := graph.find_cycle(sorted(waits | for_keys)):
        path = " → ".join(jobs[pk].name or _("job {number}").format(number=pk) for pk in circle)
        message = (
            _("The jobs would wait for one another in a circle, since one holds the next one's serial key: {path}")
            if for_keys.intersection(permutations(circle, 2))
            else _("The jobs would wait for one another in a circle: {path}")
        )
        raise ValidationError(message.format(path=path))
