"""Which jobs, alerts, clients and outgoing messages a user may see who is limited to some companies.

Any other record, such as a run, is visible if its job is.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.lookups import IsNull
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit import audit, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.text import quoted
from batchjobs.models.alert import Alert
from batchjobs.models.client import Client
from batchjobs.models.delivery import Delivery
from batchjobs.models.job import BatchJob
from batchjobs.models.task import BatchTask

# Other apps add filters for their tasks that, in a job with no company, work on the data of every company.
spanning_tasks: list[Callable[[], Q]] = []
# Each of these says, of a task's name and parameters, that the task touches no company's data.
companyless_tasks: list[Callable[[str, Mapping[str, Any]], bool]] = []


def companies_of_job(job: BatchJob) -> list[str]:
    """Return the companies that a user must have in order to see the job."""
    if job.companies or not scopes.are_set_up():
        return list(job.companies)
    return [] if scopes.is_within_reach(job, Actor.program(companies=())) else [scopes.UNKNOWN]


def title_among(job: BatchJob, companies: Iterable[str]) -> str:
    """Name the job for users of these companies: by its caption if they may see the job, and otherwise by its id."""
    if not scopes.are_set_up() or scopes.UNKNOWN in companies or set(companies_of_job(job)) <= set(companies):
        return quoted(job)
    return _("job {number}").format(number=job.pk)


def _jobs(companies: frozenset[str], by: Actor) -> Q:
    spans = Q(Exists(audit.AuditEntry.objects.filter(job_id=OuterRef("pk"), action=audit.SPANNED)))
    if tasks := reduce(or_, (rule() for rule in spanning_tasks), Q()):
        # For an EXISTS here, PostgreSQL reads the tasks of all jobs, even to show a page of fifty.
        first = BatchTask.objects.filter(tasks, job=OuterRef("pk")).order_by().values("pk")[:1]
        spans |= Q(IsNull(Subquery(first), False))
    return scopes.only_of(companies) & (~Q(companies=[]) | ~spans)


def _alerts(companies: frozenset[str], by: Actor) -> Q:
    """Filter alerts by their own companies as well as by their job, because an alert outlives its job."""
    its_job = BatchJob.objects.filter(_jobs(companies, by), pk=OuterRef("job"))
    return scopes.only_of(companies) & (Q(job=None) | Q(Exists(its_job)))


def _audit_entries(companies: frozenset[str], by: Actor) -> Q:
    """An entry about a job with no company is open only while that job exists, and is open itself."""
    its_job = BatchJob.objects.filter(_jobs(companies, by), pk=OuterRef("job_id"))
    return Q(Exists(its_job)) | (scopes.only_of(companies) & ~Q(companies=[]))


audit.topics[audit.JOB] = audit.Topic(gettext_lazy("Jobs"), _audit_entries)
scopes.shared.update(
    f"batchjobs.{name}" for name in ("BatchGroup", "BatchServer", "Worker", "Calendar", "CalendarDay", "ActivePeriod")
)
scopes.rules[BatchJob] = _jobs
scopes.rules[Alert] = _alerts
scopes.rules[Client] = lambda companies, by: Q(grants__companies__contained_by=sorted(companies))
# A message of the outbox may be about any company, so users who are limited to some companies see none.
scopes.rules[Delivery] = lambda companies, by: scopes.CLOSED
