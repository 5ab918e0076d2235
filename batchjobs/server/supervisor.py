"""`batch_server`: keeps a cluster running, vouches for its workers, and does the housekeeping."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

import psutil

from batchjobs.alerts import mail, raising, sending
from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.engine.lifecycle import deadlines
from batchjobs.engine.recovery import lost_workers, overdue
from batchjobs.engine.starting.due_jobs import start_due_jobs
from batchjobs.kit import db
from batchjobs.kit.submissions import forget_old_submissions
from batchjobs.models import Fate
from batchjobs.scheduling import serial, timetable
from batchjobs.server import registration
from batchjobs.server.chores import Chores, Link, SignalSenders, WebhookSenders
from batchjobs.server.process import ClusterProcess
from batchjobs.tasks.clean_up import prune_runs, unwanted_runs

logger = logging.getLogger("batchjobs")

TICK_SECONDS = 0.5
# A cluster that is short of workers for this long has wedged on one of django-q2's own locks.
WEDGED_SECONDS = 20
MAX_FAILED_STARTS = 3

_WORKERS = "SELECT id, pid FROM batchjobs_worker WHERE server_id = :server_id AND fate = ''"
_SEAL_FATE = "UPDATE batchjobs_worker SET fate = :fate WHERE id = ANY(:ids::bigint[]) AND fate = ''"


class ServerFailure(Exception):
    pass


class Supervisor:
    def __init__(self, name: str, threads: int, groups: Sequence[str], *, burst: bool = False) -> None:
        self.server = registration.register(name, threads, groups)
        self._burst = burst
        self._link = Link(reports=True)
        self._stop_requests = 0
        self._failure = ""
        self._workers: dict[int, int] = {}
        self._blameless: set[int] = set()  # processes that this server killed along with their cluster
        self._frozen_since: dict[int, float] = {}
        self._next_heartbeat = 0.0
        self._failed_starts = 0
        self._cluster = self._start_cluster()
        self._housekeeping = Chores("housekeeping", self._housekeeping_duties())
        self._signals, self._webhooks = SignalSenders(), WebhookSenders()
        self._mail = Chores("mail", [(2, mail.send_mail)])

    def request_stop(self) -> None:
        """Safe in a signal handler. A second request cuts the grace period short."""
        self._stop_requests += 1

    def run(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        self._housekeeping.start()
        self._mail.start()
        try:
            while not (self._stop_requests or self._failure or should_stop()):
                reached = self._link.attempt(self._watch_workers)
                if reached and self._burst:
                    self._link.attempt(self._stop_if_idle)
                self._mind_cluster(reached)
                time.sleep(0.1 if self._burst else TICK_SECONDS)
            self._stop_cluster()
        finally:
            self._cluster.kill()
            self._housekeeping.end(patience=5)
            self._mail.end(patience=5)
            self._signals.end(patience=600 if self._burst else 2)
            self._last_pass()
            self._webhooks.end(patience=2 * sending.TIMEOUT_SECONDS if self._burst else 2)
        if self._failure:
            raise ServerFailure(self._failure)

    def _housekeeping_duties(self) -> list[tuple[float, Callable[[], object]]]:
        return [
            (1, lambda: overdue.stop_overdue(self.server.pk, lambda pid: self._cluster.kill_worker(pid))),
            (
                1,
                lambda: lost_workers.expire_leases(
                    min(self._housekeeping.link.connected_for, self._link.connected_for)
                ),
            ),
            (1, lost_workers.recover_lost_workers),
            (1, serial.free_heads),
            (1, timetable.notice_requests),
            (1, self._start_due_jobs),
            (1, deadlines.judge_passed),
            (1, lambda: self._webhooks.start_if_needed()),
            (2, lambda: self._signals.start_if_needed()),
            (3, raising.raise_overdue),
            *((3, partial(duty, False)) for duty in hooks.duties),
            (60, lambda: prune_runs(unwanted_runs(), limit=100)),
            (3600, forget_old_submissions),
        ]

    def _start_due_jobs(self) -> None:
        """Idle workers start jobs at once. This is for when all are busy, so that priorities can have their say."""
        if not self._stop_requests and start_due_jobs(self.server.pk):
            self._housekeeping.nudge()

    def _start_cluster(self) -> ClusterProcess:
        self._complete_at, self._came_up = time.monotonic(), False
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
            fate = Fate.STOPPED if self._workers[worker_id] in self._blameless else Fate.CRASHED
            db.query(_SEAL_FATE, fate=fate.value, ids=db.id_array([worker_id]))
            self._blameless.discard(self._workers.pop(worker_id))
            self._housekeeping.nudge()
        self._kill_frozen()

    def _kill_frozen(self) -> None:
        """Its lease has run out, so its task goes elsewhere. Its place is needed for a worker that works."""
        for pid, since in list(self._frozen_since.items()):
            if time.monotonic() - since > setting("LEASE_SECONDS"):
                if registration.process_status(pid) == psutil.STATUS_STOPPED:
                    self._cluster.kill_worker(pid)
                del self._frozen_since[pid]

    def _mind_cluster(self, database_reached: bool) -> None:
        self._came_up |= bool(self._workers)
        if len(self._workers) >= self.server.threads or self._frozen_since or not database_reached:
            self._complete_at = time.monotonic()
        wedged = time.monotonic() - self._complete_at > WEDGED_SECONDS + self.server.threads
        if self._cluster.is_running() and not wedged:
            return
        self._failed_starts = 0 if self._came_up or not database_reached else self._failed_starts + 1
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
            reached = self._link.attempt(self._watch_workers)
            if (reached and not self._workers) or time.monotonic() >= deadline or self._stop_requests > 1:
                break
            time.sleep(0.05 if reached else TICK_SECONDS)
        self._blameless.update(self._workers.values())
        self._cluster.kill()

    def _stop_if_idle(self) -> None:
        if not (registration.has_work(self.server) or self._webhooks.is_busy()):
            self.request_stop()

    def _last_pass(self) -> None:
        def give_up_workers() -> None:
            self.server.workers.filter(fate="", server__instance=self.server.instance).update(fate=Fate.STOPPED)
            lost_workers.recover_lost_workers()
            registration.sign_off(self.server)

        if self._link.attempt(give_up_workers):
            self._link.attempt(deadlines.judge_passed)
            for duty in hooks.duties:
                self._link.attempt(partial(duty, True))
            self._link.attempt(self._webhooks.start_if_needed)
            self._link.attempt(mail.send_signals)
            if self._burst:
                self._link.attempt(mail.send_mail)
