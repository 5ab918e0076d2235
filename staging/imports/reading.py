"""One reading of an import's file, and what the import keeps of it."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from batchjobs.kit import watched
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import project_language
from batchjobs.kit.text import storable
from staging import approvals
from staging.imports import files
from staging.imports.corrections import mend
from staging.imports.load import OnProgress
from staging.imports.options import ImportOptions
from staging.kinds import kind_named
from staging.mending import proposals
from staging.models import Import, ImportStatus, Reading
from staging.readers import Questions

MOST_REFUSAL_CHARACTERS = 20_000


@project_language()
def take_in(
    source: Import,
    path: Path,
    by: Actor,
    progress: OnProgress,
    deadline: float = math.inf,
    *,
    stage: bool,
    then_post: bool = False,
) -> Reading:
    """Read the file, and stage its rows or apply its corrections. Every file passes through here.

    A preview does the same work and then rolls it back. So does a file that still needs approval.
    """
    kind, options = kind_named(source.kind), ImportOptions.from_json(source.options)
    with transaction.atomic():
        table = files.open_table(kind, source, path, options, deadline, by)
        _note_columns(source, table.first_values)
        # A preview acts as a program, so that a user may see corrections that they have no permission to make.
        if files.is_export(kind, table):
            reading = mend(kind, source, path, options, deadline, by=by if stage else by.as_program())
        else:
            with watched.acting_as(lambda: by):
                reading = files.stage(kind, source, table, options, progress, by)
        approval = approvals.being_read(source)
        is_approved = approval and approvals.has_shown(approval, reading)
        if stage and (is_approved or not (kind.needs_approval and reading.lines)):
            source.status, source.reading = ImportStatus.STAGED, asdict(reading)
            source.save()
            if approval:
                approvals.conclude(approval)
            if source.mends:
                proposals.catch_up(kind)
            return reading
        transaction.set_rollback(True)
    _leave_unconfirmed(source, reading=asdict(reading))
    if stage:
        approvals.lapse(
            source.approvals.all(), _("The file would no longer do what was shown, so it waits for approval again.")
        )
        approvals.ask_about_file(source, by=by, then_post=then_post)
    return reading


def record_refusal(source: Import, refusal: ValidationError) -> None:
    """Store why the file is refused, with any proposal that would settle it, and let its approval lapse."""
    questions = Questions.of(refusal)
    if questions.columns:
        _note_columns(source, questions.columns)
    proposal = asdict(questions.proposal) if questions.proposal else None
    _leave_unconfirmed(source, refusal=storable("\n".join(questions.asked), MOST_REFUSAL_CHARACTERS), proposal=proposal)
    approvals.lapse(
        source.approvals.all(),
        _("The file was refused when it was read again: {reason}").format(reason=source.refusal),
    )


def _leave_unconfirmed(source: Import, reading: Any = None, refusal: str = "", proposal: Any = None) -> None:
    columns = {"headers": source.headers, "first_values": source.first_values}
    if reading:
        columns["companies"] = source.companies
    Import.objects.filter(pk=source.pk).update(
        status=ImportStatus.UPLOADED, reading=reading, refusal=refusal, proposal=proposal, **columns
    )
    source.refresh_from_db()


def _note_columns(source: Import, first_values: dict[str, str]) -> None:
    source.headers = [storable(header) for header in first_values]
    source.first_values = [storable(value) for value in first_values.values()]
