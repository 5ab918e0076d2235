"""A report that follows two jobs by date, whose dates come in different orders, and its part of the oracle."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from random import Random

from batchjobs.api import After, BatchHeader, run_job_now
from batchjobs.jobs import names
from batchjobs.jobs.controlling import backfill
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import Run, TaskRun
from benchmarks.faults.batch_tasks import note_date

FIRST = date(2020, 1, 1)


class DatedChain:
    def __init__(self, random: Random) -> None:
        self._random, self._days = random, 0
        self._lagging: list[date] = []
        for name, triggers in (("sales", []), ("stock", []), ("report", [After("sales", "stock")])):
            header = BatchHeader(name.capitalize(), name=name)
            header.add_task(note_date)
            header.triggers = triggers
            header.save()

    def feed(self) -> None:
        """Sales gets the next date, by a backfill that is sent twice. Stock gets one of the last few."""
        day, self._days = FIRST + timedelta(days=self._days), self._days + 1
        for _ in range(2):
            backfill.request(names.find("sales").pk, day, day, by=PROGRAM)
        self._lagging.append(day)
        if len(self._lagging) > 3:
            run_job_now("stock", date=self._lagging.pop(self._random.randrange(4)))

    def findings(self) -> Iterator[tuple[str, int]]:
        sales, stock = (_dates(name, status="ended") for name in ("sales", "stock"))
        yield "dates of sales that were lost or done twice", (len(sales) < self._days / 2) + sales.total() - len(sales)
        yield "reports that did not run once for each date that both had", _dates("report") != sales & stock
        reports = TaskRun.objects.filter(run__job__name="report", status="ended").values_list("result", flat=True)
        yield "reports from another date's inputs", sum(one["inputs"] != [one["date"]] * 2 for one in reports)


def _dates(name: str, **having: str) -> Counter[date]:
    return Counter(Run.objects.filter(job__name=name, **having).values_list("date", flat=True))
