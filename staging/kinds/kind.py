"""What a programmer writes: a staging model, and the code that posts its rows. Every member here is public."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar

from django.db import models
from django.db.models import Expression, QuerySet

from batchjobs.kit.language import Words
from staging.kinds.reasons import Verdicts
from staging.models import RowStatus, StagedLine

Rows = QuerySet[Any]


class Kind:
    name: ClassVar[str]
    model: ClassVar[type[Any]]
    synonyms: ClassVar[Mapping[str, Sequence[str]]] = {}
    group: ClassVar[str] = "default"
    # With None, the kind posts on arrival if it has lanes.
    post_on_arrival: ClassVar[bool | None] = None
    errors_hold_lane: ClassVar[bool] = False
    requires_idempotency_key: ClassVar[bool] = False
    # The fields that a list action can change in many rows at once.
    bulk_fields: ClassVar[Sequence[str]] = ()
    # The values that these fields are set back to when a row is corrected.
    reset_on_correction: ClassVar[Mapping[str, Any]] = {}
    # The help text of each flag that an import may set, by name. `after_import` gets the flags that were set.
    import_flags: ClassVar[Mapping[str, Words]] = {}

    def post(self, row: Any) -> object:
        """Post one row, or raise RowError."""
        raise NotImplementedError

    def post_many(self, rows: Rows) -> Mapping[int, Any] | None:
        """Post the rows that can be posted.

        Return a dict by row id, with the reasons of each row that cannot be posted, and a dict for each row that has a
        result.
        """
        raise NotImplementedError

    def lane(self, row: Any) -> object:
        """Return the row's lane. The rows of one lane post in the order they arrived."""
        return None

    def screen(self, rows: Rows) -> Verdicts:
        """Check an import's rows against one another, at import and before a re-post. Return reasons by row id."""
        return {}

    def document_key(self) -> Sequence[Expression]:
        """Return the expressions whose values the lines of one document share, for `--group-lines`."""
        return ()

    def after_import(self, rows: Rows, flags: set[str]) -> Mapping[str, list[str]] | None:
        """Called with a file's rows, before they are grouped and screened.

        If it creates anything, it returns the names, as in {"vendors": ["Acme"]}. The preview and the result show them.
        """
        return None

    def postings(self, row: Any) -> Iterable[models.Model]:
        """Return the objects that posting the row created. By default these are the objects that refer to the row."""
        for relation in _postings_of(self.model):
            yield from relation.related_model._default_manager.filter(**{relation.field.name: row})[:100]

    def erase(self, rows: Rows) -> None:
        """Erase the personal values that posting has copied from these rows. The rows still have them."""

    def posted_totals(self) -> Mapping[str, Decimal]:
        """Return the totals in the ledger, by currency. Unless a kind defines this, its Processed rows are added up."""
        return {}

    def mend_link(self, code: str, row: Any) -> tuple[Words, str] | None:
        """Return the label and URL of the page where errors like this row's are mended, or None.

        A DocumentKind may give this method a further parameter, `line`, which gets the line at fault or None.
        """
        return None

    def verify(self) -> Iterable[tuple[str, Rows]]:
        """Yield the checks for `batch_verify`, each as the description of a fault and the objects that have it.

        By default, only Processed rows may have postings. If the model's only posting is one-to-one, every Processed
        row must also have one.
        """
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
    # The header's fields whose values the lines of one document share in a file.
    key: ClassVar[Sequence[str]]
    # The field of the lines that is added up. By default it is `amount`, or else `debit`.
    money: ClassVar[str] = ""


def _postings_of(model: Any) -> list[Any]:
    return [each for each in model._meta.related_objects if not issubclass(each.related_model, StagedLine)]
