"""Holding a task or a row at a known point, and asking what became of its attempts."""

from itertools import pairwise
from pathlib import Path

from batchjobs.models import Attempt
from tests.builders import job_of
from tests.processes import until

LEASE = 2
SHORT = {"BATCH_LEASE_SECONDS": str(LEASE), "BATCH_GRACE_SECONDS": "2"}


class Gate:
    """Work says that it has come by making PATH.in, and goes on once PATH exists."""

    def __init__(self, path):
        self.path, self._arrival = path, Path(f"{path}.in")
        self.params = {"path": str(path), "text": path.name}
        self.steps = f"touch {self._arrival}\nawait {path}"  # for a row of the kind `scripts`

    def reached(self):
        return self._arrival.exists()

    def wait(self):
        """Until something has come, which is then forgotten."""
        until(self.reached)
        self._arrival.unlink()

    def open(self):
        self.path.touch()

    def job(self, task="shop.gate", **header):
        """A job that has come to the gate."""
        job = job_of(task, {"path": str(self.path)}, **header)
        self.wait()
        return job


def attempts(job):
    return Attempt.objects.filter(task__run__job=job).order_by("id")


def outcomes(job):
    return list(attempts(job).values_list("outcome", flat=True))


def never_overlap(some_attempts):
    spans = sorted(some_attempts.values_list("started_at", "ended_at"))
    return len(spans) > 1 and all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
