"""Staging's part of the page that shows what takes the space."""

from collections.abc import Iterator

from django.utils.translation import gettext as _

from batchjobs.extension import Store
from staging import models
from staging.kinds import RegisteredDocumentKind, kinds


def stores() -> Iterator[Store]:
    yield Store(
        _("Original files"),
        [models.FilePart],
        _("A retention drops them by age, for each kind."),
        "source_import__created_at",
        lambda before: models.FilePart.objects.filter(source_import__created_at__lt=before),
        "staging.retention",
    )
    of_files = [models.SourceFile, models.SourceLine, models.InboxFile, models.Approval]
    yield Store(
        _("Imports and approvals"), [models.Import, *of_files], _("They stay, so no file is taken twice."), "created_at"
    )
    yield Store(_("The error log"), [models.ErrorEntry], _("It is evidence, and stays."), "at")
    yield Store(_("Keys and results of sent rows"), [models.Receipt, models.RowResult], _("They stay with their rows."))
    yield Store(
        _("Keys of records"), [models.RecordKey, models.Selection], _("They go with their runs, unless in Error.")
    )
    at_work = [models.ChunkInFlight, models.LaneHint, models.RowWait, models.ErrorNotice]
    # Translators: These are the tables in which the posting of rows keeps track of its work.
    yield Store(
        _("Posting's notes"), [*at_work, models.Subscription, models.ImportProfile], _("Only what is in use stays.")
    )
    for kind in kinds.values():
        lines = [kind.line_model] if isinstance(kind, RegisteredDocumentKind) else []
        yield Store(kind.label, [kind.model, *lines], _("Rows stay, so that totals add up."), "received_at")
