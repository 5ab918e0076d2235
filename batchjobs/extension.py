"""All that an app which extends the engine may use beyond `api`, `kit` and the models. It is not public."""

from batchjobs.alerts.raising import raise_alert
from batchjobs.engine import hooks
from batchjobs.engine.hooks import Measure, StopWorker, Tally
from batchjobs.engine.running import HandBack, RunningTask
from batchjobs.engine.side import SideConnection
from batchjobs.jobs.status import progress_of
from batchjobs.jobs.waiting import is_served, why_job_waits
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.server.following import wait_for

__all__ = [
    "HandBack",
    "Measure",
    "RunningTask",
    "SideConnection",
    "StopWorker",
    "Tally",
    "hooks",
    "is_served",
    "progress_of",
    "raise_alert",
    "wait_for",
    "wake_sources",
    "why_job_waits",
]


def wake_sources() -> None:
    """Once this transaction commits, the workers look at `hooks.sources`."""
    wake(Topic.SOURCES)
