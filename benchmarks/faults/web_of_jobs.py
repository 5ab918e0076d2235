"""Jobs that start on request, on events and after one another, and their part of the oracle."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from math import inf

from batchjobs.api import After, BatchHeader, OnEvent, raise_event, run_job_now
from batchjobs.kit import db
from batchjobs.models import Run, RunRequest
from benchmarks.faults.batch_tasks import note_request
from benchmarks.faults.models import Effect

_UNDONE = """
SELECT count(*) FROM batchjobs_runrequest q LEFT JOIN batchjobs_run r ON r.id = q.run_id
WHERE r.id IS NULL OR r.status NOT IN ('ended', 'error', 'canceled')
"""
_UNREQUESTED = """
SELECT count(*) FROM batchjobs_run r JOIN batchjobs_batchjob j ON j.id = r.job_id
WHERE j.name <> '' AND NOT EXISTS (SELECT FROM batchjobs_runrequest WHERE run_id = r.id)
"""


class WebOfJobs:
    def __init__(self) -> None:
        self.sent: dict[str, list[int]] = {"left": [], "right": []}
        self._number = 0
        followers = {"echo": After("left"), "joined": After("left", "right")}
        for name, trigger in ({"left": OnEvent("file"), "right": OnEvent("file")} | followers).items():
            header = BatchHeader(name.capitalize(), name=name)
            header.add_task(note_request)
            header.triggers = [trigger]
            header.save()

    def feed(self, side: str) -> None:
        """An event for both sides and a request for one, each sent twice with its key."""
        event, request = self._number + 1, self._number + 2
        self._number = request
        for _ in range(2):
            raise_event("file", {"number": event}, key=str(event))
            run_job_now(side, {"number": request}, key=str(request))
        for name, numbers in self.sent.items():
            numbers += [event, request] if name == side else [event]

    def findings(self) -> Iterator[tuple[str, int]]:
        yield "requests with no finished run", db.fetch(_UNDONE)[0][0]
        yield "runs that nothing requested", db.fetch(_UNREQUESTED)[0][0]
        for name, numbers in self.sent.items():
            runs = Run.objects.filter(job__name=name).order_by("pk")
            yield f"{name} lost, doubled or reordered requests", [run.params["number"] for run in runs] != numbers
        done = Counter(Effect.objects.filter(step="request").values_list("run", flat=True))
        ended = (
            Run.objects.exclude(job__name__in=["", "pay", "payment-day"])
            .filter(status="ended")
            .values_list("pk", flat=True)
        )
        yield "requested runs whose work was lost or doubled", sum(done[run] != 1 for run in ended)
        yield "echo did not follow each ended run once", [run for (run,) in _firings("echo")] != _ended("left")
        yield "joined fired too often or too seldom", _misfirings(_firings("joined"), _ended("left"), _ended("right"))


def _ended(name: str) -> list[int]:
    return list(Run.objects.filter(job__name=name, status="ended").order_by("pk").values_list("pk", flat=True))


def _firings(name: str) -> list[tuple[int, ...]]:
    """The runs that each says it followed."""
    causes = RunRequest.objects.filter(job__name=name).order_by("pk").values_list("cause", flat=True)
    return [tuple(_runs_in(cause)) for cause in causes]


def _runs_in(cause: str) -> list[int]:
    return [int(run) for run, _ in sorted(re.findall(r"run (\d+) of “(\w+)”", cause), key=lambda found: found[1])]


def _misfirings(firings: list[tuple[int, ...]], left: list[int], right: list[int]) -> int:
    """Each needs a new run of both jobs. If both had ended runs between two firings, one firing is missing."""
    wrong = sum(first not in left or second not in right for first, second in firings)
    for before, after in pairwise([(0, 0), *firings, (inf, inf)]):
        sides = list(zip(before, after, (left, right), strict=True))
        wrong += any(low >= high for low, high, _ in sides)
        wrong += all(any(low < run < high for run in runs) for low, high, runs in sides)
    return wrong
