"""Uploading a file, its preview, and an import's reconciliation."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django.contrib import admin, messages
from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext

from batchjobs.extension import progress_of, why_job_waits
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import FORM, GET, POST, Question, ReadOnlyAdmin, refusals_shown
from batchjobs.kit.html import badge, status_of
from batchjobs.kit.refusals import blamed_on
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import number
from batchjobs.models import FINISHED, BatchJob
from staging import approvals
from staging.admin import actions
from staging.admin.access import kind_url, kinds_for, of_kind
from staging.admin.actions import rows_in_words
from staging.admin.audit import AuditExport
from staging.admin.rows import StagedRowAdmin
from staging.admin.upload_forms import OptionsForm, UploadForm
from staging.imports import lifecycle, originals
from staging.imports.naming_options import naming_controls
from staging.imports.options import ImportOptions
from staging.kinds import RegisteredKind, kinds, money
from staging.models import Import, ImportStatus, RowStatus
from staging.reports.totals import by_status, reconcile


def to_import(import_id: int) -> HttpResponse:
    return redirect(admin_url("staging_import_change", import_id))


def _download(name: str, size: int, content: Iterable[bytes]) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, " ".join(name.split())), "Content-Length": size}
    return StreamingHttpResponse(content, "application/octet-stream", headers=headers)


class KindFilter(admin.SimpleListFilter):
    title, parameter_name = gettext_lazy("kind"), "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(kind.name, kind.label) for kind in kinds_for(request, "view")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Import]) -> QuerySet[Import]:
        return queryset.filter(kind=self.value()) if self.value() else queryset


class ImportAdmin(ReadOnlyAdmin, AuditExport):
    class Media:
        css = {"all": ["staging/admin.css"]}

    list_display = [
        "file_name",
        "id",
        of_kind,
        "state",
        "rows",
        "money",
        "created_by",
        "created_at",
    ]
    list_filter = ["status", KindFilter]
    search_fields = ["file_name"]
    change_list_template = "staging/import_list.html"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("staging.add_import") and bool(kinds_for(request, "add"))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Import]:
        visible = super().get_queryset(request).filter(kind__in=[kind.name for kind in kinds_for(request, "view")])
        # Read the job's status in the same statement as the import. Otherwise a page could show the import as it was
        # before the job ended, see that the job is over, and never update.
        live = BatchJob.objects.filter(pk=OuterRef("job_id")).exclude(status__in=FINISHED)
        asked = approvals.waiting().filter(source_import=OuterRef("pk")).values("pk")
        annotated: QuerySet[Import] = visible.annotate(has_live_job=Exists(live), approval_id=Subquery(asked))
        return annotated

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:import_id>/file/", self.file_view, "file", "view_import", GET),
            self.route("<int:import_id>/file/<int:line>/", self.member_view, "member", "view_import", GET),
            self.route("<int:import_id>/live/", self.live_view, "live", "view_import", GET),
            self.route("<int:import_id>/options/", self.options_view, "options", "add_import", POST),
            self.route("<int:import_id>/post/", self.post_view, "post", "change_import", POST),
            self.route("<int:import_id>/try/", self.try_view, "try", "change_import", POST),
            self.route("<int:import_id>/withdraw/", self.withdraw_view, "withdraw", "change_import", FORM),
            *super().get_urls(),
        ]

    @admin.display(description=gettext_lazy("status"), ordering="status")
    def state(self, source: Any) -> str:
        if source.approval_id:
            return badge("waiting", _("Waits for approval"))
        return badge("canceled", pgettext("status", "Reversed")) if source.reversed else status_of(source)

    @admin.display(description=gettext_lazy("rows"))
    def rows(self, source: Import) -> str:
        return number(source.found.rows if source.found else 0)

    @admin.display(description=gettext_lazy("total"))
    def money(self, source: Import) -> str:
        return money.stored_in_words(source.found.totals) if source.found else ""

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        Actor.of(request.user).require("staging.add_import")
        bound = (request.POST, request.FILES) if request.method == "POST" else ()
        form = UploadForm(*bound, kinds=kinds_for(request, "add"), initial={"kind": request.GET.get("kind")})
        if form.is_valid():
            sent, profile = form.cleaned_data["file"], form.cleaned_data["profile"]
            options = ImportOptions.from_json(profile.options if profile else {})
            with NamedTemporaryFile() as file, refusals_shown(request):
                file.writelines(sent.chunks())
                file.flush()
                kind = kinds[form.cleaned_data["kind"]]
                return to_import(
                    lifecycle.upload(kind, Path(file.name), sent.name, options, by=Actor.of(request.user)).pk
                )
        return self.page(
            request, "batchjobs/form.html", _("Upload a file"), forms=[form], submit=_("Upload and preview")
        )

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return self._show(request, self.object_to_show(request, object_id))

    def live_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        source = self._find(request, import_id, "view")[0]
        return render(request, "staging/import_state.html", self._state_context(request, source))

    def file_view(self, request: HttpRequest, import_id: int) -> HttpResponseBase:
        source = self._find(request, import_id, "view")[0]
        if source.size and not source.parts.exists():
            raise Http404
        by = Actor.of(request.user)
        if not by.sees_all and source.created_by_id != by.user_id and originals.has_several_sheets(source):
            refusal = _(
                "This workbook has sheets that were not read, and those may be about any company. "
                "Only its uploader, or someone who sees all companies, can download it."
            )
            messages.error(request, refusal)
            return to_import(import_id)
        return _download(source.file_name, source.size, originals.content(source))

    def member_view(self, request: HttpRequest, import_id: int, line: int) -> HttpResponseBase:
        member = get_object_or_404(self._find(request, import_id, "view")[0].members, line=line)
        if not member.source_import.parts.exists():
            raise Http404
        with refusals_shown(request), blamed_on(member.name):
            content = originals.member_content(member)
            return _download(member.name.rpartition("/")[2], len(content), [content])
        return to_import(import_id)

    def options_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        source, kind = self._find(request, import_id, "add")
        if not (form := OptionsForm(request.POST, kind, source, Actor.of(request.user))).is_valid():
            messages.error(request, _("Nothing was done. See the options below."))
            return self._show(request, source, form)
        options, confirmed = form.options(), {"_stage", "_post"} & set(request.POST)
        is_as_shown = options == ImportOptions.from_json(source.options)
        with refusals_shown(request):
            if not is_as_shown:
                lifecycle.preview(import_id, options, by=Actor.of(request.user))
                if confirmed:
                    messages.warning(request, _("The options have changed. Check this new preview, and confirm again."))
            if name := form.cleaned_data.get("profile_name"):
                lifecycle.save_profile(
                    import_id, name, by=Actor.of(request.user), replace="replace_profile" in form.fields
                )
                messages.success(request, _("The profile “{name}” is saved.").format(name=name))
            if is_as_shown and confirmed:
                lifecycle.confirm(import_id, post="_post" in confirmed, by=Actor.of(request.user))
            elif is_as_shown and not name:
                lifecycle.preview(import_id, options, by=Actor.of(request.user))
        return to_import(import_id)

    def post_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        source = self._find(request, import_id, "change")[0]
        with refusals_shown(request):
            lifecycle.post_import(source, by=Actor.of(request.user))
            messages.success(
                request, _("Re-posting the rows that it mended.") if source.mends else _("Posting this import alone.")
            )
        return to_import(import_id)

    def try_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        source, kind = self._find(request, import_id, "change")
        return self._row_admin(kind).try_posting(request, kind.rows_of(source)) or to_import(import_id)

    def withdraw_view(self, request: HttpRequest, import_id: int) -> HttpResponse:
        source, kind = self._find(request, import_id, "change")
        rows = kind.rows_of(source)
        # Translators: The rows are given as in "3 rows of staged invoices, 10.00 EUR". They may follow a colon.
        intro = _("{file} has {rows}. All are discarded for good, and the file can be imported again.")
        title, intro = pgettext("button", "Withdraw"), intro.format(file=source, rows=rows_in_words(kind, rows))
        if not (question := Question(request, title, intro, about=rows, form=actions.ReasonForm)).is_confirmed:
            return self.ask(request, question)
        with refusals_shown(request):
            lifecycle.withdraw(import_id, question.answers["reason"], by=Actor.of(request.user))
            messages.success(request, _("{file} is withdrawn.").format(file=source))
        return to_import(import_id)

    def _find(self, request: HttpRequest, import_id: int, action: str) -> tuple[Import, RegisteredKind]:
        source = get_object_or_404(self.get_queryset(request), pk=import_id)
        kinds[source.kind].require(Actor.of(request.user), action)
        return source, kinds[source.kind]

    def _row_admin(self, kind: RegisteredKind) -> StagedRowAdmin:
        found = self.admin_site.get_model_admin(kind.model)
        return found if isinstance(found, StagedRowAdmin) else StagedRowAdmin(kind.model, self.admin_site)

    def _show(self, request: HttpRequest, source: Import, form: OptionsForm | None = None) -> HttpResponse:
        return self.page(request, "staging/import.html", str(source), **self._state_context(request, source, form))

    def _state_context(self, request: HttpRequest, source: Any, form: OptionsForm | None = None) -> dict[str, Any]:
        kind, reading = kinds[source.kind], source.found
        may_change = kind.allows(Actor.of(request.user), "change") and request.user.has_perm("staging.change_import")
        job = within_reach(BatchJob.objects.filter(pk=source.job_id or 0), Actor.of(request.user)).first()
        form = form or OptionsForm(None, kind, source, Actor.of(request.user))
        state = {
            "asked": [naming_controls(question, form) for question in source.refusal.splitlines()],
            "warnings": [naming_controls(warning, form) for warning in reading.warnings] if reading else [],
            "source": source,
            "kind": kind,
            "reading": reading,
            "columns": [(kind.label_of(name), header) for name, header in reading.mapping.items()] if reading else [],
            "total": self.money(source),
            "badge": self.state(source),
            "may_change": may_change,
            "job": job,
            "is_kept": source.parts.exists(),
            "decisions": source.approvals.order_by("pk").defer("shown"),
        }
        if job and source.has_live_job:
            state |= {"why": why_job_waits(job), "progress": job.last_run and progress_of(job.last_run)}
        if source.status not in (ImportStatus.UPLOADED, ImportStatus.STAGING):
            return state | self._reconciliation(request, kind, source, may_change)
        may_add = kind.allows(Actor.of(request.user), "add") and request.user.has_perm("staging.add_import")
        if may_add and not (source.has_live_job or source.approval_id):
            state |= {"form": form, "forms": [form]}
        return state | {
            "labels": [kind.label_of(name) for name in kind.stored_columns],
            "may_withdraw": may_change and not source.has_live_job,
        }

    def _reconciliation(
        self, request: HttpRequest, kind: RegisteredKind, source: Import, may_change: bool
    ) -> dict[str, Any]:
        """The context that shows the import's rows by status.

        An export that was corrected and uploaded again has no rows of its own, so its page shows the rows that it
        mended.
        """
        balance = None if source.mends else reconcile(kind, source)
        found = (
            balance.by_status
            if balance
            else by_status(kind, within_reach(kind.rows_mended_by(source), Actor.of(request.user)))
        )
        rows = {status: sums.rows for status, sums in found.items()}
        touched = rows[RowStatus.PROCESSED] or rows[RowStatus.IN_PROCESSING] or source.mends
        listing, row_admin = kind_url(kind, "changelist", query=f"import={source.pk}"), self._row_admin(kind)
        return {
            "balance": balance,
            "in_error": rows[RowStatus.ERROR],
            "statuses": [(status, found[status], f"{listing}&status={status}") for status in RowStatus],
            "undone": row_admin.undone_postings(source) if rows[RowStatus.PROCESSED] and balance else None,
            "may_post": may_change and rows[RowStatus.ERROR if source.mends else RowStatus.TO_BE_PROCESSED],
            "may_withdraw": may_change and not touched and source.status == ImportStatus.STAGED,
            "links": row_admin.import_links(request, source) if rows[RowStatus.PROCESSED] and balance else [],
        }
