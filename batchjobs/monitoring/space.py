"""What takes the space in the database, what bounds it, and what a retention would free."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q
from django.utils.translation import gettext as _

from batchjobs import models
from batchjobs.engine import hooks
from batchjobs.engine.hooks import Store
from batchjobs.kit import db
from batchjobs.kit.submissions import Submission
from batchjobs.tasks.history import choosing

_BYTES = "SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(:tables::text[]) name"


class Usage(NamedTuple):
    store: Store
    size: int
    records: int
    oldest: datetime | None
    # This assumes that all records are of one size. It is None if no retention applies.
    freed: int | None


def stores() -> Iterator[Store]:
    of_runs = [models.TaskRun, models.RunDependency, models.Attempt, models.Progress, models.LogLine]
    yield Store(
        _("Runs, with their logs"),
        [models.Run, *of_runs],
        _("The clean-up. Signed runs, open failures and runs with unsent files stay."),
        "ended_at",
        choosing.old_runs,
    )
    yield Store(
        _("Files of runs"),
        [models.RunFile, models.SentFile],
        _("They go with their runs."),
        deleted=lambda before: models.RunFile.objects.filter(run_id__in=choosing.old_runs(before).values("pk")),
    )
    yield Store(
        _("Jobs"),
        [models.BatchJob, models.BatchTask, models.Dependency, models.AlertRule],
        _("The clean-up deletes finished one-off jobs that programs made."),
        "created_at",
        lambda before: models.BatchJob.objects.filter(
            Q(owner=None) | Q(is_enqueued=True), on_request=False, status__in=models.FINISHED, created_at__lt=before
        ),
    )
    yield Store(
        _("Requests"),
        [models.RunRequest],
        _("The clean-up. One with a key stays, so that the key still counts."),
        "requested_at",
        lambda before: models.RunRequest.objects.filter(key="", is_pending=False, requested_at__lt=before),
    )
    yield Store(
        _("Alerts and the outbox"),
        [models.Alert, models.Delivery],
        _("The clean-up, once they have been sent."),
        "raised_at",
        lambda before: models.Alert.objects.filter(raised_at__lt=before),
    )
    yield Store(
        _("The audit trail and jobs' events"),
        [models.AuditEntry],
        _("The clean-up deletes routine events. The trail is evidence, and stays."),
        "at",
        lambda before: models.AuditEntry.objects.filter(is_routine=True, at__lt=before),
    )
    yield Store(
        # Translators: These are the records of the business dates that each job has completed.
        _("Done dates"),
        [models.DoneDate, models.TriggerMark],
        _("One for each job and date. Triggers keep 400 days."),
    )
    yield Store(_("Sent forms"), [Submission], _("Batch servers delete them after 30 days."))
    timing = [models.JobRecurrence, models.JobDeadline, models.Trigger, models.Calendar, models.CalendarDay]
    machinery = [
        models.BatchServer,
        models.Worker,
        models.RateSlot,
        models.ReceiverState,
        models.Client,
        models.ProjectApp,
    ]
    yield Store(
        _("The set-up"), [models.BatchGroup, models.ActivePeriod, *timing, *machinery], _("It does not grow with work.")
    )
    for more in hooks.stores:
        yield from more()


def usage(before: datetime) -> list[Usage]:
    return sorted((_usage_of(store, before) for store in stores()), key=lambda one: -one.size)


def _usage_of(store: Store, before: datetime) -> Usage:
    tables = [db.table(model).as_string() for model in store.models]
    [(size,)], records = db.query(_BYTES, tables=tables), store.models[0]._base_manager.all()
    oldest = records.order_by("pk").values_list(store.time_field, flat=True).first() if store.time_field else None
    number = records.count()
    freed = size * store.deleted(before).count() // max(number, 1) if store.deleted else None
    return Usage(store, size, number, oldest, freed)
