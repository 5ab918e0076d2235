"""Finding the night's work in the database: what runs, what is due within a day, and what follows from those."""

from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime, timedelta

from django.core.exceptions import ValidationError
from django.db.models import Q

from batchjobs.conf import setting
from batchjobs.engine.lifecycle import deadlines
from batchjobs.jobs.forecast import obstacles
from batchjobs.jobs.forecast.obstacles import Obstacle
from batchjobs.jobs.forecast.simulation import Work, play
from batchjobs.jobs.forecast.steps import Steps
from batchjobs.kit import business_days, db
from batchjobs.models import (
    ACTIVE,
    BatchJob,
    BatchServer,
    Condition,
    JobDeadline,
    Origin,
    Run,
    RunRequest,
    Status,
    Trigger,
    TriggerMark,
)
from batchjobs.scheduling import occurrences
from batchjobs.scheduling.due_dates import Timetables
from batchjobs.scheduling.recurrence import dates
from batchjobs.scheduling.stored import period_from, rule_from

HORIZON = timedelta(days=1)
# Programs can save one-off jobs by the thousand. Only so many of them are looked at, the oldest first.
MOST_ONE_OFF_JOBS = 500


def forecast() -> list[Work]:
    """Return each job's present or next run, in the order in which they are expected to start."""
    now = db.now()
    night = _Night(now).works()
    play(night, _threads(), now)
    return sorted(night, key=lambda work: (work.start or now, work.job.pk))


def has_deadline_ahead() -> bool:
    """Whether any deadline within a day is still to be met. If none is, nothing can be at risk."""
    return db.any_row(JobDeadline, "NOT is_met AND due_at <= statement_timestamp() + interval '1 day'")


def _threads() -> int:
    """Return the threads of the live servers. With none alive, the forecast is for when one has been started."""
    limits = BatchServer.objects.serving().values_list("threads", "max_threads")
    return sum(threads if most is None else min(threads, most) for threads, most in limits) or int(setting("THREADS"))


