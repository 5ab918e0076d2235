from importlib import import_module
from typing import Any

from django.db import migrations, models

# The rows' events keep their order and their distances, because waiting approvals compare their ids.
COPY_ROW_EVENTS = """
UPDATE staging_approval SET last_event_id = (SELECT coalesce(max(id), 0) FROM staging_rowevent)
WHERE source_import_id IS NOT NULL;
UPDATE staging_approval SET last_event_id = last_event_id + (SELECT coalesce(max(id), 0) FROM batchjobs_auditentry);
INSERT INTO batchjobs_auditentry (
    id, at, actor, actor_id, action, topic, detail, changes, kind, row_id, job_id, export_id)
SELECT id + (SELECT coalesce(max(id), 0) FROM batchjobs_auditentry),
    at, actor, actor_id, action, 'row', reason, changes, kind, row_id, job_id, source_import_id
FROM staging_rowevent;
SELECT setval(pg_get_serial_sequence('batchjobs_auditentry', 'id'), max(id)) FROM batchjobs_auditentry;
"""
COPY_OTHER_HISTORY = """
INSERT INTO batchjobs_auditentry (at, actor, actor_id, action, topic, subject, detail, kind, import_id, amounts)
SELECT created_at, created_by, created_by_id, 'uploaded', 'import', file_name,
    trim('SHA-256 ' || sha256 || '. ' || note), kind, id, nullif(reading -> 'totals', '{}')
FROM staging_import ORDER BY id;

INSERT INTO batchjobs_auditentry (
    at, actor, actor_id, action, topic, subject, detail, kind, import_id, row_id, amounts, companies)
SELECT step.at, step.actor, step.actor_id, step.action, 'approval', 'Approval ' || id || ': ' || title, step.detail,
    kind, source_import_id, CASE WHEN jsonb_array_length(row_ids) = 1 THEN (row_ids ->> 0)::bigint END,
    nullif(shown -> 'totals', '{}'), companies
FROM staging_approval, LATERAL (VALUES
    (asked_at, asked_by, asked_by_id, 'proposed', reason), (decided_at, decided_by, decided_by_id, status, comment)
) step(at, actor, actor_id, action, detail)
WHERE step.at IS NOT NULL ORDER BY step.at;

INSERT INTO batchjobs_auditentry (at, actor, actor_id, action, topic, detail, run_id, companies)
SELECT coalesce(r.started_at, now()), actor, actor_id, 'began posting', 'posting', 'Run ' || run_id || '.',
    run_id, '[""]'
FROM staging_poster LEFT JOIN batchjobs_run r ON r.id = run_id ORDER BY run_id;
"""
NEW_STATUSES = """
UPDATE staging_import SET status = 'rejected'
WHERE status = 'withdrawn' AND id IN (SELECT source_import_id FROM staging_approval WHERE status = 'rejected');
UPDATE staging_approval SET status = 'reading' WHERE status = 'approved' AND id IN (
    SELECT max(a.id) FROM staging_approval a JOIN staging_import i ON i.id = a.source_import_id
    WHERE i.status = 'staging' GROUP BY i.id);
"""
# A row's amount after an event is the old value in the next correction of it, or else the amount that it has now.
VALUE_THEN = """coalesce((
    SELECT later.changes -> '{0}' ->> 0 FROM batchjobs_auditentry later
    WHERE later.topic = 'row' AND later.row_id = e.row_id AND later.kind = e.kind AND later.id > e.id
      AND later.changes ? '{0}' ORDER BY later.id LIMIT 1), r.{0}::text)"""
FILL_IN_ROW_EVENTS = r"""
UPDATE batchjobs_auditentry e SET import_id = r.source_import_id,
    amounts = CASE WHEN {amount} ~ '^-?\d+(\.\d+)?$' THEN jsonb_build_object(coalesce({currency}, ''), {amount}) END
FROM {table} r WHERE e.topic = 'row' AND e.kind = %(kind)s AND r.id = e.row_id
"""
FILL_IN_POSTINGS = """
UPDATE batchjobs_auditentry e SET kind = %(kind)s, at = least(e.at, posted.at)
FROM (SELECT run_id, min(processed_at) AS at FROM {table} WHERE status = 'processed' GROUP BY run_id) posted
WHERE e.topic = 'posting' AND e.run_id = posted.run_id
"""
# Each company now has lanes of its own. Rows that are not posted yet must stay ahead of those that arrive.
SPLIT_LANES = """
UPDATE {table} SET lane_key = (
    SELECT CASE WHEN length(key) <= 200 THEN key ELSE encode(sha256(convert_to(key, 'UTF8')), 'hex') END
    FROM concat({company}, ': ', lane_key) key)
WHERE lane_key <> '' AND status <> 'processed'
"""


def go_through_kinds(apps: Any, schema_editor: Any) -> None:
    """Only the project's code knows which table a kind has, and which of its columns names the company."""
    connection, quote = schema_editor.connection, schema_editor.quote_name
    with connection.cursor() as cursor:
        for name, kind in import_module("staging.kinds").kinds.items():
            table = quote(kind.model._meta.db_table)
            cursor.execute("SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)", [table])
            if not (columns := {column for (column,) in cursor.fetchall()}):
                continue
            money = {one: VALUE_THEN.format(one) if one in columns else "NULL::text" for one in ("amount", "currency")}
            cursor.execute(FILL_IN_ROW_EVENTS.format(table=table, **money), {"kind": name})
            cursor.execute(FILL_IN_POSTINGS.format(table=table), {"kind": name})
            if kind.scope_field and (company := kind.model._meta.get_field(kind.scope_field).column) in columns:
                cursor.execute(SPLIT_LANES.format(table=table, company=quote(company)))


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0013_audit_trail"),
        ("staging", "0012_files_left_behind"),
    ]

    operations = [
        migrations.RunSQL([COPY_ROW_EVENTS, COPY_OTHER_HISTORY, NEW_STATUSES, "SET CONSTRAINTS ALL IMMEDIATE"]),
        migrations.RunPython(go_through_kinds),
        migrations.DeleteModel(
            name="Poster",
        ),
        migrations.DeleteModel(
            name="RowEvent",
        ),
        migrations.AlterModelOptions(
            name="import",
            options={
                "default_permissions": ("add", "change", "view"),
                "permissions": [("view_audittrail", "Can see and export the audit trail")],
            },
        ),
        migrations.AlterField(
            model_name="approval",
            name="status",
            field=models.CharField(
                choices=[
                    ("waiting", "Waiting"),
                    ("reading", "Being read again"),
                    ("approved", "Approved"),
                    ("rejected", "Rejected"),
                    ("withdrawn", "Withdrawn"),
                    ("lapsed", "Lapsed"),
                ],
                default="waiting",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="import",
            name="status",
            field=models.CharField(
                choices=[
                    ("uploaded", "Not confirmed"),
                    ("staging", "Being staged"),
                    ("staged", "Staged"),
                    ("withdrawn", "Withdrawn"),
                    ("rejected", "Rejected"),
                ],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="RowEvent",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("batchjobs.auditentry",),
        ),
    ]
