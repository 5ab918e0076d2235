"""The Batch API. What is named here is public, and stays."""

from batchjobs.alerts.delivery import alert_raised
from batchjobs.jobs.header import Alerts, BatchHeader
from batchjobs.models import Condition, Constraint, Priority
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.stored import work_calendar
from batchjobs.tasks.context import Canceled, Retry, TaskContext
from batchjobs.tasks.registry import batch_task

__all__ = [
    "Alerts",
    "BatchHeader",
    "Canceled",
    "Condition",
    "Constraint",
    "Priority",
    "Recurrence",
    "Retry",
    "TaskContext",
    "alert_raised",
    "batch_task",
    "work_calendar",
]
