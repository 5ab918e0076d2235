"""Querysets for the hot paths."""

from collections.abc import Sequence
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import BooleanField, F, Func, QuerySet
from django.db.models.expressions import RawSQL

from batchjobs.db.statements import id_array


def with_ids(rows: QuerySet[Any], ids: Sequence[int]) -> QuerySet[Any]:
    """The rows with these rising ids. `pk__in` would take longer to compile than a chunk takes to post."""
    if not ids:
        return rows.none()
    rows = rows.filter(pk__range=(ids[0], ids[-1]))
    if ids[-1] - ids[0] + 1 == len(ids):
        return rows
    array = RawSQL("%s::bigint[]", [id_array(ids)])
    return rows.filter(
        Func(F("pk"), array, template="%(expressions)s)", arg_joiner=" = ANY(", output_field=BooleanField())
    )


def literal_sql(queryset: QuerySet[Any, Any]) -> str:
    """The query with its values quoted in, to stand inside a statement that has parameters of its own."""
    try:
        sql, params = queryset.query.sql_with_params()
    except EmptyResultSet:
        nothing = queryset.model._base_manager.filter(pk=-1).values(*queryset.query.values_select)
        sql, params = nothing.query.sql_with_params()
    return str(connection.ops.compose_sql(sql, params)).replace("%", "%%")  # type: ignore[attr-defined]
