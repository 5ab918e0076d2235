"""Closing and reopening periods."""

from datetime import date

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from batchjobs.kit import audit, db
from batchjobs.kit.actors import Actor
from batchjobs.kit.text import first_of
from staging.ledger.models import ClosedPeriod, PeriodEvent


@db.operation
def close_period(start: date, end: date, *, by: Actor) -> ClosedPeriod:
    by.require("staging_ledger.add_closedperiod")
    _lock_periods()
    refuse_overlap(start, end)
    period = ClosedPeriod.objects.create(start=start, end=end)
    audit.record(PeriodEvent.TOPIC, "closed", period, by=by)
    return period


@db.operation
def reopen_periods(periods: QuerySet[ClosedPeriod], reason: str, *, by: Actor) -> None:
    by.require("staging_ledger.reopen_closedperiod")
    _lock_periods()
    for period in periods.all():
        audit.record(PeriodEvent.TOPIC, "reopened", period, by=by, detail=reason)
        period.delete()


def overlapping(start: date, end: date) -> QuerySet[ClosedPeriod]:
    return ClosedPeriod.objects.filter(start__lte=end, end__gte=start).order_by("start")


def refuse_overlap(start: date, end: date) -> None:
    if closed := first_of(overlapping(start, end), 5):
        raise ValidationError(
            _("This is closed already, wholly or in part: {periods}. Choose days that are open.").format(periods=closed)
        )


def _lock_periods() -> None:
    """Wait for other closings and reopenings, and for the chunks being posted, which hold a share lock on the table."""
    db.execute("LOCK TABLE :table IN SHARE ROW EXCLUSIVE MODE", table=db.table(ClosedPeriod))
