"""Staging's guarantees, checked against the database."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from batchjobs.models import ACTIVE, Run
from staging.errors import errorlog
from staging.kinds import RegisteredDocumentKind, RegisteredKind, kinds, record_kinds
from staging.models import Import, ImportStatus, Receipt, RowStatus
from staging.reports.totals import reconcile


def checks() -> Iterator[tuple[str, Iterable[object]]]:
    for kind in record_kinds.values():
        yield from ((f"{kind}: {fault}", found) for fault, found in _rows(kind))
    for kind in kinds.values():
        for fault, found in (*_rows(kind), *kind.code.verify()):
            yield f"{kind}: {fault}", found
        staged = Import.objects.filter(kind=kind.name, status__in=[ImportStatus.STAGED, ImportStatus.WITHDRAWN])
        unbalanced = (source.pk for source in staged.iterator() if not reconcile(kind, source).balances)
        yield f"{kind}: imports whose rows do not add up to what was received", unbalanced


def _rows(kind: RegisteredKind) -> Iterator[tuple[str, QuerySet[Any]]]:
    has_reason = Exists(errorlog.open_entries(kind).filter(row_id=OuterRef("pk")))
    yield "rows in Error without a reason", kind.rows.filter(~has_reason, status=RowStatus.ERROR)
    yield "rows with an open reason that are not in Error", kind.rows.filter(has_reason).exclude(status=RowStatus.ERROR)
    has_run = Exists(Run.objects.filter(pk=OuterRef("run_id"), status__in=ACTIVE))
    yield "rows In processing with no active run", kind.rows.filter(~has_run, status=RowStatus.IN_PROCESSING)
    yield "Processed rows without a time", kind.rows.filter(status=RowStatus.PROCESSED, processed_at=None)
    yield "rows with an unknown status", kind.rows.exclude(status__in=RowStatus.values)
    if isinstance(kind, RegisteredDocumentKind):
        yield "documents with no lines", kind.rows.filter(~Exists(kind.lines_of(OuterRef("pk"))))
    has_row = Exists(kind.rows.filter(pk=OuterRef("row_id")))
    yield "receipts of clients whose row is gone", Receipt.objects.filter(~has_row, kind=kind.name)
