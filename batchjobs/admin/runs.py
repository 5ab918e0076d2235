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

from batchjobs.admin import graph, timeline
from batchjobs.admin.buttons import buttons_for
from batchjobs.jobs import sign_offs
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.jobs.controlling import controls
from batchjobs.jobs.watching.status import counts_in_words, counts_of, live_counts, progress_of, tally_for
from batchjobs.jobs.watching.waiting import why_job_waits, why_tasks_wait
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import GET, POST, ReadOnlyAdmin, refusals_shown, sent_number
from batchjobs.kit.downloads import download
from batchjobs.kit.html import link_to
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import duration
from batchjobs.models import ACTIVE, RUNNING, LogLine, Run, RunFile, RunRequest, Status, TaskRun

MOST_TASKS = 100
MOST_FILES = 500
MOST_LOG_LINES = 200


class HistoryAdmin(ReadOnlyAdmin):
    reach_needs_lookups = True

    def took(self, instance: Run | TaskRun) -> str:
        return duration(instance.elapsed)


class RunAdmin(HistoryAdmin):
    list_display = [
        "id",
        "of_job",
        "state",
        "counted",
        "scheduled_for",
        "started_at",
        "took",
    ]
    list_select_related = ["job"]
    list_filter = ["status"]
    search_fields = ["job__caption"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:run_id>/live/", self.live_view, "live", "view_run", GET),
            self.route("<int:run_id>/files/<int:file_id>/", self.file_view, "file", "view_run", GET),
            *super().get_urls(),
        ]

    def prepare_page(self, request: HttpRequest, objects: list[Run]) -> None:
        live = live_counts([run.pk for run in objects if run.status in ACTIVE])
        for run in objects:
            run.counts = live.get(run.pk, run.counts)

    @admin.display(description="job")
    def of_job(self, run: Run) -> str:
        return link_to(run.job)

    @admin.display(description="counts")
    def counted(self, run: Run) -> str:
        return counts_in_words(run.counts)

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
    list_display = ["caption", "in_run", "state", "attempt", "started_at", "took", "reason"]
    list_select_related = ["run__job"]
    list_filter = ["status"]
    search_fields = ["caption"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[TaskRun]:
        return super().get_queryset(request).defer("result")

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:task_id>/abort/", self.abort_view, "abort", "view_taskrun", POST),
            *super().get_urls(),
        ]

    @admin.display(description="run")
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
            log=list(task.log.order_by("-id")[:1000])[::-1],
        )

    def abort_view(self, request: HttpRequest, task_id: int) -> HttpResponse:
        task = get_object_or_404(TaskRun, pk=task_id)
        with refusals_shown(request):
            controls.abort(task_id, sent_number(request, "attempt"), by=Actor.of(request.user))
            messages.success(request, f"“{task}” is being aborted. What it has not committed is rolled back.")
        return redirect(admin_url("batchjobs_run_change", task.run_id))


def cause_of(run: Run) -> str:
    if request := RunRequest.objects.filter(run_id=run.pk).first():
        return f"{request.cause} (request {request.pk})"
    return "Started by its recurrence" if run.is_occurrence else "Started by its start time"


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


def _state_context(request: HttpRequest, run: Run) -> dict[str, Any]:
    importance = Case(
        When(status__in=[Status.ERROR, *RUNNING], then=0), When(Q(parent=None) | Q(is_parked=True), then=1), default=2
    )
    ids = list(run.tasks.order_by(importance, "id").values_list("pk", flat=True)[:MOST_TASKS])
    tasks = list(TaskRun.objects.filter(pk__in=ids).select_related("progress", "parent").order_by("id"))
    why, counts = why_tasks_wait(tasks), counts_of(run)
    done, total, unit = progress_of(run)
    rate = done / run.elapsed.total_seconds() if run.elapsed else 0
    tally = tally_for(counts)
    offered_control = ("cancel" if run.status in ACTIVE else "resume") if run.job.last_run_id == run.pk else None
    log = LogLine.objects.filter(run_id=run.pk).select_related("task").order_by("-id")[:MOST_LOG_LINES]
    return {
        "run": run,
        "job": run.job,
        "cause": cause_of(run),
        "is_overtaken": run.status in (Status.ERROR, Status.CANCELED) and (run.job.last_run_id or 0) > run.pk,
        "files": RunFile.of_run(run.pk).annotate(task_caption=F("task__caption"))[:MOST_FILES],
        "signable": {
            task.pk
            for task in tasks
            if task.is_parked and task.status == Status.WAITING and sign_offs.is_for(request.user, task)
        },
        "is_live": run.status in ACTIVE,
        "controls": [
            (action, label) for action, label in buttons_for(request.user, run.job) if action == offered_control
        ],
        "may_abort": Rights.on(run.job, Actor.of(request.user)).has(CONTROL),
        "events": run.job.events.filter(run_id=run.pk).order_by("pk"),
        "counts": counts,
        "progress": {"done": done, "total": total, "unit": unit, "rate": rate},
        "time_left": timedelta(seconds=max(total - done, 0) / rate) if rate and run.status in ACTIVE else None,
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
