"""Small separate jobs whose workers reach the database through a proxy that delays."""

import os
from contextlib import closing
from functools import partial
from pathlib import Path

from batchproject.private_db import PrivateDatabase
from benchmarks.proxy import Proxy
from benchmarks.speed.harness import Report
from benchmarks.speed.peers import installed
from benchmarks.speed.queues.measures import compare, far_round
from benchmarks.speed.queues.ours import Ordinary, Quick


def run(report: Report) -> None:
    queues = [Ordinary(), Quick(), *installed(["pgqueuer", "dbos"])]
    with closing(Proxy(PrivateDatabase(Path(os.environ["BATCH_HOME"])))) as proxy:
        compare(report, queues, partial(far_round, proxy))
