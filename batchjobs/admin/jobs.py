from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import SEARCH_VAR
from django.contrib.auth import get_user_model
from django.core.paginator import Paginator
from django.db.models import QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext, pgettext_lazy

from batchjobs.admin import graph, triggers
from batchjobs.admin.buttons import JobButtons, buttons_for
from batchjobs.admin.editing import JobEditing, tell_outlook
from batchjobs.admin.forms import CompanyField, JobForm
from batchjobs.admin.nights import NightPages
from batchjobs.admin.requests import JobRequests
from batchjobs.admin.space import SpacePage
from batchjobs.jobs.access.rights import CHANGE, CONTROL, Rights
from batchjobs.jobs.controlling import moves, repairs
from batchjobs.jobs.defining import editing
from batchjobs.jobs.defining.definition import ALERT_COLUMNS, SETTINGS, columns
from batchjobs.jobs.defining.outlook import outlook_of
from batchjobs.jobs.watching.status import counts_in_words, counts_of, live_counts
from batchjobs.jobs.watching.waiting import why_job_waits
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import GET, BaseInline, MomentField
from batchjobs.kit.admin.filter_bar import FilterWithDefault
from batchjobs.kit.html import badge, link, look, status_of
from batchjobs.models import ACTIVE, AlertRule, BatchJob, JobDeadline, Status, StoredRule
from batchjobs.scheduling import requests
from batchjobs.scheduling.stored import rule_from
from batchjobs.tasks.named import form_of

MOST_TASKS_LISTED = 200
MOST_REQUESTS_LISTED = 20
RUNS_IN_STRIP = 14
EVENTS_ON_A_PAGE = 20


