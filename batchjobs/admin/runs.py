import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.contrib import admin, messages
from django.db.models import Case, F, Q, QuerySet, When
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from batchjobs.admin import graph, timeline
from batchjobs.admin.buttons import buttons_for
from batchjobs.admin.repairs import RunRepairs
from batchjobs.jobs import calls, sign_offs
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling import controls, repairs
from batchjobs.jobs.watching.status import counts_in_words, counts_of, live_counts, progress_of, tally_for
from batchjobs.jobs.watching.waiting import why_job_waits, why_tasks_wait
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import GET, POST, ReadOnlyAdmin, refusals_shown, sent_number
from batchjobs.kit.downloads import download
from batchjobs.kit.html import link_to
from batchjobs.kit.scopes import is_within_reach, within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import duration
from batchjobs.models import ACTIVE, CALL, RUNNING, LogLine, Run, RunFile, RunRequest, SentFile, Status, TaskRun

MOST_TASKS = 100
MOST_FILES = 500
MOST_LOG_LINES = 200


class HistoryAdmin(ReadOnlyAdmin):
    reach_needs_lookups = True

    # Translators: This column shows how long a run or a task took.
    @admin.display(description=pgettext_lazy("column", "took"))
    def took(self, instance: Run | TaskRun) -> str:
        return duration(instance.elapsed)


class FailuresFilter(admin.SimpleListFilter):
    title, parameter_name = gettext_lazy("failures"), "failures"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("open", _("Those that need someone"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Run]) -> QuerySet[Run]:
        return queryset.filter(needs_someone=True) if self.value() else queryset


class RunAdmin(RunRepairs, HistoryAdmin):
    list_display = [
        "id",
        "of_job",
        "date",
        "state",
        "counted",
        "started_at",
        "took",
    ]
    list_select_related = ["job"]
    list_filter = ["status", FailuresFilter]
    search_fields = ["job__caption"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:run_id>/live/", self.live_view, "live", "view_run", GET),
            self.route("<int:run_id>/files/<int:file_id>/", self.file_view, "file", "view_run", GET),
            *super().get_urls(),
        ]

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        live = live_counts([run.pk for run in objects if run.status in ACTIVE])
        failed = TaskRun.objects.filter(
            run__in=[run for run in objects if run.status == Status.ERROR], status=Status.ERROR
        )
        firsts = failed.filter(replaced=False, ignore_failure=False).order_by("run", "pk").distinct("run")
        reasons = {
            run_id: f"{caption}: {reason}" for run_id, caption, reason in firsts.values_list("run", "caption", "reason")
        }
        for run in objects:
            run.counts, run.reason = live.get(run.pk, run.counts), reasons.get(run.pk, "")

    @admin.display(description=gettext_lazy("job"))
    def of_job(self, run: Run) -> str:
        return link_to(run.job)

    @admin.display(description=gettext_lazy("outcome"))
    def counted(self, run: Any) -> str:
        return ". ".join(filter(None, [counts_in_words(run.counts), Truncator(run.reason).chars(200)]))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        run = self.object_to_show(request, object_id)
        return self.page(request, "batchjobs/run.html", str(run), **_state_context(request, run))

    def live_view(self, request: HttpRequest, run_id: int) -> HttpResponse:
        return render(request, "batchjobs/run_state.html", _state_context(request, get_object_or_404(Run, pk=run_id)))

    def file_view(self, request: HttpRequest, run_id: int, file_id: int) -> FileResponse:
        file = get_object_or_404(RunFile.of_run(run_id), pk=file_id)
        return download(file.name, file.data)


class TaskRunAdmin(HistoryAdmin):
    list_display = ["caption", "in_run", "task_status", "attempt", "started_at", "took", "reason"]
    list_select_related = ["run__job"]
    list_filter = ["status"]
    search_fields = ["caption"]

    @admin.display(description=gettext_lazy("status"), ordering="status")
    def task_status(self, task: TaskRun) -> str:
        """Django would take a column named `state` for the model's field of that name."""
        return self.state(task)

    def get_queryset(self, request: HttpRequest) -> QuerySet[TaskRun]:
        return super().get_queryset(request).defer("result")

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:task_id>/abort/", self.abort_view, "abort", "view_taskrun", POST),
            *super().get_urls(),
        ]

    @admin.display(description=gettext_lazy("run"))
    def in_run(self, task: TaskRun) -> str:
        return link_to(task.run)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        task = self.object_to_show(request, object_id)
        return self.page(
            request,
            "batchjobs/task.html",
            task.caption,
            task=task,
            why=why_tasks_wait([task]).get(task.pk),
            result=json.dumps(task.result, indent=2, ensure_ascii=False) if task.result is not None else "",
            files=RunFile.of_run(task.run_id).filter(task=task),
            attempts=task.attempts.order_by("-number")[:50],
            log=list(task.log.order_by("-id")[:1100])[::-1],
        )

    def abort_view(self, request: HttpRequest, task_id: int) -> HttpResponse:
        task = get_object_or_404(TaskRun, pk=task_id)
        with refusals_shown(request):
            controls.abort(task_id, sent_number(request, "attempt"), by=Actor.of(request.user))
            told = _("“{task}” is being aborted. What it has not committed is rolled back.")
            messages.success(request, told.format(task=task))
        return redirect(admin_url("batchjobs_run_change", task.run_id))


