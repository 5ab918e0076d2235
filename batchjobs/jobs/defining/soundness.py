"""Whether the present code could run the stored jobs."""

from collections.abc import Iterator

from django.contrib.postgres.aggregates import ArrayAgg
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.jobs import names
from batchjobs.kit import db
from batchjobs.kit.refusals import message_of
from batchjobs.models import CALL, FINISHED, BatchJob, BatchTask, Origin
from batchjobs.tasks import graph, named, registry

# At most this many different pairs of a stored task and its parameters are checked.
MOST_CHECKED = 1000


def broken_jobs() -> Iterator[str]:
    """Describe the jobs that are still to run, but whose tasks or parameters the present code does not accept."""
    ahead = BatchTask.objects.exclude(job__status__in=FINISHED, job__on_request=False)
    ahead = ahead.exclude(job__origin=Origin.RETIRED)
    for name, params, jobs in (
        ahead.values_list("name", "params")
        .annotate(jobs=ArrayAgg("job_id", distinct=True))
        .order_by("name")[:MOST_CHECKED]
    ):
        try:
            with transaction.atomic():
                registry.lookup(name).store(params)
        except ValidationError as refusal:
            captions = BatchJob.objects.filter(pk__in=jobs[:5]).values_list("caption", "pk")
            titles = ", ".join(f"“{caption}” (job {pk})" for caption, pk in captions)
            how_many = "1 stored job" if len(jobs) == 1 else f"{len(jobs):,} stored jobs"
            yield f"{how_many} would fail at the task {name}: {titles}. {message_of(refusal)}"


def check_calls(job: BatchJob) -> None:
    """Refuse a job that calls one which does not exist, gives it wrong parameters, or is called by it in turn."""
    for call in job.tasks.filter(name=CALL).values_list("params", flat=True):
        named.store_params(names.find(call["job"]).name, call["params"])
    # Without this lock, two transactions could each add half of a circle, and neither would see the whole.
    db.lock("batchjobs triggers")
    calls = BatchTask.objects.filter(db.among("job", BatchJob.named().values("pk")), name=CALL)
    if circle := graph.find_cycle(calls.values_list("job__name", "params__job")):
        raise ValidationError(_("The jobs would call one another in a circle: {path}").format(path=" → ".join(circle)))
