"""The columns into which a row's values may have been copied, and the search through them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.contrib.admin.models import LogEntry
from django.db.models import Func, Model, Q, QuerySet, TextField, Value

from batchjobs import models as batch
from batchjobs.kit.submissions import Submission
from staging import models
from staging.erasing.scrubber import Scrubber
from staging.history import APPROVAL

# Users' code chooses the keys in these JSON columns, so a key may be a value too.
_FREE_JSON = ("result", "value", "data", "params", "state", "counts")


class Links(NamedTuple):
    """The erased rows, and the imports and runs that have handled them."""

    kind: str
    rows: list[int]
    imports: list[int]
    runs: list[int]
    approvals: list[int]
    # Any message about the rows was made in this time.
    span: tuple[datetime, datetime]


class Place(NamedTuple):
    records: QuerySet[Any]
    columns: tuple[str, ...]
    # This selects the records that belong to the links. Where it is None, only a search of everything looks.
    linked: Q | None = None


def places(links: Links) -> list[Place]:
    of_rows, of_runs = Q(kind=links.kind, row_id__in=links.rows), Q(run_id__in=links.runs)
    of_imports = Q(source_import__in=links.imports)
    # One that still waits is about other rows by now, and must do what it shows.
    proposing = Q(pk__in=links.approvals) & ~Q(status=models.ApprovalStatus.WAITING)
    # In any language, the first number in the subject of an approval's entry is that approval's id.
    ids = "|".join(map(str, links.approvals))
    of_approvals = Q(topic=APPROVAL, subject__regex=rf"^[^0-9]*({ids})[^0-9]") if ids else Q(pk=None)
    # What work that is still to come has been given stays, or that work would go wrong without a word.
    over = batch.Run.objects.filter(status__in=batch.FINISHED)
    spent = batch.BatchJob.objects.filter(status__in=batch.FINISHED, on_request=False, recurrence=None)
    tasks = batch.TaskRun.objects
    return [
        Place(_all(models.ErrorEntry), ("message", "cause", "english_cause", "cell", "traceback")),
        Place(_all(models.RowResult), ("value",), of_rows),
        Place(_all(models.RowWait), ("cause",), of_rows),
        Place(_all(models.SourceLine), ("values",), of_rows),
        Place(_all(models.ChunkInFlight), ("stop_message",)),
        Place(
            _all(models.Import),
            ("options", "reading", "refusal", "proposal", "headers", "first_values", "note"),
            Q(pk__in=links.imports),
        ),
        Place(_all(models.SourceFile), ("name",), of_imports),
        Place(_all(models.InboxFile), ("refusal",), of_imports),
        Place(_all(models.Approval), ("title", "shown", "correction", "reason", "comment"), of_imports | proposing),
        Place(_all(batch.AuditEntry), ("subject", "detail"), Q(topic="row") & of_rows),
        # The rows' own changes are erased field by field. A check for duplicates may need what they say of the others.
        Place(_all(batch.AuditEntry), ("changes",)),
        Place(
            _all(batch.AuditEntry).filter(~Q(topic__in=["job", "row"])),
            ("subject", "detail"),
            of_rows | of_approvals | Q(import_id__in=links.imports),
        ),
        *(place._replace(linked=None) for place in messages(links)),
        Place(_all(batch.LogLine), ("text",), of_runs),
        Place(_all(batch.Attempt), ("message", "traceback"), Q(task__run__in=links.runs)),
        Place(tasks.all(), ("caption", "reason", "result"), of_runs),
        Place(tasks.filter(run__in=over), ("params", "state", "counts"), of_runs),
        Place(over, ("params", "counts")),
        Place(_all(batch.RunRequest).filter(is_pending=False), ("params",)),
        Place(_all(batch.TriggerMark).exclude(firings=[]), ("params", "values", "firings")),
        Place(_all(batch.RunFile), ("name",)),
        Place(_all(batch.SentFile).filter(state=batch.SentFile.State.DELIVERED), ("name", "place")),
        Place(spent, ("caption", "unique_key", "serial_key")),
        Place(_all(batch.BatchTask).filter(job__in=spent), ("caption", "params")),
        Place(_all(LogEntry), ("object_repr", "change_message")),
    ]


def messages(links: Links) -> list[Place]:
    """Nothing links these to rows but their time."""
    return [
        Place(_all(batch.Alert), ("subject", "message"), Q(raised_at__range=links.span)),
        Place(
            _all(batch.Delivery),
            ("text", "data", "answer"),
            Q(created_at__range=links.span) & ~Q(type__startswith="row."),
        ),
        Place(_all(Submission), ("said", "location"), Q(at__range=links.span)),
    ]


def holding(
    records: QuerySet[Any], columns: tuple[str, ...], scrubber: Scrubber
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Lock each record that holds a value, and yield its key with its changed columns."""
    records = _with_a_clue(records, columns, scrubber)
    found = [
        pk
        for pk, *values in records.order_by().values_list("pk", *columns).iterator()
        if _changes(columns, values, scrubber)
    ]
    for pk in sorted(found):
        # It is read again under its lock, since a worker or a user may have changed it meanwhile.
        locked = records.model._base_manager.filter(pk=pk).select_for_update(no_key=True)
        for values in locked.values_list(*columns):
            yield pk, _changes(columns, values, scrubber)


def texts_that_may_hold(records: QuerySet[Any], columns: Sequence[str], scrubber: Scrubber) -> Iterator[str]:
    for values in _with_a_clue(records, columns, scrubber).order_by().values_list(*columns).distinct().iterator():
        yield from map(str, filter(None, values))


def _with_a_clue(records: QuerySet[Any], columns: Sequence[str], scrubber: Scrubber) -> QuerySet[Any]:
    together = Func(Value(" "), *columns, function="concat_ws", output_field=TextField())
    return (
        records.alias(together=together).filter(together__iregex="|".join(scrubber.clues))
        if scrubber.clues
        else records
    )


def scrub(records: QuerySet[Any], columns: tuple[str, ...], scrubber: Scrubber) -> int:
    """Return the number of records that were changed."""
    model, changed = records.model, 0
    for pk, changes in holding(records, columns, scrubber) if scrubber else ():
        for column, value in changes.items():
            changes[column] = value[: model._meta.get_field(column).max_length] if isinstance(value, str) else value
        changed += model._base_manager.filter(pk=pk).update(**changes)
    return changed


def _changes(columns: tuple[str, ...], values: Any, scrubber: Scrubber) -> dict[str, Any]:
    old = dict(zip(columns, values, strict=True))
    new = {column: scrubber.scrubbed(value, keys_too=column in _FREE_JSON) for column, value in old.items()}
    return {column: value for column, value in new.items() if value != old[column]}


def _all(model: type[Model]) -> QuerySet[Any]:
    return model._base_manager.all()
