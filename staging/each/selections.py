"""Creating a Selection, and starting a job for the records that a user chose in a list."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.api import BatchHeader
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import project_language
from batchjobs.models import BatchJob, companies_of_job
from staging.each import keys, records
from staging.each.kind import RecordKind
from staging.kinds import Rows
from staging.models import Selection


def new_selection(
    kind: RecordKind, stored: Mapping[str, Any], selected: Rows, job: BatchJob, **fields: Any
) -> Selection:
    records.refuse_unlockable(selected.model)
    # The lock keeps the ids of another selection of this kind out of this selection's range.
    kind.lock_for_bulk_change()
    companies = job.companies or ([scopes.UNKNOWN] if kind.scope_field else companies_of_job(job))
    return Selection.objects.create(model=selected.model._meta.label, params=stored, companies=companies, **fields)


@db.bulk_operation
def start_for(
    kind: RecordKind, stored: Mapping[str, Any], chosen: Rows, *, by: Actor, company: str = ""
) -> list[tuple[BatchJob, int]]:
    """Start jobs for these records alone, and return each with its number of records.

    Each company's records get a job of their own, so that `ctx.scope` names it. If the records have no company, a user
    who has several says in `company` which of them the job is for.

    The user needs no permission on jobs, since the model's admin offers this.
    """
    if permission := kind.task.permission_for(stored):
        by.require(permission)
    started = []
    with project_language():
        caption = kind.label
    for companies, theirs in _by_company(kind, chosen, by, company):
        header = BatchHeader(caption, run_by=by.user, owner=by.user)
        header.companies = companies
        header.add_task(kind.coordinator, params={"kind": kind.name}, caption=caption)
        job = header.save(by=by)
        started.append((job, keys.copy(kind, new_selection(kind, stored, theirs, job), theirs, job.pk, None).records))
    return started


def _by_company(kind: RecordKind, chosen: Rows, by: Actor, company: str) -> list[tuple[list[str], Rows]]:
    if kind.scope_field:
        found = set(chosen.order_by().values_list(kind.scope_field, flat=True).distinct())
        return [
            ([scopes.UNKNOWN if one is None else str(one)], chosen.filter(**{kind.scope_field: one}))
            for one in sorted(found, key=str)
        ]
    if by.companies is None:
        return [([], chosen)]
    if len(own := [one for one in by.companies if company in ("", one)]) != 1:
        raise ValidationError(_("This task may work on any company's data, so its job must belong to one of yours."))
    return [(own, chosen)]
