"""What posting a row returned. It commits with the posting."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from batchjobs.kit import db
from staging.kinds import RegisteredKind
from staging.models import RowResult

MOST_BYTES = 100_000
logger = logging.getLogger("batchjobs")
_KEEP = """
INSERT INTO staging_rowresult (kind, row_id, value) SELECT %s, * FROM unnest(%s::bigint[], %s::text[]::jsonb[])
"""


def keep(kind: RegisteredKind, returned: Mapping[int, object]) -> None:
    if kind.has_results and (texts := {pk: text for pk, value in returned.items() if (text := _as_json(kind, value))}):
        db.query(_KEEP, [kind.name, db.id_array(texts), list(texts.values())])


def result_of(kind: RegisteredKind, row_id: int) -> Any:
    return RowResult.objects.filter(kind=kind.name, row_id=row_id).values_list("value", flat=True).last()


def _as_json(kind: RegisteredKind, value: object) -> str:
    """A result that cannot be kept is no reason to undo a good posting."""
    try:
        text = json.dumps(value, cls=DjangoJSONEncoder, ensure_ascii=False, allow_nan=False)
        if len(text.encode()) > MOST_BYTES or "\\u0000" in text:
            raise ValueError(f"it has over {MOST_BYTES:,} bytes, or a NUL")
    except (TypeError, ValueError, RecursionError) as error:
        logger.warning("A result of %s is not kept: %s", kind, error)
        return ""
    return "" if value is None else text
