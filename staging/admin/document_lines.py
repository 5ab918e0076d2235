"""The lines on a document's page: a page of them at a time, with running totals, and with forms if it is in Error."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.utils.translation import gettext as _

from batchjobs.kit import db, text
from staging.admin.row_forms import ValuesForm, typed_currency
from staging.kinds import RegisteredDocumentKind, money, values
from staging.kinds.documents import number_lines
from staging.mending.lines import LineEdit
from staging.mending.proposals import Proposed
from staging.models import ErrorEntry

PAGE_LINES, BLANK_LINES = 50, 3


@dataclass
class ShownLine:
    pk: int | None
    number: int | None
    # Each cell is its text, and whether it is an amount.
    cells: list[tuple[str, bool]]
    reasons: list[ErrorEntry]
    form: ValuesForm | None
    running: str = ""
    is_removed: bool = False


class DocumentLines:
    def __init__(
        self,
        request: HttpRequest,
        kind: RegisteredDocumentKind,
        row: Any,
        reasons: list[ErrorEntry],
        may_correct: bool,
        proposed: Proposed | None,
    ) -> None:
        self._kind, self._row, self.may_correct = kind, row, may_correct
        self._data = request.POST if request.method == "POST" else None
        edits = proposed.lines if proposed and may_correct else []
        # The waiting proposal's edits: those of stored lines by id, and its added lines by the prefixes of their forms.
        self._proposed = {edit.line_id: edit.new for edit in edits if edit.line_id}
        added = (edit.new for edit in edits if not edit.line_id)
        self._added = {f"added{proposed.approval.pk}_{n}": new for n, new in enumerate(added) if proposed}
        self._has_seen_proposal = bool(proposed and request.POST.get("_proposal") == str(proposed.approval.pk))
        self._reasons: dict[int | None, list[ErrorEntry]] = defaultdict(list)
        for entry in reasons:
            self._reasons[entry.line_id].append(entry)
        names = [field.name for field in kind.money_fields.values()]
        stored = list(kind.lines_of(row.pk).order_by("pk").values_list("pk", "source_line", *names))
        numbers = number_lines([line[:2] for line in stored])
        all_lines = [(pk, numbers[pk], *amounts) for pk, _line, *amounts in stored]
        self.count, self.faulty = len(all_lines), sum(pk in self._reasons for pk, *_rest in all_lines)
        self.only_faulty = bool(self.faulty and request.GET.get("faulty"))
        self.page = self._page(
            request, [line for line in all_lines if not self.only_faulty or line[0] in self._reasons]
        )
        self.labels = [(kind.label_of(name), name in kind.money_fields) for name in kind.line_fields]
        self.running_label = _("Balance") if kind.has_sides else _("Running total") if names else ""
        sums = [Decimal(sum(amounts[n] or 0 for _pk, _number, *amounts in all_lines)) for n in range(len(names))]
        totals = dict(zip(kind.money_fields, sums, strict=True))
        self.totals = [(name, self._amount(totals[name]) if name in totals else "") for name in kind.line_fields]
        self.balance, self.currency = self._amount(self._net(sums)), values.currency_of(kind, row)
        self.lines = self._shown(all_lines)

    def _page(self, request: HttpRequest, listed: list[Any]) -> Any:
        """Return the page of lines that was asked for. Pages are small enough for Django's limit on a form's fields."""
        fitting = ((settings.DATA_UPLOAD_MAX_NUMBER_FIELDS or 10_000) - 50) // (len(self._kind.line_fields) + 2)
        size = max(min(PAGE_LINES, fitting - BLANK_LINES), 1)
        wanted = request.GET.get("line")
        place = next((n for n, line in enumerate(listed) if str(line[1]) == wanted), None)
        return Paginator(listed, size).get_page(request.GET.get("page") if place is None else place // size + 1)

    def _shown(self, all_lines: list[Any]) -> list[ShownLine]:
        ids = [line[0] for line in self.page]
        # Also take the lines that the sent form showed, even if they have since moved to another page.
        if self._data is not None:
            ids = sorted({*ids, *(int(pk) for pk in self._data.getlist("_line") if pk.isdecimal() and len(pk) < 19)})
        total, number_and_total = Decimal(0), {}
        for pk, number, *amounts in all_lines:
            number_and_total[pk] = number, (total := total + self._net(amounts))
        lines = db.with_ids(self._kind.lines_of(self._row.pk), ids).order_by("pk")
        shown = [self._line(line, *number_and_total.get(line.pk, (0, total))) for line in lines]
        defaults = {name: values.default_of(field) for name, field in self._kind.line_fields.items()}
        added = [self._form(prefix, defaults, {}, new) for prefix, new in self._added.items()]
        added += [self._form(f"new{n}", defaults, {}) for n in range(BLANK_LINES if self.may_correct else 0)]
        return shown + [ShownLine(None, None, [], [], form) for form in added]

    def _line(self, line: Any, number: int, running: Decimal) -> ShownLine:
        kind, reasons = self._kind, self._reasons.get(line.pk, [])
        stored = {name: values.tidy_in_line(kind, self._row, line, name) for name in kind.line_fields}
        unread = {entry.wrong_field: entry.cell for entry in reasons if entry.wrong_field}
        cells = [
            (self._amount(value), True)
            if name in kind.money_fields and value is not None
            else (values.for_reader(value), False)
            for name, value in stored.items()
        ]
        form = self._form(f"line{line.pk}", stored, unread, self._proposed.get(line.pk)) if self.may_correct else None
        is_removed = self._data is not None and str(line.pk) in self._data.getlist("_remove")
        if not (self._has_seen_proposal and self._data and str(line.pk) in self._data.getlist("_line")):
            is_removed |= self._proposed.get(line.pk, {}) is None
        return ShownLine(line.pk, number, cells, reasons, form, self._amount(running), is_removed)

    def _form(
        self, prefix: str, stored: dict[str, Any], unread: dict[str, str], proposed: Mapping[str, Any] | None = None
    ) -> ValuesForm:
        """Make a line's form. It is bound only if it has something to save, so an untouched line blocks no other."""
        kind = self._kind
        currency = typed_currency(kind, self._row, self._data)
        new_form = partial(
            ValuesForm,
            fields=kind.line_fields,
            stored=stored,
            unread=unread,
            amounts=kind.money_fields,
            currency=currency,
            prefix=prefix,
            proposed=proposed,
        )
        form = new_form(self._data)
        is_sent = self._data is not None and any(name.startswith(f"{prefix}-") for name in self._data)
        if is_sent and prefix in self._added and not any(field.data for field in form):
            # Emptying a line that the waiting proposal adds takes that line back.
            self._added = {other: new for other, new in self._added.items() if other != prefix}
            form = new_form(None, proposed=None)
        elif not (is_sent and (form.edited or proposed or (unread and form.is_valid()))):
            form = new_form(None)
        for name, field in form.fields.items():
            if isinstance(field.widget, forms.Textarea):
                field.widget.attrs["rows"] = 1
            field.widget.attrs["aria-label"] = field.label
            if name in self._kind.money_fields:
                field.widget.attrs |= {"data-sum": name, "data-stored": values.spelled(stored[name])}
        return form

    @property
    def forms(self) -> list[ValuesForm]:
        return [line.form for line in self.lines if line.form]

    def is_valid(self) -> bool:
        return not any(line.form.errors for line in self.lines if line.form and not line.is_removed)

    def edits(self) -> list[LineEdit]:
        """Return the edits on this page, and those of the waiting proposal that the page did not send."""
        edits = {line_id: LineEdit(line_id, new) for line_id, new in self._proposed.items()}
        added = {prefix: LineEdit(None, new) for prefix, new in self._added.items()}
        for line in (line for line in self.lines if line.form):
            assert line.form
            if line.pk and line.is_removed:
                edits[line.pk] = LineEdit(line.pk, None)
            elif line.pk and line.form.is_bound:
                edits[line.pk] = LineEdit(line.pk, line.form.new_values())
            elif line.pk and line.pk in edits and edits[line.pk].new is None:
                del edits[line.pk]
            elif line.form.is_bound:
                added[str(line.form.prefix)] = LineEdit(None, line.form.new_values(of_all=True))
        return [*(edits[line_id] for line_id in sorted(edits)), *added.values()]

    def _net(self, amounts: list[Any]) -> Decimal:
        """Debit less credit, or the one amount."""
        return Decimal(sum(sign * (amount or 0) for sign, amount in zip((1, -1), amounts, strict=False)))

    def _amount(self, amount: Decimal) -> str:
        return text.number(money.exact(amount, values.currency_of(self._kind, self._row)))
