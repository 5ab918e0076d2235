"""The task that erases by age. Each step is a short transaction, so posting goes on beside it."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Max
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.api import Canceled, batch_task
from batchjobs.extension import RunningTask, companies_to_work_on
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import number
from batchjobs.models import People, Run
from staging import approvals, history
from staging.erasing import erasure, files
from staging.kinds import RegisteredKind, Rows, kinds
from staging.models import ImportStatus, RowStatus

ROWS_IN_A_STEP, IDS_IN_A_SEARCH = 500, 20_000
_FINISHED = (RowStatus.PROCESSED, RowStatus.DISCARDED)
# This marks the docstring of `retention`, which the list of tasks shows.
_SUMMARY = gettext_lazy(
    "Erases the personal values of finished rows, and drops the originals of finished imports, by their age."
)


class RetentionForm(forms.Form):
    kind = forms.ChoiceField(
        label=gettext_lazy("Rows"), choices=lambda: [(kind.name, kind.label) for kind in kinds.values()]
    )
    erase_after_days = forms.IntegerField(
        label=gettext_lazy("Erase after days"),
        min_value=0,
        max_value=36_500,
        required=False,
        help_text=gettext_lazy("For personal values. Their originals go with them."),
    )
    # Translators: This is the number of days after which the original files of imports are dropped.
    originals_after_days = forms.IntegerField(
        label=gettext_lazy("Originals after days"), min_value=0, max_value=36_500, required=False
    )

    def clean(self) -> None:
        given = self.cleaned_data
        if not self.errors and given["erase_after_days"] is None and given["originals_after_days"] is None:
            raise ValidationError(_("Give at least one of the two numbers of days."))
        if not self.errors and given["erase_after_days"] is not None:
            erasure.require_personal_fields(kinds[given["kind"]])


@batch_task(
    name="staging.retention",
    caption=gettext_lazy("Erase old personal data and originals"),
    form=RetentionForm,
    atomic=False,
    permission=erasure.PERMISSION,
)
def retention(ctx: RunningTask, kind: str, erase_after_days: int | None, originals_after_days: int | None) -> None:
    """Erases the personal values of finished rows, and drops the originals of finished imports, by their age."""
    of_kind = kinds[kind]
    companies = companies_to_work_on(ctx) if of_kind.scope_field else None
    by = Actor.program(People(Run.objects.get(pk=ctx.run_id)).actor().name, companies=companies)
    if erase_after_days is not None:
        _erase_old_rows(ctx, of_kind, erase_after_days, by)
    if originals_after_days is not None:
        _drop_old_originals(ctx, of_kind, originals_after_days, by)


def _erase_old_rows(ctx: RunningTask, kind: RegisteredKind, days: int, by: Actor) -> None:
    finished = within_reach(kind.rows, by).filter(status__in=_FINISHED)
    old = finished.alias(since=Coalesce("processed_at", "received_at")).filter(since__lt=_ago(days))
    for ids in _in_steps(kind, old, ctx.state or 0):
        _heed_cancel(ctx)
        if ids:
            with ctx.checkpoint(ids[-1]):
                kind.lock_for_bulk_change()
                # A row may have been restored since it was found.
                ids = history.not_erased(kind, db.with_ids(old, ids))
                done = erasure.erase_rows(kind, ids, _reason(days), by=by, everywhere=False)
                ctx.count("rows erased", done.rows)
                ctx.count("originals dropped", done.originals)
            for remark in done.remarks:
                ctx.log(str(remark))
            ctx.give_way()


def _in_steps(kind: RegisteredKind, old: Rows, after: int) -> Iterator[list[int]]:
    """Yield the ids to erase. A range with none yields an empty list, so that a cancel is still noticed."""
    for start in range(after, kind.rows.aggregate(last=Max("pk", default=0))["last"], IDS_IN_A_SEARCH):
        ids = history.not_erased(kind, old.filter(pk__gt=start, pk__lte=start + IDS_IN_A_SEARCH))
        yield from (ids[first : first + ROWS_IN_A_STEP] for first in range(0, len(ids) or 1, ROWS_IN_A_STEP))


def _drop_old_originals(ctx: RunningTask, kind: RegisteredKind, days: int, by: Actor) -> None:
    old = within_reach(files.with_originals(), by).filter(kind=kind.name, created_at__lt=_ago(days))
    at_rest = old.exclude(status=ImportStatus.STAGING).exclude(approvals__in=approvals.waiting())
    for source in at_rest.only("first_row_id", "last_row_id").order_by("pk"):
        _heed_cancel(ctx)
        # Whoever mends a row may need to look at its file.
        if not kind.rows_of(source).exclude(status__in=_FINISHED).exists():
            with ctx.checkpoint(ctx.state):
                ctx.count("originals dropped", files.drop_original(source.pk, _reason(days), by=by))
                for name in files.delete_from_inboxes([source.pk], None):
                    ctx.log(_("This could not be deleted: {file}.").format(file=name))


def _reason(days: int) -> str:
    return ngettext("Retention of {count} day.", "Retention of {count} days.", days).format(count=number(days))


def _ago(days: int) -> datetime:
    return timezone.now() - timedelta(days=days)


def _heed_cancel(ctx: RunningTask) -> None:
    if ctx.cancel_requested:
        raise Canceled
