"""The last 24 hours, by the hour: how many runs ended, and how much they did."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from batchjobs.engine import hooks
from batchjobs.kit import db, shown_zone
from batchjobs.models import Run, Status

MOST_RUNS = 5000
HOUR = timedelta(hours=1)


@dataclass
class Hour:
    start: datetime
    runs: int = 0
    failed: int = 0
    rows: int = 0

    @property
    def label(self) -> str:
        return f"{self.start.astimezone(shown_zone.current()):%H}"


def hours_of(runs: QuerySet[Run]) -> tuple[list[Hour], bool]:
    """Return the last 24 hours, and whether the limit of `MOST_RUNS` was reached. Only the latest runs are counted."""
    first = timezone.localtime(timezone=shown_zone.current()).replace(minute=0, second=0, microsecond=0)
    first = first.astimezone(UTC) - 23 * HOUR
    hours = [Hour(first + number * HOUR) for number in range(24)]
    done = {name for tally in hooks.tallies for name in tally.done}
    ended = runs.filter(ended_at__gte=first).order_by("-ended_at").values_list("ended_at", "status", "counts")
    # Without the preference for indexes, a filter by company makes PostgreSQL sort all the runs of the day.
    with transaction.atomic(), db.indexes_preferred():
        found = list(ended[:MOST_RUNS])
    for ended_at, status, counts in found:
        hour = hours[min(((ended_at or first) - first) // HOUR, 23)]
        hour.runs += 1
        hour.failed += status == Status.ERROR
        hour.rows += sum(number for name, number in counts.items() if name in done)
    return hours, len(found) == MOST_RUNS
