from django.conf import settings
from django.db import models

from batchjobs.kit.clock import zone_named


def project_time_zone() -> str:
    return str(settings.TIME_ZONE)


def validate_time_zone(name: str) -> None:
    zone_named(name)


def monday_to_friday() -> list[int]:
    return list(range(5))


def whole_week() -> list[int]:
    return list(range(7))


class Calendar(models.Model):
    name = models.CharField(max_length=100, unique=True)
    country = models.CharField(max_length=3, blank=True, help_text="ISO code, such as DE, for its public holidays.")
    subdivision = models.CharField(max_length=10, blank=True, help_text="State or region, such as BY.")
    weekdays = models.JSONField("working weekdays", default=monday_to_friday)

    class Meta:
        verbose_name = "work calendar"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class CalendarDay(models.Model):
    calendar = models.ForeignKey(Calendar, models.CASCADE, related_name="days")
    date = models.DateField()
    working = models.BooleanField(default=False, help_text="Off for a closure, on for an extra working day.")
    note = models.CharField(max_length=200, blank=True)

    class Meta:
        verbose_name = "exception"
        ordering = ["date"]
        constraints = [models.UniqueConstraint(fields=["calendar", "date"], name="batchjobs_day_once")]

    def __str__(self) -> str:
        return str(self.date)


class ActivePeriod(models.Model):
    name = models.CharField(max_length=100, unique=True)
    start = models.TimeField("from")
    end = models.TimeField("to", help_text="A time at or before the start lies on the next day.")
    time_zone = models.CharField(max_length=60, default=project_time_zone, validators=[validate_time_zone])
    weekdays = models.JSONField("opens on", default=whole_week)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return f"{self.name} ({self.start:%H:%M} to {self.end:%H:%M}, {self.time_zone})"
