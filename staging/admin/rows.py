"""The list of one kind's rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.functional import lazy
from django.utils.html import format_html, format_html_join
from django.utils.text import get_text_list
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import GET, POST, refusals_shown, sent_number
from batchjobs.kit.effects import Effect
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import number
from batchjobs.models import BatchJob
from staging import mending
from staging.admin import actions, filters
from staging.admin.access import kind_url
from staging.admin.erasing import EraseAction
from staging.admin.outcomes import job_outcome
from staging.admin.row_page import RowPage
from staging.errors import errorlog
from staging.kinds import RegisteredDocumentKind, RegisteredKind, Rows, kinds, money, values
from staging.kinds.money import Sums
from staging.mending import export, proposals
from staging.models import PENDING, Import, RowEvent, RowStatus
from staging.models.row import is_text
from staging.posting import arrivals, waits
from staging.posting.start import post_chosen, start_posting
from staging.posting.trial import PAGE_SECONDS, dry_run, unposted_among

MOST_COLUMNS = 7
MOST_REASONS = 6
MOST_TRIED = 20_000


def _as_codes(code: str | Sequence[str]) -> Sequence[str]:
    return [code] if isinstance(code, str) else code


class StagedRowAdmin(RowPage, EraseAction):
    list_filter = [filters.InquiryFilter, filters.StatusTabs]
    change_list_template = "staging/row_list.html"
    # A subclass names here those of its own actions that fit only rows in Error.
    actions_for_errors: Sequence[str] = ()

    def __init__(self, model: type[models.Model], site: admin.AdminSite) -> None:
        self.kind = kind = next(kind for kind in kinds.values() if kind.model is model)
        listed = [name for name, field in kind.fields.items() if not isinstance(field, models.TextField)]
        listed = [name for name in listed if not (kind.has_currency and name == "currency")][:MOST_COLUMNS]
        if tuple(self.list_display) == ("__str__",):
            received = ["received_at"] if kind.posts_on_arrival else []
            sizes = self._document_columns(kind) if isinstance(kind, RegisteredDocumentKind) else []
            self.list_display = ["id", "state", *map(self._column, listed), *sizes, "why", *received]
        self._text_fields = [name for name in listed if is_text(kind.fields[name])]
        changes = actions.change_actions([kind])
        self._actions_by_status = {
            RowStatus.ERROR: [
                "repost",
                *(change.__name__ for change in changes),
                "discard",
                "try_posting",
                *self.actions_for_errors,
            ],
            RowStatus.TO_BE_PROCESSED: ["post", "discard", "try_posting"],
            RowStatus.IN_PROCESSING: ["try_posting"],
            RowStatus.DISCARDED: ["restore"],
        }
        self.narrowed_actions = {name for names in self._actions_by_status.values() for name in names}
        common: list[Any] = [
            "repost",
            *changes,
            "discard",
            "restore",
            "post",
            "try_posting",
            "export_csv",
            "export_xlsx",
            "erase",
        ]
        self.actions = [*common, *(self.actions or ())]
        super().__init__(model, site)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # rows come from files and clients

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def kinds(self) -> list[RegisteredKind]:
        return [self.kind]

    def rows_by_kind(self, chosen: Rows) -> actions.Selection:
        return [(self.kind, chosen)]

    def filterset(self) -> Any:
        return filters.row_filterset(self.kind)

    def sheet(self, request: HttpRequest, chosen: Rows) -> export.Sheet:
        return export.sheet_of(self.kind, chosen)

    def total_of(self, rows: Rows) -> str | None:
        return money.in_words(self.kind.totals(rows)) if self.kind.has_money else None

    def buttons_of(self, row: Any) -> dict[str, str]:
        by_status: dict[str, dict[str, str]] = {
            RowStatus.TO_BE_PROCESSED: {"post": _("Post now"), "discard": pgettext("button", "Discard")},
            RowStatus.ERROR: {"repost": _("Re-post as it is"), "discard": pgettext("button", "Discard")},
            RowStatus.DISCARDED: {"restore": pgettext("button", "Restore")},
        }
        return by_status.get(row.status, {})

    def fitting_actions(self, request: HttpRequest) -> dict[str, str | None]:
        tab: Any = request.GET.get("status")
        return dict.fromkeys(self._actions_by_status.get(tab, ()) if tab in RowStatus.values else self.narrowed_actions)

    def import_links(self, request: HttpRequest, source: Import) -> list[tuple[str, str]]:
        """Labels and URLs of further buttons on the page of one of this kind's imports."""
        return []

    def undone_postings(self, source: Import) -> Sums | None:
        """Sum up the import's Processed rows whose postings were reversed, if this kind can be reversed."""
        return None

    def failing_with(self, chosen: Rows, code: str | Sequence[str]) -> Rows:
        return errorlog.failing(chosen, errorlog.open_entries(self.kind).filter(code__in=_as_codes(code)))

    def repost_changed(
        self, request: HttpRequest, chosen: Rows, changes: dict[str, Any], reason: str, *, code: str | Sequence[str]
    ) -> None:
        """For an action of a subclass: change and re-post those of the chosen rows that have this error code."""
        failing = self.failing_with(chosen, code)
        why = _("without the error {codes}").format(codes=get_text_list(list(_as_codes(code))))
        others = {why: chosen.count() - failing.count()}

        def operation(kind: RegisteredKind, rows: Rows) -> Effect:
            effect = mending.repost(kind, rows, by=Actor.of(request.user), changes=changes, reason=reason)
            return effect._replace(left={**effect.left, **others})

        self.apply(request, failing, "Re-posting", operation)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("post/", self.post_all_view, "post", f"change_{self.opts.model_name}", POST),
            self.route(
                "outcome/<int:job_id>/<int:chosen>/",
                self.outcome_view,
                "outcome",
                f"change_{self.opts.model_name}",
                GET,
            ),
            self.route("abort/<int:chunk_id>/", self.abort_view, "abort", f"change_{self.opts.model_name}", POST),
            *super().get_urls(),
        ]

    def get_search_fields(self, request: HttpRequest) -> list[str]:
        return list(self.search_fields) or self._text_fields

    def get_search_results(self, request: HttpRequest, queryset: Rows, search_term: str) -> tuple[Rows, bool]:
        term = search_term.strip()
        return queryset.filter(filters.containing(self.get_search_fields(request), term)) if term else queryset, False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {
            "kind": self.kind,
            "newest": self.kind.rows.aggregate(newest=models.Max("pk", default=0))["newest"],
            "slow_chunks": arrivals.slow_chunks(self.kind, Actor.of(request.user))
            if self.kind.posts_on_arrival
            else [],
            "may_import": self.kind.allows(Actor.of(request.user), "add"),
            "may_post": self.kind.allows(Actor.of(request.user), "change"),
        }
        return super().changelist_view(request, context | (extra_context or {}))

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        reasons, failed_at = defaultdict(list), {}
        for entry in errorlog.open_entries(self.kind).filter(row_id__in=[row.pk for row in objects]).order_by("pk"):
            reasons[entry.row_id].append(entry.message if len(entry.message) < 80 else entry.cause)
            failed_at[entry.row_id] = entry.at
        corrections = RowEvent.objects.filter(kind=self.kind.name, row_id__in=failed_at, action="corrected")
        for row_id, corrected_at in corrections.values_list("row_id").annotate(latest=models.Max("at")):
            if corrected_at > failed_at[row_id]:
                reasons[row_id].insert(0, _("Corrected, and not yet re-posted. It failed with:"))
        for row_id in proposals.waiting_ids(self.kind).keys() & failed_at.keys():
            reasons[row_id].insert(0, _("A correction waits for approval. It failed with:"))
        for wait in waits.of(self.kind).filter(row_id__in=[row.pk for row in objects if row.status in PENDING]):
            reasons[wait.row_id].append(waits.in_words(self.kind, wait))
        holders: dict[str, int] = {}
        if self.kind.code.errors_hold_lane:
            in_lanes = within_reach(self.kind.rows, Actor.of(request.user)).exclude(lane_key="")
            failed = in_lanes.filter(status=RowStatus.ERROR, lane_key__in={row.lane_key for row in objects})
            holders = dict(failed.values_list("lane_key").annotate(first=models.Min("pk")))
        for row in objects:
            row._reasons, row._holder = list(dict.fromkeys(reasons[row.pk])), holders.get(row.lane_key)
        if isinstance(kind := self.kind, RegisteredDocumentKind):
            with kind.adding_up():
                page = kind.rows.filter(pk__in=[row.pk for row in objects])
                sizes = {pk: size for pk, *size in page.values_list("pk", kind.line_count, kind.money_columns[1])}
            for row in objects:
                row._line_count, row._total = sizes.get(row.pk, (0, None))

    @admin.display(description=gettext_lazy("why"))
    def why(self, row: Any) -> str:
        if row.status in PENDING and row._holder and row._holder < row.pk:
            said = _("Waits for row {row}").format(row=row._holder)
            return format_html('<a href="{}">{}</a>', kind_url(self.kind, "change", row._holder), said)
        more = []
        if (further := len(row._reasons) - MOST_REASONS) > 0:
            # Translators: The count is of further reasons why a row failed.
            more.append(ngettext("And {count} more.", "And {count} more.", further).format(count=number(further)))
        return format_html_join("", "<div>{}</div>", ((each[:200],) for each in row._reasons[:MOST_REASONS] + more))

    @admin.action(description=gettext_lazy("Post now"), permissions=["mend"])
    def post(self, request: HttpRequest, chosen: Rows) -> None:
        self.apply(request, chosen, "Posting", lambda kind, rows: post_chosen(kind, rows, by=Actor.of(request.user)))

    @admin.action(description=gettext_lazy("Restore discarded rows"), permissions=["mend"])
    def restore(self, request: HttpRequest, chosen: Rows) -> None:
        self.apply(
            request, chosen, "Restored", lambda kind, rows: mending.restore(kind, rows, by=Actor.of(request.user))
        )

    @admin.action(description=gettext_lazy("Dry run: which would fail?"), permissions=["mend"])
    def try_posting(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        with refusals_shown(request):
            if unposted_among(chosen)[MOST_TRIED : MOST_TRIED + 1].exists():
                refusal = _("A page can try {most} rows. Select fewer, or ask an operator to try them all.")
                raise ValidationError(refusal.format(most=number(MOST_TRIED)))
            (count, failures), unposted = dry_run(self.kind, chosen, PAGE_SECONDS), unposted_among(chosen)
            tried = self.kind.size_of(unposted, unposted=True)
            if count < unposted.count():
                # Translators: This follows "Tried:". The rows are a text such as "300 unposted rows" of one kind.
                part = _("the first {count} of {rows}, which is what its rate allows a page")
                tried = part.format(count=number(count), rows=tried)
            listed = [(pk, kind_url(self.kind, "change", pk), errors) for pk, errors in list(failures.items())[:1000]]
            return self.page(
                request, "staging/trial.html", _("Dry run"), tried=tried, failed=len(failures), listed=listed
            )
        return None

    def post_all_view(self, request: HttpRequest) -> HttpResponse:
        by = Actor.of(request.user)
        each_company = [replace(by, companies=frozenset([one])) for one in sorted(by.companies or ())]
        with refusals_shown(request):
            for actor in (self.kind.scope_field and each_company) or [by]:
                job = start_posting(self.kind, by=actor, up_to=sent_number(request, "up_to"))
                if job.scope:
                    said = _("Posting all rows of {company} that were To be processed.").format(company=job.scope)
                else:
                    said = _("Posting all rows that were To be processed.")
                messages.success(request, format_html("{} {}", said, job_outcome(self.kind, job)))
        return redirect(kind_url(self.kind, "changelist"))

    def outcome_view(self, request: HttpRequest, job_id: int, chosen: int) -> HttpResponse:
        postings = BatchJob.objects.filter(tasks__name="staging.post", tasks__params__kind=self.kind.name).distinct()
        return HttpResponse(
            job_outcome(self.kind, get_object_or_404(within_reach(postings, Actor.of(request.user)), pk=job_id), chosen)
        )

    def abort_view(self, request: HttpRequest, chunk_id: int) -> HttpResponse:
        with refusals_shown(request):
            arrivals.abort(self.kind, chunk_id, by=Actor.of(request.user))
            messages.success(
                request,
                _("The posting is being aborted. A single row ends in Error. Several are tried again in smaller sets."),
            )
        return redirect(kind_url(self.kind, "changelist"))

    def _document_columns(self, kind: RegisteredDocumentKind) -> list[Callable[[Any], str]]:
        @admin.display(description=gettext_lazy("lines"))
        def lines(row: Any) -> str:
            return number(row._line_count or 0)

        def total(row: Any) -> str:
            return "" if row._total is None else money.in_words({values.currency_of(kind, row): row._total})

        total.__name__ = "money"
        # The columns are made once, for readers of every language.
        label = lazy(kind.label_of, str)(kind.money)
        return [lines, admin.display(total, description=label)] if kind.money else [lines]

    def _column(self, name: str) -> Callable[[Any], str]:
        is_money = name == "amount" and self.kind.has_amount

        def column(row: Any) -> str:
            if is_money and row.amount is not None:
                return money.in_words({values.currency_of(self.kind, row): row.amount})
            text = values.for_reader(values.tidy(self.kind, row, name))
            return format_html('<span class="nowrap">{}</span>', text) if 0 < len(text) < 20 else text

        column.__name__ = "money" if is_money else name
        return admin.display(column, description=self.kind.fields[name].verbose_name, ordering=name)
