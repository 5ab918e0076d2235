"""A batch server's row: taking a name, renewing leases, and marking it as stopped."""

import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from itertools import count
from uuid import uuid4

import psutil
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.engine.attempts.other_code import our_code
from batchjobs.jobs import calls
from batchjobs.kit import db
from batchjobs.models import BatchGroup, BatchServer, Fate
from batchjobs.scheduling import serial, timetable
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import registry

# Records that the server is alive, and renews the given workers' leases. It returns no row if another process has taken
# over the server's name.
_HEARTBEAT = """
WITH server AS (
    UPDATE batchjobs_batchserver SET last_seen = clock_timestamp() WHERE id = :server AND instance = :instance
    RETURNING id
), leases AS (
    UPDATE batchjobs_worker SET lease_until = clock_timestamp() + :lease WHERE id = ANY(ARRAY(
        SELECT id FROM batchjobs_worker WHERE id = ANY(:workers::bigint[]) FOR NO KEY UPDATE SKIP LOCKED))
)
SELECT id FROM server
"""
# Whether the server has a task that is ready or executing, a due job, a request that has not been noticed, or a
# call whose run is over. It is one statement, so that work which moves from one of these states to the next cannot be
# missed. A task that waits for the next active period does not count.
_HAS_TASKS = """
SELECT EXISTS (
        SELECT FROM batchjobs_taskrun WHERE status = 'ready' AND group_id = ANY(:groups::bigint[])
          AND (start_by IS NULL OR ready_at <= statement_timestamp()))
    OR EXISTS (SELECT FROM batchjobs_taskrun WHERE worker_id IS NOT NULL AND (
        group_id = ANY(:groups::bigint[]) OR worker_id IN (SELECT id FROM batchjobs_worker WHERE server_id = :server)))
    OR EXISTS (
        SELECT FROM batchjobs_batchjob j WHERE status = 'waiting' AND NOT is_behind AND due_at <= statement_timestamp()
          AND (group_id = ANY(:groups::bigint[]) OR spans_groups AND EXISTS (
            SELECT FROM batchjobs_batchtask WHERE job_id = j.id AND group_id = ANY(:groups::bigint[])))
          AND (serial_key = '' OR NOT EXISTS (
            SELECT FROM batchjobs_run
            WHERE serial_key = j.serial_key AND serial_key <> '' AND status IN ('ready', 'executing', 'canceling'))))
    OR EXISTS (SELECT FROM batchjobs_runrequest WHERE NOT is_noticed)
    OR EXISTS (SELECT FROM batchjobs_runrequest q WHERE is_awaited AND NOT is_pending
        AND (SELECT ended_at IS NULL FROM batchjobs_run WHERE id = q.run_id) IS NOT TRUE)
"""


@transaction.atomic
def register(name: str, threads: int, groups: Sequence[str]) -> BatchServer:
    """Create or take over the server's row. With no name, use the host's, with a number if that is in use.

    If a live server has the given name, as in a restart that overlaps, it works on under another until it stops.
    """
    db.lock("batchjobs", "server names")
    host = socket.gethostname()
    taken = {server.name: server for server in BatchServer.objects.alive() if not _has_died(server, host)}
    if older := taken.get(name):
        BatchServer.objects.filter(pk=older.pk).update(name=f"{name[:70]} (replaced {older.pk})", is_replaced=True)
    names = (host[:90] if number == 1 else f"{host[:90]}-{number}" for number in count(1))
    server, _ = BatchServer.objects.update_or_create(
        name=name or next(candidate for candidate in names if candidate not in taken),
        defaults={
            "instance": uuid4(),
            "host": host,
            "pid": os.getpid(),
            "threads": threads,
            "tasks": sorted(registry.tasks),
            "code": our_code(),
            "max_threads": None,
            "draining": False,
            "stopped": False,
            "is_replaced": False,
            "started_at": Now(),
            "last_seen": Now(),
        },
    )
    server.groups.set([BatchGroup.named(group) for group in groups])
    server.workers.filter(fate="").update(fate=Fate.CRASHED)
    # This makes other servers' workers learn which tasks to leave to this server.
    wake(Topic.CONTROL)
    return server


def heartbeat(server: BatchServer, healthy_workers: list[int]) -> bool:
    """Renew the healthy workers' leases. Returns False if another process has taken over the server's name."""
    lease = timedelta(seconds=setting("LEASE_SECONDS"))
    params = {"server": server.pk, "instance": server.instance, "lease": lease, "workers": db.id_array(healthy_workers)}
    return bool(db.query(_HEARTBEAT, **params))


def mark_stopped(server: BatchServer) -> None:
    BatchServer.objects.filter(pk=server.pk, instance=server.instance).update(stopped=True, last_seen=Now())


def forget_replaced() -> None:
    """Delete the rows of replaced servers that have gone, since nobody will start them again."""
    if db.any_row(BatchServer, "is_replaced"):
        BatchServer.objects.filter(is_replaced=True, workers=None).exclude(pk__in=BatchServer.objects.alive()).delete()


def has_work(server: BatchServer) -> bool:
    """Whether anything that the server could take is due, ready, executing or about to be retried."""
    serial.free_heads()
    calls.settle_calls()
    timetable.notice_requests()
    listed = set(server.groups.values_list("name", flat=True))
    paused = set(BatchGroup.objects.filter(paused=True).values_list("name", flat=True))
    sources = [s for s in hooks.sources if s.group not in paused and (not listed or s.group in listed)]
    served = BatchGroup.objects.filter(paused=False).filter(Q(name__in=listed) if listed else Q())
    is_draining = BatchServer.objects.filter(pk=server.pk, draining=True).exists()
    groups = db.id_array(() if is_draining else served.values_list("pk", flat=True))
    # Sources are asked before and after the tasks, because a task can make work for a source, and a source for a task.
    return (
        any(source.waiting() for source in sources)
        or db.query(_HAS_TASKS, server=server.pk, groups=groups)[0][0]
        or any(source.waiting() for source in sources)
    )


def process_status(pid: int) -> str:
    try:
        status = psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_DEAD
    return psutil.STATUS_DEAD if status == psutil.STATUS_ZOMBIE else status


def _has_died(server: BatchServer, host: str) -> bool:
    return server.host == host and (server.pid == os.getpid() or process_status(server.pid) == psutil.STATUS_DEAD)
