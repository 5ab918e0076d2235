"""The loop that each worker process runs."""

import logging
import os
import resource
import select
import time
from contextlib import suppress
from datetime import timedelta

from django.db import connection, connections, transaction
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.translation import gettext, gettext_lazy

from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.engine.attempts import finish
from batchjobs.engine.attempts.execute import NotCompleted, execute
from batchjobs.engine.attempts.quick import execute_batch
from batchjobs.engine.attempts.running import HandBack
from batchjobs.engine.claiming.batch_sizes import BatchSizes
from batchjobs.engine.claiming.claimer import Claim, Claimer
from batchjobs.engine.connections.side import SideConnection
from batchjobs.engine.starting.due_jobs import start_some
from batchjobs.kit import db
from batchjobs.kit.language import own_language
from batchjobs.models import BatchServer, Outcome, TaskRun, Worker
from batchjobs.scheduling.wakeups import Topic, wake

logger = logging.getLogger("batchjobs")

SOURCES_SLICE_SECONDS = 0.25
# Work that has been ready this long has evidently found no idle worker.
_UNCLAIMED = timedelta(milliseconds=100)
# How often a worker that could give way looks for urgent work of which it has heard nothing, such as a retry.
_URGENT_CHECK_SECONDS = 2

# A worker that goes from task to task breaks off to start due jobs at most this often.
_DUE_CHECK_SECONDS = 0.05

# The seconds until the next job falls due, or the next delayed task in this server's groups may start. Each minimum is
# taken for one queue at a time, so that it is the first entry of an index.
_SECONDS_TO_NEXT_DUE = """
SELECT extract(epoch FROM min(least(job.soonest, task.soonest)) - clock_timestamp())::float8
FROM batchjobs_batchgroup g, unnest(ARRAY[0, 5, 10, 15, 30]) p(weight), LATERAL (
    SELECT min(due_at) AS soonest FROM batchjobs_batchjob
    WHERE status = 'waiting' AND NOT is_behind AND group_id = g.id AND coalesce(priority, 0) = p.weight
      AND due_at > now()
) job, LATERAL (
    SELECT min(ready_at) AS soonest FROM batchjobs_taskrun
    WHERE group_id = g.id AND priority = p.weight::smallint AND status = 'ready' AND ready_at > now()
      AND NOT g.paused AND NOT (SELECT draining FROM batchjobs_batchserver WHERE id = :server)
      AND (SELECT bool_or(batchgroup_id = g.id) FROM batchjobs_batchserver_groups WHERE batchserver_id = :server)
          IS NOT FALSE
) task
"""


