"""Converting between stored rows and the pure Recurrence, WorkCalendar and Period."""

from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.kit.clock import zone_named
from batchjobs.models import ActivePeriod, BatchJob, Calendar, JobRecurrence, StoredRule
from batchjobs.scheduling.recurrence import Period, Recurrence, WorkCalendar

# A stored rule and a Recurrence have these fields under the same names.
PLAIN_FIELDS = (
    "unit",
    "every",
    "cron",
    "start",
    "time_zone",
    "count",
    "until",
    "nth",
    "working_day",
    "on_holiday",
    "missed",
)
RULE_COLUMNS = (*PLAIN_FIELDS, "skipped_start", "weekdays", "calendar_id")


def named(model: type[Calendar | ActivePeriod], name: str) -> Any:
    if not (found := model.objects.filter(name=name).first()):
        if model is Calendar:
            raise ValidationError(_("There is no calendar named “{name}”.").format(name=name))
        raise ValidationError(_("There is no active period named “{name}”.").format(name=name))
    return found


def work_calendar(name: str) -> WorkCalendar:
    """The stored calendar of that name, for a Recurrence."""
    return calendar_from(named(Calendar, name))


def calendar_from(stored: Calendar) -> WorkCalendar:
    days = list(stored.days.all())
    return WorkCalendar(
        name=stored.name,
        country=stored.country,
        subdivision=stored.subdivision,
        weekdays=tuple(stored.weekdays),
        closed=frozenset(day.date for day in days if not day.working),
        open=frozenset(day.date for day in days if day.working),
    )


def period_from(stored: ActivePeriod) -> Period:
    return Period(stored.start, stored.end, stored.time_zone, stored.weekdays)


def rule_from(stored: StoredRule) -> Recurrence:
    plain = {name: getattr(stored, name) for name in PLAIN_FIELDS}
    if stored.skipped_start:
        plain["start"] = datetime.fromisoformat(stored.skipped_start).replace(tzinfo=zone_named(stored.time_zone))
    calendar = calendar_from(stored.calendar) if stored.calendar else None
    return Recurrence(**plain, weekdays=tuple(stored.weekdays), calendar=calendar)


def rule_of(job: BatchJob) -> Recurrence | None:
    stored = JobRecurrence.objects.filter(job=job).first()
    return rule_from(stored) if stored else None


def columns_of(rule: Recurrence) -> dict[str, Any]:
    """Return the rule's column values in the form that the database gives back, so that the two can be compared."""
    return {name: getattr(rule, name) for name in PLAIN_FIELDS} | {
        "start": rule.start.astimezone(UTC),
        "until": rule.until and rule.until.astimezone(UTC),
        "time_zone": str(rule.time_zone),
        "skipped_start": rule.skipped_start.isoformat() if rule.skipped_start else "",
        "weekdays": rule.weekday_numbers,
        "calendar_id": named(Calendar, rule.calendar.name).pk if rule.calendar else None,
    }
