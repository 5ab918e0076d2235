"""The built-in task that deletes history."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from batchjobs.conf import setting
from batchjobs.kit import db
from batchjobs.kit.audit import SPANNED
from batchjobs.models import (
    Alert,
    AuditEntry,
    BatchJob,
    BatchTask,
    Channel,
    Delivery,
    DeliveryStatus,
    JobRecurrence,
    Run,
    RunRequest,
    spanning_tasks,
)
from batchjobs.models.job import MOST_DAYS_KEPT
from batchjobs.tasks.context import TaskContext
from batchjobs.tasks.history import choosing, runs, spent_jobs

TASK = "batchjobs.clean_up"
BATCH = 1000
RUNS_WORTH_A_WARNING = 10_000
# These entries say who may see a job, who made it, and why it is withheld. They stay for as long as the job does.
_NEEDED_BY_JOB = (SPANNED, "created", "flagged")
_RUNS, _OTHERS = "runs deleted", "alerts, events and spent jobs deleted"
# Pages translate the first line of a task's docstring when they show it.
_SUMMARY = _("Deletes old runs and alerts, and nothing that tasks have written.")


class CleanUpForm(forms.Form):
    days = forms.IntegerField(min_value=0, max_value=MOST_DAYS_KEPT, initial=90, label=_("Days of history to keep"))


def clean_up(ctx: TaskContext, days: int) -> None:
    """Deletes old runs and alerts, and nothing that tasks have written."""
    if ctx.scope:
        raise ValidationError(_("The history of all companies is cleaned up together, by a job that has no company."))
    for count, deleted in _steps(timezone.now() - timedelta(days=days)):
        if deleted:
            with ctx.checkpoint(None):
                ctx.count(count, deleted)
        if ctx.cancel_requested:
            return


spanning_tasks.append(lambda: Q(name=TASK))


def scheduled() -> QuerySet[BatchTask]:
    recurring = JobRecurrence.objects.filter(job__held=False, job__next_occurrence__isnull=False).values("job")
    return BatchTask.objects.filter(db.among("job", recurring), name=TASK)


def is_overdue() -> bool:
    """Whether history has grown large, and no job is due to clean it up."""
    return Run.objects.order_by("pk")[RUNS_WORTH_A_WARNING:].exists() and not scheduled().exists()


def _steps(before: datetime) -> Iterator[tuple[str, int]]:
    """Yield the name of a count and a number, after each transaction."""
    newest_run = Run.objects.order_by("pk").values_list("pk", flat=True).last() or 0
    yield from _prune_each(_old_messages(before))
    yield from _prune_spent_jobs(before)
    has_left_jobs_empty = False
    for doomed in (choosing.unwanted_runs(), choosing.old_runs(before)):
        for deleted in _prune_by_id(doomed.filter(pk__lte=newest_run)):
            has_left_jobs_empty = True
            yield _RUNS, deleted
    if has_left_jobs_empty:
        yield from _prune_spent_jobs(before)
    yield from _prune_each(_old_notes(before))


def _prune_spent_jobs(before: datetime) -> Iterator[tuple[str, int]]:
    for jobs, their_runs in spent_jobs.prune(before):
        yield from ((_OTHERS, jobs), (_RUNS, their_runs))


def _prune_by_id(doomed: QuerySet[Run]) -> Iterator[int]:
    """Each step goes on from the last, so the runs that stay are read only once."""
    after = 0
    while ids := list(doomed.filter(pk__gt=after).order_by("pk").values_list("pk", flat=True)[:BATCH]):
        while deleted := runs.prune_runs(db.with_ids(doomed, ids), BATCH):
            yield deleted
        after = ids[-1]


def _old_messages(before: datetime) -> list[QuerySet[Any]]:
    is_sendable = Q(status=DeliveryStatus.PENDING) & (~Q(channel=Channel.WEBHOOK) | Q(receiver__in=setting("WEBHOOKS")))
    unsent = Delivery.objects.filter(is_sendable, alert=OuterRef("pk"))
    return [
        Delivery.objects.filter(~is_sendable, created_at__lt=before),
        Alert.objects.filter(~Exists(unsent), raised_at__lt=before),
    ]


def _old_notes(before: datetime) -> list[QuerySet[Any]]:
    """Return the routine events and the keyless requests that belong to no remaining run."""
    has_run = Exists(Run.objects.filter(pk=OuterRef("run_id")))
    is_needed = Q(Exists(BatchJob.objects.filter(pk=OuterRef("job_id"))), action__in=_NEEDED_BY_JOB)
    return [
        AuditEntry.objects.filter(~is_needed, ~has_run, is_routine=True, at__lt=before),
        RunRequest.objects.filter(~has_run, key="", is_pending=False, is_awaited=False, requested_at__lt=before),
    ]


def _prune_each(querysets: list[QuerySet[Any]]) -> Iterator[tuple[str, int]]:
    for doomed in querysets:
        while deleted := _delete_unlocked(doomed):
            yield _OTHERS, deleted


@transaction.atomic
def _delete_unlocked(doomed: QuerySet[Any]) -> int:
    with db.indexes_preferred():
        locked = doomed.order_by().select_for_update(skip_locked=True, of=("self",))
        ids = sorted(locked.values_list("pk", flat=True)[:BATCH])
    db.with_ids(doomed.model._default_manager.only("pk"), ids).delete()
    return len(ids)
