"""What a programmer writes: a staging model, and the code that posts its rows. Every member here is public."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar

from django.db import models
from django.db.models import Expression, QuerySet

from staging.kinds.reasons import Verdicts
from staging.models import RowStatus, StagedLine

Rows = QuerySet[Any]


class Kind:
    name: ClassVar[str]
    model: ClassVar[type[Any]]
    synonyms: ClassVar[Mapping[str, Sequence[str]]] = {}
    group: ClassVar[str] = "default"
    post_on_arrival: ClassVar[bool | None] = None  # by default, if it has lanes
    errors_hold_lane: ClassVar[bool] = False
    requires_idempotency_key: ClassVar[bool] = False
    bulk_fields: ClassVar[Sequence[str]] = ()  # those that a list action can change
    reset_on_correction: ClassVar[Mapping[str, Any]] = {}  # values that a corrected row goes back to
    import_flags: ClassVar[Mapping[str, str]] = {}  # name: help, for `after_import`

    def post(self, row: Any) -> object:
        """Post one row, or raise RowError."""
        raise NotImplementedError

    def post_many(self, rows: Rows) -> Mapping[int, Any] | None:
        """Post the rows that can be posted. By row id, return the reasons of the others, and any result as a dict."""
        raise NotImplementedError

    def lane(self, row: Any) -> object:
        """Rows of one lane post in the order they arrived."""
        return None

    def screen(self, rows: Rows) -> Verdicts:
        """Judge an import's rows against one another, at intake and before a re-post."""
        return {}

    def document_key(self) -> Sequence[Expression]:
        """What the lines of one document share, for `--group-lines`."""
        return ()

    def after_import(self, rows: Rows, flags: set[str]) -> Mapping[str, list[str]] | None:
        """Called with a file's rows, before they are grouped and screened.

        If it creates anything, it returns the names, as in {"vendors": ["Acme"]}. The preview and the result show them.
        """
        return None

    def postings(self, row: Any) -> Iterable[models.Model]:
        """What the row posted. By default, whatever refers to it."""
        for relation in _postings_of(self.model):
            yield from relation.related_model._default_manager.filter(**{relation.field.name: row})[:100]

    def posted_totals(self) -> Mapping[str, Decimal]:
        """What the ledger holds, by currency. Unless this is defined, the Processed rows are added up."""
        return {}

    def mend_link(self, code: str, row: Any) -> tuple[str, str] | None:
        """The label and URL of the page where errors like this row's are mended.

        A document's may have a further parameter, `line`, which gets the line at fault or None.
        """
        return None

    def verify(self) -> Iterable[tuple[str, Rows]]:
        """For `batch_verify`: faults, each with the objects that show it. By default, by the one-to-one postings."""
        rows, relations = self.model._base_manager, _postings_of(self.model)
        for relation in relations:
            posted = rows.filter(**{f"{relation.name}__isnull": False})
            fault = f"rows that are not Processed but have a {relation.related_model._meta.verbose_name}"
            yield fault, posted.exclude(status=RowStatus.PROCESSED)
        if len(relations) == 1 and relations[0].one_to_one:
            unposted = rows.filter(status=RowStatus.PROCESSED, **{relations[0].name: None})
            yield "Processed rows with no posting", unposted


class DocumentKind(Kind):
    """Its rows are headers, each with lines. A document posts whole or not at all."""

    line_model: ClassVar[type[Any]]
    key: ClassVar[Sequence[str]]  # the header's fields that the lines of one document share in a file
    money: ClassVar[str] = ""  # the field of the lines that is added up; by default `amount`, or else `debit`


def _postings_of(model: Any) -> list[Any]:
    return [each for each in model._meta.related_objects if not issubclass(each.related_model, StagedLine)]
