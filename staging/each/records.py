"""Locking the records of a user's queryset, and checking that they still match it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, router, transaction
from django.db.models import BigIntegerField, BooleanField, Func, Model, QuerySet, TextField
from django.db.models.expressions import RawSQL
from django.db.models.functions import Cast
from django.utils.text import capfirst
from psycopg.sql import SQL

from batchjobs.kit import db, internals
from batchjobs.kit.text import storable
from staging.kinds import Rows

# Locks the records of these keys, and returns the number of keys and the primary keys that it locked. It locks in key
# order, so that two runs over the same records wait for each other and do not deadlock.
_LOCK = """
WITH wanted(keys) AS MATERIALIZED (SELECT ARRAY(
    SELECT unnest(CASE WHEN size = 1 THEN ARRAY[CAST(key AS :type)] ELSE CAST(key AS :type[]) END)
    FROM (:keys) k(key, size)))
SELECT cardinality(keys),
       ARRAY(SELECT :pk FROM :table WHERE :pk = ANY(wanted.keys) ORDER BY 1 FOR NO KEY UPDATE)::text
FROM wanted
"""
# Returns how many rows the queryset gives, how many distinct records those are, and their primary keys.
_MATCHING = """
SELECT sum(times), count(*), coalesce(array_agg(pk)::text, '{}')
FROM (SELECT pk, count(*) AS times FROM (:records) r(pk) GROUP BY pk) found
"""
# Returns a JSON object that gives each key a number, which rises in the order that the records were selected.
_KEY_POSITIONS = """
SELECT jsonb_object_agg(one, id + place)::text FROM (:keys) k(id, key, size),
    unnest(CASE WHEN size = 1 THEN ARRAY[key] ELSE key::text[] END) WITH ORDINALITY block(one, place)
"""
# Returns each record's key and a digest of all its columns.
_STATES = "SELECT :pk::text, md5(t.*::text) FROM :table t WHERE :pk = ANY(CAST(:keys::text[] AS :type[]))"
# Returns a digest of one record, or no row if the record no longer matches the queryset.
_STATE = """
WITH wanted(key) AS NOT MATERIALIZED (SELECT :key::text)
SELECT md5(t.*::text) FROM wanted, :table t
WHERE t.:pk = CAST(wanted.key AS :type) AND EXISTS (SELECT FROM (:records) r(pk) WHERE r.pk = CAST(wanted.key AS :type))
"""


def checked(records: Any) -> Rows:
    """Return the queryset that `select` gave, or raise ValidationError if its records cannot be locked one by one."""
    if not isinstance(records, QuerySet):
        raise ValidationError(f"select must return a queryset, and not {type(records).__name__}.")
    if reason := next(_faults(records), ""):
        raise ValidationError(f"The records of select cannot be locked one by one: {reason}.")
    return records


def _faults(records: Any) -> Iterator[str]:
    if combinator := internals.combinator_of(records):
        yield f"it uses {combinator}(). Combine the filters with Q objects"
    if internals.is_sliced(records):
        yield "it is sliced. Filter by pk__in=… of the slice"
    if internals.compares_its_rows(records):
        yield "with distinct(fields) or a window function, each record depends on the others. Filter by pk__in=… of it"
    if internals.gives_values(records):
        yield "values() and values_list() give no records"
    if records.model._meta.pk.column is None:
        yield "its model has a composite primary key"
    if (
        internals.chosen_database(records) not in (None, DEFAULT_DB_ALIAS)
        or router.db_for_write(records.model) != DEFAULT_DB_ALIAS
    ):
        yield "they are in another database, where their changes could not commit with the work's own record"


def refuse_unlockable(model: Any) -> None:
    """Raise ValidationError if PostgreSQL cannot lock the model's rows, as with a view that aggregates."""
    try:
        with transaction.atomic():
            db.execute("SELECT FROM :table WHERE false FOR NO KEY UPDATE", table=db.table(model))
    except DatabaseError as error:
        if db.is_transient(error):
            raise
        raise ValidationError(f"The records of select cannot be locked: {str(error).splitlines()[0]}.") from None


def count(records: Rows) -> int:
    return int(db.fetch("SELECT count(DISTINCT pk) FROM (:records) r(pk)", records=keys_of(records))[0][0])