class WorkerLoop:
    def __init__(self, server_id: int, token: str, stop_fd: int) -> None:
        self._server_id, self._stop_fd = server_id, stop_fd
        self.side = SideConnection(token)
        self._claimer = Claimer(server_id, "", 0, os.getpid())
        self._worker_id = 0
        self._next_poll = self._next_urgent_check = self._next_due_check = 0.0
        self._next_source = 0
        self._knows_other_servers = self._must_be_replaced = self.is_terminated = False
        # The database connection over which this worker last reported in.
        self._reported_connection: object = None

    def run(self) -> None:
        """Work until the server stops, or until this worker has used too much memory and must be replaced.

        After an error the worker pauses and goes on. If it raised instead, django-q2 would call it again at once.
        """
        troubles = 0
        while not self._is_done():
            try:
                self.report_in()
                while not self._is_done():
                    if not self.step():
                        self.side.wait(self._next_poll - time.monotonic(), self._stop_fd)
                    troubles = 0
            except Exception as error:
                troubles += 1
                self._must_be_replaced |= isinstance(error, MemoryError)
                # A transient error is not logged here. The server logs an outage once for all its workers.
                if not db.is_transient(error):
                    logger.exception("A worker met trouble and will go on")
                self.side.close()
                connection.close()
                self._sleep(db.back_off(troubles, 0.1, 2))
        # If this clean-up fails, the server recovers the worker's tasks and row.
        with suppress(Exception):
            self._release_held()
            Worker.objects.filter(pk=self._worker_id, fate="").delete()

    def note_sigterm(self) -> None:
        self.is_terminated = True

    def is_stopping(self) -> bool:
        return self.is_terminated or self.is_server_stopping()

    def is_server_stopping(self, within: float = 0) -> bool:
        return self._sleep(within)

    @property
    def sizes(self) -> BatchSizes:
        return self._claimer.sizes

    def claimer_if_free(self) -> Claimer | None:
        """It never raises, which would fail the finishing task."""
        with suppress(Exception):
            heard = self._listen()
            # Jobs that have not been started yet may be more urgent than the next task in this queue.
            must_start_jobs = Topic.JOBS in heard and time.monotonic() >= self._next_due_check
            if not (must_start_jobs or Topic.SOURCES in heard or self.is_stopping() or _is_too_large()):
                return self._claimer
        return None

    def is_known_elsewhere(self, claim: Claim) -> bool:
        return f"{claim.group_id},{claim.name}" in self._claimer.learn_what_to_leave()

    def give_way(self, claim: Claim) -> None:
        self._work_sources()
        heard = self.side.heard
        if heard.isdisjoint((Topic.JOBS, Topic.TASKS)) and time.monotonic() < self._next_urgent_check:
            return
        heard.discard(Topic.TASKS)
        with transaction.atomic():
            if self._start_jobs():
                wake(Topic.TASKS)
            higher = [queue for queue in self._claimer.queues() if queue.priority > claim.priority]
        if any(queue.ready_at < timezone.now() - _UNCLAIMED for queue in higher):
            raise HandBack(gettext_lazy("It gave its thread to work of a higher priority."))
        self._next_urgent_check = 0 if higher else time.monotonic() + _URGENT_CHECK_SECONDS

    def step(self) -> bool:
        """Serve the sources, start a due job, and run tasks for as long as completing one claims the next.

        Returns whether there was any task.
        """
        if connection.connection is not self._reported_connection:
            self.report_in()
        self._work_sources()
        heard = self.side.heard
        heard.discard(Topic.TASKS)
        if not self._knows_other_servers:
            self._claimer.learn_what_to_leave()
            self._knows_other_servers = True
        began = time.monotonic()
        with transaction.atomic():
            claims = self._claim(self._start_jobs())
            if not claims and not heard:
                self._poll_when_next_due()
        # Where the database is far away this takes long, and is done less often.
        self._next_due_check = time.monotonic() + max(_DUE_CHECK_SECONDS, min(5 * (time.monotonic() - began), 1))
        if claims:
            self._execute_from(claims)
        return bool(claims)

    def _claim(self, made_ready: int) -> list[Claim]:
        claims = self._claimer.claim()
        if made_ready > len(claims) or (made_ready and self._claimer.queues()):  # work is left for other workers
            wake(Topic.TASKS)
        return claims

    def _poll_when_next_due(self) -> None:
        due_in = db.query(_SECONDS_TO_NEXT_DUE, server=self._server_id)[0][0]
        if due_in is not None:
            self._next_poll = min(self._next_poll, time.monotonic() + due_in)

    def _execute_from(self, claims: list[Claim]) -> None:
        try:
            while claims:
                claims = execute_batch(claims, self) if len(claims) > 1 else execute(claims[0], self)
        except NotCompleted as failure:
            self._must_be_replaced |= isinstance(failure.__cause__, MemoryError)
            self.report_in()
        finally:
            self._must_be_replaced |= _is_too_large()
            for other in connections.all(initialized_only=True):
                if other.alias != connection.alias:
                    other.close_if_unusable_or_obsolete()

    def _start_jobs(self) -> int:
        """Start any due jobs, and return how many tasks became ready. From here on indexes are preferred."""
        if Topic.JOBS not in self.side.heard:
            db.prefer_indexes()
            return 0
        self.side.heard.discard(Topic.JOBS)
        if (started := start_some(self._server_id)).more_may_be_due:
            self.side.heard.add(Topic.JOBS)
        return started.ready

    def _listen(self) -> set[str]:
        """Return the topics heard. Every POLL_SECONDS, or on CONTROL, add topics in case a wake-up was missed."""
        heard = self.side.listen()
        if Topic.CONTROL in heard or time.monotonic() >= self._next_poll:
            heard.discard(Topic.CONTROL)
            heard.update((Topic.JOBS, Topic.SOURCES))
            self._next_poll, self._knows_other_servers = time.monotonic() + setting("POLL_SECONDS"), False
        return heard

    def _is_done(self) -> bool:
        return self._must_be_replaced or self.is_stopping()

    def _work_sources(self) -> None:
        if Topic.SOURCES not in self._listen():
            return
        self.side.heard.discard(Topic.SOURCES)
        allowed = self._claimer.open_groups([source.group for source in hooks.sources]) if hooks.sources else set()
        sources = [source for source in hooks.sources if source.group in allowed]
        deadline, idle = time.monotonic() + SOURCES_SLICE_SECONDS, 0
        while idle < len(sources) and not self.is_stopping():
            if time.monotonic() > deadline:
                self.side.heard.add(Topic.SOURCES)
                return
            self._next_source += 1
            idle = 0 if self._work(sources[self._next_source % len(sources)]) else idle + 1

    def _work(self, source: hooks.Source) -> bool:
        try:
            with own_language():
                worked = source.work(self.side)
            self._must_be_replaced |= worked and _is_too_large()
            if (due_in := source.due_in()) is not None:
                self._next_poll = min(self._next_poll, time.monotonic() + due_in)
            return worked
        except Exception as error:
            # One broken source must not keep this worker from its other work.
            if not db.is_transient(error):
                logger.exception("Could not work on %s", source)
            elif db.is_lost():
                # The error came from our own connection, and not from another database that the source uses.
                raise
            else:
                self._next_poll = min(self._next_poll, time.monotonic() + db.back_off(1, 0.05, 1))
            return False

    def report_in(self) -> None:
        """Create this worker's row if it has none, and hand back any task that it holds without knowing."""
        # If this worker was given up for dead, its row has a fate and is about to be deleted. No claim succeeds under
        # such a row, so wait until it is gone and make a new one.
        while Worker.objects.filter(token=self.side.token).exclude(fate="").exists():
            if self._sleep(0.1):
                return
        lease = Now() + timedelta(seconds=setting("LEASE_SECONDS"))
        server = BatchServer.objects.get(pk=self._server_id)
        worker, _ = Worker.objects.get_or_create(
            token=self.side.token, defaults={"server": server, "pid": os.getpid(), "lease_until": lease}
        )
        if worker.pk != self._worker_id:
            self._worker_id = worker.pk
            self._claimer = Claimer(server.pk, server.name, worker.pk, os.getpid())
        if self._reported_connection not in (None, connection.connection):
            self.side.close()  # the new connection may be to another host
        self._release_held()
        hooks.worker_lost.send(Worker, token=worker.token, crashed=False)
        self._reported_connection, self._knows_other_servers = connection.connection, False

    def _release_held(self) -> None:
        """Hand back this worker's tasks. A commit may have claimed one although its answer never arrived."""
        for task_id, attempt in TaskRun.objects.filter(worker_id=self._worker_id).values_list("pk", "attempt"):
            finish.settle(task_id, attempt, finish.Ending(Outcome.HANDED_BACK, gettext("The connection was lost.")))

    def _sleep(self, seconds: float) -> bool:
        """Sleep for the given time or until the server asks its workers to stop, and return whether it has asked."""
        return bool(select.select([self._stop_fd], [], [], seconds)[0])


def _is_too_large() -> bool:
    """Return whether this process has passed its ceiling on memory.

    It goes by the peak, which is cheap to ask for. That is close enough, since Python seldom gives memory back.
    """
    ceiling = setting("WORKER_MEMORY_MB")
    return bool(ceiling and resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > ceiling * 1024)
