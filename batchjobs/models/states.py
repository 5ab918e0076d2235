"""Statuses and other choices. The manual's page on architecture draws the moves between statuses."""

from django.db import models


class Status(models.TextChoices):
    WITHHOLD = "withhold", "Withhold"
    WAITING = "waiting", "Waiting"
    READY = "ready", "Ready"
    EXECUTING = "executing", "Executing"
    ENDED = "ended", "Ended"
    ERROR = "error", "Error"
    DID_NOT_RUN = "did_not_run", "Didn't run"
    CANCELING = "canceling", "Canceling"
    CANCELED = "canceled", "Canceled"


class Condition(models.TextChoices):
    FINISHED = "finished", "Finished"
    ERROR = "error", "Error"
    FINISHED_OR_ERROR = "finished_or_error", "Finished or error"


class Constraint(models.TextChoices):
    ALL = "all", "All dependencies"
    ANY = "any", "Any dependency"


class Priority(models.IntegerChoices):
    """The values are weights: the priorities that have tasks waiting share a thread in these proportions."""

    LOW = 5, "Low"
    NORMAL = 10, "Normal"
    HIGH = 15, "High"
    CRITICAL = 30, "Critical"


class Outcome(models.TextChoices):
    """How an attempt came to its end."""

    ENDED = "ended", "Ended"
    ERROR = "error", "Error"
    CANCELED = "canceled", "Canceled"
    ABORTED = "aborted", "Aborted"
    TIMED_OUT = "timed_out", "Timed out"
    CRASHED = "crashed", "Worker lost"
    CONTENDED = "contended", "Lock or connection trouble"
    HANDED_BACK = "handed_back", "Handed back"
    POSTPONED = "postponed", "Asked to be tried later"
    PARKED = "parked", "Asked a person"


RUNNING = (Status.EXECUTING, Status.CANCELING)
ACTIVE = (Status.READY, *RUNNING)
UNSTARTED = (Status.WAITING, Status.READY)
FINISHED = (Status.ENDED, Status.ERROR, Status.CANCELED)
