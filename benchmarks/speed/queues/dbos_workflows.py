"""DBOS, with a workflow for each job, and a poll every 50 ms. It keeps each workflow.

Each worker has four threads, or 32 where the database is far away.
"""

import os
import threading
from collections.abc import Sequence

import sqlalchemy
from dbos import DBOS, DBOSClient

from batchjobs.kit import db
from benchmarks.speed.queues.base import Queue, database_url, is_far, stamp

NAME = "benchmark"


@DBOS.workflow(name="stamp")
def run(number: int) -> None:
    stamp(number)


def _launch() -> None:
    """With nothing that would reach beyond the database."""
    identity = {"name": NAME, "application_version": "1", "executor_id": str(os.getpid())}
    threads = 32 if is_far() else 4
    sizes = {"max_executor_threads": threads, "sys_db_pool_size": threads + 3}
    DBOS(
        config={"system_database_url": database_url(), "enable_otlp": False, "log_level": "ERROR", **identity, **sizes}
    )
    DBOS.launch()


class Dbos(Queue):
    name, jobs_at_a_distance = "DBOS", (1500, 1000)

    def install(self) -> None:
        _launch()
        DBOS.register_queue(NAME, polling_interval_sec=0.05, worker_concurrency=500, on_conflict="always_update")
        DBOS.destroy()
        self.client = DBOSClient(system_database_url=database_url(), application_name=NAME)
        self.engine = sqlalchemy.create_engine(database_url().replace("postgresql:", "postgresql+psycopg:"))

    def empty(self) -> None:
        db.execute("TRUNCATE dbos.workflow_status CASCADE")

    def enqueue(self, numbers: Sequence[int]) -> None:
        options = {"queue_name": NAME, "workflow_name": "stamp", "app_version": "1"}
        with self.engine.begin() as link:
            for number in numbers:
                self.client.enqueue_in_transaction(link, options, number)

    def is_busy(self) -> bool:
        return bool(db.fetch("SELECT 1 FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING') LIMIT 1"))

    def work(self) -> None:
        _launch()
        threading.Event().wait()
