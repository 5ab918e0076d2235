"""`ctx`: what a running task is given. Every member here is public, and the engine implements them."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from datetime import date, datetime
from typing import Any

from batchjobs.tasks.runtime import RunHeader


class Canceled(Exception):
    """Raise it to roll back and end as Canceled."""


class TaskContext(ABC):
    # The first attempt has the number 1.
    attempt: int
    job_id: int
    run_id: int
    # This is the state that the task's last checkpoint stored.
    state: Any

    @property
    @abstractmethod
    def key(self) -> str:
        """A key that is the same on every attempt and resume, by which outside systems can detect a repeated call."""

    @property
    @abstractmethod
    def scheduled_for(self) -> datetime:
        """The occurrence being run, in the rule's zone, however late it started."""

    @property
    @abstractmethod
    def business_date(self) -> date:
        """The day that the run is for. It stays the same through retries and resumes."""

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
        """The header through which this task adds run-time tasks to its run."""

    @property
    @abstractmethod
    def cancel_requested(self) -> bool: ...

    @abstractmethod
    def log(self, text: object) -> None:
        """Add a line to the task's log. The line is visible at once, and survives a rollback."""

    @abstractmethod
    def progress(self, done: int, total: int | None = None) -> None:
        """Report how far the task has come. The report is visible at once, and survives a rollback."""

    @abstractmethod
    def count(self, name: str, number: int = 1) -> None:
        """Add to a count that the job shows. It commits with the task's writes."""

    @abstractmethod
    def results(self) -> list[tuple[str, Any]]:
        """Return the caption and result of each task that this one depends on, and of that task's run-time tasks.

        The first tasks of a triggered run get those of the runs that fired it.
        """

    @abstractmethod
    def files(self) -> list[tuple[str, bytes]]:
        """Return the name and data of each file that the tasks of `results` have attached.

        A sign-off passes on the files that it was given, and a call of a job those of that job's run.
        """

    @abstractmethod
    def attach(self, name: str, data: bytes | str) -> None:
        """Put a file on the run's page. It commits with the task's writes."""

    @abstractmethod
    def checkpoint(self, state: Any) -> AbstractContextManager[None]:
        """Commit the block's writes together with the JSON `state`. This is for tasks with `atomic=False`."""
