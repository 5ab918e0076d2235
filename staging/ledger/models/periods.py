from datetime import date
from typing import ClassVar

from dateutil.relativedelta import relativedelta
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit import db
from batchjobs.kit.audit import AuditEntry
from batchjobs.kit.text import calendar_date


def at_most_a_year_ahead(day: date) -> None:
    if day > timezone.localdate() + relativedelta(years=1):
        raise ValidationError(gettext("This is over a year ahead."))


class ClosedPeriod(models.Model):
    start = models.DateField(pgettext_lazy("first day of a period", "start"))
    end = models.DateField(pgettext_lazy("last day of a period", "end"), help_text=_("Inclusive."))

    class Meta:
        verbose_name = _("closed period")
        verbose_name_plural = _("closed periods")
        ordering = ["-start"]
        default_permissions = ("add", "view")
        permissions = [("reopen_closedperiod", "Can reopen a closed period")]
        constraints = [
            models.CheckConstraint(
                condition=Q(end__gte=F("start")),
                name="ledger_period_in_order",
                violation_error_message=_("A period cannot end before it starts."),
            )
        ]

    def __str__(self) -> str:
        # Translators: This names a period by its first and its last day.
        return gettext("{start} to {end}").format(start=calendar_date(self.start), end=calendar_date(self.end))

    @classmethod
    def frozen(cls) -> list["ClosedPeriod"]:
        """Return all closed periods, and keep anyone from closing or reopening one until this transaction ends.

        So nothing can be posted into a period after it has been closed.
        """
        # The two statements are sent together, to save a round trip.
        lock_and_select = "LOCK TABLE :table IN SHARE MODE; :periods"
        found = db.fetch(lock_and_select, table=db.table(cls), periods=cls.objects.values_list("pk", "start", "end"))
        return [cls(*values) for values in found]


class PeriodEventManager(models.Manager["PeriodEvent"]):
    def get_queryset(self) -> models.QuerySet["PeriodEvent"]:
        return super().get_queryset().filter(topic=PeriodEvent.TOPIC)


class PeriodEvent(AuditEntry):
    """An entry of the audit trail that says who closed or reopened a period."""

    TOPIC = "period"

    objects: ClassVar[PeriodEventManager] = PeriodEventManager()

    class Meta:
        proxy = True
        verbose_name, verbose_name_plural = _("closing or reopening"), _("closings and reopenings")
        default_permissions = ("view",)


def period_covering(periods: list[ClosedPeriod], day: date) -> ClosedPeriod | None:
    return next((period for period in periods if period.start <= day <= period.end), None)
