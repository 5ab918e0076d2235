"""Where other apps join the engine. Each adds to these lists, and never replaces what another has added."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from django.db.models import Model, QuerySet
from django.dispatch import Signal
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from batchjobs.engine.connections.side import SideConnection
from batchjobs.kit.language import Words
from batchjobs.kit.panels import Panel

# Sent with `run`, in the transaction that finishes the run. It is not sent for a run that Ended and counted nothing.
run_finishing = Signal()
# Sent with `token` and `crashed` when a worker is recovered, and when a live worker reports in. If a receiver returns
# true, the crash is not counted against the worker's task.
worker_lost = Signal()


class Source(Protocol):
    """Work that workers take without a job."""

    @property
    def group(self) -> str: ...

    def waiting(self) -> bool: ...

    def due_in(self) -> float | None:
        """Return the seconds until postponed work can go on, or None if this process knows of no such work."""

    def work(self, side: SideConnection) -> bool:
        """Do a moment's work, and say whether there was any."""


class Measure(NamedTuple):
    name: str
    meaning: str
    labels: dict[str, str]
    value: float


class Store(NamedTuple):
    """Tables that grow together."""

    title: Words
    # The first is the one that is counted.
    models: Sequence[type[Model]]
    # What keeps them from growing for ever, in a sentence.
    bound: Words
    # The first model's field that gives a record's age.
    time_field: str = ""
    # Given a time, this returns those of the first model's records that a retention up to then would delete.
    deleted: Callable[[datetime], QuerySet[Any]] | None = None
    # The task that does so, if it is not the clean-up.
    task: str = ""


class Tally(NamedTuple):
    """Names of counts that together show a run's progress."""

    # The count that progress is measured against. Its name is also shown as the unit, such as "rows".
    total: str
    done: tuple[str, ...]
    # These counts are left out where a run's counts are listed.
    unlisted: tuple[str, ...]
    # Returns HTML about the counts, for the run's page.
    remark: Callable[[Mapping[str, int]], str]
    # Returns the total for a run's id, where the total is not among the counts.
    size: Callable[[int], int] | None = None


# Kills the worker with that token if it is this server's, and says whether it was.
StopWorker = Callable[[str], bool]

sources: list[Source] = []
# Called every second, to stop workers whose work for a source has gone on too long.
watchdogs: list[Callable[[StopWorker], None]] = []
# Batch servers call each of these every few seconds. The argument is true in the last call before a server stops.
duties: list[Callable[[bool], object]] = []
# `batch_verify` calls these. Each yields pairs of a fault and a queryset or list of the rows that show it.
verifiers: list[Callable[[], Iterable[tuple[str, Iterable[object]]]]] = []
# Gauges for /metrics.
measures: list[Callable[[], Iterable[Measure]]] = []
tallies: list[Tally] = []
# Each gets a request and a run's id, and maps the names of the run's counts to the URLs that they link to.
count_links: list[Callable[[HttpRequest, int], Mapping[str, str]]] = []
# For the home page: its panels, and its buttons, each with a label and the name of an admin URL.
panels: list[Callable[[HttpRequest], Iterable[Panel]]] = []
shortcuts: list[tuple[Words, str]] = [(_("Start a job"), "batchjobs_batchjob_add")]
# Modules that add routes to the HTTP API when they are imported.
routes: list[str] = []
# For the page that shows what takes the space.
stores: list[Callable[[], Iterable[Store]]] = []
# Collections of names, such as an app's registry. Servers that differ in them have different code.
registered_names: list[Iterable[str]] = []
# The modules in which a project's apps keep code that batch servers run.
modules = ["batch_tasks"]
# The apps whose tables must not be migrated while a batch server runs.
app_labels = ["batchjobs"]
