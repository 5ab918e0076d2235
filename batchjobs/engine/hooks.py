"""Where other apps join the engine. Each adds to these lists, and never replaces what another has added."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from django.dispatch import Signal
from django.http import HttpRequest

from batchjobs.engine.connections.side import SideConnection
from batchjobs.kit.panels import Panel

# In the transaction that finishes a run, with `run`. Not sent for one that Ended and counted nothing.
run_finishing = Signal()
# In the transaction that recovers a worker, with `token` and `crashed`. A true answer excuses the worker's task.
worker_lost = Signal()


class Source(Protocol):
    """Work that workers take without a job."""

    @property
    def group(self) -> str: ...

    def waiting(self) -> bool: ...

    def due_in(self) -> float | None:
        """Seconds until work that has been put off can go on, as far as this process knows of any."""

    def work(self, side: SideConnection) -> bool:
        """Do a moment's work, and say whether there was any."""


class Measure(NamedTuple):
    name: str
    meaning: str
    labels: dict[str, str]
    value: float


class Tally(NamedTuple):
    """Names of counts that together show a run's progress."""

    total: str  # and the unit that progress is shown in
    done: tuple[str, ...]
    unlisted: tuple[str, ...]
    remark: Callable[[Mapping[str, int]], str]  # HTML about the counts, for the run's page
    size: Callable[[int], int] | None = None  # by the run's id, where the total is not among the counts


# Kills the worker with that token if it is this server's, and says whether it was.
StopWorker = Callable[[str], bool]

sources: list[Source] = []
# Called every second, to stop workers whose work for a source has gone on too long.
watchdogs: list[Callable[[StopWorker], None]] = []
# Passes that batch servers make every few seconds. The argument is true for a server's last pass.
duties: list[Callable[[bool], object]] = []
# For batch_verify. Each yields a fault, and a queryset or list of what shows it.
verifiers: list[Callable[[], Iterable[tuple[str, Iterable[object]]]]] = []
# Gauges for /metrics.
measures: list[Callable[[], Iterable[Measure]]] = []
tallies: list[Tally] = []
# Each gets a run's id, and returns the URLs that its counts lead to, by their names.
count_links: list[Callable[[HttpRequest, int], Mapping[str, str]]] = []
# For the home page: its panels, and its buttons, each with a label and the name of an admin URL.
panels: list[Callable[[HttpRequest], Iterable[Panel]]] = []
shortcuts = [("Start a job", "batchjobs_batchjob_add")]
# Modules that add routes to the HTTP API when they are imported.
routes: list[str] = []
