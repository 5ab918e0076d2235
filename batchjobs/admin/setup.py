"""Groups, servers, calendars and active periods."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext, pgettext_lazy

from batchjobs.admin.recurrence_form import users_zone, weekdays_field
from batchjobs.engine.lifecycle import deadlines
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import BaseAdmin, BaseInline, ModelForm
from batchjobs.kit.html import badge
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import first_of, number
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

    def switch(self, request: HttpRequest, chosen: QuerySet[Any], done: Words, **values: bool) -> None:
        """`done` is lazy, since the history takes it in the project's language and the message in the user's."""
        with project_language():
            for instance in chosen:
                self.log_change(request, instance, f"{done}.")
        messages.success(request, _("{label}: {names}.").format(label=done, names=", ".join(map(str, chosen))))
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

    @admin.display(description=gettext_lazy("status"))
    def state(self, group: BatchGroup) -> str:
        if group.paused:
            return badge("withhold", pgettext("status", "Paused"))
        # Translators: The batch group is not paused.
        return badge("alive", pgettext("status", "Open"))

    @admin.display(description=pgettext_lazy("column", "executing"))
    def executing(self, group: Any) -> str:
        return number(group.executing_tasks)

    @admin.display(description=pgettext_lazy("column", "ready"))
    def ready(self, group: Any) -> str:
        return number(group.ready_tasks)

    def buttons_of(self, group: BatchGroup) -> dict[str, str]:
        return {"unpause": pgettext("button", "Let go on")} if group.paused else {"pause": pgettext("button", "Pause")}

    @admin.action(description=pgettext_lazy("button", "Pause"), permissions=["change"])
    def pause(self, request: HttpRequest, groups: QuerySet[BatchGroup]) -> None:
        self.switch(request, groups, pgettext_lazy("status", "Paused"), paused=True)

    # Translators: This ends the pause of a batch group.
    @admin.action(description=pgettext_lazy("button", "Let go on"), permissions=["change"])
    def unpause(self, request: HttpRequest, groups: QuerySet[BatchGroup]) -> None:
        self.switch(request, groups, pgettext_lazy("status", "No longer paused"), paused=False)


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

    @admin.display(description=gettext_lazy("status"))
    def status(self, server: BatchServer) -> str:
        return badge(server.state, server.state_label)

    @admin.display(description=gettext_lazy("groups"))
    def takes(self, server: BatchServer) -> str:
        return ", ".join(map(str, server.groups.all())) or _("All")

    def buttons_of(self, server: BatchServer) -> dict[str, str]:
        return (
            {"undrain": pgettext("button", "Take work again")}
            if server.draining
            else {"drain": pgettext("button", "Drain")}
        )

    # Translators: A server that drains finishes its tasks and takes no new ones.
    @admin.action(description=pgettext_lazy("button", "Drain"), permissions=["change"])
    def drain(self, request: HttpRequest, servers: QuerySet[BatchServer]) -> None:
        self.switch(request, servers, pgettext_lazy("status", "Draining"), draining=True)

    @admin.action(description=pgettext_lazy("button", "Take work again"), permissions=["change"])
    def undrain(self, request: HttpRequest, servers: QuerySet[BatchServer]) -> None:
        self.switch(request, servers, pgettext_lazy("status", "Taking work again"), draining=False)


class WeekdaysForm(ModelForm):
    # Translators: This labels tick boxes for the seven days of the week.
    weekdays = weekdays_field(gettext_lazy("Weekdays"), required=True)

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
            # Translators: A subdivision is a state or region with public holidays of its own.
            raise ValidationError(_("A subdivision needs its country."))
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
            hint = _(
                "Only the holidays that all of {country} shares are counted. For the rest, give a subdivision: {names}."
            )
            messages.warning(request, hint.format(country=obj.country, names=first_of(regions, 20)))


class ActivePeriodAdmin(TimetableAdmin):
    list_display = ["name", "hours", "time_zone"]
    lookup_from_job = "active_period"

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"time_zone": users_zone(), **super().get_changeform_initial_data(request)}

    # Translators: This column shows a span of the day, such as 08:00 to 17:00.
    @admin.display(description=pgettext_lazy("column", "hours"))
    def hours(self, period: ActivePeriod) -> str:
        return pgettext("time of day", "{start} to {end}").format(
            start=f"{period.start:%H:%M}", end=f"{period.end:%H:%M}"
        )
