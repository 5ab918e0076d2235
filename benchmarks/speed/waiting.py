"""Work that waits 100 ms for each record, beside PgQueuer with as many in flight."""

from django.utils.module_loading import import_string

from benchmarks.speed.harness import Report
from benchmarks.speed.peers import installed
from benchmarks.speed.queues.measures import compare, waiting_round
from benchmarks.speed.queues.ours import Fetching


def run(report: Report) -> None:
    peers = [import_string("benchmarks.speed.queues.pg_queuer.Waiting")() for _ in installed(["pgqueuer"])]
    compare(report, [Fetching(), *peers], waiting_round)
