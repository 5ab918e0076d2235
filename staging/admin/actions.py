"""List actions for staged rows and for the error log, over a selection or all that a filter matches."""

from collections.abc import Callable, Iterable
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import FileResponse, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.html import format_html
from django.utils.text import slugify

from batchjobs.extension import is_served
from batchjobs.kit.admin import BaseAdmin, answers, refusals_shown, report
from batchjobs.kit.effects import Effect
from batchjobs.kit.html import link
from batchjobs.kit.text import counted
from batchjobs.models import BatchJob
from staging import mending
from staging.admin.filters import DATE
from staging.kinds import RegisteredKind, Rows, money
from staging.mending import export

Selection = list[tuple[RegisteredKind, Rows]]
Operation = Callable[[RegisteredKind, Rows], Effect]


def reason_field(*, required: bool) -> forms.CharField:
    return forms.CharField(label="Reason", required=required, max_length=1000, help_text="Kept in the history.")


class ReasonForm(forms.Form):
    reason = reason_field(required=True)


def job_started(job: BatchJob | None) -> str:
    if job is None:
        return ""
    idle = "" if is_served(job.group.name) else " It waits, because no batch server is running."
    return format_html("Started {}.{}", link(f"job {job.pk}", "batchjobs_batchjob_change", job.pk), idle)


def tell(request: HttpRequest, text: str, job: BatchJob) -> None:
    messages.success(request, format_html("{} {}", text, job_started(job)))


def download(name: str, sheet: export.Sheet, extension: str) -> HttpResponseBase:
    if extension == "csv":
        headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
        return StreamingHttpResponse(
            chain(["\ufeff"], export.as_csv(sheet)), "text/csv; charset=utf-8", headers=headers
        )
    file = TemporaryFile()  # noqa: SIM115 (the response closes it)
    export.write_xlsx(sheet, file)
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"{name}.xlsx")


class ExportActions(BaseAdmin):
    class Media:
        css = {"all": ["staging/admin.css"]}

    def sheet(self, request: HttpRequest, chosen: Rows) -> export.Sheet:
        return export.sheet_of_model(chosen)

    @admin.action(description="Export as CSV", permissions=["view"])
    def export_csv(self, request: HttpRequest, chosen: Rows) -> HttpResponseBase | None:
        return self._export(request, chosen, "csv")

    @admin.action(description="Export as XLSX", permissions=["view"])
    def export_xlsx(self, request: HttpRequest, chosen: Rows) -> HttpResponseBase | None:
        return self._export(request, chosen, "xlsx")

    def _export(self, request: HttpRequest, chosen: Rows, extension: str) -> HttpResponseBase | None:
        with refusals_shown(request):
            return download(slugify(str(self.opts.verbose_name_plural)), self.sheet(request, chosen), extension)
        return None


class RowActions(ExportActions):
    def kinds(self) -> Iterable[RegisteredKind]:
        """Those whose rows this list can stand for."""
        raise NotImplementedError

    def rows_by_kind(self, chosen: Rows) -> Selection:
        raise NotImplementedError

    def actionable(self, chosen: Rows) -> Rows:
        return chosen

    def has_mend_permission(self, request: HttpRequest) -> bool:
        return any(kind.allows(request.user, "change") for kind in self.kinds())

    @admin.action(description="Re-post", permissions=["mend"])
    def repost(self, request: HttpRequest, chosen: Rows) -> None:
        self.apply(request, chosen, "Re-posting", lambda kind, rows: mending.repost(kind, rows, by=request.user))

    @admin.action(description="Discard, with a reason", permissions=["mend"])
    def discard(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        if not (form := ReasonForm(answers(request))).is_valid():
            return self.ask(
                request, "Discard", form, intro=f"{self.summary(chosen)} Discarded rows are kept, and never posted."
            )
        reason = form.cleaned_data["reason"]
        self.apply(
            request, chosen, "Discarded", lambda kind, rows: mending.discard(kind, rows, reason, by=request.user)
        )
        return None

    def apply(self, request: HttpRequest, chosen: Rows, verb: str, operation: Operation) -> None:
        for kind, rows in self.rows_by_kind(self.actionable(chosen)):
            if not kind.allows(request.user, "change"):
                messages.warning(request, f"Left alone: {kind.label.lower()}, which you may not change.")
                continue
            with refusals_shown(request):
                effect = operation(kind, rows)
                report(request, verb, effect, job_started(effect.started))

    def summary(self, chosen: Rows) -> str:
        parts = [
            ", ".join(filter(None, [f"{counted(rows.count(), 'row')} of {kind}", money.in_words(kind.totals(rows))]))
            for kind, rows in self.rows_by_kind(self.actionable(chosen))
        ]
        return f"Chosen: {'; '.join(parts) or 'nothing'}."


def change_actions(kinds: Iterable[RegisteredKind]) -> list[Callable[..., Any]]:
    """One for the posting date, and one for each of the kinds' bulk fields."""
    names = {
        name: kind.fields[name]
        for kind in kinds
        for name in ("posting_date", *kind.code.bulk_fields)
        if name in kind.fields
    }
    return [_change_action(name, field) for name, field in names.items()]


def _change_action(name: str, field: Any) -> Callable[..., Any]:
    is_date = name == "posting_date"
    title = "Re-post with another posting date" if is_date else f"Change the {field.verbose_name}"

    def action(model_admin: RowActions, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        form = forms.Form(answers(request))
        form.fields["value"] = field.formfield(required=True, help_text="", **{"widget": DATE} if is_date else {})
        form.fields["value"].validators += field.validators
        form.fields["reason"] = reason_field(required=False)
        if not is_date:
            form.fields["repost"] = forms.BooleanField(label="Re-post them now", required=False, initial=True)
        if not form.is_valid():
            return model_admin.ask(
                request, title, form, intro=f"{model_admin.summary(chosen)} Only rows in Error are changed."
            )
        data = form.cleaned_data
        value, reason, repost = data["value"], data["reason"], data.get("repost", True)

        def operation(kind: RegisteredKind, rows: Rows) -> Effect:
            if name not in kind.fields or not (is_date or name in kind.code.bulk_fields):
                return Effect("row", 0, {f"of {kind}, which has no {field.verbose_name} to change": rows.count()})
            if repost:
                return mending.repost(kind, rows, by=request.user, changes={name: value}, reason=reason)
            return mending.change(kind, rows, name, value, by=request.user, reason=reason)

        model_admin.apply(request, chosen, "Re-posting" if repost else "Changed", operation)
        return None

    action.__name__ = f"change_{name}"
    return admin.action(action, description=title, permissions=["mend"])
