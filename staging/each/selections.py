"""Creating a Selection, and starting a job for the records that a user chose in a list."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError

from batchjobs.api import BatchHeader
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import name_of, require, user_of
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
def start_for(kind: RecordKind, stored: Mapping[str, Any], chosen: Rows, *, by: object = None) -> BatchJob:
    """Start a job for these records alone.

    The user needs no permission on jobs, since the model's admin offers this.
    """
    if permission := kind.task.permission_for(stored):
        require(by, permission)
    header = BatchHeader(kind.label, run_by=user_of(by), owner=user_of(by))
    if (own := scopes.companies_of(by)) is not None and not own:
        raise ValidationError("You have no company for its job to belong to.")
    header.companies = sorted(own or ([scopes.UNKNOWN] if kind.scope_field else []))
    header.add_task(kind.coordinator, params={"kind": kind.name}, caption=kind.label)
    job = header.save(by=name_of(by))
    keys.copy(kind, new_selection(kind, stored, chosen, job), chosen, job.pk, None)
    return job
