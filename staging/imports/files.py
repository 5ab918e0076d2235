"""Staging a file: all of it, or nothing."""

from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import Any

from django.db import DataError, IntegrityError, transaction
from django.db.models import Min, Q
from django.db.models.functions import Abs
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.refusals import Refusal
from batchjobs.kit.scopes import is_within_reach
from batchjobs.kit.text import moment, number, storable
from staging import approvals
from staging.errors import errorlog
from staging.imports import companies
from staging.imports.documents import load_documents
from staging.imports.grouping import group_lines
from staging.imports.load import OnProgress, given_defaults, judged_records, load, watched
from staging.imports.options import ImportOptions
from staging.kinds import RegisteredDocumentKind, RegisteredKind, Rows, money
from staging.kinds.values import currency_of, for_reader, shown, tidy, tidy_in_line
from staging.mapping.reading import advice_on_vouchers, read_table
from staging.mending import export
from staging.models import Import, ImportStatus, Reading, RowStatus, SourceFile
from staging.readers import Questions, Table
from staging.readers.messages import on_line

MOST_LISTED = 1000
SAMPLE_ROWS = 10


def reading_of(table: Table) -> Reading:
    listed = [(line, str(reason), storable(text, 300)) for line, reason, text in table.skipped[:MOST_LISTED]]
    return Reading(
        mapping=table.mapping,
        recognised=str(table.options.export.name),
        lines=table.lines,
        skipped=len(table.skipped),
        skipped_lines=listed,
        warnings=list(map(storable, table.warnings)),
    )


def open_table(
    kind: RegisteredKind, source: Import, path: Path, options: ImportOptions, deadline: float, by: Actor
) -> Table:
    """Survey the file and return its table. If anything must be settled first, raise all the questions at once."""
    options.check(kind)
    asked = _ask_if_repeated(source, options, by)
    try:
        table = read_table(path, kind.file_columns, options.for_reader(kind, deadline, by), kind.readers)
    except Refusal as refusal:
        questions = Questions.of(refusal)
        raise Questions([*asked, *questions.asked], questions.proposal, questions.columns) from refusal
    if options.expect_lines is not None and options.expect_lines != table.lines:
        asked.append(
            ngettext(
                "The file has {count} data line, and {expected} were expected.",
                "The file has {count} data lines, and {expected} were expected.",
                table.lines,
            ).format(count=number(table.lines), expected=number(options.expect_lines))
        )
    if asked:
        raise Questions(asked, columns=table.first_values)
    return table


def is_export(kind: RegisteredKind, table: Table) -> bool:
    """Return whether the file is an export of staged rows, which mends those rows and adds none.

    An export that has lost its column of row ids is refused, because its lines would be posted beside the old rows.
    """
    headers = {"_".join(header.casefold().split()): header for header in table.first_values}
    if export.ROW_ID_COLUMN.name in headers:
        return True
    ours = [name for name in headers if name in export.OWN_COLUMNS and name not in kind.stored_columns]
    if len(ours) > 1 or any(name.startswith("staged_") for name in ours):
        raise Refusal(
            _(
                "This file has columns of an export ({columns}), but no column {column}. Its lines would be posted as "
                "new rows, beside those that they were exported from. Export the rows again, and keep that column."
            ).format(columns=", ".join(ours), column=export.ROW_ID_COLUMN.name)
        )
    return False


def _ask_if_repeated(source: Import, options: ImportOptions, by: Actor) -> list[str]:
    """Return a question if the same file has been staged before or waits for approval, unless --again was given."""
    db.lock("staging file", source.kind, source.sha256)
    is_taken = Q(status=ImportStatus.STAGED) | Q(pk__lt=source.pk, pk__in=approvals.waiting().values("source_import"))
    same = Import.objects.filter(is_taken, kind=source.kind, sha256=source.sha256)
    if options.again or not (earlier := same.exclude(pk=source.pk).order_by("id").first()):
        return []
    is_staged = earlier.status == ImportStatus.STAGED
    if not is_within_reach(earlier, by):
        said = (
            _("This file was imported before.")
            if is_staged
            else _("This file was imported before, and waits for approval.")
        )
    elif is_staged:
        said = _("This file was imported on {time} as {import_name}.").format(
            time=moment(earlier.created_at), import_name=earlier
        )
    else:
        said = _("This file was imported on {time} as {import_name}, and waits for approval.").format(
            time=moment(earlier.created_at), import_name=earlier
        )
    return [" ".join([said, _("To repeat it, use --again.")])]


