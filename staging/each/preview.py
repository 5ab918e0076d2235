"""The text in a `batch_each` dialog: how many records match, and what a dry run of the first few finds."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.utils import timezone
from django.utils.translation import ngettext

from batchjobs.extension import PlannedTask, RunHeader
from batchjobs.kit import business_days
from batchjobs.kit.actors import Actor
from batchjobs.kit.text import number
from staging.each import keys, records
from staging.each.kind import RecordKind
from staging.kinds import Rows
from staging.models import Selection
from staging.posting.trial import PAGE_SECONDS, dry_run

MOST_TRIED, MOST_CAUSES = 100, 10


class _DryContext:
    """Stands in for a TaskContext during a dry run, and stores nothing."""

    attempt, job_id, run_id, state, cancel_requested = 1, 0, 0, None, False

    def __init__(self, by: Actor) -> None:
        self.scope = min(by.companies) if by.companies and len(by.companies) == 1 else None
        self.run_by, self.key, self.scheduled_for = by.user, str(uuid4()), timezone.localtime()
        self.business_date = business_days.today()
        self.run_params: dict[str, Any] = {}
        self.header = RunHeader(PlannedTask(task="", caption="Dry run"))

    def log(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing, because a dry run has no log."""

    def results(self) -> list[Any]:
        return []

    progress = count = attach = log
    tentatively = staticmethod(nullcontext)


def describe(kind: RecordKind, stored: Mapping[str, Any], tries: bool, by: Actor) -> list[str]:
    selected = kind.select(stored, by.companies)[1]
    records.refuse_unlockable(selected.model)
    count = records.count(selected)
    said = [ngettext("{count} record matches now.", "{count} records match now.", count).format(count=number(count))]
    return [*said, *try_first(kind, stored, selected, by)] if tries and count else said


@transaction.atomic
def try_first(kind: RecordKind, stored: Mapping[str, Any], selected: Rows, by: Actor) -> list[str]:
    first = selected.filter(pk__in=[key["pk"] for key in records.keys_in_order(selected)[:MOST_TRIED]])
    selection = Selection.objects.create(model=selected.model._meta.label, params=stored)
    keys.copy(kind, selection, first, 0, None)
    rows = kind.rows.filter(pk__range=(selection.first_id, selection.last_id), selection_id=selection.pk)
    with kind.worked_by(_DryContext(by)):
        tried, failures = dry_run(kind, rows, PAGE_SECONDS)
    record_keys = dict(rows.values_list("pk", "key"))
    names = records.names_of(selected.model, [record_keys[pk] for pk in failures])
    reasons = [f"{names[record_keys[pk]]}: {error}" for pk, errors in failures.items() for error in errors]
    transaction.set_rollback(True)
    summary = ngettext(
        # Translators: Both numbers count records. The plural goes by {count}.
        "A dry run of the first {tried}: {count} would fail. Nothing was changed.",
        "A dry run of the first {tried}: {count} would fail. Nothing was changed.",
        len(failures),
    ).format(tried=number(tried), count=number(len(failures)))
    return [summary, *reasons[:MOST_CAUSES]]
