from pathlib import Path

from batchjobs.models import Attempt
from tests.builders import job_of
from tests.processes import until

LEASE = 3
SHORT = {"BATCH_LEASE_SECONDS": str(LEASE), "BATCH_GRACE_SECONDS": "2"}


def attempts(job):
    return Attempt.objects.filter(task__run__job=job).order_by("id")


def outcomes(job):
    return list(attempts(job).values_list("outcome", flat=True))


def reach(gate):
    """Waits until something has come to the gate, and forgets that it has."""
    arrived = Path(f"{gate}.in")
    until(arrived.exists)
    arrived.unlink()


def job_at(gate, task="shop.gate", **header):
    job = job_of(task, {"path": str(gate)}, **header)
    reach(gate)
    return job
