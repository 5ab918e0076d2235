"""`--group-lines` turns the lines of a document into one row, with their sum and the other values of the first line."""

from django.db.models import F, Min, Window
from django.utils.text import get_text_list
from django.utils.translation import gettext as _
from psycopg.sql import SQL

from batchjobs.kit import db
from batchjobs.kit.language import Words
from staging.errors import errorlog
from staging.kinds import RegisteredKind
from staging.kinds.reasons import invalid_value
from staging.models import Import
from staging.readers.messages import on_line

# Lists the rows of each document that has several lines. The leader is the document's first row, which is the one kept.
_COLLECT_MEMBERS = """
CREATE TEMPORARY TABLE staging_members AS
SELECT id, leader
FROM (SELECT id, leader, count(*) OVER (PARTITION BY leader) AS size FROM (:lines) l(id, leader)) sized
WHERE size > 1
"""
# Keeps the values of each line as a SourceLine of its leader.
_KEEP_LINES = """
INSERT INTO staging_sourceline (kind, row_id, line, "values")
SELECT :kind, m.leader, r.source_line, jsonb_build_object(:pairs)
FROM staging_members m JOIN :table r USING (id) ORDER BY id
"""
# Moves each line's errors to its leader. An unreadable amount loses its cell, because one line's amount must not be
# offered for correction as if it were the whole document's.
_MOVE_ERRORS = """
UPDATE staging_errorentry e SET row_id = m.leader, cell = CASE WHEN wrong_field = 'amount' THEN '' ELSE cell END,
    message = format(:on_line, r.source_line, e.message)
        || CASE WHEN wrong_field = 'amount' THEN ' ' || :enter_sum ELSE '' END
FROM staging_members m JOIN :table r USING (id) WHERE e.kind = :kind AND e.row_id = m.id
"""
# Gives each leader the sum of its lines, and puts it in Error if any of its lines is. A sum across currencies would be
# a wrong number, so such a row goes to Error without an amount.
_SUM_INTO_LEADERS = """
UPDATE :table r SET :amount = CASE WHEN NOT g.mixed THEN g.amount END,
    status = CASE WHEN g.failed OR g.mixed THEN 'error' ELSE r.status END
FROM (SELECT m.leader, sum(r.:amount) AS amount, bool_or(r.status = 'error') AS failed,
             count(DISTINCT nullif(:currency, '')) > 1 AS mixed,
             string_agg(DISTINCT nullif(:currency, ''), ' ') AS currencies
      FROM staging_members m JOIN :table r USING (id) GROUP BY m.leader) g
WHERE r.id = g.leader RETURNING r.id, g.mixed, g.currencies
"""
_DROP_LINES = "DELETE FROM :table r USING staging_members m WHERE r.id = m.id AND m.id <> m.leader"


def group_lines(kind: RegisteredKind, source: Import) -> None:
    key = {f"key_{index}": part for index, part in enumerate(kind.code.document_key())}
    keyed = kind.rows_of(source).alias(**key).filter(**{f"{name}__isnull": False for name in key})
    leader = Window(Min("pk"), partition_by=[F(name) for name in (*key, kind.scope_field) if name])
    db.execute(_COLLECT_MEMBERS, lines=keyed.annotate(leader=leader).values_list("pk", "leader"))
    db.execute("ANALYZE staging_members")
    pairs = (SQL("{}, r.{}::text").format(name, db.column(field)) for name, field in kind.fields.items())
    db.execute(_KEEP_LINES, table=kind.table, kind=kind.name, pairs=SQL(", ").join(pairs))
    enter_sum = _("Enter the sum of all the lines of this document.")
    db.execute(_MOVE_ERRORS, table=kind.table, kind=kind.name, on_line=on_line("%1$s", "%2$s"), enter_sum=enter_sum)
    currency = db.column(kind.fields["currency"]) if kind.has_currency else ""
    summed = db.fetch(_SUM_INTO_LEADERS, table=kind.table, amount=db.column(kind.fields["amount"]), currency=currency)
    mixed = {
        row_id: [invalid_value("amount", "", _cannot_add_up(currencies.split()))]
        for row_id, is_mixed, currencies in summed
        if is_mixed
    }
    if mixed:
        errorlog.log(kind, mixed)
    db.execute(_DROP_LINES, table=kind.table)
    db.execute("DROP TABLE staging_members")


def _cannot_add_up(currencies: list[Words]) -> str:
    listed = get_text_list(currencies, _("and"))
    return _("The lines of this document mix {currencies}, and cannot be added up.").format(currencies=listed)
