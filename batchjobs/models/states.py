"""Statuses and other choices. The manual's page on architecture draws the moves between statuses."""

from django.db import models
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy


class Status(models.TextChoices):
    # Translators: The job is on hold, and does not start until someone releases it.
    WITHHOLD = "withhold", pgettext_lazy("status", "Withhold")
    WAITING = "waiting", pgettext_lazy("status", "Waiting")
    READY = "ready", pgettext_lazy("status", "Ready")
    EXECUTING = "executing", pgettext_lazy("status", "Executing")
    # Translators: The work has completed without an error.
    ENDED = "ended", pgettext_lazy("status", "Ended")
    ERROR = "error", pgettext_lazy("status", "Error")
    DID_NOT_RUN = "did_not_run", pgettext_lazy("status", "Didn't run")
    CANCELING = "canceling", pgettext_lazy("status", "Canceling")
    CANCELED = "canceled", pgettext_lazy("status", "Canceled")


class Condition(models.TextChoices):
    # Translators: A task waits for another to complete without an error.
    FINISHED = "finished", pgettext_lazy("status", "Finished")
    ERROR = "error", pgettext_lazy("status", "Error")
    FINISHED_OR_ERROR = "finished_or_error", pgettext_lazy("status", "Finished or error")


class Constraint(models.TextChoices):
    ALL = "all", _("All dependencies")
    ANY = "any", _("Any dependency")


class Priority(models.IntegerChoices):
    """The values are weights: the priorities that have tasks waiting share a thread in these proportions."""

    LOW = 5, pgettext_lazy("priority", "Low")
    NORMAL = 10, pgettext_lazy("priority", "Normal")
    HIGH = 15, pgettext_lazy("priority", "High")
    CRITICAL = 30, pgettext_lazy("priority", "Critical")


class Outcome(models.TextChoices):
    """How an attempt came to its end."""

    ENDED = "ended", pgettext_lazy("status", "Ended")
    ERROR = "error", pgettext_lazy("status", "Error")
    CANCELED = "canceled", pgettext_lazy("status", "Canceled")
    ABORTED = "aborted", pgettext_lazy("status", "Aborted")
    TIMED_OUT = "timed_out", pgettext_lazy("status", "Timed out")
    CRASHED = "crashed", pgettext_lazy("status", "Worker lost")
    CONTENDED = "contended", pgettext_lazy("status", "Lock or connection trouble")
    # Translators: A worker gave its task back to the queue, unfinished.
    HANDED_BACK = "handed_back", pgettext_lazy("status", "Handed back")
    POSTPONED = "postponed", pgettext_lazy("status", "Asked to be tried later")
    # Translators: The task has stopped to wait for a person's answer.
    PARKED = "parked", pgettext_lazy("status", "Asked a person")


RUNNING = (Status.EXECUTING, Status.CANCELING)
ACTIVE = (Status.READY, *RUNNING)
UNSTARTED = (Status.WAITING, Status.READY)
FINISHED = (Status.ENDED, Status.ERROR, Status.CANCELED)
