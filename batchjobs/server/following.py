"""`--wait`: following a job to its end."""

import time
from contextlib import ExitStack

from django.core.exceptions import ValidationError
from django.core.management.base import CommandError
from django.db.models import Q

from batchjobs.jobs import sign_offs
from batchjobs.jobs.watching.status import progress_of
from batchjobs.jobs.watching.waiting import is_served, why_job_waits
from batchjobs.models import ACTIVE, FINISHED, BatchJob, Run, RunRequest, Status
from batchjobs.server.companion import companion_server
from batchjobs.server.connections import refuse_transaction_pooling


def wait_for(job_id: int, threads: int, *, request_id: int | None = None) -> BatchJob:
    """Shows progress on standard error, and runs a batch server whenever none takes the job's group."""
    from rich.console import Console  # slow to import, and most processes never wait
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    if not is_served(BatchJob.objects.get(pk=job_id).group.name):
        _refuse_a_pooler(job_id)
    console = Console(stderr=True, markup=False)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with ExitStack() as stack, Progress(*columns, console=console, refresh_per_second=4) as bar:
        line, server, next_look, said = bar.add_task("Starting", total=None), None, 0.0, ""
        while True:
            job = BatchJob.objects.select_related("group", "last_run").get(pk=job_id)
            run, is_over = _run_of(request_id) if request_id else (job.last_run, job.status in FINISHED)
            # Nothing will start until a person has seen to the failure, so a script is not kept waiting for that.
            is_over |= bool(request_id) and not run and job.is_held_by_failure and _is_held_back(job, request_id)
            if is_over or time.monotonic() >= next_look:
                next_look = time.monotonic() + 0.5
                if run:
                    done, total, _ = progress_of(run)
                    bar.update(line, description=job.caption, completed=done, total=total)
                if is_over:
                    return job
                if server is None and not is_served(job.group.name):
                    server = stack.enter_context(companion_server(threads, "--verbosity=0"))
                elif server is not None and server.poll() is not None:
                    raise CommandError(f"The batch server stopped. Job {job_id} goes on when another is started.")
                is_held_up = (
                    job.group.paused or job.status == Status.WITHHOLD or sign_offs.waiting().filter(run__job=job)
                )
                if is_held_up and said != (why := why_job_waits(job)):
                    console.print(said := why)
            time.sleep(0.05)


def _is_held_back(job: BatchJob, request_id: int | None) -> bool:
    may_start = RunRequest.objects.filter(Q(is_dated=True, date__lte=job.failed_date) | Q(is_pending=False))
    return job.status not in ACTIVE and not job.due_at and not may_start.filter(pk=request_id or 0).exists()


def _run_of(request_id: int) -> tuple[Run | None, bool]:
    """Return the request's run, if it has one, and whether the request has come to its end."""
    request = RunRequest.objects.get(pk=request_id)
    run = Run.objects.filter(pk=request.run_id or 0).first()
    if run is None:
        return None, bool(request.final_status)
    return run, run.status in FINISHED


def _refuse_a_pooler(job_id: int) -> None:
    try:
        refuse_transaction_pooling()
    except ValidationError as refusal:
        raise CommandError(f"Job {job_id} is saved, and waits for a batch server. {refusal.message}") from None
