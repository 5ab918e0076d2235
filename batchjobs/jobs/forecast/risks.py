"""Alerting as soon as the forecast shows that a deadline will be missed."""

import time

from batchjobs.alerts import raising
from batchjobs.jobs.forecast import gathering, words
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.models import Origin, companies_of_job

# A server spends at most one part in so many of its time on forecasts.
PAUSE_FOR_EACH_SECOND = 50


def alert_on_risks() -> None:
    if not gathering.has_deadline_ahead():
        return
    now = db.now()
    for work in gathering.forecast():
        # A deadline that has passed has an alert of its own.
        if work.is_at_risk and work.deadline and work.deadline > now and work.job.origin != Origin.RETIRED:
            companies = companies_of_job(work.job)
            readers = Actor.program(
                companies=None if scopes.UNKNOWN in companies or not scopes.are_set_up() else companies
            )
            raising.deadline_at_risk(work.job, work.deadline, words.outlook_in_words(work, readers))


class RiskWatch:
    def __init__(self) -> None:
        self._next_at = 0.0

    def look(self) -> None:
        if (began := time.monotonic()) >= self._next_at:
            alert_on_risks()
            self._next_at = began + (time.monotonic() - began) * PAUSE_FOR_EACH_SECOND
