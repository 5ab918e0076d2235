"""The django-q2 cluster under a batch server: `python -m batchjobs.server`, started by `process.ClusterProcess`."""

import json
import os
import select
import signal
import sys

import django
from django.conf import settings


def main() -> None:
    launch = json.loads(sys.argv[1])
    settings.DATABASES["default"]["NAME"] = launch["database"]
    # django-q2 reads this once, on import. The host's name and broker stay, so async_task() reaches the host's queue.
    settings.Q_CLUSTER = getattr(settings, "Q_CLUSTER", {}) | {
        "workers": launch["threads"],
        "queue_limit": 1,
        "recycle": 0,
        "max_rss": None,
        "scheduler": False,
        "guard_cycle": 0.5,
        "cpu_affinity": 0,
        "daemonize_workers": False,
        "sync": False,
        "timeout": 60,
        "retry": 120,
        "log_level": "ERROR",
    }
    django.setup()
    from django_q.cluster import Cluster

    from batchjobs.server import sigterm
    from batchjobs.server.broker import WorkerSupply, die_with_server
    from batchjobs.server.connections import leave_pools

    leave_pools()
    cluster = Cluster(broker=WorkerSupply(launch["server"], launch["stop_fd"], launch["life_fd"]))
    cluster.start()
    # django-q2's own signal handlers wait for the workers without limit, so they are removed. The batch server drains
    # the workers itself, and then kills the process group.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sigterm.outlive()
    while cluster.sentinel.is_alive():
        if select.select([launch["life_fd"]], [], [], 0.5)[0]:
            die_with_server(launch["life_fd"])
    os._exit(1)


main()
