"""Procrastinate, with four jobs at a time in each worker. It keeps finished jobs and their events."""

from collections.abc import Sequence

import procrastinate
import psycopg

from batchjobs.kit import db
from benchmarks.speed.queues.base import Queue, database_url, stamp

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=database_url(), min_size=1, max_size=5))


@app.task(name="stamp")
async def run(number: int) -> None:
    stamp(number)


class Procrastinate(Queue):
    name, has_bulk = "Procrastinate", True

    def install(self) -> None:
        app.open().schema_manager.apply_schema()

    def empty(self) -> None:
        db.execute("TRUNCATE procrastinate_jobs CASCADE")

    def enqueue(self, numbers: Sequence[int]) -> None:
        with psycopg.connect(database_url()) as link:
            deferrer = run.configure(connection=link)
            for number in numbers:
                deferrer.defer(number=number)

    def enqueue_one(self, number: int) -> None:
        run.defer(number=number)

    def enqueue_many(self, numbers: Sequence[int]) -> None:
        run.batch_defer(*[{"number": number} for number in numbers])

    def is_busy(self) -> bool:
        return bool(db.fetch("SELECT 1 FROM procrastinate_jobs WHERE status IN ('todo', 'doing') LIMIT 1"))

    def work(self) -> None:
        app.run_worker(concurrency=4)
