"""Whether batch work is alive, for those who watch from outside. A dead server cannot raise an alert about itself."""

import logging
import threading
import time
from datetime import timedelta
from urllib.request import urlopen

from django.db.models.functions import Now

from batchjobs.conf import is_copy, setting
from batchjobs.kit import db
from batchjobs.kit.text import moment
from batchjobs.models import BatchGroup, BatchJob, BatchServer, Run, Status, TaskRun, Worker

logger = logging.getLogger("batchjobs")

BEAT_SECONDS, ANSWER_SECONDS = 60, 10
STALLED_AFTER = timedelta(minutes=5)


def why_dead(server_name: str = "") -> str:
    """Return why no batch server, or the one with this name, counts as alive. It is "" if one does."""
    servers = BatchServer.objects.filter(name=server_name) if server_name else BatchServer.objects.all()
    if servers.alive().exists():
        return ""
    if not (latest := servers.order_by("last_seen").last()):
        return f"There is no batch server {server_name}." if server_name else "No batch server has ever run."
    fate = "was stopped" if latest.stopped else "has gone silent"
    what = f"{latest} {fate}, and was last seen at {moment(latest.last_seen)}."
    return f"The batch server {what}" if server_name else f"No batch server is alive. {what}"


def is_work_moving() -> bool:
    """False if nothing takes work, or work has long waited although threads are free.

    Work that a pause or a group's limit holds back waits on purpose, and does not count.
    """
    workers = Worker.objects.filter(server__in=BatchServer.objects.serving(), fate="", lease_until__gt=Now())
    if not workers.exists():
        return False
    free_groups = db.among("group", BatchGroup.objects.filter(paused=False, limit=None).values("pk"))
    long_ago = Now() - STALLED_AFTER
    tasks = TaskRun.objects.filter(free_groups, status=Status.READY, ready_at__lt=long_ago)
    jobs = BatchJob.objects.filter(free_groups, status=Status.WAITING, due_at__lt=long_ago, serial_key="")
    if not (tasks.exists() or jobs.exists()):
        return True
    busy = TaskRun.objects.filter(worker_id__isnull=False).values("worker_id")
    has_ended_lately = Run.objects.filter(ended_at__gt=Now() - timedelta(seconds=BEAT_SECONDS)).exists()
    return not workers.exclude(pk__in=busy).exists() or has_ended_lately


class Heartbeat:
    """Requests HEARTBEAT_URL every minute while work is moving. The service behind it raises the alarm on silence."""

    def __init__(self) -> None:
        self._next_at = 0.0

    def beat_if_due(self) -> None:
        if setting("HEARTBEAT_URL") and not is_copy() and time.monotonic() >= self._next_at and is_work_moving():
            self._next_at = time.monotonic() + BEAT_SECONDS
            # A service that is slow to answer must not hold up the server's other duties.
            threading.Thread(target=_request, name="heartbeat", daemon=True).start()


def _request() -> None:
    try:
        urlopen(setting("HEARTBEAT_URL"), timeout=ANSWER_SECONDS).close()
    # The error's own text is left out, because it may quote the address, which is a secret.
    except Exception as error:
        logger.warning("The heartbeat was not accepted: %s", getattr(error, "code", type(error).__name__))
