import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models

# They keep their ids, which receipts and the admin's log name.
MOVE_CLIENTS = """
INSERT INTO batchjobs_client (id, name, grants, revoked, token_hash, created_at)
SELECT id, name, jsonb_build_object('kinds', kinds), revoked, token_hash, created_at FROM staging_client
ON CONFLICT (id) DO NOTHING;
SELECT setval(pg_get_serial_sequence('batchjobs_client', 'id'), max(id)) FROM batchjobs_client
"""
MOVE_CLIENTS_BACK = """
INSERT INTO staging_client (id, name, kinds, revoked, token_hash, created_at)
SELECT id, name, coalesce(grants -> 'kinds', '[]'), revoked, token_hash, created_at FROM batchjobs_client;
SELECT setval(pg_get_serial_sequence('staging_client', 'id'), max(id)) FROM staging_client
"""


class Migration(migrations.Migration):
    dependencies = [("batchjobs", "0008_clients_and_webhooks"), ("staging", "0007_records_and_waits")]

    operations = [
        migrations.RunSQL(MOVE_CLIENTS, migrations.RunSQL.noop),
        migrations.AlterField(
            model_name="receipt",
            name="client",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="batchjobs.client"
            ),
        ),
        migrations.RunSQL(migrations.RunSQL.noop, MOVE_CLIENTS_BACK),
        migrations.DeleteModel(name="Client"),
        migrations.CreateModel(
            name="Client",
            fields=[],
            options={"proxy": True, "default_permissions": ("add", "change", "view"), "indexes": [], "constraints": []},
            bases=("batchjobs.client",),
        ),
        migrations.CreateModel(
            name="InboxFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("inbox", models.CharField(max_length=100)),
                ("name", models.CharField(max_length=255, verbose_name="file")),
                ("raw_name", models.BinaryField()),
                ("size", models.BigIntegerField()),
                ("modified_at", models.DateTimeField()),
                ("is_repeat", models.BooleanField(default=False)),
                ("refusal", models.TextField(blank=True)),
                (
                    "found_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), verbose_name="found"),
                ),
                ("finished_at", models.DateTimeField(null=True)),
                ("moved_to", models.TextField(blank=True)),
                (
                    "source_import",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="staging.import",
                        verbose_name="import",
                    ),
                ),
            ],
            options={
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(fields=["inbox", "id"], name="staging_inbox_files"),
                    models.Index(
                        condition=models.Q(("finished_at", None)), fields=["inbox", "name"], name="staging_inbox_open"
                    ),
                ],
            },
        ),
    ]
