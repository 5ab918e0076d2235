"""For whom a run works, and on which companies."""

from batchjobs import logs
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor, name_of
from batchjobs.models import SPANNED, BatchJob, Run, RunRequest


def actor_of(run_id: int) -> Actor:
    """Whoever requested the run, or else its run-by user, or else whoever made its job."""
    run = Run.objects.select_related("job", "run_by").get(pk=run_id)
    request = RunRequest.objects.select_related("requested_by", "client").filter(run_id=run_id).first()
    user = (request and request.requested_by) or run.run_by
    client = request and request.client and request.client.actor
    maker = run.job.events.filter(action="created").values_list("actor", flat=True)
    name = name_of(user or client or maker.first()) or f"job {run.job_id}"
    return Actor(name, user=user, companies=scopes.limit_of(run.job.companies))


def current_run() -> Run | None:
    """For code that a task may call without its `ctx`."""
    task_id = logs.current_task_id()
    return Run.objects.select_related("job").filter(tasks=task_id).first() if task_id else None


def companies_to_work_on(job: BatchJob) -> scopes.Companies:
    """For a task whose data has companies. A job with none works on them all, and is closed to others from then on."""
    if not (job.companies or job.events.filter(action=SPANNED).exists()):
        job.record(SPANNED, detail="It has worked on the data of every company.")
    return scopes.limit_of(job.companies)