class AlertRuleInline(BaseInline):
    model = AlertRule
    verbose_name_plural = gettext_lazy("Alerts")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Alert rules are a part of the job, so whoever may change the job may change them."""
        return self.admin_site.get_model_admin(BatchJob).has_change_permission(request, obj)

    has_add_permission = has_delete_permission = has_change_permission

    def get_queryset(self, request: HttpRequest) -> QuerySet[AlertRule]:
        return super().get_queryset(request).exclude(user__in=scopes.strangers_to(request.user))

    def get_field_queryset(self, db: str | None, db_field: Any, request: HttpRequest) -> QuerySet[Any]:
        users: QuerySet[Any] = db_field.related_model._default_manager.all()
        return users.exclude(pk__in=scopes.strangers_to(request.user)) if db_field.name == "user" else users


class MadeFilter(FilterWithDefault):
    """Enqueued jobs can be millions. They are left out unless someone asks or searches for them."""

    title, parameter_name = pgettext_lazy("how a job was made", "made"), "made"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [
            # Translators: These are the jobs that someone has set up, unlike those that a program has enqueued.
            ("set-up", pgettext("how a job was made", "Set up")),
            ("enqueued", _("Enqueued by a program")),
            ("all", _("All")),
        ]

    def value(self) -> str:
        return "all" if self.request.GET.get(SEARCH_VAR) and not self.used_parameters else super().value()

    def queryset(self, request: HttpRequest, queryset: QuerySet[BatchJob]) -> QuerySet[BatchJob]:
        return queryset if self.value() == "all" else queryset.filter(is_enqueued=self.value() == "enqueued")


class RepeatsFilter(admin.SimpleListFilter):
    # Translators: This says whether, or how often, a job repeats.
    title, parameter_name = pgettext_lazy("column", "repeats"), "repeats"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", _("Yes")), ("no", _("No"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[BatchJob]) -> QuerySet[BatchJob]:
        return queryset.filter(recurrence__isnull=self.value() == "no") if self.value() else queryset


class JobAdmin(JobButtons, JobEditing, NightPages, SpacePage, JobRequests, triggers.JobTriggers):
    form = JobForm
    list_display = [
        "caption",
        "id_and_name",
        "state",
        "due_at",
        "latest_run",
        "repeats",
        "group",
    ]
    list_select_related = ["group", "last_run", "recurrence__calendar"]
    list_filter = [MadeFilter, "status", "group", RepeatsFilter]
    search_fields = ["caption", "name"]
    fields = [
        "caption",
        "name",
        "group",
        "priority",
        "start",
        "serial_key",
        "active_period",
        "history",
        "keep_days",
        "on_error",
        "owner",
        "run_by",
    ]
    inlines = [AlertRuleInline]
    change_form_template = "batchjobs/job.html"
    change_list_template = "batchjobs/job_list.html"

    def has_delete_permission(self, request: HttpRequest, obj: BatchJob | None = None) -> bool:
        return obj is not None and editing.is_deletable(obj) and super().has_delete_permission(request, obj)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("overview/", self.overview_view, "overview", "view_batchjob", GET),
            self.route("<int:job_id>/live/", self.live_view, "live", "view_batchjob", GET),
            self.route("<int:job_id>/events/", self.events_view, "events", "view_batchjob", GET),
            *super().get_urls(),
        ]

    def prepare_page(self, request: HttpRequest, objects: list[BatchJob]) -> None:
        prefetch_related_objects(objects, "recurrence__calendar__days")
        live = live_counts([job.last_run_id for job in objects if job.last_run_id and job.status in ACTIVE])
        for job in objects:
            if job.last_run and job.last_run.pk in live:
                job.last_run.counts = live[job.last_run.pk]

    @admin.display(description=gettext_lazy("ID and name"), ordering="id")
    def id_and_name(self, job: BatchJob) -> str:
        named = f"{job.pk} {job.name}".strip()
        # Translators: The job is defined in source code.
        return _("{job} (code)").format(job=named) if job.is_from_code else named

    @admin.display(description=pgettext_lazy("column", "state"), ordering="status")
    def state(self, job: BatchJob) -> str:
        why = why_job_waits(job) if job.status == Status.READY or job.problem else ""
        return format_html('{}<div class="quiet">{}</div>', _badge_of(job), why) if why else _badge_of(job)

    @admin.display(description=pgettext_lazy("column", "repeats"))
    def repeats(self, job: BatchJob) -> str:
        return _in_words(getattr(job, "recurrence", None)) or (
            pgettext("status", "On request") if job.on_request else ""
        )

    @admin.display(description=gettext_lazy("latest run"))
    def latest_run(self, job: BatchJob) -> str:
        if not (run := job.last_run):
            return ""
        return format_html(
            "{}<div>{}</div>", link(status_of(run), "batchjobs_run_change", run.pk), counts_in_words(run.counts)
        )

    def get_readonly_fields(self, request: HttpRequest, obj: BatchJob | None = None) -> Any:
        """Lock all but the alerts if the job is defined in code, or if the user may not run its tasks."""
        is_locked = obj and (obj.is_from_code or not Rights.on(obj, Actor.of(request.user)).may_run)
        return self.fields if is_locked else []

    def get_fields(self, request: HttpRequest, obj: BatchJob | None = None) -> Any:
        """Offer the company field only until the job has first run."""
        may_move = (
            obj and scopes.are_set_up() and (obj.scope or (not obj.companies and Actor.of(request.user).sees_all))
        )
        if obj and may_move and self.has_change_permission(request, obj) and not obj.runs.exists():
            is_locked = self.get_readonly_fields(request, obj)
            return self.fields if is_locked else [*self.fields, "companies"]
        return self.fields

    def get_list_display(self, request: HttpRequest) -> Any:
        return [*super().get_list_display(request), *(["company"] if scopes.are_set_up() else [])]

    @admin.display(description=gettext_lazy("company"))
    def company(self, job: BatchJob) -> str:
        return scopes.in_words(job.companies)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        if "start" in form.base_fields:
            form.base_fields["start"] = MomentField(
                label=pgettext("time", "Start"), required=False, help_text=_("Empty to start at once.")
            )
        if "companies" in form.base_fields:
            form.base_fields["companies"] = CompanyField(request.user)
        for name in {"owner", "run_by"} & form.base_fields.keys():
            field: Any = form.base_fields[name]
            field.queryset = field.queryset.exclude(
                pk__in={*scopes.strangers_to(request.user)} - {getattr(obj, f"{name}_id")}
            )
        if "run_by" in form.base_fields and not getattr(request.user, "is_superuser", False):
            # Tasks act for the run-by user, so nobody else can be named.
            ids: list[Any] = [request.user.pk, obj and obj.run_by_id]
            allowed = get_user_model()._default_manager.filter(pk__in=ids)
            form.base_fields["run_by"].queryset = allowed  # type: ignore[attr-defined]
        return form

    def save_model(self, request: HttpRequest, obj: BatchJob, form: Any, change: bool) -> None:
        """The settings are saved together with the alerts, in `save_related`."""

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        changed = [column for column in SETTINGS if column.removesuffix("_id") in form.changed_data]
        with editing.changing(form.instance.pk, by=Actor.of(request.user)) as definition:
            definition.settings |= columns(form.instance, changed)
            for formset in formsets:
                # This sorts the rules into new, changed and deleted, which the admin's own log needs.
                formset.save(commit=False)
                for edited in formset.initial_forms:
                    definition.alerts.pop(edited.initial["user"], None)
                for edited in formset.forms:
                    if edited not in formset.deleted_forms and (edited.instance.pk or edited.has_changed()):
                        # A rule that staff have changed no longer counts as coming from the code.
                        edited.instance.from_code &= not edited.has_changed()
                        definition.alerts[edited.instance.user_id] = columns(edited.instance, ALERT_COLUMNS)

    def response_change(self, request: HttpRequest, obj: BatchJob) -> HttpResponse:
        tell_outlook(request, obj.pk, "")
        return super().response_change(request, obj)

    def delete_model(self, request: HttpRequest, obj: BatchJob) -> None:
        editing.delete(obj.pk, by=Actor.of(request.user))

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        job = BatchJob.objects.get(pk=kwargs["obj"].pk)
        state = self._state_context(request, job)
        may_edit_tasks = state["may_edit"] and bool(job.scope or Actor.of(request.user).sees_all)
        context |= state | {
            "may_edit_tasks": may_edit_tasks,
            "graph": graph.of_job(job, may_edit=may_edit_tasks),
            "tasks": job.tasks.select_related("group").prefetch_related("dependencies__depends_on")[:MOST_TASKS_LISTED],
            "unlisted": max(job.tasks.count() - MOST_TASKS_LISTED, 0),
            "outlook": outlook_of(job),
            "events": Paginator(job.events, EVENTS_ON_A_PAGE).page(1),
            "show_save_and_add_another": False,
        }
        return super().render_change_form(request, context, *args, **kwargs)

    def live_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        return render(request, "batchjobs/job_state.html", self._state_context(request, job))

    def events_view(self, request: HttpRequest, job_id: int) -> HttpResponse:
        job = get_object_or_404(BatchJob, pk=job_id)
        events = Paginator(job.events, 5 * EVENTS_ON_A_PAGE).get_page(request.GET.get("page"))
        title = _("Who did what to “{job}”").format(job=job)
        return self.page(request, "batchjobs/job_events.html", title, job=job, events=events)

    def overview_view(self, request: HttpRequest) -> HttpResponse:
        return self.page(request, "batchjobs/overview_page.html", _("Overview"))

    def _state_context(self, request: HttpRequest, job: BatchJob) -> dict[str, Any]:
        history = list(job.runs.order_by("-id")[:RUNS_IN_STRIP])[::-1]
        seconds = [run.elapsed.total_seconds() if run.elapsed else 0 for run in history]
        rights, pending = Rights.on(job, Actor.of(request.user)), requests.pending(job.pk)
        deadline = JobDeadline.objects.filter(job=job).first()
        last_run, controls = job.last_run, buttons_for(request.user, job)
        return {
            "job": job,
            "company": self.company(job),
            "may_edit": rights.has(CHANGE) and rights.may_run and not job.is_from_code,
            "may_withdraw": rights.has(CONTROL),
            "has_dialog": bool(form_of(job.name)),
            "pending": pending[:MOST_REQUESTS_LISTED],
            "unlisted_requests": pending[MOST_REQUESTS_LISTED:].count(),
            "triggers": list(triggers.listed(job, request.user)),
            "followers": self.get_queryset(request).filter(pk__in=job.followers.values("job")).order_by("pk"),
            "deadline": deadline,
            "deadline_words": _in_words(deadline),
            "why": why_job_waits(job) or moves.state_of(job).sentence,
            "failures": last_run.reasons_for_error() if last_run and last_run.status == Status.ERROR else (),
            "counts": counts_of(last_run) if last_run else {},
            "controls": controls,
            "state": _badge_of(job),
            "may_request": "run" in dict(controls) and (job.on_request or moves.recurs(job)),
            "to_resume": repairs.resumable_run(job) if rights.has(CONTROL) and rights.may_run else None,
            "open_failures": job.runs.filter(needs_someone=True)
            .exclude(pk=job.last_run_id or 0)
            .order_by("date", "pk")[:MOST_REQUESTS_LISTED],
            "strip": [
                (run, *look(run.status), round(20 * took / (max(seconds) or 1)))
                for run, took in zip(history, seconds, strict=True)
            ],
            "is_live": job.status in (*ACTIVE, Status.WAITING) or job.on_request,
        }


def _badge_of(job: BatchJob) -> str:
    state = moves.state_of(job)
    return badge(state.tone, state.label)


def _in_words(stored: StoredRule | None) -> str:
    try:
        return rule_from(stored).describe() if stored else ""
    except Exception:  # a broken rule must not take down the page
        return _("The rule is broken.")
