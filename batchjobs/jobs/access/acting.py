"""For whom a run works, and on which companies."""

from django.core.exceptions import ValidationError

from batchjobs.engine.attempts.running import RunningTask
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor, id_of, name_of, user_of, user_with_id
from batchjobs.models import RunRequest

# Records once in a job's history that the job has worked on every company's data ('spanned' is `models.SPANNED`). It is
# sent over the second connection so that it survives a rollback, because a failed task's reason may quote that data
# too.
_RECORD_SPANNED = """
INSERT INTO batchjobs_jobevent (job_id, action, actor, detail)
SELECT :job_id::bigint, 'spanned', '', 'It has worked on the data of every company.'
WHERE NOT EXISTS (SELECT FROM batchjobs_jobevent WHERE job_id = :job_id AND action = 'spanned')
"""


def actor_of(ctx: RunningTask) -> Actor:
    """Return the run's actor: whoever requested it, or else its run-by user, or else the job's latest author."""
    authors = ctx.job.events.filter(action__in=["created", "changed"]).exclude(actor="")
    by = _requester_of(ctx) or ctx.run_by
    if by is None and (author := authors.first()):
        by = user_with_id(author.actor_id) or author.actor
    actor = Actor(name_of(by) or f"job {ctx.job_id}", user=user_of(by))
    actor.companies = scopes.limit_of(ctx.job.companies)
    actor.behind = {id_of(ctx.run_by), *authors.values_list("actor_id", flat=True)} - {""}
    return actor


def companies_to_work_on(ctx: RunningTask) -> scopes.Companies:
    """Return the companies whose data the task may work on.

    A job with no company works on the data of every company. That is recorded, and from then on the job is hidden from
    users who are limited to some companies.
    """
    if not ctx.job.companies:
        if not scopes.sees_all(_requester_of(ctx)):
            raise ValidationError("This job works on every company, so only someone who sees them all may request it.")
        ctx.side.execute(_RECORD_SPANNED, job_id=ctx.job_id)
    return scopes.limit_of(ctx.job.companies)


def _requester_of(ctx: RunningTask) -> object:
    request = RunRequest.objects.select_related("requested_by", "client").filter(run_id=ctx.run_id).first()
    return request and (request.requested_by or (request.client and request.client.actor))
