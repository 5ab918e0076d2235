"""A kind of document as the framework sees it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from itertools import count, groupby
from operator import itemgetter
from typing import Any, NamedTuple, cast

from django.core.exceptions import ImproperlyConfigured
from django.db import models, transaction
from django.db.models import Count, OuterRef, Subquery, Sum
from django.db.models.functions import Abs, Greatest
from django.utils.translation import ngettext

from batchjobs.kit import db, text
from staging.kinds.columns import Fields, column_for, fields_of, spellings_of
from staging.kinds.kind import DocumentKind, Rows
from staging.kinds.registered import RegisteredKind
from staging.models import StagedLine
from staging.models.row import OWN_LINE_FIELDS
from staging.readers import Column

SIDES = ("debit", "credit")
LINES_IN_A_CHUNK = 20_000


class Identity(NamedTuple):
    """Which document a line of a file belongs to.

    Lines with different numbers are of different documents. So are lines that differ in a qualifier, such as the
    journal, but only if every line with that number states it. A line that leaves it out could belong to any of them.
    """

    number: str
    # None stands for a qualifier that the line leaves out.
    qualifiers: Sequence[object]


# A function that gets the header's values from one line of a file, by field. Any of the values may be None.
Identify = Callable[[Mapping[str, Any]], Identity]


class RegisteredDocumentKind(RegisteredKind):
    noun = "document"
    code: DocumentKind

    def __init__(self, code: DocumentKind, *, identity: Identify | None = None, **options: Any) -> None:
        options.setdefault("results", True)
        super().__init__(code, **options)
        title = f"The kind {type(code).__name__}"
        self.line_model: Any = getattr(code, "line_model", cast(Any, None))
        if StagedLine not in getattr(self.line_model, "__mro__", ()):
            raise ImproperlyConfigured(f"{title} needs a line_model that extends StagedLine.")
        links = [field for field in self.line_model._meta.concrete_fields if field.related_model is self.model]
        if len(links) != 1 or not links[0].many_to_one:
            raise ImproperlyConfigured(f"{title} needs one ForeignKey from its line_model to its model.")
        self.link: Any = links[0]
        key = getattr(code, "key", ())
        self.key = (key,) if isinstance(key, str) else tuple(key)
        # Two companies' documents with one number are two documents.
        if self.key and self.scope_field in self.fields and self.scope_field not in self.key:
            self.key = (self.scope_field, *self.key)
        self.identity_of = identity or self._identity_by_key
        if mistake := next(self._mistakes(), ""):
            raise ImproperlyConfigured(f"{title} {mistake}.")

    def _mistakes(self) -> Iterator[str]:
        if not self.key or not self.fields.keys() >= set(self.key):
            yield 'needs a key of fields of its model, such as ("number",)'
        if self.code.money and self.code.money not in self._decimals:
            yield f"has the money {self.code.money}, which is not a DecimalField of its line_model"
        if self.money and "currency" in {field.name for field in self.line_fields.values()}:
            yield "has a currency on its lines. A document has one currency: move the field to its model"
        if "lines" in self.fields or not self.line_columns:
            yield "needs a field on its line_model, and no field named lines on its model"

    def _identity_by_key(self, header: Mapping[str, Any]) -> Identity:
        key = {
            name: header[name].normalize() if isinstance(header[name], Decimal) else header[name] for name in self.key
        }
        required = [column.name for column in self.columns if column.required and column.name in key] or list(key)
        return Identity(repr([key.pop(name) for name in required]), list(key.values()))

    @property
    def lines(self) -> Rows:
        return self.line_model._base_manager.order_by()  # type: ignore[no-any-return]

    def lines_of(self, row_id: Any) -> Rows:
        return self.lines.filter(**{self.link.attname: row_id})

    def lines_of_rows(self, ids: Sequence[int]) -> Rows:
        """Return the lines of these documents, whose ids must be in rising order."""
        return db.with_ids(self.lines, ids, self.link.attname)

    def new_line(self, row_id: int, by_column: Mapping[str, Any], number: int | None = None) -> Any:
        stored = {self.line_fields[column].name: value for column, value in by_column.items()}
        return self.line_model(**stored, **{self.link.attname: row_id}, source_line=number)

    @cached_property
    def line_fields(self) -> Fields:
        """The fields of the lines, by column name. A field that shares its name with a header field is line_NAME."""
        found = fields_of(self.line_model, {*OWN_LINE_FIELDS, self.link.name})
        return {f"line_{name}" if name in self.fields else name: field for name, field in found.items()}

    @cached_property
    def _decimals(self) -> dict[str, str]:
        """The column name of each DecimalField of the lines, by field name."""
        return {f.name: column for column, f in self.line_fields.items() if isinstance(f, models.DecimalField)}

    @cached_property
    def money(self) -> str:
        """The column of the lines that adds up to the document's amount.

        It is empty if the lines have no such column.
        """
        usual = () if "amount" in self.fields else ("amount", "debit")
        return next((self._decimals[name] for name in (self.code.money, *usual) if name in self._decimals), "")

    @cached_property
    def has_sides(self) -> bool:
        """Whether the lines keep their money in a debit and a credit column."""
        return self.money in SIDES and all(side in self._decimals.values() for side in SIDES)

    @property
    def money_fields(self) -> Fields:
        return {name: self.line_fields[name] for name in (SIDES if self.has_sides else filter(None, [self.money]))}

    @cached_property
    def has_amount(self) -> bool:
        return super().has_amount and not self.money

    @property
    def has_money(self) -> bool:
        return self.has_amount or bool(self.money)

    @cached_property
    def line_columns(self) -> list[Column]:
        return [
            column_for(
                name,
                field,
                [*(spellings_of(field.verbose_name) if name == field.name else []), *self.code.synonyms.get(name, ())],
                "money" if name in self.money_fields else "",
            )
            for name, field in self.line_fields.items()
        ]

    @cached_property
    def takes_signed_amount(self) -> bool:
        """Whether a file may have one signed amount column in place of debit and credit."""
        return self.has_sides and "amount" not in self.fields | self.line_fields

    @cached_property
    def file_columns(self) -> list[Column]:
        header = [replace(column, carried=column.name not in self.key) for column in self.columns]
        if not self.takes_signed_amount:
            return [*header, *self.line_columns]
        lines = [replace(column, required=False) if column.name in SIDES else column for column in self.line_columns]
        amount = column_for("amount", self.line_fields["debit"], self.code.synonyms.get("amount", ()), "money")
        return [*header, *lines, replace(amount, required=False)]

    @property
    def stored_columns(self) -> Fields:
        return self.fields | self.line_fields

    def label_of(self, column: str) -> str:
        is_plain = column in self.line_fields and self.line_fields[column].name == column
        return str(self.line_fields[column].verbose_name) if is_plain else super().label_of(column)

    @property
    def money_columns(self) -> tuple[Any, Any]:
        currency, amount = super().money_columns
        return currency, self._over_lines(Sum(self.line_fields[self.money].name)) if self.money else amount

    @property
    def amount_at_stake(self) -> Any:
        """Adds up absolute values, so that negative debits or credits cannot make a large voucher look small."""
        if not self.has_sides:
            return super().amount_at_stake
        return self._over_lines(Greatest(*(Sum(Abs(self.line_fields[side].name)) for side in SIDES)))

    @property
    def line_count(self) -> Subquery:
        """An expression for the number of a document's lines."""
        return self._over_lines(Count("*"))

    def _over_lines(self, aggregate: Any) -> Subquery:
        return Subquery(self.lines_of(OuterRef("pk")).values(self.link.attname).annotate(all=aggregate).values("all"))

    @contextmanager
    def adding_up(self) -> Iterator[None]:
        """Make the planner find each document's lines by index.

        With statistics from a time when one document had all the lines, it would scan the whole table for each
        document.
        """
        with transaction.atomic(), db.indexes_preferred():
            yield

    def count_lines(self, rows: Rows) -> int:
        with self.adding_up():
            return int(rows.aggregate(all_lines=Sum(self.line_count, default=0))["all_lines"])

    def how_many(self, count: int) -> str:
        return ngettext("{count} document", "{count} documents", count).format(count=text.number(count))

    def size_of(self, rows: Rows, unposted: bool = False) -> str:
        documents, lines = rows.count(), self.count_lines(rows)
        if unposted:
            words = ngettext("{count} unposted document", "{count} unposted documents", documents)
            size = words.format(count=text.number(documents))
        else:
            size = self.how_many(documents)
        # Translators: {documents} is a text such as "3 documents", and the count is that of all their lines.
        words = ngettext("{documents} with {count} line", "{documents} with {count} lines", lines)
        return words.format(documents=size, count=text.number(lines))

    def one_chunk_of(self, ids: Sequence[int]) -> Sequence[int]:
        """Return the first documents that have at most LINES_IN_A_CHUNK lines together, and at least one document.

        The query stops at that many lines, however many the documents have.
        """
        owners = self.lines_of_rows(ids).order_by(self.link.attname).values(self.link.attname)
        if len(ids) == 1 or not (beyond := db.fetch_by_index(":owner", owner=owners[LINES_IN_A_CHUNK:][:1])):
            return ids
        return [row_id for row_id in ids if row_id < beyond[0][0]] or ids[:1]

    def to_post(self, ids: Sequence[int]) -> Any:
        rows = super().to_post(ids)
        return rows if self.defines("post_many") else rows.prefetch_related(self.link.remote_field.get_accessor_name())

    def line_numbers(self, line_ids: Collection[int]) -> dict[int, int]:
        """Return the numbers by which users know these lines, by line id. See `number_lines`."""
        found = list(db.with_ids(self.lines, sorted(line_ids)).values_list("pk", "source_line", self.link.attname))
        numbers = {pk: number for pk, number, _ in found if number}
        owners = sorted({owner for _, number, owner in found if not number})
        siblings = self.lines_of_rows(owners).order_by(self.link.attname, "pk")
        for _, lines in groupby(siblings.values_list(self.link.attname, "pk", "source_line"), key=itemgetter(0)):
            numbers |= number_lines([(pk, source_line) for _, pk, source_line in lines])
        return numbers


def number_lines(lines: Sequence[tuple[int, int | None]]) -> dict[int, int]:
    """Takes the id and `source_line` of all the lines of one document, in order, and returns a number for each id.

    A line keeps its number from its file or request. The others, such as those added on the page, follow the highest.
    """
    further = count(max((number or 0 for _, number in lines), default=0) + 1)
    return {pk: number or next(further) for pk, number in lines}
