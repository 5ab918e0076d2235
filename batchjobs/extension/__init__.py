"""All that an app which extends the engine may use beyond `api`, `kit` and the models. Not public."""

from batchjobs.alerts import webhooks
from batchjobs.alerts.raising import call_off, raise_alert, tell
from batchjobs.conf import is_copy
from batchjobs.engine import hooks
from batchjobs.engine.attempts.finish import pause_before_retry
from batchjobs.engine.attempts.running import HandBack, RunningTask, current_task
from batchjobs.engine.connections.side import SideConnection
from batchjobs.engine.hooks import Measure, StopWorker, Store, Tally
from batchjobs.engine.recovery.workers_sessions import waits_for_a_lock
from batchjobs.jobs.access.acting import actor_for, companies_to_work_on
from batchjobs.jobs.access.clients import Grant, grants, issue_token
from batchjobs.jobs.controlling.requests import announce
from batchjobs.jobs.watching.status import progress_of
from batchjobs.jobs.watching.waiting import is_served, why_job_waits
from batchjobs.models import IDLE
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.server.following import wait_for
from batchjobs.tasks.dialogs import answers_of, dialog_of
from batchjobs.tasks.history.runs import runs_deleting
from batchjobs.tasks.params import PersonalForm
from batchjobs.tasks.plan import PlannedTask
from batchjobs.tasks.rates import Rate, RateReached
from batchjobs.tasks.registry import MAX_TRIES, RegisteredTask
from batchjobs.tasks.runtime import RunHeader

__all__ = [
    "MAX_TRIES",
    "IDLE",
    "Grant",
    "HandBack",
    "Measure",
    "PersonalForm",
    "PlannedTask",
    "Rate",
    "RateReached",
    "RegisteredTask",
    "RunHeader",
    "RunningTask",
    "SideConnection",
    "StopWorker",
    "Store",
    "Tally",
    "actor_for",
    "announce",
    "call_off",
    "tell",
    "companies_to_work_on",
    "current_task",
    "answers_of",
    "dialog_of",
    "grants",
    "hooks",
    "is_copy",
    "is_served",
    "issue_token",
    "pause_before_retry",
    "progress_of",
    "raise_alert",
    "runs_deleting",
    "wait_for",
    "waits_for_a_lock",
    "wake_sources",
    "webhooks",
    "why_job_waits",
]


def wake_sources() -> None:
    """Once this transaction commits, the workers look at `hooks.sources`."""
    wake(Topic.SOURCES)
