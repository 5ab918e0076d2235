from collections.abc import Mapping
from typing import Any

from batchjobs.api import BatchHeader
from batchjobs.kit import db
from batchjobs.kit.actors import name_of, require, user_of
from batchjobs.models import BatchJob
from staging.each import keys, records
from staging.each.kind import RecordKind
from staging.kinds import Rows
from staging.models import Selection


def new_selection(kind: RecordKind, stored: Mapping[str, Any], selected: Rows, **fields: Any) -> Selection:
    records.refuse_unlockable(selected.model)
    kind.take_turns()  # so that no other selection of the kind has keys among its own
    return Selection.objects.create(model=selected.model._meta.label, params=stored, **fields)


@db.bulk_operation
def start_for(kind: RecordKind, stored: Mapping[str, Any], chosen: Rows, *, by: object = None) -> BatchJob:
    """A job for these records alone. It takes no right to jobs: the model's admin has offered it."""
    if permission := kind.task.permission_for(stored):
        require(by, permission)
    header = BatchHeader(kind.label, run_by=user_of(by), owner=user_of(by))
    header.add_task(kind.coordinator, params={"kind": kind.name}, caption=kind.label)
    job = header.save(by=name_of(by))
    keys.copy(kind, new_selection(kind, stored, chosen), chosen, job.pk, None)
    return job
