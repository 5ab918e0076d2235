"""Which jobs, alerts, clients and webhooks someone may see who is held to companies. The rest follows from its job."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_

from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.lookups import IsNull

from batchjobs.kit import scopes
from batchjobs.models.alert import Alert
from batchjobs.models.client import Client
from batchjobs.models.delivery import Delivery
from batchjobs.models.job import SPANNED, BatchJob, BatchTask, JobEvent

# Other apps add filters for their tasks that, in a job with no company, work on the data of every company.
spanning_tasks: list[Callable[[], Q]] = []


def companies_of_job(job: BatchJob) -> list[str]:
    """Those that someone must have to see it."""
    if job.companies or not scopes.are_set_up():
        return list(job.companies)
    return [] if scopes.is_within_reach(job, scopes.anyone_with(())) else [scopes.UNKNOWN]


def title_among(job: BatchJob, companies: Iterable[str]) -> str:
    """How the job is named in what belongs to these companies, whose readers may not see it."""
    if not scopes.are_set_up() or scopes.UNKNOWN in companies or set(companies_of_job(job)) <= set(companies):
        return f"“{job}”"
    return f"job {job.pk}"


def _jobs(companies: frozenset[str], by: object) -> Q:
    spans = Q(Exists(JobEvent.objects.filter(job=OuterRef("pk"), action=SPANNED)))
    if tasks := reduce(or_, (rule() for rule in spanning_tasks), Q()):
        # For an EXISTS here, PostgreSQL reads the tasks of all jobs, even to show a page of fifty.
        first = BatchTask.objects.filter(tasks, job=OuterRef("pk")).order_by().values("pk")[:1]
        spans |= Q(IsNull(Subquery(first), False))
    return scopes.only_of(companies) & (~Q(companies=[]) | ~spans)


def _alerts(companies: frozenset[str], by: object) -> Q:
    """It has companies of its own, since it outlives its job."""
    its_job = BatchJob.objects.filter(_jobs(companies, by), pk=OuterRef("job"))
    return scopes.only_of(companies) & (Q(job=None) | Q(Exists(its_job)))


scopes.rules[BatchJob] = _jobs
scopes.rules[Alert] = _alerts
scopes.rules[Client] = lambda companies, by: Q(grants__companies__contained_by=sorted(companies))
scopes.rules[Delivery] = lambda companies, by: Q(pk__in=[])  # receivers hear of every company
