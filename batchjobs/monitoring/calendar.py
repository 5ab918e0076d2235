"""The calendar: for each lasting job and each date of a month, whether that date is done."""

from calendar import monthrange
from collections import Counter, defaultdict
from datetime import date, datetime
from typing import NamedTuple

from django.db.models import Max, Q
from django.utils.translation import pgettext_lazy

from batchjobs.kit import business_days, db
from batchjobs.models import ACTIVE, BatchJob, DoneDate, Run, RunRequest, Status
from batchjobs.scheduling.due_dates import Timetables

# Each state of a cell has a label, and the status whose colour and sign it takes.
STATES = {
    "ended": (pgettext_lazy("status", "Ended"), Status.ENDED),
    "failed": (pgettext_lazy("status", "Failed"), Status.ERROR),
    "missed": (pgettext_lazy("status", "Missed"), "late"),
    "running": (pgettext_lazy("status", "Running"), Status.EXECUTING),
    "waiting": (pgettext_lazy("status", "Waiting"), Status.WAITING),
    "accepted": (pgettext_lazy("status", "Failed, and dismissed"), Status.DID_NOT_RUN),
    "canceled": (pgettext_lazy("status", "Canceled"), Status.CANCELED),
    "not_due": (pgettext_lazy("status", "Not due"), "not_due"),
}
_COMPLETE = ("ended", "accepted", "not_due")


class Cell(NamedTuple):
    day: date
    state: str
    run_id: int | None = None


class Row(NamedTuple):
    job: BatchJob
    cells: list[Cell]


class _Runs(NamedTuple):
    """The id of the latest of a job's runs for one date, and of the latest that is active, open, Ended or in Error."""

    latest: int
    active: int | None
    open_failure: int | None
    ended: int | None
    error: int | None


def days_of(month: date) -> list[date]:
    return [month.replace(day=number + 1) for number in range(monthrange(month.year, month.month)[1])]


def rows_of(jobs: list[BatchJob], month: date) -> list[Row]:
    """Return the jobs' cells. It takes the same number of statements for any number of jobs."""
    sheet = _Sheet(jobs, days := days_of(month))
    return [Row(job, [sheet.cell(job, day) for day in days]) for job in jobs]


def incomplete(rows: list[Row]) -> Counter[str]:
    return Counter(cell.state for row in rows for cell in row.cells if cell.state not in _COMPLETE)


class _Sheet:
    def __init__(self, jobs: list[BatchJob], days: list[date]) -> None:
        ids, within = sorted(job.pk for job in jobs), {"date__range": (days[0], days[-1])}
        self._timetables, self._today = Timetables.of_all_jobs(), business_days.today()
        having = (Q(), Q(status__in=ACTIVE), Q(needs_someone=True), Q(status=Status.ENDED), Q(status=Status.ERROR))
        latest = {f"id_of_{name}": Max("pk", filter=one) for name, one in zip(_Runs._fields, having, strict=True)}
        runs = db.with_ids(Run.objects.filter(**within), ids, "job_id")
        by_date = runs.values_list("job", "date", "is_dated").annotate(**latest)
        self._runs: dict[tuple[int, date], dict[bool, _Runs]] = defaultdict(dict)
        self._first_runs: dict[int, date] = {}
        for job_id, day, is_dated, *found in by_date.order_by("date"):
            self._runs[job_id, day][is_dated] = _Runs(*found)
            self._first_runs.setdefault(job_id, day)
        pending = db.with_ids(RunRequest.objects.filter(is_pending=True, **within), ids, "job_id")
        self._requested = set(pending.values_list("job", "date"))
        self._done = set(db.with_ids(DoneDate.objects.filter(**within), ids, "job_id").values_list("job", "date"))
        self._jobs = {job.pk: job for job in jobs}
        self._cells: dict[tuple[int, date], Cell] = {}

    def cell(self, job: BatchJob, day: date) -> Cell:
        if (job.pk, day) not in self._cells:
            self._cells[job.pk, day] = self._of_runs(job, day) or Cell(day, self._without_a_run(job, day))
        return self._cells[job.pk, day]

    def _of_runs(self, job: BatchJob, day: date) -> Cell | None:
        both = self._runs.get((job.pk, day), {})
        if active := next((runs.active for runs in both.values() if runs.active), None):
            return Cell(day, "running", active)
        if (job.pk, day) in self._requested:
            return Cell(day, "waiting")
        if failed := next((runs.open_failure for runs in both.values() if runs.open_failure), None):
            return Cell(day, "failed", failed)
        # Where the job's own timetable has dates, a run that was merely started on a day has not done that day.
        needs_dated = self._timetables.dated_rule(job.pk) and self._timetables.occurrence_on(job.pk, day)
        if not (runs := both.get(True) or (None if needs_dated else both.get(False))):
            return Cell(day, "ended") if (job.pk, day) in self._done else None
        if runs.ended and (runs.ended == runs.latest or not both.get(True)):
            return Cell(day, "ended", runs.ended)
        was_made_good = (
            runs.error == runs.latest and (undated := both.get(False)) and (undated.ended or 0) > runs.latest
        )
        if was_made_good:
            return Cell(day, "ended", both[False].ended)
        return Cell(day, "accepted" if runs.error == runs.latest else "canceled", runs.latest)

    def _without_a_run(self, job: BatchJob, day: date) -> str:
        if (rule := self._timetables.dated_rule(job.pk)) and (
            occurrence := self._timetables.occurrence_on(job.pk, day)
        ):
            return self._of_occurrence(job, occurrence) if occurrence >= rule.start else "not_due"
        began = min(
            business_days.date_at(job.created_at, business_days.project_zone()), self._first_runs.get(job.pk, date.max)
        )
        if job.is_stopped or day < began or not self._timetables.is_due(job.pk, day):
            return "not_due"
        sources = (self._jobs.get(row.after_id or 0) for rows in self._timetables.triggers(job.pk) for row in rows)
        states = {self.cell(source, day).state for source in sources if source}
        if states and states <= {"not_due"}:
            return "not_due"
        return "waiting" if day >= self._today or states & {"running", "waiting", "failed"} else "missed"

    def _of_occurrence(self, job: BatchJob, occurrence: datetime) -> str:
        if job.next_occurrence is None:
            # The schedule is over, and was due for nothing after its last occurrence.
            return "missed" if job.last_occurrence and occurrence <= job.last_occurrence else "not_due"
        return "waiting" if occurrence >= job.next_occurrence else "missed"
