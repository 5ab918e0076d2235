"""`ctx`: what a running task is given. Every member here is public. The engine supplies the workings."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

from batchjobs.tasks.runtime import RunHeader


class Canceled(Exception):
    """Raise it to roll back and end as Canceled."""


class TaskContext(ABC):
    attempt: int  # from 1
    job_id: int
    run_id: int
    state: Any  # of the last checkpoint

    @property
    @abstractmethod
    def key(self) -> str:
        """The same on every attempt and resume, for outside systems to dedupe on."""

    @property
    @abstractmethod
    def scheduled_for(self) -> datetime:
        """The occurrence being run, in the rule's zone, however late it started."""

    @property
    @abstractmethod
    def run_by(self) -> Any:
        """The job's run-by user, or None."""

    @property
    @abstractmethod
    def scope(self) -> str | None:
        """The job's company, or None."""

    @property
    @abstractmethod
    def run_params(self) -> dict[str, Any]:
        """The parameters of the run's request, cleaned by the job's form."""

    @property
    @abstractmethod
    def header(self) -> RunHeader:
        """Adds run-time tasks."""

    @property
    @abstractmethod
    def cancel_requested(self) -> bool: ...

    @abstractmethod
    def log(self, text: object) -> None:
        """Seen at once, and survives a rollback."""

    @abstractmethod
    def progress(self, done: int, total: int | None = None) -> None:
        """Seen at once, and survives a rollback."""

    @abstractmethod
    def count(self, name: str, number: int = 1) -> None:
        """Add to a count that the job shows. It commits with the task's writes."""

    @abstractmethod
    def results(self) -> list[tuple[str, Any]]:
        """The caption and result of each task that this one depends on, and of the run-time tasks that it added."""

    @abstractmethod
    def attach(self, name: str, data: bytes | str) -> None:
        """Put a file on the run's page. It commits with the task's writes."""

    @abstractmethod
    def checkpoint(self, state: Any) -> AbstractContextManager[None]:
        """For `atomic=False`: the block and the JSON state commit together."""
