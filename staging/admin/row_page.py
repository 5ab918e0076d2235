"""One row: where it came from, why it failed, its corrections and its posting."""

from functools import partial
from operator import attrgetter
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from batchjobs.kit.admin import is_changed
from batchjobs.kit.html import link_to
from batchjobs.models import Run
from staging import mending
from staging.admin import actions
from staging.admin.access import kind_url
from staging.admin.filters import DATE
from staging.errors import errorlog
from staging.kinds import RegisteredKind, values
from staging.models import PENDING, ErrorEntry, Import, Receipt, RowEvent, RowStatus, SourceLine
from staging.posting.lanes import holder_of


class RowPage(actions.RowActions):
    kind: RegisteredKind

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        kind = self.kind
        kind.require(request.user, "change" if request.method == "POST" else "view")
        row = get_object_or_404(self.get_queryset(request), pk=int(object_id) if object_id.isdecimal() else 0)
        may_change = kind.allows(request.user, "change") and self.has_change_permission(request, row)
        if not (may_change or (request.method != "POST" and self.has_view_permission(request, row))):
            raise PermissionDenied
        if "_restore" in request.POST:
            self.apply(request, kind.rows.filter(pk=row.pk), "Restored", partial(mending.restore, by=request.user))
            return redirect(request.path)
        entries = list(ErrorEntry.objects.filter(kind=kind.name, row_id=row.pk).order_by("pk"))
        may_correct = row.status == RowStatus.ERROR and may_change
        form = self._correction_form(request, row, entries) if may_correct else None
        if request.method == "POST" and form is None:
            messages.error(
                request, f"Row {row.pk} is {row.get_status_display()}. Only a row in Error can be corrected."
            )
            return redirect(request.path)
        if form and form.is_valid() and self._correct(request, row, form, entries):
            return redirect(request.path)
        holder = holder_of(kind, row.lane_key, row.pk) if row.status in PENDING else None
        lines = SourceLine.objects.filter(kind=kind.name, row_id=row.pk).order_by("line")
        postings = kind.code.postings(row) if row.status == RowStatus.PROCESSED else ()
        source = Import.objects.filter(pk=row.source_import_id).first()
        events = RowEvent.objects.filter(kind=kind.name, row_id=row.pk).order_by("pk")
        history = sorted([*entries, *events], key=attrgetter("at"))
        return self.page(
            request,
            "staging/row.html",
            str(row),
            row=row,
            form=form,
            facts=[(field.verbose_name, values.shown(kind, row, name)) for name, field in kind.fields.items()],
            reasons=[
                (entry, actions.mend_link_for(request, kind, entry.code, row))
                for entry in entries
                if not entry.resolved_at
            ],
            history=history,
            is_corrected=row.status == RowStatus.ERROR
            and history
            and getattr(history[-1], "action", "") == "corrected",
            is_live=row.status in PENDING and not holder,
            may_restore=may_change and row.status == RowStatus.DISCARDED and not (source and source.is_void),
            source=source,
            member=source and source.members.filter(line=row.source_line).first(),
            receipt=Receipt.objects.filter(kind=kind.name, row_id=row.pk).select_related("client").first(),
            lines=[(line.line, [line.values.get(name) or "" for name in kind.fields]) for line in lines[:1000]],
            postings=[link_to(one) if self.admin_site.is_registered(type(one)) else str(one) for one in postings],
            holder=holder and (holder, kind_url(kind, "change", holder)),
            run=Run.objects.filter(pk=row.run_id).first(),
        )

    def _correction_form(self, request: HttpRequest, row: Any, entries: list[ErrorEntry]) -> forms.Form:
        unread = {entry.wrong_field: entry.cell for entry in entries if entry.wrong_field and not entry.resolved_at}
        initial = {name: None if name in unread else values.tidy(self.kind, row, name) for name in self.kind.fields}
        form = forms.Form(request.POST if request.method == "POST" else None, initial=initial)
        for name, field in self.kind.fields.items():
            dated: dict[str, Any] = {"widget": DATE} if type(field) is models.DateField else {}
            if isinstance(field, models.BooleanField) and field.has_default():
                form.fields[name] = forms.BooleanField(label=field.verbose_name.capitalize(), required=False)
            elif form_field := field.formfield(**dated):
                form_field.validators += [rule for rule in field.validators if rule not in form_field.validators]
                form.fields[name] = form_field
            if unread.get(name):
                form.fields[name].help_text = f"It came as “{unread[name][:200]}”."
        form.fields["_reason"] = actions.reason_field(required=False)
        version = errorlog.versions(self.kind, [row.pk])[row.pk]
        form.fields["_seen"] = forms.CharField(widget=forms.HiddenInput, required=False, initial=version)
        return form

    def _correct(self, request: HttpRequest, row: Any, form: forms.Form, entries: list[ErrorEntry]) -> bool:
        data, unread = form.cleaned_data, {entry.wrong_field for entry in entries if not entry.resolved_at}
        new = {name: data[name] for name in self.kind.fields if name in unread or is_changed(form[name])}
        new |= {name: text.replace("\r\n", "\n") for name, text in new.items() if isinstance(text, str)}
        if self.kind.has_currency and "currency" in new:
            new["currency"] = (new["currency"] or "").upper()
        try:
            changed = mending.correct(
                self.kind, row.pk, new, by=request.user, reason=data["_reason"], seen=data["_seen"]
            )
        except ValidationError as refusal:
            form.add_error(None, refusal)
            return False
        messages.success(request, "The correction is saved." if changed else "Nothing was changed.")
        if "_repost" in request.POST:
            self.repost(request, self.kind.rows.filter(pk=row.pk))
        return True
