"""Feeding the servers, injecting faults, letting all come to rest, and judging."""

import math
import signal
import statistics
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random
from types import FrameType

import psutil
from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import Count, Q

from batchjobs.jobs.controlling import controls
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchJob, Delivery, Run, RunRequest
from batchjobs.monitoring.verify import broken_guarantees
from batchproject.private_db import PrivateDatabase
from benchmarks.faults import oracle
from benchmarks.faults.faults import Faults
from benchmarks.faults.fleet import SERVERS, Fleet, until
from benchmarks.faults.models import Receipt
from benchmarks.faults.network import Network
from benchmarks.faults.pair import Pair
from benchmarks.faults.receiver import Receiver
from benchmarks.faults.workload import INVOICES, JOURNALS, Workload
from benchmarks.proxy import LOOPBACK
from staging.kinds import kinds
from staging.models import ErrorEntry
from staging.posting.start import start_posting

_LONGEST_STEP_SECONDS = 150
_ACTIVE = ["ready", "executing", "canceling"]
_UNFINISHED = (
    "SELECT run_id, name, status, attempt, reason FROM batchjobs_taskrun WHERE family_status = '' LIMIT 30",
    "SELECT terminal, status, run_id, count(*) FROM faults_stagedtick WHERE status <> 'processed' GROUP BY 1, 2, 3",
    "SELECT application_name, state, wait_event, now() - state_change, left(query, 80) FROM pg_stat_activity",
)
_MANAGED_HOST = {
    "statement_timeout": "500ms",
    "idle_in_transaction_session_timeout": "200ms",
    "default_transaction_isolation": "repeatable read",
}


