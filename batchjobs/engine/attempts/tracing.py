"""The signals around each attempt, for tracing and error reports."""

from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def traced(claim: Claim) -> Iterator[None]:
    with logs.about(claim.job_id, claim.id, claim.attempt):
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
