"""Storing what a kind's code returned for a row. The result commits together with the posting."""

import logging
from collections.abc import Mapping
from typing import Any

from batchjobs.kit import db
from batchjobs.kit.results import NotStorable, as_json
from staging.kinds import RegisteredKind
from staging.models import RowResult

MOST_BYTES = 100_000
logger = logging.getLogger("batchjobs")
_KEEP = """
INSERT INTO staging_rowresult (kind, row_id, value)
SELECT :kind, * FROM unnest(:ids::bigint[], :results::text[]::jsonb[])
"""


def keep(kind: RegisteredKind, returned: Mapping[int, object]) -> None:
    if kind.has_results and (texts := {pk: text for pk, value in returned.items() if (text := _as_json(kind, value))}):
        db.query(_KEEP, kind=kind.name, ids=db.id_array(texts), results=list(texts.values()))


def result_of(kind: RegisteredKind, row_id: int) -> Any:
    return RowResult.objects.filter(kind=kind.name, row_id=row_id).values_list("value", flat=True).last()


def _as_json(kind: RegisteredKind, value: object) -> str:
    try:
        return "" if value is None else as_json(value, MOST_BYTES)
    except NotStorable as error:
        logger.warning("A result of %s is not kept. %s", kind, error)
        return ""