class _Night:
    def __init__(self, now: datetime) -> None:
        self._now, self._timetables = now, Timetables.of_all_jobs()
        self._jobs = _jobs_to_look_at(now)
        ids = sorted(self._jobs)
        active = sorted(job.last_run_id for job in self._jobs.values() if job.status in ACTIVE and job.last_run_id)
        failed = db.with_ids(Run.objects.filter(needs_someone=True), ids, "job_id")
        self._failed = {run.job_id: run for run in failed.order_by("job", "-date", "-pk").distinct("job")}
        self._steps = Steps(ids, active, sorted(run.pk for run in self._failed.values()), now)
        pending = db.with_ids(RunRequest.objects.filter(is_pending=True), ids, "job_id")
        self._requests = {one.job_id: one for one in pending.order_by("job", "is_backfill", "pk").distinct("job")}
        self._marks: dict[int, list[TriggerMark]] = defaultdict(list)
        recent = Q(date__gte=business_days.today() - 3 * business_days.DAY) | Q(firings=[])
        for mark in TriggerMark.objects.filter(recent, is_met=True).only("trigger_id", "date", "firings"):
            self._marks[mark.trigger_id].append(mark)
        self._works: dict[int, Work | None] = {}

    def works(self) -> list[Work]:
        for job in self._jobs.values():
            if not self._work_of(job.pk) and self._has_deadline_ahead(job):
                self._awaited(job, None)
        found = [work for work in self._works.values() if work]
        for work in found:
            work.deadline = self._deadline_of(work)
        return found

    def _work_of(self, job_id: int) -> Work | None:
        if job_id not in self._works and (job := self._jobs.get(job_id)):
            self._works[job_id] = self._active(job) or self._failure(job) or self._due(job) or self._triggered(job)
        return self._works.get(job_id)

    def _active(self, job: BatchJob) -> Work | None:
        if job.status not in ACTIVE or not (run := job.last_run):
            return None
        steps, obstacle = self._steps.of_run(run.pk)
        work = Work(job, run.date, steps, run.pk, self._occurrence_of(run), serial_key=run.serial_key, is_active=True)
        work.start, work.obstacle = run.started_at, self._pause_of(job) or obstacle
        return work

    def _failure(self, job: BatchJob) -> Work | None:
        """A failure belongs to this night if it holds its job back, or is nearer than the job's next occurrence."""
        if (
            not (run := self._failed.get(job.pk))
            or not run.ended_at
            or (job.status == Status.WAITING and job.requested_at)
        ):
            return None
        until_next = job.next_occurrence - self._now if job.next_occurrence else HORIZON
        is_recent = self._now - run.ended_at < min(until_next, HORIZON) and (run.is_dated or not job.next_occurrence)
        if not (job.is_held_by_failure or (is_recent and (job.on_request or run.is_dated))):
            return None
        steps, _ = self._steps.of_run(run.pk)
        obstacle = obstacles.FAILURE.about(date=run.date)
        return Work(job, run.date, steps, run.pk, self._occurrence_of(run), obstacle=obstacle, is_blocked=True)

    def _due(self, job: BatchJob) -> Work | None:
        request, rule = self._requests.get(job.pk), self._timetables.rule(job.pk)
        if request and not (job.next_occurrence and job.next_occurrence <= request.requested_at):
            day = request.date or business_days.today()
            work = self._next_run(job, day, is_urgent=request.is_urgent)
            if request.is_dated and not request.is_backfill:
                work.occurrence = self._timetables.began_for(Run(job=job, date=day, lineage=request.lineage))
            return work
        if not job.next_occurrence or job.next_occurrence > self._now + HORIZON:
            return None
        moment = job.next_occurrence
        if rule and moment <= self._now:
            moment = occurrences.due_now(job, rule, self._now).chosen
        day = (
            dates.date_of(rule, moment)
            if rule
            else business_days.date_at(max(moment, self._now), business_days.project_zone())
        )
        work = self._next_run(job, day)
        work.not_before, work.occurrence = moment, moment if rule and dates.is_dated(rule) else None
        return work

    def _triggered(self, job: BatchJob) -> Work | None:
        for rows in self._joins_of(job):
            if not (coming := [work for row in rows if (work := self._work_of(row.after_id or 0))]):
                continue
            dated = [work for work in coming if work.occurrence]
            day = min(work.day for work in dated or coming)
            if work := self._following(job, rows, day if dated else None):
                work.day = day
                work.occurrence = max(
                    (one.occurrence for one in dated if one.day == day and one.occurrence), default=None
                )
                return work
        return None

    def _following(self, job: BatchJob, rows: list[Trigger], day: date | None) -> Work | None:
        """Return the run that these rows of a trigger will start for the date, or None if they will start none."""
        if day and all(any(mark.date == day and mark.firings for mark in self._marks[row.pk]) for row in rows):
            return None
        work, lacking = self._next_run(job, day or business_days.today()), []
        for row in rows:
            source = self._work_of(row.after_id or 0)
            is_for_the_day = source and (day is None or not source.occurrence or source.day == day)
            if self._has_run_for(row, day) and not (is_for_the_day and source and source.occurrence):
                continue
            if source and is_for_the_day:
                work.after.append(source)
            elif day and self._timetables.is_due(row.after_id or 0, day) is False:
                return None
            else:
                lacking.append(row)
        for row in lacking:
            if (source_job := self._jobs.get(row.after_id or 0)) and not self._works.get(source_job.pk):
                work.after.append(self._awaited(source_job, day))
            else:
                work.obstacle, work.is_blocked = obstacles.EARLIER_RUN.about(date=work.day), True
        return work

    def _awaited(self, job: BatchJob, day: date | None) -> Work:
        """Return the run of a job that is needed tonight, although nothing that is known will start it."""
        joins = self._joins_of(job)
        if not (work := self._following(job, joins[0], day) if joins else None):
            events = [rows[0].event for rows in self._timetables.triggers(job.pk) if rows[0].event]
            work = self._next_run(job, day or business_days.today())
            work.obstacle, work.is_blocked = obstacles.EVENT.about(events=events) if events else obstacles.REQUEST, True
        self._works[job.pk] = work
        return work

    def _next_run(self, job: BatchJob, day: date, *, is_urgent: bool = False) -> Work:
        steps, obstacle = self._steps.of_next_run(job.pk)
        halt = obstacles.RELEASE if job.takes_only_urgent_requests and not is_urgent else self._pause_of(job)
        work = Work(job, day, steps, serial_key=job.serial_key, obstacle=halt or obstacle, is_blocked=bool(halt))
        if job.active_period and not is_urgent:
            work.allowed_start = period_from(job.active_period).next_open
        return work

    def _joins_of(self, job: BatchJob) -> list[list[Trigger]]:
        if job.is_stopped or job.origin == Origin.RETIRED:
            return []
        triggers = self._timetables.triggers(job.pk)
        return [rows for rows in triggers if not rows[0].event and rows[0].condition != Condition.ERROR]

    def _has_run_for(self, row: Trigger, day: date | None) -> bool:
        unused = [mark for mark in self._marks[row.pk] if not mark.firings]
        if any(mark.date is None for mark in unused) or any(mark.date == day for mark in self._marks[row.pk] if day):
            return True
        return bool(unused) and (day is None or self._timetables.is_due(row.after_id or 0, day) is False)

    def _occurrence_of(self, run: Run) -> datetime | None:
        return self._timetables.began_for(run) if run.is_dated else None

    def _pause_of(self, job: BatchJob) -> Obstacle | None:
        return obstacles.PAUSE.about(group=job.group) if job.group.paused else None

    def _has_deadline_ahead(self, job: BatchJob) -> bool:
        deadline = getattr(job, "deadline", None)
        return bool(deadline and deadline.due_at and not deadline.is_met and deadline.due_at <= self._now + HORIZON)

    def _deadline_of(self, work: Work) -> datetime | None:
        stored = getattr(work.job, "deadline", None)
        if not (stored and stored.due_at) or (work.is_active and work.job.last_run.is_backfill):
            return None
        with suppress(ValidationError):
            rule = rule_from(stored)
            own = deadlines.first_after(rule, work.occurrence) if work.occurrence else stored.due_at
            own = stored.due_at if own and self._now < own < rule.start else own
            if own and own == stored.due_at and stored.is_met:
                own = None if work.occurrence else next(rule.after(own), None)
            return own and own.astimezone(rule.zone)
        return None


def _jobs_to_look_at(now: datetime) -> dict[int, BatchJob]:
    is_due = Q(status=Status.WAITING, due_at__lte=now + HORIZON)
    running = Run.objects.filter(status__in=ACTIVE, job__is_enqueued=False).values_list("job", flat=True)
    waiting = BatchJob.set_up().filter(is_due).order_by("due_at").values_list("pk", flat=True)
    one_off = [*running.order_by("job")[:MOST_ONE_OFF_JOBS], *waiting[:MOST_ONE_OFF_JOBS]]
    ids = {
        *BatchJob.lasting().values_list("pk", flat=True),
        *JobDeadline.objects.values_list("job", flat=True),
        *one_off,
    }
    jobs = BatchJob.objects.select_related("group", "last_run", "active_period", "deadline__calendar")
    # Of two jobs that are due at once the older one starts first, and the simulation takes them in this order.
    jobs = jobs.prefetch_related("deadline__calendar__days").order_by("pk")
    return {job.pk: job for job in db.with_ids(jobs, sorted(ids))}
