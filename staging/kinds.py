"""A kind: a staging model, the columns it reads, and the code that posts its rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar, TypeVar

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import models
from django.db.models import Expression, QuerySet, Sum, Value
from django.utils.text import capfirst

from batchjobs import db
from batchjobs.text import storable
from staging.conf import setting
from staging.errors import Verdicts
from staging.models import Import, RowStatus, StagedRow
from staging.models.row import OWN_FIELDS
from staging.readers import Column

Rows = QuerySet[Any]
K = TypeVar("K", bound="type[Kind]")

# A request may hold a thousand lanes, and PostgreSQL's lock table is small.
_INTAKE_LOCKS = 128
_COLUMN_TYPES: list[tuple[type["models.Field[Any, Any]"], str]] = [
    (models.BooleanField, "boolean"),
    (models.DateTimeField, "datetime"),
    (models.DateField, "date"),
    (models.DecimalField, "decimal"),
    (models.FloatField, "decimal"),
    (models.IntegerField, "integer"),
    (models.TextField, "text"),
    (models.CharField, "identifier"),
    (models.UUIDField, "identifier"),
    (models.TimeField, "identifier"),
]

kinds: dict[str, "Kind"] = {}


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

    def post(self, row: Any) -> None:
        """Post one row, or raise RowError."""
        raise NotImplementedError

    def post_many(self, rows: Rows) -> Verdicts | None:
        """Post the rows that can be posted, and return the reasons of the others by row id."""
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

    def after_import(self, rows: Rows, flags: set[str]) -> None:
        """Called with a file's rows, before they are grouped and screened."""

    def postings(self, row: Any) -> Iterable[models.Model]:
        """What the row posted. By default, whatever refers to it."""
        for relation in self.model._meta.related_objects:
            yield from relation.related_model._default_manager.filter(**{relation.field.name: row})[:100]

    def posted_totals(self) -> Mapping[str, Decimal]:
        """What the ledger holds, by currency. By default, the amounts of the Processed rows."""
        return self.totals(self.rows.filter(status=RowStatus.PROCESSED)) if self.has_currency else {}

    def mend_link(self, code: str, row: Any) -> tuple[str, str] | None:
        """The label and URL of the page where errors like this row's are mended."""
        return None

    def verify(self) -> Iterable[tuple[str, Rows]]:
        """For `batch_verify`: faults, each with the objects that show it. By default, by the one-to-one postings."""
        for relation in self.model._meta.related_objects:
            posted = self.rows.filter(**{f"{relation.name}__isnull": False})
            yield (
                f"rows that are not Processed but have a {relation.related_model._meta.verbose_name}",
                posted.exclude(status=RowStatus.PROCESSED),
            )
        links = [relation for relation in self.model._meta.related_objects if relation.one_to_one]
        if len(links) == len(self.model._meta.related_objects) == 1:
            yield (
                "Processed rows with no posting",
                self.rows.filter(status=RowStatus.PROCESSED, **{links[0].name: None}),
            )

    # What follows is for the framework.

    def __str__(self) -> str:
        return self.name

    @property
    def label(self) -> str:
        return str(capfirst(self.model._meta.verbose_name_plural))

    @property
    def rows(self) -> Rows:
        return self.model._base_manager.order_by()  # type: ignore[no-any-return]

    def rows_of(self, source: Import) -> Rows:
        return self.rows.filter(pk__range=(source.first_row_id, source.last_row_id), source_import=source)

    @cached_property
    def table(self) -> str:
        return db.quoted(self.model._meta.db_table)

    @cached_property
    def fields(self) -> dict[str, "models.Field[Any, Any]"]:
        """The columns of files and of the HTTP API."""
        return {
            f.name: f
            for f in self.model._meta.concrete_fields
            if f.name not in OWN_FIELDS and f.editable and not f.generated
        }

    @cached_property
    def columns(self) -> list[Column]:
        return [
            Column(
                name=name,
                type=self._column_type(field),
                required=not (field.blank or field.has_default() or field.db_default is not models.NOT_PROVIDED),
                synonyms=(str(field.verbose_name), *self.synonyms.get(name, ())),
                max_length=None if isinstance(field, models.UUIDField) else field.max_length,
                max_digits=getattr(field, "max_digits", None),
                decimal_places=getattr(field, "decimal_places", None),
            )
            for name, field in self.fields.items()
        ]

    @cached_property
    def has_money(self) -> bool:
        return isinstance(self.fields.get("amount"), models.DecimalField)

    @cached_property
    def has_currency(self) -> bool:
        return self.has_money and "currency" in self.fields

    @property
    def default_currency(self) -> str:
        """For a row that names none."""
        return str((self.has_currency and self.fields["currency"].get_default()) or setting("CURRENCY"))

    @property
    def has_lanes(self) -> bool:
        return self.defines("lane") or bool(self.post_on_arrival)

    @property
    def posts_on_arrival(self) -> bool:
        return self.has_lanes and self.post_on_arrival is not False

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Kind, method)

    def totals(self, rows: Rows) -> dict[str, Decimal]:
        if not self.has_money:
            return {}
        by_currency = rows.order_by().values_list("currency" if self.has_currency else Value(""))
        return {code or "": total for code, total in by_currency.annotate(total=Sum("amount")) if total is not None}

    def lane_key(self, row: Any) -> str:
        """Never empty, which marks the rows of kinds without lanes."""
        try:
            lane = self.lane(row)
        except Exception:
            if all(getattr(row, column.name) is not None for column in self.columns if column.required):
                raise
            lane = None  # the row is in Error, and gets its lane when it is corrected
        key = "-" if lane is None or lane == "" else str(lane)
        return key if storable(key, 200) == key else blake2b(key.encode(errors="replace")).hexdigest()

    def admit(self, rows: list[Any]) -> None:
        """Before new rows get their ids: ids can become visible out of order, so a lane's arrivals take turns."""
        if not self.has_lanes or not rows:
            return
        for row in rows:
            row.lane_key = self.lane_key(row)
        db.lock("staging intake", self.name, shared=True)
        for bucket in sorted({db.lock_key(row.lane_key) % _INTAKE_LOCKS for row in rows}):
            db.lock("staging intake", self.name, bucket)
        self.wake_lanes()

    def wake_lanes(self) -> None:
        if self.posts_on_arrival:
            db.notify(db.Topic.SOURCES)

    def _column_type(self, field: "models.Field[Any, Any]") -> str:
        if self.has_money and field.name in ("amount", "currency"):
            return "money" if field.name == "amount" else "currency"
        for field_class, column_type in _COLUMN_TYPES:
            if isinstance(field, field_class):
                return column_type
        raise ImproperlyConfigured(
            f"{field} cannot be a column. Stage the text that names the thing and look it up in post(), "
            "or give the field editable=False."
        )


def register(kind_class: K) -> K:
    kind = kind_class()
    title = f"The kind {kind_class.__name__}"
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", getattr(kind, "name", "")):
        raise ImproperlyConfigured(f"{title} needs a name of lower-case letters, digits and hyphens.")
    if not (isinstance(getattr(kind, "model", None), type) and issubclass(kind.model, StagedRow)):
        raise ImproperlyConfigured(f"{title} needs a model that extends StagedRow.")
    if not (kind.defines("post") or kind.defines("post_many")):
        raise ImproperlyConfigured(f"{title} needs post or post_many.")
    if not kind.columns:
        raise ImproperlyConfigured(f"{title} has a model with no fields of its own.")
    for other in kinds.values():
        if other.name == kind.name or other.model is kind.model:
            raise ImproperlyConfigured(f"{title} has the name or the model of {type(other).__name__}.")
    kind.model.admit = kind.admit
    kinds[kind.name] = kind
    return kind_class


def kind_named(name: str) -> Kind:
    if name not in kinds:
        raise ValidationError(f"There is no kind “{name}”. The kinds are: {', '.join(sorted(kinds)) or 'none'}.")
    return kinds[name]
