"""PgQueuer on asyncpg and uvloop, taking 200 jobs at a time with no cap. A finished job leaves a line in its log."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import asyncpg
import uvloop
from pgqueuer import PgQueuer
from pgqueuer.db import AsyncpgDriver
from pgqueuer.queries import Queries

from batchjobs.kit import db
from benchmarks.speed.queues.base import Queue, database_url, stamp


class PgQueuerQueue(Queue):
    name, jobs, has_bulk = "PgQueuer", 20_000, True
    jobs_at_a_distance, wait_seconds = (15_000, 10_000), 0.0
    sizes = {"batch_size": 200, "max_concurrent_tasks": 0}

    @cached_property
    def wait(self) -> Any:
        return uvloop.new_event_loop().run_until_complete

    @cached_property
    def link(self) -> Any:
        return self.wait(asyncpg.connect(database_url()))

    @cached_property
    def queries(self) -> Queries:
        return Queries(AsyncpgDriver(self.link))

    def install(self) -> None:
        if not db.fetch("SELECT to_regclass('pgqueuer')")[0][0]:
            self.wait(self.queries.install())

    def empty(self) -> None:
        db.execute("TRUNCATE pgqueuer, pgqueuer_log, pgqueuer_statistics")

    def enqueue(self, numbers: Sequence[int]) -> None:
        async def in_one_transaction() -> None:
            async with self.link.transaction():
                for number in numbers:
                    await self.queries.enqueue("stamp", str(number).encode())

        self.wait(in_one_transaction())

    def enqueue_one(self, number: int) -> None:
        self.enqueue_many([number])

    def enqueue_many(self, numbers: Sequence[int]) -> None:
        payloads = [str(number).encode() for number in numbers]
        self.wait(self.queries.enqueue(["stamp"] * len(numbers), payloads, [0] * len(numbers)))

    def is_busy(self) -> bool:
        return bool(db.fetch("SELECT 1 FROM pgqueuer LIMIT 1"))

    def work(self) -> None:
        async def consume() -> None:
            consumer = PgQueuer(AsyncpgDriver(await asyncpg.connect(database_url())))

            @consumer.entrypoint("stamp")
            async def run(job: Any) -> None:
                if self.wait_seconds:
                    await asyncio.sleep(self.wait_seconds)
                stamp(int(job.payload))

            await consumer.run(**self.sizes)

        uvloop.run(consume())


class Waiting(PgQueuerQueue):
    name, jobs, wait_seconds = "PgQueuer, 50 in flight in each worker", 3000, 0.1
    sizes = {"batch_size": 10, "max_concurrent_tasks": 50}