class FaultRun:
    def __init__(self, database: PrivateDatabase, seed: int, folder: Path, network: Network | None) -> None:
        self._random, self._log = Random(seed), folder / "servers.log"
        address, self._hosts = (network.address, network.hosts) if network else (LOOPBACK, [])
        self._seed, self._pair, self._receiver = seed, Pair(database, address), Receiver(address)
        for name, value in _MANAGED_HOST.items():
            db.execute(f"ALTER DATABASE batchjobs SET {name} = '{value}'")
        connection.settings_dict["OPTIONS"]["options"] = (
            "-c statement_timeout=0 -c idle_in_transaction_session_timeout=0"
        )
        self.sent = Workload(Random(seed), folder)
        self._injected: Counter[str] = Counter()
        self._during_runs = self._half_vouchers = 0
        self._megabytes: list[float] = []

    def run(self, faults: int, rows: int) -> list[str]:
        """Returns what is wrong."""
        prefixes = [host.prefix for host in self._hosts] or [[]] * SERVERS
        fleet, problems = Fleet(self._log, self._pair.url, self._receiver.settings, prefixes), []
        self._faults = Faults(Random(self._seed), self._pair, fleet, self._receiver, self._hosts)
        signal.signal(signal.SIGALRM, _give_up)
        try:
            for number, name in enumerate(self._faults.plan(faults)):
                signal.alarm(_LONGEST_STEP_SECONDS)
                if number and number % 50 == 0:
                    print(
                        f"{number} faults, {BatchJob.objects.filter(status__in=_ACTIVE).count():,} jobs active",
                        flush=True,
                    )
                self._inject(name, fleet, math.ceil(rows / faults))
            self._faults.wait_until_all_are_awake()
            self._come_to_rest(fleet)
        except TimeoutError as error:
            problems += [f"stuck: {error}", *(f"  {row}" for statement in _UNFINISHED for row in db.fetch(statement))]
        finally:
            signal.alarm(0)
            self._faults.wait_until_all_are_awake()
            orphans = fleet.stop()
        blamed = ErrorEntry.objects.filter(code="WORKER_CRASHED").count()
        seen = {
            "orphaned processes": orphans,
            "rows wrongly blamed": blamed,
            "half vouchers seen between faults": self._half_vouchers,
        }
        problems += [f"{problem}: {number}" for problem, number in seen.items() if number]
        for part in (self.sent.web, self.sent.chain, self.sent.payments, self.sent.enqueued_jobs, self._receiver):
            problems += [f"{problem}: {number}" for problem, number in part.findings() if number]
        return problems + oracle.findings(self.sent) + broken_guarantees()

    def close(self) -> None:
        self._pair.close()
        self._receiver.close()

    def report(self) -> None:
        print(f"{self._injected.total()} faults, {self._during_runs} of them while a run was active:")
        print(*(f"  {number:>4} {name}" for name, number in sorted(self._injected.items())), sep="\n")
        print(f"{self.sent.lines:,} invoice rows, {len(self.sent.payable):,} of them payable")
        sizes = [lines for lines, _ in self.sent.vouchers.values()]
        print(f"{len(sizes):,} sound vouchers, with {sum(sizes):,} lines")
        print(f"{self.sent.ticks.total():,} lane rows, {Run.objects.filter(is_occurrence=True).count()} recurring runs")
        print(f"{len(self.sent.orders):,} records of batch_each")
        print(f"{len(self.sent.payments.received):,} payment files collected")
        print("Enqueued jobs:", dict(self.sent.enqueued_jobs.statuses()))
        print("Requests:", dict(RunRequest.objects.values_list("job__name").annotate(number=Count("*"))))
        print("Attempts:", dict(db.fetch("SELECT outcome, count(*) FROM batchjobs_attempt GROUP BY 1")))
        print("Error log:", dict(db.fetch("SELECT code, count(*) FROM staging_errorentry GROUP BY 1")))
        size = math.ceil(len(self._megabytes) / 4)
        quarters = [self._megabytes[start : start + size] for start in range(0, len(self._megabytes), size or 1)]
        shown = (f"{statistics.median(quarter):.0f}/{max(quarter):.0f}" for quarter in quarters)
        print("Workers' resident MB by quarter, median/largest:", *shown)

    def _inject(self, name: str, fleet: Fleet, rows: int) -> None:
        until(fleet.whole_servers)
        self._half_vouchers += oracle.half_vouchers(self.sent, 500)
        self.sent.feed(rows)
        time.sleep(self._random.uniform(0, 0.1))
        for tries in range(1, 100):
            roles = self._random.choice(until(fleet.whole_servers))
            with suppress(psutil.NoSuchProcess):
                self._megabytes += [worker.memory_info().rss / 2**20 for worker in roles["worker"]]
            active = Run.objects.filter(status__in=_ACTIVE).exists()
            if self._faults.inject(name, roles):
                self._injected[name] += 1
                self._during_runs += active
                return
            if tries >= 3:  # it has nothing to hit, and another takes its place
                name = "end connections"

    def _come_to_rest(self, fleet: Fleet) -> None:
        """As staff would: post what canceled runs gave back."""

        def is_quiet() -> bool:
            fleet.whole_servers()
            for graph in self.sent.graphs:
                with suppress(ValidationError):  # withheld already
                    controls.withhold(graph.pk, by=PROGRAM)
            busy = Q(status__in=_ACTIVE) | Q(status="waiting", due_at__isnull=False) | Q(requests__is_pending=True)
            return not (BatchJob.objects.filter(busy).exists() or Delivery.objects.filter(status="pending").exists())

        started = time.monotonic()
        _until_or_stuck(is_quiet)
        start_posting(kinds[INVOICES], by=PROGRAM)
        start_posting(kinds[JOURNALS], by=PROGRAM)
        self.sent.ship()
        _until_or_stuck(lambda: is_quiet() and not kinds["ticks"].rows.exclude(status="processed").exists())
        print(f"The backlog was worked off {time.monotonic() - started:.0f} s after the last fault.")


def _give_up(number: int, frame: FrameType | None) -> None:
    """The run's own statements can wait for a lock, and would otherwise do so for ever."""
    raise TimeoutError(f"One step took {_LONGEST_STEP_SECONDS} s, at:\n{''.join(traceback.format_stack(frame))}")


def _until_or_stuck(is_done: Callable[[], bool]) -> None:
    """Faults come faster than servers recover, so the backlog grows with their number. It must not stand still."""

    def posted() -> int:
        rows = sum(kinds[name].rows.filter(status="processed").count() for name in (INVOICES, JOURNALS, "ticks"))
        return rows + Receipt.objects.count() + RunRequest.objects.filter(is_pending=False).count()

    while True:
        signal.alarm(_LONGEST_STEP_SECONDS)
        before = posted()
        try:
            # Looking costs more as the tables grow. Done without a pause, it would take a core from the servers.
            until(is_done, 60, pause=1)
        except TimeoutError:
            if posted() == before:
                raise
            print(f"{BatchJob.objects.filter(status__in=_ACTIVE).count():,} jobs are still active", flush=True)
        else:
            return
