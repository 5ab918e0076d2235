"""A kind as the framework sees it.

RegisteredKind wraps the programmer's Kind and is not its base class, so the programmer's names cannot collide with
ours.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from hashlib import blake2b, sha256
from typing import Any

from django.core.exceptions import ImproperlyConfigured, PermissionDenied, ValidationError
from django.db import models
from django.db.models import F, Func, Q, Sum, Value
from django.db.models.functions import Cast, Left
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from psycopg.sql import Composable

from batchjobs.extension import MAX_TRIES, Rate, RunningTask, wake_sources
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words
from batchjobs.kit.text import describe_error, number, spaced, storable
from staging.conf import setting
from staging.kinds.columns import Fields, column_for, fields_of, spellings_of
from staging.kinds.fetches import Fetch
from staging.kinds.kind import Kind, Rows
from staging.kinds.reasons import Verdicts
from staging.models import Import, RowEvent, RowStatus
from staging.models.row import OWN_FIELDS
from staging.readers import Clues, Column, Export, Reader

# A function that gets a file's rows and the import's flags. It returns the things that the rows name and that do not
# exist yet, under headings such as "New vendors", to be shown to an approver.
NewNames = Callable[[Rows, set[str]], Mapping[str, list[str]]]

# NO_LANE is the key of the one lane for rows that name none. A hint for ANY_LANE makes workers look at all lanes.
NO_LANE, ANY_LANE = "-", ""
_HINT = "INSERT INTO staging_lanehint (kind, lane_key) SELECT :kind, unnest(:lane_keys::text[])"
# Lanes share this many locks, because a request may hold a thousand lanes and PostgreSQL's lock table is small.
_INTAKE_LOCKS = 128
FETCH_TIMEOUT_SECONDS, MOST_FETCHES = 60, 1000


class RegisteredKind:
    # What one row is: "row", "document" or "record". It is a code, by which whole sentences are chosen.
    noun = "row"
    # Whether rows stay in the table once they are posted.
    keeps_rows = True
    # The name of the task that posts the rows that were chosen for its job.
    coordinator = "staging.post"
    # The name under which a run counts the posted rows.
    posted_as = "posted"

    def __init__(
        self,
        code: Kind,
        *,
        flag_permissions: Mapping[str, str] | None = None,
        readers: Sequence[Reader] = (),
        results: bool = False,
        replaceable: bool = False,
        rate: str | None = None,
        max_tries: int = MAX_TRIES,
        fetches: int = 0,
        fetch_timeout: float = FETCH_TIMEOUT_SECONDS,
        scope_field: str = "",
        personal: Sequence[str] = (),
        clues: Clues | None = None,
        new_names: NewNames | None = None,
    ) -> None:
        self._clues = clues or Clues()
        self.scope_field, self.new_names, self.personal = scope_field, new_names, personal
        self.code, self.name, self.model = code, code.name, code.model
        self.flag_permissions, self.readers = flag_permissions or {}, readers
        # The number of calls of `fetch` that one worker has in flight, or 0 if the kind fetches nothing.
        self.fetches, self.fetch_timeout = fetches, fetch_timeout
        self.has_results, self.is_replaceable = results, replaceable
        self.rate, self.max_tries = Rate(f"kind {self.name}", rate) if rate else None, max_tries

    def __str__(self) -> str:
        return self.name

    @property
    def plural(self) -> str:
        return str(self.model._meta.verbose_name_plural)

    @property
    def label(self) -> str:
        return str(capfirst(self.plural))

    @property
    def rows(self) -> Rows:
        return self.model._base_manager.order_by()  # type: ignore[no-any-return]

    def rows_of(self, source: Import) -> Rows:
        return self.rows.filter(pk__range=(source.first_row_id, source.last_row_id), source_import_id=source.pk)

    def rows_mended_by(self, source: Import) -> Rows:
        return self.rows.filter(db.among("pk", RowEvent.objects.filter(export_id=source.pk).values("row_id")))

    @cached_property
    def table(self) -> Composable:
        return db.table(self.model)

    def permission(self, action: str) -> str:
        return f"{self.model._meta.app_label}.{action}_{self.model._meta.model_name}"

    def flags_for(self, by: Actor) -> dict[str, Words]:
        """The import flags that the user may set, with their help."""
        needed = self.flag_permissions
        return {
            flag: text for flag, text in self.code.import_flags.items() if flag not in needed or by.may(needed[flag])
        }

    def allows(self, by: Actor, action: str) -> bool:
        """The rights to a kind are the permissions on its model: view, add to import, and change to mend and post."""
        return by.may(self.permission(action)) or (action == "view" and self.allows(by, "change"))

    def require(self, by: Actor, action: str) -> None:
        if not self.allows(by, action):
            raise PermissionDenied

    @property
    def needs_approval(self) -> bool:
        return self.name in setting("APPROVAL")

    def companies_of(self, rows: Rows) -> list[str]:
        if not self.scope_field:
            return []
        found = rows.order_by().values_list(self.scope_field, flat=True).distinct()
        return sorted({company or scopes.UNKNOWN for company in found})

    def by_company(self, rows: Rows) -> list[Rows]:
        """Split the rows, so that each company's can have a job of their own."""
        if len(companies := self.companies_of(rows)) < 2:
            return [rows]
        has_none = Q(**{self.scope_field: ""}) | Q(**{f"{self.scope_field}__isnull": True})
        return [rows.filter(Q(**{self.scope_field: company}) if company else has_none) for company in companies]

    def company_of_each(self, ids: Collection[int]) -> dict[int, str]:
        if not (self.scope_field and ids):
            return {}
        return dict(db.with_ids(self.rows, sorted(ids)).values_list("pk", self.scope_field))

    def lock_for_bulk_change(self) -> None:
        """Lock the kind until the transaction ends.

        Snapshots and other changes to many rows take this lock, so they run one at a time and cannot deadlock.
        """
        db.lock("staging rows", self.name)

    @cached_property
    def fields(self) -> Fields:
        return fields_of(self.model, OWN_FIELDS)

    @property
    def all_fields(self) -> Fields:
        """The fields of a row and of its lines, by column name."""
        return {**self.fields, **getattr(self, "line_fields", {})}

    @cached_property
    def personal_fields(self) -> Fields:
        return {column: field for column, field in self.all_fields.items() if {column, field.name} & set(self.personal)}

    @cached_property
    def columns(self) -> list[Column]:
        """One column for each of the kind's own fields."""
        types = {"amount": "money" if self.has_amount else "", "currency": "currency" if self.has_currency else ""}
        return [
            column_for(
                name, field, [*spellings_of(field.verbose_name), *self.code.synonyms.get(name, ())], types.get(name, "")
            )
            for name, field in self.fields.items()
        ]

    @property
    def file_columns(self) -> list[Column]:
        return self.columns

    @property
    def clues(self) -> Clues:
        """The clues for recognising files. The project's exports come first, so that they can replace built-in ones."""
        own = [Export(**entry) for entry in setting("EXPORTS") if entry["kind"] == self.name]
        return replace(self._clues, exports=[*own, *self._clues.exports])

    @property
    def stored_columns(self) -> Fields:
        return self.fields

    def label_of(self, column: str) -> str:
        return str(self.fields[column].verbose_name if column in self.fields else spaced(column))

    @cached_property
    def has_amount(self) -> bool:
        """Whether a row's money is in a field of its own."""
        return isinstance(self.fields.get("amount"), models.DecimalField)

    @property
    def has_money(self) -> bool:
        return self.has_amount

    @cached_property
    def has_currency(self) -> bool:
        return self.has_money and "currency" in self.fields

    @property
    def amount_at_stake(self) -> Any:
        """An expression for a row's amount, by which the largest rows are chosen to be shown to an approver."""
        return self.money_columns[1]

    @property
    def money_columns(self) -> tuple[Any, Any]:
        """Expressions for a row's currency and amount, which are null where the kind has none."""
        currency = F("currency") if self.has_currency else Cast(Value(None), models.TextField())
        return currency, F("amount") if self.has_money else Cast(Value(None), models.IntegerField())

    @cached_property
    def identifiers(self) -> list[str]:
        """The fields by which people know a row, such as its vendor and its number."""
        return [column.name for column in self.columns if column.required and column.type == "identifier"]

    @property
    def name_of_row(self) -> Any:
        """An expression for the row's identifiers, as one text."""
        parts: list[Any] = [F(self.fields[name].name) for name in self.identifiers] or [Value("")]
        return Left(Func(Value(", "), *parts, function="concat_ws", output_field=models.TextField()), 300)

    @property
    def default_currency(self) -> str:
        """The currency of a row that names none."""
        return str((self.has_currency and self.fields["currency"].get_default()) or setting("CURRENCY"))

    @property
    def has_lanes(self) -> bool:
        return self.defines("lane") or bool(self.code.post_on_arrival)

    @property
    def posts_on_arrival(self) -> bool:
        return self.has_lanes and self.code.post_on_arrival is not False

    def defines(self, method: str) -> bool:
        """Return whether the programmer's class overrides this method of Kind."""
        return getattr(type(self.code), method) is not getattr(Kind, method)

    def adding_up(self) -> AbstractContextManager[object]:
        """Return the context in which to run a statement that uses `money_columns`."""
        return nullcontext()

    def totals(self, rows: Rows) -> dict[str, Decimal]:
        if not self.has_money:
            return {}
        by_currency = rows.order_by().values_list("currency" if self.has_currency else Value(""))
        with self.adding_up():
            found = list(by_currency.annotate(total=Sum(self.money_columns[1])))
        return {code or "": total for code, total in found if total is not None}

    def how_many(self, count: int) -> str:
        return ngettext("{count} row", "{count} rows", count).format(count=number(count))

    def size_of(self, rows: Rows, unposted: bool = False) -> str:
        count = rows.count()
        if unposted:
            return ngettext("{count} unposted row", "{count} unposted rows", count).format(count=number(count))
        return self.how_many(count)

    def one_chunk_of(self, ids: Sequence[int]) -> Sequence[int]:
        """Return as many of these ids, from the first on, as one transaction can post."""
        return ids

    def worked_by(self, ctx: RunningTask) -> AbstractContextManager[object]:
        """Return the context in which this task posts a chunk."""
        return nullcontext()

    def tentatively(self) -> AbstractContextManager[object]:
        """Return a context to put around a savepoint. On failure it undoes what the rollback would not undo."""
        return nullcontext()

    def to_post(self, ids: Sequence[int]) -> Any:
        """Return the argument of `post_many`, whose items are also the arguments of `post`."""
        return db.with_ids(self.rows, ids).order_by("pk")

    def fetches_for(self, ids: Sequence[int]) -> dict[int, Fetch]:
        """Return a fetch for each of these rows, not started yet. Nothing is locked."""
        return {row.pk: Fetch(row, self.code.fetch) for row in self.to_post(ids)} if ids else {}  # type: ignore[attr-defined]

    def post_one(self, row: Any, fetch: Fetch | None) -> object:
        return self.code.post(row, fetch.result_for(row)) if fetch else self.code.post(row)  # type: ignore[call-arg]

    def check_fetching(self, title: str, code: object) -> None:
        """Raise ImproperlyConfigured unless the kind fetches nothing, or has all that it needs for that."""
        if self.fetches and not (hasattr(code, "fetch") and not self.defines("post_many")):
            raise ImproperlyConfigured(f"{title} has fetches, so it needs the method fetch, and works one at a time.")
        if not (isinstance(self.fetches, int) and 0 <= self.fetches <= MOST_FETCHES and self.fetch_timeout > 0):
            raise ImproperlyConfigured(f"{title} can have up to {MOST_FETCHES:,} fetches, with a timeout above 0.")

    def before_marking(self, ids: Sequence[int], failed: Verdicts) -> None:
        """Called in the transaction that is about to mark these rows as Processed, or as in Error if they failed."""

    def pin_down(self, failed: Verdicts) -> Verdicts:
        """Return the reasons to log for rows that have just been put in Error. `batch_each` splits its blocks here."""
        return failed

    def line_numbers(self, line_ids: Collection[int]) -> dict[int, int]:
        return {}

    def posted_totals(self) -> Mapping[str, Decimal]:
        if self.defines("posted_totals"):
            return self.code.posted_totals()
        return self.totals(self.rows.filter(status=RowStatus.PROCESSED)) if self.has_currency else {}

    def lane_key(self, row: Any) -> str:
        """Return the key of the row's lane. It is never empty, because an empty key marks a row that has no lane."""
        try:
            lane = self.code.lane(row)
        except Exception as error:
            if db.is_transient(error):
                raise
            if all(getattr(row, column.name) is not None for column in self.columns if column.required):
                refusal = _("The lane of a row of {kind} cannot be told: {error}")
                raise ValidationError(refusal.format(kind=self, error=describe_error(error))) from error
            # A required value is missing, so the row is in Error. It gets its lane when it is corrected.
            lane = None
        key = NO_LANE if lane is None or lane == "" else str(lane)
        key = key if storable(key, 200) == key else blake2b(key.encode(errors="replace")).hexdigest()
        if not self.scope_field:
            return key
        # Each company has lanes of its own, so that one company's error holds up no other.
        key = f"{getattr(row, self.scope_field) or ''}: {key}"
        return key if storable(key, 200) == key else sha256(key.encode(errors="replace")).hexdigest()

    def admit(self, rows: list[Any]) -> None:
        """Give new rows their lanes, and take those lanes' locks. Call it before the rows get their ids."""
        if self.has_lanes and rows:
            for row in rows:
                row.lane_key = self.lane_key(row)
            self.enter_lanes({row.lane_key for row in rows})

    def enter_lanes(self, lane_keys: Collection[str]) -> None:
        """Lock these lanes against other arrivals until the transaction ends, and tell the workers of them.

        Without the locks, the ids of one lane could become visible out of order. Posting never takes these locks.
        """
        for bucket in sorted({db.lock_key(key) % _INTAKE_LOCKS for key in lane_keys}):
            db.lock("staging intake", self.name, bucket)
        self.wake_lanes(lane_keys)

    def wake_lanes(self, lane_keys: Collection[str] = (ANY_LANE,)) -> None:
        """Tell the workers that these lanes may have rows to post, if the kind posts on arrival."""
        if self.posts_on_arrival:
            db.query(_HINT, kind=self.name, lane_keys=list(lane_keys))
            wake_sources()
