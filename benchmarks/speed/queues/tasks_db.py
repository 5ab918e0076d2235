"""django-tasks-db, polling every 50 ms. It keeps each job's result."""

from collections.abc import Sequence

from django.core.management import call_command
from django.db import transaction
from django_tasks import task
from django_tasks_db.models import DBTaskResult

from batchjobs.kit import db
from benchmarks.speed.queues.base import Queue, stamp


@task
def run(number: int) -> None:
    stamp(number)


class TasksDb(Queue):
    name = "django-tasks-db"

    def empty(self) -> None:
        db.execute("TRUNCATE :table", table=db.table(DBTaskResult))

    @transaction.atomic
    def enqueue(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self.enqueue_one(number)

    def enqueue_one(self, number: int) -> None:
        run.enqueue(number)

    def is_busy(self) -> bool:
        return DBTaskResult.objects.filter(status__in=["READY", "RUNNING"]).exists()

    def work(self) -> None:
        call_command("db_worker", interval=0.05, startup_delay=False, reload=False, verbosity=0)
