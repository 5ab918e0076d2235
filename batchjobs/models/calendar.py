from django.conf import settings
from django.db import models
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.clock import zone_named
from batchjobs.kit.text import calendar_date


def project_time_zone() -> str:
    return str(settings.TIME_ZONE)


def validate_time_zone(name: str) -> None:
    zone_named(name)


def monday_to_friday() -> list[int]:
    return list(range(5))


def whole_week() -> list[int]:
    return list(range(7))


class Calendar(models.Model):
    name = models.CharField(_("name"), max_length=100, unique=True)
    country = models.CharField(
        _("country"), max_length=3, blank=True, help_text=_("ISO code, such as DE, for its public holidays.")
    )
    # Translators: This is a state or region of a country.
    subdivision = models.CharField(
        _("subdivision"), max_length=10, blank=True, help_text=_("State or region, such as BY.")
    )
    weekdays = models.JSONField(_("working weekdays"), default=monday_to_friday)

    class Meta:
        verbose_name = _("work calendar")
        verbose_name_plural = _("work calendars")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class CalendarDay(models.Model):
    calendar = models.ForeignKey(Calendar, models.CASCADE, verbose_name=_("calendar"), related_name="days")
    date = models.DateField(_("date"))
    # Translators: This checkbox says that the day is a working day.
    working = models.BooleanField(
        pgettext_lazy("column", "working"),
        default=False,
        help_text=_("Off for a closure, on for an extra working day."),
    )
    note = models.CharField(_("note"), max_length=200, blank=True)

    class Meta:
        # Translators: This is a day on which a work calendar departs from its rule.
        verbose_name = _("exception")
        verbose_name_plural = _("exceptions")
        ordering = ["date"]
        constraints = [models.UniqueConstraint(fields=["calendar", "date"], name="batchjobs_day_once")]

    def __str__(self) -> str:
        return calendar_date(self.date)


class ActivePeriod(models.Model):
    name = models.CharField(_("name"), max_length=100, unique=True)
    start = models.TimeField(pgettext_lazy("column", "from"))
    end = models.TimeField(
        pgettext_lazy("column", "to"), help_text=_("A time at or before the start lies on the next day.")
    )
    time_zone = models.CharField(
        _("time zone"), max_length=60, default=project_time_zone, validators=[validate_time_zone]
    )
    # Translators: A choice of weekdays follows.
    weekdays = models.JSONField(_("opens on"), default=whole_week)

    class Meta:
        # Translators: These are the hours in which a job may start.
        verbose_name = _("active period")
        verbose_name_plural = _("active periods")
        ordering = ["name"]

    def __str__(self) -> str:
        # Translators: An example is “Night (22:00 to 06:00, Europe/Berlin)”.
        return gettext("{name} ({start} to {end}, {zone})").format(
            name=self.name, start=f"{self.start:%H:%M}", end=f"{self.end:%H:%M}", zone=self.time_zone
        )
