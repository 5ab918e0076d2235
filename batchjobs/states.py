"""Statuses, and the one table of moves between them."""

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
    """Weights: a thread's share goes to each waiting priority in this proportion."""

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


RUNNING = (Status.EXECUTING, Status.CANCELING)
ACTIVE = (Status.READY, *RUNNING)
UNSTARTED = (Status.WAITING, Status.READY)
FINISHED = (Status.ENDED, Status.ERROR, Status.CANCELED)
AT_REST = (Status.WITHHOLD, Status.WAITING, *FINISHED)

# What happens: the statuses it may happen in. Writes are conditional on these, and buttons follow them.
MOVES: dict[str, tuple[Status, ...]] = {
    "job: withhold": (Status.WAITING, *ACTIVE),  # to Withhold; a running recurring job gets there after its run
    "job: release": (Status.WITHHOLD, Status.CANCELED, *ACTIVE),  # to Waiting
    "job: run": AT_REST,  # to Waiting, due at once
    "job: cancel": (Status.WITHHOLD, Status.WAITING, Status.READY, Status.EXECUTING),  # to Canceling, Canceled
    "run: start": (Status.READY,),  # to Executing, with its first claim
    "run: finish": ACTIVE,  # to Ended, Error or Canceled
    "run: resume": (Status.ERROR, Status.CANCELED),  # to Executing
    "task: weigh": (Status.WAITING,),  # to Ready or Didn't run
    "task: claim": (Status.READY,),  # to Executing
    "task: finish": RUNNING,  # to Ended, Error or Canceled, or to Ready for another attempt
    "task: drop": UNSTARTED,  # to Didn't run, when its run is canceled
    "task: ask to stop": (Status.EXECUTING,),  # to Canceling
    "task: abort": RUNNING,  # to Canceling, then Canceled
    "task: resume": (Status.ERROR, Status.CANCELED, Status.DID_NOT_RUN),  # to Waiting
}


def sql_sources(move: str) -> str:
    """The move's statuses as SQL literals: a parameter would keep a prepared plan off the partial indexes."""
    return ", ".join(f"'{status.value}'" for status in MOVES[move])
