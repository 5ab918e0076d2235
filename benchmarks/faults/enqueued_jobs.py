"""Enqueued jobs, most of them quick, and their part of the oracle."""

from collections import Counter
from collections.abc import Iterator

from django.db import transaction

from batchjobs.models import BatchJob
from benchmarks.faults.batch_tasks import send, send_quickly
from benchmarks.faults.models import Receipt

QUICK_ONES = 100


class EnqueuedJobs:
    def __init__(self) -> None:
        self._jobs: list[int] = []  # the id of each, by its number

    def feed(self) -> None:
        """Quick ones in bulk, and an ordinary one that is enqueued twice with its key."""
        first = len(self._jobs)
        self._jobs += send_quickly.enqueue_many({"number": number} for number in range(first, first + QUICK_ONES))
        number = len(self._jobs)
        with transaction.atomic():
            [job_id] = {send.enqueue({"number": number}, unique_key=str(number)).pk for _ in range(2)}
        self._jobs.append(job_id)

    def statuses(self) -> Counter[str]:
        return Counter(self._statuses_by_job().values())

    def findings(self) -> Iterator[tuple[str, int]]:
        statuses, written = self._statuses_by_job(), Counter(Receipt.objects.values_list("number", flat=True))
        yield "enqueued jobs that were lost or invented", len(statuses.keys() ^ set(self._jobs))
        may_write = {"ended": {1}, "error": {0}, "canceled": {0, 1}}  # a cancel can come as its task returns
        wrong = (written[number] not in may_write.get(statuses.get(job), ()) for number, job in enumerate(self._jobs))
        yield "enqueued jobs that are unfinished, or whose work was lost or doubled", sum(wrong)

    def _statuses_by_job(self) -> dict[int, str]:
        return dict(BatchJob.objects.filter(is_enqueued=True).values_list("pk", "status"))
