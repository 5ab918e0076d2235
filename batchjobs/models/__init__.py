from batchjobs.models.alert import Alert, AlertKind, AlertRule
from batchjobs.models.calendar import ActivePeriod, Calendar, CalendarDay
from batchjobs.models.job import BatchJob, BatchTask, Dependency, History, JobEvent
from batchjobs.models.recurrence import JobRecurrence
from batchjobs.models.run import Attempt, LogLine, Progress, Run, RunDependency, TaskRun
from batchjobs.models.server import DEFAULT_GROUP, BatchGroup, BatchServer, Fate, Worker

__all__ = [
    "DEFAULT_GROUP",
    "ActivePeriod",
    "Alert",
    "AlertKind",
    "AlertRule",
    "Attempt",
    "BatchGroup",
    "BatchJob",
    "BatchServer",
    "BatchTask",
    "Calendar",
    "CalendarDay",
    "Dependency",
    "Fate",
    "History",
    "JobEvent",
    "JobRecurrence",
    "LogLine",
    "Progress",
    "Run",
    "RunDependency",
    "TaskRun",
    "Worker",
]
