"""One row: where it came from, why it failed, its corrections and its posting."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.html import format_html
from django.utils.translation import gettext as _

from batchjobs.kit.actors import Actor
from batchjobs.kit.html import link_to
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import first_of
from batchjobs.models import BatchJob, Run
from staging import mending
from staging.admin import actions
from staging.admin.access import kind_url
from staging.admin.document_lines import DocumentLines
from staging.admin.mend_links import mend_link_for
from staging.admin.outcomes import approval_outcome
from staging.admin.row_forms import ValuesForm, typed_currency
from staging.errors import errorlog
from staging.kinds import RegisteredDocumentKind, RegisteredKind, values
from staging.mending import proposals
from staging.mending.proposals import Proposed
from staging.models import PENDING, Approval, ErrorEntry, Import, Receipt, RowEvent, RowStatus, SourceLine
from staging.posting import waits
from staging.posting.lanes import holder_of
from staging.posting.results import result_of

MOST_REASONS = 10


def _why_it_waits(kind: RegisteredKind, row: Any, user: Any) -> str:
    """Say why a pending row waits: for its own next try, for that of the first row in its lane, or for a rate."""
    pending = (
        within_reach(kind.rows, Actor.of(user)).exclude(lane_key="").filter(lane_key=row.lane_key, status__in=PENDING)
    )
    first = pending.order_by("pk").values_list("pk", flat=True).first() if kind.defines("lane") else None
    if wait := waits.of(kind).filter(row_id=first or row.pk).first():
        behind = "" if wait.row_id == row.pk else _("It is behind row {row}.").format(row=first)
        return f"{behind} {waits.in_words(kind, wait)}".lstrip()
    return _("These rows are posted at a rate of {rate}.").format(rate=kind.rate) if kind.rate else ""


def _abridged(history: list[Any]) -> list[Any]:
    """Shorten each series of errors in the history. One failure of a document may have thousands of reasons.

    The error log still has them all.
    """
    runs = groupby(history, key=lambda each: isinstance(each, ErrorEntry))
    return [each for is_failure, run in runs for each in islice(run, 2 * MOST_REASONS if is_failure else None)]


def _changes_in_words(kind: RegisteredKind, event: Any) -> list[tuple[str, str, str]]:
    return values.changes_in_words(kind, event) if isinstance(event, RowEvent) else []


def _listed(changes: Iterable[Sequence[Any]]) -> str:
    """List changes that each end with a field's label, its old value and its new value."""
    # Translators: This is one item in a list of changes.
    change = _("{field} from “{old}” to “{new}”")
    return first_of((change.format(field=name, old=old, new=new) for *_place, name, old, new in changes), 20)


def _who_changed(user: str, changes: str) -> str:
    if not changes:
        return _("{user} changed nothing.").format(user=user) if user else _("A program changed nothing.")
    # Translators: The changes are a list, such as: vendor from “V9” to “V1”. It may follow a colon.
    said = _("{user} changed {changes}.") if user else _("A program changed {changes}.")
    return said.format(user=user, changes=changes)


def _show_others_proposal(request: HttpRequest, form: ValuesForm, proposed: Proposed | None) -> None:
    """Refuse the form if a correction has been proposed since its page was made, which saving would replace."""
    if proposed and request.POST.get("_proposal") not in (None, str(proposed.approval.pk)):
        user, changes = proposed.approval.asked_by, _listed(proposed.approval.found.changes)
        # Translators: The changes are a list, such as: vendor from “V9” to “V1”. It may follow a colon.
        form.add_error(None, _("{user} has since proposed to change {changes}.").format(user=user, changes=changes))
        form.add_error(None, _("Nothing of yours is saved yet. The page now has both. Check it, and save again."))


