"""Querysets for the hot paths."""

from collections.abc import Sequence
from typing import Any

from django.db.models import BooleanField, F, Func, QuerySet
from django.db.models.expressions import RawSQL

from batchjobs.kit.db.statements import id_array


def is_range(ids: Sequence[int]) -> bool:
    """Whether these rising ids have no gaps."""
    return ids[-1] - ids[0] + 1 == len(ids)


def with_ids(rows: QuerySet[Any], ids: Sequence[int]) -> QuerySet[Any]:
    """The rows with these rising ids. `pk__in` would take longer to compile than a chunk takes to post."""
    if not ids:
        return rows.none()
    rows = rows.filter(pk__range=(ids[0], ids[-1]))
    if is_range(ids):
        return rows
    array = RawSQL("%s::bigint[]", [id_array(ids)])
    return rows.filter(
        Func(F("pk"), array, template="%(expressions)s)", arg_joiner=" = ANY(", output_field=BooleanField())
    )
