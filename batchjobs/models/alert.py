from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words
from batchjobs.kit.scopes import companies_field, within_reach
from batchjobs.models.job import BatchJob


class AlertKind(models.TextChoices):
    ENDED = "ended", pgettext_lazy("status", "Ended")
    ERROR = "error", pgettext_lazy("status", "Error")
    CANCELED = "canceled", pgettext_lazy("status", "Canceled")
    LATE = "late", pgettext_lazy("status", "Late to start")
    LONG = "long", pgettext_lazy("status", "Running too long")
    DEADLINE = "deadline", pgettext_lazy("status", "Deadline missed")
    AT_RISK = "at_risk", pgettext_lazy("status", "Deadline at risk")
    SIGN_OFF = "sign_off", pgettext_lazy("status", "Sign-off wanted")
    DECISION = "decision", pgettext_lazy("status", "Decided")


# Other apps add the kinds of their own alerts.
ALERT_LABELS: dict[str, Words] = {kind.value: kind.label for kind in AlertKind}


def alert_kinds() -> list[tuple[str, Words]]:
    return list(ALERT_LABELS.items())


class AlertRule(models.Model):
    job = models.ForeignKey(
        BatchJob, models.CASCADE, verbose_name=_("job"), related_name="alert_rules", db_constraint=False
    )
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        verbose_name=_("user"),
        null=True,
        blank=True,
        related_name="+",
        help_text=_("Empty for everyone who may see jobs."),
    )
    ended = models.BooleanField(pgettext_lazy("column", "ended"), default=False)
    error = models.BooleanField(pgettext_lazy("column", "error"), default=True)
    canceled = models.BooleanField(pgettext_lazy("column", "canceled"), default=False)
    # Translators: An alert is raised if a job has not started after this time.
    late_after = models.DurationField(
        _("late after"), null=True, blank=True, help_text=_("Not started this long after it was due (hh:mm).")
    )
    # Translators: An alert is raised if a job is still running after this time.
    long_after = models.DurationField(
        _("long after"), null=True, blank=True, help_text=_("Still running after this long (hh:mm).")
    )
    popup = models.BooleanField(_("pop-up"), default=False)
    email = models.BooleanField(_("e-mail"), default=False)
    # `batch_sync` may change only the rules that came from the code.
    from_code = models.BooleanField(default=False, db_default=False, editable=False)

    class Meta:
        verbose_name = _("alert rule")
        verbose_name_plural = _("alert rules")
        constraints = [models.UniqueConstraint(fields=["job", "user"], name="batchjobs_one_rule_per_user")]
        indexes = [
            models.Index(
                fields=["job"],
                condition=Q(late_after__isnull=False) | Q(long_after__isnull=False),
                name="batchjobs_rule_timed",
            )
        ]

    def __str__(self) -> str:
        return gettext("Alerts for {user}").format(user=self.user) if self.user else gettext("Alerts for everyone")


class AlertQuerySet(models.QuerySet["Alert"]):
    def visible_to(self, user: Any) -> "AlertQuerySet":
        theirs = Q(user=user) | Q(user=None) if user.has_perm("batchjobs.view_batchjob") else Q(user=user)
        return within_reach(self.filter(theirs), Actor.of(user))


class Alert(models.Model):
    """A message to one user, or to everyone. It holds its own text, so that it outlives the job or run it is about."""

    # The key names the event and the user, so that each user is alerted only once for an event.
    key = models.CharField(max_length=200, unique=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, verbose_name=_("user"), null=True, related_name="+"
    )
    kind = models.CharField(pgettext_lazy("sort of alert", "kind"), max_length=10, choices=alert_kinds)
    job = models.ForeignKey(BatchJob, models.SET_NULL, verbose_name=_("job"), null=True, related_name="alerts")
    run_id = models.BigIntegerField(null=True)
    companies = companies_field()
    subject = models.CharField(_("subject"), max_length=300)
    message = models.TextField(_("message"), blank=True)
    # This holds the name of an admin URL, followed by any arguments, all separated by spaces.
    page = models.CharField(max_length=200, blank=True)
    # Translators: This is when an alert was raised.
    raised_at = models.DateTimeField(pgettext_lazy("column", "raised"), db_default=Now())
    # Translators: This is when an alert was read.
    read_at = models.DateTimeField(pgettext_lazy("column", "read"), null=True)
    popup_due = models.BooleanField(default=False)
    # An alert for everyone pops up once for each user, so this lists the users who have seen it.
    popped_up_for = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="+")

    objects = AlertQuerySet.as_manager()

    class Meta:
        verbose_name = _("alert")
        verbose_name_plural = _("alerts")
        default_permissions = ()
        indexes = [
            models.Index(fields=["user"], condition=Q(read_at=None), name="batchjobs_alert_unread"),
        ]

    def __str__(self) -> str:
        return self.subject
