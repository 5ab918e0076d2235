"""What surrounds each attempt: its signals for tracing and error reports, and knowing whose code is running."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from django.dispatch import Signal

from batchjobs import logs
from batchjobs.engine.attempts.endings import ending_for
from batchjobs.engine.claiming.claimer import Claim
from batchjobs.models import Outcome

# Both are sent in the worker's own thread, with `attempt`. A receiver that raises is logged, and harms no task.
attempt_started, attempt_finished = Signal(), Signal()


@dataclass
class TracedAttempt:
    task: str
    caption: str
    number: int
    job_id: int
    run_id: int
    outcome: str = ""
    # This is set only when the outcome is "error".
    error: BaseException | None = None
    # Receivers may keep values here from the first signal to the second.
    notes: dict[str, Any] = field(default_factory=dict)


# The claim whose task or on_commit hook is running now.
current_claim: ContextVar[Claim | None] = ContextVar("batchjobs_claim", default=None)


@contextmanager
def on_behalf_of(claim: Claim) -> Iterator[None]:
    outer = current_claim.set(claim)
    try:
        with logs.about(claim.job_id, claim.id, claim.attempt):
            yield
    finally:
        current_claim.reset(outer)


@contextmanager
def traced(claim: Claim) -> Iterator[None]:
    with on_behalf_of(claim):
        if not (attempt_started.receivers or attempt_finished.receivers):
            yield
            return
        attempt = TracedAttempt(claim.name, claim.caption, claim.attempt, claim.job_id, claim.run_id)
        attempt_started.send_robust(TracedAttempt, attempt=attempt)
        try:
            yield
            attempt.outcome = Outcome.ENDED.value
        except BaseException as error:
            attempt.outcome = ending_for(error).outcome.value
            attempt.error = error if attempt.outcome == Outcome.ERROR else None
            raise
        finally:
            attempt_finished.send_robust(TracedAttempt, attempt=attempt)
