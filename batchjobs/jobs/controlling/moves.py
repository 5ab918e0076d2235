"""Whether a job may start, and the one table of what can be done to it in each state.

A job's state says nothing of how its last run went. That is the run's own status, which pages show beside it.
"""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, Self

from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from batchjobs.kit.language import Words
from batchjobs.models import ACTIVE, BatchJob, Status
from batchjobs.tasks.named import form_of
from batchjobs.tasks.registry import is_only_for_code


class State(Enum):
    """Each member has the state's label, the status whose colour it takes, and what a page says of it."""

    RUNNING = pgettext_lazy("status", "Running"), Status.EXECUTING, ""
    CANCELING = pgettext_lazy("status", "Canceling"), Status.CANCELING, _("Its run has been asked to stop.")
    SCHEDULED = pgettext_lazy("status", "Scheduled"), Status.WAITING, ""
    ON_REQUEST = pgettext_lazy("status", "On request"), Status.WAITING, _("It waits for a trigger or a request.")
    HELD_BY_FAILURE = (
        # Translators: A failed run holds the job back. "Withheld" is another state, which a person has chosen.
        pgettext_lazy("status", "Held back"),
        Status.WITHHOLD,
        _("Nothing later starts until its failed run is mended or dismissed."),
    )
    WITHHELD = pgettext_lazy("status", "Withheld"), Status.WITHHOLD, _("It is withheld until someone releases it.")
    STOPPED = (
        pgettext_lazy("status", "Stopped"),
        Status.CANCELED,
        _("No schedule, trigger or event starts it until someone releases it."),
    )
    # Translators: The job will not run again.
    OVER = pgettext_lazy("status", "Over"), Status.DID_NOT_RUN, _("No further run is planned.")

    def __new__(cls, *parts: Words) -> Self:
        # Enum compares the members' values, and that would translate the texts on import. So each is given a number.
        member = object.__new__(cls)
        member._value_ = len(cls.__members__)
        return member

    def __init__(self, label: Words, tone: str, sentence: Words) -> None:
        self._label, self.tone, self._sentence = label, tone, sentence

    @property
    def label(self) -> str:
        return str(self._label)

    @property
    def sentence(self) -> str:
        return str(self._sentence)


class Move(NamedTuple):
    label: Words
    states: tuple[State, ...]
    # What the user is told afterwards.
    done: Words
    # The move fits a job in one of its states only if this is true of the job too.
    only_if: Callable[[BatchJob], bool] = lambda job: True
    makes_tasks_run: bool = False


def state_of(job: BatchJob) -> State:
    if job.status in ACTIVE:
        return State.CANCELING if job.status == Status.CANCELING else State.RUNNING
    if job.is_stopped or _was_canceled_unstarted(job):
        return State.STOPPED
    if job.held and (_has_plans(job) or job.on_request):
        return State.WITHHELD
    if job.is_held_by_failure and (_has_plans(job) or job.on_request):
        return State.HELD_BY_FAILURE
    return State.SCHEDULED if _has_plans(job) else State.ON_REQUEST if job.on_request else State.OVER


def fits(name: str, job: BatchJob) -> bool:
    return state_of(job) in MOVES[name].states and MOVES[name].only_if(job)


def fitting(job: BatchJob) -> list[str]:
    return [name for name in MOVES if fits(name, job)]


def recurs(job: BatchJob) -> bool:
    return hasattr(job, "recurrence")


def _has_plans(job: BatchJob) -> bool:
    return bool(job.next_occurrence or job.requested_at)


def _was_canceled_unstarted(job: BatchJob) -> bool:
    """Whether this is a one-off job that was canceled before it did anything, so that it can still have its run."""
    is_one_off = job.status == Status.CANCELED and not (job.on_request or _has_plans(job) or recurs(job))
    return is_one_off and bool(job.last_run and job.last_run.started_at is None)


_ACTIVE = (State.RUNNING, State.CANCELING)
_AHEAD = (State.SCHEDULED, State.HELD_BY_FAILURE, State.WITHHELD)
MOVES = {
    "run": Move(
        pgettext_lazy("button", "Run now"),
        tuple(State),
        _("A run is requested."),
        lambda job: job.on_request or job.status not in ACTIVE,
        makes_tasks_run=True,
    ),
    # Withholding a running job takes effect after that run.
    "withhold": Move(
        pgettext_lazy("button", "Withhold"),
        (*_ACTIVE, State.SCHEDULED, State.ON_REQUEST, State.HELD_BY_FAILURE),
        _("The job is withheld."),
        lambda job: (_has_plans(job) or job.on_request) and not (job.held or job.is_stopped),
    ),
    "release": Move(
        pgettext_lazy("button", "Release"),
        (*_ACTIVE, State.WITHHELD, State.STOPPED),
        _("The job is released."),
        lambda job: job.status not in ACTIVE or job.held or job.is_stopped,
        makes_tasks_run=True,
    ),
    "cancel": Move(
        pgettext_lazy("button", "Cancel"),
        (State.RUNNING,),
        _("The run is canceled. Tasks that are executing have been asked to stop."),
    ),
    "call_off": Move(
        pgettext_lazy("button", "Cancel"),
        _AHEAD,
        _("The job is canceled."),
        lambda job: _has_plans(job) and not recurs(job),
    ),
    "end": Move(
        pgettext_lazy("button", "End the schedule"),
        _AHEAD,
        # Translators: "Release" is the name of a button.
        _("The schedule is ended. Release starts it again."),
        lambda job: _has_plans(job) and recurs(job),
    ),
    # A copy has no name, and so not the form from which its tasks take their parameters.
    "copy": Move(
        pgettext_lazy("button", "Copy"),
        tuple(State),
        _("This is the copy, and it is yours."),
        lambda job: not (form_of(job.name) or any(map(is_only_for_code, job.tasks.values_list("name", flat=True)))),
        makes_tasks_run=True,
    ),
}