def names_of(model: Any, keys: Sequence[str]) -> dict[str, str]:
    """Return each record's `str` by its key.

    A record that is gone or has no `__str__` is named by its model and key.
    """
    names = {key: f"{capfirst(model._meta.verbose_name)} {key}" for key in keys}
    if model.__str__ is not Model.__str__:
        by_pk = {model._meta.pk.to_python(key): key for key in keys}
        for pk, record in model._base_manager.in_bulk(by_pk).items():
            with suppress(Exception):  # A record that fails may well be one that its own __str__ cannot handle.
                names[by_pk[pk]] = storable(str(record), 200)
    return names


def lock(records: Rows, keys: Rows) -> tuple[int, Rows]:
    """Lock the records of these keys. Return the number of keys, and a queryset of the records that still match.

    The queryset runs later, so it sees whatever was committed during a wait for the locks.
    """
    model = records.model
    [(number, locked)] = db.fetch_by_index(_LOCK, keys=keys.order_by().values("key", "size"), **_parts_of(model))
    return number, records.using(DEFAULT_DB_ALIAS).filter(_has_key(model, locked))


def as_set(matching: Rows, keys: Rows) -> tuple[Rows, int]:
    """Return the queryset for `process_many`, which has each record once, and the number of its records.

    If `select` was ordered, the records are in the order of their keys. Unless `select` loads more than the fields, its
    filters are left off, so that the set stays the same while the records are changed.
    """
    [(found, distinct, pks)] = db.fetch_by_index(_MATCHING, records=keys_of(matching))
    order = _place_among(keys) if matching.ordered else "pk"
    if internals.loads_more_than_fields(matching):
        records = matching.distinct() if distinct and found > distinct else matching
        return (records.reverse() if internals.is_reversed(records) else records).order_by(order), distinct
    plain = matching.model._base_manager.using(DEFAULT_DB_ALIAS)
    return plain.filter(_has_key(matching.model, pks)).order_by(order), distinct


def _place_among(keys: Rows) -> Func:
    """Return an expression that orders records as their keys are ordered.

    The ordering of `select` cannot be used again: it may repeat a record, or depend on fields that processing changes.
    """
    [(places,)] = db.fetch_by_index(_KEY_POSITIONS, keys=keys.order_by().values("pk", "key", "size"))
    by_key = RawSQL("%s::jsonb", [places])
    return Func(
        by_key,
        Cast("pk", TextField()),
        template="(%(expressions)s)::bigint",
        arg_joiner=" ->> ",
        output_field=BigIntegerField(),
    )


class Watch:
    """Detects that processing one record of a chunk has changed another record, or taken it out of the selection."""

    def __init__(self, records: Rows) -> None:
        self._parts = _parts_of(records.model)
        # The statement runs for every record, so it is prepared. All parts but the key are filled in here.
        self._statement = db.compose(_STATE, key=SQL(":key"), records=keys_of(records), **self._parts)

    def states(self, keys: Sequence[str]) -> dict[str, str]:
        return dict(db.fetch(_STATES, keys=list(keys), **self._parts))

    def state(self, key: str) -> str | None:
        """Return a digest of the record's columns, or None if the record no longer matches."""
        return next((state for (state,) in db.query(self._statement, key=key)), None)


def _parts_of(model: Any) -> dict[str, Any]:
    return {"table": db.table(model), "pk": db.column(model._meta.pk), "type": SQL(_key_type(model))}


def keys_of(records: Rows) -> Any:
    return internals.without_lock(records).order_by().values("pk")


def keys_in_order(records: Rows) -> Any:
    """Return the primary keys in the queryset's order, with ties broken by primary key."""
    ordering = (internals.explicit_ordering(records) or records.model._meta.ordering) if records.ordered else ()
    return keys_of(records).order_by(*ordering, "pk")


def _key_type(model: Any) -> str:
    return str(model._meta.pk.cast_db_type(connection))


def _has_key(model: Any, array: str) -> Func:
    keys = RawSQL(f"%s::{_key_type(model)}[]", [array])
    return Func("pk", keys, template="%(expressions)s)", arg_joiner=" = ANY(", output_field=BooleanField())
