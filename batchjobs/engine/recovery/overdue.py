"""Killing workers whose work was aborted or has passed its timeout. Each server does so for its own."""

from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext

from batchjobs.engine import hooks
from batchjobs.engine.attempts import finish
from batchjobs.engine.attempts.finish import Ending
from batchjobs.engine.recovery.passes import left_for_next_pass_if_it_fails
from batchjobs.engine.recovery.workers_sessions import end_sessions, end_stuck_sessions
from batchjobs.kit import db
from batchjobs.kit.text import duration
from batchjobs.models import Fate, Outcome, TaskRun, Worker
from batchjobs.tasks import registry

LONGEST_BATCH = timedelta(seconds=5)
# Kills the process with the given id.
Kill = Callable[[int], object]
# Lists the tasks that this server's workers hold, each with the time since its attempt began.
_RUNNING_HERE = """
SELECT t.id, t.attempt, t.name, t.timeout, t.aborting, w.id, w.token,
       clock_timestamp() - (SELECT started_at FROM batchjobs_attempt WHERE task_id = t.id AND number = t.attempt)
FROM batchjobs_taskrun t JOIN batchjobs_worker w ON w.id = t.worker_id
WHERE t.worker_id IS NOT NULL AND w.server_id = :server_id AND w.fate = ''
"""


def stop_overdue(server_id: int, kill: Kill) -> None:
    stop_worker = partial(_stop_worker, server_id, kill)
    with transaction.atomic():
        db.prefer_indexes()
        running = db.query(_RUNNING_HERE, server_id=server_id)
    held = Counter(worker_id for *_, worker_id, _, _ in running)
    for task_id, attempt, name, timeout, aborting, worker_id, token, elapsed in running:
        timeout = timeout or getattr(registry.tasks.get(name), "timeout", None)
        ending = Ending(Outcome.TIMED_OUT, gettext("Timed out after {duration}.").format(duration=duration(timeout)))
        # The worker runs a batch, and nobody knows which of its tasks hangs.
        if held[worker_id] > 1:
            timeout = min(timeout or LONGEST_BATCH, LONGEST_BATCH)
            ending = Ending(Outcome.HANDED_BACK, gettext("Its batch hung. It runs alone next."))
        if not (aborting or (timeout and elapsed > timeout)):
            continue
        with left_for_next_pass_if_it_fails(f"stop task {task_id}"), transaction.atomic():
            if _lock_if_running(TaskRun.objects.filter(pk=task_id, attempt=attempt, worker_id=worker_id), token):
                stop_worker(token)
                # If the task was aborted, `settle` sees its flag and records that in place of this ending.
                finish.settle(task_id, attempt, ending)
    for watchdog in hooks.watchdogs:
        with left_for_next_pass_if_it_fails("stop overdue work"):
            watchdog(stop_worker)


def _lock_if_running(task: QuerySet[TaskRun], token: str) -> bool:
    """Lock the task if it still runs. Its worker then cannot move on, so the kill can hit no other task."""
    if task.select_for_update(skip_locked=True, no_key=True).values_list("pk"):
        return True
    # A worker that is stuck in its commit holds the row itself, and lets go only with its connection.
    was_stuck = task.exists() and end_stuck_sessions(token)
    return bool(was_stuck and task.select_for_update(no_key=True).values_list("pk"))


def _stop_worker(server_id: int, kill: Kill, token: str) -> bool:
    if not (worker := Worker.objects.filter(server=server_id, token=token, fate="").first()):
        return False
    Worker.objects.filter(pk=worker.pk).update(fate=Fate.STOPPED)
    kill(worker.pid)
    end_sessions(token)
    return True
