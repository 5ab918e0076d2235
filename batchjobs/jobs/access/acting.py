"""For whom a run works, and on which companies."""

from django.core.exceptions import ValidationError

from batchjobs.engine.attempts.running import RunningTask
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor, id_of, name_of, user_of, user_with_id
from batchjobs.models import SPANNED, RunRequest

# Over the second connection, since the reason of a task that rolls back may quote the data too.
_MARK = f"""
INSERT INTO batchjobs_jobevent (job_id, action, actor, detail)
SELECT :job::bigint, '{SPANNED}', '', 'It has worked on the data of every company.'
WHERE NOT EXISTS (SELECT FROM batchjobs_jobevent WHERE job_id = :job AND action = '{SPANNED}')
"""


def actor_of(ctx: RunningTask) -> Actor:
    """Whoever requested the run, or else its run-by user, or else whoever last defined its job."""
    authors = ctx.job.events.filter(action__in=["created", "changed"]).exclude(actor="")
    by = _requester_of(ctx) or ctx.run_by
    if by is None and (author := authors.first()):
        by = user_with_id(author.actor_id) or author.actor
    actor = Actor(name_of(by) or f"job {ctx.job_id}", user=user_of(by))
    actor.companies = scopes.limit_of(ctx.job.companies)
    actor.behind = {id_of(ctx.run_by), *authors.values_list("actor_id", flat=True)} - {""}
    return actor


def companies_to_work_on(ctx: RunningTask) -> scopes.Companies:
    """For a task whose data has companies. A job with none works on them all, and is closed to others from then on."""
    if not ctx.job.companies:
        if not scopes.sees_all(_requester_of(ctx)):
            raise ValidationError("This job works on every company, so only someone who sees them all may request it.")
        ctx.side.execute(_MARK, job=ctx.job_id)
    return scopes.limit_of(ctx.job.companies)


def _requester_of(ctx: RunningTask) -> object:
    request = RunRequest.objects.select_related("requested_by", "client").filter(run_id=ctx.run_id).first()
    return request and (request.requested_by or (request.client and request.client.actor))
