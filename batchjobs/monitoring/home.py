"""The home page's panels: what needs someone's attention, and what lies ahead."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import islice
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Now
from django.http import HttpRequest
from django.utils.html import format_html_join
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.alerts import backlog
from batchjobs.conf import is_copy
from batchjobs.jobs import sign_offs
from batchjobs.jobs.defining import sync, triggers
from batchjobs.jobs.forecast import gathering, words
from batchjobs.jobs.watching.status import counts_in_words, counts_of
from batchjobs.jobs.watching.waiting import why_job_waits
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.html import badge, status_of, when
from batchjobs.kit.panels import Line, Panel
from batchjobs.kit.scopes import is_within_reach, within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import calendar_date, first_of, number
from batchjobs.models import ACTIVE, UNSTARTED, Alert, BatchJob, BatchServer, Channel, Run, Status, TaskRun
from batchjobs.tasks.history import clean_up

LISTED = 5
MOST_COUNTED = 1000
OVERDUE = timedelta(minutes=1)


def sign_offs_for(user: Any) -> Panel:
    lines = []
    for task, files in sign_offs.offered_to(user):
        links = ((admin_url("batchjobs_alert_sign_off_file", task.pk, file.pk), file.name) for file in files)
        detail = format_html_join(", ", '<a href="{}" download>{}</a>', links)
        url = admin_url("batchjobs_alert_sign_off", task.pk)
        lines.append(Line(f"{task}: {task.run.job}", url, detail, when(task.ready_at), "sign_off"))
    return Panel("sign-offs", _("Waiting for your sign-off"), lines, needs_someone=True)


def panels_of_jobs(request: HttpRequest) -> list[Panel]:
    jobs, runs = (
        within_reach(BatchJob.set_up(), Actor.of(request.user)),
        within_reach(Run.objects.all(), Actor.of(request.user)),
    )
    failed = runs.filter(needs_someone=True)
    all_failed = (
        _all_failures_label(failed[:MOST_COUNTED].count()),
        f"{admin_url('batchjobs_run_changelist')}?failures=open",
    )
    tonight = _("Tonight"), admin_url("batchjobs_batchjob_tonight")
    return [
        Panel("trouble", _("Setup"), list(_trouble(request)), needs_someone=True),
        Panel("failures", _("Failed jobs"), list(_failures(failed)), all_failed, needs_someone=True),
        Panel("risks", _("Deadlines at risk"), list(_risks(request)), tonight, needs_someone=True),
        Panel("overdue", _("Overdue jobs"), list(_overdue(jobs)), needs_someone=True),
        Panel("running", _("Running now"), list(_running(request, runs))),
        Panel("upcoming", _("Coming next"), list(_upcoming(jobs)), tonight),
    ]


def unread_alerts(user: Any, shown_urls: set[str]) -> Panel:
    """Return the panel of unread alerts, leaving out those about something that the page already links to."""
    unread, lines = Alert.objects.visible_to(user).filter(read_at=None), []
    for alert in unread.order_by("-id")[: LISTED * 10]:
        about = admin_url(*alert.page.split()) if alert.page else admin_url("batchjobs_run_change", alert.run_id or 0)
        if about not in shown_urls:
            url = admin_url("batchjobs_alert_change", alert.pk)
            lines.append(Line(alert, url, figure=when(alert.raised_at), status=alert.kind))
    more = _("All unread alerts"), f"{admin_url('batchjobs_alert_changelist')}?read=no"
    return Panel("alerts", _("Unread alerts"), lines[:LISTED], more, needs_someone=True)


def _all_failures_label(count: int) -> str:
    if count <= LISTED:
        return _("All failed runs")
    if count == MOST_COUNTED:
        # Translators: This link stands under a list of failed runs.
        return _("The latest {listed} of {total} or more. See all").format(listed=LISTED, total=number(count))
    # Translators: This link stands under a list of failed runs.
    return _("The latest {listed} of {total}. See all").format(listed=LISTED, total=number(count))


def _trouble(request: HttpRequest) -> Iterator[Line]:
    states = {server: server.state for server in BatchServer.objects.filter(stopped=False)}
    url = admin_url("batchjobs_batchserver_changelist") if request.user.has_perm("batchjobs.view_batchserver") else ""
    if "alive" not in states.values() and "draining" in states.values():
        # Translators: “Take work again” is the label of a button.
        advice = _("All work waits until someone presses Take work again on a server's page.")
        yield Line(_("Every batch server is draining."), url, advice, status="error")
    elif "alive" not in states.values():
        # Translators: “One” is a batch server.
        advice = _("All work waits until one is started with the command batch_server.")
        yield Line(_("No batch server is running."), url, advice, status="error")
    for server in (server for server, state in states.items() if state == "missing"):
        title = _("The server {server} is missing.").format(server=server)
        yield Line(title, url, _("It was last seen at this time."), when(server.last_seen), "late")
    if is_copy():
        yield Line(
            _("This system is a copy."), detail=_("It sends no mail or webhooks, and reads no inbox."), status="late"
        )
    may_see_outbox = Actor.of(request.user).sees_all and request.user.has_perm("batchjobs.view_delivery")
    for stuck in backlog.stuck() if may_see_outbox else ():
        listing = f"{admin_url('batchjobs_delivery_changelist')}?status__exact=pending"
        yield Line(_not_getting_through(stuck), listing, stuck.in_words(), status="error")
    if Actor.of(request.user).sees_all and (names := first_of(sync.differing_names(), 20)):
        advice = _("The command batch_sync saves what the code says, and with --check only shows it.")
        yield Line(_("The code and the database differ for {names}.").format(names=names), detail=advice, status="late")
    for task in sign_offs.stranded(Actor.of(request.user)):
        group = sign_offs.group_of(task) or task.params.get("group")
        # Translators: This is a group of users, and “it” is the run that waits for a sign-off.
        advice = _("The group “{group}” needs a member who had no hand in it.").format(group=group)
        title = _("Nobody can sign off “{task}” of “{job}”.").format(task=task, job=task.run.job)
        page = admin_url("batchjobs_taskrun_change", task.pk)
        yield Line(title, page, advice, status="error")
    for job, why in islice(triggers.ambiguities(within_reach(BatchJob.set_up(), Actor.of(request.user))), LISTED):
        title = _("The dates of “{job}” are in doubt.").format(job=job)
        yield Line(title, admin_url("batchjobs_batchjob_change", job.pk), why, status="late")
    if clean_up.is_overdue():
        advice = _("Start a job of the task “Clean up batch history”, and let it repeat every day.")
        yield Line(_("The history of jobs keeps growing, and no clean-up is scheduled."), detail=advice, status="late")


def _not_getting_through(stuck: backlog.Backlog) -> str:
    if stuck.channel == Channel.WEBHOOK:
        return _("Webhooks for {receiver} are not getting through.").format(receiver=stuck.receiver)
    if stuck.channel == Channel.MAIL:
        return _("E-mails are not getting through.")
    return _("Signals are not getting through.")


def _for_date(job: BatchJob, day: date) -> str:
    # Translators: This names a job's run by the business date that it is for.
    return _("{job}, for {date}").format(job=job, date=calendar_date(day))


def _risks(request: HttpRequest) -> Iterator[Line]:
    by = Actor.of(request.user)
    at_risk = (work for work in gathering.forecast() if work.is_at_risk) if gathering.has_deadline_ahead() else ()
    for work in islice((work for work in at_risk if is_within_reach(work.job, by)), LISTED):
        page = admin_url("batchjobs_batchjob_tonight")
        yield Line(_for_date(work.job, work.day), page, words.outlook_in_words(work, by), status="at_risk")


def _failures(failed: QuerySet[Run]) -> Iterator[Line]:
    # The ids are selected first, so that stale statistics cannot make PostgreSQL walk the whole history.
    latest = Run.objects.filter(db.among("pk", failed.values("pk"))).select_related("job").order_by("-ended_at")
    for run in latest[:LISTED]:
        task = next(iter(run.reasons_for_error()), None)
        reason = Truncator(f"{task}: {task.reason}").chars(300) if task else ""
        title = _for_date(run.job, run.date) if run.is_dated else run.job
        yield Line(title, admin_url("batchjobs_run_change", run.pk), reason, when(run.ended_at), Status.ERROR)


def _overdue(jobs: QuerySet[BatchJob]) -> Iterator[Line]:
    late = jobs.filter(status__in=UNSTARTED, due_at__lt=Now() - OVERDUE).order_by("due_at")
    broken = jobs.filter(status=Status.WITHHOLD).exclude(problem="")
    for job in (*broken[:LISTED], *late[:LISTED]):
        yield Line(job, admin_url("batchjobs_batchjob_change", job.pk), why_job_waits(job), when(job.due_at), "late")


def _running(request: HttpRequest, runs: QuerySet[Run]) -> Iterator[Line]:
    # The ids are selected first. With ORDER BY and LIMIT in one query, stale statistics could make PostgreSQL walk the
    # whole history.
    active = runs.filter(db.among("pk", runs.filter(status__in=ACTIVE).values("pk")))
    for run in active.select_related("job").order_by("id")[:LISTED]:
        detail = why_job_waits(run.job) or counts_in_words(counts_of(run))
        yield Line(run.job, admin_url("batchjobs_run_change", run.pk), detail, status_of(run))
    if ready := within_reach(TaskRun.objects.filter(status=Status.READY), Actor.of(request.user)).count():
        listing = f"{admin_url('batchjobs_taskrun_changelist')}?status__exact=ready"
        title = ngettext("{count} task ready to start", "{count} tasks ready to start", ready)
        yield Line(title.format(count=number(ready)), listing)
    if due := within_reach(
        BatchJob.objects.filter(status=Status.WAITING, due_at__lte=Now()), Actor.of(request.user)
    ).count():
        listing = f"{admin_url('batchjobs_batchjob_changelist')}?status__exact=waiting&made=all"
        yield Line(ngettext("{count} job due", "{count} jobs due", due).format(count=number(due)), listing)
    for server in BatchServer.objects.alive():
        state = badge(server.state, server.state_label)
        threads = ngettext("{count} thread", "{count} threads", server.threads).format(count=number(server.threads))
        yield Line(_("Server {server}").format(server=server), detail=threads, figure=state)


def _upcoming(jobs: QuerySet[BatchJob]) -> Iterator[Line]:
    for job in jobs.filter(status=Status.WAITING, due_at__gte=Now() - OVERDUE).order_by("due_at", "id")[:LISTED]:
        yield Line(job, admin_url("batchjobs_batchjob_change", job.pk), figure=when(job.due_at))
