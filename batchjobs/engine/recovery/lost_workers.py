"""Taking tasks back from workers that are dead, frozen or unreachable."""

import logging
from datetime import timedelta

from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.engine.attempts import finish
from batchjobs.engine.attempts.finish import Ending
from batchjobs.engine.recovery.passes import left_for_next_pass_if_it_fails
from batchjobs.engine.recovery.workers_sessions import end_sessions
from batchjobs.kit import db
from batchjobs.models import Fate, Outcome, TaskRun, Worker
from batchjobs.scheduling.wakeups import Topic, wake

logger = logging.getLogger("batchjobs")

# A worker with no connection left, whose server has been silent this long, need not be given its whole lease.
SILENCE = timedelta(seconds=3)

# Marks a worker as crashed if its lease has run out, or if its server is silent and the worker has no session left.
# `db.up` is how long the database has been reachable without a break.
_EXPIRE = """
UPDATE batchjobs_worker SET fate = 'crashed' WHERE fate = '' AND id = ANY(ARRAY(
    SELECT w.id FROM batchjobs_worker w JOIN batchjobs_batchserver s ON s.id = w.server_id,
        LATERAL (SELECT least(:connected_for, clock_timestamp() - pg_postmaster_start_time()) AS up) db
    WHERE w.fate = '' AND CASE
        WHEN w.lease_until < clock_timestamp() AND db.up > :lease THEN true
        WHEN s.last_seen < clock_timestamp() - :silence AND db.up > :silence
            THEN NOT EXISTS (
                SELECT FROM pg_stat_activity WHERE application_name = w.token AND datname = current_database()) END
    FOR NO KEY UPDATE OF w SKIP LOCKED))
"""
_LOST = "SELECT id, token FROM batchjobs_worker WHERE fate <> ''"
_ORPHANS = """
SELECT id, attempt FROM batchjobs_taskrun t
WHERE worker_id IS NOT NULL AND NOT EXISTS (SELECT FROM batchjobs_worker WHERE id = t.worker_id)
"""


def expire_leases(connected_for: timedelta) -> None:
    """Mark the workers that are dead or unreachable as crashed.

    No lease can be renewed during an outage, so a lease counts as expired only once this server has been connected for
    the length of a whole lease.
    """
    lease = timedelta(seconds=setting("LEASE_SECONDS"))
    db.query(_EXPIRE, connected_for=connected_for, lease=lease, silence=SILENCE)


def recover_lost_workers() -> None:
    for worker_id, token in db.query(_LOST):
        with left_for_next_pass_if_it_fails(f"recover worker {worker_id}"):
            end_sessions(token)
            _recover(worker_id)
    for task_id, attempt in db.query(_ORPHANS):
        with left_for_next_pass_if_it_fails(f"hand back task {task_id}"):
            finish.settle(task_id, attempt, Ending(Outcome.HANDED_BACK, _("Its worker had been given up.")))


@transaction.atomic
def _recover(worker_id: int) -> None:
    if not (worker := Worker.objects.select_for_update(skip_locked=True).filter(pk=worker_id).first()):
        return
    crashed = worker.fate == Fate.CRASHED
    excused = any(answer for _receiver, answer in hooks.worker_lost.send(Worker, token=worker.token, crashed=crashed))
    ending = Ending(Outcome.HANDED_BACK, _("Its server stopped its worker."))
    held = TaskRun.objects.filter(worker_id=worker_id).order_by("run", "pk").values_list("pk", "attempt")
    if crashed:
        # Nobody knows which task of a batch caused the crash, so none is blamed.
        excused |= len(held) > 1
        reason = _("Process {pid} died or stopped answering.").format(pid=worker.pid)
        ending = Ending(Outcome.CRASHED, reason, excused=excused)
        logger.warning("Worker %s was lost", worker.pid)
    for task_id, attempt in held:
        finish.settle(task_id, attempt, ending)
    worker.delete()
    wake(Topic.SOURCES)
