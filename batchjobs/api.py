"""The Batch API. What is named here is public, and stays."""

from batchjobs.engine.context import Canceled, TaskContext
from batchjobs.header import Alerts, BatchHeader, work_calendar
from batchjobs.recurrence import Recurrence
from batchjobs.registry import batch_task
from batchjobs.signals import alert_raised
from batchjobs.states import Condition, Constraint, Priority

__all__ = [
    "Alerts",
    "BatchHeader",
    "Canceled",
    "Condition",
    "Constraint",
    "Priority",
    "Recurrence",
    "TaskContext",
    "alert_raised",
    "batch_task",
    "work_calendar",
]
