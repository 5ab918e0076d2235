"""List actions for staged rows and for the error log, over a selection or all that a filter matches."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import FileResponse, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.text import slugify

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import BaseAdmin, Question, refusals_shown, report
from batchjobs.kit.effects import Effect
from batchjobs.kit.text import counted
from staging import mending
from staging.admin.outcomes import approval_outcome, job_outcome
from staging.kinds import RegisteredKind, Rows, money, record_kinds
from staging.kinds.columns import Fields
from staging.mending import export
from staging.mending.moves import DISCARD, ready_to_repost
from staging.models import Approval, RowStatus

Selection = list[tuple[RegisteredKind, Rows]]
Operation = Callable[[RegisteredKind, Rows], Effect]
_VERBS_FOR_RECORDS = {"Re-posting": "Retrying", "Discarded": "Dismissed"}
_STARTS_JOBS = ("Posting", "Re-posting")


def reason_field(*, required: bool) -> forms.CharField:
    return forms.CharField(label="Reason", required=required, max_length=1000, help_text="Kept in the history.")


class ReasonForm(forms.Form):
    reason = reason_field(required=True)


def rows_in_words(kind: RegisteredKind, rows: Rows) -> str:
    return ", ".join(filter(None, [f"{kind.size_of(rows)} of {kind.plural}", money.in_words(kind.totals(rows))]))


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
    not_exported: Sequence[str] = ()

    class Media:
        css = {"all": ["staging/admin.css"]}

    def sheet(self, request: HttpRequest, chosen: Rows) -> export.Sheet:
        return export.sheet_of_model(chosen, self.not_exported)

    @admin.action(description="Export as CSV", permissions=["view"])
    def export_csv(self, request: HttpRequest, chosen: Rows) -> HttpResponseBase | None:
        return self._export(request, chosen, "csv")

    @admin.action(description="Export as XLSX", permissions=["view"])
    def export_xlsx(self, request: HttpRequest, chosen: Rows) -> HttpResponseBase | None:
        return self._export(request, chosen, "xlsx")

    def export_caveat(self, chosen: Rows) -> str:
        """What the user should know before this export, if anything."""
        return ""

    def _export(self, request: HttpRequest, chosen: Rows, extension: str) -> HttpResponseBase | None:
        if caveat := self.export_caveat(chosen):
            question = Question(request, "Export", caveat, about=chosen)
            if not question.is_confirmed:
                return self.ask(request, question, submit="Export all the same")
        with refusals_shown(request):
            return download(slugify(str(self.opts.verbose_name_plural)), self.sheet(request, chosen), extension)
        return None


class RowActions(ExportActions):
    def kinds(self) -> Iterable[RegisteredKind]:
        """The kinds whose rows this list can stand for."""
        raise NotImplementedError

    def rows_by_kind(self, chosen: Rows) -> Selection:
        raise NotImplementedError

    def actionable(self, chosen: Rows) -> Rows:
        return chosen

    def has_mend_permission(self, request: HttpRequest) -> bool:
        return any(kind.allows(Actor.of(request.user), "change") for kind in self.kinds())

    @admin.action(description="Re-post", permissions=["mend"])
    def repost(self, request: HttpRequest, chosen: Rows) -> None:
        self.apply(
            request, chosen, "Re-posting", lambda kind, rows: mending.repost(kind, rows, by=Actor.of(request.user))
        )

    @admin.action(description="Discard, with a reason", permissions=["mend"])
    def discard(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        chosen_words = self.summary(chosen, DISCARD.sources)
        title, intro = "Discard", f"{chosen_words} Discarded rows are kept and not posted, and can be restored."
        if {kind.name in record_kinds for kind, _ in self.rows_by_kind(chosen)} == {True}:
            title, intro = "Dismiss", f"{chosen_words} Their errors are closed, and the records stay as they are."
        if not (question := Question(request, title, intro, about=chosen, form=ReasonForm)).is_confirmed:
            return self.ask(request, question)
        reason = question.answers["reason"]
        self.apply(
            request,
            chosen,
            "Discarded",
            lambda kind, rows: mending.discard(kind, rows, reason, by=Actor.of(request.user)),
        )
        return None

    def apply(self, request: HttpRequest, chosen: Rows, verb: str, operation: Operation) -> None:
        selection = self.rows_by_kind(self.actionable(chosen))
        if verb in _STARTS_JOBS:
            selection = [(kind, theirs) for kind, rows in selection for theirs in kind.by_company(rows)]
        for kind, rows in selection:
            if not kind.allows(Actor.of(request.user), "change"):
                messages.warning(request, f"Left alone: {kind.plural}, which you may not change.")
                continue
            with refusals_shown(request):
                effect = operation(kind, rows)
                if isinstance(effect.started, Approval):
                    report(request, "Proposed a change to", effect, approval_outcome(effect.started))
                else:
                    outcome = job_outcome(kind, effect.started, effect.done)
                    if kind.name in record_kinds:
                        report(request, _VERBS_FOR_RECORDS.get(verb, verb), effect._replace(noun=kind.noun), outcome)
                    else:
                        report(request, verb, effect, outcome)

    def summary(self, chosen: Rows, statuses: Sequence[str] = (RowStatus.ERROR,)) -> str:
        """Say in a sentence how many of the chosen rows have one of these statuses, and so will be acted on."""
        selection = self.rows_by_kind(self.actionable(chosen))
        parts = [rows_in_words(kind, rows.filter(status__in=statuses)) for kind, rows in selection]
        return f"It applies to {'; '.join(parts) or 'no row'}."

    def summary_of_change(self, chosen: Rows, name: str, *, repost_is_optional: bool = False) -> str:
        """Say how many chosen rows will get a new value for this field and be re-posted, and how many will not."""
        parts, unready, without_field = [], 0, 0
        for kind, rows in self.rows_by_kind(self.actionable(chosen)):
            failed = rows.filter(status=RowStatus.ERROR)
            if name in changeable_fields([kind]) or name in kind.code.reset_on_correction:
                parts.append(rows_in_words(kind, ready := ready_to_repost(kind, failed, [name])))
                unready += failed.count() - ready.count()
            else:
                without_field += failed.count()
        said = [f"It applies to {'; '.join(parts) or 'no row'}."]
        if unready:
            unless = ", unless you untick “Re-post them now”" if repost_is_optional else ""
            said.append(f"Left alone{unless}: {counted(unready, 'row')} with a value that must be corrected first.")
        if without_field:
            said.append(f"Left alone: {without_field:,} of other kinds, which have no such field.")
        return " ".join(said)


def changeable_fields(kinds: Iterable[RegisteredKind]) -> Fields:
    """The posting date, and the kinds' bulk fields."""
    return {
        name: kind.fields[name]
        for kind in kinds
        for name in ("posting_date", *kind.code.bulk_fields)
        if name in kind.fields
    }


