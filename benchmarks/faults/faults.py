"""The faults. Each returns whether it found something to hit."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from random import Random

import psutil
from django.core.exceptions import ValidationError
from django.db import OperationalError, connection, transaction

from batchjobs.api import control_job
from batchjobs.jobs.controlling import controls
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchJob, TaskRun, Worker
from benchmarks.faults.fleet import LEASE_SECONDS, Fleet
from benchmarks.faults.network import Host
from benchmarks.faults.pair import Pair
from benchmarks.faults.receiver import Receiver
from staging.kinds import kinds
from staging.mending import repost

Roles = dict[str, list[psutil.Process]]

_END_CONNECTIONS = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name LIKE 'batchjobs %' AND datname = current_database() AND pid % 2 = :half
"""


class Faults:
    def __init__(self, random: Random, pair: Pair, fleet: Fleet, receiver: Receiver, hosts: list[Host]) -> None:
        self._random, self._pair, self._fleet, self._receiver = random, pair, fleet, receiver
        self._wakers: list[threading.Timer] = []
        roles = ("sentinel", "pusher", "monitor", "main", "server")
        self._weighted: dict[str, tuple[float, Callable[[Roles], bool]]] = {
            "kill a busy worker": (8, partial(self._kill_worker, True)),
            "kill an idle worker": (2, partial(self._kill_worker, False)),
            **{f"kill the {role}": (1, partial(self._kill, role)) for role in roles},
            "freeze a worker": (1, partial(self._freeze, ["worker"])),
            "freeze a server and its workers": (1, partial(self._freeze, ["server", "worker", "worker"])),
            "end connections": (4, self._end_connections),
            "restart PostgreSQL": (1, partial(self._restart_database, "fast")),
            "crash PostgreSQL": (1, partial(self._restart_database, "immediate")),
            "delay by 20 ms": (1, self._delay),
            "stall connections": (1, self._stall),
            "lock the ledger": (1, self._lock_ledger),
            "a read-only spell": (1, self._read_only_spell),
            "switch over": (0.3, partial(self._move, pair.switch_over)),
            "fail over": (0.3, partial(self._move, pair.fail_over)),
            "stop a server gracefully": (1, self._stop_server),
            "SIGTERM to every process": (1, self._terminate_all),
            "restart with an overlap": (1, self._restart_with_overlap),
            "a server on a copy": (0.3, self._run_on_copy),
            "a dead receiver": (1, self._take_receiver_down),
            "cancel": (
                3,
                partial(self._control, partial(controls.cancel_seen_run, newest_seen=None), ["ready", "executing"]),
            ),
            "resume": (3, partial(self._control, partial(control_job, "resume"), ["canceled", "error"])),
            "abort": (3, self._abort),
            "re-post": (2, self._repost),
        }
        if hosts:
            self._weighted |= {
                "cut a host off": (2, partial(self._partition, hosts, 1, True)),
                "lose the replies to a host": (2, partial(self._partition, hosts, 1, False)),
                "cut all hosts off": (0.5, partial(self._partition, hosts, len(hosts), True)),
            }

    def plan(self, count: int) -> list[str]:
        """Every sort once, if there is room, and the rest by weight."""
        names = list(self._weighted)
        weights = [weight for weight, _ in self._weighted.values()]
        chosen = (names + self._random.choices(names, weights, k=count))[:count]
        return self._random.sample(chosen, count)

    def inject(self, name: str, roles: Roles) -> bool:
        with suppress(psutil.NoSuchProcess, ValidationError):
            return self._weighted[name][1](roles)
        return False

    def wait_until_all_are_awake(self) -> None:
        for waker in self._wakers:
            waker.join()

    def _kill(self, role: str, roles: Roles) -> bool:
        roles[role][0].kill()
        return True

    def _kill_worker(self, busy: bool, roles: Roles) -> bool:
        pids = set(Worker.objects.filter(pk__in=TaskRun.objects.values("worker_id")).values_list("pid", flat=True))
        fitting = [worker for worker in roles["worker"] if (worker.pid in pids) == busy]
        return bool(fitting) and self._kill("worker", {"worker": fitting})

    def _freeze(self, which: list[str], roles: Roles) -> bool:
        for role in which:
            process = roles[role].pop()
            process.suspend()
            self._wakers.append(threading.Timer(LEASE_SECONDS + 1.5, _wake, [process]))
            self._wakers[-1].start()
        return True

    def _end_connections(self, roles: Roles) -> bool:
        return bool(db.fetch(_END_CONNECTIONS, half=self._random.randrange(2)))

    def _restart_database(self, mode: str, roles: Roles) -> bool:
        connection.close()
        self._pair.primary.stop(mode)
        self._pair.primary.start()
        return True

    def _delay(self, roles: Roles) -> bool:
        self._set_round_trip(0.02)
        self._wakers.append(threading.Timer(2, self._set_round_trip, [0]))
        self._wakers[-1].start()
        return True

    def _set_round_trip(self, seconds: float) -> None:
        for proxy in self._pair.proxies:
            proxy.round_trip = seconds

    def _stall(self, roles: Roles) -> bool:
        for proxy in self._pair.proxies:
            proxy.stall()
        return True

    def _partition(self, hosts: list[Host], how_many: int, both_ways: bool, roles: Roles) -> bool:
        """It heals within the lease, or well after it. Other faults go on meanwhile."""
        chosen = [host for host in self._random.sample(hosts, how_many) if not host.is_cut_off]
        seconds = self._random.choice([LEASE_SECONDS / 3, LEASE_SECONDS * 2, LEASE_SECONDS * 4])
        for host in chosen:
            host.cut_off(both_ways=both_ways)
            self._wakers.append(threading.Timer(seconds, host.reconnect))
            self._wakers[-1].start()
        return bool(chosen)

    def _lock_ledger(self, roles: Roles) -> bool:
        """For longer than the database's statement timeout."""
        with suppress(OperationalError), transaction.atomic():  # it may lose a deadlock
            db.execute("LOCK staging_ledger_vendortransaction, faults_tick IN SHARE MODE; SELECT pg_sleep(0.8)")
            return True
        return False

    def _read_only_spell(self, roles: Roles) -> bool:
        self._pair.set_read_only(True)
        time.sleep(1)
        self._pair.set_read_only(False)
        return True

    def _move(self, to_other_host: Callable[[], None], roles: Roles) -> bool:
        to_other_host()
        return True

    def _stop_server(self, roles: Roles) -> bool:
        roles["server"][0].terminate()
        return True

    def _terminate_all(self, roles: Roles) -> bool:
        for process in chain.from_iterable(roles.values()):
            process.terminate()
        return True

    def _restart_with_overlap(self, roles: Roles) -> bool:
        self._fleet.restart_with_overlap(roles["server"][0].pid)
        return True

    def _run_on_copy(self, roles: Roles) -> bool:
        self._fleet.run_on_copy(self._pair.copy_servers())
        return True

    def _take_receiver_down(self, roles: Roles) -> bool:
        self._receiver.go_down(5, hangs=self._random.random() < 0.5)
        return True

    def _control(self, operation: Callable[..., object], statuses: list[str], roles: Roles) -> bool:
        jobs = BatchJob.objects.filter(last_run__status__in=statuses).order_by("-pk")
        if ids := list(jobs.values_list("pk", flat=True)[:5]):
            operation(self._random.choice(ids), by=PROGRAM)
        return bool(ids)

    def _abort(self, roles: Roles) -> bool:
        if task := TaskRun.objects.filter(worker_id__isnull=False).last():
            controls.abort(task.pk, by=PROGRAM)
        return bool(task)

    def _repost(self, roles: Roles) -> bool:
        kind = kinds["vendor-invoices"]
        latest = list(kind.rows.filter(status="error").order_by("-pk").values_list("pk", flat=True)[:30])
        return bool(latest and repost(kind, kind.rows.filter(pk__in=latest), threads=2, by=PROGRAM).done)


def _wake(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):  # its server may have killed it
        process.resume()
