"""Taking a snapshot of a kind's rows for a run, and giving back the rows that the run did not post."""

from typing import Any, NamedTuple

from batchjobs.kit import db
from batchjobs.kit.scopes import Companies
from batchjobs.models import Run
from staging.kinds import RegisteredKind, Rows, every_kind
from staging.models import Import, RowStatus
from staging.posting.lanes import give_strays_lanes

WORKER_TASK = "staging.post_rows"
# Sets the matching rows In processing for one run, and returns the fields of a `Slice`. A null parameter is no filter.
# The status is tested in the update's own WHERE, which is checked again after a wait for a row's lock.
_SNAPSHOT = """
WITH taken AS (
    UPDATE :table SET status = 'in_processing', run_id = :run
    WHERE status = 'to_be_processed'
      AND (:import_id::bigint IS NULL OR (source_import_id = :import_id AND id BETWEEN :first_id AND :last_id))
      AND (:job::bigint IS NULL OR chosen_for_job = :job)
      AND (:up_to::bigint IS NULL OR id <= :up_to)
      AND (:companies::text[] IS NULL OR :company_column = ANY(:companies::text[]))
      AND (NOT :has_lanes OR lane_key <> '')
    RETURNING id)
SELECT count(*), min(id), max(id) FROM taken
"""


class Slice(NamedTuple):
    """A range of ids, with the number of a run's rows that lie in it."""

    rows: int
    first_id: int
    last_id: int


def rows_of_run(kind: RegisteredKind, run_id: int) -> Rows:
    return kind.rows.filter(status=RowStatus.IN_PROCESSING, run_id=run_id)


def snapshot(
    kind: RegisteredKind,
    run_id: int,
    *,
    source: Import | None,
    chosen_for_job: int | None,
    up_to: int | None,
    companies: Companies,
) -> Slice:
    """Take the rows that are To be processed: all, or those of one import, or those chosen for one job."""
    kind.lock_for_bulk_change()
    if kind.has_lanes:
        give_strays_lanes(kind)
    [taken] = db.fetch_by_index(
        _SNAPSHOT,
        table=kind.table,
        run=run_id,
        import_id=source and source.pk,
        first_id=source and source.first_row_id,
        last_id=source and source.last_row_id,
        job=chosen_for_job,
        up_to=up_to,
        companies=companies and sorted(companies),
        company_column=db.column(kind.model._meta.get_field(kind.scope_field)) if companies else None,
        has_lanes=kind.has_lanes,
    )
    return Slice(*taken)


def give_back(kind: RegisteredKind, rows: Rows) -> int:
    """Set the rows back to To be processed, so that a later run can take them. Return their number."""
    with db.indexes_preferred():
        returned = rows.update(status=RowStatus.TO_BE_PROCESSED, run_id=None)
    kind.wake_lanes()
    return returned


def on_run_finishing(run: Run, **kwargs: Any) -> None:
    """Give back the rows that the run still has, so that none stays In processing however the run ended."""
    for name in run.tasks.filter(name=WORKER_TASK).values_list("params__kind", flat=True).distinct():
        if kind := every_kind.get(name):
            give_back(kind, rows_of_run(kind, run.pk))
