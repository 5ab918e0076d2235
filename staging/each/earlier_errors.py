"""Closing a record's errors from earlier runs, so that it has one open error for a task and its parameters."""

from collections.abc import Callable, Sequence

from django.utils.translation import gettext

from batchjobs.kit import db
from batchjobs.kit.language import project_language
from staging.each.keys import SomeFailed
from staging.kinds import RegisteredKind
from staging.kinds.reasons import Verdicts
from staging.models import Selection
from staging.posting.waits import GaveUp

FAILED_AGAIN, PROCESSED_LATER = "failed again", "processed"

# Finds the keys in Error that other selections have for the same records as these keys. It returns the earlier key, its
# selection, the present selection, the present key, and the id that the record would get if its block were taken apart.
# PostgreSQL evaluates the EXISTS only once, so a task with no failed records pays nothing for each key.
_EARLIER_FAILURES = """
SELECT earlier.id, earlier.selection_id, own.selection_id, own.id, own.id + place
FROM staging_recordkey own,
    unnest(CASE WHEN own.size = 1 THEN ARRAY[own.key] ELSE own.key::text[] END) WITH ORDINALITY record(key, place),
    LATERAL (
        SELECT id, selection_id FROM staging_recordkey
        WHERE kind = :kind AND key = record.key AND status = 'error' AND size = 1 OFFSET 0 /* do not flatten */) earlier
WHERE EXISTS (SELECT FROM staging_errorentry WHERE kind = :kind AND resolved_at IS NULL)
  AND own.id = ANY(:ids::bigint[]) AND earlier.selection_id <> own.selection_id
"""
# Discards the earlier keys, and resolves their errors as either failed again or processed.
_CLOSE = """
WITH closed AS (
    UPDATE staging_recordkey SET status = 'discarded'
    WHERE status || '' /* hide from index */ = 'error' AND id = ANY(ARRAY(
        SELECT id FROM staging_recordkey WHERE id = ANY(:keys::bigint[]) ORDER BY id FOR NO KEY UPDATE))
    RETURNING id)
UPDATE staging_errorentry SET resolved_at = statement_timestamp(), resolved_by = :by,
    resolution = CASE WHEN row_id = ANY(:failed_again::bigint[]) THEN :failed_again_text ELSE :processed_text END
WHERE kind = :kind AND num_nulls(resolved_at) /* hide from index */ = 1
  AND row_id = ANY(ARRAY(SELECT id FROM closed))
RETURNING id
"""


def close(
    kind: RegisteredKind,
    ids: Sequence[int],
    failed: Verdicts,
    run_id: int,
    same_work: Callable[[Selection, Selection], bool],
) -> None:
    """Close the earlier errors of the records whose keys have just been processed or have just failed."""
    if not (found := db.fetch_by_index(_EARLIER_FAILURES, kind=kind.name, ids=db.id_array(ids))):
        return
    pairs = {(earlier, own) for _, earlier, own, _, _ in found}
    selections = Selection.objects.in_bulk({selection for pair in pairs for selection in pair})
    alike = {(earlier, own) for earlier, own in pairs if same_work(selections[earlier], selections[own])}
    blocks = set(db.with_ids(kind.rows, sorted(failed)).filter(size__gt=1).values_list("pk", flat=True))
    has_failed: dict[int, bool] = {}
    for earlier_key, earlier, own, row_id, id_in_block in found:
        if (earlier, own) not in alike:
            continue
        reason = failed[row_id][0] if row_id in failed else None
        if isinstance(reason, SomeFailed):
            has_failed[earlier_key] = id_in_block in reason.verdicts
        # A block that failed as a whole is tried again key by key, so nothing is known of its records yet.
        elif row_id not in blocks or isinstance(reason, GaveUp):
            has_failed[earlier_key] = reason is not None
    with project_language():
        # Translators: This names the run that closed an error, as in "Processed by run 7".
        by = gettext("run {run}").format(run=run_id)
    db.fetch_by_index(
        _CLOSE,
        kind=kind.name,
        keys=db.id_array(has_failed),
        failed_again=db.id_array(key for key, again in has_failed.items() if again),
        failed_again_text=FAILED_AGAIN,
        processed_text=PROCESSED_LATER,
        by=by,
    )
