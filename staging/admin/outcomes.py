"""Showing how a posting job ended, on the page where it was started."""

from django.template.loader import render_to_string
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.extension import why_job_waits
from batchjobs.kit.html import link
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import number
from batchjobs.models import FINISHED, BatchJob
from staging.admin.access import kind_url
from staging.each.kind import SKIPPED
from staging.kinds import RegisteredKind, record_kinds
from staging.models import PENDING, Approval, RowStatus
from staging.posting.counts import IN_ERROR, POSTED


def job_outcome(kind: RegisteredKind, job: BatchJob | None, chosen: int = 0) -> str:
    """Render the job's outcome as HTML that updates itself until the job is over.

    `chosen` is how many rows were marked for the job, if any were.
    """
    if job is None:
        return ""
    is_over = job.status in FINISHED
    words = _what_became_of_rows(kind, job, chosen) if is_over else why_job_waits(job)
    if kind.name in record_kinds:
        url = admin_url("staging_errorentry_retry_outcome", job.pk)
    else:
        url = kind_url(kind, "outcome", job.pk, chosen)
    context = {"job": job, "words": words, "url": "" if is_over else url}
    return render_to_string("staging/outcome.html", context)


def approval_outcome(approval: Approval) -> str:
    # Translators: "It" is a proposed correction.
    return link(_("It waits for a second person's approval."), "staging_approval_change", approval.pk)


def _what_became_of_rows(kind: RegisteredKind, job: BatchJob, chosen: int) -> str:
    counts = job.last_run.counts if job.last_run else {}
    posted, failed, waiting = counts.get(kind.posted_as, 0), counts.get(IN_ERROR, 0), 0
    # The chosen rows may have been posted outside the job, so count the rows themselves.
    if chosen and kind.posts_on_arrival:
        unposted = kind.rows.filter(chosen_for_job=job.pk).exclude(status=RowStatus.PROCESSED)
        failed, waiting = unposted.filter(status=RowStatus.ERROR).count(), unposted.filter(status__in=PENDING).count()
        posted = max(chosen - unposted.count(), 0)
    failure = job.last_run and job.last_run.failures().first()
    if kind.posted_as == POSTED:
        parts = [(ngettext("{count} posted", "{count} posted", posted), posted)]
    else:
        parts = [(ngettext("{count} processed", "{count} processed", posted), posted)]
    parts.append((ngettext("{count} in Error", "{count} in Error", failed), failed))
    if waiting:
        parts.append((ngettext("{count} waiting", "{count} waiting", waiting), waiting))
    if skipped := counts.get(SKIPPED):
        said = ngettext(
            "{count} skipped because the task no longer selects them",
            "{count} skipped because the task no longer selects them",
            skipped,
        )
        parts.append((said, skipped))
    words = ", ".join(part.format(count=number(count)) for part, count in parts)
    return f"{words}. {failure.reason if failure else ''}".strip()