def stage(
    kind: RegisteredKind, source: Import, table: Table, options: ImportOptions, progress: OnProgress, by: Actor
) -> Reading:
    """Stage the table's rows, and return what was read. The caller has saved the import and opened a transaction."""
    try:
        with transaction.atomic():
            records = watched(table, progress)
            if isinstance(kind, RegisteredDocumentKind):
                totals = load_documents(kind, table, records, source, options)
            else:
                totals = load(kind, judged_records(kind.fields, records, given_defaults(options.posting_date)), source)
            rows = kind.rows_of(source)
            if kind.scope_field:
                companies.note(source, rows.values_list(kind.scope_field).annotate(Min("source_line")), by)
            check_total(totals, options)
            new_names = kind.new_names(rows, set(options.flags)) if kind.new_names and kind.needs_approval else {}
            created = kind.code.after_import(rows, set(options.flags))
            if options.group_lines:
                group_lines(kind, source)
    except (IntegrityError, DataError) as error:
        raise Refusal(_("The staging table refuses the file: {error}").format(error=error)) from None
    if options.group_lines:
        unsummed = money.add(kind.totals(rows), money.negated(totals))
        source.corrections = money.as_text({currency: amount for currency, amount in unsummed.items() if amount})
    SourceFile.objects.bulk_create(
        SourceFile(source_import=source, line=line, name=name) for line, name in table.members.items()
    )
    screened_out = errorlog.screen(kind, rows)
    reading = reading_of(table)
    if screened_out and (advice := advice_on_vouchers(table)):
        reading.warnings.append(storable(advice))
    reading.totals = money.as_text(totals)
    reading.rows = rows.count() if options.group_lines or isinstance(kind, RegisteredDocumentKind) else table.lines
    if options.expect_rows is not None and options.expect_rows != reading.rows:
        raise Refusal(
            ngettext(
                "The file has {count} document, and {expected} were expected.",
                "The file has {count} documents, and {expected} were expected.",
                reading.rows,
            ).format(count=number(reading.rows), expected=number(options.expect_rows))
        )
    reading.errors = rows.filter(status=RowStatus.ERROR).count()
    reading.sample, reading.problems = _sample(kind, source), _problems(kind, source)
    reading.new_names = {str(heading): names for heading, names in new_names.items() if names}
    for plural, names in created.items() if isinstance(created, dict) else ():
        if isinstance(names, list) and names:
            reading.created[str(plural)] = [len(names), [storable(str(name), 200) for name in names[:MOST_LISTED]]]
    reading.largest = _largest(kind, rows) if kind.needs_approval and kind.has_money else []
    return reading


def check_total(totals: money.Totals, options: ImportOptions) -> None:
    """Refuse the file if its total is not the one that the user expects.

    Amounts in different currencies are simply added up, like the hash total on a batch's control sheet.
    """
    if options.expect_total and sum(totals.values()) != Decimal(options.expect_total):
        found = money.in_words(totals) or "0"
        raise Refusal(
            _("The file's total is {total}, and {expected} was expected.").format(
                total=found, expected=number(Decimal(options.expect_total))
            )
        )


def _sample(kind: RegisteredKind, source: Import) -> list[Any]:
    rows = list(kind.rows_of(source).order_by("pk")[:SAMPLE_ROWS])
    reasons = defaultdict(list)
    for entry in errorlog.open_entries(kind).filter(row_id__in=[row.pk for row in rows]).order_by("pk"):
        reasons[entry.row_id, entry.line_id].append(entry.message)
    sample = []
    for row in rows:
        header = [for_reader(tidy(kind, row, name)) for name in kind.fields]
        if not isinstance(kind, RegisteredDocumentKind):
            sample.append([row.source_line, *header, " ".join(reasons[row.pk, None])])
            continue
        for line in kind.lines_of(row.pk).order_by("pk")[: max(2 * SAMPLE_ROWS - len(sample), 0)]:
            own = [for_reader(tidy_in_line(kind, row, line, name)) for name in kind.line_fields]
            said = reasons.pop((row.pk, None), []) + reasons[row.pk, line.pk]
            sample.append([line.source_line, *header, *own, " ".join(said)])
            header = [""] * len(header)
    return sample


def _largest(kind: RegisteredKind, rows: Rows) -> list[Any]:
    """Describe the rows with the largest amounts, ignoring the sign, for the approver."""
    with kind.adding_up():
        sized = rows.annotate(its_amount=kind.amount_at_stake).exclude(its_amount=None)
        found = list(sized.order_by(Abs("its_amount").desc(), "pk")[:SAMPLE_ROWS])
    return [
        [
            row.source_line,
            storable(", ".join(shown(kind, row, name) for name in kind.identifiers), 300),
            money.in_words({currency_of(kind, row): row.its_amount}),
        ]
        for row in found
    ]


def _problems(kind: RegisteredKind, source: Import) -> list[Any]:
    failed = kind.rows_of(source).filter(status=RowStatus.ERROR).order_by("pk")
    with db.indexes_preferred():
        lines = dict(failed.values_list("pk", "source_line")[:MOST_LISTED])
    entries = errorlog.open_entries(kind).filter(row_id__in=lines).order_by("row_id", "pk")
    problems = []
    for entry in entries[: MOST_LISTED * len(kind.file_columns)]:
        line = entry.line or lines[entry.row_id]
        problems.append([line, entry.code, storable(entry.message.removeprefix(on_line(line, "")), 300)])
    return problems
