"""The Batch API. Every name here is public, and will stay in later releases."""

from batchjobs.alerts.channels.signal import alert_raised
from batchjobs.engine.attempts.tracing import attempt_finished, attempt_started
from batchjobs.jobs.access.acting import within_reach
from batchjobs.jobs.controlling.by_name import control_job
from batchjobs.jobs.controlling.requests import raise_event, run_job_now
from batchjobs.jobs.defining.header import Alerts, BatchHeader
from batchjobs.jobs.defining.triggers import After, OnEvent
from batchjobs.jobs.enqueuing.decorator import batch_task
from batchjobs.jobs.watching.status import job_status
from batchjobs.models import Condition, Constraint, Priority
from batchjobs.scheduling.recurrence import Recurrence
from batchjobs.scheduling.stored import work_calendar
from batchjobs.tasks.context import Canceled, TaskContext
from batchjobs.tasks.named import batch_job
from batchjobs.tasks.retry import Retry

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
    "attempt_finished",
    "attempt_started",
    "batch_task",
    "work_calendar",
    "After",
    "OnEvent",
    "batch_job",
    "control_job",
    "job_status",
    "raise_event",
    "run_job_now",
    "within_reach",
]
