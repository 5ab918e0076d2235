"""Business days. Each begins at the setting DAY_STARTS, so a night's work can belong to the day before."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

from batchjobs.conf import setting
from batchjobs.kit.clock import instant, zone_named
from batchjobs.kit.text import storable

DAY = timedelta(days=1)


def day_starts() -> time:
    return time.fromisoformat(setting("DAY_STARTS"))


def date_at(moment: datetime, zone: ZoneInfo) -> date:
    day = moment.astimezone(zone).date()
    return day if moment >= start_of(day, zone) else day - DAY


def start_of(day: date, zone: ZoneInfo) -> datetime:
    return instant(datetime.combine(day, day_starts()), zone)


def project_zone() -> ZoneInfo:
    return zone_named(settings.TIME_ZONE)


def today() -> date:
    return date_at(timezone.now(), project_zone())


def checked_date(given: object) -> date | None:
    """Return the date that a caller has named, as a date or as ISO text."""
    if given is None:
        return None
    try:
        day = date.fromisoformat(given) if isinstance(given, str) else given
    except ValueError:
        day = None
    # A datetime is a date too, but which business day it lies in would be a guess.
    if not isinstance(day, date) or isinstance(day, datetime) or not 1902 <= day.year < 8999:
        # Translators: The example must keep its form.
        message = _("“{text}” is not a business date. Give one such as 2026-03-14.")
        raise ValidationError(message.format(text=storable(str(given), 40)))
    return day
