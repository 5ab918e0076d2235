"""List actions for staged rows and for the error log, over a selection or all that a filter matches."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import FileResponse, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.text import format_lazy, slugify
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, ngettext_lazy, pgettext, pgettext_lazy

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import BaseAdmin, Question, refusals_shown, report
from batchjobs.kit.effects import ROWS, Effect
from batchjobs.kit.language import source_of
from batchjobs.kit.text import number
from staging import mending
from staging.admin.outcomes import approval_outcome, job_outcome
from staging.kinds import RegisteredKind, Rows, money, record_kinds
from staging.kinds.columns import Fields
from staging.mending import export
from staging.mending.moves import DISCARD, ready_to_repost
from staging.models import Approval, RowStatus

Selection = list[tuple[RegisteredKind, Rows]]
Operation = Callable[[RegisteredKind, Rows], Effect]
# These map the `verb` of `RowActions.apply` to the sentence that reports it.
_SAID_OF_ROWS = {
    "Posting": ngettext_lazy("Posting {count} row.", "Posting {count} rows."),
    "Re-posting": ngettext_lazy("Re-posting {count} row.", "Re-posting {count} rows."),
    "Changed": ngettext_lazy("Changed {count} row.", "Changed {count} rows."),
    "Discarded": ngettext_lazy("Discarded {count} row.", "Discarded {count} rows."),
    "Restored": ngettext_lazy("Restored {count} row.", "Restored {count} rows."),
}
_SAID_OF_RECORDS = _SAID_OF_ROWS | {
    "Re-posting": ngettext_lazy("Retrying {count} record.", "Retrying {count} records."),
    "Discarded": ngettext_lazy("Dismissed {count} record.", "Dismissed {count} records."),
    "Restored": ngettext_lazy("Restored {count} record.", "Restored {count} records."),
}
_PROPOSED = ngettext_lazy("Proposed a change to {count} row.", "Proposed a change to {count} rows.")
_RECORDS = ngettext_lazy("{count} record", "{count} records")
_STARTS_JOBS = ("Posting", "Re-posting")


def reason_field(*, required: bool) -> forms.CharField:
    return forms.CharField(
        label=gettext_lazy("Reason"), required=required, max_length=1000, help_text=gettext_lazy("Kept in the history.")
    )


class ReasonForm(forms.Form):
    reason = reason_field(required=True)


def rows_in_words(kind: RegisteredKind, rows: Rows) -> str:
    # Translators: An example is "3 rows of staged invoices". The kind may stand in brackets.
    size = _("{size} of {kind}").format(size=kind.size_of(rows), kind=kind.plural)
    return ", ".join(filter(None, [size, money.in_words(kind.totals(rows))]))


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

    @admin.action(description=gettext_lazy("Export as CSV"), permissions=["view"])
    def export_csv(self, request: HttpRequest, chosen: Rows) -> HttpResponseBase | None:
        return self._export(request, chosen, "csv")

    @admin.action(description=gettext_lazy("Export as XLSX"), permissions=["view"])
    def export_xlsx(self, request: HttpRequest, chosen: Rows) -> HttpResponseBase | None:
        return self._export(request, chosen, "xlsx")

    def export_caveat(self, chosen: Rows) -> str:
        """What the user should know before this export, if anything."""
        return ""

    def _export(self, request: HttpRequest, chosen: Rows, extension: str) -> HttpResponseBase | None:
        if caveat := self.export_caveat(chosen):
            question = Question(request, pgettext("button", "Export"), caveat, about=chosen)
            if not question.is_confirmed:
                return self.ask(request, question, submit=_("Export all the same"))
        with refusals_shown(request):
            return download(
                slugify(source_of(self.opts.verbose_name_plural or "")), self.sheet(request, chosen), extension
            )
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

    @admin.action(description=pgettext_lazy("button", "Re-post"), permissions=["mend"])
    def repost(self, request: HttpRequest, chosen: Rows) -> None:
        self.apply(
            request, chosen, "Re-posting", lambda kind, rows: mending.repost(kind, rows, by=Actor.of(request.user))
        )

    @admin.action(description=gettext_lazy("Discard, with a reason"), permissions=["mend"])
    def discard(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        title, sequel = pgettext("button", "Discard"), _("Discarded rows are kept and not posted, and can be restored.")
        if {kind.name in record_kinds for kind, _rows in self.rows_by_kind(chosen)} == {True}:
            title = pgettext("button", "Dismiss")
            sequel = _("Their errors are closed, and the records stay as they are.")
        intro = f"{self.summary(chosen, DISCARD.sources)} {sequel}"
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
                # Translators: The kind is a plural such as "vendor invoices".
                messages.warning(request, _("Left alone: {kind}, which you may not change.").format(kind=kind.plural))
                continue
            with refusals_shown(request):
                effect = operation(kind, rows)
                if isinstance(effect.started, Approval):
                    report(request, _PROPOSED, effect, approval_outcome(effect.started))
                else:
                    outcome = job_outcome(kind, effect.started, effect.done)
                    if kind.name in record_kinds:
                        report(request, _SAID_OF_RECORDS[verb], effect._replace(things=_RECORDS), outcome)
                    else:
                        report(request, _SAID_OF_ROWS[verb], effect, outcome)

    def summary(self, chosen: Rows, statuses: Sequence[str] = (RowStatus.ERROR,)) -> str:
        """Say in a sentence how many of the chosen rows have one of these statuses, and so will be acted on."""
        selection = self.rows_by_kind(self.actionable(chosen))
        parts = [rows_in_words(kind, rows.filter(status__in=statuses)) for kind, rows in selection]
        return _applies_to(parts)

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
        said = [_applies_to(parts)]
        if unready:
            said.append(_left_unready(unready, repost_is_optional=repost_is_optional))
        if without_field:
            # Translators: The count is of rows.
            others = ngettext(
                "Left alone: {count} of other kinds, which have no such field.",
                "Left alone: {count} of other kinds, which have no such field.",
                without_field,
            )
            said.append(others.format(count=number(without_field)))
        return " ".join(said)


def _applies_to(parts: list[str]) -> str:
    if not parts:
        return _("It applies to no row.")
    # Translators: "It" is an action. The rows are as in "3 rows of staged invoices, 10.00 EUR", and may follow a colon.
    return _("It applies to {rows}.").format(rows="; ".join(parts))


def _left_unready(count: int, *, repost_is_optional: bool) -> str:
    if repost_is_optional:
        said = ngettext(
            "Left alone, unless you untick “Re-post them now”: {count} row with a value that must be corrected first.",
            "Left alone, unless you untick “Re-post them now”: {count} rows with a value that must be corrected first.",
            count,
        )
    else:
        said = ngettext(
            "Left alone: {count} row with a value that must be corrected first.",
            "Left alone: {count} rows with a value that must be corrected first.",
            count,
        )
    return said.format(count=number(count))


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
    if is_date:
        title = gettext_lazy("Re-post with another posting date")
    else:
        # Translators: The field is a name of any gender, such as "vendor", so leave the article out or quote the name.
        title = format_lazy(gettext_lazy("Change the {field}"), field=field.verbose_name)

    def change_form(data: Any) -> forms.Form:
        form = forms.Form(data)
        form.fields["value"] = field.formfield(required=True, help_text="")
        form.fields["value"].validators += field.validators
        form.fields["reason"] = reason_field(required=False)
        if not is_date:
            form.fields["repost"] = forms.BooleanField(label=_("Re-post them now"), required=False, initial=True)
        return form

    def action(model_admin: RowActions, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        summary = model_admin.summary_of_change(chosen, name, repost_is_optional=not is_date)
        intro = " ".join([summary, _("Only rows in Error are changed.")])
        if not (question := Question(request, title, intro, about=chosen, form=change_form)).is_confirmed:
            return model_admin.ask(request, question)
        value, reason = question.answers["value"], question.answers["reason"]
        repost = question.answers.get("repost", True)

        def operation(kind: RegisteredKind, rows: Rows) -> Effect:
            if name not in changeable_fields([kind]):
                # Translators: This says why some rows were left alone. The kind is a plural such as "vendor invoices".
                why = _("{kind}: there is no field “{field}” to change")
                return Effect(ROWS, 0, {why.format(kind=kind.plural, field=field.verbose_name): rows.count()})
            if repost:
                return mending.repost(kind, rows, by=Actor.of(request.user), changes={name: value}, reason=reason)
            return mending.change(kind, rows, name, value, by=Actor.of(request.user), reason=reason)

        model_admin.apply(request, chosen, "Re-posting" if repost else "Changed", operation)
        return None

    action.__name__ = f"change_{name}"
    return admin.action(action, description=title, permissions=["mend"])
