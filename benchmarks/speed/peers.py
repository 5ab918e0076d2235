"""Small separate jobs, beside the other queues that are installed: see benchmarks/requirements.txt."""

from collections.abc import Iterator
from importlib.util import find_spec

from django.utils.module_loading import import_string

from benchmarks.speed.harness import Report
from benchmarks.speed.queues.base import Queue
from benchmarks.speed.queues.measures import compare
from benchmarks.speed.queues.ours import Ordinary, Quick

# By the package that each needs.
PEERS = {
    "django_q": "q2.DjangoQ2",
    "pgqueuer": "pg_queuer.PgQueuerQueue",
    "dbos": "dbos_workflows.Dbos",
    "procrastinate": "procrastinating.Procrastinate",
    "django_tasks_db": "tasks_db.TasksDb",
}


def run(report: Report) -> None:
    compare(report, {queue.name: queue for queue in (Ordinary(), Quick(), *_installed())})
    for servers in (1, 2):
        queues = {"Batchjobs": Ordinary, "Batchjobs, quick": Quick}
        compare(
            report,
            {f"{name}: {servers} x 1 thread": queue(servers=servers, threads=1) for name, queue in queues.items()},
        )


def _installed() -> Iterator[Queue]:
    for package, path in PEERS.items():
        if find_spec(package):
            queue = import_string(f"benchmarks.speed.queues.{path}")()
            queue.install()
            yield queue
        else:
            print(f"  {package} is not installed.")
