"""Re-posting and discarding: moving rows out of Error, with an entry in each one's history."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef

from batchjobs.kit import db
from batchjobs.kit.actors import name_of
from batchjobs.kit.effects import Effect
from batchjobs.kit.text import storable
from staging.errors import errorlog
from staging.kinds import RegisteredKind, Rows
from staging.mending.corrections import set_field
from staging.models import Import, RowStatus
from staging.posting.start import choose, start_posting

# The row's status is tested in the update's own WHERE: in the selection alone it would not be checked again.
_MOVE = """
WITH moved AS (
    UPDATE {table} SET status = {target} WHERE status = ANY({sources}) AND id IN ({selection}) RETURNING id
), resolved AS (
    UPDATE staging_errorentry SET resolution = {action}, resolved_at = statement_timestamp(), resolved_by = {by}
    WHERE kind = {kind} AND resolved_at IS NULL AND row_id IN (SELECT id FROM moved)
)
INSERT INTO staging_rowevent (kind, row_id, action, actor, reason, job_id)
SELECT {kind}, id, {action}, {by}, {reason}, {job} FROM moved
"""


class Move(NamedTuple):
    action: str  # as the history has it
    sources: list[str]
    target: str


REPOST = Move("re-posted", [RowStatus.ERROR], RowStatus.TO_BE_PROCESSED)
DISCARD = Move("discarded", [RowStatus.ERROR, RowStatus.TO_BE_PROCESSED], RowStatus.DISCARDED)


@db.operation
def repost(
    kind: RegisteredKind,
    rows: Rows,
    *,
    by: object = None,
    changes: Mapping[str, Any] | None = None,
    reason: str = "",
    always_start: bool = False,
    threads: int = 4,
) -> Effect:
    """Post the chosen rows that are in Error again, and no others, after any changes to their fields."""
    kind.take_turns()
    selected, job = rows.count(), start_posting(kind, by=by, caption=f"Re-post {kind}", chosen=True, threads=threads)
    in_error = choose(kind, rows, RowStatus.ERROR, job)
    # From here on they go by the job's mark, since a change may take them out of the filter that chose them.
    chosen = kind.rows.filter(chosen_for_job=job.pk, status=RowStatus.ERROR)
    for name, value in (changes or {}).items():
        set_field(kind, chosen, name, value, by, reason)
    sources = list(Import.objects.filter(pk__in=chosen.values("source_import_id"))) if kind.defines("screen") else []
    uncorrected = Exists(errorlog.open_entries(kind).exclude(wrong_field="").filter(row_id=OuterRef("pk")))
    done = moved = _move(kind, chosen.filter(~uncorrected), REPOST, by, job=job.pk)
    if sum(errorlog.screen(kind, kind.rows_of(source)) for source in sources):
        done = kind.rows.filter(chosen_for_job=job.pk, status=RowStatus.TO_BE_PROCESSED).count()
    left = {
        "not in Error": selected - in_error,
        "with a value that must be corrected first": in_error - moved,
        "still at odds with other lines of the file": moved - done,
    }
    if moved or always_start:
        return Effect("row", done, left, started=job)
    job.delete()
    return Effect("row", 0, left)


@db.operation
def discard(kind: RegisteredKind, rows: Rows, reason: str, *, by: object = None) -> Effect:
    kind.require(by, "change")
    if not reason.strip():
        raise ValidationError("Give a reason for discarding.")
    kind.take_turns()
    selected = rows.count()
    done = _move(kind, rows, DISCARD, by, reason)
    kind.wake_lanes()
    return Effect("row", done, {"being posted, posted or discarded already": selected - done})


def _move(kind: RegisteredKind, rows: Rows, move: Move, by: object, reason: str = "", job: int | None = None) -> int:
    history = {"kind": kind.name, "by": name_of(by), "reason": storable(reason), "job": job}
    return db.execute(_MOVE, table=kind.table, selection=rows.order_by().values("pk"), **move._asdict(), **history)
