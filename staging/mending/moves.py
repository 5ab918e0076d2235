"""Re-posting, discarding and restoring: moving rows to another status, with an entry in each one's history."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.effects import ROWS, Effect
from batchjobs.kit.language import project_language
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import number
from staging import history
from staging.errors import errorlog
from staging.kinds import RegisteredKind, Rows
from staging.mending import proposals
from staging.mending.corrections import set_field
from staging.models import Import, ImportStatus, RowStatus
from staging.posting.start import choose, start_posting

# Gives the selected rows a new status, resolves their open errors, and returns the rows' ids.
# The old status is tested in the update's own WHERE, because only that is checked again after a wait for a row's lock.
_MOVE = """
WITH moved AS (
    UPDATE :table SET status = :target, run_id = NULL
    WHERE status || '' /* hide from index */ = ANY(:sources) AND id = ANY(ARRAY(:selection)) RETURNING id
), resolved AS (
    UPDATE staging_errorentry SET resolution = :action, resolved_at = :at, resolved_by = :by
    WHERE kind = :kind AND num_nulls(resolved_at) /* hide from index */ = 1
      AND row_id = ANY(ARRAY(SELECT id FROM moved))
)
SELECT ARRAY(SELECT id FROM moved ORDER BY id)
"""

# Restores discarded rows and returns their ids. The errors that the last discard resolved are copied as open errors,
# and a row with any goes back to Error. They are found by their time, which equals that of the discard in the history.
_RESTORE = """
WITH chosen AS (
    SELECT id, (
        SELECT max(at) FROM batchjobs_auditentry
        WHERE topic = 'row' AND row_id = r.id AND kind = :kind AND action = 'discarded') AS at
    FROM :table r
    WHERE status || '' /* hide from index */ = 'discarded' AND id = ANY(ARRAY(:selection)) FOR NO KEY UPDATE
), reasons AS (
    INSERT INTO staging_errorentry
        (kind, row_id, company, line_id, line, code, message, cause, english_cause, wrong_field, cell, traceback)
    SELECT kind, row_id, company, line_id, line, code, message, cause, english_cause, wrong_field, cell, traceback
    FROM chosen, LATERAL (
        SELECT * FROM staging_errorentry WHERE row_id = chosen.id AND kind = :kind AND resolved_at = chosen.at
        OFFSET 0 /* do not flatten */) e
    ORDER BY e.id RETURNING row_id
), moved AS (
    UPDATE :table SET status = CASE WHEN id IN (SELECT row_id FROM reasons) THEN 'error' ELSE 'to_be_processed' END
    WHERE status || '' /* hide from index */ = 'discarded' AND id = ANY(ARRAY(SELECT id FROM chosen)) RETURNING id
)
SELECT ARRAY(SELECT id FROM moved ORDER BY id)
"""


class Move(NamedTuple):
    # The action's name in the row's history.
    action: str
    sources: list[str]
    target: str


REPOST = Move("re-posted", [RowStatus.ERROR], RowStatus.TO_BE_PROCESSED)
DISCARD = Move("discarded", [RowStatus.ERROR, RowStatus.TO_BE_PROCESSED], RowStatus.DISCARDED)
_NEEDS_CORRECTION = gettext_lazy("with a value that must be corrected first")


def ready_to_repost(kind: RegisteredKind, rows: Rows, changed: Iterable[str]) -> Rows:
    """Leave out the rows that have an unreadable value in any field other than those about to be changed."""
    unread = errorlog.open_entries(kind).exclude(wrong_field__in=["", *changed])
    return rows.exclude(db.among("pk", unread.values("row_id")))


@db.bulk_operation
def repost(
    kind: RegisteredKind,
    rows: Rows,
    *,
    by: Actor,
    changes: Mapping[str, Any] | None = None,
    reason: str = "",
    always_start: bool = False,
    threads: int = 4,
) -> Effect:
    """Post the chosen rows that are in Error again, and no others, after any changes to their fields."""
    kind.require(by, "change")
    kind.lock_for_bulk_change()
    rows = within_reach(rows, by)
    if changes and kind.needs_approval:
        ready = ready_to_repost(kind, rows, changes)
        effect = proposals.of_many_rows(kind, ready, changes, by=by, reason=reason, then_post=True)
        return effect._replace(left={**effect.left, str(_NEEDS_CORRECTION): rows.count() - ready.count()})
    selected, proposed = rows.count(), 0
    if waiting := proposals.waiting_ids(kind):
        rows = rows.exclude(db.among("pk", db.with_ids(kind.rows, sorted(waiting)).values("pk")))
        proposed = selected - rows.count()
    keeping_their_company = None if kind.scope_field in (changes or ()) else rows
    with project_language():
        # Translators: This is a job's caption. The kind is a plural such as "vendor invoices", and may follow a colon.
        caption = _("Re-post {kind}").format(kind=kind.plural)
    job = start_posting(kind, keeping_their_company, by=by, caption=caption, chosen=True, threads=threads)
    in_error = choose(kind, rows, RowStatus.ERROR, job)
    # From here on the rows are found by `chosen_for_job`, because a change may take them out of the caller's filter.
    chosen = kind.rows.filter(chosen_for_job=job.pk, status=RowStatus.ERROR)
    # A row that could not be re-posted even with these changes is left unchanged.
    chosen = ready_to_repost(kind, chosen, changes or ())
    for name, value in (changes or {}).items():
        set_field(kind, chosen, name, value, by, reason)
    sources = _imports_to_screen(kind, chosen)
    done = moved = _move(kind, chosen, REPOST, by, job=job.pk)
    if sum(errorlog.screen(kind, kind.rows_of(source)) for source in sources):
        done = kind.rows.filter(chosen_for_job=job.pk, status=RowStatus.TO_BE_PROCESSED).count()
    left = {
        _("not in Error"): selected - proposed - in_error,
        str(_NEEDS_CORRECTION): in_error - moved,
        _("with a correction that waits for approval"): proposed,
    }
    remark = _back_in_error(moved - done, are_changed=bool(changes)) if moved > done else ""
    if moved or always_start:
        return Effect(ROWS, done, left, started=job, remark=remark)
    transaction.set_rollback(True)
    return Effect(ROWS, 0, left)


@db.bulk_operation
def discard(kind: RegisteredKind, rows: Rows, reason: str, *, by: Actor) -> Effect:
    kind.require(by, "change")
    if not reason.strip():
        raise ValidationError(_("Give a reason for discarding."))
    kind.lock_for_bulk_change()
    selected = (rows := within_reach(rows, by)).count()
    done = _move(kind, rows, DISCARD, by, reason)
    proposals.catch_up(kind)
    kind.wake_lanes()
    return Effect(ROWS, done, {_("being posted, posted or discarded already"): selected - done})


@db.bulk_operation
def restore(kind: RegisteredKind, rows: Rows, reason: str = "", *, by: Actor) -> Effect:
    """Put discarded rows back as they were: in Error with their reasons, or To be processed."""
    kind.require(by, "change")
    kind.lock_for_bulk_change()
    rows = within_reach(rows, by)
    selected, discarded = rows.count(), rows.filter(status=RowStatus.DISCARDED)
    void = Import.objects.filter(Q(status=ImportStatus.WITHDRAWN) | Q(reversed=True), pk=OuterRef("source_import_id"))
    wanted, whole = discarded.count(), history.not_erased(kind, discarded)
    erased, restorable = wanted - len(whole), db.with_ids(kind.rows, whole).filter(~Exists(void))
    sources = _imports_to_screen(kind, restorable)
    [(ids,)] = db.fetch(_RESTORE, table=kind.table, selection=restorable.order_by().values("pk"), kind=kind.name)
    history.of_rows(kind, ids, "restored", by=by, reason=reason)
    done = len(ids)
    for source in sources:
        errorlog.screen(kind, kind.rows_of(source))
    kind.wake_lanes()
    left = {
        _("not discarded"): selected - wanted,
        _("erased"): erased,
        _("of an import that was withdrawn or reversed"): wanted - erased - done,
    }
    return Effect(ROWS, done, left)


def _back_in_error(count: int, *, are_changed: bool) -> str:
    if are_changed:
        said = ngettext(
            "Changed, and back in Error: {count} row at odds with other lines of the file.",
            "Changed, and back in Error: {count} rows at odds with other lines of the file.",
            count,
        )
    else:
        said = ngettext(
            "Back in Error: {count} row at odds with other lines of the file.",
            "Back in Error: {count} rows at odds with other lines of the file.",
            count,
        )
    return said.format(count=number(count))


def _imports_to_screen(kind: RegisteredKind, rows: Rows) -> list[Import]:
    sources = Import.objects.filter(db.among("pk", rows.values("source_import_id").distinct()))
    return list(sources) if kind.defines("screen") else []


def _move(kind: RegisteredKind, rows: Rows, move: Move, by: Actor, reason: str = "", job: int | None = None) -> int:
    now, selection = db.now(), rows.order_by().values("pk")
    [(ids,)] = db.fetch(
        _MOVE, table=kind.table, selection=selection, kind=kind.name, by=by.name, at=now, **move._asdict()
    )
    history.of_rows(kind, ids, move.action, by=by, reason=reason, job_id=job, at=now)
    return len(ids)
