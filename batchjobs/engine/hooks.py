"""Where the staging app joins the engine. Not public."""

from collections.abc import Callable, Iterable
from typing import Protocol

from django.dispatch import Signal

from batchjobs.engine.side import SideConnection

# In the transaction that finishes a run, with `run`.
run_finishing = Signal()
# In the transaction that recovers a worker, with `token` and `crashed`. A true answer excuses the worker's task.
worker_lost = Signal()


class Source(Protocol):
    """Work that workers take without a job."""

    @property
    def group(self) -> str: ...

    def waiting(self) -> bool: ...

    def work(self, side: SideConnection) -> bool:
        """Do a moment's work, and say whether there was any."""


sources: list[Source] = []
# Passes that batch servers make every few seconds. The argument is true for a server's last pass.
duties: list[Callable[[bool], object]] = []
# Each yields a line per broken guarantee.
verifiers: list[Callable[[], Iterable[str]]] = []
# Each yields gauges for /metrics: name, meaning, labels and value.
Measure = tuple[str, str, dict[str, str], float]
measures: list[Callable[[], Iterable[Measure]]] = []
