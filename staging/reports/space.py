"""Staging's part of the page that shows what takes the space."""

from collections.abc import Iterator

from batchjobs.extension import Store
from staging import models
from staging.kinds import RegisteredDocumentKind, kinds


def stores() -> Iterator[Store]:
    yield Store(
        "Original files",
        [models.FilePart],
        "A retention drops them by age, for each kind.",
        "source_import__created_at",
        lambda before: models.FilePart.objects.filter(source_import__created_at__lt=before),
        "staging.retention",
    )
    of_files = [models.SourceFile, models.SourceLine, models.InboxFile, models.Approval]
    yield Store(
        "Imports and approvals", [models.Import, *of_files], "They stay, so no file is taken twice.", "created_at"
    )
    yield Store("The error log", [models.ErrorEntry], "It is evidence, and stays.", "at")
    yield Store("Keys and results of sent rows", [models.Receipt, models.RowResult], "They stay with their rows.")
    yield Store("Keys of records", [models.RecordKey, models.Selection], "They go with their runs, unless in Error.")
    at_work = [models.ChunkInFlight, models.LaneHint, models.RowWait, models.ErrorNotice]
    yield Store("Posting's notes", [*at_work, models.Subscription, models.ImportProfile], "Only what is in use stays.")
    for kind in kinds.values():
        lines = [kind.line_model] if isinstance(kind, RegisteredDocumentKind) else []
        yield Store(kind.label, [kind.model, *lines], "Rows stay, so that totals add up.", "received_at")
