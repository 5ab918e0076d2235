"""Querysets for the hot paths."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from django.db.models import BooleanField, Func, QuerySet
from django.db.models.expressions import RawSQL

from batchjobs.kit.db.statements import fetch, id_array


def is_range(ids: Sequence[int]) -> bool:
    """Whether these rising ids have no gaps."""
    return ids[-1] - ids[0] + 1 == len(ids)


def with_ids(rows: QuerySet[Any], ids: Sequence[int], field: str = "pk") -> QuerySet[Any]:
    """The rows with these rising ids. `pk__in` would take longer to compile than a chunk takes to post."""
    if not ids:
        return rows.none()
    rows = rows.filter(**{f"{field}__gte": ids[0], f"{field}__lte": ids[-1]})
    return rows if is_range(ids) else rows.filter(_any(field, RawSQL("%s::bigint[]", [id_array(ids)])))


def in_batches(rows: QuerySet[Any], size: int = 2000) -> Iterator[list[Any]]:
    """Yield the rows in batches by rising id, so that no cursor or transaction stays open while a slow client reads."""
    after = 0
    while batch := list(rows.filter(pk__gt=after).order_by("pk")[:size]):
        yield batch
        after = batch[-1].pk


def among(field: Any, values: QuerySet[Any, Any] | Collection[str]) -> Func:
    """A filter like `field__in`, for a queryset of one column of ids, or for any number of texts.

    The queryset is run at once. Its ids are then a constant, which PostgreSQL can count and hash, where `__in` is a
    join that stale statistics make quadratic. Either way it is one parameter, of which a statement may have 65,535.
    """
    if isinstance(values, QuerySet):
        [(ids,)] = fetch("SELECT ARRAY(:ids)::text", ids=values.order_by())
        return _any(field, RawSQL("%s::bigint[]", [ids]))
    return _any(field, RawSQL("%s::text[]", [list(values)]))


def _any(field: Any, array: Any) -> Func:
    return Func(field, array, template="%(expressions)s)", arg_joiner=" = ANY(", output_field=BooleanField())
