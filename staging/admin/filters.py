"""Inquiry filters: a django-filter FilterSet, shown above the list, and the tabs of statuses."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import django_filters as filters
from django import forms
from django.contrib import admin
from django.db import models
from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Collate, Upper
from django.db.models.lookups import Contains
from django.http import HttpRequest
from django.utils.text import capfirst, format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import TypedForm
from batchjobs.kit.admin.filter_bar import FilterWithDefault
from batchjobs.kit.admin.lists import AtLeast
from batchjobs.kit.language import Words
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import number
from staging.errors import errorlog
from staging.errors.causes import alike, same_cause
from staging.kinds import RegisteredKind, Rows, every_kind
from staging.models import ErrorEntry, Import, RowStatus
from staging.models.row import is_text

# This many fields are always in sight, beside the first range of dates. The rest are folded away.
MOST_UNFOLDED_FIELDS = 2
MOST_COUNTED = 25_000


class StatusTabs(FilterWithDefault):
    """A tab with a count for each status. List this filter last, so that it counts the rows that the others leave."""

    title, parameter_name = gettext_lazy("status"), "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("all", _("All")), *RowStatus.choices]

    def queryset(self, request: HttpRequest, queryset: Rows) -> Rows:
        self._of_all_tabs = queryset
        return queryset if self.value() == "all" else queryset.filter(status=self.value())

    def choices(self, changelist: Any) -> Any:
        counts = self._counts(changelist)
        for (status, _label), choice in zip(self.lookup_choices, super().choices(changelist), strict=True):
            count = counts.get(status, 0)
            yield choice | {"count": str(count) if isinstance(count, AtLeast) else number(count)}

    def _counts(self, changelist: Any) -> dict[str, int]:
        """Count the rows by status. Processed rows can be millions and have no index, so their count is capped."""
        if self.value() == "all" and not changelist.is_cut:
            counts = dict(changelist.matches.order_by().values_list("status").annotate(number=Count("*")))
            return counts | {"all": sum(counts.values())}
        search = changelist.model_admin.get_search_results
        rows, _has_duplicates = search(self.request, self._of_all_tabs.order_by(), changelist.query)
        counts = dict(rows.exclude(status=RowStatus.PROCESSED).values_list("status").annotate(number=Count("*")))
        processed = rows.filter(status=RowStatus.PROCESSED).values("pk")[: MOST_COUNTED + 1].count()
        count_type = AtLeast if processed > MOST_COUNTED else int
        processed = min(processed, MOST_COUNTED)
        return counts | {
            RowStatus.PROCESSED: count_type(processed),
            "all": count_type(processed + sum(counts.values())),
        }


class LogTabs(FilterWithDefault):
    title, parameter_name = gettext_lazy("status"), "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Words]]:
        return [("open", pgettext("status", "Open")), ("resolved", pgettext("status", "Resolved")), ("all", _("All"))]

    def queryset(self, request: HttpRequest, queryset: Rows) -> Rows:
        return queryset if self.value() == "all" else queryset.filter(resolved_at__isnull=self.value() == "open")


class InquiryFilter(admin.ListFilter):
    """For a model admin with a `filterset()` method."""

    title = gettext_lazy("inquiry")

    def __init__(self, request: HttpRequest, params: dict[str, Any], model: Any, model_admin: Any) -> None:
        super().__init__(request, params, model, model_admin)
        self._filterset_class = model_admin.filterset()
        self._given = {name: params.pop(name)[-1] for name in self._filterset_class.base_filters if name in params}
        self.form = self._filterset_class(self._given, model._base_manager.none()).form
        shown = [field.name for field in self.form.visible_fields()]
        usual = [name for name in shown if not name.endswith(("_from", "_to")) and name != "import"][
            :MOST_UNFOLDED_FIELDS
        ]
        dates = [name for name in shown if isinstance(self.form.fields[name], forms.DateField)][:2]
        self.form.folded_fields = set(shown) - {*usual, *dates}

    def has_output(self) -> bool:
        return True

    def expected_parameters(self) -> list[str | None]:
        return list(self._filterset_class.base_filters)

    def choices(self, changelist: Any) -> Iterator[Any]:
        return iter(())

    def queryset(self, request: HttpRequest, queryset: Rows) -> Rows:
        # A filter that cannot be read must not widen the selection that an action is applied to.
        filterset = self._filterset_class(self._given, queryset, request=request)
        return filterset.qs if filterset.is_valid() else queryset.none()


def containing(fields: list[str], text: str) -> Q:
    """A filter for rows in which any of the fields contains the text, regardless of case.

    An ASCII text is compared under the C collation, which gives the same result several times quicker.
    """
    if not text.isascii():
        return Q(*((f"{name}__icontains", text) for name in fields), _connector=Q.OR)
    return Q(*(Contains(Upper(Collate(name, "C")), text.upper()) for name in fields), _connector=Q.OR)


def ranges(name: str, label: Words, field: object) -> dict[str, Any]:
    is_number = isinstance(field, models.DecimalField)
    make = partial(filters.NumberFilter, max_digits=40) if is_number else filters.DateFilter
    path = f"{name}__date" if isinstance(field, models.DateTimeField) else name
    # Translators: This labels the lower end of a range of dates or amounts, as in "Posting date from".
    lowest = format_lazy(gettext_lazy("{field} from"), field=capfirst(label))
    # Translators: This labels the upper end of a range of dates or amounts, as in "Posting date to".
    highest = format_lazy(gettext_lazy("{field} to"), field=capfirst(label))
    return {
        f"{name}_from": make(path, lookup_expr="gte", label=lowest),
        f"{name}_to": make(path, lookup_expr="lte", label=highest),
    }


class NarrowingFilter(filters.NumberFilter):  # type: ignore[misc]
    """A filter whose value is an id. It calls `narrow` with the rows, the id and the user."""

    def __init__(self, narrow: Callable[[Rows, int, Any], Rows], **options: Any) -> None:
        super().__init__(min_value=0, max_value=2**63 - 1, **options)
        self.narrow = narrow

    def filter(self, rows: Rows, pk: Any) -> Rows:
        return rows if pk is None else self.narrow(rows, int(pk), self.parent.request.user)


def _by(narrow: Callable[[Rows, Any], Rows]) -> Callable[[Rows, str, Any], Rows]:
    return lambda rows, name, value: narrow(rows, value)


def filterset_of(declared: dict[str, Any]) -> Any:
    return type("Inquiry", (filters.FilterSet,), declared | {"Meta": type("Meta", (), {"form": TypedForm})})


def row_filterset(kind: RegisteredKind) -> Any:
    def failing(rows: Rows, entries: QuerySet[ErrorEntry]) -> Rows:
        return errorlog.failing(rows.filter(status=RowStatus.ERROR), entries)

    def of_import(rows: Rows, import_id: int, user: Any) -> Rows:
        source = Import.objects.filter(pk=import_id, kind=kind.name).first()
        if source is None:
            return rows.none()
        return rows & (kind.rows_mended_by(source) if source.mends else kind.rows_of(source))

    entries = errorlog.open_entries(kind)
    declared = {
        "error_code": filters.CharFilter(
            label=_("Error code"),
            method=_by(lambda rows, code: failing(rows, entries.filter(code=code.upper()) | entries.filter(code=code))),
        ),
        "like_entry": NarrowingFilter(
            lambda rows, pk, user: failing(rows, same_cause(kind, pk, Actor.of(user))),
            widget=forms.HiddenInput,
            label=_("Only rows with one cause."),
        ),
        "import": NarrowingFilter(of_import, label=_("Import number")),
    }
    for name in filter(kind.fields.__contains__, [kind.scope_field, *kind.code.bulk_fields]):
        if is_text(field := kind.fields[name]):
            declared[name] = filters.CharFilter(
                label=capfirst(field.verbose_name),
                # The match is exact, so that an action on all the rows of QA1 does not also take those of QA10.
                lookup_expr="iexact",
            )
    for name, field in kind.fields.items():
        if isinstance(field, models.DateField | models.DecimalField):
            declared |= ranges(name, str(field.verbose_name), field)
    return filterset_of(declared)


def _like_entry(entries: Rows, entry_id: int, user: Any) -> Rows:
    like = within_reach(ErrorEntry.objects.filter(pk=entry_id), Actor.of(user)).first()
    return alike(entries, like) if like else entries.none()


def log_filterset() -> Any:
    return filterset_of(
        {
            "kind": filters.ChoiceFilter(
                choices=[(k.name, k.label) for k in every_kind.values()], label=_("Kind"), empty_label=_("Any")
            ),
            "like_entry": NarrowingFilter(
                _like_entry, widget=forms.HiddenInput, label=_("Only errors with one cause.")
            ),
            "of_run": NarrowingFilter(
                lambda entries, run_id, user: entries.filter(run_id=run_id),
                widget=forms.HiddenInput,
                label=_("Only the errors of one run."),
            ),
            "code": filters.CharFilter(lookup_expr="iexact", label=_("Error code")),
            # Translators: This is the date on which a row failed. It labels a range, as in "Failed from".
            **ranges("at", pgettext("column", "failed"), ErrorEntry._meta.get_field("at")),
        }
    )