def change_actions(kinds: Iterable[RegisteredKind]) -> list[Callable[..., Any]]:
    return [_change_action(name, field) for name, field in changeable_fields(kinds).items()]


def _change_action(name: str, field: Any) -> Callable[..., Any]:
    is_date = name == "posting_date"
    title = "Re-post with another posting date" if is_date else f"Change the {field.verbose_name}"

    def change_form(data: Any) -> forms.Form:
        form = forms.Form(data)
        form.fields["value"] = field.formfield(required=True, help_text="")
        form.fields["value"].validators += field.validators
        form.fields["reason"] = reason_field(required=False)
        if not is_date:
            form.fields["repost"] = forms.BooleanField(label="Re-post them now", required=False, initial=True)
        return form

    def action(model_admin: RowActions, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        summary = model_admin.summary_of_change(chosen, name, repost_is_optional=not is_date)
        intro = f"{summary} Only rows in Error are changed."
        if not (question := Question(request, title, intro, about=chosen, form=change_form)).is_confirmed:
            return model_admin.ask(request, question)
        value, reason = question.answers["value"], question.answers["reason"]
        repost = question.answers.get("repost", True)

        def operation(kind: RegisteredKind, rows: Rows) -> Effect:
            if name not in changeable_fields([kind]):
                return Effect(
                    "row", 0, {f"of {kind.plural}, which have no {field.verbose_name} to change": rows.count()}
                )
            if repost:
                return mending.repost(kind, rows, by=Actor.of(request.user), changes={name: value}, reason=reason)
            return mending.change(kind, rows, name, value, by=Actor.of(request.user), reason=reason)

        model_admin.apply(request, chosen, "Re-posting" if repost else "Changed", operation)
        return None

    action.__name__ = f"change_{name}"
    return admin.action(action, description=title, permissions=["mend"])
