"""What a task passes on to the work that it starts: its requester, its company, and its place in a chain."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

from django.utils import timezone

from batchjobs.engine.attempts.tracing import current_claim
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor
from batchjobs.models import Lineage, People, Run, companies_of_job


class CausingRun:
    """The run whose task is executing now. What it finds out is kept, since a task may enqueue thousands of jobs."""

    def __init__(self, run_id: int) -> None:
        self.run = Run.objects.select_related("job").get(pk=run_id)
        self.people = People(self.run)

    @cached_property
    def lineage(self) -> Lineage:
        return self.people.lineage_for_its_tasks()

    @cached_property
    def actor(self) -> Actor:
        return replace(self.people.actor(), companies=scopes.limit_of(self.run.job.companies))


def causing_run() -> CausingRun | None:
    claim = current_claim.get()
    return _of_attempt(claim.run_id, claim.run_key, claim.id, claim.attempt) if claim else None


@lru_cache(maxsize=1)
def _of_attempt(run_id: int, *attempt: object) -> CausingRun:
    return CausingRun(run_id)


def lineage_of_new_work(start: datetime | None = None, *, is_at_once: bool = True) -> dict[str, Any] | None:
    """Return the lineage to store, or None unless a task is starting the work. Raises Runaway."""
    if not (cause := causing_run()):
        return None
    if not is_at_once or (start and start > timezone.now()):
        return cause.lineage.after_a_pause().to_store()
    cause.lineage.refuse_if_endless()
    return cause.lineage.to_store()


def companies_of_new_work() -> list[str]:
    """Return the companies of a new job that names none, which are those of the task that makes it."""
    return companies_of_job(cause.run.job) if (cause := causing_run()) else []
