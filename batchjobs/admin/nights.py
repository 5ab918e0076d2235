"""Two pages about many jobs at once: the calendar of a month, and tonight's forecast."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from dateutil.relativedelta import relativedelta
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.formats import date_format
from django.utils.translation import gettext as _
from django.utils.translation import npgettext, pgettext

from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.forecast import gathering, words
from batchjobs.jobs.forecast.simulation import Work
from batchjobs.kit import business_days, db, shown_zone
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import GET, BaseAdmin
from batchjobs.kit.html import badge, look, status_of
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import number
from batchjobs.models import FINISHED, BatchJob, BatchTask, Status
from batchjobs.monitoring import calendar

JOBS_ON_A_PAGE = 200
LOOKS_BACK = timedelta(hours=12)
# A bar's place and width are in thousandths of the timeline.
WIDTH = 1000


class Bar(NamedTuple):
    job: BatchJob
    day: date
    url: str
    badge: str
    tone: str
    start: datetime
    end: datetime
    remark: str = ""
    deadline: datetime | None = None
    is_estimated: bool = True
    decides_the_end: bool = False


class NightPages(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("calendar/", self.calendar_view, "calendar", "view_batchjob", GET),
            self.route("tonight/", self.tonight_view, "tonight", "view_batchjob", GET),
            *super().get_urls(),
        ]

    def calendar_view(self, request: HttpRequest) -> HttpResponse:
        month = business_days.today().replace(day=1)
        with suppress(ValidationError):
            month = business_days.checked_date(f"{request.GET.get('month')}-01") or month
        lasting = within_reach(BatchJob.lasting(), Actor.of(request.user)).order_by("caption", "pk")
        page = Paginator(lasting, JOBS_ON_A_PAGE).get_page(request.GET.get("page"))
        rows = calendar.rows_of(list(page), month)
        runnable = _runnable_among(list(page), Actor.of(request.user))
        gaps = calendar.incomplete(rows)
        return self.page(
            request,
            "batchjobs/calendar.html",
            _("Calendar"),
            month=month,
            earlier=month - relativedelta(months=1),
            later=month + relativedelta(months=1),
            page=page,
            gaps=[_gap_in_words(state, gaps[state]) for state in calendar.STATES if gaps[state]],
            needs_someone=bool(gaps["failed"] or gaps["missed"] or gaps["canceled"]),
            rows=[
                (row.job, [_shown(request, row.job, cell, may_run=row.job.pk in runnable) for cell in row.cells])
                for row in rows
            ],
            legend=[(label, *look(status)) for label, status in calendar.STATES.values()],
        )

    def tonight_view(self, request: HttpRequest) -> HttpResponse:
        by, now = Actor.of(request.user), db.now()
        theirs = within_reach(BatchJob.set_up(), by)
        night = gathering.forecast()
        seen = set(db.with_ids(theirs, sorted(work.job.pk for work in night)).values_list("pk", flat=True))
        night = [work for work in night if work.job.pk in seen]
        chain = _deciding_chain(night)
        bars = [*_finished_bars(by, now, night), *(_bar_of(request, work, now, work in chain) for work in night)]
        first = min([now, *(bar.start for bar in bars)])
        # The timeline ends soon after the chain that decides the night. Later bars wait at its right edge.
        ends = [end for bar in bars if bar.decides_the_end for end in (bar.end, bar.deadline) if end]
        last = min(max([now + timedelta(minutes=1), *ends]), now + gathering.HORIZON)
        last += (last - first) / 5

        def place(moment: datetime) -> int:
            return round(WIDTH * min((moment - first) / (last - first), 1))

        shown = [
            (
                bar,
                place(bar.start),
                max(place(bar.end) - place(bar.start), 5),
                place(bar.deadline) if bar.deadline and bar.deadline <= last else None,
            )
            for bar in bars
        ]
        ticks = [(first + (last - first) * step / 4).astimezone(shown_zone.current()) for step in range(5)]
        risks = [
            (
                work,
                _url_of(request, words.holder_of(work)) if words.holder_of(work).job.pk in seen else "",
                words.outlook_in_words(work, by),
            )
            for work in night
            if work.is_at_risk
        ]
        context = {
            "bars": shown,
            "now": place(now),
            "ticks": [date_format(tick, "D H:i") for tick in ticks],
            "risks": risks,
        }
        return self.page(request, "batchjobs/tonight.html", _("Tonight"), **context)


def _gap_in_words(state: str, count: int) -> str:
    words = {
        "failed": npgettext("runs in a month", "{count} failed", "{count} failed", count),
        "missed": npgettext("runs in a month", "{count} missed", "{count} missed", count),
        "running": npgettext("runs in a month", "{count} running", "{count} running", count),
        "waiting": npgettext("runs in a month", "{count} waiting", "{count} waiting", count),
        "canceled": npgettext("runs in a month", "{count} canceled", "{count} canceled", count),
    }
    return words[state].format(count=number(count))


def _runnable_among(jobs: list[BatchJob], by: Actor) -> set[int]:
    tasks = defaultdict(list)
    for task in BatchTask.objects.filter(job__in=jobs).values("job", "name", "params"):
        tasks[task["job"]].append(task)
    return {job_id for job_id in tasks if (rights := Rights(by, tasks[job_id])).has(CONTROL) and rights.may_run}


def _shown(request: HttpRequest, job: BatchJob, cell: calendar.Cell, *, may_run: bool) -> dict[str, Any]:
    label, status = calendar.STATES[cell.state]
    url = ""
    if cell.run_id and request.user.has_perm("batchjobs.view_run"):
        url = admin_url("batchjobs_run_change", cell.run_id)
    elif cell.state == "waiting":
        url = admin_url("batchjobs_batchjob_change", job.pk)
    elif may_run and cell.state != "ended":
        url = f"{admin_url('batchjobs_batchjob_run', job.pk)}?date={cell.day}"
    tone, sign = look(status)
    return {"day": cell.day, "state": cell.state, "label": label, "tone": tone, "sign": sign, "url": url}


def _deciding_chain(night: list[Work]) -> list[Work]:
    """Return the works that decide the first deadline at risk or, if none is, the end of the longest chain."""
    if at_risk := [work for work in night if work.is_at_risk]:
        return min(at_risk, key=lambda work: work.deadline or datetime.max.replace(tzinfo=UTC)).chain
    linked = [work for work in night if work.decided_by or work.deadline] or night
    return max(linked, key=lambda work: work.earliest_end or datetime.min.replace(tzinfo=UTC)).chain if linked else []


def _finished_bars(by: Actor, now: datetime, night: list[Work]) -> list[Bar]:
    jobs = within_reach(BatchJob.lasting(), by).filter(
        last_run__status__in=FINISHED, last_run__started_at__gt=now - LOOKS_BACK
    )
    in_forecast, bars = {work.run_id for work in night}, []
    for job in jobs.select_related("last_run").order_by("last_run__started_at"):
        if (run := job.last_run) and run.started_at and run.ended_at and run.pk not in in_forecast:
            url = admin_url("batchjobs_batchjob_change", job.pk)
            bars.append(Bar(job, run.date, url, status_of(run), look(run.status)[0], run.started_at, run.ended_at))
    return bars


def _bar_of(request: HttpRequest, work: Work, now: datetime, decides_the_end: bool) -> Bar:
    status: str
    if work.is_active:
        status, label = Status.EXECUTING, pgettext("status", "Running")
    else:
        status, label = (
            (Status.ERROR, pgettext("status", "Failed"))
            if work.run_id
            else (Status.WAITING, pgettext("status", "To come"))
        )
    if work.is_at_risk and status == Status.WAITING:
        status, label = "at_risk", pgettext("status", "At risk")
    return Bar(
        work.job,
        work.day,
        _url_of(request, work),
        badge(status, label),
        look(status)[0],
        start=work.start or now,
        end=work.earliest_end or now,
        remark=words.outlook_in_words(work, Actor.of(request.user)),
        deadline=work.deadline,
        is_estimated=work.expected_end is not None,
        decides_the_end=decides_the_end,
    )


def _url_of(request: HttpRequest, work: Work) -> str:
    if work.run_id and request.user.has_perm("batchjobs.view_run"):
        return admin_url("batchjobs_run_change", work.run_id)
    return admin_url("batchjobs_batchjob_change", work.job.pk)
