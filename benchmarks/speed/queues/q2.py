"""django-q2 with a message per task, on the ORM broker, tuned in benchmarks.settings. It keeps no results."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import psutil
from django.db import transaction
from django_q.brokers import get_broker
from django_q.models import OrmQ
from django_q.tasks import async_chain, async_task

from batchjobs.kit import db
from benchmarks.speed.queues.base import Queue, processes

STAMP = "benchmarks.speed.queues.base.stamp"


class DjangoQ2(Queue):
    name, can_chain = "django-q2, tuned", True

    def empty(self) -> None:
        db.execute("TRUNCATE django_q_ormq, django_q_task")

    @transaction.atomic
    def enqueue(self, numbers: Sequence[int]) -> None:
        broker = get_broker()
        for number in numbers:
            async_task(STAMP, number, broker=broker)

    def enqueue_chain(self, steps: int) -> None:
        async_chain([(STAMP, (step,), {"save": True}) for step in range(steps)])  # it goes on only from a saved result

    def is_busy(self) -> bool:
        return OrmQ.objects.exists()

    def workers(self) -> AbstractContextManager[list[psutil.Process]]:
        return processes(["-m", "django", "qcluster", "--skip-checks"])
