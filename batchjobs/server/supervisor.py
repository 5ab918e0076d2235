"""`batch_server`: keeps a cluster running, vouches for its workers, and does the housekeeping."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

import psutil

from batchjobs.alerts import backlog, raising
from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.engine.lifecycle import deadlines
from batchjobs.engine.recovery import lost_workers, overdue
from batchjobs.engine.starting import late_starts
from batchjobs.engine.starting.due_jobs import start_due_jobs
from batchjobs.jobs import calls
from batchjobs.jobs.forecast.risks import RiskWatch
from batchjobs.kit import db
from batchjobs.kit.submissions import forget_old_submissions
from batchjobs.models import Fate
from batchjobs.scheduling import serial, timetable
from batchjobs.server import registration
from batchjobs.server.chores import Chores, DutyRunner
from batchjobs.server.courier import Courier
from batchjobs.server.health import Heartbeat
from batchjobs.server.process import ClusterProcess
from batchjobs.tasks.history.choosing import unwanted_runs
from batchjobs.tasks.history.runs import prune_runs

logger = logging.getLogger("batchjobs")

TICK_SECONDS = 0.5
# A cluster that is short of workers for this long has wedged on one of django-q2's own locks.
WEDGED_SECONDS = 20
MAX_FAILED_STARTS = 3

_WORKERS = "SELECT id, pid FROM batchjobs_worker WHERE server_id = :server_id AND fate = ''"
_SET_FATE = "UPDATE batchjobs_worker SET fate = :fate WHERE id = ANY(:ids::bigint[]) AND fate = ''"


class ServerFailure(Exception):
    pass


class Supervisor:
    def __init__(self, name: str, threads: int, groups: Sequence[str], *, burst: bool = False) -> None:
        self.server = registration.register(name, threads, groups)
        self._burst = burst
        self._runner = DutyRunner(logs_outages=True)
        self._stop_requests = 0
        self._failure = ""
        self._workers: dict[int, int] = {}
        # The ids of worker processes that this server killed along with their cluster. They do not count as crashed.
        self._killed_with_cluster: set[int] = set()
        self._frozen_since: dict[int, float] = {}
        self._next_heartbeat = 0.0
        self._failed_starts = 0
        self._cluster = self._start_cluster()
        self._housekeeping = Chores("housekeeping", self._housekeeping_duties())
        self._courier = Courier()

    @property
    def is_stopping(self) -> bool:
        return bool(self._stop_requests)

    def request_stop(self) -> None:
        """Ask the server to stop. It is safe in a signal handler. A second request cuts the grace period short."""
        self._stop_requests += 1

    def run(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        self._housekeeping.start()
        self._courier.start()
        try:
            while not (self._stop_requests or self._failure or should_stop()):
                reached = self._runner.attempt(self._watch_workers)
                if reached and self._burst:
                    self._runner.attempt(self._stop_if_idle)
                self._restart_cluster_if_broken(reached)
                time.sleep(0.1 if self._burst else TICK_SECONDS)
            self._stop_cluster()
        finally:
            self._cluster.kill()
            self._housekeeping.end(patience=5)
            self._last_pass()
            self._courier.end(patience=600 if self._burst else 2, stay_for_retries=self._burst)
        if self._failure:
            raise ServerFailure(self._failure)

    def _housekeeping_duties(self) -> list[tuple[float, Callable[[], object]]]:
        """Return each duty with its interval in seconds."""
        return [
            (1, lambda: overdue.stop_overdue(self.server.pk, lambda pid: self._cluster.kill_worker(pid))),
            (1, self._expire_leases),
            (1, lost_workers.recover_lost_workers),
            (1, serial.free_heads),
            (1, timetable.notice_requests),
            (1, calls.settle_calls),
            (1, self._start_due_jobs),
            (1, late_starts.put_off_late_starts),
            (1, deadlines.alert_on_missed),
            (3, RiskWatch().look),
            (1, Heartbeat().beat_if_due),
            (3, registration.forget_replaced),
            (3, raising.raise_overdue),
            *((3, partial(duty, False)) for duty in hooks.duties),
            (60, backlog.alert_on_stuck),
            (60, lambda: prune_runs(unwanted_runs(), limit=100)),
            (3600, forget_old_submissions),
        ]

    def _expire_leases(self) -> None:
        lost_workers.expire_leases(min(self._housekeeping.runner.connected_for, self._runner.connected_for))

    def _start_due_jobs(self) -> None:
        """Start due jobs even while all workers are busy, so that their tasks can compete by priority.

        An idle worker starts a due job itself, at once.
        """
        if not self._stop_requests and start_due_jobs(self.server.pk):
            self._housekeeping.nudge()

    def _start_cluster(self) -> ClusterProcess:
        self._had_all_workers_at, self._has_had_workers = time.monotonic(), False
        return ClusterProcess(self.server)

    def _watch_workers(self) -> None:
        self._workers = dict(db.query(_WORKERS, server_id=self.server.pk))
        healthy, dead = [], []
        for worker_id, pid in list(self._workers.items()):
            status = registration.process_status(pid) if self._cluster.owns(pid) else psutil.STATUS_DEAD
            if status == psutil.STATUS_DEAD:
                dead.append(worker_id)
            elif status == psutil.STATUS_STOPPED:
                self._frozen_since.setdefault(pid, time.monotonic())
            else:
                self._frozen_since.pop(pid, None)
                healthy.append(worker_id)
        if time.monotonic() >= self._next_heartbeat:
            if not registration.heartbeat(self.server, healthy):
                self._failure = f"Another process has taken over the name {self.server.name}."
                return
            self._next_heartbeat = time.monotonic() + 0.9
            db.outage.ends()
        for worker_id in dead:
            fate = Fate.STOPPED if self._workers[worker_id] in self._killed_with_cluster else Fate.CRASHED
            db.query(_SET_FATE, fate=fate.value, ids=db.id_array([worker_id]))
            self._killed_with_cluster.discard(self._workers.pop(worker_id))
            self._housekeeping.nudge()
        self._kill_frozen()

    def _kill_frozen(self) -> None:
        """Kill the workers that have been suspended for a whole lease.

        Such a worker's task goes to another worker, and killing it lets the cluster start a replacement.
        """
        for pid, since in list(self._frozen_since.items()):
            if time.monotonic() - since > setting("LEASE_SECONDS"):
                if registration.process_status(pid) == psutil.STATUS_STOPPED:
                    self._cluster.kill_worker(pid)
                del self._frozen_since[pid]

    def _restart_cluster_if_broken(self, database_reached: bool) -> None:
        self._has_had_workers |= bool(self._workers)
        if len(self._workers) >= self.server.threads or self._frozen_since or not database_reached:
            self._had_all_workers_at = time.monotonic()
        wedged = time.monotonic() - self._had_all_workers_at > WEDGED_SECONDS + self.server.threads
        if self._cluster.is_running() and not wedged:
            return
        self._failed_starts = 0 if self._has_had_workers or not database_reached else self._failed_starts + 1
        if self._failed_starts >= MAX_FAILED_STARTS:
            self._failure = "The workers do not start. The log above says why."
            return
        logger.warning("The cluster %s. Starting another.", "is short of workers" if wedged else "was lost")
        self._stop_cluster(grace=setting("GRACE_SECONDS") if wedged else 0)
        self._cluster = self._start_cluster()

    def _stop_cluster(self, grace: float | None = None) -> None:
        self._cluster.drain()
        deadline = time.monotonic() + (setting("GRACE_SECONDS") if grace is None else grace)
        while True:
            reached = self._runner.attempt(self._watch_workers)
            if (reached and not self._workers) or time.monotonic() >= deadline or self._stop_requests > 1:
                break
            time.sleep(0.05 if reached else TICK_SECONDS)
        self._killed_with_cluster.update(self._workers.values())
        self._cluster.kill()

    def _stop_if_idle(self) -> None:
        if not registration.has_work(self.server):
            self.request_stop()

    def _last_pass(self) -> None:
        def give_up_workers() -> None:
            self.server.workers.filter(fate="", server__instance=self.server.instance).update(fate=Fate.STOPPED)
            lost_workers.recover_lost_workers()
            registration.mark_stopped(self.server)

        if self._runner.attempt(give_up_workers):
            self._runner.attempt(deadlines.alert_on_missed)
            for duty in hooks.duties:
                self._runner.attempt(partial(duty, True))
            self._runner.attempt(registration.forget_replaced)
