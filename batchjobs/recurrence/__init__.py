"""When a job is due. No database."""

from batchjobs.recurrence.calendar import WorkCalendar
from batchjobs.recurrence.period import Period
from batchjobs.recurrence.rule import Recurrence

__all__ = ["Period", "Recurrence", "WorkCalendar"]
