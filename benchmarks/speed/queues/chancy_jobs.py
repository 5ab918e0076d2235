"""Chancy, with 200 coroutines in each worker and eager polling. It keeps each job until it is pruned."""

import asyncio
import logging
from collections.abc import Sequence

import chancy
import uvloop
from psycopg.rows import dict_row

from batchjobs.kit import db
from benchmarks.speed.queues.base import Queue, database_url, stamp


@chancy.job(queue="benchmark")
async def run(number: int) -> None:
    stamp(number)


def _app(url: str) -> chancy.Chancy:
    return chancy.Chancy(url, no_default_plugins=True, log=logging.getLogger("chancy"))


class Chancy(Queue):
    name, jobs, has_bulk = "Chancy", 10_000, True

    def install(self) -> None:
        async def declare() -> None:
            async with _app(database_url()) as app:
                await app.migrate()
                options = {"concurrency": 200, "polling_interval": 1, "eager_polling": True}
                await app.declare(chancy.Queue("benchmark", executor=app.Executor.Async, **options))

        asyncio.run(declare())
        self.app = _app(database_url()).__enter__()

    def empty(self) -> None:
        db.execute("TRUNCATE chancy_jobs CASCADE")

    def enqueue(self, numbers: Sequence[int]) -> None:
        with self.app.sync_pool.connection() as link, link.cursor(row_factory=dict_row) as cursor:
            for number in numbers:
                self.app.sync_push_many_ex(cursor, [run.job.with_kwargs(number=number)])

    def enqueue_many(self, numbers: Sequence[int]) -> None:
        list(self.app.sync_push_many([run.job.with_kwargs(number=number) for number in numbers]))

    def is_busy(self) -> bool:
        return bool(db.fetch("SELECT 1 FROM chancy_jobs WHERE state IN ('pending', 'running') LIMIT 1"))

    def work(self) -> None:
        async def consume() -> None:
            async with _app(database_url()) as app, chancy.Worker(app) as worker:
                await worker.wait_for_shutdown()

        uvloop.run(consume())
