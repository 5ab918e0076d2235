from batchjobs.kit.audit import AuditEntry
from batchjobs.kit.submissions import Submission
from batchjobs.models.alert import ALERT_LABELS, Alert, AlertKind, AlertRule
from batchjobs.models.calendar import ActivePeriod, Calendar, CalendarDay
from batchjobs.models.client import Client
from batchjobs.models.delivery import Channel, Delivery, DeliveryStatus, ReceiverState
from batchjobs.models.job import (
    CAPTION_LENGTH,
    DJANGO_TASK,
    KEY_LENGTH,
    BatchJob,
    History,
    OnError,
    Origin,
    validate_name,
)
from batchjobs.models.lineage import Lineage, Runaway
from batchjobs.models.output import LogLine, Progress, RunFile, SentFile
from batchjobs.models.people import People
from batchjobs.models.rate import RateSlot
from batchjobs.models.reach import companies_of_job, companyless_tasks, spanning_tasks, title_among
from batchjobs.models.recurrence import JobDeadline, JobRecurrence, StoredRule
from batchjobs.models.request import RunRequest, Trigger, TriggerMark
from batchjobs.models.run import (
    APPROVAL,
    CALL,
    COMMAND,
    DELIVER,
    IDLE,
    PROGRAM_TASK,
    UNDELIVERED,
    Attempt,
    DoneDate,
    Run,
    RunDependency,
    TaskRun,
)
from batchjobs.models.server import DEFAULT_GROUP, BatchGroup, BatchServer, Fate, ProjectApp, Worker
from batchjobs.models.states import (
    ACTIVE,
    FINISHED,
    RUNNING,
    UNSTARTED,
    Condition,
    Constraint,
    Outcome,
    Priority,
    Status,
)
from batchjobs.models.task import BatchTask, Dependency, TaskSettings

__all__ = [
    "ACTIVE",
    "ALERT_LABELS",
    "CAPTION_LENGTH",
    "DEFAULT_GROUP",
    "DJANGO_TASK",
    "FINISHED",
    "RUNNING",
    "UNSTARTED",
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
    "Condition",
    "Constraint",
    "Dependency",
    "Fate",
    "History",
    "AuditEntry",
    "JobRecurrence",
    "LogLine",
    "Outcome",
    "Priority",
    "Progress",
    "RateSlot",
    "Run",
    "RunDependency",
    "Status",
    "Submission",
    "TaskRun",
    "Worker",
    "Origin",
    "validate_name",
    "JobDeadline",
    "StoredRule",
    "KEY_LENGTH",
    "RunRequest",
    "Trigger",
    "TriggerMark",
    "DoneDate",
    "OnError",
    "ProjectApp",
    "RunFile",
    "SentFile",
    "APPROVAL",
    "CALL",
    "COMMAND",
    "DELIVER",
    "PROGRAM_TASK",
    "UNDELIVERED",
    "Client",
    "Channel",
    "Delivery",
    "ReceiverState",
    "Lineage",
    "People",
    "Runaway",
    "DeliveryStatus",
    "IDLE",
    "TaskSettings",
    "companyless_tasks",
    "companies_of_job",
    "spanning_tasks",
    "title_among",
]
