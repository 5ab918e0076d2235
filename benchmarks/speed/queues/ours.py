from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import psutil
from django.db import transaction

from batchjobs.api import BatchHeader
from batchjobs.kit import db
from batchjobs.models import Worker
from benchmarks.speed import batch_tasks
from benchmarks.speed.harness import server, wipe
from benchmarks.speed.models import SalesOrder
from benchmarks.speed.queues.base import Queue

_BUSY = """
SELECT EXISTS (SELECT FROM batchjobs_batchjob WHERE status = 'waiting')
    OR EXISTS (SELECT FROM batchjobs_run WHERE status IN ('ready', 'executing', 'canceling'))
"""


class Ordinary(Queue):
    name, task = "Batchjobs", batch_tasks.numbered
    can_chain = has_bulk = True

    def __init__(self, *, servers: int = 1, threads: int = 2) -> None:
        self.servers, self.threads = servers, threads

    def empty(self) -> None:
        wipe()

    @transaction.atomic
    def enqueue(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self.enqueue_one(number)

    def enqueue_one(self, number: int) -> None:
        self.task.enqueue({"number": number})

    def enqueue_many(self, numbers: Sequence[int]) -> None:
        self.task.enqueue_many({"number": number} for number in numbers)

    def enqueue_chain(self, steps: int) -> None:
        header = BatchHeader("Chain")
        for earlier, later in pairwise([header.add_task(self.task, params={"number": step}) for step in range(steps)]):
            header.add_dependency(later, earlier)
        header.save()

    @transaction.atomic
    def is_busy(self) -> bool:
        return bool(db.fetch_by_index(_BUSY)[0][0])

    @contextmanager
    def workers(self) -> Iterator[list[psutil.Process]]:
        with ExitStack() as stack:
            for _ in range(self.servers):
                stack.enter_context(server(self.threads))
            yield list(map(psutil.Process, Worker.objects.values_list("pid", flat=True)))


class Quick(Ordinary):
    name, task, jobs = "Batchjobs, quick", batch_tasks.numbered_quickly, 20_000
    can_chain, jobs_at_a_distance = False, (12_000, 6000)


class SavedWithHeader(Ordinary):
    name, can_chain, has_bulk, jobs = "Batchjobs, saved with a header", False, False, 2000

    def enqueue_one(self, number: int) -> None:
        header = BatchHeader("Numbered")
        header.add_task(self.task, params={"number": number})
        header.save()

    def enqueue_many(self, numbers: Sequence[int]) -> None:
        self.enqueue(numbers)


class Fetching(Ordinary):
    """Its jobs are the records of one `batch_each`."""

    name = "Batchjobs, 50 fetches in each worker"

    def enqueue_many(self, numbers: Sequence[int]) -> None:
        SalesOrder.objects.all().delete()
        SalesOrder.objects.bulk_create(SalesOrder(amount=number, invoiced=False) for number in numbers)
        batch_tasks.WaitForEach.enqueue()
