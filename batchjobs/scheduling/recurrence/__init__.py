"""Recurrences, work calendars and active periods, as pure rules. No database."""

from batchjobs.scheduling.recurrence.calendar import WorkCalendar
from batchjobs.scheduling.recurrence.period import Period
from batchjobs.scheduling.recurrence.rule import Recurrence

__all__ = ["Period", "Recurrence", "WorkCalendar"]