def cause_of(run: Run) -> str:
    if request := RunRequest.objects.filter(run_id=run.pk).first():
        return _("{cause} (request {id})").format(cause=request.cause, id=request.pk)
    return _("Started by its recurrence") if run.is_occurrence else _("Started by its start time")


def _as_a_tree(tasks: list[TaskRun]) -> Iterator[tuple[TaskRun, int]]:
    """Yield each task and its depth, after the task that added it. A task whose parent is not listed has depth 0."""
    listed, children = {task.pk for task in tasks}, defaultdict(list)
    for task in tasks:
        children[task.parent_id if task.parent_id in listed else None].append(task)
    stack = [(task, 0) for task in reversed(children[None])]
    while stack:
        task, depth = stack.pop()
        yield task, depth
        stack += [(child, depth + 1) for child in reversed(children[task.pk])]


def _runs_called_by(tasks: list[TaskRun], by: Actor) -> list[tuple[int | None, Run]]:
    """Return the id of each task that has called a job, with the run that it got."""
    made = RunRequest.objects.filter(caller_id__in=[task.pk for task in tasks if task.name == CALL])
    callers = dict(made.values_list("run_id", "caller_id"))
    runs = within_reach(Run.objects.filter(pk__in=list(filter(None, callers))), by).select_related("job")
    return [(callers[run.pk], run) for run in runs]


def _state_context(request: HttpRequest, run: Run) -> dict[str, Any]:
    importance = Case(
        When(status__in=[Status.ERROR, *RUNNING], then=0), When(Q(parent=None) | Q(is_parked=True), then=1), default=2
    )
    ids = list(
        run.tasks.exclude(replaced=True, attempt=0).order_by(importance, "id").values_list("pk", flat=True)[:MOST_TASKS]
    )
    tasks = list(TaskRun.objects.filter(pk__in=ids).select_related("progress", "parent").order_by("id"))
    why, counts = why_tasks_wait(tasks), counts_of(run)
    done, total, unit = progress_of(run)
    rate = done / run.elapsed.total_seconds() if run.elapsed else 0
    tally = tally_for(counts)
    rights = Rights.on(run.job, Actor.of(request.user))
    may_repair = (
        rights.has(CONTROL) and rights.may_run and not repairs.why_not_resumable(run.job, run, from_a_task=True)
    )
    waits_for_a_person = run.tasks.filter(name__in=[sign_offs.TASK, CALL], family_status="", replaced=False).exists()
    log = LogLine.objects.filter(run_id=run.pk).select_related("task").order_by("-id")[:MOST_LOG_LINES]
    return {
        "run": run,
        "job": run.job,
        "cause": cause_of(run),
        "may_resume": may_repair and run.started_at and not repairs.why_not_resumable(run.job, run),
        "is_behind_another": run.status in repairs.RESUMABLE and run.job.status in ACTIVE,
        "may_dismiss": run.needs_someone and rights.has(CONTROL),
        "repeatable": {
            task.pk
            for task in tasks
            if may_repair and not (task.parent_id or task.replaced) and task.family_status == Status.ENDED
        },
        "skippable": {task.pk for task in tasks if may_repair and repairs.may_skip(task)},
        "followed": within_reach(Run.objects.filter(pk__in=run.follows or ()), Actor.of(request.user)).select_related(
            "job"
        ),
        "files": RunFile.of_run(run.pk).annotate(task_caption=F("task__caption"), is_replaced=F("task__replaced"))[
            :MOST_FILES
        ],
        "sent": SentFile.objects.filter(run_id=run.pk).order_by("pk")[:MOST_FILES],
        "may_answer": may_repair and run.status not in ACTIVE,
        "caller": caller
        if (caller := calls.caller_of(run.pk)) and is_within_reach(caller, Actor.of(request.user))
        else None,
        "called": _runs_called_by(tasks, Actor.of(request.user)),
        "signable": {
            task.pk
            for task in tasks
            if task.is_parked and task.status == Status.WAITING and sign_offs.is_for(request.user, task)
        },
        "is_live": run.status in ACTIVE,
        "controls": [one for one in buttons_for(request.user, run.job) if one[0] == "cancel" and run.status in ACTIVE],
        "may_abort": rights.has(CONTROL),
        "events": run.job.events.filter(run_id=run.pk).order_by("pk"),
        "counts": counts,
        "progress": {"done": done, "total": total, "unit": unit, "rate": rate},
        "time_left": timedelta(seconds=max(total - done, 0) / rate)
        if rate and run.status in ACTIVE and not waits_for_a_person
        else None,
        "graph": graph.of_run(run),
        "timeline": timeline.lay_out(run),
        "remark": tally.remark(counts) if tally else "",
        "failures": run.reasons_for_error(),
        "why": why_job_waits(run.job) if run.status in ACTIVE else "",
        "tasks": [
            (task, depth, why.get(task.pk), task.status in RUNNING and not task.aborting)
            for task, depth in _as_a_tree(tasks)
        ],
        "has_more_tasks": len(tasks) == MOST_TASKS,
        "log": list(log)[::-1],
    }
