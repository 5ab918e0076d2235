from django.db import models
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.models.calendar import Calendar, project_time_zone, validate_time_zone
from batchjobs.models.job import BatchJob

_UNITS = [
    ("minute", _("Minutes")),
    ("hour", _("Hours")),
    ("day", _("Days")),
    ("week", _("Weeks")),
    ("month", _("Months")),
    ("year", _("Years")),
]


class StoredRule(models.Model):
    unit = models.CharField(_("unit"), max_length=6, blank=True, choices=_UNITS)
    # Translators: A number and a unit follow, as in “every 2 weeks”.
    every = models.PositiveIntegerField(pgettext_lazy("column", "every"), default=1)
    cron = models.CharField(_("cron"), max_length=200, blank=True, help_text=_("Five fields, such as 0 6 * * 1-5."))
    start = models.DateTimeField(pgettext_lazy("column", "start"))
    # If daylight saving skips the start's wall-clock time, that time is kept here. Taken from `start`, which is an
    # instant, it would move every run by an hour.
    skipped_start = models.CharField(max_length=26, blank=True, editable=False)
    time_zone = models.CharField(
        _("time zone"), max_length=60, default=project_time_zone, validators=[validate_time_zone]
    )
    weekdays = models.JSONField(_("weekdays"), default=list, blank=True)
    # Translators: “Them” are the chosen weekdays, as in the second Monday of the month.
    nth = models.SmallIntegerField(
        _("which of them in the month"),
        null=True,
        blank=True,
        choices=[
            (1, pgettext_lazy("weekday of a month", "First")),
            (2, pgettext_lazy("weekday of a month", "Second")),
            (3, pgettext_lazy("weekday of a month", "Third")),
            (4, pgettext_lazy("weekday of a month", "Fourth")),
            (5, pgettext_lazy("weekday of a month", "Fifth")),
            (-1, pgettext_lazy("weekday of a month", "Last")),
        ],
    )
    working_day = models.SmallIntegerField(
        _("working day"), null=True, blank=True, help_text=_("3 for the third, -1 for the last.")
    )
    calendar = models.ForeignKey(
        Calendar, models.PROTECT, verbose_name=_("calendar"), null=True, blank=True, related_name="+"
    )
    on_holiday = models.CharField(
        _("on a day off"),
        max_length=8,
        default="run",
        choices=[
            ("run", _("Run anyway")),
            ("skip", pgettext_lazy("button", "Skip")),
            ("next", _("Move to the next working day")),
            ("previous", _("Move to the previous working day")),
        ],
    )
    # Translators: The schedule ends after this number of runs.
    count = models.PositiveIntegerField(_("end after runs"), null=True, blank=True)
    # Translators: The schedule ends on this date.
    until = models.DateTimeField(_("end on"), null=True, blank=True)
    missed = models.CharField(
        _("missed occurrences"),
        max_length=8,
        default="collapse",
        choices=[
            ("collapse", _("Collapse into one run")),
            ("each", _("Run each, oldest first")),
            ("skip", pgettext_lazy("button", "Skip")),
        ],
    )

    class Meta:
        abstract = True
        default_permissions = ()


class JobRecurrence(StoredRule):
    job = models.OneToOneField(
        BatchJob, models.CASCADE, verbose_name=_("job"), related_name="recurrence", db_constraint=False
    )

    class Meta(StoredRule.Meta):
        verbose_name = _("recurrence")
        verbose_name_plural = _("recurrences")

    def __str__(self) -> str:
        # Translators: This follows a label, as in “Deadline: of ‘Month end’”.
        return gettext("of “{job}”").format(job=self.job)


class JobDeadline(StoredRule):
    job = models.OneToOneField(
        BatchJob, models.CASCADE, verbose_name=_("job"), related_name="deadline", db_constraint=False
    )
    due_at = models.DateTimeField(null=True, editable=False, db_index=True)
    # A run that counts for `due_at` has Ended.
    is_met = models.BooleanField(default=False, editable=False)
    # This is the previous deadline, if it was missed.
    missed_at = models.DateTimeField(null=True, editable=False)

    class Meta(StoredRule.Meta):
        verbose_name = _("deadline")
        verbose_name_plural = _("deadlines")

    def __str__(self) -> str:
        # Translators: This follows a label, as in “Deadline: of ‘Month end’”.
        return gettext("of “{job}”").format(job=self.job)
