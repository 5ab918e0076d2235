"""Starting a posting job."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.api import BatchHeader
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.effects import ROWS, Effect
from batchjobs.kit.language import Words, project_language
from batchjobs.models import BatchJob
from staging.kinds import RegisteredKind, Rows
from staging.models import RowStatus
from staging.posting.coordinator import caption_of_posting


def start_posting(
    kind: RegisteredKind, rows: Rows | None = None, *, by: Actor, caption: Words = "", **params: Any
) -> BatchJob:
    """Save a posting job that belongs to the companies of `rows`. `params` are the fields of the coordinator's form."""
    kind.require(by, "change")
    with project_language():
        caption = str(caption) or caption_of_posting(kind)
    header = BatchHeader(caption, group=kind.code.group, run_by=by.user)
    header.companies = _companies_for(kind, rows, by)
    header.add_task(kind.coordinator, params={"kind": kind.name, **params}, caption=gettext_lazy("Coordinator"))
    return header.save(by=by)


@db.bulk_operation
def post_chosen(kind: RegisteredKind, rows: Rows, *, by: Actor) -> Effect:
    """Post the chosen rows that are To be processed, and no others."""
    kind.lock_for_bulk_change()
    rows = scopes.within_reach(rows, by)
    with project_language():
        # Translators: This is a job's caption. The kind is a plural such as "vendor invoices", and may follow a colon.
        caption = _("Post chosen {kind}").format(kind=kind.plural)
    selected, job = rows.count(), start_posting(kind, rows, by=by, caption=caption, chosen=True)
    done = choose(kind, rows, RowStatus.TO_BE_PROCESSED, job)
    transaction.set_rollback(not done)
    return Effect(ROWS, done, {_("not To be processed"): selected - done}, started=job if done else None)


def _companies_for(kind: RegisteredKind, rows: Rows | None, by: Actor) -> list[str]:
    if rows is not None and (found := kind.companies_of(scopes.within_reach(rows, by))):
        return found
    if not kind.scope_field or (own := by.companies) is None:
        return []
    # A job with no companies would take the rows of all companies.
    if not own:
        # Translators: The kind is a plural such as "vendor invoices". It may come first, before a colon.
        raise ValidationError(_("You have no company, and {kind} belong to companies.").format(kind=kind.plural))
    return sorted(own)


def choose(kind: RegisteredKind, rows: Rows, status: str, job: BatchJob) -> int:
    """Mark those of the rows that have this status, for a job that posts only what was chosen for it."""
    return kind.rows.filter(db.among("pk", rows.values("pk")), status=status).update(chosen_for_job=job.pk)