class RowPage(actions.RowActions):
    kind: RegisteredKind

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        kind = self.kind
        kind.require(Actor.of(request.user), "change" if request.method == "POST" else "view")
        row_id = int(object_id) if object_id.isdecimal() and len(object_id) < 19 else 0
        # The version is read before the row, so that it is never newer than what the page shows.
        version = errorlog.versions(kind, [row_id])[row_id]
        row = get_object_or_404(self.get_queryset(request), pk=row_id)
        may_change = kind.allows(Actor.of(request.user), "change") and self.has_change_permission(request, row)
        if not (may_change or (request.method != "POST" and self.has_view_permission(request, row))):
            raise PermissionDenied
        entries = list(ErrorEntry.objects.filter(kind=kind.name, row_id=row.pk).order_by("pk"))
        may_correct = row.status == RowStatus.ERROR and may_change
        reasons = [entry for entry in entries if not entry.resolved_at]
        proposed = proposals.for_row(kind, row.pk)
        form = self._correction_form(request, row, reasons, proposed) if may_correct else None
        if request.method == "POST" and form is None:
            refusal = _("Row {row} is {status}. Only a row in Error can be corrected.")
            messages.error(request, refusal.format(row=row.pk, status=row.get_status_display()))
            return redirect(request.path)
        document = None
        if isinstance(kind, RegisteredDocumentKind):
            document = DocumentLines(request, kind, row, reasons, may_correct, proposed)
        if form and form.is_bound:
            self._show_others_corrections(request, row, form, version)
            _show_others_proposal(request, form, proposed)
            if self._correct(request, row, form, document, version):
                return redirect(request.get_full_path())
        holder = holder_of(kind, row.lane_key, row.pk) if row.status in PENDING else None
        lines = SourceLine.objects.filter(kind=kind.name, row_id=row.pk).order_by("line")
        postings = kind.code.postings(row) if row.status == RowStatus.PROCESSED else ()
        imported = Import.objects.filter(pk=row.source_import_id)
        source, is_void = within_reach(imported, Actor.of(request.user)).first(), any(each.is_void for each in imported)
        events = RowEvent.objects.filter(kind=kind.name, row_id=row.pk).order_by("pk")
        history = sorted([*entries, *events], key=attrgetter("at"))
        result = result_of(kind, row.pk) if kind.has_results else None
        last_action = getattr(history[-1], "action", "") if history else ""
        jobs = within_reach(BatchJob.objects.filter(pk__in=events.values("job_id")), Actor.of(request.user))
        return self.page(
            request,
            "staging/row.html",
            str(row),
            row=row,
            version=version,
            original=row,
            forms=[form] if form else [],
            form=form,
            forms_with_lines=[form, *(document.forms if document else ())],
            facts=values.facts_of(kind, row),
            reasons=[(each, mend_link_for(request, kind, row, each)) for each in reasons[:MOST_REASONS]],
            further_reasons=max(len(reasons) - MOST_REASONS, 0),
            document=document,
            result=None if result is None else json.dumps(result, ensure_ascii=False),
            history=[(each, _changes_in_words(kind, each)) for each in _abridged(history)],
            ends_reversed=last_action == "reversed",
            is_corrected=row.status == RowStatus.ERROR and last_action == "corrected",
            waiting=_why_it_waits(kind, row, request.user) if row.status in PENDING else "",
            is_live=row.status in PENDING and not holder,
            buttons=self.offered_buttons(request, row) if may_change and not is_void else {},
            source=source,
            proposal_id=proposals.waiting_ids(kind).get(row.pk),
            proposed=proposed and proposed.approval,
            needs_approval=kind.needs_approval,
            member=source and source.members.filter(line=row.source_line).first(),
            receipt=Receipt.objects.filter(kind=kind.name, row_id=row.pk).select_related("client").first(),
            lines=[(line.line, [line.values.get(name) or "" for name in kind.fields]) for line in lines[:1000]],
            postings=[link_to(one) if self.admin_site.is_registered(type(one)) else str(one) for one in postings],
            holder=holder
            and (holder, self.get_queryset(request).filter(pk=holder).exists() and kind_url(kind, "change", holder)),
            jobs=set(jobs.values_list("pk", flat=True)),
            run=within_reach(Run.objects.filter(pk=row.run_id), Actor.of(request.user)).first(),
        )

    def _correction_form(
        self, request: HttpRequest, row: Any, reasons: list[ErrorEntry], proposed: Proposed | None
    ) -> ValuesForm:
        kind, data = self.kind, request.POST if request.method == "POST" else None
        unread = {entry.wrong_field: entry.cell for entry in reasons if entry.wrong_field in kind.fields}
        stored = {name: values.tidy(kind, row, name) for name in kind.fields}
        amounts, currency = ["amount"] if kind.has_amount else [], typed_currency(kind, row, data)
        form = ValuesForm(
            data,
            kind.fields,
            stored,
            unread,
            amounts=amounts,
            currency=currency,
            proposed=proposed.new if proposed else None,
        )
        form.fields["_reason"] = actions.reason_field(required=False)
        form.fields["_reason"].initial = proposed and proposed.approval.reason
        return form

    def _show_others_corrections(self, request: HttpRequest, row: Any, form: ValuesForm, version: str) -> None:
        """If someone else has corrected the row since the page was made, refuse the form and list their changes.

        Two corrections that are each right can be wrong together, so the second user must look before saving.
        """
        if (seen := request.POST.get("_seen") or version) == version:
            return
        form.add_error(
            None, _("{row} has been corrected since you saw it. Nothing of yours is saved yet.").format(row=row)
        )
        for event in errorlog.corrections_since(self.kind, row.pk, seen)[:MOST_REASONS]:
            form.add_error(None, _who_changed(event.actor, _listed(values.changes_in_words(self.kind, event))))
        form.add_error(None, _("The page now has those changes and yours. Check it, and save again."))

    def _correct(
        self, request: HttpRequest, row: Any, form: ValuesForm, document: DocumentLines | None, version: str
    ) -> bool:
        if not form.is_valid():
            return False
        if document and not document.is_valid():
            form.add_error(None, _("Nothing was saved. See the lines below."))
            return False
        data, new, edits = form.cleaned_data, form.new_values(), document.edits() if document else []
        if self.kind.has_currency and "currency" in new:
            new["currency"] = (new["currency"] or "").upper()
        try:
            changed = mending.correct(
                self.kind,
                row.pk,
                new,
                lines=edits,
                by=Actor.of(request.user),
                reason=data["_reason"],
                seen=version,
                then_post="_repost" in request.POST,
            )
        except ValidationError as refusal:
            form.add_error(None, refusal)
            return False
        if isinstance(changed, Approval):
            messages.success(request, format_html("{} {}", _("The correction is proposed."), approval_outcome(changed)))
            return True
        messages.success(request, _("The correction is saved.") if changed else _("Nothing was changed."))
        if "_repost" in request.POST:
            self.repost(request, self.kind.rows.filter(pk=row.pk))
        return True
