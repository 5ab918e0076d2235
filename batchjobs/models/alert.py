from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from batchjobs.kit.actors import Actor
from batchjobs.kit.scopes import companies_field, within_reach
from batchjobs.models.job import BatchJob


class AlertKind(models.TextChoices):
    ENDED = "ended", "Ended"
    ERROR = "error", "Error"
    CANCELED = "canceled", "Canceled"
    LATE = "late", "Late to start"
    LONG = "long", "Running too long"
    DEADLINE = "deadline", "Deadline missed"
    AT_RISK = "at_risk", "Deadline at risk"
    SIGN_OFF = "sign_off", "Sign-off wanted"
    DECISION = "decision", "Decided"


# Other apps add the kinds of their own alerts.
ALERT_LABELS: dict[str, str] = {kind.value: kind.label for kind in AlertKind}


def alert_kinds() -> list[tuple[str, str]]:
    return list(ALERT_LABELS.items())


class AlertRule(models.Model):
    job = models.ForeignKey(BatchJob, models.CASCADE, related_name="alert_rules", db_constraint=False)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        help_text="Empty for everyone who may see jobs.",
    )
    ended = models.BooleanField(default=False)
    error = models.BooleanField(default=True)
    canceled = models.BooleanField(default=False)
    late_after = models.DurationField(
        null=True, blank=True, help_text="Not started this long after it was due (hh:mm)."
    )
    long_after = models.DurationField(null=True, blank=True, help_text="Still running after this long (hh:mm).")
    popup = models.BooleanField("pop-up", default=False)
    email = models.BooleanField("e-mail", default=False)
    # `batch_sync` may change only the rules that came from the code.
    from_code = models.BooleanField(default=False, db_default=False, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "user"], name="batchjobs_one_rule_per_user")]
        indexes = [
            models.Index(
                fields=["job"],
                condition=Q(late_after__isnull=False) | Q(long_after__isnull=False),
                name="batchjobs_rule_timed",
            )
        ]

    def __str__(self) -> str:
        return f"Alerts for {self.user or 'everyone'}"


class AlertQuerySet(models.QuerySet["Alert"]):
    def visible_to(self, user: Any) -> "AlertQuerySet":
        theirs = Q(user=user) | Q(user=None) if user.has_perm("batchjobs.view_batchjob") else Q(user=user)
        return within_reach(self.filter(theirs), Actor.of(user))


class Alert(models.Model):
    """A message to one user, or to everyone. It holds its own text, so that it outlives the job or run it is about."""

    # The key names the event and the user, so that each user is alerted only once for an event.
    key = models.CharField(max_length=200, unique=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    kind = models.CharField(max_length=10, choices=alert_kinds)
    job = models.ForeignKey(BatchJob, models.SET_NULL, null=True, related_name="alerts")
    run_id = models.BigIntegerField(null=True)
    companies = companies_field()
    subject = models.CharField(max_length=300)
    message = models.TextField(blank=True)
    # This holds the name of an admin URL, followed by any arguments, all separated by spaces.
    page = models.CharField(max_length=200, blank=True)
    raised_at = models.DateTimeField("raised", db_default=Now())
    read_at = models.DateTimeField("read", null=True)
    popup_due = models.BooleanField(default=False)
    # An alert for everyone pops up once for each user, so this lists the users who have seen it.
    popped_up_for = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="+")

    objects = AlertQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["user"], condition=Q(read_at=None), name="batchjobs_alert_unread"),
        ]

    def __str__(self) -> str:
        return self.subject
