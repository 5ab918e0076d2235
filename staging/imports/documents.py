"""Gathering a file's lines into documents. The lines wait in temporary tables, so memory use stays constant."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from decimal import Decimal
from itertools import islice, product
from typing import Any

from django.db.models import Q
from django.db.models.functions import Round
from django.utils.text import get_text_list
from django.utils.translation import gettext as _
from psycopg.sql import SQL, Composable, Identifier

from batchjobs.kit import db
from batchjobs.kit.text import storable
from staging.errors import errorlog
from staging.imports.load import BATCH, Record, given_defaults, hidden_fields, hidden_value, judged_records, load
from staging.imports.options import ImportOptions
from staging.kinds import RegisteredDocumentKind, Rows, values
from staging.kinds.reasons import RowError, invalid_value
from staging.models import Import, RowStatus
from staging.models.row import OWN_LINE_FIELDS
from staging.readers import Problem, Table, currency_digits
from staging.readers.messages import on_line

# Creates the table that the file's lines are copied into. The header's fields are the columns h0, h1…, and the line's
# own fields are l0, l1…. The columns `number` and q0, q1… hold the `Identity` of the line's document. `apart` is 0,
# unless the line's key cannot be read: it then holds a line number, which keeps the line out of other documents. One
# line of a file may be staged as two, so `place` numbers the staged lines. `problems` holds two lists: the problems of
# the header's fields, and those of the line's own.
_CREATE_FILE_TABLE = """
CREATE TEMPORARY TABLE staging_file AS
SELECT :header, :own, :identity, 0 AS line, 0 AS place, 0 AS apart, NULL::jsonb AS problems
FROM :table h, :line_table l WITH NO DATA
"""
# If any line with some number leaves a qualifier (such as the journal) empty, this clears that qualifier on all the
# lines with that number, so that they form one document.
_CLEAR_QUALIFIER = """
ANALYZE staging_file (number, :qualifier);
UPDATE staging_file SET :qualifier = NULL
WHERE :qualifier IS NOT NULL AND number IN (SELECT number FROM staging_file WHERE :qualifier IS NULL AND apart = 0)
"""
# Groups the lines into documents, each known by the number of its first line. For each header field, staging_headers
# gets up to three of the distinct values on the document's lines. Its last column lists the header's problems by line.
_GROUP_INTO_DOCUMENTS = """
CREATE TEMPORARY TABLE staging_lines AS SELECT min(line) OVER (PARTITION BY :key, apart) AS first, * FROM staging_file;
DROP TABLE staging_file;
CREATE TEMPORARY TABLE staging_headers AS
SELECT first, :distinct,
       jsonb_agg(jsonb_build_array(line, problems->0) ORDER BY line) FILTER (WHERE problems->0 <> '[]')
FROM staging_lines GROUP BY first;
CREATE INDEX ON staging_headers (first);
ANALYZE staging_lines (first, problems)
"""
# This is one item of the list :distinct above, which has an item for each of the kind's header fields.
_DISTINCT_VALUES = "(array_agg(DISTINCT {field}) FILTER (WHERE {field} IS NOT NULL))[:3] AS {field}"
_NEXT_HEADERS = "SELECT * FROM staging_headers WHERE first > :after ORDER BY first LIMIT :batch"
# Stores each line under the staged header that has the same first line.
_INSERT_LINES = """
INSERT INTO :line_table (:link, source_line, :columns)
SELECT r.id, l.line, :own FROM staging_lines l JOIN (:rows) r(id, first) USING (first) ORDER BY first, l.place
"""
# Pairs the problems of each line with the id under which the line was stored. `part` tells apart the two staged lines
# that one line of the file may become.
_COLLECT_FAULTY_LINES = """
CREATE TEMPORARY TABLE staging_faults AS
SELECT stored.id, stored.row_id, l.problems->1 AS problems
FROM (SELECT line, problems, row_number() OVER (PARTITION BY line ORDER BY place) AS part FROM staging_lines) l
JOIN (SELECT *, row_number() OVER (PARTITION BY line ORDER BY id) AS part FROM (:stored) s(id, row_id, line)) stored
    USING (line, part)
WHERE l.problems->1 <> '[]';
CREATE INDEX ON staging_faults (id)
"""
_NEXT_FAULTS = "SELECT * FROM staging_faults WHERE id > :after ORDER BY id LIMIT :batch"


def load_documents(
    kind: RegisteredDocumentKind, table: Table, records: Iterable[Record], source: Import, options: ImportOptions
) -> dict[str, Decimal]:
    """Stage the file's documents, and return their totals by currency. `load` stages the headers, like any rows."""
    # A skipped line may end a voucher, because a voucher that wrongly lost a line would not balance, and so not post.
    # Any other document might post without the line, so skipped lines do not end it.
    gathering = _Gathering(kind, {each.line for each in table.skipped} if kind.has_sides else ())
    gathering.copy_in(judged_records(kind.line_fields, with_sides(kind, records), {}, start=len(kind.fields)))
    given = given_defaults(options.posting_date)
    headers = gathering.headers(table.options.currency or kind.default_currency, given.keys())
    load(kind, judged_records(kind.fields, headers, given), source)
    gathering.add_lines(source)
    _reject_excess_decimals(kind, source)
    return kind.totals(kind.rows_of(source))


