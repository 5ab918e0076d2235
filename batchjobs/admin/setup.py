"""Groups, servers, calendars and active periods."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import Count, QuerySet
from django.http import HttpRequest

from batchjobs.admin.recurrence_form import users_zone, weekdays_field
from batchjobs.engine.lifecycle import deadlines
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import BaseAdmin, BaseInline, ModelForm
from batchjobs.kit.html import badge
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import first_of
from batchjobs.models import (
    DEFAULT_GROUP,
    ActivePeriod,
    BatchGroup,
    BatchJob,
    BatchServer,
    CalendarDay,
    JobDeadline,
    Origin,
    Status,
    TaskRun,
)
from batchjobs.scheduling import timetable
from batchjobs.scheduling.recurrence.calendar import public_holidays, regions_of
from batchjobs.scheduling.wakeups import Topic, wake


class WakingAdmin(BaseAdmin):
    """An admin that wakes the batch servers after each change, because the change may let waiting work start."""

    ordering = ["name"]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        wake(Topic.CONTROL)

    def switch(self, request: HttpRequest, chosen: QuerySet[Any], done: str, **values: bool) -> None:
        for instance in chosen:
            self.log_change(request, instance, f"{done}.")
        messages.success(request, f"{done}: {', '.join(map(str, chosen))}.")
        chosen.update(**values)
        wake(Topic.CONTROL)


class GroupAdmin(WakingAdmin):
    list_display = ["name", "state", "priority", "limit", "executing", "ready", "description"]
    actions = ["pause", "unpause"]

    def get_readonly_fields(self, request: HttpRequest, obj: BatchGroup | None = None) -> list[str]:
        """Code and servers name groups. Under another name, the next job that names this one would make a second."""
        is_named_by_code = obj and (obj.name == DEFAULT_GROUP or obj.jobs.filter(origin=Origin.CODE).exists())
        return ["name"] if is_named_by_code else []

    def has_delete_permission(self, request: HttpRequest, obj: BatchGroup | None = None) -> bool:
        # A server that lost its only group would take work from every group.
        in_use = (
            obj is None or obj.batchserver_set.exists() or TaskRun.objects.filter(group=obj, family_status="").exists()
        )
        return not in_use and super().has_delete_permission(request, obj)

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        for name, tasks in (
            ("ready", TaskRun.objects.filter(status=Status.READY)),
            ("executing", TaskRun.objects.exclude(worker_id=None)),
        ):
            numbers = dict(within_reach(tasks, Actor.of(request.user)).values_list("group").annotate(number=Count("*")))
            for group in objects:
                setattr(group, f"{name}_tasks", numbers.get(group.pk, 0))

    @admin.display(description="status")
    def state(self, group: BatchGroup) -> str:
        return badge("withhold", "Paused") if group.paused else badge("alive", "Open")

    def executing(self, group: Any) -> str:
        return f"{group.executing_tasks:,}"

    def ready(self, group: Any) -> str:
        return f"{group.ready_tasks:,}"

    def buttons_of(self, group: BatchGroup) -> dict[str, str]:
        return {"unpause": "Let go on"} if group.paused else {"pause": "Pause"}

    @admin.action(description="Pause", permissions=["change"])
    def pause(self, request: HttpRequest, groups: QuerySet[BatchGroup]) -> None:
        self.switch(request, groups, "Paused", paused=True)

    @admin.action(description="Let go on", permissions=["change"])
    def unpause(self, request: HttpRequest, groups: QuerySet[BatchGroup]) -> None:
        self.switch(request, groups, "No longer paused", paused=False)


class ServerAdmin(WakingAdmin):
    list_display = ["name", "status", "threads", "max_threads", "takes", "host", "last_seen"]
    fields = ["name", "status", "host", "pid", "threads", "max_threads", "groups", "draining"]
    readonly_fields = ["name", "status", "host", "pid", "threads"]
    actions = ["drain", "undrain"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: BatchServer | None = None) -> bool:
        gone = obj is not None and obj.state in ("stopped", "missing") and not obj.workers.exists()
        return gone and super().has_delete_permission(request, obj)

    def get_queryset(self, request: HttpRequest) -> QuerySet[BatchServer]:
        return super().get_queryset(request).prefetch_related("groups")

    def status(self, server: BatchServer) -> str:
        return badge(server.state, server.state.capitalize())

    @admin.display(description="groups")
    def takes(self, server: BatchServer) -> str:
        return ", ".join(map(str, server.groups.all())) or "All"

    def buttons_of(self, server: BatchServer) -> dict[str, str]:
        return {"undrain": "Take work again"} if server.draining else {"drain": "Drain"}

    @admin.action(description="Drain", permissions=["change"])
    def drain(self, request: HttpRequest, servers: QuerySet[BatchServer]) -> None:
        self.switch(request, servers, "Draining", draining=True)

    @admin.action(description="Take work again", permissions=["change"])
    def undrain(self, request: HttpRequest, servers: QuerySet[BatchServer]) -> None:
        self.switch(request, servers, "Taking work again", draining=False)


class WeekdaysForm(ModelForm):
    weekdays = weekdays_field("Weekdays", required=True)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # A new record starts with its model's default weekdays.
        self.initial = {"weekdays": self.instance.weekdays, **self.initial}


class CalendarForm(WeekdaysForm):
    def clean_country(self) -> str:
        return str(self.cleaned_data["country"]).upper()

    def clean(self) -> None:
        super().clean()
        country, subdivision = self.cleaned_data.get("country", ""), self.cleaned_data.get("subdivision", "")
        if subdivision and not country:
            raise ValidationError("A subdivision needs its country.")
        public_holidays(country, subdivision)


class TimetableAdmin(BaseAdmin):
    form: type[ModelForm] = WeekdaysForm
    ordering = ["name"]
    lookup_from_job: str

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        for job_id in (
            BatchJob.objects.filter(**{self.lookup_from_job: form.instance})
            .exclude(next_occurrence=None)
            .order_by("pk")
            .values_list("pk", flat=True)
        ):
            timetable.refresh(BatchJob.locked(job_id))


class CalendarDayInline(BaseInline):
    model = CalendarDay


class CalendarAdmin(TimetableAdmin):
    form = CalendarForm
    list_display = ["name", "country", "subdivision"]
    inlines = [CalendarDayInline]
    lookup_from_job = "recurrence__calendar"

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        using = JobDeadline.objects.filter(calendar=form.instance)
        for job_id in using.order_by("job").values_list("job", flat=True):
            for deadline in using.filter(job=BatchJob.locked(job_id)):
                deadlines.plan(deadline)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if not obj.subdivision and (regions := regions_of(obj.country)):
            hint = f"Only the holidays that all of {obj.country} shares are counted. For the rest, give a subdivision:"
            messages.warning(request, f"{hint} {first_of(regions, 20)}.")


class ActivePeriodAdmin(TimetableAdmin):
    list_display = ["name", "hours", "time_zone"]
    lookup_from_job = "active_period"

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"time_zone": users_zone(), **super().get_changeform_initial_data(request)}

    def hours(self, period: ActivePeriod) -> str:
        return f"{period.start:%H:%M} to {period.end:%H:%M}"
