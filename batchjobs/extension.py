"""All that an app which extends the engine may use beyond `api`, `kit` and the models. It is not public."""

from batchjobs.alerts.raising import raise_alert
from batchjobs.engine import hooks
from batchjobs.engine.finish import pause_before_retry
from batchjobs.engine.hooks import Measure, StopWorker, Tally
from batchjobs.engine.running import HandBack, RunningTask
from batchjobs.engine.side import SideConnection
from batchjobs.jobs.status import progress_of
from batchjobs.jobs.waiting import is_served, why_job_waits
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.server.following import wait_for
from batchjobs.tasks.clean_up import runs_deleting
from batchjobs.tasks.dialogs import answers_of, dialog_of
from batchjobs.tasks.plan import PlannedTask
from batchjobs.tasks.rates import Rate, RateReached
from batchjobs.tasks.registry import MAX_TRIES, RegisteredTask
from batchjobs.tasks.runtime import RunHeader

__all__ = [
    "MAX_TRIES",
    "HandBack",
    "Measure",
    "PlannedTask",
    "Rate",
    "RateReached",
    "RegisteredTask",
    "RunHeader",
    "RunningTask",
    "SideConnection",
    "StopWorker",
    "Tally",
    "answers_of",
    "dialog_of",
    "hooks",
    "is_served",
    "pause_before_retry",
    "progress_of",
    "raise_alert",
    "runs_deleting",
    "wait_for",
    "wake_sources",
    "why_job_waits",
]


def wake_sources() -> None:
    """Once this transaction commits, the workers look at `hooks.sources`."""
    wake(Topic.SOURCES)