def with_sides(kind: RegisteredDocumentKind, records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records with any signed amount (the last of the file's columns) turned into a debit or a credit."""
    if not kind.takes_signed_amount:
        yield from records
        return
    names = [column.name for column in kind.file_columns]
    debit, credit, signed = names.index("debit"), names.index("credit"), names.index("amount")
    sides = [index for index in (debit, credit) if kind.line_columns[index - len(kind.fields)].required]
    for line, record, problems in records:
        if (amount := record.pop(signed)) is not None:
            record[credit if amount < 0 else debit] = abs(amount)
        if problems:
            problems = [each._replace(field="debit") if each.field == "amount" else each for each in problems]
        elif record[debit] is None and record[credit] is None:
            problems = [Problem("debit", "", _("The line has neither a debit nor a credit."))]
        for index in sides:
            record[index] = record[index] or Decimal(0)
        yield line, record, problems


class _Gathering:
    def __init__(self, kind: RegisteredDocumentKind, breaks: Container[int]) -> None:
        """`breaks` holds line numbers. A line without a key that follows one of them starts a document of its own."""
        self._breaks = breaks
        self._kind, self._names = kind, list(kind.fields)
        listed = {*OWN_LINE_FIELDS, kind.link.name, *(field.name for field in kind.line_fields.values())}
        self._hidden = hidden_fields(kind.line_model, listed)
        self._own = {f"l{n}": field for n, field in enumerate([*kind.line_fields.values(), *self._hidden])}
        self._header = {f"h{n}": field for n, field in enumerate(kind.fields.values())}
        qualifiers = kind.identity_of(dict.fromkeys(self._names)).qualifiers
        self._identity = ["number", *(f"q{n}" for n in range(len(qualifiers)))]
        # These are the qualifier columns that at least one line leaves empty.
        self._omitted_qualifiers: set[str] = set()
        self._has_faulty_lines = False

    def copy_in(self, records: Iterable[Record]) -> None:
        def renamed(table: str, fields: dict[str, Any]) -> Composable:
            return _listed(
                SQL("{} AS {}").format(Identifier(table, f.column), Identifier(n)) for n, f in fields.items()
            )

        tables = {"table": self._kind.table, "line_table": db.table(self._kind.line_model)}
        identity = _listed(SQL('NULL::text COLLATE "C" AS {}').format(Identifier(name)) for name in self._identity)
        db.execute(
            _CREATE_FILE_TABLE,
            header=renamed("h", self._header),
            own=renamed("l", self._own),
            identity=identity,
            **tables,
        )
        columns = [*self._header, *self._own, *self._identity, "line", "place", "apart", "problems"]
        db.copy_rows("staging_file", columns, self._rows(records))
        for qualifier in self._omitted_qualifiers:
            db.execute(_CLEAR_QUALIFIER, qualifier=Identifier(qualifier))
        distinct = _listed(SQL(_DISTINCT_VALUES).format(field=Identifier(name)) for name in self._header)
        db.execute(_GROUP_INTO_DOCUMENTS, key=_listed(map(Identifier, self._identity)), distinct=distinct)

    def _identity_of(self, header: list[Any]) -> list[str | None]:
        number, qualifiers = self._kind.identity_of(dict(zip(self._names, header, strict=True)))
        identity = [number, *(None if each is None else str(each) for each in qualifiers)]
        if None in identity:
            self._omitted_qualifiers.update(
                name for name, part in zip(self._identity, identity, strict=True) if part is None
            )
        return identity

    def _rows(self, records: Iterable[Record]) -> Iterator[list[Any]]:
        names, width, blank = self._names, len(self._names), self._kind.line_model()
        currency = names.index("currency") if self._kind.has_currency else None
        above: list[Any] = []
        above_is_apart = 0
        identified: list[Any] = []
        for place, (line, record, problems) in enumerate(records):
            if currency is not None:
                record[currency] = record[currency] or None
            apart = line if any(each.field in self._kind.key for each in problems) else 0
            if not apart or line - 1 in self._breaks:
                above, above_is_apart = record[:width], apart
            elif above and all(value in (None, other) for value, other in zip(record, above, strict=False)):
                # This line has no key, but may belong to the document above, which must not post without it.
                record[:width], apart = above, above_is_apart
            if record[:width] != identified:  # Most lines repeat the header of the line above.
                identified, identity = record[:width], self._identity_of(record[:width])
            record += [hidden_value(field, blank) for field in self._hidden]
            record += (*identity, line, place, apart, self._as_json(problems) if problems else None)
            yield record

    def _as_json(self, problems: Iterable[Problem]) -> str:
        """Return the problems as two JSON lists: those of the header's fields, and those of the line's own fields."""
        of_header: list[Problem] = []
        of_line: list[Problem] = []
        for field, cell, message in problems:
            found = of_header if field in self._kind.fields else of_line
            found.append(Problem(field, storable(cell), storable(message)))
        self._has_faulty_lines |= bool(of_line)
        return json.dumps([of_header, of_line])

    def headers(self, currency: str, given: Container[str]) -> Iterator[Record]:
        """Yield a record for each document. Its line number is that of the document's first line."""
        after = 0
        while batch := db.fetch_by_index(_NEXT_HEADERS, after=after, batch=BATCH):
            for first, *distinct, unread in batch:
                record = [found[0] if found and len(found) == 1 else None for found in distinct]
                problems = self._header_problems(distinct, db.from_json(unread) or [], given)
                if self._kind.has_currency and all(each.field != "currency" for each in problems):
                    at = self._names.index("currency")
                    record[at] = record[at] or currency
                    problems += values.currency_problems(self._kind, dict(zip(self._names, record, strict=True)))
                yield first, record, problems
            after = batch[-1][0]

    def _header_problems(self, distinct: list[Any], unread: list[Any], given: Container[str]) -> list[Problem]:
        """Return at most one problem for each header field, however many lines repeat that problem."""
        problems: dict[str, Problem] = {}
        for line, of_line in unread:
            for field, cell, message in of_line:
                problems.setdefault(field, Problem(field, cell, on_line(line, message)))
        for column, found in zip(self._kind.columns, distinct, strict=True):
            if found and len(found) > 1:
                both = get_text_list([_("“{text}”").format(text=values.spelled(value)) for value in found], _("and"))
                message = _("The lines of this document differ in “{field}”: {values}.").format(
                    field=self._kind.label_of(column.name), values=both
                )
                if column.name in self._kind.key and not column.required:
                    message += " " + _("If these are several documents, withdraw the file and state it on every line.")
            elif not found and column.required and column.type != "currency" and column.name not in given:
                message = _("No line of this document has a value for “{field}”.").format(
                    field=self._kind.label_of(column.name)
                )
            else:
                continue
            problems.setdefault(column.name, Problem(column.name, "", message))
        return list(problems.values())

    def add_lines(self, source: Import) -> None:
        kind = self._kind
        with db.hash_joins_preferred():
            db.execute(
                _INSERT_LINES,
                line_table=db.table(kind.line_model),
                link=db.column(kind.link),
                columns=_listed(map(db.column, self._own.values())),
                own=_listed(map(Identifier, self._own)),
                rows=kind.rows_of(source).values_list("pk", "source_line"),
            )
            if self._has_faulty_lines:
                db.execute(
                    _COLLECT_FAULTY_LINES,
                    stored=_lines_of(kind, source).values_list("pk", kind.link.attname, "source_line"),
                )
        db.execute("DROP TABLE staging_lines, staging_headers")
        if self._has_faulty_lines:
            self._log_faulty_lines()

    def _log_faulty_lines(self) -> None:
        after = 0
        while batch := db.fetch_by_index(_NEXT_FAULTS, after=after, batch=BATCH):
            _reject(
                self._kind,
                ((row, invalid_value(*Problem(*each), pk)) for pk, row, text in batch for each in json.loads(text)),
            )
            after = batch[-1][0]
        db.execute("DROP TABLE staging_faults")


def _lines_of(kind: RegisteredDocumentKind, source: Import) -> Rows:
    link = kind.link.name
    within = {f"{link}__gte": source.first_row_id, f"{link}__lte": source.last_row_id}
    return kind.lines.filter(**within, **{f"{link}__source_import_id": source.pk})


def _reject_excess_decimals(kind: RegisteredDocumentKind, source: Import) -> None:
    """Put in Error the documents in which an amount has more decimals than the currency allows.

    The reader cannot check this, because a document's currency may stand on another line or come from the options.
    """
    currencies = kind.rows_of(source).values_list("currency", flat=True).distinct() if kind.has_currency else ()
    for currency, (name, field) in product(list(currencies), kind.money_fields.items()):
        if (digits := currency_digits(currency or "")) is None or digits >= getattr(field, "decimal_places", 0):
            continue
        lines = _lines_of(kind, source).filter(**{f"{kind.link.name}__currency": currency})
        excess = lines.filter(~Q(**{field.name: Round(field.name, digits)}), **{f"{field.name}__isnull": False})
        with db.hash_joins_preferred():
            found = excess.values_list("pk", kind.link.attname, field.name).iterator(BATCH)
            while batch := list(islice(found, BATCH)):
                problems = (
                    (row, pk, p) for pk, row, amount in batch for p in values.too_precise({name: amount}, currency)
                )
                _reject(kind, ((row, invalid_value(*problem, pk)) for row, pk, problem in problems))


def _reject(kind: RegisteredDocumentKind, reasons: Iterable[tuple[int, RowError]]) -> None:
    verdicts = defaultdict(list)
    for row_id, reason in reasons:
        verdicts[row_id].append(reason)
    db.with_ids(kind.rows, sorted(verdicts)).update(status=RowStatus.ERROR)
    errorlog.log(kind, verdicts)


def _listed(parts: Iterable[Composable]) -> Composable:
    return SQL(", ").join(parts)
