"""Taking tasks back from workers that are dead, frozen, unreachable, over their time or aborted."""

import logging
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction

from batchjobs import db, registry
from batchjobs.conf import setting
from batchjobs.engine import finish, hooks
from batchjobs.engine.finish import Ending
from batchjobs.models import Fate, TaskRun, Worker
from batchjobs.states import Outcome
from batchjobs.text import duration

logger = logging.getLogger("batchjobs")

# A worker with no connection left, whose server has been silent this long, need not be given its whole lease.
SILENCE = timedelta(seconds=3)

_EXPIRE = """
UPDATE batchjobs_worker SET fate = 'crashed' WHERE fate = '' AND id = ANY(ARRAY(
    SELECT w.id FROM batchjobs_worker w JOIN batchjobs_batchserver s ON s.id = w.server_id,
        LATERAL (SELECT least(%(connected_for)s, clock_timestamp() - pg_postmaster_start_time()) AS up) db
    WHERE w.fate = '' AND CASE
        WHEN w.lease_until < clock_timestamp() AND db.up > %(lease)s THEN true
        WHEN s.last_seen < clock_timestamp() - %(silence)s AND db.up > %(silence)s
            THEN NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = w.token) END
    FOR NO KEY UPDATE OF w SKIP LOCKED))
"""
_LOST = "SELECT id, token FROM batchjobs_worker WHERE fate <> ''"
_END_BACKENDS = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s"
_END_STUCK_BACKEND = f"{_END_BACKENDS} AND state = 'active' AND query_start < clock_timestamp() - interval '1 s'"
_ORPHANS = """
SELECT id, attempt FROM batchjobs_taskrun t
WHERE worker_id IS NOT NULL AND NOT EXISTS (SELECT FROM batchjobs_worker WHERE id = t.worker_id)
"""
_RUNNING_HERE = """
SELECT t.id, t.attempt, t.name, t.timeout, t.aborting, w.id, w.pid, w.token,
       clock_timestamp() - (SELECT started_at FROM batchjobs_attempt WHERE task_id = t.id AND number = t.attempt)
FROM batchjobs_taskrun t JOIN batchjobs_worker w ON w.id = t.worker_id
WHERE t.worker_id IS NOT NULL AND w.server_id = %s AND w.fate = ''
"""


def expire_leases(connected_for: timedelta) -> None:
    """After an outage nobody could renew, so it takes a lease of unbroken connection to declare a worker dead."""
    lease = timedelta(seconds=setting("LEASE_SECONDS"))
    db.query(_EXPIRE, {"connected_for": connected_for, "lease": lease, "silence": SILENCE})


def recover_lost_workers() -> None:
    for worker_id, token in db.query(_LOST):
        db.query(_END_BACKENDS, [token])  # or its row locks would block the next attempt
        _recover(worker_id)
    for task_id, attempt in db.query(_ORPHANS):
        finish.settle(task_id, attempt, Ending(Outcome.HANDED_BACK, "Its worker had been given up."))


@transaction.atomic
def _recover(worker_id: int) -> None:
    if not (worker := Worker.objects.select_for_update(skip_locked=True).filter(pk=worker_id).first()):
        return
    crashed = worker.fate == Fate.CRASHED
    excused = any(answer for _, answer in hooks.worker_lost.send(Worker, token=worker.token, crashed=crashed))
    ending = Ending(Outcome.HANDED_BACK, "The server was stopped.")
    if crashed:
        ending = Ending(Outcome.CRASHED, f"Process {worker.pid} died or stopped answering.", excused=excused)
        logger.warning("Worker %s was lost", worker.pid)
    for task_id, attempt in TaskRun.objects.filter(worker_id=worker_id).values_list("pk", "attempt"):
        finish.settle(task_id, attempt, ending)
    worker.delete()
    db.notify(db.Topic.SOURCES)


def stop_by_force(server_id: int, kill: Callable[[int], object]) -> None:
    """Kill this server's workers whose task was aborted or has passed its timeout."""
    for task_id, attempt, name, timeout, aborting, worker_id, pid, token, elapsed in db.query(
        _RUNNING_HERE, [server_id]
    ):
        timeout = timeout or getattr(registry.tasks.get(name), "timeout", None)
        if not aborting and not (timeout and elapsed > timeout):
            continue
        with transaction.atomic():
            # While we hold the task's row its worker cannot move on, so the kill can hit no other task.
            still_running = TaskRun.objects.filter(pk=task_id, attempt=attempt, worker_id=worker_id)
            if not still_running.select_for_update(skip_locked=True, no_key=True).values_list("pk"):
                # A worker that is stuck in its commit holds the row itself, and lets go only with its connection.
                if not (still_running.exists() and db.query(_END_STUCK_BACKEND, [token])):
                    continue
                if not still_running.select_for_update(no_key=True).values_list("pk"):
                    continue
            Worker.objects.filter(pk=worker_id).update(fate=Fate.STOPPED)
            kill(pid)
            db.query(_END_BACKENDS, [token])
            finish.settle(
                task_id, attempt, Ending(Outcome.TIMED_OUT, f"Timed out after {duration(timeout)}." if timeout else "")
            )
