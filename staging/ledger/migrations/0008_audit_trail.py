from typing import Any

from django.contrib.admin.models import LogEntry
from django.contrib.auth import get_user_model
from django.db import migrations

COPY_PERIOD_EVENTS = """
INSERT INTO batchjobs_auditentry (at, actor, actor_id, action, topic, subject, detail)
SELECT at, actor, actor_id, lower(action), 'period', period, reason FROM staging_ledger_periodevent ORDER BY id
"""
# A voucher's amount is that of its lines. It is known for the events that no later correction follows.
FILL_IN_VOUCHERS_AMOUNTS = """
UPDATE batchjobs_auditentry e SET amounts = (
    SELECT jsonb_build_object(v.currency, sum(debit)::text) FROM staging_ledger_stagedvoucherline
    WHERE document_id = v.id HAVING sum(debit) IS NOT NULL)
FROM staging_ledger_stagedvoucher v
WHERE e.topic = 'row' AND e.kind = 'journals' AND v.id = e.row_id AND NOT EXISTS (
    SELECT FROM batchjobs_auditentry later
    WHERE later.topic = 'row' AND later.row_id = e.row_id AND later.kind = e.kind AND later.id > e.id
      AND later.action = 'corrected')
"""


def copy_admin_log(apps: Any, schema_editor: Any) -> None:
    """Django's own log knows who changed a vendor or an account, though not the values."""
    entries = apps.get_model("batchjobs", "AuditEntry")
    logged = apps.get_model("admin", "LogEntry").objects.filter(
        content_type__app_label="staging_ledger", content_type__model__in=["vendor", "account"]
    )
    entries.objects.bulk_create(
        entries(
            at=one.action_time,
            actor=str(getattr(one.user, get_user_model().USERNAME_FIELD))[:200],
            actor_id=str(one.user_id),
            action={1: "created", 2: "changed", 3: "deleted"}[one.action_flag],
            topic=one.content_type.model,
            subject=one.object_repr,
            detail=LogEntry(change_message=one.change_message).get_change_message(),
        )
        for one in logged.select_related("user", "content_type").order_by("pk")
    )


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0013_audit_trail"),
        ("staging_ledger", "0007_longer_account_numbers"),
    ]

    operations = [
        migrations.RunSQL([COPY_PERIOD_EVENTS, FILL_IN_VOUCHERS_AMOUNTS]),
        migrations.RunPython(copy_admin_log),
        migrations.DeleteModel(
            name="PeriodEvent",
        ),
        migrations.CreateModel(
            name="PeriodEvent",
            fields=[],
            options={
                "verbose_name": "closing or reopening",
                "verbose_name_plural": "closings and reopenings",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("batchjobs.auditentry",),
        ),
    ]
