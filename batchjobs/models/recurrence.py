from django.db import models

from batchjobs.models.calendar import Calendar, project_time_zone, validate_time_zone
from batchjobs.models.job import BatchJob

_UNITS = ("minute", "hour", "day", "week", "month", "year")


class StoredRule(models.Model):
    unit = models.CharField(max_length=6, blank=True, choices=[(unit, f"{unit.capitalize()}s") for unit in _UNITS])
    every = models.PositiveIntegerField(default=1)
    cron = models.CharField(max_length=200, blank=True, help_text="Five fields, such as 0 6 * * 1-5.")
    start = models.DateTimeField()
    # If daylight saving skips the start's wall-clock time, that time is kept here. Taken from `start`, which is an
    # instant, it would move every run by an hour.
    skipped_start = models.CharField(max_length=26, blank=True, editable=False)
    time_zone = models.CharField(max_length=60, default=project_time_zone, validators=[validate_time_zone])
    weekdays = models.JSONField(default=list, blank=True)
    nth = models.SmallIntegerField(
        "which of them in the month",
        null=True,
        blank=True,
        choices=[(1, "First"), (2, "Second"), (3, "Third"), (4, "Fourth"), (5, "Fifth"), (-1, "Last")],
    )
    working_day = models.SmallIntegerField(null=True, blank=True, help_text="3 for the third, -1 for the last.")
    calendar = models.ForeignKey(Calendar, models.PROTECT, null=True, blank=True, related_name="+")
    on_holiday = models.CharField(
        "on a day off",
        max_length=8,
        default="run",
        choices=[
            ("run", "Run anyway"),
            ("skip", "Skip"),
            ("next", "Move to the next working day"),
            ("previous", "Move to the previous working day"),
        ],
    )
    count = models.PositiveIntegerField("end after runs", null=True, blank=True)
    until = models.DateTimeField("end on", null=True, blank=True)
    missed = models.CharField(
        "missed occurrences",
        max_length=8,
        default="collapse",
        choices=[("collapse", "Collapse into one run"), ("each", "Run each, oldest first"), ("skip", "Skip")],
    )

    class Meta:
        abstract = True
        default_permissions = ()


class JobRecurrence(StoredRule):
    job = models.OneToOneField(BatchJob, models.CASCADE, related_name="recurrence", db_constraint=False)

    class Meta(StoredRule.Meta):
        verbose_name = "recurrence"

    def __str__(self) -> str:
        return f"of “{self.job}”"


class JobDeadline(StoredRule):
    job = models.OneToOneField(BatchJob, models.CASCADE, related_name="deadline", db_constraint=False)
    due_at = models.DateTimeField(null=True, editable=False, db_index=True)
    # A run that counts for `due_at` has Ended.
    is_met = models.BooleanField(default=False, editable=False)
    # This is the previous deadline, if it was missed.
    missed_at = models.DateTimeField(null=True, editable=False)

    class Meta(StoredRule.Meta):
        verbose_name = "deadline"

    def __str__(self) -> str:
        return f"of “{self.job}”"
