"""Small separate jobs, beside the other queues that are installed: see benchmarks/requirements.txt."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec

from django.utils.module_loading import import_string

from benchmarks.speed.harness import Report
from benchmarks.speed.queues.base import Queue
from benchmarks.speed.queues.measures import compare, one_round
from benchmarks.speed.queues.ours import Ordinary, Quick, SavedWithHeader

# By the package that each needs.
PEERS = {
    "django_q": "q2.DjangoQ2",
    "pgqueuer": "pg_queuer.PgQueuerQueue",
    "chancy": "chancy_jobs.Chancy",
    "dbos": "dbos_workflows.Dbos",
    "procrastinate": "procrastinating.Procrastinate",
    "django_tasks_db": "tasks_db.TasksDb",
}


def run(report: Report) -> None:
    compare(report, [Ordinary(), SavedWithHeader(), Quick(), *installed(PEERS)], one_round)


def installed(packages: Iterable[str]) -> list[Queue]:
    return [queue for package in packages if (queue := _queue_of(package))]


@cache
def _queue_of(package: str) -> Queue | None:
    if not find_spec(package):
        print(f"  {package} is not installed.")
        return None
    queue: Queue = import_string(f"benchmarks.speed.queues.{PEERS[package]}")()
    queue.install()
    return queue
